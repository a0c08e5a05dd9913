"""What a network computes from inputs alone, into arrays that are allocated here."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from fastmlp import _core
from fastmlp._base.types import Floats, Inputs, TableLike
from fastmlp._data.arrays import as_dense_inputs, cell_error, input_error, within_reach
from fastmlp._engine.architecture import Tap
from fastmlp._engine.device_arrays import DeviceArray
from fastmlp._engine.engine import Model


def _empty(model: Model, X: Inputs, width: int) -> Floats:
    """Room for a result with a row for each of X's, on X's side of the bus."""
    if isinstance(X, DeviceArray):
        return cast(Floats, X.sibling((len(X), width), model.dtype))
    return np.empty((X.shape[0], width), model.dtype)


def delivered(result: Floats, one_row: bool) -> Floats:
    """As the caller gets it: in a GPU input's library, and without the axis of a single row."""
    if one_row:
        result = result.reshape(result.shape[1:])
    return cast(Floats, result.export()) if isinstance(result, DeviceArray) else result


def _fill(model: Model, X: Inputs, taps: list[tuple[int, bool, Floats]]) -> None:
    try:
        model.engine.trace(X, taps)
    except _core.InvalidCell as fault:
        raise input_error(model, X, fault.args[1:]) from None


def predict(model: Model, X: Inputs, out: Floats | None = None) -> Floats:
    architecture = model.architecture
    if out is None:
        out = _empty(model, X, architecture.outputs)
    elif isinstance(out, DeviceArray):
        if isinstance(X, DeviceArray) and np.may_share_memory(X.layout, out.layout):
            raise ValueError("on a GPU, out must not overlap X")
    elif model.device != "cpu" or np.may_share_memory(X[0] if isinstance(X, tuple) else X, out):
        out[...] = predict(model, X)
        return out
    _fill(model, X, [(len(architecture.specs), True, out)])
    return out


def tap_values(model: Model, X: Inputs, taps: Sequence[tuple[Tap, int]]) -> list[Floats]:
    """The values at each (tap, width), from one pass."""
    arrays = [_empty(model, X, width) for _, width in taps]
    order = sorted(range(len(taps)), key=lambda i: taps[i][0])
    _fill(model, X, [(*taps[i][0], arrays[i]) for i in order])
    return arrays


def jacobian(model: Model, X: TableLike) -> Floats:
    X, one_row = as_dense_inputs(model, X, "jacobian")
    inputs, outputs = model.architecture.inputs, model.architecture.outputs
    out = _empty(model, X, outputs * inputs)
    try:
        model.engine.jacobian(X, out)
    except _core.InvalidCell as fault:
        raise input_error(model, X, fault.args[1:]) from None
    return delivered(out.reshape(len(X), outputs, inputs), one_row)


def jacobian_product(model: Model, X: TableLike, vectors: TableLike, backward: bool) -> Floats:
    X, one_row = as_dense_inputs(model, X, "vjp" if backward else "jvp")
    given, result = model.architecture.inputs, model.architecture.outputs
    if backward:
        given, result = result, given
    vectors = within_reach(model, "v", vectors)
    if vectors.shape == (given,):
        vectors = np.broadcast_to(vectors, (len(X), given))
    elif vectors.shape != (len(X), given):
        raise ValueError(f"v must have shape {(len(X), given)} or {(given,)}, got {vectors.shape}")
    out = _empty(model, X, result)
    try:
        model.engine.jacobian_product(X, vectors, backward, out)
    except _core.InvalidCell as fault:
        if fault.args[0] == 0:
            raise input_error(model, X, fault.args[1:]) from None
        raise cell_error(model, "v", vectors, fault.args[1:], "finite numbers") from None
    return delivered(out, one_row)
