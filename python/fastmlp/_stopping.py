"""Early stopping."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from fastmlp._base.arguments import flag, integer, number, settle
from fastmlp._base.types import Floats, Numbers


@dataclass(frozen=True)
class EarlyStopping:
    """A rule that ends a fit when validation stops improving, and keeps the best weights.

    Parameters
    ----------
    patience : int, default=10
        The epochs in a row without a gain that end the fit.
    min_delta : float, default=0.0
        The least improvement that counts as a gain.
    metric : callable, optional
        `metric(y, prediction)` on the validation rows, to watch in place of their loss.
    maximize : bool, optional
        Whether more of `metric` is better. A metric needs it.

    Examples
    --------
    >>> accuracy = lambda y, probabilities: np.mean(probabilities.argmax(axis=1) == y)
    >>> X, y = np.tile(np.eye(2), (50, 1)), np.tile([0, 1], 50)
    >>> net = fm.Network([2, 2], output="softmax", seed=0)
    >>> stopping = fm.EarlyStopping(5, metric=accuracy, maximize=True)
    >>> net.fit(X, y, epochs=1000, early_stopping=stopping).stop_reason
    'early_stopping'
    """

    patience: int = 10
    min_delta: float = 0.0
    _: KW_ONLY
    metric: Callable[[Numbers, Floats], float] | None = None
    maximize: bool | None = None

    def __post_init__(self) -> None:
        settle(
            self,
            patience=integer("patience", self.patience),
            min_delta=number("min_delta", self.min_delta, least=0),
        )
        if self.metric is not None:
            if not callable(self.metric):
                raise TypeError(
                    f"metric must be a function of y and prediction, got {self.metric!r}"
                )
            flag("with a metric, maximize", self.maximize)
        elif self.maximize:
            raise ValueError("maximize=True needs a metric: the loss is minimised")
