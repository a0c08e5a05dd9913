"""What a single cell means, however it is spelled."""

import datetime
import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

_MISSING_MARKERS = {
    "",
    "?",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "missing",
    "unknown",
}
_TRUTH = {"true": 1.0, "false": 0.0}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?")
_EPOCH = datetime.datetime(1970, 1, 1)


def is_null(cell: Any) -> bool:
    """None, NaN, NaT or pandas' NA, but not text."""
    same = cell == cell
    return cell is None or not (same is True or same is np.True_)


def is_missing(cell: Any) -> bool:
    return cell.strip().lower() in _MISSING_MARKERS if isinstance(cell, str) else is_null(cell)


def as_number(cell: Any) -> float | None:
    """NaN if it is missing, and None if it is not a number."""
    if type(cell) is float:
        return cell
    if type(cell) is int or (
        isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64)
    ):
        return float(cell)
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str):
        try:
            return None if "_" in cell else float(cell.replace("−", "-"))
        except ValueError:
            return _TRUTH.get(cell.strip().lower())
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, datetime.time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    return None


def as_timestamp(cell: Any) -> float | None:
    """Seconds since 1970, in UTC if it has a time zone. NaN if missing, and None if not a date."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str) and _ISO_DATE.fullmatch(cell.strip()):
        try:
            cell = datetime.datetime.fromisoformat(cell.strip())
        except ValueError:
            return None
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        return cell.timestamp()
    if isinstance(cell, datetime.datetime):
        return (cell - _EPOCH).total_seconds()
    if isinstance(cell, datetime.date | np.datetime64):
        return float(timestamps(np.datetime64(cell)))
    return None


def timestamps(dates: Any) -> Any:
    return (dates.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def as_category(cell: Any) -> str | None:
    """One spelling for each value, so that 3, 3.0 and "3" are one category. None if missing."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return str(cell).strip() or None
    if is_null(cell):
        return None
    if isinstance(cell, Real | np.bool_) and float(cell).is_integer():
        return str(int(cell))  # type: ignore[arg-type]
    if isinstance(cell, datetime.date | np.datetime64):
        return str(as_timestamp(cell))
    return f"{float(cell):.7g}" if isinstance(cell, Real) else str(cell)
