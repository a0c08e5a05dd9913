"""Losses: frozen settings. Each is a mean over the rows and, but for cross-entropy, the targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastmlp._base.arguments import choice, number, settle
from fastmlp._base.types import Floats


class Loss:
    """The base of the built-in losses. Its fields are its settings, in the core too."""

    name: ClassVar[str]
    needs_output: ClassVar[str | None] = None  # it is computed from what enters this activation
    expects: ClassVar[str] = "finite numbers"
    degree: ClassVar[int] = 0  # if not 0, its unit is that of y to this power

    def core_settings(self, scales: Floats | float = 1.0) -> dict[str, list[float]]:
        """What the core reads, for outputs and targets that are divided by `scales`."""
        return {name: np.ravel(value).tolist() for name, value in vars(self).items()}

    @property
    def outputs_per_target(self) -> int:
        """How many of the network's outputs belong to each column of y."""
        return 1

    def target_widths(self, outputs: int) -> tuple[int, ...]:
        """The numbers of columns that y may have."""
        return (outputs,)

    def lowest(self, y: Floats) -> Floats | float:
        """The loss of each of y's cells under a perfect prediction."""
        return 0.0


@dataclass(frozen=True)
class SquaredError(Loss):
    """The loss (prediction - y)², which the mean minimises."""

    name = "squared_error"
    degree = 2


@dataclass(frozen=True)
class AbsoluteError(Loss):
    """The loss `abs(prediction - y)`, which the median minimises."""

    name = "absolute_error"
    degree = 1


@dataclass(frozen=True)
class Huber(Loss):
    """A loss that is half the squared error for small errors, and linear for large ones.

    Parameters
    ----------
    delta : float, default=1.0
        The error at which it turns linear.
    """

    delta: float = 1.0
    name = "huber"
    degree = 2

    def __post_init__(self) -> None:
        settle(self, delta=number("delta", self.delta, above=0))

    def core_settings(self, scales: Floats | float = 1.0) -> dict[str, list[float]]:
        return {"delta": np.ravel(self.delta / scales).tolist()}


@dataclass(frozen=True, init=False)
class Quantile(Loss):
    """The pinball loss, which a quantile minimises.

    Parameters
    ----------
    levels : float or list of float, default=0.5
        Between 0 and 1. For each target, the network has one output for each level.

    Examples
    --------
    >>> y = np.linspace(0, 1, 101)
    >>> net = fm.Network([1, 2], seed=0)
    >>> history = net.fit(0 * y, y, 1000, loss=fm.Quantile([0.1, 0.9]), optimizer=fm.Adam(0.003))
    >>> net.predict([0]).round(1)
    array([0.1, 0.9], dtype=float32)
    """

    levels: tuple[float, ...]
    name = "quantile"
    degree = 1

    def __init__(self, levels: float | Iterable[float] = 0.5) -> None:
        listed = levels if isinstance(levels, Iterable) else [levels]
        settle(self, levels=tuple(number("levels", q, above=0, below=1) for q in listed))
        if not self.levels:
            raise ValueError("levels must hold at least one quantile")

    @property
    def outputs_per_target(self) -> int:
        return len(self.levels)

    def target_widths(self, outputs: int) -> tuple[int, ...]:
        if outputs % (count := len(self.levels)):
            raise ValueError(f"{self} needs {count} outputs for each target, got {outputs} outputs")
        return (outputs // count,)


@dataclass(frozen=True)
class Poisson(Loss):
    """The loss rate - y·log(rate), for counts and a network with `output="exp"`."""

    name = "poisson"
    needs_output = "exp"
    expects = "counts that are not negative, for the Poisson loss"

    def lowest(self, y: Floats) -> Floats:
        return np.asarray(y - y * np.log(np.where(y > 0, y, 1)))


@dataclass(frozen=True)
class Gamma(Loss):
    """The loss log(mean) + y / mean, for positive targets and a network with `output="exp"`.

    It weighs errors by their ratio to the mean, and the mean minimises it.
    """

    name = "gamma"
    needs_output = "exp"
    expects = "numbers above zero, for the gamma loss"

    def lowest(self, y: Floats) -> Floats:
        return np.log(y) + 1


@dataclass(frozen=True)
class Tweedie(Loss):
    """A loss for amounts that are often zero, and a network with `output="exp"`.

    It is mean²⁻ᵖ / (2 - p) + y · mean¹⁻ᵖ / (p - 1), which the mean minimises.

    Parameters
    ----------
    power : float, default=1.5
        p, between Poisson's 1 and gamma's 2. The variance is taken to grow as meanᵖ.
    """

    power: float = 1.5
    name = "tweedie"
    needs_output = "exp"
    expects = "numbers that are not negative, for the Tweedie loss"

    def __post_init__(self) -> None:
        settle(self, power=number("power", self.power, above=1, below=2))

    def lowest(self, y: Floats) -> Floats:
        return y ** (2 - self.power) / ((2 - self.power) * (self.power - 1))


@dataclass(frozen=True)
class Gaussian(Loss):
    """The loss ½(log variance + (mean - y)² / variance), which learns the noise too.

    The network's outputs are the means, and then the log-variances.
    """

    name = "gaussian"

    @property
    def outputs_per_target(self) -> int:
        return 2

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


@dataclass(frozen=True)
class BinaryCrossEntropy(_Entropy):
    """The log loss of sigmoid outputs: for one answer of yes or no, or several.

    Parameters
    ----------
    label_smoothing : float, default=0.0
        The fraction by which each target moves towards ½.
    """

    name = "binary_cross_entropy"
    needs_output = "sigmoid"
    expects = "values from 0 to 1, for binary cross-entropy"


@dataclass(frozen=True)
class CrossEntropy(_Entropy):
    """The log loss of a softmax output. y holds class numbers, or rows of probabilities.

    Parameters
    ----------
    label_smoothing : float, default=0.0
        The fraction of each target that is divided evenly among all classes.
    """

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


@dataclass(frozen=True)
class UnsavedLoss(Loss):
    """Stands for a caller's function in a file or a pickle, which cannot hold it."""

    name = "custom"


type LossLike = Loss | str | Callable[..., tuple[float, Any]] | None

_ALL = (
    SquaredError(),
    AbsoluteError(),
    Huber(),
    Quantile(),
    Gamma(),
    Tweedie(),
    Poisson(),  # the last one for an output is its default
    Gaussian(),
    BinaryCrossEntropy(),
    CrossEntropy(),
)
_BY_NAME = {loss.name: loss for loss in _ALL}
_BY_OUTPUT = {loss.needs_output: loss for loss in _ALL if loss.needs_output}
LOSS_TYPES = {loss.name: type(loss) for loss in (*_ALL, UnsavedLoss())}
_OTHER_NAMES = {"mse": "squared_error", "mae": "absolute_error"}


def resolve_loss(loss: LossLike, output: str, last: Loss | None = None) -> Loss:
    """`last` is what the network last trained with."""
    if loss is None:
        if type(last) is UnsavedLoss:
            raise ValueError(
                "this network last trained with a Python function as its loss, which files and "
                "pickles do not hold: pass loss= again"
            )
        return last or _BY_OUTPUT.get(output, _ALL[0])
    loss = as_loss(loss)
    if loss.needs_output not in (None, output):
        raise ValueError(
            f"loss '{loss.name}' needs a network with output '{loss.needs_output}', got '{output}'"
        )
    return loss


def as_loss(loss: LossLike) -> Loss:
    if isinstance(loss, str):
        return _BY_NAME[choice("loss", _OTHER_NAMES.get(loss, loss), _BY_NAME)]
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(f"loss must be a name, a loss such as Huber() or a function, got {loss!r}")
    return CustomLoss(loss)
