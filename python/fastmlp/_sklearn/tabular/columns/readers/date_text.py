"""Dates as text. dateutil says what one means; pandas applies its format to a whole column."""

import datetime
import re
from contextlib import suppress

import dateutil.parser
import numpy as np

from fastmlp._base.types import Numbers

# The orders of year, month and day in a date such as 01/02/03.
ORDERS = ("mdy", "dmy", "ymd")

_MAX_LENGTH = 64
_NO_YEAR = datetime.datetime(4, 1, 1)
_THREE_NUMBERS = re.compile(r"(?<![\d:./-])(\d\d?)([-/. ])(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_STARTS_WITH_THREE_NUMBERS = re.compile(
    rf"^(?:[^\d\n]*|\d\d?:[\d:]+[^\d\n]+){_THREE_NUMBERS.pattern}", re.MULTILINE
)
_YEAR_FIRST = re.compile(r"\D*\d{4}")
_QUARTER = re.compile(r"\d{4}-?Q[1-4]")
_QUARTER_OR_WEEK = re.compile(r"[QW]\d")  # whose number may happen to be the month's
# Separators that dateutil does not know: of web servers' logs, and of Chinese and Japanese.
_COLON_AFTER_YEAR = re.compile(r"(?<=\d{4}):(?=\d\d:\d\d:)")
_FIELD_NAMES = str.maketrans("年月日", "-- ")
_TOKEN = re.compile(
    r"(?P<clock>\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?)"
    r"(?P<offset> ?[-+]\d\d:?\d\d$)?|\d+|[^\W\d]+|%"
)
_NAMES_OF_UTC = ("Z", "UTC", "GMT")


class _FixedCentury(dateutil.parser.parserinfo):  # type: ignore[misc]
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """As `%y` has it. dateutil's own choice moves with today's date."""
        return year if century_specified or year > 99 else year + (2000 if year < 69 else 1900)


_PARSER = dateutil.parser.parser(_FixedCentury())


def parse_date(text: str, order: str) -> datetime.datetime | None:
    """None unless it gives a year and a month, and means one date given the `order`, if any."""
    if text[4:5] == "-":
        with suppress(ValueError):
            return datetime.datetime.fromisoformat(text)
    if _QUARTER.fullmatch(text):
        return datetime.datetime(int(text[:4]), 3 * int(text[-1]) - 2, 1)
    if len(text) > _MAX_LENGTH or text.replace(".", "", 1).isdigit():
        return None
    text = _COLON_AFTER_YEAR.sub(" ", text).translate(_FIELD_NAMES)
    numbers = _THREE_NUMBERS.search(text)
    try:
        date: datetime.datetime = _PARSER.parse(
            text,
            _NO_YEAR,
            dayfirst=bool(numbers) and order == "dmy",
            yearfirst=bool(numbers) and order == "ymd",
            # An abbreviation such as CST names several zones, so its time is taken as it stands.
            tzinfos=lambda name, offset: offset,
        )
        date.utcoffset()  # raises if it is a day or more
    except ValueError, ArithmeticError:
        return None
    if numbers:
        # dateutil swaps day and month where the order asked for is impossible.
        given = [int(number) % 100 for number in numbers.group(1, 3, 4)]
        fields = {"y": date.year % 100, "m": date.month, "d": date.day}
        if order:
            return date if [fields[field] for field in order] == given else None
        is_clear = len(numbers[4]) == 4 and (date.day > 12 or date.day == date.month)
        return date if is_clear else None
    words = re.findall(r"[^\W\d]+", text)
    names_month = any(_PARSER.info.month(word) for word in words)
    has_month = names_month or re.search(r"\d{4}[-/.]\d\d?\b|\b\d\d?[-/.]\d{4}|\d{8}", text)
    has_year = str(date.year) in text or (names_month and len(re.findall(r"\d+", text)) > 1)
    return date if has_month and has_year and 1000 <= date.year < 3000 else None


def format_of(text: str, order: str) -> str:
    """The `strptime` format that reads `text` as `parse_date` does. Empty if there is none."""
    if (date := parse_date(text, order)) is None or _QUARTER_OR_WEEK.search(text):
        return ""
    words = {word.lower() for word in re.findall(r"[^\W\d]+", text)}
    numeric = {"y": "%y", "m": "%m", "d": "%d"}
    fields = [numeric[f] for f in ("ymd" if _YEAR_FIRST.match(text) else order or "mdy")]
    if words & {date.strftime(name).lower() for name in ("%b", "%B")}:
        fields.remove("%m")

    def directive(token: re.Match[str]) -> str:
        if token["clock"]:
            clock = "%I:%M" if words & {"am", "pm"} else "%H:%M"
            offset = " %z" if (token["offset"] or "").startswith(" ") else "%z"
            parts = {"seconds": ":%S", "fraction": ".%f", "offset": offset}
            return clock + "".join(part for group, part in parts.items() if token[group])
        for name in ("%Y", "%b", "%B", "%a", "%A", "%p", *fields):
            if date.strftime(name).lower().lstrip("0") == token[0].lower().lstrip("0"):
                if (field := name.lower()) in fields:
                    fields.remove(field)
                return name
        return token[0].replace("%", "%%")

    format = _TOKEN.sub(directive, text)
    # A digit left in it would be a field that dateutil read and this did not.
    is_whole = not re.search(r"\d", format) and parse_in_format(text, format) == date
    return format if is_whole else ""


def has_zone(format: str) -> bool:
    return format.endswith(("%z", *_NAMES_OF_UTC))


def parse_in_format(text: str, format: str) -> datetime.datetime | None:
    try:
        date = datetime.datetime.strptime(text, format)
    except ValueError, re.error:
        return None
    return date.replace(tzinfo=datetime.UTC) if format.endswith(_NAMES_OF_UTC) else date


def parse_all_in_format(texts: Numbers, format: str) -> Numbers:
    """As datetime64, in UTC if the format has a zone. NaT where it does not fit."""
    import pandas

    dates = pandas.to_datetime(texts, format=format, errors="coerce", utc=True, cache=False)
    is_the_present = (texts == "now") | (texts == "today")  # pandas reads these in any format
    return np.where(is_the_present, np.datetime64("NaT", "us"), dates.to_numpy("M8[us]"))


def depends_on_order(lines: str) -> bool:
    """Whether some line has a date with no four-digit year in front and no month's name."""
    return bool(_STARTS_WITH_THREE_NUMBERS.search(lines))
