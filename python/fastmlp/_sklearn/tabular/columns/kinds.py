"""The kinds of column, and how a column's kind is guessed. Each kind turns cells into numbers."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, Numbers
from fastmlp._sklearn.tabular.columns.cells import (
    as_category,
    as_number,
    as_timestamp,
    by_loose_spelling,
    is_missing,
    loosely,
    timestamps,
)
from fastmlp._sklearn.tabular.columns.frames import RawColumn

MAX_CATEGORIES = 50_000
_FEW_VALUES = 20  # up to this many distinct texts are categories, whatever they look like

_WITH_COMMA = re.compile(r"[-+]?[\d.]*\d,\d[\d.,]*([eE][-+]?\d+)?")
_DECORATED = re.compile(r"[-+(]?[$€£¥]?\s?[-+]?\d[\d.,' \u00a0]*\s?([%$€£¥)]|[^\W\d]{1,4})?")
_OTHER_DATE = re.compile(r"\d{1,4}([/.-])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T]\d.*)?")


def _cells(values: Numbers) -> list[Any]:
    cells: list[Any] = list(values) if values.dtype.kind == "M" else values.tolist()
    return cells


class _Memo(dict[Any, float | None]):
    def __init__(self, parse: Callable[[Any], float | None]) -> None:
        self._parse = parse

    def __missing__(self, cell: Any) -> float | None:
        return self.setdefault(cell, self._parse(cell))


@contextmanager
def _naming_column(name: str) -> Iterator[None]:
    """Around code that hashes cells."""
    try:
        yield
    except TypeError as error:
        raise TypeError(
            f"column {name!r}: each cell's argument must be a string, a number or a date ({error})"
        ) from None


class Column:
    kind: str
    expected: str
    parse: Callable[[Any], float | None]

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, raw: RawColumn) -> Floats:
        """Each distinct value is parsed once."""
        cells, parsed = _cells(raw.values), _Memo(self.parse)
        with _naming_column(self.name):
            numbers = np.fromiter(map(parsed.__getitem__, cells), np.float64, len(cells))
        if None in parsed.values():
            cells = cells if raw.codes is None else raw.values[raw.codes].tolist()
            row = next(row for row, cell in enumerate(cells) if parsed[cell] is None)
            raise self.refusal(cells[row], row)
        return numbers if raw.codes is None else numbers[raw.codes]

    def refusal(self, cell: Any, row: int) -> ValueError:
        return ValueError(
            f"column {self.name!r} must hold {self.expected}, got {cell!r:.60} at row {row}"
        )

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "kind": self.kind}


class NumberColumn(Column):
    kind, expected = "number", "finite numbers or missing values"
    parse = staticmethod(as_number)

    def read(self, raw: RawColumn) -> Floats:
        return raw.values if raw.values.dtype.kind in "fiub" else super().read(raw)


class DateColumn(Column):
    kind, expected = "date", "dates (as text, with the year first or the month by name)"
    parse = staticmethod(as_timestamp)

    def read(self, raw: RawColumn) -> Floats:
        is_parsed = raw.values.dtype.kind == "M"
        return np.asarray(timestamps(raw.values)) if is_parsed else super().read(raw)


class CategoryColumn(Column):
    """Code 0 is for whatever was rare or absent in training. Missing is a category like others."""

    kind, expected = "category", "categories"

    def __init__(self, name: str, categories: list[str | None]) -> None:
        super().__init__(name)
        self.categories = categories
        self._codes = {category: float(code) for code, category in enumerate(categories, 1)}
        # "007" may come as 7 when a file is read again, and "true" as True.
        self._by_number = {as_number(text): code for text, code in self._codes.items() if text}
        self._by_number.pop(None, None)

    @cached_property
    def _by_spelling(self) -> dict[str, float]:
        known = by_loose_spelling(filter(None, self.categories))
        return {spelling: self._codes[category] for spelling, category in known.items()}

    def parse(self, cell: Any) -> float:
        if type(cell) is str and (code := self._codes.get(cell)):
            return code
        category = as_category(cell)
        return (
            self._codes.get(category)
            or self._by_number.get(as_number(cell))
            or self._by_spelling.get(loosely(category or ""), 0.0)
        )

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"categories": self.categories}


def rebuild_column(description: dict[str, Any]) -> Column:
    name, kind = str(description["name"]), description["kind"]
    if kind == CategoryColumn.kind:
        return CategoryColumn(name, list(description["categories"]))
    return {NumberColumn.kind: NumberColumn, DateColumn.kind: DateColumn}[kind](name)


def guess_column(name: str, raw: RawColumn, is_category: bool) -> Column:
    values = raw.values
    is_category |= raw.is_declared_category
    if values.dtype.kind != "O" and not is_category:
        return DateColumn(name) if values.dtype.kind == "M" else NumberColumn(name)
    with _naming_column(name):
        counts = Counter(_cells(values))
    if not is_category:
        present = [cell for cell in counts if not is_missing(cell)]
        # Text such as "none" and "unknown" may be all that a column says.
        says_something = len(present) > 1 or not any(isinstance(cell, str) for cell in counts)
        for kind in (NumberColumn, DateColumn):
            if says_something and all(kind.parse(cell) is not None for cell in present):
                return kind(name)
        _refuse_disguised_numbers(name, present)
    categories: Counter[str | None] = Counter()
    for cell, count in counts.items():
        categories[as_category(cell)] += count
    ranked = sorted(categories, key=lambda category: (-categories[category], category or ""))
    return CategoryColumn(name, [c for c in ranked[:MAX_CATEGORIES] if categories[c] > 1])


def _refuse_disguised_numbers(name: str, cells: list[Any]) -> None:
    """Numbers and dates that cannot be read for certain must not pass for categories."""
    cells = cells[:2000]
    texts = [
        str(cell).strip()
        for cell in cells
        if as_number(cell) is None and as_timestamp(cell) is None
    ]
    if not texts:
        texts = [str(cell) for cell in cells if as_number(cell) is not None]

    def are_most(matches: list[str]) -> bool:
        return bool(matches) and len(texts) - len(matches) <= 0.2 * len(cells)

    units = {re.sub(r"[-+\d.,' ]", "", text) for text in texts}
    if are_most(found := list(filter(_WITH_COMMA.fullmatch, texts))):
        cause = "numbers with a comma, which may mark decimals or thousands"
        remedy = "Read the file with decimal=',' or thousands=','"
    elif len(cells) <= _FEW_VALUES:
        return
    elif are_most(found := list(filter(_OTHER_DATE.fullmatch, texts))):
        cause, remedy = "dates whose day and month may be either way round", "Parse them first"
    elif are_most(found := list(filter(_DECORATED.fullmatch, texts))) and len(units) <= 3:
        cause, remedy = "numbers with a unit or with separators", "Convert them to plain numbers"
    elif len(found := texts) <= 0.2 * len(cells):
        cause, remedy = "numbers or dates, and also other text", "Replace that with missing values"
    else:
        return
    raise ValueError(
        f"column {name!r} holds {cause}, such as {found[0]!r:.60}. {remedy}, or list the column in "
        "categorical_features"
    )
