"""Vectors of one length, such as embeddings. Each component is a number of its own."""

import math
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._base.arguments import integer
from fastmlp._base.types import Floats
from fastmlp._sklearn.tabular.columns.cells import UNREADABLE, is_collection, is_missing
from fastmlp._sklearn.tabular.columns.raw import RawColumn
from fastmlp._sklearn.tabular.columns.readers.column import Column
from fastmlp._sklearn.tabular.columns.readers.survey import Survey, Trial

_MAX_LENGTH = 65_536
_BRACKETED = re.compile(r"\s*\[([^\[\]]*)\]\s*")  # as a list or an array is written to a CSV file


def as_vector(cell: Any) -> Floats | None:
    if isinstance(cell, str) and (found := _BRACKETED.fullmatch(cell)):
        cell = re.split(r"\s*,\s+|,\s*|\s+", found[1].strip())
    elif not is_collection(cell) or isinstance(cell, Mapping | Set):
        return None
    try:
        vector = np.asarray(cell, np.float64)
    except ValueError, TypeError:
        return None
    return vector if vector.ndim == 1 else None


@dataclass(eq=False)
class VectorColumn(Column):
    length: int

    reader = kind = "vector"

    def __post_init__(self) -> None:
        integer(f"the length of the vectors in column {self.name!r}", self.length, 1, _MAX_LENGTH)

    @property
    def views(self) -> tuple[str, ...]:
        return tuple(f"component {i}" for i in range(self.length))

    def phrase(self) -> str:
        return f"vectors of {self.length} numbers"

    def _vector(self, cell: Any) -> Floats:
        vector = as_vector(cell)
        if vector is not None and len(vector) == self.length:
            return vector
        is_empty = is_missing(cell) or (vector is not None and len(vector) == 0)
        return np.full(self.length, math.nan if is_empty else UNREADABLE)

    def parse(self, cell: Any) -> list[float]:
        numbers: list[float] = self._vector(cell).tolist()
        return numbers

    def parse_all(self, cells: list[Any]) -> Floats:
        return np.array([self._vector(cell) for cell in cells]).reshape(len(cells), self.length)

    def read(self, raw: RawColumn) -> Floats:
        if raw.values.dtype.kind in "fiub" and raw.values.shape[1:] == (self.length,):
            return raw.values
        return self.parse_all(raw.cells()) if raw.codes is None else super().read(raw)


def held_vectors(name: str, raw: RawColumn) -> VectorColumn | None:
    """For a column of lists or arrays."""
    if raw.values.ndim > 1:
        return VectorColumn(name, raw.values.shape[1])
    if raw.values.dtype.kind != "O":
        return None
    present = (
        cell
        for cell in raw.values
        if not is_missing(cell) and (not is_collection(cell) or len(cell))
    )
    first = next(present, None)
    vector = None if isinstance(first, str | tuple) else as_vector(first)
    return None if vector is None else VectorColumn(name, len(vector))


def try_vectors(survey: Survey) -> Trial[VectorColumn] | None:
    """For tuples and text, which are categories if they are few or differ in length."""
    vector = None if survey.has_few_values else as_vector(survey.sample[0])
    if vector is None or len(vector) < 2:
        return None
    trials = survey.best([VectorColumn(survey.name, len(vector))])
    return next((trial for trial in trials if not len(trial.strays)), None)
