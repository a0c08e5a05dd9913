"""Warnings about columns that tell the model nothing."""

import inspect
import warnings

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._sklearn.tabular.columns.raw import RawColumn
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn
from fastmlp._sklearn.tabular.columns.readers.column import Column

_MAX_NAMES = 20  # in one warning, for each reason
_MAX_RARE_FRACTION = 0.9  # of the rows, beyond which categories are as good as unused
_MIN_ROWS_TO_JUDGE = 10  # a few rows may all be new by chance


def why_unused(column: Column, numbers: Floats) -> str:
    """For a column whose `numbers` do not vary."""
    if not isinstance(column, CategoryColumn):
        return "empty" if np.isnan(numbers).all() else "constant"
    if not column.categories:
        return "no value repeats"
    return "empty" if column.categories == [None] else "constant"


def warn_of_unused(columns: list[Column]) -> None:
    by_reason: dict[str, list[str]] = {}
    for column in columns:
        if column.unused:
            by_reason.setdefault(column.unused, []).append(repr(column.name))
        elif type(column) is CategoryColumn and column.rare_fraction > _MAX_RARE_FRACTION:
            by_reason.setdefault("but for a few values that repeat", []).append(repr(column.name))
    parts = []
    for reason, names in by_reason.items():
        more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
        parts.append(f"{', '.join(names[:_MAX_NAMES])}{more} ({reason})")
    if parts:
        warn(f"unused columns: {'; '.join(parts)}")


def warn_if_mostly_unseen(column: Column, numbers: Floats, raw: RawColumn) -> None:
    """Only for plain categories, since other readings make something of a new value."""
    if type(column) is not CategoryColumn or len(numbers) < _MIN_ROWS_TO_JUDGE:
        return
    unseen = np.count_nonzero(numbers == 0)
    if unseen > len(numbers) * (1 + column.rare_fraction) / 2:
        warn(
            f"column {column.name!r} is mostly unseen: {unseen} of {len(numbers)} rows hold values "
            f"such as {raw.cell(int(numbers.argmin()))!r:.60}, where the model knows values such "
            f"as {column.categories[:3]!r:.100}"
        )


def warn(message: str) -> None:
    """At the user's line, however many of our calls lie between."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "fastmlp":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
