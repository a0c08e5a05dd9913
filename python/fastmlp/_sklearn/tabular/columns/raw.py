"""A table's columns as they came, before any reading is applied."""

import datetime
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Indices, Numbers
from fastmlp._sklearn.tabular.columns.cells import is_collection, is_null


class RawColumn(NamedTuple):
    values: Numbers  # numbers, datetime64 or objects; or numbers with a row for each vector
    is_declared_category: bool = False
    codes: Indices | None = None  # if set, `values` are distinct, and these pick each row's
    zone: datetime.tzinfo | str | None = None  # if set, `values` are datetime64 in UTC
    is_duration: bool = False  # if so, `values` are seconds

    def cells(self) -> list[Any]:
        values = self.values
        cells: list[Any] = list(values) if values.dtype.kind == "M" else values.tolist()
        return cells

    def labels(self) -> list[str]:
        texts = list(map(self._label, self.cells()))
        return texts if self.codes is None else [texts[code] for code in self.codes]

    def _label(self, cell: Any) -> str:
        if is_collection(cell):
            return "[…]"
        if is_null(cell):
            return "missing"
        if isinstance(cell, np.datetime64):
            return str(np.datetime_as_string(cell, "auto")) + " UTC" * bool(self.zone)
        return f"{cell:.6g}" + " s" * self.is_duration if isinstance(cell, float) else str(cell)

    def only(self, rows: Indices) -> RawColumn:
        if self.codes is None:
            return self._replace(values=self.values[rows])
        codes = self.codes[rows] % len(self.values)
        is_held = np.bincount(codes, minlength=len(self.values)) > 0
        return self._replace(values=self.values[is_held], codes=(np.cumsum(is_held) - 1)[codes])

    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        """The distinct cells, and the position among them of each row's."""
        cells = self.cells()
        if self.codes is not None:
            return cells, self.codes
        positions: dict[Any, int] = defaultdict(count().__next__)
        try:
            codes = np.fromiter(map(positions.__getitem__, cells), np.int64, len(cells))
        except TypeError as error:
            raise TypeError(
                f"column {name!r}: each cell's argument must be a string, a number, a date or a "
                f"vector of numbers ({error})"
            ) from None
        return list(positions), codes

    def cell(self, row: int) -> Any:
        position = row if self.codes is None else self.codes[row]
        return self._replace(values=self.values[[position]]).cells()[0]


class RawTable(NamedTuple):
    rows: int
    width: int
    names: list[Any] | None
    column: Callable[[int], RawColumn]  # converts one when it is asked for
