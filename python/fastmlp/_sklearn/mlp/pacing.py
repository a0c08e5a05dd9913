"""When the rate drops and when training stops, by scikit-learn's rules."""

import math
from typing import Any

from fastmlp._sklearn.mlp.settings import Settings
from fastmlp._training.loop import Fit
from fastmlp._training.patience import Patience

_LEAST_RATE = 1e-6


class Pacing:
    """It starts afresh with each `fit`, and lasts from one `partial_fit` to the next."""

    def __init__(
        self,
        best: float = math.inf,
        stalled_epochs: int = 0,
        slowdown: float = 1.0,
        last_rate: float | None = None,
    ) -> None:
        self._patience = Patience(best, stalled_epochs)
        self._slowdown, self._last_rate = slowdown, last_rate

    def state(self) -> dict[str, Any]:
        """Its arguments, which pickles hold."""
        return {
            "best": self._patience.mark,
            "stalled_epochs": self._patience.waited,
            "slowdown": self._slowdown,
            "last_rate": self._last_rate,
        }

    def set_rate(self, fit: Fit, settings: Settings, rows_seen: int) -> None:
        """For SGD's next epoch."""
        schedule, rate = settings.learning_rate, settings.learning_rate_init
        if schedule != "constant":
            adapts = schedule == "adaptive"
            fit.rate_factor = self._slowdown if adapts else (rows_seen + 1) ** -settings.power_t
            rate *= fit.rate_factor
        if rate != self._last_rate and self._last_rate is not None and rate > 0:
            # scikit-learn's velocity includes the rate, and the engine's does not.
            fit.trainer.scale_velocity(self._last_rate / rate)
        self._last_rate = rate

    def should_stop(self, settings: Settings, loss: float, is_one_batch: bool) -> bool:
        self._patience.observe(loss, settings.tol, True)
        if self._patience.waited <= settings.n_iter_no_change:
            return False
        adapts = settings.solver == "sgd" and settings.learning_rate == "adaptive"
        if not adapts or self._slowdown * settings.learning_rate_init <= _LEAST_RATE:
            return True
        self._slowdown /= 5
        # One easy batch sets a mark that no other reaches, and would go on causing cuts.
        self._patience = Patience(math.inf if is_one_batch else self._patience.mark)
        return False
