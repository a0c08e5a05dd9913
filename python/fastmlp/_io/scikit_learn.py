"""A copy of one of scikit-learn's MLPs."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.engine import Engine
from fastmlp._engine.parts import Part
from fastmlp._io.importing.copies import Source, checked_copy
from fastmlp._io.importing.recognition import Match
from fastmlp._layers import Dense, activation_name


def engine_from_sklearn(estimator: Any, device: str) -> Engine:
    if not (hasattr(estimator, "hidden_layer_sizes") and hasattr(estimator, "coefs_")):
        raise TypeError(
            f"estimator must be a fitted MLPClassifier or MLPRegressor, got {estimator!r:.80}"
        )
    weights, hidden = estimator.coefs_, activation_name("activation", estimator.activation)
    activations = [*[hidden] * (len(weights) - 1), estimator.out_activation_]
    parts = [
        Part(Dense(weight.shape[1], activation), {"weight": weight, "bias": bias})
        for weight, bias, activation in zip(
            weights, estimator.intercepts_, activations, strict=True
        )
    ]
    dtype = weights[0].dtype
    source = Source(partial(_run, estimator), len(weights[0]), dtype, float(np.finfo(dtype).eps))
    engine = checked_copy(source, Match(parts), device)
    if hasattr(estimator, "feature_names_in_"):
        engine.record.input_names = tuple(estimator.feature_names_in_)
    return engine


def _run(estimator: Any, X: Floats) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        if not hasattr(estimator, "predict_proba"):
            return estimator.predict(X).reshape(len(X), -1)
        probabilities = estimator.predict_proba(X)
    return probabilities[:, 1:] if estimator.coefs_[-1].shape[1] == 1 else probabilities
