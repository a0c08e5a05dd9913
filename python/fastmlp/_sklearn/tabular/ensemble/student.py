"""Trains one network to give an ensemble's outputs, so that prediction costs a tenth as much.

This is distillation (Hinton, Vinyals and Dean, 2015) on made-up rows as well as real ones
(Bucilă, Caruana and Niculescu-Mizil, 2006).
"""

import time
from dataclasses import replace

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._data.splits import Fold
from fastmlp._sklearn.tabular.ensemble.bagging import Ensemble, Trained, train_side_by_side
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.member import Member
from fastmlp._sklearn.tabular.ensemble.recipes import STUDENT

_MOST_EXCESS = 0.02  # the fraction of the held-out loss that the student may add
_MADE_UP_CELLS = (4_000_000, 20_000_000)  # the limits on 8 for each cell of the table
# The mean fraction of a made-up row's cells that come from a second row. The student is examined
# on rows that stay near to real ones, where its excess loss is close to that on unseen real rows.
_MIX_TO_LEARN, _MIX_TO_EXAMINE = 0.2, 0.08


def _make_up_rows(context: FitContext, out: Floats, mix: float) -> None:
    X, weights, random = context.X, context.task.weights, context.random
    pairs = random.choice(len(X), (2, len(out)), p=weights / weights.sum())
    for start in range(0, len(out), 1000):
        first, second = pairs[:, start : start + 1000]
        rates = random.uniform(0, 2 * mix, (len(first), 1))
        swapped = random.random((len(first), X.shape[1]), np.float32) < rates
        out[start : start + 1000] = np.where(swapped, X[second], X[first])


def _seconds_to_label(ensemble: Ensemble, X: Floats, rows: int) -> float:
    started = time.monotonic()
    count = len(ensemble.outputs(X[:200]))
    return (time.monotonic() - started) * rows / count


def distil(context: FitContext, trained: Trained) -> Ensemble:
    """The student if it is faithful and there is time for it, and otherwise the ensemble."""
    task, (rows, width) = context.task, context.X.shape
    cells = int(np.clip(8 * context.X.size, *_MADE_UP_CELLS))
    most = min(100 * rows, max(cells // (width + task.outputs), 1000))
    taught = rows + min(max(4 * rows, 15_000), 60_000, most)
    if _seconds_to_label(trained.ensemble, context.X, taught) > context.seconds_left / 3:
        return trained.ensemble
    X = np.empty((taught + min(3000, most // 4 + 50), width), np.float32)
    X[:rows] = context.X
    _make_up_rows(context, X[rows:taught], _MIX_TO_LEARN)
    _make_up_rows(context, X[taught:], _MIX_TO_EXAMINE)
    blocks = np.array_split(X, X.size // 200_000 + 1)  # which keeps the work space small
    outputs = np.concatenate([trained.ensemble.outputs(block) for block in blocks])
    course = replace(context, X=X, task=task.imitation(outputs))
    fold = Fold(*np.split(np.arange(len(X)), [taught]))
    member = Member(course, STUDENT.for_table(rows, width), fold, context.seed())
    train_side_by_side([member], course)
    student = Ensemble([member.network(-1)]).rescale(course.task.temperature)
    excess = task.excess_losses(student.outputs(X[taught:]), outputs[taught:])
    allowed = _MOST_EXCESS * task.losses(trained.held_outputs, trained.held)
    return student if (excess <= allowed).all() else trained.ensemble
