"""The rows that a student learns from: real ones, and many more that are made up from them.

Made-up rows show the teachers between the real ones (Bucilă, Caruana and Niculescu-Mizil, 2006).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.ensemble.context import FitContext

_MADE_UP_ROWS = (25_000, 45_000)  # the limits on 4 for each real row
_MADE_UP_CELLS = (4_000_000, 20_000_000)  # the limits on 8 for each cell of the table
_MIX = 0.15  # the mean fraction of a made-up row's cells that move towards a second row's
_MOST_REPEATS, _REAL_PER_MADE_UP = 4, 0.6  # real rows are repeated, so that their targets count
_MANY_BINS = 20  # from which a number may take any value between two rows'
_BLOCK_CELLS = 200_000  # at once, which keeps the work space small


class Lesson(NamedTuple):
    X: Floats
    outputs: Floats  # the teachers'
    real: Indices  # the context's rows with which X begins


def lesson_rows(context: FitContext, rows: int) -> tuple[int, int]:
    """How many real and how many made-up rows the teachers have to label."""
    cells = np.clip(8 * context.X.size, *_MADE_UP_CELLS)
    most = min(100 * rows, max(cells // (context.X.shape[1] + context.task.outputs), 1000))
    return rows, int(min(np.clip(4 * rows, *_MADE_UP_ROWS) * max(context.effort, 1), most))


def prepare_lesson(context: FitContext, teach: Callable[[Floats], Floats], rows: Indices) -> Lesson:
    count, made_up = lesson_rows(context, len(rows))
    repeats = min(max(round(_REAL_PER_MADE_UP * made_up / count), 1), _MOST_REPEATS)
    real = np.tile(rows, repeats)
    X = np.empty((len(real) + made_up, context.X.shape[1]), np.float32)
    X[: len(real)] = context.X[real]
    for block in _blocks(X[len(real) :]):
        block[:] = _made_up(context, rows, len(block))
    outputs = np.concatenate([teach(block) for block in _blocks(X[len(real) - count :])])
    return Lesson(X, np.concatenate([*[outputs[:count]] * (repeats - 1), outputs]), real)


def _blocks(X: Floats) -> list[Floats]:
    return np.array_split(X, min(X.size // _BLOCK_CELLS + 1, len(X)))


def _made_up(context: FitContext, rows: Indices, count: int) -> Floats:
    weights, random = context.task.weights[rows], context.random
    first, second = context.X[random.choice(rows, (2, count), p=weights / weights.sum())]
    moves = random.random(first.shape, np.float32) < random.uniform(0, 2 * _MIX, (count, 1))
    is_continuous = np.greater(context.basis.sizes, _MANY_BINS) & (first >= 0) & (second >= 0)
    between = first + random.random(first.shape, np.float32) * (second - first)
    return np.asarray(np.where(moves, np.where(is_continuous, between, second), first))
