"""An epoch in chunks, and the chunks of a file that is shuffled in blocks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Indices, SparseRows
from fastmlp._engine.subset import Subset

_BLOCK_BYTES, _MOST_BLOCK_ROWS, _BLOCKS_PER_CHUNK = 1 << 18, 2048, 128


class Chunk(NamedTuple):
    subset: Subset
    start: float  # its place in the epoch, as fractions of it
    length: float


def block_shuffled(subset: Subset, batch_size: int) -> Iterator[Chunk]:
    """Chunks made of runs of rows, so that a disk reads in long stretches.

    The chunks are of one size, and each has runs from all along the file. So all are alike even if
    the file is sorted, and the last one does not undo what the others have taught.
    """
    engine, X, rows = subset.engine, subset.dataset.X, subset.rows
    row_bytes = 64 if isinstance(X, SparseRows) else X.shape[1] * X.itemsize
    block_rows = min(max(_BLOCK_BYTES // row_bytes, 1), _MOST_BLOCK_ROWS)
    n_blocks, n_batches = -(-rows // block_rows), -(-rows // batch_size)
    n_chunks = min(-(-n_blocks // _BLOCKS_PER_CHUNK), n_batches)

    # Of every `n_chunks` neighbouring blocks, each chunk gets one.
    random = np.random.default_rng([engine.seed, engine.epoch])
    neighbours = np.arange(-(-n_blocks // n_chunks) * n_chunks).reshape(-1, n_chunks)
    dealt = random.permutation(random.permuted(neighbours, axis=1)).T
    blocks = dealt[dealt < n_blocks]

    waiting: Indices = np.empty(0, np.int64)
    done = taken = 0
    for index in range(1, n_chunks + 1):
        wanted = min(n_batches * index // n_chunks * batch_size, rows) - done
        # One block more than enough, since the file's last block may be short.
        count = max(-(-(wanted - len(waiting)) // block_rows) + 1, 0)
        fresh = (blocks[taken : taken + count, None] * block_rows + np.arange(block_rows)).ravel()
        taken += count
        waiting = np.concatenate([waiting, fresh[fresh < rows]])
        chosen, waiting = waiting[:wanted], waiting[wanted:]
        yield Chunk(subset.only(chosen), done / rows, wanted / rows)
        done += wanted
