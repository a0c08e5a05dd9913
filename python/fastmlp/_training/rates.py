"""Schedules at work. The core follows the warm-up and the cosine, and hooks make the cuts."""

from collections.abc import Sequence
from typing import Any

from fastmlp._schedules import Cosine, Plateau, Schedule, StepDecay, WarmUp
from fastmlp._training.loop import Fit, Hook
from fastmlp._training.patience import Patience


class Rates(Hook):
    key = "rates"

    def __init__(self, schedule: Schedule | Sequence[Schedule], epochs: int) -> None:
        parts = schedule if isinstance(schedule, list | tuple) else [schedule]
        if not all(isinstance(part, WarmUp | Cosine | StepDecay | Plateau) for part in parts):
            raise TypeError(
                f"schedule must be a schedule such as Cosine(), or a list of them, got {schedule!r}"
            )
        if len({type(part) for part in parts}) < len(parts):
            raise ValueError(f"schedule may hold each kind once, got {schedule!r}")
        self._decay: StepDecay | None = None
        self._plateau: Plateau | None = None
        warmup = span = floor = 0.0
        for part in parts:
            match part:
                case WarmUp():
                    warmup = part.epochs
                case Cosine():
                    span, floor = epochs, part.floor
                case StepDecay():
                    self._decay = part
                case Plateau():
                    self._plateau = part
        self.curve = (warmup, span, floor)
        self.needs_every_epoch = bool(self._decay or self._plateau)
        self._plateau_factor, self._patience = 1.0, Patience()

    def before_epoch(self, fit: Fit) -> None:
        fit.rate_factor = self._plateau_factor
        if self._decay:
            fit.rate_factor *= self._decay.factor ** (fit.epoch // self._decay.every)

    def after_epoch(self, fit: Fit) -> None:
        if self._plateau is None:
            return
        loss = (fit.history.val_loss or fit.history.loss)[-1]
        self._patience.observe(loss, self._plateau.threshold * abs(loss))
        if self._patience.waited >= self._plateau.patience:
            self._plateau_factor *= self._plateau.factor
            self._patience = Patience(loss)  # or one lucky epoch would go on causing cuts

    def state(self) -> dict[str, Any]:
        return {"factor": self._plateau_factor, **self._patience.state()} if self._plateau else {}

    def resume(self, fit: Fit, state: dict[str, Any]) -> None:
        if self._plateau:
            self._plateau_factor = state["factor"]
            self._patience.resume(state)
