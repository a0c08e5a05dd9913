"""Trains one network in place of an ensemble, so that prediction costs a tenth as much.

This is distillation (Hinton, Vinyals and Dean, 2015). It is also the last fit on all rows: where
that helps, the student leans from its teachers' outputs towards the true targets.

A trial on one fold comes first. Neither that student nor its teachers learn from the fold's
held-out rows, which decide how far to lean, and whether a student will do at all.
"""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._data.splits import Fold
from fastmlp._sklearn.tabular.ensemble.bagging import Ensemble, Trained, train_side_by_side
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.lesson import Lesson, lesson_rows, prepare_lesson
from fastmlp._sklearn.tabular.ensemble.member import Checkpoint, Member
from fastmlp._sklearn.tabular.ensemble.recipes import STUDENTS, Recipe
from fastmlp._sklearn.tabular.ensemble.tasks import Task

_MOST_EXCESS = 0.02  # the fraction of the held-out loss that the student may add
_STANDARD_ERRORS = 1.5  # by which a trial must show more than that: few rows do so by chance
_MOST_LEAN = 0.7  # of the way from the teachers to the targets
_TRIAL_EPOCHS, _LEANING_EPOCHS, _LAST_EPOCHS = 5, 4, 6
_SLICES = 20  # of the held-out rows, for a standard error. Fewer rows can judge nothing


class _Student(NamedTuple):
    network: Ensemble
    checkpoint: Checkpoint


class _Pass(NamedTuple):
    """What a passed trial hands to the last fit."""

    recipe: Recipe
    lean: float
    start: Checkpoint


def distil(context: FitContext, trained: Trained) -> Ensemble:
    """A student if one passes its trial and there is time for it, and otherwise the ensemble."""
    # Half of any extra effort goes into more made-up rows, and half into more epochs.
    context = replace(context, effort=min(context.effort, math.sqrt(context.effort)))
    rows = np.unique(np.concatenate([fold.train for fold in trained.folds]))
    is_late = _seconds_to_label(context, trained.ensemble, rows) > context.seconds_left / 4
    if is_late or len(trained.folds[0].held) < _SLICES:
        return trained.ensemble
    if not (passed := _trial(replace(context.within(0.6), verbose=False), trained)):
        return trained.ensemble
    lesson = prepare_lesson(context, trained.ensemble.outputs, rows)
    return _teach(context, lesson, passed.recipe, _LAST_EPOCHS, passed.lean, passed.start).network


def _trial(context: FitContext, trained: Trained) -> _Pass | None:
    """Of the students in turn, from the smallest."""
    task, count, (train, held) = context.task, len(trained.folds), trained.folds[0]

    def teachers(X: Floats) -> Floats:
        return count * Ensemble(trained.ensemble.networks[::count]).outputs(X)

    lesson, X = prepare_lesson(context, teachers, train), context.X[held]
    taught = teachers(X)
    allowed = ((1 + _MOST_EXCESS) ** task.loss_degree - 1) * task.losses(taught, held)
    for recipe in STUDENTS:
        faithful = _teach(context.within(0.5), lesson, recipe, _TRIAL_EPOCHS)
        leaning = _teach(
            context.within(0.8), lesson, recipe, _LEANING_EPOCHS, _MOST_LEAN, faithful.checkpoint
        )
        share, z = _best_mix(task, faithful.network.outputs(X), leaning.network.outputs(X), held)
        excess, error = _excess_losses(task, z, taught, held)
        if (excess - _STANDARD_ERRORS * error <= allowed).all():
            return _Pass(recipe, share * _MOST_LEAN, faithful.checkpoint)
        if context.deadline < math.inf:  # a larger student would have less time than this one had
            break
    return None


def _seconds_to_label(context: FitContext, ensemble: Ensemble, rows: Indices) -> float:
    started = time.monotonic()
    count = len(ensemble.outputs(context.X[:200]))
    return (time.monotonic() - started) * sum(lesson_rows(context, len(rows))) / count


def _teach(
    context: FitContext,
    lesson: Lesson,
    recipe: Recipe,
    epochs: int,
    lean: float = 0,
    start: Checkpoint | None = None,
) -> _Student:
    task = context.task.imitation(lesson.outputs, lesson.real, lean)
    course = replace(context, X=lesson.X, task=task)
    recipe = replace(recipe, epochs=epochs, least_steps=40 * epochs).for_table(*context.X.shape)
    member = Member(course, recipe, Fold(np.arange(len(lesson.X)), np.arange(1)), start)
    train_side_by_side([member], course)
    network = Ensemble([member.network(-1)]).rescale(task.temperature)
    return _Student(network, member.checkpoints[-1])


def _best_mix(task: Task, first: Floats, second: Floats, rows: Indices) -> tuple[float, Floats]:
    """The share of `second`, and the outputs at it. A gain must stand out a little from chance."""

    def mix(share: float) -> Floats:
        return first + share * (second - first)

    def cost(share: float) -> float:
        excess, error = _excess_losses(task, mix(share), first, rows)
        return float(np.sum(excess + error / 2))

    share = min((0.0, 0.25, 0.5, 0.75, 1.0), key=cost)
    return share, mix(share)


def _excess_losses(task: Task, z: Floats, other: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """For each target, the loss of `z` less that of `other`, and the standard error of that."""

    def excess(places: Indices) -> Floats:
        return task.losses(z[places], rows[places]) - task.losses(other[places], rows[places])

    places = np.arange(len(rows))
    slices = [excess(places[i::_SLICES]) for i in range(_SLICES)]
    return excess(places), np.std(slices, axis=0) / math.sqrt(_SLICES)
