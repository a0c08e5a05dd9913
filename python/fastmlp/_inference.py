"""What a network computes from inputs alone, into arrays that are allocated here."""

from collections.abc import Sequence

import numpy as np

from . import _core
from ._architecture import Tap
from ._arrays import as_dense_inputs, as_numbers, cell_error, input_error
from ._model import Model
from ._types import Floats, Inputs, TableLike


def _fill(model: Model, X: Inputs, taps: list[tuple[int, bool, Floats]]) -> None:
    try:
        model.engine.trace(X, taps)
    except _core.InvalidCell as fault:
        raise input_error(model, X, fault.args[1:]) from None


def predict(model: Model, X: Inputs, out: Floats | None = None) -> Floats:
    architecture = model.architecture
    if out is None:
        out = np.empty((X.shape[0], architecture.outputs), model.dtype)
    elif np.may_share_memory(X[0] if isinstance(X, tuple) else X, out) or (
        model.device != "cpu" and not out.flags.c_contiguous
    ):
        out[...] = predict(model, X)
        return out
    _fill(model, X, [(len(architecture.specs), True, out)])
    return out


def tap_values(model: Model, X: Inputs, taps: Sequence[tuple[Tap, int]]) -> list[Floats]:
    """The values at each (tap, width), from one pass."""
    arrays = [np.empty((X.shape[0], width), model.dtype) for _, width in taps]
    order = sorted(range(len(taps)), key=lambda i: taps[i][0])
    _fill(model, X, [(*taps[i][0], arrays[i]) for i in order])
    return arrays


def jacobian(model: Model, X: TableLike) -> Floats:
    X, one_row = as_dense_inputs(model, X, "jacobian")
    inputs, outputs = model.architecture.inputs, model.architecture.outputs
    out = np.empty((len(X), outputs * inputs), model.dtype)
    try:
        model.engine.jacobian(X, out)
    except _core.InvalidCell as fault:
        raise input_error(model, X, fault.args[1:]) from None
    return out.reshape((outputs, inputs) if one_row else (len(X), outputs, inputs))


def jacobian_product(model: Model, X: TableLike, vectors: TableLike, backward: bool) -> Floats:
    X, one_row = as_dense_inputs(model, X, "vjp" if backward else "jvp")
    given, result = model.architecture.inputs, model.architecture.outputs
    if backward:
        given, result = result, given
    vectors = as_numbers("v", vectors)
    if vectors.shape == (given,):
        vectors = np.broadcast_to(vectors, (len(X), given))
    elif vectors.shape != (len(X), given):
        raise ValueError(f"v must have shape {(len(X), given)} or {(given,)}, got {vectors.shape}")
    out = np.empty((len(X), result), model.dtype)
    try:
        model.engine.jacobian_product(X, vectors, backward, out)
    except _core.InvalidCell as fault:
        if fault.args[0] == 0:
            raise input_error(model, X, fault.args[1:]) from None
        raise cell_error(model, "v", vectors, fault.args[1:], "finite numbers") from None
    return out[0] if one_row else out
