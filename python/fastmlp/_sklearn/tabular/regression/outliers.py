"""Finds targets so far from all others that they are mistakes, such as a 9999 for "unknown"."""

import numpy as np

from fastmlp._base.types import Floats, Indices

_TAIL_ROWS = 15  # that show how heavy the tail is
_MAX_FRACTION = 0.01
_MIN_VARIANCE_FRACTION = 0.5
_MIN_RATIO = 5  # between a wild target's distance from the median, and the next smaller one
_MIN_SURPRISE = 10  # minus the logarithm of the chance of such a gap in a tail that heavy


def wild_rows(X: Floats, y: Floats) -> Indices:
    """Those with a target beyond a gap that neither the tail nor a feature accounts for."""
    found: list[int] = []
    for deviations in (y / 2 - np.median(y / 2, axis=0)).T:
        sides: list[int] = []
        for side in (deviations, -deviations):
            rows = _beyond_gap(side)
            # On the short side of a skewed target, a row must also outdo the long side's bulk.
            rows = rows[side[rows] > np.quantile(-side, 1 - _MAX_FRACTION, method="lower")]
            sides += rows.tolist() if len(rows) and not _set_apart(X, rows) else []
        found += sides if sides and _outweigh_the_rest(deviations, sides) else []
    return np.unique(np.array(found, np.int64))


def _beyond_gap(distances: Floats) -> Indices:
    most = max(int(_MAX_FRACTION * len(distances)), 1)
    order = np.argsort(-distances)[: most + _TAIL_ROWS + 1]
    # Where few rows lie on this side of the median, the other side shows what is usual.
    if np.sum(distances > 0) < len(order):
        order, distances = np.argsort(-abs(distances))[: len(order)], abs(distances)
        order = order[distances[order] > 0]
    gaps = -np.diff(np.log(distances[order]))
    # In a Pareto tail these are exponential, and their mean is Hill's estimator (1975).
    spacings = gaps * np.arange(1, len(order))
    for count in np.flatnonzero(gaps[: max(len(gaps) - _TAIL_ROWS, 0)] > np.log(_MIN_RATIO))[::-1]:
        if spacings[count] > _MIN_SURPRISE * spacings[count + 1 :][:_TAIL_ROWS].mean():
            return order[: count + 1]
    return order[:0]


def _outweigh_the_rest(deviations: Floats, rows: list[int]) -> bool:
    """In the squared error. Otherwise they do little harm."""
    squares = (deviations / abs(deviations).max()) ** 2
    return bool(squares[rows].sum() > _MIN_VARIANCE_FRACTION * squares.sum())


def _set_apart(X: Floats, rows: Indices) -> bool:
    """Whether several rows nearly have a range of some feature to themselves."""
    inside = (X[rows].min(axis=0) <= X) & (X[rows].max(axis=0) >= X)
    return len(rows) >= 3 and int(inside.sum(axis=0).min()) <= 3 * len(rows)
