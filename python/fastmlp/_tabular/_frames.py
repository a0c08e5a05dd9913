"""Takes a frame, an array or dicts apart into columns."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._types import Numbers, TableLike


class RawColumn(NamedTuple):
    values: Numbers  # numbers, datetime64, or objects
    is_declared_category: bool = False


class RawTable(NamedTuple):
    rows: int
    width: int
    names: list[Any] | None
    column: Callable[[int], RawColumn]  # converts one when it is asked for


def _from_series(series: Any) -> RawColumn:
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return RawColumn(np.array(series.to_list(), object), True)
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_integer() and series.null_count():  # as floats, long identifiers would be rounded
        return RawColumn(np.array(series.to_list(), object))
    return RawColumn(_plain(series.to_numpy()))


def _plain(values: Numbers) -> Numbers:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers, text or dates")
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"))
    return values if values.dtype.kind in "fiubM" else values.astype(object)


def _from_frame(frame: Any) -> RawTable:
    names = frame.columns
    return RawTable(
        len(frame), len(names), names, lambda i: _from_series(frame.get_column(names[i]))
    )


def _from_dicts(rows: Sequence[Mapping[Any, Any]]) -> RawTable:
    names = list(dict.fromkeys(name for row in rows for name in row))
    return _from_lists({name: [row.get(name) for row in rows] for name in names})


def _from_lists(columns: Mapping[Any, Any]) -> RawTable:
    lists = list(columns.values())
    if len(lengths := {len(values) for values in lists}) != 1:
        raise ValueError(f"X must have columns of one length, got the lengths {sorted(lengths)}")

    def column(i: int) -> RawColumn:
        is_array = isinstance(lists[i], np.ndarray)
        return RawColumn(_plain(lists[i]) if is_array else np.fromiter(lists[i], object))

    return RawTable(lengths.pop(), len(lists), list(columns), column)


def _from_array(X: TableLike) -> RawTable:
    if hasattr(X, "tocsr"):
        raise TypeError(
            "X must be dense, got a sparse matrix. The MLP estimators take sparse input"
        )
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data.astype(object))
    array = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
    if array.ndim != 2:
        raise ValueError(
            f"X must have rows and columns, got shape {array.shape}. Reshape your data with "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column"
        )
    return RawTable(len(array), array.shape[1], None, lambda i: RawColumn(_plain(array[:, i])))


def is_one_row(X: Mapping[Any, Any]) -> bool:
    first = next(iter(X.values()), None)
    return isinstance(first, str | bytes) or not hasattr(first, "__len__")


def read_table(X: TableLike) -> RawTable:
    if nw.dependencies.is_pandas_series(X) and isinstance(X.index[0], str):
        X = X.to_dict()
    if isinstance(X, Mapping) and not hasattr(X, "tocsr"):
        table = _from_dicts([X]) if X and is_one_row(X) else _from_lists(X)
    elif isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        table = _from_dicts(X)
    elif nw.dependencies.is_into_dataframe(X):
        names = getattr(X, "column_names", None) or getattr(X, "columns", ())
        if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
            raise ValueError(f"X must have distinct column names, got {repeated} more than once")
        table = _from_frame(nw.from_native(X, eager_only=True))
    else:
        table = _from_array(X)
    if table.width == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.rows}, 0)) while a minimum of 1 is required."
        )
    return table
