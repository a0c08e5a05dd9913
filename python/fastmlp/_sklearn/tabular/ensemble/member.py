"""Trains one network of an ensemble, and keeps checkpoints to choose among later."""

import math
import time
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._data.splits import Fold
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._engine.errors import DivergenceError
from fastmlp._engine.inference import logits
from fastmlp._engine.subset import Objective, Subset
from fastmlp._engine.trainer import StepSettings, Trainer
from fastmlp._optimizers import AdamW
from fastmlp._sklearn.tabular.ensemble.basis import tabulate
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.folds import evenly_spaced
from fastmlp._sklearn.tabular.ensemble.recipes import Recipe
from fastmlp._training.loop import Fit, Hook
from fastmlp._training.steps import StepSolver

# Fractions of the training at which the averaged weights are kept.
CHECKPOINTS = (0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0)
_WARM_UP = 0.15
_OVERFIT_MARGIN = (
    0.8  # over the root of the held-out rows: the rise in their loss that ends training
)
_MOST_PASS_ROWS = 50_000
_MAX_JUDGED_CELLS = 250_000
# From this many parameters on, every other checkpoint is kept, and in half precision.
_MANY_PARAMETERS = 300_000


class Checkpoint(NamedTuple):
    weights: list[Floats]
    errors: Floats  # on held-out rows, as `Task.judge` gives them


class Member(Hook):
    """It is its own fit's hook. An epoch of that fit is a pass over one part of the rows."""

    def __init__(
        self, context: FitContext, recipe: Recipe, fold: Fold, start: Checkpoint | None = None
    ) -> None:
        self.context, self.recipe, self.fold, self._start = context, recipe, fold, start
        self.seed = context.seed()
        self.progress, self.is_done = 0.0, False
        self.checkpoints: list[Checkpoint] = []

    @property
    def cost(self) -> float:
        """In proportion to the time that training takes."""
        rows = len(self.fold.train)
        return float(self.size * rows * self.recipe.length(rows, self.context.effort))

    @property
    def size(self) -> int:
        """About as many as the weights of its dense layers."""
        features = len(self.context.basis.sizes)
        ends = self.recipe.curve_width(features) * features + self.context.task.outputs
        return self.recipe.width * (self.recipe.width * self.recipe.depth + ends)

    def train(self, seconds: float) -> None:
        """If time runs short, the schedule follows the clock, so that it still reaches its end."""
        self._started, self._seconds = time.monotonic(), seconds
        context, recipe, rows = self.context, self.recipe, len(self.fold.train)
        engine = self._new_engine()
        settings = StepSettings(
            AdamW(recipe.rate, (0.9, 0.99), weight_decay=recipe.decay),
            recipe.batch_size(rows),
            curve=(_WARM_UP, 1, 0),
            averaging=recipe.averaging,
            first_layer_decay=recipe.curve_decay / recipe.decay,
            soap=recipe.soap,
        )
        self._is_large: bool = engine.architecture.n_parameters >= _MANY_PARAMETERS
        self._constants = engine.tensors["layers.0.basis"].copy()
        self._parts = self._split_into_parts(engine)
        passes = recipe.length(rows, context.effort) * len(self._parts)
        self._pace = 1 / passes
        try:
            with Trainer(engine) as trainer:
                Fit(trainer, StepSolver(self._parts[0], settings), passes, [self]).run()
        except DivergenceError:
            # Its earlier checkpoints still serve, and the blend gives a poor one no weight.
            if not self.checkpoints:
                self._keep(self._new_engine())
        self.is_done = True

    def _new_engine(self) -> Engine:
        context, task = self.context, self.context.task
        engine = self.recipe.engine(
            context.basis, task.outputs, task.head, context.device, self.seed
        )
        curves, _, *dense = engine.tensors
        if self._start:
            return engine.write(dict(zip([curves, *dense], self._start.weights, strict=True)))
        return engine.write({dense[-1]: task.first_outputs(self.fold.train)})

    def _split_into_parts(self, engine: Engine) -> list[Subset]:
        """A large table is gone through in parts, so that no pass takes long."""
        context, task = self.context, self.context.task
        objective = Objective(task.loss(self.recipe.label_smoothing))
        whole = Subset(engine, objective, context.dataset, task.weights)
        rows = np.random.default_rng([self.seed, 2]).permutation(self.fold.train)
        width = context.X.shape[1] + task.outputs
        most = min(_MOST_PASS_ROWS, max(_MOST_PASS_ROWS * 50 // max(width, 50), 1000))
        return [whole.only(part) for part in np.array_split(rows, math.ceil(len(rows) / most))]

    def before_epoch(self, fit: Fit) -> None:
        assert isinstance(fit.solver, StepSolver)
        fit.solver.data = self._parts[(fit.epoch + 1) % len(self._parts)]
        fit.span, self._began = (self.progress, self._pace), time.monotonic()

    def after_epoch(self, fit: Fit) -> None:
        now = time.monotonic()
        self.progress = min(max(fit.epoch / fit.epochs, (now - self._started) / self._seconds), 1)
        self._pace = max(1 / fit.epochs, (now - self._began) / self._seconds)
        if now + (now - self._began) / 2 > self._started + self._seconds:
            self.progress = 1  # another pass would overrun by more than this stop falls short
        if self.progress >= CHECKPOINTS[len(self.checkpoints) + self._skips_next()]:
            self._keep(fit.trainer.engine)
        if self.progress == 1 or self._is_past_its_best() or self.context.cancelled.is_set():
            fit.history.stop_reason = "early_stopping"

    def finish(self, fit: Fit) -> None:
        self._repeat_last_until(len(CHECKPOINTS))
        self.progress, self._parts = 1.0, []  # the parts hold the engine and its moments

    def _keep(self, engine: Engine) -> None:
        task, held = self.context.task, self.fold.held
        held = held[evenly_spaced(len(held), _MAX_JUDGED_CELLS // task.outputs + 1)]
        errors = task.judge(logits(engine, self.context.X[held]), held)
        curves, _, *dense = engine.tensors.values()
        dense = [tensor.astype(np.float16 if self._is_large else np.float32) for tensor in dense]
        self.checkpoints.append(Checkpoint([curves.copy(), *dense], errors))
        self._repeat_last_until(sum(mark <= self.progress for mark in CHECKPOINTS))

    def _skips_next(self) -> bool:
        return self._is_large and len(self.checkpoints) % 2 == 0

    def _repeat_last_until(self, count: int) -> None:
        self.checkpoints += self.checkpoints[-1:] * (count - len(self.checkpoints))

    def _is_past_its_best(self) -> bool:
        errors = [checkpoint.errors.min() for checkpoint in self.checkpoints]
        if len(errors) < 5 or not self.recipe.may_overfit:
            return False
        noise = _OVERFIT_MARGIN / math.sqrt(len(self.fold.held))
        return bool(min(errors[-2:]) > min(errors) + noise * abs(min(errors)))

    def network(self, checkpoint: int) -> Engine:
        """For prediction: it gives the raw outputs at that checkpoint."""
        context = self.context
        layers = self.recipe.layers(context.basis, context.task.outputs, None)
        engine = Engine(
            Architecture(context.X.shape[1], layers), "float32", context.device, self.seed
        )
        tensors = list(engine.tensors.values())
        curves, *dense = self.checkpoints[checkpoint].weights
        for tensor, values in zip(
            tensors, [tabulate(context.basis, curves, self._constants), *dense], strict=True
        ):
            tensor[...] = values
        return engine
