"""Categories in a graph. Their tables are filled by asking the column how it reads each value."""

import math
import string
import unicodedata
from collections.abc import Iterator
from functools import partial

import numpy as np

from fastmlp._io.graph.values import (
    Value,
    apply,
    concatenate,
    constant,
    is_infinite,
    is_nan,
    lookup,
    search,
    where,
)
from fastmlp._sklearn.tabular.columns.cells import UNREADABLE, as_number
from fastmlp._sklearn.tabular.columns.features import Feature
from fastmlp._sklearn.tabular.columns.readers.bands import BandColumn
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn
from fastmlp._sklearn.tabular.columns.readers.codes import CodeColumn
from fastmlp._sklearn.tabular.export.inputs import (
    PROBE_ROWS,
    ExportedReading,
    contains,
    find,
    scan,
    typical_numbers,
)

_Tables = dict[str, dict[str, tuple[float, ...]]]

_UNSEEN = "an unseen category"
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_SWAPPED = str.maketrans(string.ascii_letters, string.ascii_letters.swapcase())
_DIGITS = tuple(string.digits)
# `predict` takes these for spaces, and no format's operators do.
_OTHER_SPACES = tuple(c for c in map(chr, range(0x3001)) if c.isspace() and c != " ")


def category_input(
    column: CategoryColumn, name: str, position: Feature | None, random: np.random.Generator
) -> ExportedReading:
    known = [category for category in column.categories if category is not None]
    if column.kind != "number" and (column.from_text or not all(map(_is_double, known))):
        respelled = [f" {c.upper()} " for c in known[:3] if c.isascii() and c.isalnum()]
        spellings = [*known, *known, *respelled, "", _UNSEEN]
        probes = np.array(spellings, object)[random.integers(len(spellings), size=PROBE_ROWS)]
        probes[:2] = "", _UNSEEN
        return ExportedReading(
            f"text, {column.phrase()}", partial(_read_text, column, name), probes
        )
    numbers = sorted({n for n in map(as_number, known) if not math.isnan(n)})
    probes = typical_numbers(position, random).round()
    if finite := list(filter(math.isfinite, numbers)):
        probes[8:] = random.choice(finite, PROBE_ROWS - 8)
    return ExportedReading(column.phrase(), partial(_read_number, column, name, numbers), probes)


def _is_double(category: str) -> bool:
    try:
        number = float(category)
    except ValueError:
        return False
    return not category.lstrip("-").isdigit() or abs(number) < 2**53


def _read_number(column: CategoryColumn, name: str, numbers: list[float], x: Value) -> Value:
    """Each category holds a range: the numbers that are spelled like it, to so many digits."""
    ranges = {(-math.inf, math.nan, 0.0)}
    with np.errstate(over="ignore"):
        for number in {*numbers, *np.array(numbers, np.float32).tolist()}:
            if own := column.code(number):
                is_fraction = math.isfinite(number) and not number.is_integer()
                last_digit = math.floor(math.log10(abs(number) or 1)) if is_fraction else 0
                reach = is_fraction * 0.5 * 10.0 ** (last_digit + 1 - column.digits)
                ranges.add((number - reach, number + reach, own))
    lows, highs, codes = map(np.array, zip(*sorted(ranges), strict=True))
    place = search(lows, x)
    is_inside = lookup(np.nextafter(highs, np.inf), place, f"{name}_ends") > x
    code = where(is_inside, lookup(codes, place, f"{name}_codes"), 0)
    code = where(is_nan(x), column.code(math.nan), code)
    if len(column.views) == 1:
        return code
    refuses_infinity = math.isinf(column.parse(math.inf)[1])
    return concatenate([code, x if refuses_infinity else where(is_infinite(x), np.nan, x)])


def _spellings(column: CategoryColumn) -> Iterator[str]:
    """Those that no format's operators would derive from the categories."""
    yield from ("true", "false")
    for category in filter(None, column.categories):
        yield category
        if not category.isascii():
            for cased in (category, category.lower(), category.upper(), category.title()):
                yield from (unicodedata.normalize(form, cased) for form in ("NFC", "NFD", "NFKC"))
        elif (number := as_number(category)).is_integer():
            yield f"{number:.1f}"


def _tables(column: CategoryColumn) -> _Tables:
    """For each of `Find`'s ways, what its keys are read as. Each goes to the loosest that suits."""

    def reading(text: str) -> str:
        return repr(column.parse(text))  # in which NaN equals NaN

    tables: _Tables = {"nothing": {}, "spaces": {}, "case": {"": column.parse("")}}
    unseen = reading(_UNSEEN)
    for text in dict.fromkeys(_spellings(column)):
        if (read := reading(text)) == unseen:
            continue
        plain = " ".join(filter(None, text.split(" ")))
        has_other_spaces = any(space in text for space in _OTHER_SPACES)
        if has_other_spaces or {reading(plain), reading(plain.replace(" ", "  "))} != {read}:
            tables["nothing"][text] = column.parse(text)
            if not has_other_spaces:  # spacing decides between two categories, so no other is safe
                tables["spaces"][plain] = (UNREADABLE,) * len(column.views)
        elif {reading(plain.translate(case)) for case in (_LOWER, _SWAPPED)} == {read}:
            tables["case"][plain.translate(_LOWER)] = column.parse(text)
        else:
            tables["spaces"].setdefault(plain, column.parse(text))
    return tables


def _read_text(column: CategoryColumn, name: str, text: Value) -> Value:
    tables = _tables(column)
    views = _read_unseen(column, text)
    for ignoring, table in reversed(tables.items()):
        if ignoring == "nothing":
            views = where(contains(text, _OTHER_SPACES), UNREADABLE, views)
        if keys := sorted(table):
            place = find(text, keys, ignoring, name)
            known = lookup(
                [table[key] for key in keys], apply("maximum", place, 0), f"{name}_codes"
            )
            views = where(place < 0, views, known)
    return views


def _read_unseen(column: CategoryColumn, text: Value) -> Value:
    """Code 0 and, for a column that has one, the position that the text spells."""
    code = constant(0, "float64")
    if isinstance(column, CodeColumn):
        return concatenate([code, scan(text, "%f")])
    if not isinstance(column, BandColumn):
        return code
    span, below, above, plus = (scan(text, format) for format in ("%u-%u", "<%u", ">%u", "%u+"))
    position = where(contains(text, _DIGITS), constant(UNREADABLE, "float64"), np.nan)
    middle = where(span[0] < span[1], (span[0] + span[1]) / 2, np.nan)
    for found in (scan(text, "%u"), middle, below - 0.5, above + 0.5, plus + 0.5):
        position = where(is_nan(found), position, found)
    return concatenate([code, position])
