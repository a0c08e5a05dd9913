"""Trains each recipe on each fold, side by side, and blends the results on the held-out rows."""

import math
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices, Numbers
from fastmlp._data.splits import Fold, deal_folds, stratified_order
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import predict
from fastmlp._engine.runtime import get_num_threads, keep_thread_off_the_pool
from fastmlp._sklearn.tabular.ensemble.member import CHECKPOINTS, Member, Study
from fastmlp._sklearn.tabular.ensemble.recipes import Recipe
from fastmlp._training.progress import Progress

_MOST_HELD_ROWS = 10_000
_LEAST_WEIGHT = 0.03  # of the blend, for a recipe to be worth its time in prediction


class Ensemble(NamedTuple):
    """The networks' outputs are already weighted: their sum is the ensemble's raw output."""

    networks: list[Engine]

    def outputs(self, X: Floats) -> Floats:
        total = _predict(self.networks[0], X)
        for network in self.networks[1:]:
            total += _predict(network, X)
        return total


def _predict(engine: Engine, X: Floats) -> Floats:
    result = engine.try_predict(X)
    return predict(engine, X) if result is None else result


class Trained(NamedTuple):
    ensemble: Ensemble
    held: Indices
    held_outputs: Floats  # each from networks that did not train on the row


def make_folds(strata: Numbers, count: int, random: np.random.Generator) -> list[Fold]:
    count, order = min(count, len(strata)), stratified_order(len(strata), strata, random)
    return deal_folds(order, count, max(count, math.ceil(len(order) / _MOST_HELD_ROWS)))


def train_ensemble(
    study: Study,
    recipes: list[Recipe],
    folds: list[Fold],
    random: np.random.Generator,
    deadline: float,
    verbose: bool | None,
) -> Trained:
    groups = [
        [Member(study, r, fold, int(random.integers(2**31))) for fold in folds] for r in recipes
    ]
    train_side_by_side([member for group in groups for member in group], study, deadline, verbose)

    held, position = np.unique(np.concatenate([fold.held for fold in folds]), return_inverse=True)
    counts = np.bincount(position)[:, None]

    def pooled(group: list[Member], checkpoint: int) -> Floats:
        sums = np.zeros((len(held), study.task.outputs))
        np.add.at(
            sums, position, np.concatenate([m.checkpoints[checkpoint].outputs for m in group])
        )
        return np.asarray(sums / counts)

    # One checkpoint serves all of a recipe's folds, which is a steadier choice than one for each.
    chosen = [
        min(range(len(CHECKPOINTS)), key=lambda i: study.task.judge(pooled(group, i), held))
        for group in groups
    ]
    candidates = np.array([pooled(group, i) for group, i in zip(groups, chosen, strict=True)])
    weights = study.task.blend(candidates, held)
    kept = np.flatnonzero(weights >= _LEAST_WEIGHT * weights.sum())
    if len(kept) < len(weights):
        weights[kept] = study.task.blend(candidates[kept], held)
    networks = [m.network(chosen[i], weights[i] / len(folds)) for i in kept for m in groups[i]]
    return Trained(Ensemble(networks), held, np.tensordot(weights[kept], candidates[kept], 1))


def train_side_by_side(
    members: list[Member], study: Study, deadline: float, verbose: bool | None
) -> None:
    # Short ones go last, and fill the gaps at the end.
    members = sorted(members, key=lambda member: -member.cost)
    costs = {member: member.cost for member in members}
    total, threads = sum(costs.values()), min(get_num_threads(), len(members))

    def run(member: Member) -> None:
        keep_thread_off_the_pool(threads > 1)
        left = sum(cost * (1 - other.progress) for other, cost in costs.items())
        fraction = min(threads * costs[member] / left, 1)
        member.train(max((deadline - time.monotonic()) * fraction, 1e-6))

    progress, pool = Progress(len(members), verbose, "networks"), ThreadPoolExecutor(threads)
    try:
        running = {pool.submit(run, member) for member in members}
        while running:
            finished, running = wait(running, 0.1, FIRST_EXCEPTION)
            for job in finished:
                job.result()
            progress.show(len(members) * sum(c * m.progress for m, c in costs.items()) / total)
    except BaseException:
        study.cancelled.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        progress.close()
