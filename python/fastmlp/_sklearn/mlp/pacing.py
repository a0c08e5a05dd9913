"""When the rate drops and when training stops, by scikit-learn's rules."""

import math
from dataclasses import dataclass

from fastmlp._engine.engine import Model
from fastmlp._sklearn.mlp.settings import Settings


@dataclass
class Pacing:
    """It starts afresh with each `fit`, and lasts from one `partial_fit` to the next."""

    best: float = math.inf
    stalled_epochs: int = 0
    slowdown: float = 1.0
    last_rate: float | None = None

    def rate_factor(self, settings: Settings, model: Model, rows_seen: int) -> float:
        """For the epoch that comes next."""
        if settings.solver != "sgd":
            return 1.0
        factor = self.slowdown if settings.learning_rate == "adaptive" else 1.0
        if settings.learning_rate == "invscaling":
            factor = float((rows_seen + 1) ** -settings.power_t)
        rate = factor * settings.learning_rate_init
        if self.last_rate not in (None, rate) and rate > 0:
            # scikit-learn's velocity includes the rate, and the engine's does not.
            model.engine.flat("moment1")[:] *= self.last_rate / rate
        self.last_rate = rate
        return factor

    def should_stop(self, settings: Settings, loss: float) -> bool:
        self.stalled_epochs = 0 if loss <= self.best - settings.tol else self.stalled_epochs + 1
        self.best = min(self.best, loss)
        if self.stalled_epochs <= settings.n_iter_no_change:
            return False
        adapts = settings.solver == "sgd" and settings.learning_rate == "adaptive"
        if not adapts or self.slowdown * settings.learning_rate_init <= 1e-6:
            return True
        self.slowdown /= 5
        self.stalled_epochs = 0
        return False
