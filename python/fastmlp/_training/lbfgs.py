"""The solver for L-BFGS."""

import math
from typing import Any

from fastmlp._engine.subset import Subset
from fastmlp._engine.trainer import LbfgsSearch, Trainer
from fastmlp._optimizers import LBFGS
from fastmlp._training.loop import Fit
from fastmlp._training.search import SearchSolver
from fastmlp._training.standstill import judge_standstill

# The fraction of the loss that an iteration must remove: 10⁷ machine epsilons, as in L-BFGS-B.
_LEAST_GAIN = 2.2e-9


class LbfgsSolver(SearchSolver):
    key = "lbfgs"
    method = "L-BFGS"

    def __init__(
        self, trainer: Trainer, data: Subset, optimizer: LBFGS, loss_floor: float = 0.0
    ) -> None:
        """A loss below `loss_floor` counts as that much when a gain is judged."""
        super().__init__(data)
        self._optimizer, self._loss_floor = optimizer, loss_floor
        self._search = LbfgsSearch(trainer, self.balanced, optimizer.history_size)
        self._last_loss = math.inf
        self._stop_reason: str | None = None

    def train(self, fit: Fit) -> list[float]:
        search, limit = self._search, self._optimizer.max_evaluations
        moved, loss = search.iterate(), search.loss
        gained = self._last_loss - loss > _LEAST_GAIN * max(abs(loss), self._loss_floor)
        is_flat = search.largest_gradient <= self._optimizer.tolerance
        if is_flat or not (moved and gained):
            self._stop_reason, self.failure = judge_standstill(self.data, is_stuck=not is_flat)
        elif limit is not None and search.evaluations >= limit:
            self._stop_reason = "max_evaluations"
        fit.history.stop_reason, self._last_loss = self._stop_reason, loss
        return [self.in_callers_units(loss)]

    def state(self) -> dict[str, Any]:
        if not math.isfinite(self._last_loss):
            return {}
        history = [] if self._stop_reason else self._search.history()
        return {
            "optimizer": repr(self._optimizer),
            "loss": self._last_loss,
            "evaluations": self._search.evaluations,
            "stop_reason": self._stop_reason,
            "vectors": len(history),
        } | {f"vector{i}": vector for i, vector in enumerate(history)}

    def resume(self, fit: Fit, state: dict[str, Any]) -> None:
        if state["optimizer"] == repr(self._optimizer):
            history = [state[f"vector{i}"] for i in range(state["vectors"])]
            self._search.resume(history, state["evaluations"])
            self._last_loss = state["loss"]
            fit.history.stop_reason = self._stop_reason = state["stop_reason"]
