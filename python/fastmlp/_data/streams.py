"""Where an epoch's examples come from: arrays, blocks of a memory-mapped file, or a stream."""

import mmap
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Indices, SparseRows
from fastmlp._data.dataset import Examples

_MOST_COPIED_BYTES = 128 << 20


class Chunk(NamedTuple):
    examples: Examples
    start: float  # its place in the epoch, as shares of it
    length: float


Chunks = Generator[Chunk, None, None]


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def ready_to_shuffle(X: Any) -> Any:
    """In column-major order, each cell of a shuffled row is a trip to memory, so copy if cheap."""
    is_small = type(X) is np.ndarray and X.nbytes <= _MOST_COPIED_BYTES and not is_mapped(X)
    return np.ascontiguousarray(X) if is_small and X.strides[0] < X.strides[1] else X


def split_off(
    examples: Examples, fraction: float, rounding: Callable[[float], int] = round
) -> tuple[Examples, Examples]:
    """Holds out a share of the rows, and of each class. The network's seed decides which."""
    rows = examples.rows
    count = max(1, rounding(fraction * rows))
    if count >= rows:
        raise ValueError(
            f"holding out {fraction} for validation leaves none of {rows} rows to train on"
        )
    order = np.random.default_rng(examples.model.seed).permutation(rows)
    with np.errstate(invalid="ignore"):  # a label that is not finite is reported later
        classes = examples.classes()
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    held = np.zeros(rows, bool)
    held[order[((np.arange(count) + 0.5) * rows / count).astype(np.int64)]] = True
    return examples.only(np.flatnonzero(~held)), examples.only(np.flatnonzero(held))


def block_shuffled(examples: Examples, batch_size: int) -> Chunks:
    """Chunks made of randomly chosen runs of rows, so that a disk reads in long stretches."""
    block_bytes, blocks_per_chunk = 1 << 18, 128
    model, X, rows = examples.model, examples.X, examples.rows
    row_bytes = 64 if isinstance(X, SparseRows) else X.shape[1] * X.itemsize
    block_rows = min(max(block_bytes // row_bytes, 1), 2048)
    chunk_rows = -(-block_rows * blocks_per_chunk // batch_size) * batch_size
    blocks = np.random.default_rng([model.seed, model.epoch]).permutation(-(-rows // block_rows))
    waiting: Indices = np.empty(0, np.int64)
    done = taken = 0
    while done < rows:
        # One block more than enough, since the file's last block may be short.
        count = max(-(-(chunk_rows - len(waiting)) // block_rows) + 1, 0)
        fresh = (blocks[taken : taken + count, None] * block_rows + np.arange(block_rows)).ravel()
        taken += count
        waiting = np.concatenate([waiting, fresh[fresh < rows]])
        chosen, waiting = waiting[:chunk_rows], waiting[chunk_rows:]
        subset = chosen if examples.subset is None else examples.subset[chosen]
        yield Chunk(examples.only(subset), done / rows, len(chosen) / rows)
        done += len(chosen)


class Stream:
    """Chunks of (X, y) or (X, y, sample_weight). The next is fetched while one is trained on."""

    def __init__(
        self,
        source: Iterable[Any] | Callable[[], Iterable[Any]],
        epochs: int,
        prepare: Callable[[tuple[Any, ...], str], Examples],
    ) -> None:
        is_table = hasattr(source, "shape") or isinstance(source, str | bytes)
        if is_table or not (isinstance(source, Iterable) or callable(source)):
            raise TypeError("fit needs y, unless X is a source of (X, y) chunks")
        if isinstance(source, Iterator) and epochs > 1:
            raise ValueError(
                f"X can be read only once, but epochs={epochs}. Pass a list, a function that "
                "returns a fresh iterator, or an object with __iter__"
            )
        self._source, self._prepare = source, prepare
        self._rows: int | None = None  # known after one epoch

    def _read(self) -> Iterator[Examples]:
        source = self._source
        for index, parts in enumerate(source if isinstance(source, Iterable) else source()):
            if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
                raise TypeError(
                    f"fit needs y, or chunks that are (X, y) or (X, y, sample_weight): chunk "
                    f"{index} is {type(parts).__name__} {parts!r:.60}"
                )
            examples = self._prepare(tuple(parts), f"chunk {index}'s ")
            # A source may refill the same arrays for its next chunk while these are trained on.
            if examples.rows:
                yield examples if isinstance(source, list | tuple) else examples.copied()

    def chunks(self) -> Chunks:
        from concurrent.futures import ThreadPoolExecutor

        done, reader, fetcher = 0, self._read(), ThreadPoolExecutor(1)
        try:
            coming = fetcher.submit(next, reader, None)
            while (examples := coming.result()) is not None:
                coming = fetcher.submit(next, reader, None)
                if self._rows is None:
                    yield Chunk(examples, 0.5, 0.0)
                else:
                    yield Chunk(examples, min(done / self._rows, 1), examples.rows / self._rows)
                done += examples.rows
        finally:
            fetcher.shutdown(wait=False, cancel_futures=True)
        if done == 0:
            raise ValueError("X gave no rows: a source of chunks must start again at each epoch")
        self._rows = done
