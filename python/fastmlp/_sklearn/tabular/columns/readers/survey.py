"""A column's distinct cells at fit, on which readings are tried."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.columns.cells import as_lines, is_missing
from fastmlp._sklearn.tabular.columns.readers.column import Column

FEW_VALUES = 20  # up to this many distinct texts may pass for categories, whatever they look like
MAX_STRAY_FRACTION = 0.2  # of the distinct cells, for a reading still to be the likely one
_SAMPLE_SIZE = 100


class Trial[AnyColumn: Column](NamedTuple):
    column: AnyColumn
    numbers: Floats  # (distinct cells, views)

    @property
    def strays(self) -> Indices:
        """The positions of the cells that it could not read."""
        return np.flatnonzero(np.isinf(self.numbers[:, 0]))


class Survey:
    def __init__(self, name: str, cells: list[Any], codes: Indices) -> None:
        self.name, self.cells, self.codes = name, cells, codes
        self.counts = np.bincount(codes, minlength=len(cells))

    @cached_property
    def sample(self) -> list[Any]:
        """Some of the cells that are not missing, from all over the column."""
        step = max(len(self.cells) // _SAMPLE_SIZE, 1)
        spaced = (cell for start in range(step) for cell in self.cells[start::step])
        return list(islice((cell for cell in spaced if not is_missing(cell)), 2 * _SAMPLE_SIZE))

    @cached_property
    def texts(self) -> list[str]:
        """The sample's text."""
        return [cell.strip() for cell in self.sample if isinstance(cell, str)]

    @cached_property
    def lines(self) -> str:
        """All of the column's text."""
        return as_lines(self.cells)

    @property
    def has_few_values(self) -> bool:
        return len(self.sample) <= FEW_VALUES

    def read[Candidate: Column](self, column: Candidate) -> Trial[Candidate]:
        return Trial(column, column.parse_all(self.cells))

    def best[Candidate: Column](self, candidates: Iterable[Candidate]) -> list[Trial[Candidate]]:
        """Those that read the most of the whole column. The sample only rules some out early."""
        strays = {c: np.isinf(c.parse_all(self.sample)[:, 0]).mean() for c in candidates}
        fewest = min(MAX_STRAY_FRACTION, *strays.values())
        trials = [self.read(column) for column, fraction in strays.items() if fraction <= fewest]
        return [t for t in trials if len(t.strays) == min(len(other.strays) for other in trials)]

    def refusal(self, cause: str, example: Any, remedy: str) -> ValueError:
        return ValueError(
            f"column {self.name!r} holds {cause}, such as {example!r:.60}. {remedy}, or list the "
            "column in categorical_features"
        )
