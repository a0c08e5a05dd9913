"""The further error of a row that lacks a value which training always had."""

from collections.abc import Callable

import numpy as np

from fastmlp._base.types import Floats, Numbers
from fastmlp._sklearn.tabular.columns.features import Feature

_MIN_BLANK_ROWS = 20  # for the networks to have learned what a blank means
_DRAWS = 16


def blank_codes(features: list[Feature]) -> list[int]:
    """Those of missing numbers, and of categories that were rare or absent in training."""
    return [0 if feature.categories else -1 for feature in features]


def _blanks(X: Floats, features: list[Feature]) -> Numbers:
    return np.asarray(np.equal(X, blank_codes(features)))


def seldom_blank(X: Floats, features: list[Feature]) -> list[int]:
    counts = _blanks(X, features).sum(axis=0)
    is_seldom = counts < min(_MIN_BLANK_ROWS, len(X) / 10)
    return [i for i in np.flatnonzero(is_seldom).tolist() if features[i].categories != 1]


def blank_variances(
    outputs: Callable[[Floats], Floats],
    X: Floats,
    z: Floats,
    features: list[Feature],
    seldom: list[int],
) -> Floats:
    """The mean square change of the raw outputs `z`, as those blanks run through their range."""
    variances = np.zeros(z.shape)
    is_blank = _blanks(X, features) & np.isin(np.arange(len(features)), seldom)
    if not len(rows := np.flatnonzero(is_blank.any(axis=1))):
        return variances
    for fill in blank_fills(features):
        variances[rows] += (outputs(np.where(is_blank[rows], fill, X[rows])) - z[rows]) ** 2
    return variances / _DRAWS


def blank_fills(features: list[Feature]) -> Floats:
    """A Latin hypercube over the numbers' quantiles and the categories."""
    steps = np.tile((np.arange(_DRAWS) + 0.5) / _DRAWS, (len(features), 1))
    draws = zip(features, np.random.default_rng(0).permuted(steps, axis=1), strict=True)
    fractions = np.column_stack([feature.way_to(levels) for feature, levels in draws])
    sizes = np.array([feature.size for feature in features])
    fills = np.where(
        sizes < 0, 1 + np.floor(fractions * (-sizes - 1)), 0.5 + fractions * (sizes - 1)
    )
    return np.asarray(fills, np.float32)
