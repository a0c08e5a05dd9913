from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, Indices, Numbers, TableLike
from fastmlp._sklearn.tabular.base import BaseTabular
from fastmlp._sklearn.tabular.ensemble.tasks import Classification, Task
from fastmlp._sklearn.targets import Classifier, as_labels, class_numbers, class_weights


@dataclass(kw_only=True, eq=False, repr=False)
class TabularClassifier(Classifier, BaseTabular):
    """Calibrated class probabilities from a raw table, with nothing to scale, encode or tune.

    effort : how long each network trains, as a factor on the default. More is slower and better.
    time_limit : seconds that `fit` may take. Training is shortened to fit them.
    compact : replaces the ensemble with one network, if that adds under 2% to the loss.
    categorical_features : columns (names, positions or a mask) to take as categories.
    class_weight : "balanced", or a dict from labels to weights.
    random_state : makes the fit repeatable, unless the time limit cuts in.
    device : "cpu" or "cuda".
    verbose : shows a progress bar. None shows it on a terminal after two seconds.
    """

    _kind = "tabular_classifier"

    class_weight: Mapping[Any, float] | str | None = None

    def predict(self, X: TableLike) -> Numbers:
        """Each row's most probable class. X may also be one row, as a dict."""
        logits = self._logits(X)
        return np.asarray(self.classes_[logits.argmax(axis=1)])

    def predict_proba(self, X: TableLike) -> Floats:
        """One column for each of `classes_`."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def predict_log_proba(self, X: TableLike) -> Floats:
        z = self._logits(X).astype(np.float64)
        z -= z.max(axis=1, keepdims=True)
        return np.asarray(z - np.log(np.exp(z).sum(axis=1, keepdims=True)))

    def _logits(self, X: TableLike) -> Floats:
        encoded = self._encode(X)
        return self._ensembles["members"].outputs(encoded)[:, : len(self.classes_)]

    def _read_targets(self, y: TableLike) -> Numbers:
        return as_labels(y)

    def _make_task(self, y: Numbers, weights: Floats, train: Indices) -> Task:
        self.classes_ = np.unique(y[train])
        numbers = class_numbers(self.classes_, y)
        if self.class_weight is not None:
            table = class_weights(self.class_weight, self.classes_, numbers[train])
            weights = weights * table[numbers]
            if not weights[train].any():
                raise ValueError("class_weight must give some class a weight that is not zero")
        return Classification(numbers, weights / weights[train].mean(), max(len(self.classes_), 2))

    def _describe_targets(self) -> dict[str, Any]:
        classes = self.classes_
        is_time = classes.dtype.kind in "mM"
        dtype = "U" if classes.dtype.kind == "U" else classes.dtype.str
        return {
            "classes": (classes.view(np.int64) if is_time else classes).tolist(),
            "dtype": dtype,
        }

    def _restore_targets(self, description: dict[str, Any]) -> None:
        dtype = np.dtype(description["dtype"])
        self.classes_ = np.array(
            list(description["classes"]), dtype if dtype.itemsize <= 8 else None
        )
        self._check_networks("members", max(len(self.classes_), 2))
