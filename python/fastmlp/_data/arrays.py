"""Turns what callers pass into arrays that the core reads in place, or says what is wrong.

Shapes and types are checked here. The core checks each cell as it reads it.
"""

import mmap
from typing import Any, cast

import numpy as np

from fastmlp._base.arguments import place
from fastmlp._base.types import Floats, Inputs, Names, Numbers, SparseRows, TableLike
from fastmlp._data.frames import as_sparse_matrix, known_order
from fastmlp._engine.device_arrays import DeviceArray, is_on_gpu
from fastmlp._engine.engine import Engine

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_MOST_COPIED_BYTES = 128 << 20
_FEW_CELLS = 100_000  # making these dense is quicker than asking a frame whether it is sparse


def as_numbers(name: str, value: TableLike) -> Numbers:
    """An array of real numbers. An array that is one already is not copied."""
    if type(value) is not np.ndarray:
        if is_on_gpu(value):
            return cast(Numbers, DeviceArray.borrow(name, value))
        value = _to_array(name, value)
    array: Numbers = value
    dtype = array.dtype
    if dtype is _FLOAT32 or dtype is _FLOAT64:
        return array
    kind = dtype.kind
    if dtype.isbuiltin == 2:
        return cast(Numbers, from_tensor(array))
    if kind in "fiub" and dtype.itemsize <= 8:
        return array
    if kind in "fO":
        return _to_floats(name, array)
    found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates"}
    raise ValueError(f"{name} must hold real numbers, got {found.get(kind, array.dtype)}")


def from_tensor(value: TableLike) -> TableLike:
    """A PyTorch tensor, or numbers of a type that NumPy lacks, as an array. All else as it is."""
    if hasattr(type(value), "requires_grad") and not is_on_gpu(value):
        value = value.detach()
        is_foreign = value.is_floating_point() and value.element_size() < 4
        return (value.float() if is_foreign else value).resolve_neg().to_dense().numpy()
    dtype = getattr(value, "dtype", None) if hasattr(type(value), "dtype") else None
    if isinstance(dtype, np.dtype) and dtype.isbuiltin == 2:  # such as ml_dtypes' bfloat16
        return np.asarray(value).astype(np.float32)
    return value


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
    else:
        value = from_tensor(value)
    refuse_masked(name, value)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None


def _to_floats(name: str, array: Numbers) -> Floats:
    try:
        with np.errstate(over="ignore"):
            return array.astype(np.float64)
    except TypeError, ValueError, OverflowError:
        for index, cell in np.ndenumerate(array):
            try:
                float(cell)
            except TypeError, ValueError, OverflowError:
                message = f"{name} must hold real numbers, got {cell!r:.60} at {place(index)}"
                raise ValueError(message) from None
        raise


def within_reach(
    engine: Engine, name: str, value: TableLike, known: Names | None = None, strict: bool = False
) -> Numbers:
    """As `as_numbers`, for the engine's device, and with a frame's columns in the `known` order."""
    if engine.device == "cpu" and is_on_gpu(value):
        raise ValueError(
            f"{name} is on a GPU and the network on the CPU: call to('cuda'), or move {name}"
        )
    order = known_order(name, value, known, strict) if known else None
    array = as_numbers(name, value)
    if type(array) is not np.ndarray and getattr(array, "gpu", engine.gpu) != engine.gpu:
        raise ValueError(
            f"{name} is on GPU {cast(Any, array).gpu} and the network on GPU {engine.gpu}"
        )
    return array if order is None else array[..., order]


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


def as_inputs(
    engine: Engine, X: TableLike, name: str = "X", dense_for: str | None = None
) -> tuple[Inputs, bool]:
    """X with two dimensions, and whether it came as a single row with one.

    `dense_for` names a purpose that sparse rows will not do for.
    """
    width, known = engine.architecture.inputs, engine.record.input_names
    is_array = type(X) is np.ndarray
    if not is_array and hasattr(type(X), "iloc") and len(X) * width > _FEW_CELLS and not dense_for:
        starts_dense = engine.architecture.specs[0].kind == "dense"
        if starts_dense and (matrix := as_sparse_matrix(X)) is not None:
            order = known_order(name, X, known, strict=True) if known else None
            X = matrix if order is None else matrix[:, order]
    if is_array or not hasattr(type(X), "tocsr"):
        X = as_numbers(name, X) if is_array else within_reach(engine, name, X, known, True)
        shape = X.shape
        if X.ndim == 1:
            X = X.reshape(1, -1) if len(X) == width else X.reshape(-1, 1)
    elif dense_for:
        raise TypeError(f"{dense_for} needs a dense X, got a sparse one")
    elif engine.architecture.input_scaler:
        raise TypeError(f"standardize=True centres the columns, so it needs a dense {name}")
    else:
        shape = X.shape
        X = _as_sparse(name, X, engine.dtype)
    if len(X.shape) != 2 or X.shape[1] != width:
        hint = ""
        if len(shape) == 2 and shape[0] == width:
            hint = f". Rows are examples: if yours are columns, pass {name}.T"
        raise ValueError(f"{name} must have shape (rows, {width}), got {shape}{hint}")
    return X, shape == (width,)


def as_dense_inputs(
    engine: Engine, X: TableLike, purpose: str, name: str = "X"
) -> tuple[Numbers, bool]:
    return cast(tuple[Numbers, bool], as_inputs(engine, X, name, dense_for=purpose))


def as_vectors(
    engine: Engine, v: TableLike, shape: tuple[int, int], known: Names | None
) -> Numbers:
    """A vector for each row, from that or from one for all rows."""
    vectors = within_reach(engine, "v", v, known)
    if vectors.shape == shape[1:]:
        return np.broadcast_to(vectors, shape)
    if vectors.shape != shape:
        raise ValueError(f"v must have shape {shape} or {shape[1:]}, got {vectors.shape}")
    return vectors


def as_output(engine: Engine, out: Any, shape: tuple[int, ...]) -> Floats:
    """`out`, checked, and with two dimensions."""
    if is_on_gpu(out):
        if not hasattr(type(out), "__setitem__") or hasattr(type(out), "at"):  # as JAX's have
            raise ValueError(f"out must be writable, and a {type(out).__name__} is immutable")
        out = within_reach(engine, "out", out)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    elif not out.flags.writeable or not out.flags.aligned:
        raise ValueError("out must be writable and aligned")
    if out.shape != shape or out.dtype != engine.dtype:
        raise ValueError(
            f"out must be {engine.dtype} of shape {shape}, got {out.dtype} of {out.shape}"
        )
    return cast(Floats, out.reshape(1, -1) if len(shape) == 1 else out)


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def ready_to_shuffle(X: Any) -> Any:
    """In column-major order, each cell of a shuffled row is a trip to memory, so copy if cheap."""
    is_small = type(X) is np.ndarray and X.nbytes <= _MOST_COPIED_BYTES and not is_mapped(X)
    return np.ascontiguousarray(X) if is_small and X.strides[0] < X.strides[1] else X
