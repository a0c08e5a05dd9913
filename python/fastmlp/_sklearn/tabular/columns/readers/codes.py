"""Digits that name things, such as postcodes: categories that also keep their number."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, Numbers
from fastmlp._sklearn.tabular.columns.cells import as_number
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn
from fastmlp._sklearn.tabular.columns.readers.column import MIN_ROWS_TO_STORE
from fastmlp._sklearn.tabular.columns.readers.survey import FEW_VALUES, Survey

_PADDED_OR_TOO_LONG = re.compile(r"^ *(?:0\d+|\d{16,}) *$", re.MULTILINE)
_ENDS_IN_ZERO = re.compile(r"^(\d+\.[1-9]\d*)0$", re.MULTILINE)
_MAX_CLASSES = 16
# A column of whole numbers holds codes if the jumps in the target between neighbouring values
_MIN_STANDARD_ERRORS = 6  # are this far beyond chance,
_MIN_TARGET_FRACTION = 0.03  # make up this much of the target's variance,
_MIN_EFFECT_FRACTION = 0.3  # and this much of all that the column explains.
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


def is_spelled_as_codes(survey: Survey) -> bool:
    """Whether reading this text as numbers would lose something that it says."""
    lines = survey.lines
    if "." not in lines:
        return bool(_PADDED_OR_TOO_LONG.search(lines))
    # Versions run 3.1, 3.2, ... 3.10, and unlike prices they have no 3.05.
    if re.search(r"\.0\d", lines):
        return False
    return not set(_ENDS_IN_ZERO.findall(lines)).isdisjoint(lines.split("\n"))


class CodeTest:
    """Tells whole numbers that are codes from quantities, whose neighbours have similar targets.

    It compares successive differences with the variance within values (von Neumann, 1941). All
    that it takes from the targets is this verdict, which chance alone next to never changes.
    """

    def __init__(self, y: Numbers) -> None:
        self._y = y

    @cached_property
    def _targets(self) -> Floats:
        """(targets or classes, rows), centred. Ranks stand for numbers, which may be wild."""
        rows = []
        for target in self._y.reshape(len(self._y), -1).T[:_MAX_CLASSES]:
            is_number = target.dtype.kind == "f"
            _, codes, counts = np.unique(
                target if target.dtype.kind != "O" else target.astype(str),
                return_inverse=True,
                return_counts=True,
            )
            if is_number:
                rows.append((np.cumsum(counts) - counts / 2)[codes] / len(target))
            else:
                rows += [codes == common for common in np.argsort(-counts)[:_MAX_CLASSES]]
        targets = np.array(rows, np.float64)
        return np.asarray(targets - targets.mean(axis=1, keepdims=True))

    def min_rows(self, values: Numbers) -> int | None:
        """None for a quantity. For codes, the rows that one needs in order to be stored."""
        present = np.flatnonzero(values == values)
        values = values[present]
        if values.dtype.kind == "f" and (values != np.floor(values)).any():
            return None
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) <= FEW_VALUES or counts[counts >= MIN_ROWS_TO_STORE].sum() < len(values) / 4:
            return None
        targets = self._targets[:, present]
        means = np.array([np.bincount(codes, target) for target in targets]) / counts
        variance = targets.var(axis=1).sum()
        within = ((targets - means[:, codes]) ** 2).sum() / (len(values) - len(counts))

        def differences(order: Numbers) -> tuple[float, float]:
            """Their mean square, scaled to be `within` by chance, and the variance beyond that."""
            weights = 1 / (1 / counts[order[1:]] + 1 / counts[order[:-1]])
            square = np.mean(weights * (np.diff(means[:, order]) ** 2).sum(axis=0))
            return square, (square - within) / (2 * weights.mean())

        square, jumps = differences(np.arange(len(counts)))
        _, effect = differences(np.random.default_rng(0).permutation(len(counts)))
        if (
            square <= within * (1 + _MIN_STANDARD_ERRORS * math.sqrt(3 / len(counts)))
            or jumps <= _MIN_TARGET_FRACTION * variance
            or jumps <= _MIN_EFFECT_FRACTION * effect
        ):
            return None
        # Where order matters too, the values may be amounts, and rare ones must not be stored.
        return 2 if jumps > _UNORDERED_EFFECT_FRACTION * effect else MIN_ROWS_TO_STORE
