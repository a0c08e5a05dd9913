"""What a single cell means, however it is spelled."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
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
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_YEAR, _DAY, _MONTH = r"(?P<year>\d{4})", r"(?P<day>\d\d?)", r"(?P<month>[A-Za-z]{3,9})\.?"
# The spellings in which the day cannot be taken for the month.
_DATES = [
    re.compile(date + r"(?P<time>[ T].*)?")
    for date in (
        rf"{_YEAR}([-/.])(?P<month>\d\d?)\2{_DAY}",
        rf"{_DAY}[-/ ]{_MONTH}[-/ ]{_YEAR}",
        rf"{_MONTH} {_DAY},? {_YEAR}",
    )
]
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


def _parse_date(text: str) -> datetime.datetime | None:
    for pattern in _DATES:
        if found := pattern.fullmatch(text):
            month = _MONTH_NUMBERS.get(found["month"].lower(), found["month"])
            iso = f"{found['year']}-{month:0>2}-{found['day']:0>2}{found['time'] or ''}"
            with suppress(ValueError):
                return datetime.datetime.fromisoformat(iso)
    return None


def as_timestamp(cell: Any) -> float | None:
    """Seconds since 1970, in UTC if it has a time zone. NaN if missing, and None if not a date."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str):
        cell = _parse_date(cell.strip())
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
        return unicodedata.normalize("NFC", str(cell).strip()) or None
    if is_null(cell):
        return None
    if isinstance(cell, Real | np.bool_) and float(cell).is_integer():
        return str(int(cell))  # type: ignore[arg-type]
    if isinstance(cell, datetime.date | np.datetime64):
        return str(as_timestamp(cell))
    return f"{float(cell):.7g}" if isinstance(cell, Real) else str(cell)


def loosely(text: str) -> str:
    """The text without regard to case, spacing or Unicode's several forms of a letter."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def by_loose_spelling(texts: Iterable[str]) -> dict[str, str]:
    """Leaves out the spellings that several of the texts share."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(loosely(text), []).append(text)
    return {spelling: group[0] for spelling, group in groups.items() if len(group) == 1}
