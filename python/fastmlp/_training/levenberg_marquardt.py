"""The solver for Levenberg–Marquardt."""

import math
from typing import Any

from fastmlp._engine.damped import DampedSearch, check_size
from fastmlp._engine.subset import Subset
from fastmlp._engine.trainer import Trainer
from fastmlp._losses import SquaredError
from fastmlp._optimizers import LevenbergMarquardt
from fastmlp._training.coarse_start import start_coarsely
from fastmlp._training.loop import Fit
from fastmlp._training.patience import Patience
from fastmlp._training.search import SearchSolver
from fastmlp._training.standstill import judge_standstill

# One iteration's gain may be small only because its damping is still high.
_PATIENCE = 5


class LevenbergMarquardtSolver(SearchSolver):
    key = "levenberg_marquardt"
    method = "Levenberg–Marquardt"

    @classmethod
    def check(cls, data: Subset) -> None:
        """Refuses what it cannot train."""
        data.engine.require_cpu(cls.method)
        if not isinstance(loss := data.objective.loss, SquaredError):
            raise ValueError(
                f"{cls.method} minimises a sum of squares, so it needs loss='squared_error', got "
                f"'{loss.name}'. L-BFGS takes any loss"
            )
        if data.engine.precision == "bfloat16":
            raise ValueError(f"{cls.method} needs more digits than precision='bfloat16' has")
        check_size(data)

    def __init__(self, trainer: Trainer, data: Subset, optimizer: LevenbergMarquardt) -> None:
        engine = trainer.engine
        self.check(data)
        super().__init__(data)
        self._optimizer, self._patience = optimizer, Patience()
        self._search = DampedSearch(trainer, self.balanced, optimizer.damping)
        self._stop_reason: str | None = None
        # Like Adam's moments, the damping goes on from one call to the next.
        last = engine.record.fit.values if engine.record.fit else {}
        if engine.record.optimizer == optimizer and not last.get(f"{self.key}.stop_reason"):
            self._search.damping = last.get(f"{self.key}.damping", 0.0)

    def train(self, fit: Fit) -> list[float]:
        search, optimizer = self._search, self._optimizer
        if optimizer.coarse_start and not search.damping:
            search.damping = start_coarsely(fit.trainer, self.balanced, optimizer.damping)
        moved, loss = search.iterate()
        self._patience.observe(loss, optimizer.tolerance * loss)
        if not moved or self._patience.waited >= _PATIENCE:
            self._stop_reason, self.failure = judge_standstill(self.data)
        fit.history.stop_reason = self._stop_reason
        return [self.in_callers_units(loss)]

    def state(self) -> dict[str, Any]:
        if not 0 < self._search.damping < math.inf:
            return {}
        own = {"damping": self._search.damping, "stop_reason": self._stop_reason}
        return own | self._patience.state() | {"optimizer": repr(self._optimizer)}

    def resume(self, fit: Fit, state: dict[str, Any]) -> None:
        if state["optimizer"] == repr(self._optimizer):
            self._patience.resume(state)
            self._search.damping = state["damping"]
            fit.history.stop_reason = self._stop_reason = state["stop_reason"]
