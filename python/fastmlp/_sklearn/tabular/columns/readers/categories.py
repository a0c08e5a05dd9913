"""Categories, matched by value."""

import datetime
import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastmlp._base.arguments import integer, number
from fastmlp._sklearn.tabular.columns.cells import (
    UNREADABLE,
    as_number,
    by_loose_spelling,
    is_collection,
    is_null,
    loosely,
)
from fastmlp._sklearn.tabular.columns.readers.column import Column
from fastmlp._sklearn.tabular.columns.readers.dates import seconds_of
from fastmlp._sklearn.tabular.columns.readers.survey import Survey

MAX_CATEGORIES = 50_000
_DIGITS = 15  # that a double keeps through decimal text
_WHOLE_FLOAT_OR_TRUTH = re.compile(r"-?\d+\.0|true|false", re.IGNORECASE)


def as_category(cell: Any, digits: int = _DIGITS) -> str | None:
    """One spelling for each value, so that 3, 3.0 and "3" are one category. None if missing."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", str(cell).strip()) or None
    if is_null(cell):
        return None
    if isinstance(cell, datetime.date | np.datetime64):
        return str(seconds_of(cell))
    if isinstance(cell, np.timedelta64):
        cell = as_number(cell)
    if not isinstance(cell, Real | np.bool_):
        return str(cell)
    if isinstance(cell, Integral) or float(cell).is_integer():
        return str(int(cell))  # type: ignore[arg-type]
    value = float(cell)
    if digits == _DIGITS and float(np.float32(value)) == value:
        value = float(str(np.float32(value)))  # 0.1 is one category in either precision
    return f"{value:.{digits}g}"


def _exact_number(category: str) -> Decimal | None:
    """As floats, long identifiers would be rounded into one another."""
    if not math.isfinite(rounded := as_number(category)):
        return None
    try:
        return Decimal(category)
    except InvalidOperation:
        return Decimal(rounded)


@dataclass(eq=False)
class CategoryColumn(Column):
    """Code 0 is for whatever was rare or absent at fit. Missing is a category like others."""

    categories: list[str | None]
    rare_fraction: float = 0.0  # of the rows at fit, those with code 0
    from_text: bool = True  # if so, "3.10" is not "3.1"
    digits: int = _DIGITS  # significant ones, in the name of a category that is a fraction

    reader = kind = "category"

    def __post_init__(self) -> None:
        integer("a column's digits", self.digits, 1, _DIGITS)
        number("a column's rare_fraction", self.rare_fraction)
        self._codes = {category: float(code) for code, category in enumerate(self.categories, 1)}

    def phrase(self) -> str:
        return f"{len(self.categories):,} categor{'y' if len(self.categories) == 1 else 'ies'}"

    def expected(self) -> str:
        return "one category in each cell"

    @cached_property
    def _by_number(self) -> dict[Decimal | None, float]:
        """When a file is read again, "007" may come as 7 and "true" as True."""
        numbers = {text: _exact_number(text) for text in filter(None, self.categories)}
        counts = Counter(numbers.values())
        return {n: self._codes[t] for t, n in numbers.items() if n is not None and counts[n] == 1}

    @cached_property
    def _by_spelling(self) -> dict[str, float]:
        known = by_loose_spelling(filter(None, self.categories))
        return {spelling: self._codes[category] for spelling, category in known.items()}

    def code(self, cell: Any) -> float:
        if type(cell) is str:
            if code := self._codes.get(cell):
                return code
        elif type(cell) is int and (code := self._codes.get(str(cell))):
            return code
        elif is_collection(cell) and not isinstance(cell, tuple | frozenset):
            return UNREADABLE
        category = as_category(cell, self.digits)
        if (code := self._codes.get(category, 0.0)) or category is None:
            return code
        if self._by_number and (
            not (self.from_text and isinstance(cell, str))
            or _WHOLE_FLOAT_OR_TRUTH.fullmatch(category)
        ):
            is_time = isinstance(cell, datetime.timedelta | datetime.time)
            spelling = str(as_number(cell)) if is_time else category
            code = self._by_number.get(_exact_number(spelling), 0.0)
        return code or self._by_spelling.get(loosely(category), 0.0)

    def parse(self, cell: Any) -> tuple[float, ...]:
        return (self.code(cell),)


def learn_categories(survey: Survey, min_rows: int = 2) -> dict[str, Any]:
    """The fields of a `CategoryColumn`."""
    names = [as_category(cell) for cell in survey.cells]
    counts = dict.fromkeys(names, 0)
    for name, count in zip(names, survey.counts.tolist(), strict=True):
        counts[name] += count
    repeated = [name for name, count in counts.items() if count >= min_rows]
    kept = sorted(repeated, key=lambda name: (-counts[name], name or ""))[:MAX_CATEGORIES]
    return {
        "name": survey.name,
        "categories": kept,
        "rare_fraction": 1 - sum(counts[name] for name in kept) / int(survey.counts.sum()),
        "from_text": bool(survey.texts),
    }
