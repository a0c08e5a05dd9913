"""Turns what callers pass into arrays that the core reads in place, or says what is wrong.

Shapes and types are checked here. The core checks each cell as it reads it.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from fastmlp._base.types import Floats, Inputs, Numbers, SparseRows, TableLike
from fastmlp._engine.device_arrays import DeviceArray, is_on_gpu
from fastmlp._engine.engine import Model
from fastmlp._layers import Embedding


def place(index: Sequence[Any]) -> str:
    names = ("row", "column") if len(index) <= 2 else ("index",) * len(index)
    return (
        ", ".join(f"{name} {i}" for name, i in zip(names, index, strict=False)) or "its only cell"
    )


def as_numbers(name: str, value: TableLike) -> Numbers:
    """An array of real numbers. An array that is one already is not copied."""
    if type(value) is not np.ndarray:
        if is_on_gpu(value):
            return cast(Numbers, DeviceArray.borrow(name, value))
        value = _to_array(name, value)
    array: Numbers = value
    kind = array.dtype.kind
    if kind in "fiub" and array.itemsize <= 8:
        return array
    if kind in "fO":
        return _to_floats(name, array)
    found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates"}
    raise ValueError(f"{name} must hold real numbers, got {found.get(kind, array.dtype)}")


def refuse_masked(name: str, value: TableLike) -> None:
    if isinstance(value, np.ndarray) and np.any(mask := getattr(value, "mask", False)):
        raise ValueError(
            f"{name} has a masked cell at {place(np.argwhere(mask)[0])}: fill it first"
        )


def _to_array(name: str, value: TableLike) -> Numbers:
    if value is None:
        raise TypeError(f"{name} must be an array of numbers, got None")
    # These ask the type, since a frame is slow to say that it lacks an attribute.
    if hasattr(type(value), "toarray"):
        value = value.toarray()
    elif hasattr(type(value), "iloc"):
        value = value.to_numpy()
    refuse_masked(name, value)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None


def _to_floats(name: str, array: Numbers) -> Floats:
    try:
        with np.errstate(over="ignore"):
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        for index, cell in np.ndenumerate(array):
            try:
                float(cell)
            except (TypeError, ValueError, OverflowError):
                message = f"{name} must hold real numbers, got {cell!r:.60} at {place(index)}"
                raise ValueError(message) from None
        raise


def within_reach(model: Model, name: str, value: TableLike) -> Numbers:
    """As `as_numbers`, for an array that the model's device is to read."""
    if type(value) is not np.ndarray and model.device == "cpu" and is_on_gpu(value):
        raise ValueError(
            f"{name} is on a GPU and the network on the CPU: call to('cuda'), or move {name}"
        )
    return as_numbers(name, value)


def column_names(table: TableLike) -> tuple[str, ...] | None:
    """A data frame's column names, if all of them are text."""
    if type(table) is np.ndarray:
        return None
    if hasattr(type(table), "iloc"):  # a pandas frame, or one of its rows
        names = table.axes[-1].tolist()
    else:
        names = getattr(table, "column_names", None) or list(getattr(table, "columns", ()))
    return tuple(map(str, names)) if names and all(isinstance(n, str) for n in names) else None


def _in_known_order(name: str, table: TableLike, known: tuple[str, ...]) -> TableLike:
    names = column_names(table)
    if names is None or names == known:
        return table
    if sorted(names) != sorted(set(known)):
        raise ValueError(
            f"{name} must have the columns that the network was fitted on: "
            f"{sorted(set(known) - set(names))} are missing and {sorted(set(names) - set(known))} "
            "are new. To go by position, pass an array"
        )
    position = {column: i for i, column in enumerate(names)}
    return as_numbers(name, table)[..., [position[column] for column in known]]


def _as_sparse(name: str, matrix: Any, dtype: np.dtype[Any]) -> SparseRows:
    matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(as_numbers(name, matrix.data), dtype)
    columns = np.ascontiguousarray(matrix.indices, np.int32)
    return SparseRows(
        values, columns, np.ascontiguousarray(matrix.indptr, np.int64), matrix.shape[1]
    )


def as_inputs(model: Model, X: TableLike, name: str = "X") -> tuple[Inputs, bool]:
    """X with two dimensions, and whether it came as a single row with one."""
    width = model.architecture.inputs
    if not hasattr(type(X), "tocsr"):
        if model.feature_names and type(X) is not np.ndarray:
            X = _in_known_order(name, X, model.feature_names)
        X = within_reach(model, name, X)
        shape = X.shape
        if X.ndim == 1:
            X = X.reshape(1, -1) if len(X) == width else X.reshape(-1, 1)
    else:
        shape = X.shape
        X = _as_sparse(name, X, model.dtype)
    if len(X.shape) != 2 or X.shape[1] != width:
        hint = ""
        if len(shape) == 2 and shape[0] == width:
            hint = f". Rows are examples: if yours are columns, pass {name}.T"
        raise ValueError(f"{name} must have shape (rows, {width}), got {shape}{hint}")
    return X, shape == (width,)


def as_dense_inputs(model: Model, X: TableLike, purpose: str) -> tuple[Numbers, bool]:
    inputs, one_row = as_inputs(model, X)
    if isinstance(inputs, SparseRows):
        raise TypeError(f"{purpose} needs a dense X, got a sparse one")
    return inputs, one_row


def take_rows(inputs: Inputs, rows: Numbers) -> Inputs:
    if not isinstance(inputs, SparseRows):
        return inputs[rows]
    lengths = np.diff(inputs.starts)[rows]
    starts = np.concatenate([[0], np.cumsum(lengths)])
    entries = np.arange(starts[-1]) + np.repeat(inputs.starts[rows] - starts[:-1], lengths)
    return SparseRows(inputs.values[entries], inputs.columns[entries], starts, inputs.width)


def as_output(model: Model, out: Any, shape: tuple[int, ...]) -> Floats:
    """`out`, checked, and with two dimensions."""
    if is_on_gpu(out):
        out = within_reach(model, "out", out)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    elif not out.flags.writeable or not out.flags.aligned:
        raise ValueError("out must be writable and aligned")
    if out.shape != shape or out.dtype != model.dtype:
        raise ValueError(
            f"out must be {model.dtype} of shape {shape}, got {out.dtype} of {out.shape}"
        )
    return cast(Floats, out.reshape(1, -1) if len(shape) == 1 else out)


def cell_error(
    model: Model, name: str, array: Inputs, at: tuple[int, int], expected: str
) -> ValueError:
    """The error for a cell that the core has refused. `expected` is what else it asks of it."""
    row, column = at
    if isinstance(array, SparseRows):
        entries = slice(array.starts[row], array.starts[row + 1])
        value = array.values[entries][array.columns[entries] == column][0]
    else:
        value = array[row, column]
    if not np.isfinite(value):
        expected = "finite numbers"
    elif abs(float(value)) > float(np.finfo(model.dtype).max):
        expected = f"numbers that fit in {model.dtype}"
    shown = "NaN" if np.isnan(value) else value
    return ValueError(f"{name} must hold {expected}, got {shown} at {place(at)}")


def input_error(model: Model, X: Inputs, at: tuple[int, int], name: str = "X") -> ValueError:
    first = model.architecture.layers[0]
    count = dict(first.categories).get(at[1], 0) if isinstance(first, Embedding) else 0
    return cell_error(model, name, X, at, f"category codes from 0 to {count - 1} in this column")
