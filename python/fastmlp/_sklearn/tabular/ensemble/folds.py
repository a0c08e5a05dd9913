"""Which rows each network of an ensemble is judged on."""

import math

import numpy as np

from fastmlp._base.types import Indices
from fastmlp._data.splits import Fold, deal_group_folds
from fastmlp._sklearn.tabular.ensemble.context import FitContext

FOLDS = 5
_MAX_HELD_ROWS = 10_000


def make_folds(
    context: FitContext, rows: Indices, groups: Indices, count: int = FOLDS
) -> list[Fold]:
    """Folds of `rows` that split no group. `groups` has a number for each of the context's rows."""
    groups = groups[rows]
    if (distinct := len(np.unique(groups))) < 2:
        groups, distinct = np.arange(len(rows)), len(rows)
    piles = min(max(count, math.ceil(len(rows) / _MAX_HELD_ROWS)), distinct)
    strata = context.task.strata[rows]
    folds = deal_group_folds(groups, strata, min(count, piles), piles, context.random)
    return [Fold(rows[fold.train], rows[fold.held]) for fold in folds]


def evenly_spaced(count: int, most: int) -> Indices:
    """Up to `most` of the positions below `count`."""
    return np.arange(min(count, most)) * count // min(count, most)
