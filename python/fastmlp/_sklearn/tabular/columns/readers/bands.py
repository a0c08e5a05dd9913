"""Ordered bands such as "<1", "10-19" and "65+": categories that also have a position."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from fastmlp._sklearn.tabular.columns.cells import as_number, is_missing, loosely
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn, learn_categories
from fastmlp._sklearn.tabular.columns.readers.column import MIN_ROWS_TO_STORE
from fastmlp._sklearn.tabular.columns.readers.quantities import beyond, is_currency, unit_key
from fastmlp._sklearn.tabular.columns.readers.survey import MAX_STRAY_FRACTION, Survey, Trial

_MAX_BANDS = 100
_MAX_LENGTH = 64
_NUMBER = re.compile(r"((?:(?<![\w%])(?<![\d%k] )-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?)(k\b)?")
_WORD = re.compile(r"[^\W\d]+|[^\w\s#<>=≤≥+\[\](),.–—-]")
_LINKING_WORDS = {"to", "and", "or", "than", "x", "from", "between", "at"}
_BELOW = {"<", "≤", "under", "below", "less", "fewer", "up", "younger"}
_ABOVE = {">", "≥", "+", "over", "above", "more", "plus", "older", "least", "greater"}


class Band(NamedTuple):
    low: float
    high: float
    position: float
    unit: str


def parse_band(text: str) -> Band | None:
    """A single number is a band too."""
    text = loosely(text[: _MAX_LENGTH + 1])
    numbers = [float(n.replace(",", "")) * (1000 if k else 1) for n, k in _NUMBER.findall(text)]
    if len(text) > _MAX_LENGTH or len(numbers) not in (1, 2):
        return None
    rest = _NUMBER.sub("#", text)
    marks = {*_WORD.findall(rest), *re.findall("[<>≤≥+]", rest)}
    if any(
        word not in _LINKING_WORDS | _BELOW | _ABOVE and not is_currency(word)
        for word in _WORD.findall(rest.partition("#")[0])
    ):
        return None
    unit = " ".join(sorted(set(map(unit_key, marks - _LINKING_WORDS - _BELOW - _ABOVE))))
    low, high = numbers[0], numbers[-1]
    if len(numbers) == 2:
        is_range = low < high and re.search(r"#.*([-–—,<≤]|to|and).*#", rest)
        return Band(low, high, (low + high) / 2, unit) if is_range else None
    if marks & _ABOVE or rest.endswith("and up"):
        return Band(low, math.inf, beyond(low, ">"), unit)
    if marks & _BELOW:
        return Band(-math.inf, high, beyond(high, "<"), unit)
    return Band(low, high, low, unit)


@dataclass(eq=False)
class BandColumn(CategoryColumn):
    unit: str = ""

    reader = "bands"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._known = {text: self._position(text) for text in filter(None, self.categories)}

    @property
    def views(self) -> tuple[str, ...]:
        return "value", "position"

    def phrase(self) -> str:
        return "ordered bands"

    def _position(self, cell: Any) -> float:
        if not isinstance(cell, str):
            return as_number(cell)
        band = parse_band(cell)
        return band.position if band and band.unit in ("", self.unit) else math.nan

    def parse(self, cell: Any) -> tuple[float, ...]:
        is_known = type(cell) is str and cell in self._known
        return self.code(cell), self._known[cell] if is_known else self._position(cell)


def try_bands(survey: Survey) -> Trial[BandColumn] | None:
    """A word or two among them, such as "never", are categories with no position."""
    if len(survey.cells) > _MAX_BANDS:
        return None
    parsed = [parse_band(str(cell)) for cell in survey.cells if not is_missing(cell)]
    bands = sorted(set(filter(None, parsed)))
    units, words = {band.unit for band in bands} - {""}, parsed.count(None)
    are_bands = (
        len(bands) > words
        and words <= max(2, MAX_STRAY_FRACTION * len(parsed))
        and len(units) <= 1
        and any(band.low < band.high for band in bands)
        and all(first.high <= second.low for first, second in pairwise(bands))
    )
    if not are_bands:
        return None
    fields = learn_categories(survey, MIN_ROWS_TO_STORE)
    return survey.read(BandColumn(**fields, unit="".join(units)))
