"""What the exports of all four estimators share."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, Numbers
from fastmlp._io.exporting import Exporting
from fastmlp._io.graph.model import LoweredModel
from fastmlp._io.graph.values import Value, guard, is_nan

_LEAST_MARGIN = 0.02  # between two probabilities, for rounding to leave the label alone


class EstimatorExporting(Exporting):
    """skl2onnx learns of each subclass, as soon as both exist."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if sys.modules.get("skl2onnx"):
            _register([cls])

    def _for_export(self, dtype: str | None = None) -> LoweredModel:
        """`dtype` is that of the numbers that go in and come out."""
        raise NotImplementedError


def labelled(probabilities: Value, label: Value) -> dict[str, Value]:
    """A classifier's outputs. `label` must depend on nothing but the probabilities."""
    return {"label": guard(label, is_nan(probabilities[0]), -1), "probabilities": probabilities}


def labelled_answers(probabilities: Floats, labels: Numbers, classes: Numbers) -> dict[str, Any]:
    """A label counts only where it is clear."""
    if labels.ndim == 2:
        is_clear = abs(probabilities - 0.5) > _LEAST_MARGIN
    else:
        ranked = np.sort(np.c_[np.zeros(len(labels)), probabilities])
        labels = (labels[:, None] == classes).argmax(axis=1)
        is_clear = ranked[:, -1] - ranked[:, -2] > _LEAST_MARGIN
    return {"label": np.where(is_clear, labels, np.nan), "probabilities": probabilities}


def _register(classes: Sequence[type]) -> None:
    from fastmlp._sklearn.skl2onnx_converter import register

    for cls in classes:
        register(cls)
        _register(cls.__subclasses__())


class _AfterImportOfSkl2onnx:
    """skl2onnx has no entry points, and importing it here would slow every user's start.

    So this finder hands out its usual spec, with a loader that also registers the estimators.
    """

    _is_searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "skl2onnx" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self._is_searching = False
        loader: Any = spec and spec.loader
        if loader:
            execute = loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # a loader may serve other modules too
                    _register(EstimatorExporting.__subclasses__())

            loader.exec_module = execute_and_register
        return spec


sys.meta_path.insert(0, _AfterImportOfSkl2onnx())
