"""Trains one network of an ensemble, and keeps checkpoints to choose among later."""

import math
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._core import UpdateRule
from fastmlp._data.dataset import Examples, Goal, make_examples
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Model
from fastmlp._engine.inference import tap_values
from fastmlp._network import Network
from fastmlp._sklearn.tabular.ensemble.basis import Basis, tabulate
from fastmlp._sklearn.tabular.ensemble.recipes import Recipe
from fastmlp._sklearn.tabular.ensemble.tasks import Task
from fastmlp._training.solvers import StepSettings, StepSolver

# Shares of the training at which the averaged weights are kept.
CHECKPOINTS = (0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0)
_WARM_UP = 0.15
_MOST_PASS_ROWS = 50_000


class Fold(NamedTuple):
    train: Indices
    held: Indices


class Checkpoint(NamedTuple):
    weights: list[Floats]
    outputs: Floats  # for the held-out rows
    error: float


@dataclass(frozen=True)
class Study:
    """What all members share."""

    X: Floats
    basis: Basis
    task: Task
    effort: float
    device: str
    cancelled: threading.Event = field(default_factory=threading.Event)


class Member:
    def __init__(self, study: Study, recipe: Recipe, fold: Fold, seed: int) -> None:
        self.study, self.recipe, self.fold, self.seed = study, recipe, fold, seed
        self.progress = 0.0
        self.checkpoints: list[Checkpoint] = []

    @property
    def cost(self) -> float:
        """In proportion to the time that training takes."""
        recipe, rows = self.recipe, len(self.fold.train)
        per_row = recipe.width * (recipe.width * recipe.depth + 4 * len(self.study.basis.sizes))
        return float(per_row * rows * recipe.length(rows, self.study.effort))

    def train(self, seconds: float) -> None:
        """If time runs short, the schedule follows the clock, so that it still reaches its end."""
        started, study, recipe, task = time.monotonic(), self.study, self.recipe, self.study.task
        model = recipe.model(study.basis, task.outputs, task.head, study.device, self.seed)
        rows = len(self.fold.train)
        rule = UpdateRule("adamw", recipe.rate, 0.9, 0.99, 1e-8, 0.1)
        settings = StepSettings(
            recipe.batch_size(rows), True, rule, (_WARM_UP, 1, 0), averaging=0.98
        )
        solver = StepSolver(model, "adamw", settings)
        parts = self._parts(model)
        passes = recipe.length(rows, study.effort) * len(parts)
        pace = 1 / passes
        for done in range(1, passes + 1):
            began = time.monotonic()
            solver.begin_epoch()
            solver.run_pass(parts[done % len(parts)], span=(self.progress, pace))
            solver.end_epoch()
            now = time.monotonic()
            self.progress = min(max(done / passes, (now - started) / seconds), 1)
            pace = max(1 / passes, (now - began) / seconds)
            if self.progress >= CHECKPOINTS[len(self.checkpoints)]:
                self._keep(model)
            if self.progress == 1 or self._is_past_its_best() or study.cancelled.is_set():
                break
        self._repeat_last_until(len(CHECKPOINTS))
        self.progress = 1.0

    def _parts(self, model: Model) -> list[Examples]:
        """A large table is gone through in parts, so that no pass takes long."""
        study, task = self.study, self.study.task
        goal = Goal(task.loss(self.recipe.label_smoothing))
        examples = make_examples(model, goal, study.X, task.y, task.weights)
        rows = np.random.default_rng([self.seed, 2]).permutation(self.fold.train)
        most = min(_MOST_PASS_ROWS, max(_MOST_PASS_ROWS * 50 // study.X.shape[1], 1000))
        return [examples.only(part) for part in np.array_split(rows, math.ceil(len(rows) / most))]

    def _keep(self, model: Model) -> None:
        last, held = model.architecture.top[-1], self.fold.held
        (z,) = tap_values(model, self.study.X[held], [(last.z, last.outputs)])
        weights = [tensor.copy() for tensor in model.tensors.values()]
        self.checkpoints.append(Checkpoint(weights, z, self.study.task.judge(z, held)))
        self._repeat_last_until(sum(mark <= self.progress for mark in CHECKPOINTS))

    def _repeat_last_until(self, count: int) -> None:
        self.checkpoints += self.checkpoints[-1:] * (count - len(self.checkpoints))

    def _is_past_its_best(self) -> bool:
        errors = [checkpoint.error for checkpoint in self.checkpoints]
        if len(errors) < 6 or not self.recipe.may_overfit:
            return False
        return min(errors[-3:]) > min(errors) + 0.04 * abs(min(errors))

    def network(self, checkpoint: int, factor: float) -> Network:
        """For prediction: its raw outputs at that checkpoint, times `factor`."""
        study = self.study
        layers = self.recipe.layers(study.basis, study.task.outputs, None)
        model = Model(Architecture(study.X.shape[1], layers), "float32", study.device, self.seed)
        tensors = list(model.tensors.values())
        curves, basis, *dense = self.checkpoints[checkpoint].weights
        for tensor, values in zip(
            tensors, [tabulate(study.basis, curves, basis), *dense], strict=True
        ):
            tensor[...] = values
        for tensor in tensors[-2:]:
            tensor *= factor
        return Network._around(model)
