"""Trains one network of an ensemble, and keeps checkpoints to choose among later."""

import math
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._data.splits import Fold
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import logits
from fastmlp._engine.subset import Dataset, Objective, Subset
from fastmlp._engine.trainer import StepSettings, Trainer
from fastmlp._optimizers import AdamW
from fastmlp._sklearn.tabular.ensemble.basis import Basis, tabulate
from fastmlp._sklearn.tabular.ensemble.recipes import Recipe
from fastmlp._sklearn.tabular.ensemble.tasks import Task
from fastmlp._training.loop import Fit, Hook
from fastmlp._training.steps import StepSolver

# Fractions of the training at which the averaged weights are kept.
CHECKPOINTS = (0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0)
_WARM_UP = 0.15
_MOST_PASS_ROWS = 50_000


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

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.X, self.task.y.reshape(len(self.X), -1))


class Member(Hook):
    """It is its own fit's hook. An epoch of that fit is a pass over one part of the rows."""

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
        self._started, self._seconds = time.monotonic(), seconds
        study, recipe, rows = self.study, self.recipe, len(self.fold.train)
        engine = recipe.engine(
            study.basis, study.task.outputs, study.task.head, study.device, self.seed
        )
        settings = StepSettings(
            AdamW(recipe.rate, (0.9, 0.99), weight_decay=0.1),
            recipe.batch_size(rows),
            curve=(_WARM_UP, 1, 0),
            averaging=0.98,
            first_layer_decay=recipe.curve_decay,
        )
        self._parts = self._split_into_parts(engine)
        passes = recipe.length(rows, study.effort) * len(self._parts)
        self._pace = 1 / passes
        with Trainer(engine) as trainer:
            Fit(trainer, StepSolver(self._parts[0], settings), passes, [self]).run()

    def _split_into_parts(self, engine: Engine) -> list[Subset]:
        """A large table is gone through in parts, so that no pass takes long."""
        study, task = self.study, self.study.task
        objective = Objective(task.loss(self.recipe.label_smoothing))
        whole = Subset(engine, objective, study.dataset, task.weights)
        rows = np.random.default_rng([self.seed, 2]).permutation(self.fold.train)
        most = min(_MOST_PASS_ROWS, max(_MOST_PASS_ROWS * 50 // study.X.shape[1], 1000))
        return [whole.only(part) for part in np.array_split(rows, math.ceil(len(rows) / most))]

    def before_epoch(self, fit: Fit) -> None:
        assert isinstance(fit.solver, StepSolver)
        fit.solver.data = self._parts[(fit.epoch + 1) % len(self._parts)]
        fit.span, self._began = (self.progress, self._pace), time.monotonic()

    def after_epoch(self, fit: Fit) -> None:
        now = time.monotonic()
        self.progress = min(max(fit.epoch / fit.epochs, (now - self._started) / self._seconds), 1)
        self._pace = max(1 / fit.epochs, (now - self._began) / self._seconds)
        if self.progress >= CHECKPOINTS[len(self.checkpoints)]:
            self._keep(fit.trainer.engine)
        if self.progress == 1 or self._is_past_its_best() or self.study.cancelled.is_set():
            fit.history.stop_reason = "early_stopping"

    def finish(self, fit: Fit) -> None:
        self._repeat_last_until(len(CHECKPOINTS))
        self.progress, self._parts = 1.0, []  # the parts hold the engine and its moments

    def _keep(self, engine: Engine) -> None:
        held = self.fold.held
        z = logits(engine, self.study.X[held])
        weights = [tensor.copy() for tensor in engine.tensors.values()]
        self.checkpoints.append(Checkpoint(weights, z, self.study.task.judge(z, held)))
        self._repeat_last_until(sum(mark <= self.progress for mark in CHECKPOINTS))

    def _repeat_last_until(self, count: int) -> None:
        self.checkpoints += self.checkpoints[-1:] * (count - len(self.checkpoints))

    def _is_past_its_best(self) -> bool:
        errors = [checkpoint.error for checkpoint in self.checkpoints]
        if len(errors) < 6 or not self.recipe.may_overfit:
            return False
        return min(errors[-3:]) > min(errors) + 0.04 * abs(min(errors))

    def network(self, checkpoint: int, factor: float) -> Engine:
        """For prediction: its raw outputs at that checkpoint, times `factor`."""
        study = self.study
        layers = self.recipe.layers(study.basis, study.task.outputs, None)
        engine = Engine(Architecture(study.X.shape[1], layers), "float32", study.device, self.seed)
        tensors = list(engine.tensors.values())
        curves, basis, *dense = self.checkpoints[checkpoint].weights
        for tensor, values in zip(
            tensors, [tabulate(study.basis, curves, basis), *dense], strict=True
        ):
            tensor[...] = values
        for tensor in tensors[-2:]:
            tensor *= factor
        return engine
