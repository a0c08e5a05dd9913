"""Decides whether a fit's networks are to read crosses, and adds them to its rows."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.columns.features import Feature
from fastmlp._sklearn.tabular.crosses import MIN_CELL_ROWS, Crosses, cell_keys
from fastmlp._sklearn.tabular.ensemble.bagging import train_ensemble
from fastmlp._sklearn.tabular.ensemble.basis import basis_for
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.folds import make_folds
from fastmlp._sklearn.tabular.ensemble.recipes import PROBE
from fastmlp._sklearn.tabular.rows import Rows

_MAX_FEATURES, _MAX_CROSSES = 10, 24
_MIN_CELLS = 200  # a network learns fewer by itself
_MIN_REFINEMENT = 1.2  # a cross's distinct values over those of its larger feature
# The fraction of the held-out loss that crosses must save. Less than this, larger networks than the
# trial's find by themselves.
_MIN_GAIN = 0.025
_TRIAL_ROWS = 10_000  # held out, which are enough to show that


def with_crosses(context: FitContext, crosses: Crosses) -> FitContext:
    X = crosses.append_to(context.X)
    features = [Feature(0, categories=int(cells) + 1) for cells in np.diff(crosses.starts)]
    return replace(context, X=X, basis=context.basis + basis_for(features, X[:, -len(features) :]))


def crosses_that_help(context: FitContext, rows: Rows) -> Crosses | None:
    """All or none of the promising ones, by a trial with and without them."""
    if not len(pairs := _promising_pairs(context.X[rows.train], context.basis.sizes)):
        return None
    losses = np.zeros(2)
    folds = make_folds(context, rows.train, rows.groups, 3)
    for fold in folds[: math.ceil(_TRIAL_ROWS / len(folds[0].held))]:
        # A held-out row must not count towards its own cell, as a new row cannot.
        crossed = with_crosses(context, Crosses.fit(context.X[fold.train], pairs))
        for i, trial in enumerate((context, crossed)):
            trained = train_ensemble(trial.within(0.2), [PROBE], [fold])
            losses[i] += context.task.error(trained.held_outputs, trained.held)[0]
    helps = losses[1] < (1 - _MIN_GAIN) * losses[0]
    return Crosses.fit(context.X[rows.train], pairs) if helps else None


def _promising_pairs(X: Floats, sizes: tuple[int, ...]) -> Indices:
    """Those with the most cells that repeat. The targets have no say, so no fold learns of them."""
    largest = [int(i) for i in np.argsort(sizes, kind="stable")[:_MAX_FEATURES] if sizes[i] < -2]
    cells = {}
    for pair in combinations(largest, 2):
        counts = np.unique(cell_keys(X, np.array([pair])), return_counts=True)[1]
        repeated = np.count_nonzero(counts >= MIN_CELL_ROWS)
        if repeated >= _MIN_CELLS and len(counts) > _MIN_REFINEMENT * -sizes[pair[0]]:
            cells[pair] = repeated
    return np.array(sorted(cells, key=lambda pair: -cells[pair])[:_MAX_CROSSES], np.int64)
