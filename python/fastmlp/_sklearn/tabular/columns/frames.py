"""Takes a frame, an array or dicts apart into columns."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from fastmlp._base.types import Indices, Numbers, TableLike

# The rows from which it pays to have a frame's library find the distinct texts.
_MANY_POLARS_ROWS, _MANY_ARROW_ROWS = 2000, 250


class RawColumn(NamedTuple):
    values: Numbers  # numbers, datetime64, or objects
    is_declared_category: bool = False
    codes: Indices | None = (
        None  # if set, `values` are the distinct ones, and these pick each row's
    )

    def only(self, rows: Indices) -> "RawColumn":
        chosen = rows if self.codes is None else self.codes[rows]
        return RawColumn(self.values[chosen], self.is_declared_category)


class RawTable(NamedTuple):
    rows: int
    width: int
    names: list[Any] | None
    column: Callable[[int], RawColumn]  # converts one when it is asked for


def _from_series(series: Any) -> RawColumn:
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        if len(series) < _MANY_POLARS_ROWS or not series.implementation.is_polars():
            return RawColumn(np.array(series.to_list(), object), dtype != nw.String)
        texts, polars = series.to_native(), nw.dependencies.get_polars()
        distinct = texts.drop_nulls().unique().cast(polars.String)
        codes = texts.cast(polars.Enum(distinct)).to_physical().cast(polars.Int64).fill_null(-1)
        cells = [*distinct, None]
        return RawColumn(np.array(cells, object), dtype != nw.String, codes.to_numpy())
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
    return values if values.dtype.kind in "fiubM" else values.astype(object, copy=False)


def _from_pandas(frame: Any) -> RawTable:
    """Plain columns go around narwhals, which takes as long for each as 100 rows' prediction."""
    rows, names, pandas = len(frame), frame.columns.tolist(), nw.dependencies.get_pandas()

    def column(i: int) -> RawColumn:
        series = frame[names[i]]
        dtype = series.dtype
        is_declared = isinstance(dtype, pandas.CategoricalDtype)
        is_text = isinstance(dtype, pandas.StringDtype)
        if is_declared or (is_text and dtype.storage != "python" and rows >= _MANY_ARROW_ROWS):
            codes, distinct = series.values.factorize()  # missing is -1
            return RawColumn(np.fromiter([*distinct.tolist(), None], object), is_declared, codes)
        if is_text or isinstance(dtype, np.dtype):
            return RawColumn(_plain(np.asarray(series.values)))
        return _from_series(nw.from_native(series, series_only=True))

    return RawTable(rows, len(names), names, column)


def _from_frame(frame: Any) -> RawTable:
    if nw.dependencies.is_pandas_dataframe(frame):
        return _from_pandas(frame)
    frame = nw.from_native(frame, eager_only=True)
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


def as_plain_numbers(X: TableLike, names: list[str]) -> Numbers | None:
    """All of a frame at once, if it has just these columns and they hold only numbers."""
    if nw.dependencies.is_pandas_dataframe(X):
        is_plain = X.columns.tolist() == names and all(
            isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(X.dtypes.tolist())
        )
    else:
        is_plain = (
            nw.dependencies.is_polars_dataframe(X)
            and X.columns == names
            and all(dtype.is_float() for dtype in set(X.dtypes))
        )
    return X.to_numpy() if is_plain else None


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
        table = _from_frame(X)
    else:
        table = _from_array(X)
    if table.width == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.rows}, 0)) while a minimum of 1 is required."
        )
    return table
