"""An equation that a network is trained to satisfy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fastmlp._base.arguments import number, settle
from fastmlp._base.types import Floats, TableLike

type ResidualFunction = Callable[[Floats, Floats, Floats, Floats], Any]


@dataclass(frozen=True, eq=False)
class Equation:
    """A differential equation, or any condition on a network's values and derivatives.

    `fit` adds `weight` times the mean square of its residuals to the loss. Every step sees all of
    its points, and only the derivatives that the residual reads are computed.

    Parameters
    ----------
    X : array-like of shape (rows, inputs)
        The points at which it is to hold.
    residual : callable
        `residual(x, u, du, d2u)`, in plain NumPy, returns what should be zero: (rows,) or
        (rows, k). `x` is (rows, inputs), `u` (rows, outputs), `du` (rows, outputs, inputs) and
        `d2u` (rows, outputs, inputs, inputs). A row's result may depend on that row alone, and the
        function must not change during a fit.
    weight : float, default=1.0
        How much it counts beside the loss on `X` and `y`.

    Examples
    --------
    >>> def spring(x, u, du, d2u):  # u″ = -u
    ...     return d2u[:, 0, 0, 0] + u[:, 0]
    >>> net = fm.Network([1, 10, 1], "tanh", dtype="float64", seed=0)
    >>> equations = [fm.Equation(np.linspace(0, 2, 40), spring)]
    >>> history = net.fit([0], [0], 100, optimizer=fm.LevenbergMarquardt(), jacobian=[1],
    ...                   equations=equations)
    >>> net.predict([np.pi / 6]).round(4)
    array([0.5])
    """

    X: TableLike = field(repr=False)
    residual: ResidualFunction
    weight: float = 1.0

    def __post_init__(self) -> None:
        if not callable(self.residual):
            raise TypeError(f"residual must be a function of x, u, du, d2u, got {self.residual!r}")
        settle(self, weight=number("weight", self.weight, least=0))
