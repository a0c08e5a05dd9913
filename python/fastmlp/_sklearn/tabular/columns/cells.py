"""What a single cell means, whichever column it is in."""

import datetime
import math
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

# Stands for a cell that cannot be read. Infinity is refused too, so one check finds both.
UNREADABLE = math.inf

MISSING_MARKERS = {
    *("", "?", "-", "--", ".", "–", "—", "na", "n/a", "n.a.", "#n/a", "<na>", "\\n"),
    *("nan", "nat", "null", "none", "missing", "unknown"),
}
_TRUTH = {"true": 1.0, "false": 0.0}


def is_collection(cell: Any) -> bool:
    if isinstance(cell, str | bytes):
        return False
    return hasattr(cell, "__len__") and getattr(cell, "shape", None) != ()


def is_null(cell: Any) -> bool:
    """None, NaN, NaT, pandas' NA or NumPy's masked, but not text."""
    if cell is None or is_collection(cell):
        return cell is None
    same = cell == cell
    return not (same is True or same is np.True_)


def is_missing(cell: Any) -> bool:
    """Null, or text that marks a gap among numbers or dates."""
    return cell.strip().lower() in MISSING_MARKERS if isinstance(cell, str) else is_null(cell)


def as_number(cell: Any) -> float:
    """NaN if it is missing. Durations and times of day are in seconds."""
    if type(cell) is float:
        return cell
    if isinstance(cell, str):
        try:
            return UNREADABLE if "_" in cell else float(cell.replace("−", "-"))
        except ValueError:
            return math.nan if is_missing(cell) else _TRUTH.get(cell.strip().lower(), UNREADABLE)
    if type(cell) is int or (
        isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64)
    ):
        return float(cell)
    if is_null(cell):
        return math.nan
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, datetime.time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    return UNREADABLE


def loosely(text: str) -> str:
    """The text without regard to case, spacing or Unicode's several forms of a letter."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def by_loose_spelling(texts: Iterable[str]) -> dict[str, str]:
    """Leaves out the spellings that several of the texts share."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(loosely(text), []).append(text)
    return {spelling: group[0] for spelling, group in groups.items() if len(group) == 1}


def as_lines(cells: list[Any]) -> str:
    """A line for each cell, so that one call of a pattern covers a column. Empty if not text."""
    return "\n".join([cell if isinstance(cell, str) and "\n" not in cell else "" for cell in cells])
