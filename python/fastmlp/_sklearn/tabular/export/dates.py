"""Dates in a graph: text in the fitted format if that is all digits, and otherwise Unix time."""

import datetime
import math
import re
from bisect import bisect
from functools import cache, partial

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._io.graph.values import Value, apply, concatenate, lookup, search, where
from fastmlp._sklearn.tabular.columns.cells import MISSING_MARKERS, UNREADABLE
from fastmlp._sklearn.tabular.columns.features import Feature
from fastmlp._sklearn.tabular.columns.readers import date_text
from fastmlp._sklearn.tabular.columns.readers.dates import DateColumn, date_views
from fastmlp._sklearn.tabular.columns.readers.zones import zone_named
from fastmlp._sklearn.tabular.export.inputs import ExportedReading, find, scan, typical_numbers

_DAY = 86_400
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_ZONED = (-25_567 * _DAY, 47_482 * _DAY)  # 1900 to 2100, for which a zone's changes are listed
_SCANNABLE = re.compile(r"(%[YymdHMS]([^%\d]+|$))+")
_MISSING = sorted(MISSING_MARKERS)


def date_input(
    column: DateColumn, time: Feature | None, random: np.random.Generator
) -> ExportedReading:
    seconds = np.clip(typical_numbers(time, random), _ZONED[0] + _DAY, _ZONED[1] - _DAY)
    seconds = seconds.round().astype(np.float32).astype(np.float64)  # the same in either type
    dates = [None if math.isnan(s) else _EPOCH + datetime.timedelta(seconds=s) for s in seconds]
    format = column.format
    if _SCANNABLE.fullmatch(format) and "%m" in format and "  " not in format:
        texts = np.array([date.strftime(format) if date else "" for date in dates], object)
        return ExportedReading(f"text, dates as {format}", partial(_read_text, column), texts)
    meaning = f"seconds since 1970-01-01{' UTC' if column.zone else ''}"
    return ExportedReading(meaning, lambda x: _views(_on_clock(column.zone, x)), seconds, dates)


def _views(seconds: Value) -> Value:
    return concatenate(date_views(seconds, partial(apply, "floor"))).named("date")


def _read_text(column: DateColumn, text: Value) -> Value:
    directives = re.findall("%(.)", column.format)
    scanned = scan(text, re.sub("%[mHMS]", "%d", column.format)).named("fields")
    fields = {directive: scanned[i] for i, directive in enumerate(directives)}
    year = fields.get("Y") or where(fields["y"] < 69, fields["y"] + 2000, fields["y"] + 1900)
    month, day = fields["m"], fields.get("d", 1)
    days = _days_before(year, month) + (day - 1)
    days = days.named("days")
    is_valid = (year > 999) & (year < 3000) & (month > 0) & (month < 13)
    if isinstance(day, Value):
        is_valid &= (day > 0) & (days < _days_before(year, month + 1))
    seconds = days * _DAY
    for directive, length, count in (("H", 3600, 24), ("M", 60, 60), ("S", 1, 60)):
        if field := fields.get(directive):
            seconds, is_valid = seconds + field * length, is_valid & (field < count)
    if date_text.has_zone(column.format):
        seconds = _on_clock(column.zone, seconds)
    is_present = find(text, _MISSING, "case", "missing") < 0
    seconds = where(is_present, where(is_valid.named("is_valid"), seconds, UNREADABLE), np.nan)
    return _views(seconds.named("seconds"))


def _days_before(year: Value, month: Value) -> Value:
    """From 1970 to the first of the month, in years that begin with March (Hinnant, 2013)."""
    floor, is_early = partial(apply, "floor"), (month < 3).named("is_early")
    year, month = where(is_early, year - 1, year), where(is_early, month + 9, month - 3)
    leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
    return 365 * year + leap_days + floor((153 * month + 2) / 5) - 719_468


def _on_clock(zone: str, seconds: Value) -> Value:
    if isinstance(fixed := zone_named(zone), datetime.timezone):
        offset = fixed.utcoffset(None).total_seconds()
        return seconds + offset if offset else seconds
    starts, offsets = _offsets(zone)
    return seconds + lookup(offsets, search(starts, seconds), "zone_offsets")


@cache
def _offsets(name: str) -> tuple[Floats, Floats]:
    """The instants at which the zone's offset changes, and the offset from each of them on."""
    zone = zone_named(name)

    def offset_at(seconds: int) -> float:
        local = (_EPOCH + datetime.timedelta(seconds=seconds)).astimezone(zone)
        return (local.utcoffset() or datetime.timedelta()).total_seconds()

    changes = [(-math.inf, UNREADABLE), (_ZONED[0], offset_at(_ZONED[0]))]
    for day in range(*_ZONED, _DAY):
        if (after := offset_at(day + _DAY)) != changes[-1][1]:
            second = bisect(range(day, day + _DAY), False, key=lambda s: offset_at(s) == after)
            changes.append((day + second, after))
    starts, offsets = np.array([*changes, (_ZONED[1], UNREADABLE)]).T
    return starts, offsets
