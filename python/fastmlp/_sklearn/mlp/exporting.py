"""An MLP estimator as a graph: its network, and what `predict` makes of the outputs."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier

from fastmlp._io.graph.model import LoweredModel, describe_network
from fastmlp._io.graph.values import Value, concatenate, constant, guard
from fastmlp._sklearn.exporting import EstimatorExporting, labelled, labelled_answers


class MLPExporting(EstimatorExporting):
    def _for_export(self: Any, dtype: str | None = None) -> LoweredModel:
        network = describe_network(self._engine(), dtype=dtype)
        title = f"an {type(self).__name__} with {network.title}"
        tolerance = 0.1 if self._engine().precision == "bfloat16" else network.tolerance
        network = replace(network, title=title, tolerance=tolerance)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return (_classifier if is_classifier(self) else _regressor)(self, network)


def _with_columns(network: LoweredModel, columns: Any, factors: Any = 1) -> Any:
    """The Jacobians of some of the network's outputs, each times a factor."""
    jacobians = network.jacobians
    return jacobians and (lambda: jacobians()[:, columns] * np.reshape(factors, (-1, 1)))


def _regressor(estimator: Any, network: LoweredModel) -> LoweredModel:
    answers = estimator.predict(network.probes.numbers)
    columns = slice(answers[0].size)  # which leaves out a Gaussian's variances
    return replace(
        network,
        outputs={"prediction": _guarded_again(network.outputs["Y"], lambda y: y[columns])},
        answers={"prediction": answers},
        flat=("prediction",) if answers.ndim == 1 else (),
        jacobians=_with_columns(network, columns),
    )


def _guarded_again(y: Value, function: Any) -> Value:
    outputs, refused = y.arguments
    return guard(function(outputs), refused)


def _classifier(estimator: Any, network: LoweredModel) -> LoweredModel:
    X, classes, y = network.probes.numbers, estimator.classes_, network.outputs["Y"]
    labels = estimator.predict(X)
    labels = labels.toarray() if scipy.sparse.issparse(labels) else labels
    probabilities, jacobians = y, network.jacobians
    if len(classes) == 1:
        probabilities, jacobians = _guarded_again(y, lambda p: constant(1, y.dtype)), None
    elif y.width == 1:
        probabilities = _guarded_again(y, lambda p: concatenate([1 - p, p]))
        jacobians = _with_columns(network, [0, 0], [-1, 1])
    is_multilabel = labels.ndim == 2
    label = (probabilities > 0.5).cast(y.dtype) if is_multilabel else probabilities.reduce("argmax")
    return replace(
        network,
        outputs=labelled(probabilities, label),
        answers=labelled_answers(estimator.predict_proba(X), labels, classes),
        flat=() if is_multilabel else ("label",),
        classes=None if is_multilabel else classes,
        jacobians=jacobians,
    )
