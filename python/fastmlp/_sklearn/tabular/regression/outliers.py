"""Finds targets so far from all others that they are mistakes, such as a 9999 for "unknown"."""

import numpy as np

from fastmlp._base.types import Floats, Indices

_TAIL_ROWS = 15  # that show how heavy the tail is
_MAX_FRACTION = 0.01
_MIN_RATIO = 5  # between a wild target's distance from the median, and the next smaller one
_MIN_SURPRISE = 10  # minus the logarithm of the chance of such a gap in a tail that heavy


def wild_rows(X: Floats, y: Floats) -> Indices:
    """Those with a target beyond a gap that neither the tail nor a feature accounts for."""
    found = [rows for target in y.T if len(rows := _beyond_gap(target)) and not _set_apart(X, rows)]
    return np.unique(np.concatenate(found)) if found else np.arange(0)


def _beyond_gap(y: Floats) -> Indices:
    distances = abs(y / 2 - np.median(y / 2))
    most = max(int(_MAX_FRACTION * len(y)), 1)
    order = np.argsort(-distances)[: min(most + _TAIL_ROWS + 1, np.count_nonzero(distances))]
    gaps = -np.diff(np.log(distances[order]))
    # In a Pareto tail these are exponential, and their mean is Hill's estimator (1975).
    spacings = gaps * np.arange(1, len(order))
    for count in np.flatnonzero(gaps[: max(len(gaps) - _TAIL_ROWS, 0)] > np.log(_MIN_RATIO))[::-1]:
        if spacings[count] > _MIN_SURPRISE * spacings[count + 1 :][:_TAIL_ROWS].mean():
            return order[: count + 1]
    return order[:0]


def _set_apart(X: Floats, rows: Indices) -> bool:
    """Whether several rows nearly have a range of some feature to themselves."""
    inside = (X[rows].min(axis=0) <= X) & (X[rows].max(axis=0) >= X)
    return len(rows) >= 3 and inside.sum(axis=0).min() <= 3 * len(rows)
