"""Losses: frozen settings. Each is a mean over the rows and, but for cross-entropy, the targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from fastmlp._base.arguments import choice, number, settle
from fastmlp._base.types import Floats


class Loss:
    """The base of the built-in losses."""

    name: ClassVar[str]
    needs_output: ClassVar[str | None] = None  # it is computed from what enters this activation
    expects: ClassVar[str] = "finite numbers"

    def knobs(self) -> tuple[float, ...]:
        return (0.0,)

    def target_widths(self, outputs: int) -> tuple[int, ...]:
        """The numbers of columns that y may have."""
        return (outputs,)


@dataclass(frozen=True)
class SquaredError(Loss):
    """(prediction - y)²."""

    name = "squared_error"


@dataclass(frozen=True)
class AbsoluteError(Loss):
    """|prediction - y|, which the median minimises."""

    name = "absolute_error"


@dataclass(frozen=True)
class Huber(Loss):
    """Half the squared error up to `delta`, and linear beyond it."""

    delta: float = 1.0
    name = "huber"

    def __post_init__(self) -> None:
        settle(self, delta=number("delta", self.delta, above=0))

    def knobs(self) -> tuple[float, ...]:
        return (self.delta,)


@dataclass(frozen=True, init=False)
class Quantile(Loss):
    """The pinball loss. For each target, the network has one output for each of `levels`."""

    levels: tuple[float, ...]
    name = "quantile"

    def __init__(self, levels: float | Iterable[float] = 0.5) -> None:
        listed = levels if isinstance(levels, Iterable) else [levels]
        settle(self, levels=tuple(number("levels", q, above=0, below=1) for q in listed))
        if not self.levels:
            raise ValueError("levels must hold at least one quantile")

    def knobs(self) -> tuple[float, ...]:
        return self.levels

    def target_widths(self, outputs: int) -> tuple[int, ...]:
        if outputs % len(self.levels):
            raise ValueError(
                f"{self} needs {len(self.levels)} outputs for each target, got {outputs} outputs"
            )
        return (outputs // len(self.levels),)


@dataclass(frozen=True)
class Poisson(Loss):
    """rate - y·log(rate), for a network with `output="exp"`."""

    name = "poisson"
    needs_output = "exp"
    expects = "counts that are not negative, for the Poisson loss"


@dataclass(frozen=True)
class Gaussian(Loss):
    """½(log variance + (mean - y)² / variance). Outputs are the means, then the log-variances."""

    name = "gaussian"

    def target_widths(self, outputs: int) -> tuple[int, ...]:
        if outputs % 2:
            raise ValueError(
                f"the Gaussian loss needs a mean and a log-variance for each target, "
                f"got {outputs} outputs"
            )
        return (outputs // 2,)


@dataclass(frozen=True)
class _Entropy(Loss):
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        settle(
            self, label_smoothing=number("label_smoothing", self.label_smoothing, least=0, most=1)
        )

    def knobs(self) -> tuple[float, ...]:
        return (self.label_smoothing,)


@dataclass(frozen=True)
class BinaryCrossEntropy(_Entropy):
    """For sigmoid outputs: one answer of yes or no, or several."""

    name = "binary_cross_entropy"
    needs_output = "sigmoid"
    expects = "values from 0 to 1, for binary cross-entropy"


@dataclass(frozen=True)
class CrossEntropy(_Entropy):
    """For a softmax output. y holds class numbers, or rows of probabilities."""

    name = "cross_entropy"
    needs_output = "softmax"
    expects = "probabilities from 0 to 1"

    def target_widths(self, outputs: int) -> tuple[int, ...]:
        return (1, outputs)


@dataclass(frozen=True, eq=False)
class CustomLoss(Loss):
    """A caller's `function(prediction, y[, sample_weight]) -> (mean loss, its gradient)`."""

    function: Callable[..., tuple[float, Any]]
    name = "custom"

    def __call__(
        self, prediction: Floats, y: Floats, weights: Floats | None
    ) -> tuple[float, Floats]:
        result = self.function(prediction, y, *([] if weights is None else [weights]))
        if not isinstance(result, tuple | list) or len(result) != 2 or np.ndim(result[0]) != 0:
            raise TypeError(
                f"loss must return a number and its gradient, got {type(result).__name__} "
                f"{result!r:.80}"
            )
        with np.errstate(over="ignore"):
            gradient = np.asarray(result[1], prediction.dtype)
        if gradient.shape != prediction.shape:
            raise ValueError(
                f"loss must return a gradient of the prediction's shape, {prediction.shape}, "
                f"got {gradient.shape}"
            )
        return float(result[0]) if np.isfinite(gradient).all() else np.nan, gradient


LossLike: TypeAlias = Loss | str | Callable[..., tuple[float, Any]] | None

_ALL = (
    SquaredError(),
    AbsoluteError(),
    Huber(),
    Quantile(),
    Poisson(),
    Gaussian(),
    BinaryCrossEntropy(),
    CrossEntropy(),
)
_BY_NAME = {loss.name: loss for loss in _ALL}
_BY_OUTPUT = {loss.needs_output: loss for loss in _ALL if loss.needs_output}
_OTHER_NAMES = {"mse": "squared_error", "mae": "absolute_error"}


def resolve_loss(loss: LossLike, output: str) -> Loss:
    if loss is None:
        return _BY_OUTPUT.get(output, _ALL[0])
    if isinstance(loss, str):
        loss = _BY_NAME[choice("loss", _OTHER_NAMES.get(loss, loss), _BY_NAME)]
    if isinstance(loss, Loss):
        if loss.needs_output not in (None, output):
            raise ValueError(
                f"loss '{loss.name}' needs a network with output '{loss.needs_output}', "
                f"got '{output}'"
            )
        return loss
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(f"loss must be a name, a loss such as Huber() or a function, got {loss!r}")
    return CustomLoss(loss)
