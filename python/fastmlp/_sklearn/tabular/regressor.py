from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from fastmlp._base.arguments import integer, number, place
from fastmlp._base.types import Floats, Indices, Numbers, TableLike
from fastmlp._sklearn.tabular.base import BaseTabular, Run
from fastmlp._sklearn.tabular.ensemble.bagging import make_folds, train_ensemble
from fastmlp._sklearn.tabular.ensemble.recipes import SPREAD
from fastmlp._sklearn.tabular.ensemble.tasks import Regression, Spread, Task
from fastmlp._sklearn.targets import as_targets

_MOST_QUANTILES = 2001


@dataclass(kw_only=True, eq=False, repr=False)
class TabularRegressor(RegressorMixin, BaseTabular):  # type: ignore[misc]
    """Predictions and intervals from a raw table, with nothing to scale, encode or tune.

    effort : how long each network trains, as a factor on the default. More is slower and better.
    time_limit : seconds that `fit` may take. Training is shortened to fit them.
    compact : replaces the ensemble with one network, if that adds under 2% to the loss.
    categorical_features : columns (names, positions or a mask) to take as categories.
    random_state : makes the fit repeatable, unless the time limit cuts in.
    device : "cpu" or "cuda".
    verbose : shows a progress bar. None shows it on a terminal after two seconds.
    """

    _kind = "tabular_regressor"

    def predict(self, X: TableLike) -> Floats:
        """Shaped like y. X may also be one row, as a dict."""
        encoded = self._encode(X)
        return self._in_units_of_y(self._ensembles["members"].outputs(encoded))

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold `coverage` of the targets of rows like those fitted."""
        coverage, encoded = number("coverage", coverage, above=0, below=1), self._encode(X)
        centre = self._ensembles["members"].outputs(encoded)
        spread = np.exp(self._ensembles["spread"].outputs(encoded))
        # Of n held-out errors, the kth smallest exceeds a new one with a chance of k / (n + 1).
        level = min(coverage * (self._held_rows + 1) / self._held_rows, 1)
        reach = spread * np.quantile(self._relative_errors, level, axis=0)
        return self._in_units_of_y(centre - reach), self._in_units_of_y(centre + reach)

    def _in_units_of_y(self, z: Floats) -> Floats:
        y = z * self._spread + self._centre
        return np.asarray(y if self._centre.ndim else y[:, 0])

    def _read_targets(self, y: TableLike) -> Numbers:
        y = as_targets(y).astype(np.float64)
        if (wrong := np.argwhere(~np.isfinite(y))).size:
            value = str(y[tuple(wrong[0])]).replace("nan", "NaN")
            raise ValueError(f"y must hold finite numbers, got {value} at {place(wrong[0])}")
        return np.asarray(y)

    def _make_task(self, y: Numbers, weights: Floats, train: Indices) -> Task:
        unit = np.where(largest := abs(y[train]).max(axis=0), largest, 1)  # so squares stay finite
        self._centre = np.asarray((y[train] / unit).mean(axis=0) * unit)
        self._spread = np.asarray((y[train] / unit).std(axis=0) * unit)
        z = (y - self._centre) / np.where(self._spread, self._spread, 1)
        z = z.reshape(len(z), -1).astype(np.float32)
        return Regression(z, weights / weights[train].mean(), z.shape[1])

    def _finish(self, run: Run) -> None:
        """Learns the size of the held-out errors, then how far they stray from that size."""
        study, (_, held, outputs) = run.study, run.trained
        held = np.resize(held, max(len(held), 2))
        errors = abs(outputs - study.task.y[held]) + 1e-6
        sizes = (errors / errors.mean(axis=0)).astype(np.float32)
        task = Spread(sizes, study.task.weights[held], study.task.outputs)
        study = replace(study, X=study.X[held], task=task, effort=min(study.effort, 1))
        folds = make_folds(sizes[:, 0], 2, run.random)
        trained = train_ensemble(study, [SPREAD], folds, run.random, run.deadline, verbose=False)
        relative = errors[trained.held] / np.exp(trained.held_outputs)
        levels = np.linspace(0, 1, min(len(relative), _MOST_QUANTILES))
        self._ensembles["spread"] = trained.ensemble
        self._relative_errors, self._held_rows = (
            np.quantile(relative, levels, axis=0),
            len(relative),
        )

    def _describe_targets(self) -> dict[str, Any]:
        return {
            "centre": self._centre.tolist(),
            "spread": self._spread.tolist(),
            "relative_errors": self._relative_errors.tolist(),
            "held_rows": self._held_rows,
        }

    def _restore_targets(self, description: dict[str, Any]) -> None:
        self._centre, self._spread, self._relative_errors = (
            np.array(description[key], np.float64)
            for key in ("centre", "spread", "relative_errors")
        )
        self._held_rows = integer("held_rows", description["held_rows"])
        for role in ("members", "spread"):
            self._check_networks(role, self._centre.size)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
