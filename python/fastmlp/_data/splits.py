"""Holding rows out. Every split deals the rows from one stratified order."""

from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Indices, Numbers


class Fold(NamedTuple):
    train: Indices
    held: Indices


def stratified_order(rows: int, strata: Numbers | None, random: np.random.Generator) -> Indices:
    """Sorted by stratum and otherwise random, so that evenly spaced rows are a fair sample."""
    order = random.permutation(rows)
    return order if strata is None else order[np.argsort(strata[order], kind="stable")]


def _fold_holding(rows: int, chosen: Indices) -> Fold:
    is_held = np.zeros(rows, bool)
    is_held[chosen] = True
    return Fold(np.flatnonzero(~is_held), np.flatnonzero(is_held))


def hold_out(order: Indices, count: int) -> Fold:
    """Holds out `count` evenly spaced rows of `order`."""
    places = (np.arange(count) + 0.5) * len(order) / max(count, 1)
    return _fold_holding(len(order), order[places.astype(np.int64)])


def deal_folds(order: Indices, count: int, piles: int) -> list[Fold]:
    """Deals the rows into `piles`, and holds out each of the first `count` in turn."""
    return [_fold_holding(len(order), order[pile::piles]) for pile in range(count)]


def deal_group_folds(
    groups: Indices, strata: Numbers, count: int, piles: int, random: np.random.Generator
) -> list[Fold]:
    """Like `deal_folds`, but the rows of a group stay together. It needs `piles` groups."""
    _, first, codes, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    order = stratified_order(len(sizes), strata[first], random)
    # Groups of like size are dealt in turn, which keeps the piles even.
    order = order[np.argsort(-np.log2(sizes[order]).astype(int), kind="stable")]
    pile_of_row = (np.argsort(order) % piles)[codes]
    return [_fold_holding(len(groups), np.flatnonzero(pile_of_row == i)) for i in range(count)]
