"""A whole tabular estimator as the exporters take it."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastmlp._io.graph import operations as op
from fastmlp._io.graph.model import LoweredModel
from fastmlp._io.graph.values import Function, guard
from fastmlp._sklearn.exporting import labelled, labelled_answers
from fastmlp._sklearn.tabular.export.encoding import Encoding
from fastmlp._sklearn.tabular.export.networks import raw_outputs
from fastmlp._sklearn.tabular.export.targets import interval, to_targets

_TOLERANCE = 3e-4  # of the outputs' size


def describe_estimator(estimator: Any, dtype: str, coverage: float | None = None) -> LoweredModel:
    """`dtype` is that of the numbers that go in and come out."""
    estimator._check_fitted()
    encoding = Encoding(estimator._encoder, dtype)
    (X, refused), (probes, table) = encoding.lower(), encoding.probes()
    answers = _answers(estimator, table, coverage)
    title = f"a {type(estimator).__name__}"
    model = LoweredModel(
        title, encoding.numbers, encoding.texts, encoding.columns, {}, probes, answers, _TOLERANCE
    )
    if is_classifier(estimator):
        classes = estimator.classes_
        logits = raw_outputs(estimator._model, None, X)[: len(classes)]
        probabilities = guard(logits.then(op.Softmax()).cast(dtype), refused)
        outputs = labelled(probabilities, probabilities.reduce("argmax"))
        return replace(model, outputs=outputs, is_table=True, flat=("label",), classes=classes)
    targets, features = estimator._targets, estimator._encoder.features
    raw = Function.of("raw_outputs", partial(raw_outputs, estimator._model, targets.trend), x=X)
    z = raw(X).named("z")
    outputs = {"prediction": to_targets(targets.scaling, z)}
    if coverage:
        bounds = interval(estimator._model, targets, features, raw, X, z, coverage)
        outputs |= zip(("lower", "upper"), bounds, strict=True)
    outputs = {name: guard(value.cast(dtype), refused) for name, value in outputs.items()}
    flat = tuple(outputs) if targets.is_flat else ()
    return replace(model, outputs=outputs, is_table=True, flat=flat, coverage=coverage)


def _answers(estimator: Any, table: dict[str, Any], coverage: float | None) -> dict[str, Any]:
    with warnings.catch_warnings(), np.errstate(over="ignore"):
        warnings.simplefilter("ignore", UserWarning)  # of the probes' unseen categories
        predictions = estimator.predict(table)
        if is_classifier(estimator):
            return labelled_answers(estimator.predict_proba(table), predictions, estimator.classes_)
        bounds = estimator.predict_interval(table, coverage) if coverage else ()
    return dict(zip(("prediction", "lower", "upper"), (predictions, *bounds), strict=False))
