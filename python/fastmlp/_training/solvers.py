"""Runs an optimizer on a model, an epoch at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmlp import _core
from fastmlp._data.dataset import Examples
from fastmlp._engine.engine import Model
from fastmlp._layers import BatchNorm, Dropout
from fastmlp._optimizers import LBFGS


class DivergenceError(ValueError):
    """Training overflowed. The network holds the last weights that were sound."""

    verdict = ""


def _divergence(verdict: _core.Diverged) -> DivergenceError:
    error = DivergenceError(
        f"training diverged: {verdict}. Try a lower learning rate, clip_norm, or scaling X and y "
        "to about unit size. The network keeps the last weights that were finite"
    )
    error.verdict = str(verdict)
    return error


class StepSettings(NamedTuple):
    """In the order that the core's TrainingOptions takes them."""

    batch_size: int
    shuffle: bool
    rule: _core.UpdateRule
    curve: tuple[float, float, float] = (0.0, 0.0, 0.0)
    clip_norm: float = 0.0
    averaging: float = 0.0


class StepSolver:
    """SGD, Adam or AdamW."""

    def __init__(self, model: Model, kind: str, settings: StepSettings) -> None:
        self.model = model
        self.kind = kind
        self.settings = settings
        self.options = _core.TrainingOptions(*settings, model.layer_rates, model.layer_decays)
        self._continues = False

    def forget_earlier_passes(self) -> None:
        """Makes the next pass the first of a fit: a divergence goes back no further."""
        self._continues = False

    def begin_epoch(self) -> None:
        model = self.model
        if model.optimizer_kind != self.kind:
            model.reset_optimizer()
            model.optimizer_kind = self.kind
        unaveraged, model.unaveraged = model.unaveraged, None
        if self.settings.averaging:
            average = model.engine.flat("average")
            # If the weights have been changed since, training goes on from the change.
            if unaveraged is not None and np.array_equal(average, model.parameters):
                model.engine.assign(unaveraged)
            else:
                average[:] = model.parameters

    def run_pass(
        self,
        examples: Examples,
        part: int = 0,
        rate_factor: float = 1.0,
        span: tuple[float, float] = (0.0, 1.0),
        listener: Callable[[], None] | None = None,
    ) -> float:
        """Trains on the `part`th chunk of an epoch, which covers `span` of the schedule."""
        key = (self.model.epoch + (part << 32)) % 2**64
        return self._run(examples, (key, rate_factor, *span, self._continues), 1, listener)[0]

    def run_epochs(self, examples: Examples, position: int, count: int) -> list[float]:
        """Whole epochs in one call of the core, which leaves no room for averaging."""
        self.begin_epoch()
        model, before = self.model, self.model.engine.progress[0]
        try:
            return self._run(examples, (model.epoch, 1.0, position, 1.0, self._continues), count)
        finally:
            model.epoch += model.engine.progress[0] - before

    def _run(
        self,
        examples: Examples,
        place: tuple[int, float, float, float, bool],
        passes: int,
        listener: Callable[[], None] | None = None,
    ) -> list[float]:
        try:
            losses = self.model.engine.run_passes(
                examples.dataset, self.options, place, passes, listener
            )
        except _core.InvalidCell as fault:
            raise examples.explain(fault) from None
        except _core.Diverged as verdict:
            raise _divergence(verdict) from None
        self._continues = True
        return losses

    def end_epoch(self) -> None:
        model = self.model
        model.epoch += 1
        if self.settings.averaging:
            model.unaveraged = model.parameters.copy()
            model.engine.assign(model.engine.flat("average"))


class LbfgsSolver:
    # The share of the loss that an iteration must remove: 10⁷ machine epsilons, as in L-BFGS-B.
    _LEAST_GAIN = 2.2e-9

    def __init__(
        self, model: Model, optimizer: LBFGS, examples: Examples, loss_floor: float = 0.0
    ) -> None:
        """A loss below `loss_floor` counts as that much when a gain is judged."""
        for node in model.architecture.nodes:
            layer = node.layer
            noisy = isinstance(layer, Dropout) and layer.rate > 0
            if noisy or (isinstance(layer, BatchNorm) and not layer.frozen):
                raise ValueError(f"L-BFGS needs a loss that stays put, so it cannot train {layer}")
        self._model, self._optimizer = model, optimizer
        self._core = model.engine.lbfgs(examples.dataset, model.layer_rates, optimizer.history_size)
        self._last_loss, self._loss_floor = np.inf, loss_floor
        self.stop_reason: str | None = None

    def iterate(self) -> float:
        model, core = self._model, self._core
        try:
            moved = model.engine.iterate(core)
        except _core.Diverged as verdict:
            raise _divergence(verdict) from None
        if model.optimizer_kind != LBFGS.kind:
            model.reset_optimizer()
            model.optimizer_kind = LBFGS.kind
        model.epoch += 1
        loss, gradient, limit = core.loss, core.gradient, self._optimizer.max_evaluations
        stalled = self._last_loss - loss <= self._LEAST_GAIN * max(abs(loss), self._loss_floor)
        if (
            not moved
            or stalled
            or max(gradient.max(), -gradient.min()) <= self._optimizer.tolerance
        ):
            self.stop_reason = "converged"
        elif limit is not None and core.evaluations >= limit:
            self.stop_reason = "max_evaluations"
        self._last_loss = loss
        return loss
