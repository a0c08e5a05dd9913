"""Trains each recipe on each fold, side by side, and blends the results on the held-out rows."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._data.splits import Fold
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import predict
from fastmlp._engine.runtime import get_num_threads, keep_thread_off_the_pool
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.folds import evenly_spaced
from fastmlp._sklearn.tabular.ensemble.member import Member
from fastmlp._sklearn.tabular.ensemble.recipes import Recipe, portfolio
from fastmlp._sklearn.tabular.ensemble.tasks import Task
from fastmlp._training.progress import Progress

_MIN_WEIGHT = 0.03  # of a blend, for a part to be worth its time in prediction
_FINALISTS = 3
_MIN_ROWS_TO_CHOOSE = 1000  # held out by one fold. With fewer, every recipe goes on
_MAX_BLENDED_CELLS = 500_000
# Networks in training take this much at once, beyond what is in proportion to the table.
_TRAINING_BYTES = 50_000_000
_BYTES_PER_WEIGHT = 50  # with its gradient, moments, average and packed copies
_BYTES_PER_FEATURE = 15_000  # for its curve, and its activations in a block of rows


class Ensemble(NamedTuple):
    """The networks' outputs are already weighted: their sum is the ensemble's raw output."""

    networks: list[Engine]

    def outputs(self, X: Floats) -> Floats:
        total = _predict(self.networks[0], X)
        for network in self.networks[1:]:
            total += _predict(network, X)
        return total

    def rescale(self, factor: float, shift: Floats | float = 0.0) -> Ensemble:
        """In place, so that the raw output becomes `factor` times what it was, plus `shift`."""
        for network in self.networks:
            *_, weight, bias = network.tensors.values()
            weight *= factor
            bias[:] = bias * factor + shift / len(self.networks)
        return self


def _predict(engine: Engine, X: Floats) -> Floats:
    result = engine.try_predict(X)
    return predict(engine, X) if result is None else result


class Trained(NamedTuple):
    ensemble: Ensemble
    held: Indices
    held_outputs: Floats  # each from networks that did not train on the row
    folds: list[Fold]  # the networks go through these, once for each recipe


def train_ensemble(context: FitContext, recipes: list[Recipe], folds: list[Fold]) -> Trained:
    """Each recipe on each fold."""
    return _finish(context, _members(context, recipes, folds))


def race(context: FitContext, folds: list[Fold]) -> Trained:
    """All recipes train on the first fold, and those that blend best there go on to the others.

    Effort beyond 1 goes into more recipes, more finalists and longer training.
    """
    breadth = max(context.effort, 1) ** 0.5
    context = replace(context, effort=context.effort / breadth)
    teams = _members(context, portfolio(breadth, context.random), folds)
    if len(folds[0].held) >= _MIN_ROWS_TO_CHOOSE:
        teams = _finalists(context, teams, round(_FINALISTS * breadth))
    return _finish(context, teams)


def _finalists(context: FitContext, teams: list[list[Member]], most: int) -> list[list[Member]]:
    heat = [team[0] for team in teams]
    fraction = len(heat) / (len(heat) + most * (len(teams[0]) - 1))
    train_side_by_side(heat, context.within(0.9 * fraction))
    outputs = [_average_at_best_checkpoint([member]).held_outputs for member in heat]
    weights = blend(context.task, outputs, _held_by(heat))
    first, *others = np.argsort(-weights, kind="stable")[:most]
    return [teams[first], *(teams[i] for i in others if weights[i])]


def _members(context: FitContext, recipes: list[Recipe], folds: list[Fold]) -> list[list[Member]]:
    recipes = [recipe.for_table(*context.X.shape) for recipe in recipes]
    return [[Member(context, recipe, fold) for fold in folds] for recipe in recipes]


def _held_by(members: list[Member]) -> Indices:
    return np.unique(np.concatenate([member.fold.held for member in members]))


def _finish(context: FitContext, teams: list[list[Member]]) -> Trained:
    """Trains the members that have not been trained, and blends the teams: one for each recipe."""
    task, held = context.task, _held_by(teams[0])
    results: dict[int, Trained] = {}

    def collect() -> None:
        """As soon as a recipe is done, since checkpoints take most of a fit's memory."""
        for i, team in enumerate(teams):
            if i not in results and all(member.is_done for member in team):
                results[i] = _average_at_best_checkpoint(team)
                for member in team:
                    member.checkpoints.clear()

    training = replace(context, deadline=context.deadline - _seconds_to_blend(task, held))
    if waiting := [member for team in teams for member in team if not member.is_done]:
        train_side_by_side(waiting, training, collect)
    collect()

    candidates = [results[i] for i in range(len(teams))]
    weights = blend(task, [candidate.held_outputs for candidate in candidates], held)
    kept = [(c, float(weight)) for c, weight in zip(candidates, weights, strict=True) if weight]
    kept = kept or [(candidates[0], 0.0)]
    networks = [network for c, weight in kept for network in c.ensemble.rescale(weight).networks]
    outputs = np.asarray(sum(weight * c.held_outputs for c, weight in kept))
    intercept = task.intercept(outputs, held)
    outputs += intercept
    return Trained(Ensemble(networks).rescale(1, intercept), held, outputs, candidates[0].folds)


def blend(task: Task, candidates: list[Floats], rows: Indices) -> Floats:
    """Weights for the candidates' outputs on these rows. One that would add little gets zero."""
    chosen = evenly_spaced(len(rows), _MAX_BLENDED_CELLS // task.outputs + 1)
    outputs = np.array([candidate[chosen] for candidate in candidates], np.float64)
    weights = task.blend(outputs, rows[chosen])
    if not (kept := weights >= _MIN_WEIGHT * weights.sum()).all():
        weights[kept], weights[~kept] = task.blend(outputs[kept], rows[chosen]), 0
    return weights


def _seconds_to_blend(task: Task, held: Indices) -> float:
    """An estimate of the work that follows training, which counts with many classes."""
    rows = held[: 50_000 // task.outputs + 1]
    started = time.thread_time()
    task.error(np.zeros((len(rows), task.outputs)), rows)
    passes = len(held) + 20 * min(len(held), _MAX_BLENDED_CELLS // task.outputs)
    return 4 * (time.thread_time() - started) * passes / len(rows)


def _average_at_best_checkpoint(members: list[Member]) -> Trained:
    """One checkpoint serves all of a recipe's folds, which is steadier than one for each."""
    context, held = members[0].context, _held_by(members)
    errors = sum(
        context.task.weights[m.fold.held].sum() * np.array([c.errors for c in m.checkpoints])
        for m in members
    )
    best = int(np.min(errors, axis=1).argmin())
    networks = [member.network(best) for member in members]
    sums = np.zeros((len(held), context.task.outputs), np.float32)
    counts = np.zeros((len(held), 1), np.float32)
    for member, network in zip(members, networks, strict=True):
        places = held.searchsorted(member.fold.held)
        sums[places] += _predict(network, context.X[member.fold.held])
        counts[places] += 1
    sums /= counts
    return Trained(
        Ensemble(networks).rescale(1 / len(networks)), held, sums, [m.fold for m in members]
    )


def train_side_by_side(
    members: list[Member], context: FitContext, after_some: Callable[[], None] = lambda: None
) -> None:
    """`after_some` is called on this thread now and then, and once all members are done."""
    # Short ones go last, and fill the gaps at the end.
    members = sorted(members, key=lambda member: -member.cost)
    costs = {member: member.cost for member in members}
    total, largest = sum(costs.values()), max(member.size for member in members)
    each = _BYTES_PER_WEIGHT * largest + _BYTES_PER_FEATURE * context.X.shape[1]
    room = (_TRAINING_BYTES + 10 * context.X.nbytes) // each
    threads = min(get_num_threads(), len(members), max(room, 1))

    def run(member: Member) -> None:
        keep_thread_off_the_pool(threads > 1)
        left = sum(cost * (1 - other.progress) for other, cost in costs.items())
        fraction = min(threads * costs[member] / left, 1)
        member.train(max(context.seconds_left * fraction, 1e-6))

    progress = Progress(len(members), context.verbose, "networks")
    pool = ThreadPoolExecutor(threads)
    try:
        running = {pool.submit(run, member) for member in members}
        while running:
            finished, running = wait(running, 0.1, FIRST_EXCEPTION)
            for job in finished:
                job.result()
            after_some()
            progress.show(len(members) * sum(c * m.progress for m, c in costs.items()) / total)
    except BaseException:
        context.cancelled.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        progress.close()
