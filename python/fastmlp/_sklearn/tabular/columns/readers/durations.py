"""Durations and times of day, in seconds. pandas and dateutil parse the text."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import dateutil.parser
import numpy as np

from fastmlp._base.types import Floats
from fastmlp._sklearn.tabular.columns.cells import UNREADABLE, as_number
from fastmlp._sklearn.tabular.columns.raw import RawColumn
from fastmlp._sklearn.tabular.columns.readers.column import MANY_CELLS, Column
from fastmlp._sklearn.tabular.columns.readers.survey import Survey, Trial

# The parsers make something of nearly any text, such as "1-2", so these choose what they see.
_CLOCK = r"\d+:[0-5]\d:[0-5]\d(?:\.\d+)?"
_SPAN = re.compile(
    rf"-?(?:\d+ days?,? \+?)?{_CLOCK}|-?P(?:\d+[WD])*(?:T(?:\d+[HM])*(?:[\d.]+S)?)?(?<=[WDHMS])"
    r"|(?:\d+(?:\.\d+)? ?(?:days?|d|hours?|hr|h|minutes?|min|m|seconds?|sec|s|ms)(?:,? |(?=\d)|$))+"
)
_ABBREVIATED_PLURAL = re.compile(r"(hr|min|sec)s")
_TWO_FIELDS = re.compile(r"\d+:[0-5]\d(?:\.\d+)?")
_TWELVE_HOUR = re.compile(r"\d\d?(?::\d\d){0,2} ?[ap]\.?m\.?", re.IGNORECASE)
_BEYOND_A_DAY = re.compile(r"^ *(?:(?:2[5-9]|[3-9]\d|\d{3}):\d\d|\d+:\d\d\.\d+) *$", re.MULTILINE)
_COMPOUND = re.compile(r":|^-?P|[a-z],? ?\d|[ap]\.?m|[AP]\.?M")


@dataclass(eq=False)
class DurationColumn(Column):
    starts_with_minutes: bool = False  # whether "8:24" is minutes and seconds

    reader, kind = "duration", "number"

    def phrase(self) -> str:
        return "durations or times of day"

    def parse(self, cell: Any) -> tuple[float]:
        if not isinstance(cell, str):
            return (as_number(cell),)
        if span := self._as_span(cell):
            import pandas

            try:
                return (pandas.Timedelta(span).value / 1e9,)
            except ValueError, OverflowError:
                return (UNREADABLE,)
        if _TWELVE_HOUR.fullmatch(cell.strip()):
            try:
                return (as_number(dateutil.parser.parse(cell).time()),)
            except ValueError:
                return (UNREADABLE,)
        return (as_number(cell),)

    def _as_span(self, text: str) -> str | None:
        """The text as pandas takes it."""
        text = _ABBREVIATED_PLURAL.sub(r"\1", text.strip()) if "s" in text else text.strip()
        if _TWO_FIELDS.fullmatch(text):
            return f"0:{text:0>5}" if self.starts_with_minutes else f"{text}:00"
        return text if _SPAN.fullmatch(text) else None

    def parse_all(self, cells: list[Any]) -> Floats:
        if len(cells) < MANY_CELLS:
            return super().parse_all(cells)
        import pandas

        spans = [self._as_span(cell) if isinstance(cell, str) else None for cell in cells]
        parsed = pandas.to_timedelta(spans, errors="coerce").to_numpy()
        seconds: Floats = parsed / np.timedelta64(1, "s")
        rest = np.flatnonzero(np.isnan(seconds))
        seconds[rest] = [self.parse(cells[i])[0] for i in rest]
        return seconds[:, None]

    def read(self, raw: RawColumn) -> Floats:
        return raw.values[:, None] if raw.is_duration else super().read(raw)


def try_durations(survey: Survey) -> Trial[DurationColumn] | None:
    # Text with one unit in each cell, such as "5 m", may be a length.
    has_objects = any(
        isinstance(cell, datetime.time | datetime.timedelta | np.timedelta64)
        for cell in survey.sample
    )
    compound = [text for text in survey.texts if _COMPOUND.search(text)]
    are_bare = [np.isfinite(as_number(text)) for text in survey.texts]
    if not (has_objects or compound) or sum(are_bare) > 1:
        return None
    column = DurationColumn(survey.name, bool(_BEYOND_A_DAY.search(survey.lines)))
    return next(iter(survey.best([column])), None)
