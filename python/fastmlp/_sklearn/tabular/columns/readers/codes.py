"""Digits that name things, such as postcodes: categories that also keep their number."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._base.types import Numbers
from fastmlp._sklearn.tabular.columns.cells import as_number
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn, learn_categories
from fastmlp._sklearn.tabular.columns.readers.column import MIN_ROWS_TO_STORE
from fastmlp._sklearn.tabular.columns.readers.survey import FEW_VALUES, Survey
from fastmlp._sklearn.tabular.columns.readers.targets import Targets

_PADDED_OR_TOO_LONG = re.compile(r"^ *(?:0\d+|\d{16,}) *$", re.MULTILINE)
_ENDS_IN_ZERO = re.compile(r"^(\d+\.[1-9]\d*)0$", re.MULTILINE)
# A column of whole numbers holds codes if the jumps in the target between neighbouring values
_MIN_STANDARD_ERRORS = 3.5  # are this far beyond chance,
_MIN_TARGET_FRACTION = 0.05  # make up this much of the target's variance,
_MIN_EFFECT_FRACTION = 0.5  # and this much of all that the column explains.
_UNORDERED_EFFECT_FRACTION = 0.8  # from which the order of the values tells next to nothing


@dataclass(eq=False)
class CodeColumn(CategoryColumn):
    """The number places a code that was rare or absent at fit among its neighbours."""

    reader = "codes"

    @property
    def views(self) -> tuple[str, ...]:
        return "value", "position"

    def phrase(self) -> str:
        return f"{len(self.categories):,} codes"

    def parse(self, cell: Any) -> tuple[float, ...]:
        position = as_number(cell)
        return self.code(cell), math.nan if math.isinf(position) else position


@dataclass(eq=False)
class SpikyNumberColumn(CodeColumn):
    """Whole numbers whose order matters, and whose frequent values also have their own effects."""

    reader, kind = "spiky numbers", "number"

    def phrase(self) -> str:
        return f"numbers, {len(self.categories):,} of them also as codes"

    def expected(self) -> str:
        return "finite numbers or missing values"

    def parse(self, cell: Any) -> tuple[float, ...]:
        return self.code(cell), as_number(cell)


def learn_codes(survey: Survey, are_unordered: bool) -> CodeColumn:
    if are_unordered:
        return CodeColumn(**learn_categories(survey))
    return SpikyNumberColumn(**learn_categories(survey, MIN_ROWS_TO_STORE))


def is_spelled_as_codes(survey: Survey) -> bool:
    """Whether reading this text as numbers would lose something that it says."""
    lines = survey.lines
    if not re.search(r"\.\d", lines):
        return bool(_PADDED_OR_TOO_LONG.search(lines))
    # Versions run 3.1, 3.2, ... 3.10, and unlike prices they have no 3.05.
    if re.search(r"\.0\d", lines):
        return False
    return not set(_ENDS_IN_ZERO.findall(lines)).isdisjoint(lines.split("\n"))


def judge_order(values: Numbers, targets: Targets) -> bool | None:
    """None for a quantity. For codes, whether they are as good as unordered.

    Neighbouring values of a quantity have similar targets. So this compares their successive
    differences (von Neumann, 1941) with noise, and with the differences between any two values.
    """
    present = np.flatnonzero(values == values)
    values = values[present]
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        return None
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    frequent_rows = counts[counts >= MIN_ROWS_TO_STORE].sum()
    if np.count_nonzero(counts > 1) <= FEW_VALUES or frequent_rows < len(values) / 4:
        return None
    centred = targets.centred[:, present]
    means = np.array([np.bincount(codes, target) for target in centred]) / counts
    variance = centred.var(axis=1).sum()
    squares = np.bincount(codes, ((centred - means[:, codes]) ** 2).sum(axis=0))
    noise = squares / np.maximum(counts - 1, 1) / counts  # the variance of each mean
    repeated = np.flatnonzero(counts > 1)

    # A few frequent values, such as a 0 or a 999 among amounts, must not carry the verdict.
    capped = np.minimum(counts, max(np.median(counts), MIN_ROWS_TO_STORE))

    def variance_between(order: Numbers) -> tuple[float, float]:
        """Of successive values' effects, beyond what noise gives; and its standard error."""
        weights = 1 / (1 / capped[order[1:]] + 1 / capped[order[:-1]])
        excess = (np.diff(means[:, order]) ** 2).sum(axis=0) - noise[order[1:]] - noise[order[:-1]]
        terms = weights * excess / (2 * weights.sum())
        return terms.sum(), math.sqrt(1.5 * len(terms) * terms.var())

    jumps, error = variance_between(repeated)
    effect, _ = variance_between(np.random.default_rng(0).permutation(repeated))
    if jumps <= max(
        _MIN_STANDARD_ERRORS * error,
        _MIN_TARGET_FRACTION * variance,
        _MIN_EFFECT_FRACTION * effect,
    ):
        return None
    return bool(jumps > _UNORDERED_EFFECT_FRACTION * effect)
