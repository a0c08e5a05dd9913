"""Early stopping."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from fastmlp._base.arguments import flag, integer, number, settle
from fastmlp._base.types import Floats, Numbers
from fastmlp._engine.engine import Model


@dataclass(frozen=True)
class EarlyStopping:
    """Ends a fit after `patience` epochs without a gain of `min_delta`, and keeps the best weights.

    It watches the validation loss, or `metric(y, prediction)` on the validation rows. With a
    metric, `maximize` must say whether more is better.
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


def as_early_stopping(value: EarlyStopping | bool | int) -> EarlyStopping:
    if isinstance(value, EarlyStopping):
        return value
    return EarlyStopping() if value is True else EarlyStopping(integer("early_stopping", value))


class BestWeights:
    """Follows a score where less is better, and keeps the weights that had the least."""

    def __init__(self, model: Model, min_delta: float) -> None:
        self._model = model
        self._min_delta = min_delta
        self._weights: Floats | None = None
        self._seen = 0
        self._to_beat = math.inf
        self.score = math.inf
        self.epoch: int | None = None
        self.waited = 0  # epochs since the last gain of `min_delta`

    def observe(self, score: float) -> None:
        self.waited += 1
        if score < self._to_beat:
            self._to_beat, self.waited = score - self._min_delta, 0
        if score < self.score:
            self._weights = self._model.parameters.copy()
            self.score, self.epoch = score, self._seen
        self._seen += 1

    def restore(self) -> None:
        if self._weights is not None:
            self._model.engine.assign(self._weights)
