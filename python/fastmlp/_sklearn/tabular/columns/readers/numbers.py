"""Numbers, plain or as text with one unit and one notation."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastmlp._base.arguments import choice
from fastmlp._base.types import Floats
from fastmlp._sklearn.tabular.columns.cells import UNREADABLE, as_lines, as_number, is_missing
from fastmlp._sklearn.tabular.columns.raw import RawColumn
from fastmlp._sklearn.tabular.columns.readers.column import MANY_CELLS, Column
from fastmlp._sklearn.tabular.columns.readers.quantities import (
    Quantity,
    beyond,
    is_currency,
    number_pattern,
    split_quantity,
    to_python_notation,
    unit_key,
)
from fastmlp._sklearn.tabular.columns.readers.survey import MAX_STRAY_FRACTION, Survey, Trial

_MAX_MIXED_UNITS = 6  # more endings than this are parts of names, as in "5 Elm" and "7 Oak"
_CODE = re.compile(r"\d+(?:[A-Z]{1,3}\d?|[a-f])")  # such as a seat, "14C"
_WHOLE_NUMBER = re.compile(r"^[^\d\n]*[1-9]\d*[^\d.,\n]*$", re.MULTILINE)


@dataclass(eq=False)
class NumberColumn(Column):
    unit: str = ""
    decimal: str = ""  # "." or ",", if text at fit settled it; the other then groups thousands
    has_bounds: bool = False  # such as "<0.5", for a measurement below its limit

    reader = kind = "number"

    def __post_init__(self) -> None:
        choice("a column's decimal mark", self.decimal, ("", ".", ","))
        self.is_plain = not (self.unit or self.decimal or self.has_bounds)
        self._unit_key, self._notation = unit_key(self.unit), to_python_notation(self.decimal)
        self._digits = re.compile(number_pattern(self.decimal))

    def phrase(self) -> str:
        unit = f" in {self.unit}" if self.unit else ""
        return f"numbers{unit}{' with a decimal comma' if self.decimal == ',' else ''}"

    def expected(self) -> str:
        return f"finite {self.phrase()} or missing values"

    def parse(self, cell: Any) -> tuple[float]:
        if type(cell) is float:
            return (cell,)
        if self.is_plain or not isinstance(cell, str):
            return (as_number(cell),)
        if (quantity := split_quantity(cell)) is None:
            return (math.nan if is_missing(cell) else UNREADABLE,)
        return (self._value(quantity),)

    def _value(self, quantity: Quantity) -> float:
        bound, is_negative, digits, unit = quantity
        has_other_unit = unit and unit != self.unit and unit_key(unit) != self._unit_key
        if has_other_unit or (bound and not self.has_bounds) or not self._digits.fullmatch(digits):
            return UNREADABLE
        number = float(digits.translate(self._notation)) * (-1 if is_negative else 1)
        return beyond(number, bound) if bound else number

    @cached_property
    def _usual_line(self) -> re.Pattern[str]:
        """Matches every line, and captures its number if it is spelled in the commonest way."""
        if self.is_plain:
            return re.compile(r"^(?:(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)$)?.*", re.MULTILINE)
        unit, number = re.escape(self.unit), f"(-?{self._digits.pattern})"
        before = f"(?:{unit} ?(?!.*{unit}))?" if is_currency(self.unit) else ""
        return re.compile(rf"^(?:{before}{number}(?: ?{unit})?$)?.*", re.MULTILINE)

    def parse_all(self, cells: list[Any]) -> Floats:
        if len(cells) < MANY_CELLS:
            return super().parse_all(cells)
        found = "\n".join(self._usual_line.findall(as_lines(cells))).translate(self._notation)
        pairs = zip(found.split("\n"), cells, strict=True)
        numbers = [float(digits) if digits else self.parse(cell)[0] for digits, cell in pairs]
        return np.array(numbers)[:, None]

    def read(self, raw: RawColumn) -> Floats:
        is_parsed = raw.values.dtype.kind in "fiub" and raw.values.ndim == 1
        return raw.values[:, None] if is_parsed else super().read(raw)


def try_plain_numbers(survey: Survey) -> Trial[NumberColumn] | None:
    return next(iter(survey.best([NumberColumn(survey.name)])), None)


def try_quantities(survey: Survey) -> Trial[NumberColumn] | None:
    """Numbers with a unit, separators or bounds."""
    units = Counter(q.unit for q in map(split_quantity, survey.texts) if q)
    if not units or (survey.has_few_values and _are_codes(survey.texts)):
        return None
    unit = max(units, key=lambda unit: (bool(unit), units[unit], unit))
    has_bounds = any(bound in survey.lines for bound in "<>≤≥")
    # A bare 900 beside "1.2k" is not in thousands.
    if unit and _without_unit(survey) is not None:
        return None
    marks = [".", ","] if "." in survey.lines or "," in survey.lines else [""]
    trials = survey.best(NumberColumn(survey.name, unit, mark, has_bounds) for mark in marks)
    if len(trials) == 2 and not len(trials[0].strays):
        return _settle_decimal_mark(survey, *trials)
    return trials[0] if trials else None


def _without_unit(survey: Survey) -> str | None:
    bare = re.search(r"^[-+ ]*[0.,]*[1-9][\d., ]*$", survey.lines, re.MULTILINE)
    return bare[0] if bare else None


def _settle_decimal_mark(
    survey: Survey, point: Trial[NumberColumn], comma: Trial[NumberColumn]
) -> Trial[NumberColumn]:
    """For a column in which every separator is followed by just three digits."""
    unit = point.column.unit
    example = re.search(r"^.*\d([.,])\d.*", survey.lines, re.MULTILINE)
    has_whole_numbers = _WHOLE_NUMBER.search(survey.lines)
    # Money that also comes in whole amounts is not counted in thousandths.
    if example and has_whole_numbers and is_currency(unit):
        return point if example[1] == "," else comma
    if not example or (example[1] == "." and (survey.has_few_values or not has_whole_numbers)):
        return Trial(replace(point.column, decimal=""), point.numbers)
    if unit in ("$", "£", "USD", "GBP"):
        return point
    raise survey.refusal(
        f"numbers with a {'comma' if example[1] == ',' else 'point'}, which may mark decimals or "
        "thousands",
        example[0],
        "Convert them to plain numbers, as by reading the file with decimal= or thousands=",
    )


def _are_codes(texts: list[str]) -> bool:
    named = [text for text in texts if not text.isdigit()]
    return bool(named) and all(map(_CODE.fullmatch, named))


def refuse_mixed_quantities(survey: Survey, strays: list[Any]) -> None:
    """`strays` are cells that the best reading left over, which the sample may lack."""
    texts = survey.texts + [cell.strip() for cell in strays if isinstance(cell, str)]
    quantities = {text: quantity for text in texts if (quantity := split_quantity(text))}
    if len(quantities) <= (1 - MAX_STRAY_FRACTION) * len(set(texts)) or _are_codes(texts):
        return
    # Zero is the same in any unit.
    examples = {
        unit_key(q.unit): text for text, q in quantities.items() if q.unit or q.digits.strip("0.,")
    }
    if (bare := _without_unit(survey)) is not None:
        examples.setdefault("", bare)
    names = [q.unit for q in quantities.values() if not is_currency(q.unit)]
    are_units = len(set(map(unit_key, names))) <= _MAX_MIXED_UNITS and " " not in "".join(names)
    if len(examples) > 1 and are_units:
        raise survey.refusal(
            "numbers in mixed units", list(examples.values())[:2], "Convert them to one unit"
        )
    notations = [re.compile(number_pattern(mark)) for mark in ".,"]
    readable_in = {
        tuple(bool(notation.fullmatch(q.digits)) for notation in notations): text
        for text, q in quantities.items()
    }
    if len(examples) == 1 and {(True, False), (False, True)} <= readable_in.keys():
        raise survey.refusal(
            "numbers with a decimal point and others with a decimal comma",
            [readable_in[True, False], readable_in[False, True]],
            "Write them in one way",
        )
