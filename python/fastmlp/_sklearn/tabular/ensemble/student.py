"""Trains one network to give an ensemble's outputs, so that prediction costs a tenth as much.

This is distillation (Hinton, Vinyals and Dean, 2015) on made-up rows as well as real ones
(Bucilă, Caruana and Niculescu-Mizil, 2006).
"""

from dataclasses import replace

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._data.splits import Fold
from fastmlp._sklearn.tabular.ensemble.bagging import Ensemble, Trained, train_side_by_side
from fastmlp._sklearn.tabular.ensemble.member import Member, Study
from fastmlp._sklearn.tabular.ensemble.recipes import STUDENT

_MOST_EXCESS = 0.02  # the share of the held-out loss that the student may add
_MOST_MADE_UP_CELLS = 20_000_000
# The mean share of a made-up row's cells that come from a second row. The student is examined on
# rows that stay near to real ones, where its excess loss is close to that on unseen real rows.
_MIX_TO_LEARN, _MIX_TO_EXAMINE = 0.2, 0.08


def _made_up_rows(study: Study, count: int, mix: float, random: np.random.Generator) -> Floats:
    X, weights = study.X, study.task.weights
    count = min(count, 100 * len(X), max(_MOST_MADE_UP_CELLS // X.shape[1], 1000))
    first, second = random.choice(len(X), (2, count), p=weights / weights.sum())
    swapped = random.random((count, X.shape[1]), np.float32) < random.uniform(
        0, 2 * mix, (count, 1)
    )
    return np.asarray(np.where(swapped, X[second], X[first]))


def distil(
    study: Study,
    trained: Trained,
    random: np.random.Generator,
    deadline: float,
    verbose: bool | None,
) -> Ensemble:
    """The student if it is faithful, and otherwise the ensemble."""
    lessons = _made_up_rows(
        study, min(max(4 * len(study.X), 15_000), 60_000), _MIX_TO_LEARN, random
    )
    exam = _made_up_rows(study, 3000, _MIX_TO_EXAMINE, random)
    X = np.concatenate([study.X, lessons, exam])
    fold = Fold(*np.split(np.arange(len(X)), [len(X) - len(exam)]))
    outputs, task = trained.ensemble.outputs(X), study.task
    course = replace(study, X=X, task=task.imitation(outputs))
    member = Member(course, STUDENT, fold, int(random.integers(2**31)))
    train_side_by_side([member], course, deadline, verbose)
    student = Ensemble([member.network(-1, course.task.temperature)])
    excess = task.excess_losses(student.outputs(exam), outputs[fold.held])
    allowed = _MOST_EXCESS * task.losses(trained.held_outputs, trained.held)
    return student if (excess <= allowed).all() else trained.ensemble
