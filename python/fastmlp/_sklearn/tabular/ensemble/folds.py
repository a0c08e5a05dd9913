"""Which rows each network of an ensemble is judged on."""

import math

import numpy as np

from fastmlp._base.types import Indices
from fastmlp._data.splits import Fold, deal_group_folds
from fastmlp._sklearn.tabular.ensemble.context import FitContext

FOLDS = 5
_MAX_HELD_ROWS = 50_000  # by all folds together
_FOLDS_OF_MANY_ROWS = 3  # beyond those, since networks then differ less, and take long


def make_folds(
    context: FitContext, rows: Indices, groups: Indices, count: int = FOLDS
) -> list[Fold]:
    """Folds of `rows` that split no group. `groups` has a number for each of the context's rows."""
    groups = groups[rows]
    if (distinct := len(np.unique(groups))) < 2:
        groups, distinct = np.arange(len(rows)), len(rows)
    piles = count
    if len(rows) > _MAX_HELD_ROWS:
        count = min(count, _FOLDS_OF_MANY_ROWS)
        piles = max(FOLDS, math.ceil(count * len(rows) / _MAX_HELD_ROWS))
    piles = min(piles, distinct)
    strata = context.task.strata[rows]
    folds = deal_group_folds(groups, strata, min(count, piles), piles, context.random)
    return [Fold(rows[fold.train], rows[fold.held]) for fold in folds]


def evenly_spaced(count: int, most: int) -> Indices:
    """Up to `most` of the positions below `count`."""
    return np.arange(min(count, most)) * count // min(count, most)
