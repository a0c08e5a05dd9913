"""What an engine computes from inputs alone, into arrays that are allocated here."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from fastmlp._base.types import Floats, Inputs, Numbers
from fastmlp._engine.architecture import Tap
from fastmlp._engine.device_arrays import DeviceArray
from fastmlp._engine.engine import Engine
from fastmlp._engine.errors import Culprit, call_core


def input_culprit(engine: Engine, name: str, X: Inputs, column: int) -> Culprit:
    count = engine.architecture.code_counts.get(column, 0)
    return Culprit(name, X, column, f"category codes from 0 to {count - 1} in this column")


class _Query(NamedTuple):
    engine: Engine
    X: Inputs
    vectors: Any = None
    name: str = "X"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.engine.dtype

    def culprit(self, array: int, column: int) -> Culprit:
        if array == 0:
            return input_culprit(self.engine, self.name, self.X, column)
        return Culprit("v", self.vectors, column, "finite numbers")


def _empty(engine: Engine, X: Inputs, width: int) -> Floats:
    """Room for a result with a row for each of X's, on X's side of the bus."""
    if isinstance(X, DeviceArray):
        return cast(Floats, X.sibling((len(X), width), engine.dtype))
    return np.empty((X.shape[0], width), engine.dtype)


def delivered(result: Floats, one_row: bool) -> Floats:
    """As the caller gets it: in a GPU input's library, and without the axis of a single row."""
    if one_row:
        result = result.reshape(result.shape[1:])
    return cast(Floats, result.export()) if isinstance(result, DeviceArray) else result


def predict(engine: Engine, X: Inputs, out: Floats | None = None, name: str = "X") -> Floats:
    architecture = engine.architecture
    if out is None:
        out = _empty(engine, X, architecture.outputs)
    elif isinstance(out, DeviceArray):
        if isinstance(X, DeviceArray) and np.may_share_memory(X.layout, out.layout):
            raise ValueError("on a GPU, out must not overlap X")
    elif engine.device != "cpu" or np.may_share_memory(X[0] if isinstance(X, tuple) else X, out):
        out[...] = predict(engine, X)
        return out
    taps = [(len(architecture.specs), True, out)]
    call_core(_Query(engine, X, None, name), engine.native.trace, X, taps)
    return out


def tap_values(engine: Engine, X: Inputs, taps: Sequence[tuple[Tap, int]]) -> list[Floats]:
    """The values at each (tap, width), from one pass."""
    arrays = [_empty(engine, X, width) for _, width in taps]
    order = sorted(range(len(taps)), key=lambda i: taps[i][0])
    call_core(_Query(engine, X), engine.native.trace, X, [(*taps[i][0], arrays[i]) for i in order])
    return arrays


def logits(engine: Engine, X: Inputs) -> Floats:
    """What enters the output activation."""
    last = engine.architecture.top[-1]
    return tap_values(engine, X, [(last.z, last.outputs)])[0]


def jacobian(engine: Engine, X: Numbers) -> Floats:
    inputs, outputs = engine.architecture.inputs, engine.architecture.outputs
    out = _empty(engine, X, outputs * inputs)
    call_core(_Query(engine, X), engine.native.jacobian, X, out)
    return out.reshape(len(X), outputs, inputs)


def hessian(engine: Engine, X: Numbers) -> Floats:
    engine.require_cpu("hessian")
    inputs, outputs = engine.architecture.inputs, engine.architecture.outputs
    out = _empty(engine, X, outputs * inputs * inputs)
    call_core(_Query(engine, X), engine.native.hessian, X, out)
    return out.reshape(len(X), outputs, inputs, inputs)


def jacobian_product(engine: Engine, X: Numbers, vectors: Numbers, backward: bool) -> Floats:
    architecture = engine.architecture
    out = _empty(engine, X, architecture.inputs if backward else architecture.outputs)
    call_core(_Query(engine, X, vectors), engine.native.jacobian_product, X, vectors, backward, out)
    return out
