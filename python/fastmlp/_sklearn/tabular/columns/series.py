"""Takes one column out of the container that holds it."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastmlp._base.types import Numbers
from fastmlp._sklearn.tabular.columns.raw import RawColumn

# The rows from which it pays to have a frame's library find the distinct texts.
_MANY_POLARS_ROWS, _MANY_ARROW_ROWS = 2000, 250


def objects(cells: Any) -> Numbers:
    """A cell that is a list stays one cell."""
    return np.fromiter(cells, object)


def from_array(values: Numbers) -> RawColumn:
    kind = values.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers, text or dates")
    if isinstance(values, np.ma.MaskedArray):
        # Integers become objects, since as floats long identifiers would be rounded.
        gap = {"f": np.nan, "M": np.datetime64("NaT", "s"), "m": np.timedelta64("NaT", "s")}
        values = np.where(np.ma.getmaskarray(values), np.array(gap.get(kind)), values.data)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if kind == "m":
        return RawColumn(values / np.timedelta64(1, "s"), is_duration=True)
    return RawColumn(values if kind in "fiubM" else values.astype(object, copy=False))


def from_narwhals(series: Any) -> RawColumn:
    dtype = series.dtype
    if dtype.is_float():
        return RawColumn(series.to_numpy())
    if (is_text := dtype == nw.String) or dtype in (nw.Categorical, nw.Enum):
        return _from_narwhals_text(series, is_declared=not is_text)
    if dtype == nw.Datetime and dtype.time_zone:
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return RawColumn(in_utc.to_numpy(), zone=dtype.time_zone)
    if dtype.is_integer() and series.null_count():  # as floats, long identifiers would be rounded
        return RawColumn(objects(series.to_list()))
    return from_array(series.to_numpy())


def _from_narwhals_text(series: Any, is_declared: bool) -> RawColumn:
    rows, native = len(series), series.to_native()
    if rows >= _MANY_POLARS_ROWS and series.implementation.is_polars():
        polars = nw.dependencies.get_polars()
        distinct = native.drop_nulls().unique(maintain_order=True).cast(polars.String)
        codes = native.cast(polars.Enum(distinct)).to_physical().cast(polars.Int64)
        cells = distinct.to_list()
    elif rows >= _MANY_ARROW_ROWS and series.implementation.is_pyarrow() and not is_declared:
        encoded = native.dictionary_encode().combine_chunks()
        cells, codes = encoded.dictionary.to_pylist(), encoded.indices
    else:
        return RawColumn(objects(series.to_list()), is_declared)
    return RawColumn(objects([*cells, None]), is_declared, codes.fill_null(-1).to_numpy())


def from_pandas(series: Any) -> RawColumn:
    """Plain columns go around narwhals, which takes as long for each as 100 rows' prediction."""
    dtype, pandas = series.dtype, nw.dependencies.get_pandas()
    is_declared = isinstance(dtype, pandas.CategoricalDtype)
    is_text = isinstance(dtype, pandas.StringDtype)
    is_long_text = is_text and dtype.storage != "python" and len(series) >= _MANY_ARROW_ROWS
    if is_declared or is_long_text or isinstance(dtype, pandas.PeriodDtype):
        codes, distinct = series.array.factorize()  # missing is -1
        return RawColumn(objects([*distinct.tolist(), None]), is_declared, codes)
    if is_text or isinstance(dtype, np.dtype | pandas.SparseDtype):
        return from_array(np.asarray(series.values))
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return RawColumn(series.to_numpy(f"M8[{dtype.unit}]"), zone=dtype.tz)
    return from_narwhals(nw.from_native(series, series_only=True))


def from_any(values: Any) -> RawColumn:
    pandas, pyarrow = nw.dependencies.get_pandas(), nw.dependencies.get_pyarrow()
    if isinstance(values, np.ndarray):
        return from_array(values)
    if pandas and isinstance(
        values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return from_pandas(pandas.Series(values))
    if pyarrow and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    if nw.dependencies.is_into_series(values):
        return from_narwhals(nw.from_native(values, series_only=True))
    if hasattr(values, "__array__"):
        return from_array(np.asarray(values))
    return RawColumn(objects(values))
