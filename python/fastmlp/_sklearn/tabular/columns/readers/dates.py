"""Dates, as seconds since 1970 on the clock of the column's zone."""

import datetime
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._base.arguments import choice
from fastmlp._base.types import Floats, Numbers
from fastmlp._sklearn.tabular.columns.cells import UNREADABLE, is_missing
from fastmlp._sklearn.tabular.columns.raw import RawColumn
from fastmlp._sklearn.tabular.columns.readers import date_text
from fastmlp._sklearn.tabular.columns.readers.column import MANY_CELLS, Column
from fastmlp._sklearn.tabular.columns.readers.survey import Survey, Trial
from fastmlp._sklearn.tabular.columns.readers.zones import name_of_zone, on_clock_of, zone_named

_DAY = 86_400
_EPOCH = datetime.datetime(1970, 1, 1)
_MAX_FORMATS = 8  # tried on a whole column, before the cells that are left are read one by one


def date_views(
    seconds: Any, floor: Callable[[Any], Any] = lambda number: number // 1
) -> tuple[Any, ...]:
    """Of one date or of an array, for which `np.floor` is several times faster than `%`."""
    days = floor(seconds / _DAY)
    weekday = days + 3 - 7 * floor((days + 3) / 7)
    return seconds, seconds / _DAY % 365.2425, weekday, seconds - days * _DAY


def _seconds(dates: Any) -> Any:
    return (dates.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def seconds_of(date: datetime.date | np.datetime64, zone: datetime.tzinfo = datetime.UTC) -> float:
    """A date with no zone of its own is taken to be in `zone`."""
    if not isinstance(date, datetime.datetime):
        return float(_seconds(np.datetime64(date)))
    if date.tzinfo:
        date = date.astimezone(zone).replace(tzinfo=None)
    return (date - _EPOCH).total_seconds()


@dataclass(eq=False)
class DateColumn(Column):
    zone: str = ""
    order: str = ""  # of day, month and year, if the text at fit needed one
    format: str = ""  # of most of the text at fit

    reader = kind = "date"

    def __post_init__(self) -> None:
        choice("a date column's order", self.order, ("", *date_text.ORDERS))
        self._zone = zone_named(self.zone)
        # `parse_date` has a faster way with these.
        is_iso = self.format.startswith("%Y-%m-%d") and not self.format.endswith(("UTC", "GMT"))
        self._usual = "" if is_iso else self.format

    @property
    def views(self) -> tuple[str, ...]:
        return "value", "day_of_year", "weekday", "time_of_day"

    def phrase(self) -> str:
        zone = f" in {self.zone}" if self.zone and not self.format.endswith(self.zone) else ""
        return f"dates as {self.format}{zone}" if self.format else f"dates{zone}"

    def expected(self) -> str:
        usual = f"as {self.format}, or " if self.format else ""
        return f"dates (as text, {usual}with the year first or the month by name)"

    def date_in(self, text: str) -> datetime.datetime | None:
        usual = date_text.parse_in_format(text, self._usual) if self._usual else None
        return usual or date_text.parse_date(text, self.order)

    def _seconds_of(self, cell: Any) -> float:
        if is_missing(cell):
            return math.nan
        if isinstance(cell, str):
            cell = self.date_in(cell.strip())
        elif hasattr(cell, "start_time"):  # a pandas Period
            cell = cell.start_time
        is_date = isinstance(cell, datetime.date | np.datetime64)
        return seconds_of(cell, self._zone) if is_date else UNREADABLE

    def parse(self, cell: Any) -> tuple[float, ...]:
        return date_views(self._seconds_of(cell))

    def parse_all(self, cells: list[Any]) -> Floats:
        seconds = self._read_formats(cells)
        rest = np.flatnonzero(np.isnan(seconds))
        seconds[rest] = [self._seconds_of(cells[i]) for i in rest.tolist()]
        return self._with_views(seconds)

    def _read_formats(self, cells: list[Any]) -> Floats:
        """The text that comes in a few formats, each read in one call. NaN for the rest."""
        seconds = np.full(len(cells), np.nan)
        if len(cells) < 2 * MANY_CELLS:
            return seconds
        texts = np.array([cell.strip() if isinstance(cell, str) else "" for cell in cells], object)
        left = np.flatnonzero(texts != "")
        for attempt in range(_MAX_FORMATS):
            if len(left) < MANY_CELLS:
                break
            example = texts[left[len(left) * attempt // _MAX_FORMATS]]
            format = (attempt == 0 and self.format) or _safe_format(example, self.order)
            if format:
                dates = date_text.parse_all_in_format(texts[left], format)
                seconds[left] = self._on_clock(dates, date_text.has_zone(format))
                left = left[np.isnat(dates)]
        return seconds

    def _on_clock(self, dates: Numbers, are_in_utc: bool) -> Floats:
        return np.asarray(_seconds(on_clock_of(self._zone, dates) if are_in_utc else dates))

    def _with_views(self, seconds: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # for those that are unreadable
            return np.array(date_views(seconds, np.floor)).T

    def read(self, raw: RawColumn) -> Floats:
        if raw.values.dtype.kind != "M":
            return super().read(raw)
        return self._with_views(self._on_clock(raw.values, raw.zone is not None))


def _safe_format(text: str, order: str) -> str:
    """Empty if the format would impose an order of day and month that the column has not got."""
    format = date_text.format_of(text, order)
    needs_order = "%m" in format and "%d" in format and not format.startswith("%Y")
    return "" if needs_order and not order else format


def parsed_dates(name: str, raw: RawColumn) -> DateColumn:
    """For a column of datetime64."""
    if raw.zone is None or isinstance(raw.zone, str):
        return DateColumn(name, raw.zone or "")
    present = raw.values[~np.isnat(raw.values)].astype("M8[us]")
    sample = present[:: max(len(present) // MANY_CELLS, 1)].tolist()
    zone = raw.zone
    return DateColumn(
        name, name_of_zone([date.replace(tzinfo=datetime.UTC).astimezone(zone) for date in sample])
    )


def _candidate(survey: Survey, order: str) -> DateColumn:
    formats = Counter(_safe_format(text, order) for text in survey.texts[::8])
    format = max(formats, key=lambda format: (bool(format), formats[format]), default="")
    dates = [*map(DateColumn(survey.name, "", order, format).date_in, survey.texts), *survey.sample]
    zone = name_of_zone([date for date in dates if isinstance(date, datetime.datetime)])
    return DateColumn(survey.name, zone, order, format)


def try_dates(survey: Survey) -> Trial[DateColumn] | None:
    if sum(sum(map(str.isdigit, text)) >= 3 for text in survey.texts) < len(survey.texts) / 2:
        return None
    if not date_text.depends_on_order(survey.lines):
        return next(iter(survey.best([_candidate(survey, "")])), None)
    trials = survey.best(_candidate(survey, order) for order in date_text.ORDERS)
    if not trials or len(trials[0].strays):
        return _refuse_both_orders(survey, trials)
    year_last = [trial for trial in trials if trial.column.order != "ymd"]
    if not year_last or _days_come_last(trials[-1], year_last[0]):
        return trials[-1]
    first, last = year_last[0].numbers[:, 0], year_last[-1].numbers[:, 0]
    if np.array_equal(first, last, equal_nan=True):
        # If day and month are always equal, the order is best left open.
        return ((survey.best([_candidate(survey, "")]) if year_last[1:] else []) or year_last)[0]
    if survey.has_few_values:
        return None
    raise survey.refusal(
        "dates whose day and month may be either way round",
        survey.cells[np.argmax(abs(first - last) > 0)],
        "Parse them first, as with pandas.to_datetime(column, dayfirst=...)",
    )


def _days_come_last(year_first: Trial[DateColumn], year_last: Trial[DateColumn]) -> bool:
    """21-03-05 fits two orders. A two-digit year comes last, unless that field runs as days do."""

    def days_of_month(trial: Trial[DateColumn]) -> int:
        seconds = trial.numbers[:, 0]
        days = (seconds[~np.isnan(seconds)] // _DAY).astype("M8[D]")
        return len(np.unique(days - days.astype("M8[M]")))

    return year_first.column.order == "ymd" and (
        days_of_month(year_first) >= max(28, days_of_month(year_last) + 1)
    )


def _refuse_both_orders(
    survey: Survey, trials: list[Trial[DateColumn]]
) -> Trial[DateColumn] | None:
    """For a column that no order reads whole. The best trial, if that is not the reason."""
    strays = [survey.cells[i] for trial in trials[:1] for i in trial.strays[:MANY_CELLS]]
    texts = survey.texts + [cell.strip() for cell in strays if isinstance(cell, str)]
    orders = {t: tuple(bool(date_text.parse_date(t, o)) for o in ("mdy", "dmy")) for t in texts}
    examples = {readable: text for text, readable in orders.items()}
    if examples.keys() >= {(True, False), (False, True)} and (False, False) not in examples:
        if survey.has_few_values:
            return None
        raise survey.refusal(
            "dates with the month first and others with the day first",
            [examples[True, False], examples[False, True]],
            "Write them in one way",
        )
    return trials[0] if trials else None
