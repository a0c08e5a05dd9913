"""A caller's source of chunks, which is read on the caller's thread."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._data.chunks import Chunk
from fastmlp._engine.subset import Dataset, Objective, Subset

Parts = tuple[Any, ...]  # (X, y) or (X, y, sample_weight)


class Stream:
    def __init__(
        self,
        source: Iterable[Any] | Callable[[], Iterable[Any]],
        epochs: int,
        read: Callable[[Parts, str], Subset],
    ) -> None:
        is_table = hasattr(source, "shape") or isinstance(source, str | bytes)
        if is_table or not (isinstance(source, Iterable) or callable(source)):
            raise TypeError("fit needs y, unless X is a source of (X, y) chunks")
        if isinstance(source, Iterator) and epochs > 1:
            raise ValueError(
                f"X can be read only once, but epochs={epochs}. Pass a list, a function that "
                "returns a fresh iterator, or an object with __iter__"
            )
        self._source, self._read = source, read
        self._first: list[Subset] = []
        self._opened: Iterator[Subset] | None = None  # the chunks after `_first`
        self.is_in_memory = isinstance(source, list | tuple)
        self.rows: int | None = None  # known after one epoch

    def open(self) -> None:
        """Reads the first epoch's first chunk, which names the columns."""
        self._opened = self._subsets()
        self._first = list(islice(self._opened, 1))

    def preview(self) -> Iterator[Subset]:
        """All chunks before any training or, if they can be read only once, the first."""
        return iter(self._first) if isinstance(self._source, Iterator) else self._epoch()

    def change_objective(self, objective: Objective) -> None:
        """For what has been read already."""
        self._first = [subset.but(objective=objective) for subset in self._first]

    def _epoch(self) -> Iterator[Subset]:
        subsets = chain(iter(self._first), self._opened or self._subsets())
        self._first, self._opened = [], None
        return subsets

    def _subsets(self) -> Iterator[Subset]:
        source = self._source
        for index, parts in enumerate(source if isinstance(source, Iterable) else source()):
            if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
                raise TypeError(
                    f"fit needs y, or chunks that are (X, y) or (X, y, sample_weight): chunk "
                    f"{index} is {type(parts).__name__} {parts!r:.60}"
                )
            subset = self._read(tuple(parts), f"chunk {index}'s ")
            if subset.rows:
                yield subset if self.is_in_memory else _copied(subset)

    def chunks(self) -> Iterator[Chunk]:
        done, mixing = 0, _MixingCheck()
        for subset in self._epoch():
            if self.rows is None:
                mixing.add(subset)
                yield Chunk(subset, 0.5, 0.0)
            else:
                yield Chunk(subset, min(done / self.rows, 1), subset.rows / self.rows)
            done += subset.rows
        if done == 0:
            raise ValueError("X gave no rows: a source of chunks must start again at each epoch")
        self.rows = done
        if mixing.finding:
            warnings.warn(mixing.finding, RuntimeWarning, stacklevel=2)


def _copied(subset: Subset) -> Subset:
    """A source may refill the same arrays for its next chunk while these are trained on."""
    data, weights = subset.dataset, subset.weights
    return subset.but(
        dataset=Dataset(data.X.copy(), data.y.copy(), data.label),
        weights=None if weights is None else weights.copy(),
    )


class _MixingCheck:
    """Compares each chunk's targets with those of the chunks before it."""

    _LEAST_ROWS, _MOST_ROWS = 30, 2000
    # A difference counts if it is this many standard deviations, and this many standard errors.
    _LARGE, _SIGNIFICANT = 0.5, 7

    def __init__(self) -> None:
        self.finding: str | None = None
        self._rows = 0
        self._sums: Any = 0.0

    def add(self, subset: Subset) -> None:
        if self.finding:
            return
        with np.errstate(all="ignore"):  # the core reports a cell that is not finite
            rows, sums = self._measure(subset)
            if np.shape(self._sums) not in ((), sums.shape):
                return
            if min(rows, self._rows) >= self._LEAST_ROWS and self._stands_out(rows, sums):
                self.finding = (
                    f"{subset.dataset.label}targets are unlike those of the chunks before it, as "
                    "if the source were sorted. Rows are shuffled only within a chunk, so the "
                    "network will lean towards the last chunks: mix the rows across chunks"
                )
            self._rows, self._sums = self._rows + rows, self._sums + sums

    def _measure(self, subset: Subset) -> tuple[int, Floats]:
        """A sample's rows, and for each target or class its sum and its sum of squares."""
        y = subset.targets()
        if len(y) > self._MOST_ROWS:
            y = y[np.random.default_rng(self._rows).integers(len(y), size=self._MOST_ROWS)]
        if subset.has_labels:
            classes = subset.engine.architecture.outputs
            counts = np.bincount(y[:, 0].astype(np.int64).clip(0, classes - 1), minlength=classes)
            return len(y), np.array([counts, counts], np.float64)
        y = y.astype(np.float64)
        return len(y), np.array([y.sum(axis=0), (y * y).sum(axis=0)])

    def _stands_out(self, rows: int, sums: Floats) -> bool:
        def variance(count: int, sums: Floats) -> Any:
            return sums[1] / count - (sums[0] / count) ** 2

        overall = variance(rows + self._rows, sums + self._sums)
        gap = (sums[0] / rows - self._sums[0] / self._rows) ** 2
        noise = np.maximum(variance(rows, sums), overall) / rows + overall / self._rows
        least = np.maximum(self._LARGE**2 * overall, self._SIGNIFICANT**2 * noise)
        return bool(np.any(gap > least + 1e-12 * sums[1] / rows))  # beyond rounding
