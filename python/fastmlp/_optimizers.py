"""Optimizers: frozen settings, with PyTorch's conventions. The network owns the moments."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from fastmlp._base.arguments import flag, integer, number, settle
from fastmlp._core import UpdateRule


class Optimizer:
    """The base of all optimizers."""

    kind: ClassVar[str]


class StepOptimizer(Optimizer):
    """One that takes a step for each batch."""

    learning_rate: float
    weight_decay: float

    @cached_property
    def rule(self) -> UpdateRule:
        raise NotImplementedError

    def __post_init__(self) -> None:
        settle(
            self,
            learning_rate=number("learning_rate", self.learning_rate, least=0),
            weight_decay=number("weight_decay", self.weight_decay, least=0),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rule"}


@dataclass(frozen=True)
class SGD(StepOptimizer):
    """Gradient descent. `weight_decay` · parameter is added to the gradient."""

    learning_rate: float = 0.01
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0
    kind = "sgd"

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(
            self,
            momentum=number("momentum", self.momentum, least=0, most=1),
            nesterov=flag("nesterov", self.nesterov),
        )
        if self.nesterov and self.momentum == 0:
            raise ValueError("nesterov=True needs a momentum above 0")

    @cached_property
    def rule(self) -> UpdateRule:
        return UpdateRule(
            self.kind, self.learning_rate, self.momentum, 0, 0, self.weight_decay, self.nesterov
        )


@dataclass(frozen=True)
class Adam(StepOptimizer):
    """Adam (Kingma and Ba, 2015). `weight_decay` · parameter is added to the gradient."""

    learning_rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    kind = "adam"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
            raise TypeError(f"betas must be two numbers, got {self.betas!r}")
        first, second = self.betas
        settle(
            self,
            betas=(
                number("betas", first, least=0, below=1),
                number("betas", second, least=0, below=1),
            ),
            epsilon=number("epsilon", self.epsilon, least=1e-30),
        )

    @cached_property
    def rule(self) -> UpdateRule:
        return UpdateRule(
            self.kind, self.learning_rate, *self.betas, self.epsilon, self.weight_decay
        )


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose weight decay bypasses the moments (Loshchilov and Hutter, 2019)."""

    weight_decay: float = 0.01
    kind = "adamw"


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """A quasi-Newton method on all rows at once, for small data. An epoch is one iteration.

    It stops when no entry of the gradient exceeds `tolerance`, when the loss has all but stopped
    falling, or after `max_evaluations` of the loss. Each `fit` starts without history.
    """

    history_size: int = 10
    tolerance: float = 1e-7
    max_evaluations: int | None = None
    kind = "lbfgs"

    def __post_init__(self) -> None:
        settle(
            self,
            history_size=integer("history_size", self.history_size, most=1000),
            tolerance=number("tolerance", self.tolerance, least=0),
        )
        if self.max_evaluations is not None:
            integer("max_evaluations", self.max_evaluations)
