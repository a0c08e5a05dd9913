"""Optimizers: frozen settings, with PyTorch's conventions. The network owns the moments."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fastmlp._base.arguments import flag, integer, number, settle


class Optimizer:
    """The base of all optimizers."""

    kind: ClassVar[str]  # its name in files and in the core


class StepOptimizer(Optimizer):
    """One that takes a step for each batch."""

    learning_rate: float
    weight_decay: float

    def core_settings(self) -> dict[str, Any]:
        """The arguments of the core's update rule."""
        return dict(vars(self))

    def __post_init__(self) -> None:
        settle(
            self,
            learning_rate=number("learning_rate", self.learning_rate, least=0),
            weight_decay=number("weight_decay", self.weight_decay, least=0),
        )


@dataclass(frozen=True)
class SGD(StepOptimizer):
    """Stochastic gradient descent, with or without momentum.

    Parameters
    ----------
    learning_rate : float, default=0.01
        The step is this times the gradient, or times the velocity.
    momentum : float, default=0.0
        The fraction of the velocity that each step keeps.
    nesterov : bool, default=False
        Uses Nesterov's look-ahead. It needs a momentum.
    weight_decay : float, default=0.0
        This times each parameter, biases included, is added to its gradient, as in PyTorch.
    """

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


@dataclass(frozen=True)
class Adam(StepOptimizer):
    """Gradient descent that scales each parameter's step by itself (Kingma and Ba, 2015).

    Parameters
    ----------
    learning_rate : float, default=1e-3
        About the most that a step moves a parameter.
    betas : (float, float), default=(0.9, 0.999)
        The decays of the gradient's running mean and of its running square.
    epsilon : float, default=1e-8
        Is added to the root of the running square.
    weight_decay : float, default=0.0
        This times each parameter, biases included, is added to its gradient, as in PyTorch.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)
    >>> net = fm.Network([1, 1], seed=0)
    >>> history = net.fit(x, 3 * x, epochs=300, optimizer=fm.Adam(0.1))
    >>> net.weights[0].round(2)
    array([[3.]], dtype=float32)
    """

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

    def core_settings(self) -> dict[str, Any]:
        settings = super().core_settings()
        settings["beta1"], settings["beta2"] = settings.pop("betas")
        return settings


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose weight decay bypasses the moments (Loshchilov and Hutter, 2019).

    Parameters
    ----------
    learning_rate : float, default=1e-3
        About the most that a step moves a parameter.
    betas : (float, float), default=(0.9, 0.999)
        The decays of the gradient's running mean and of its running square.
    epsilon : float, default=1e-8
        Is added to the root of the running square.
    weight_decay : float, default=0.01
        Each step shrinks every parameter by the fraction `learning_rate * weight_decay`.
    """

    weight_decay: float = 0.01
    kind = "adamw"


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """A quasi-Newton method on all rows at once, for small data. An epoch is one iteration.

    It also stops when the loss has all but stopped falling. It cannot train dropout, or a batch
    norm that learns.

    Parameters
    ----------
    history_size : int, default=10
        How many past steps it estimates the curvature from.
    tolerance : float, default=1e-7
        It stops when no entry of the gradient is larger.
    max_evaluations : int, optional
        It stops after this many evaluations of the loss.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)
    >>> net = fm.Network([1, 1], dtype="float64", seed=0)
    >>> net.fit(x, 3 * x + 1, epochs=100, optimizer=fm.LBFGS()).stop_reason
    'converged'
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
            settle(self, max_evaluations=integer("max_evaluations", self.max_evaluations))


@dataclass(frozen=True)
class LevenbergMarquardt(Optimizer):
    """A damped Gauss–Newton method for the squared error. An epoch is one iteration on all rows.

    For smooth functions and up to a few thousand parameters, it reaches errors that are orders of
    magnitude below those of Adam and L-BFGS. An iteration takes time in proportion to
    rows · parameters². It uses geodesic acceleration (Transtrum and Sethna, 2012), and cannot train
    dropout or a batch norm that learns.

    Parameters
    ----------
    damping : float, default=0.1
        That of the first step, as a fraction of the mean curvature. It then adapts by itself.
    tolerance : float, default=1e-7
        It stops when five iterations together remove less than this fraction of the loss.
    coarse_start : bool, default=True
        With 512 rows or more and no equations, the first epoch begins with cheap iterations on
        growing samples of the rows.

    Examples
    --------
    >>> x = np.linspace(0, 3, 50)
    >>> net = fm.Network([1, 8, 1], "tanh", dtype="float64", seed=0)
    >>> net.fit(x, np.sin(x), epochs=100, optimizer=fm.LevenbergMarquardt()).loss[-1] < 1e-11
    True
    """

    damping: float = 0.1
    tolerance: float = 1e-7
    coarse_start: bool = True
    kind = "levenberg_marquardt"

    def __post_init__(self) -> None:
        settle(
            self,
            damping=number("damping", self.damping, above=0, most=1e12),
            coarse_start=flag("coarse_start", self.coarse_start),
            tolerance=number("tolerance", self.tolerance, least=0),
        )


OPTIMIZER_TYPES: dict[str, type[Optimizer]] = {
    kind.kind: kind for kind in (SGD, Adam, AdamW, LBFGS, LevenbergMarquardt)
}
