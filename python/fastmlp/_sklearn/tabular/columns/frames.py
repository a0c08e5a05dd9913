"""Takes a frame, an array or dicts apart into columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastmlp._base.types import Numbers, TableLike
from fastmlp._sklearn.tabular.columns import series
from fastmlp._sklearn.tabular.columns.cells import is_collection
from fastmlp._sklearn.tabular.columns.raw import RawColumn, RawTable


def read_table(X: TableLike) -> RawTable:
    if (columns := as_mapping(X)) is not None:
        table = _from_columns(columns)
    elif isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        table = _from_rows(X)
    elif isinstance(X, np.ndarray | np.void) and X.dtype.names:
        table = _from_columns({name: np.atleast_1d(X)[name] for name in X.dtype.names})
    elif nw.dependencies.is_polars_lazyframe(X) or isinstance(X, nw.LazyFrame):
        table = _from_frame(X.collect())
    elif nw.dependencies.is_into_dataframe(X):
        table = _from_frame(X)
    else:
        table = _from_array(X)
    if table.width == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.rows}, 0)) while a minimum of 1 is required."
        )
    return table


def as_mapping(X: TableLike) -> Mapping[Any, Any] | None:
    """A dict of columns or of one row's cells, or a row of a pandas frame."""
    if nw.dependencies.is_pandas_series(X) and len(X) and isinstance(X.index[0], str):
        return dict(X.items())
    return X if isinstance(X, Mapping) and not hasattr(X, "tocsr") else None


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


def _from_frame(X: Any) -> RawTable:
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    names = X.columns.tolist() if is_pandas else list(getattr(X, "column_names", None) or X.columns)
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise ValueError(f"X must have distinct column names, got {repeated} more than once")
    if is_pandas:
        return RawTable(len(X), len(names), names, lambda i: series.from_pandas(X[names[i]]))
    frame = nw.from_native(X, eager_only=True)
    return RawTable(
        len(frame), len(names), names, lambda i: series.from_narwhals(frame.get_column(names[i]))
    )


def _from_rows(rows: Sequence[Mapping[Any, Any]]) -> RawTable:
    names = list(dict.fromkeys(name for row in rows for name in row))

    def column(i: int) -> RawColumn:
        return RawColumn(series.objects([row.get(names[i]) for row in rows]))

    return RawTable(len(rows), len(names), names, column)


def _from_columns(columns: Mapping[Any, Any]) -> RawTable:
    """As pandas reads a dict: a single value serves every row."""
    held = _aligned(list(columns.values()))
    lengths = {len(values) for values in held if is_collection(values)} or {1}
    if len(lengths) != 1:
        raise ValueError(f"X must have columns of one length, got the lengths {sorted(lengths)}")
    (rows,) = lengths

    def column(i: int) -> RawColumn:
        if is_collection(held[i]):
            return series.from_any(held[i])
        cell = held[i][()] if isinstance(held[i], np.ndarray) else held[i]
        return RawColumn(series.objects([cell] * rows))

    return RawTable(rows, len(held), list(columns), column)


def _aligned(columns: list[Any]) -> list[Any]:
    """Columns that label their rows, as those of `frame.to_dict()` do, are matched by label."""
    is_series = nw.dependencies.is_pandas_series
    labelled: list[Any] = [
        values for values in columns if isinstance(values, Mapping) or is_series(values)
    ]
    if all(is_series(values) and values.index.equals(labelled[0].index) for values in labelled):
        return columns
    labels = list(dict.fromkeys(label for values in labelled for label in values.keys()))  # noqa: SIM118

    def in_order(values: Any) -> Any:
        if isinstance(values, Mapping):
            return [values.get(label) for label in labels]
        return values.reindex(labels) if is_series(values) else values

    return [in_order(values) for values in columns]


def _from_array(X: TableLike) -> RawTable:
    if hasattr(X, "tocsr"):
        raise TypeError(
            "X must be dense, got a sparse matrix. The MLP estimators take sparse input"
        )
    array: Any = np.array(X, object) if isinstance(X, list | tuple) else X
    array = array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)
    if array.ndim != 2:
        raise ValueError(
            f"X must have rows and columns, got shape {array.shape}. Reshape your data with "
            "X.reshape(1, -1) for one row, or X.reshape(-1, 1) for one column"
        )
    return RawTable(len(array), array.shape[1], None, lambda i: series.from_array(array[:, i]))
