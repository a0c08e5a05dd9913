"""Hooks that validate, keep the best weights, and end a fit early."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.subset import Subset
from fastmlp._history import History
from fastmlp._stopping import EarlyStopping
from fastmlp._training.distributed import ProcessGroup
from fastmlp._training.loop import Fit, Hook
from fastmlp._training.patience import Patience


class Validate(Hook):
    """Records the validation loss and early stopping's metric, over the rows of all processes."""

    def __init__(
        self, data: Subset, stopping: EarlyStopping | None, group: ProcessGroup | None
    ) -> None:
        self._data, self._stopping, self._group = data, stopping, group

    def after_epoch(self, fit: Fit) -> None:
        fit.score = self._loss()
        fit.history.val_loss.append(fit.score)
        if self._stopping and self._stopping.metric:
            fit.history.val_metric.append(value := self._measure(self._stopping.metric))
            fit.score = -value if self._stopping.maximize else value

    def _loss(self) -> float:
        if not self._group:
            return self._data.mean_loss()
        rows = self._data.rows
        total, all_rows = self._group.total(
            np.array([rows and rows * self._data.mean_loss(), rows])
        )
        return float(total / all_rows)

    def _measure(self, metric: Callable[..., float]) -> float:
        pair, group = [self._data.targets(), self._data.predictions()], self._group
        if group:
            pair = list(map(np.concatenate, zip(*group.gather(pair), strict=True)))
        # A single column goes as a vector, so that y - prediction cannot broadcast.
        value = float(metric(*(a[:, 0] if a.shape[1] == 1 else a for a in pair)))
        return float(group.gather(value)[0]) if group else value


class KeepBest(Hook):
    """Brings back the weights that had the best score, however the fit ends."""

    key = "best"

    def __init__(self) -> None:
        self._score = math.inf
        self._weights: Floats | None = None
        self._latest: Floats | None = None  # those that the best ones replaced at the end

    def after_epoch(self, fit: Fit) -> None:
        if fit.score < self._score:
            self._score, self._weights = fit.score, fit.trainer.engine.parameters.copy()
            fit.history.best_epoch = len(fit.history.loss) - 1

    def finish(self, fit: Fit) -> None:
        if self._weights is not None:
            self._latest = fit.trainer.engine.parameters.copy()
            fit.trainer.assign({"parameters": self._weights})

    def state(self) -> dict[str, Any]:
        if self._weights is None or not math.isfinite(self._score):
            return {}
        return {"score": self._score, "weights": self._weights, "latest": self._latest}

    def resume(self, fit: Fit, state: dict[str, Any]) -> None:
        self._score, self._weights = state["score"], state["weights"]
        if state["latest"] is not None:  # what the caller has written since then stays
            shown = fit.trainer.engine.parameters
            weights = np.where(shown == self._weights, state["latest"], shown)
            fit.trainer.assign({"parameters": weights})


class StopEarly(Hook):
    key = "early_stopping"

    def __init__(self, rule: EarlyStopping) -> None:
        self._rule, self._patience = rule, Patience()

    def after_epoch(self, fit: Fit) -> None:
        self._patience.observe(fit.score, self._rule.min_delta)
        self._decide(fit)

    def _decide(self, fit: Fit) -> None:
        if self._patience.waited >= self._rule.patience:
            fit.history.stop_reason = "early_stopping"

    def state(self) -> dict[str, Any]:
        return self._patience.state()

    def resume(self, fit: Fit, state: dict[str, Any]) -> None:
        self._patience.resume(state)
        self._decide(fit)


class Callbacks(Hook):
    """The caller's functions. Each is given `owner` and the history, and True ends the fit."""

    def __init__(self, functions: Sequence[Callable[[Any, History], object]], owner: Any) -> None:
        self._functions, self._owner = functions, owner

    def after_epoch(self, fit: Fit) -> None:
        for function in self._functions:
            answer = function(self._owner, fit.history)
            if isinstance(answer, bool | np.bool_) and answer:
                fit.history.stop_reason = "callback"
