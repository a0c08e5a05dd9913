"""What every reading of a column has in common."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._sklearn.tabular.columns.raw import RawColumn

# A model stores no number, and no piece of text, that fewer rows than this hold.
MIN_ROWS_TO_STORE = 5
# The distinct cells from which a vectorised call repays its overhead.
MANY_CELLS = 100


@dataclass(eq=False)
class Column:
    """A column's reading, fixed at fit. It turns a cell into one number for each of its `views`.

    A missing cell gives NaN, and one that does not fit the reading gives `UNREADABLE`.
    The fields are all that a file stores of it.
    """

    name: str
    _: KW_ONLY
    unused: str = ""  # the reason, if no feature comes from the column

    reader: ClassVar[str]  # the class's name in a file
    kind: ClassVar[str]

    @property
    def views(self) -> tuple[str, ...]:
        return ("value",)

    @property
    def reading(self) -> str:
        """A short phrase for people."""
        return f"unused: {self.unused}" if self.unused else self.phrase()

    def phrase(self) -> str:
        raise NotImplementedError

    def expected(self) -> str:
        """Completes "the column must hold"."""
        return self.phrase()

    def parse(self, cell: Any) -> Sequence[float]:
        raise NotImplementedError

    def parse_all(self, cells: list[Any]) -> Floats:
        """(cells, views). A subclass may do it faster, with the same result."""
        numbers = np.fromiter(chain.from_iterable(map(self.parse, cells)), np.float64)
        return numbers.reshape(len(cells), len(self.views))

    def read(self, raw: RawColumn) -> Floats:
        """(rows, views). Each distinct cell is parsed once."""
        cells, codes = raw.distinct(self.name)
        return self.parse_all(cells).take(codes, axis=0)

    def refuse_unreadable(
        self, numbers: Floats, raw: RawColumn, rows: Sequence[int] | None = None
    ) -> None:
        """`numbers` were read from `rows` of `raw`, or from all of it."""
        if np.count_nonzero(unreadable := np.isinf(numbers)):
            row = int(np.argmax(unreadable.any(axis=1)))
            row = row if rows is None else rows[row]
            raise ValueError(
                f"column {self.name!r} must hold {self.expected()}, got {raw.cell(row)!r:.60} "
                f"at row {row}"
            )

    def describe(self) -> dict[str, Any]:
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"reader": self.reader, "kind": self.kind} | stored
