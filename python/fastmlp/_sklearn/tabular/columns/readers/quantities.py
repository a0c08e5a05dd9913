"""Takes text such as "-$1,200.50" or "5 km/h" apart into its number and its unit."""

import re
import unicodedata
from typing import NamedTuple

_MAX_LENGTH = 64
_QUANTITY = re.compile(
    r"""(?P<bound>[<>≤≥]=?)? \s* (?P<open>\()? (?P<sign>[-+−])? \s*
    (?P<before>[^\d\s.,+−(-][^\d\s+−-]{0,3}?)? \s* (?P<inner_sign>[-+−])?
    (?P<digits>[.,]?\d(?:[\d.,'\u2019\s]*\d)?(?:[eE][-+]?\d+)?) \s*
    (?P<after>[^\d\s.,:;+<>=_()-]\D{0,19}?(?:[23]|100\ ?km)?)? (?(open)\))""",
    re.VERBOSE,
)
_GROUP_MARKS = " '\u2019\u00a0\u202f"
# Only a currency may come before its number: "SKU 5" and "A17" are names.
_CURRENCY_CODES = """
    AED ARS AUD BDT BGN BRL BTC CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS INR ISK
    JPY KES KRW KWD LKR MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK SGD THB
    TRY TWD UAH USD VND ZAR Fr. kr kr. Kč Ft Rp Rs Rs. zł"""
_CURRENCIES = frozenset(_CURRENCY_CODES.split())
_ORDINAL_ENDINGS = ("st", "nd", "rd", "th")


class Quantity(NamedTuple):
    bound: str  # such as "<", or empty
    is_negative: bool
    digits: str  # with their separators
    unit: str


def split_quantity(text: str) -> Quantity | None:
    found = _QUANTITY.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if not found:
        return None
    bound, bracket, sign, before, inner_sign, digits, after = found.groups("")
    if (before and not is_currency(before)) or (sign and inner_sign):
        return None
    is_negative = bool(bracket) or sign + inner_sign in ("-", "−")
    return Quantity(bound, is_negative, digits, f"{before} {after}".strip())


def is_currency(unit: str) -> bool:
    return unit in _CURRENCIES or "Sc" in map(unicodedata.category, unit)


def unit_key(unit: str) -> str:
    """The same for "month" and "Months". Symbols keep their case, since mW is not MW."""
    unit = unicodedata.normalize("NFKC", unit).replace(" ", "").rstrip(".")
    if unit in _ORDINAL_ENDINGS:
        return "th"
    singular = unit.removesuffix("s") if len(unit) > 2 and unit[-2].isalpha() else unit
    return singular.lower() if len(singular) > 2 and singular.isalpha() else singular


def number_pattern(decimal: str) -> str:
    """Digits with this decimal mark. With none settled, a point is one and a comma is nothing."""
    point, group = re.escape(decimal or "."), _group_marks(decimal)
    # Groups of two, then one of three, are the Indian way.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return rf"(?:(?:\d+|{grouped})(?:{point}\d+)?|{point}\d+)(?:[eE][-+]?\d+)?"


def to_python_notation(decimal: str) -> dict[int, int | None]:
    """For `str.translate`."""
    return str.maketrans(decimal or ".", ".", _group_marks(decimal))


def _group_marks(decimal: str) -> str:
    return _GROUP_MARKS + {"": "", ".": ",", ",": "."}[decimal]


def beyond(number: float, bound: str) -> float:
    """A number just past a strict bound, so that "<1" comes before "1"."""
    step = min(abs(number) / 2, 0.5) or 0.5
    return number + {"<": -step, ">": step}.get(bound, 0)
