"""Learning-rate schedules. Each gives a factor on the optimizer's rate, over one fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fastmlp._base.arguments import integer, number, settle


class Schedule:
    """The base of all schedules."""


@dataclass(frozen=True)
class WarmUp(Schedule):
    """Raises the rate from zero, step by step, over `epochs` (which may be a fraction)."""

    epochs: float = 1.0

    def __post_init__(self) -> None:
        settle(self, epochs=number("epochs", self.epochs, least=0))


@dataclass(frozen=True)
class Cosine(Schedule):
    """Lowers the rate along half a cosine, step by step, to `floor` times its value at the end."""

    floor: float = 0.0

    def __post_init__(self) -> None:
        settle(self, floor=number("floor", self.floor, least=0, most=1))


@dataclass(frozen=True)
class StepDecay(Schedule):
    """Multiplies the rate by `factor` after every `every` epochs."""

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        settle(
            self,
            every=integer("every", self.every),
            factor=number("factor", self.factor, above=0, most=1),
        )


@dataclass(frozen=True)
class Plateau(Schedule):
    """Multiplies the rate by `factor` when `patience` epochs in a row bring no better loss.

    It watches the validation loss if there is one. Better means lower by a share of `threshold`.
    """

    patience: int = 10
    factor: float = 0.1
    threshold: float = 1e-4

    def __post_init__(self) -> None:
        settle(
            self,
            patience=integer("patience", self.patience),
            factor=number("factor", self.factor, above=0, below=1),
            threshold=number("threshold", self.threshold, least=0, below=1),
        )


class RateControl:
    """The schedules of one fit. The core follows `curve`; the rest changes between epochs."""

    def __init__(self, schedule: Schedule | Sequence[Schedule], epochs: int) -> None:
        parts = schedule if isinstance(schedule, list | tuple) else [schedule]
        if not all(isinstance(part, Schedule) for part in parts):
            raise TypeError(
                f"schedule must be a schedule such as Cosine(), or a list of them, got {schedule!r}"
            )
        if len({type(part) for part in parts}) < len(parts):
            raise ValueError(f"schedule may hold each kind once, got {schedule!r}")
        self._step: StepDecay | None = None
        self._plateau: Plateau | None = None
        warmup = span = floor = 0.0
        for part in parts:
            match part:
                case WarmUp():
                    warmup = part.epochs
                case Cosine():
                    span, floor = epochs, part.floor
                case StepDecay():
                    self._step = part
                case Plateau():
                    self._plateau = part
        self.curve = (warmup, span, floor)
        self.changes_between_epochs = bool(self._step or self._plateau)
        self._lowered, self._best, self._waited = 1.0, math.inf, 0

    def factor(self, epoch: int) -> float:
        return self._lowered * (
            self._step.factor ** (epoch // self._step.every) if self._step else 1
        )

    def observe(self, loss: float) -> None:
        if self._plateau is None:
            return
        if loss + self._plateau.threshold * abs(loss) < self._best:
            self._best, self._waited = loss, 0
            return
        self._waited += 1
        if self._waited == self._plateau.patience:
            self._lowered *= self._plateau.factor
            self._waited = 0
