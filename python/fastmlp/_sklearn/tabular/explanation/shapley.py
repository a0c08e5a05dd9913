"""Shapley values of groups of features, against a background of rows.

A group's value is what the output gains, on average over all orders, when its features change from
a background row's to the explained row's (Štrumbelj and Kononenko, 2010; Lundberg and Lee, 2017).
"""

import math
from collections.abc import Callable

import numpy as np

from fastmlp._base.types import Floats, Indices

Model = Callable[[Floats], Floats]  # (rows, features) -> (rows, outputs)

_CELLS_AT_ONCE = 2**21


def shapley_values(
    model: Model, X: Floats, background: Floats, groups: Indices, evaluations: int
) -> Floats:
    """(rows, groups, outputs). For each row they add up to its output less the background's mean.

    `groups` numbers each feature's group from 0. The values are exact if that takes no more than
    `evaluations` of the model for each row. They never depend on the other rows of X.
    """
    count = int(groups.max()) + 1
    if count < 31 and len(background) << count <= evaluations:
        explain: Callable[[Floats], Floats] = _AllCoalitions(model, background, groups)
    else:
        pairs = max(evaluations // (2 * count * len(background)), 1)
        explain = _SampledOrders(model, background, groups, pairs)
    values = np.empty((len(X), count, model(background[:1]).shape[1]))
    for row, x in enumerate(X):
        values[row] = explain(x)
    return values


def _in_blocks(model: Model, count: int, width: int, rows: Callable[[slice], Floats]) -> Floats:
    length = max(_CELLS_AT_ONCE // width, 1)
    blocks = [model(rows(slice(start, start + length))) for start in range(0, count, length)]
    return np.concatenate(blocks, dtype=np.float64)


class _AllCoalitions:
    def __init__(self, model: Model, background: Floats, groups: Indices) -> None:
        self._model, self._background = model, background
        count = int(groups.max()) + 1
        members = (np.arange(1 << count)[:, None] >> np.arange(count)) & 1 == 1
        self._takes_own = members[:, groups]
        # The chance that just these others come before a group, for each number of others.
        chances = np.array([1 / (count * math.comb(count - 1, k)) for k in range(count)] + [0])
        sizes = members.sum(axis=1, keepdims=True)
        self._factors = np.where(members, chances[sizes - 1], -chances[sizes]).T

    def __call__(self, x: Floats) -> Floats:
        background, takes_own = self._background, self._takes_own

        def rows(coalitions: slice) -> Floats:
            return np.where(takes_own[coalitions, None], x, background).reshape(-1, len(x))

        outputs = _in_blocks(self._model, len(takes_own), background.size, rows)
        means = outputs.reshape(len(takes_own), len(background), -1).mean(axis=1)
        return np.asarray(self._factors @ means)


def _balanced_orders(count: int, groups: int) -> Indices:
    """Random orders from Latin squares: in each run of them, a group has each position once."""
    random, ascending = np.random.default_rng(0), np.arange(groups)
    squares = []
    for done in range(0, count, groups):
        labels, positions, shifts = (random.permutation(ascending) for _ in range(3))
        squares.append(labels[(positions + shifts[: count - done, None]) % groups])
    return np.concatenate(squares)


class _SampledOrders:
    """Walks from each background row to the explained one, a group at a time.

    Each walk has an order of its own and is paired with its reverse, which makes the values exact
    for a model whose groups interact at most in twos (Mitchell and others, 2022).
    """

    def __init__(self, model: Model, background: Floats, groups: Indices, pairs: int) -> None:
        self._model, self._groups, self._count = model, groups, int(groups.max()) + 1
        orders = _balanced_orders(pairs * len(background), self._count)
        self._orders = np.concatenate([orders, orders[:, ::-1]])
        # For each walk, the step at which each feature changes.
        self._steps = np.argsort(self._orders, axis=1).astype(np.int32)[:, groups]
        starts = np.tile(np.repeat(np.arange(len(background)), pairs), 2)
        self._starts, self._start_outputs = background[starts], model(background)[starts]
        self._by_group = np.argsort(groups, kind="stable")
        self._group_starts = np.searchsorted(groups[self._by_group], np.arange(self._count))

    def __call__(self, x: Floats) -> Floats:
        # A step that changes no cell gains nothing. With flags and categories, that is most steps.
        differs = (self._starts != x)[:, self._by_group]
        differs = np.logical_or.reduceat(differs, self._group_starts, axis=1)
        walks, steps = np.nonzero(np.take_along_axis(differs, self._orders, axis=1))
        values = np.zeros((self._count, self._start_outputs.shape[1]))
        if not len(walks):
            return values

        def rows(part: slice) -> Floats:
            changed = self._steps[walks[part]] <= steps[part, None].astype(np.int32)
            return np.where(changed, x, self._starts[walks[part]])

        after = _in_blocks(self._model, len(walks), len(x), rows)
        before = np.roll(after, 1, axis=0)
        firsts = np.flatnonzero(np.diff(walks, prepend=-1))
        before[firsts] = self._start_outputs[walks[firsts]]
        np.add.at(values, self._orders[walks, steps], after - before)
        return values / len(self._orders)
