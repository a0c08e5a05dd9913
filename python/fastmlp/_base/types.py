"""Type aliases."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Numbers = NDArray[Any]
type Indices = NDArray[np.int64]

# What callers may pass for a table: an array, nested lists, a data frame or a sparse matrix.
type TableLike = Any


class SparseRows(NamedTuple):
    """Compressed sparse rows, in the types that the core reads."""

    values: Floats
    columns: NDArray[np.int32]
    starts: Indices
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    def take(self, rows: Indices) -> SparseRows:
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return SparseRows(self.values[entries], self.columns[entries], starts, self.width)

    def dense(self) -> Floats:
        cells = np.zeros(self.shape, self.values.dtype)
        cells[np.repeat(np.arange(len(cells)), np.diff(self.starts)), self.columns] = self.values
        return cells

    def copy(self) -> SparseRows:
        return SparseRows(self.values.copy(), self.columns.copy(), self.starts.copy(), self.width)


type Inputs = Numbers | SparseRows
# The labels of a data frame's columns.
type Names = tuple[str | int, ...]
