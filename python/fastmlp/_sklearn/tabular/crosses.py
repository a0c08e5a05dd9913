"""Pairs of categories that act as categories of their own, such as an origin with a destination.

A network learns how few-valued columns interact, but with many values it has too few rows for that.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmlp._base.types import Floats, Indices, Numbers
from fastmlp._sklearn.tabular.columns.readers.categories import MAX_CATEGORIES

RADIX = MAX_CATEGORIES + 1
MIN_CELL_ROWS = 2  # as for a column's own categories


def cell_keys(X: Floats, pairs: Indices) -> Indices:
    """(rows, pairs): one number for each pair of codes, in a range of its own for each cross."""
    codes = X.take(pairs, axis=1).astype(np.int64)
    return np.asarray((np.arange(len(pairs)) * RADIX + codes[..., 0]) * RADIX + codes[..., 1])


@dataclass(frozen=True)
class Crosses:
    """Each adds a feature: 1 + the place of the row's cell among the cross's, or 0 for no cell."""

    pairs: Indices  # (crosses, 2): positions of categorical features
    keys: Indices  # of all cells, ascending

    @classmethod
    def fit(cls, X: Floats, pairs: Indices) -> Crosses:
        keys = cell_keys(X, pairs)[(X.take(pairs, axis=1) > 0).all(axis=2)]
        keys, counts = np.unique(keys, return_counts=True)
        count = min(np.sum(counts >= MIN_CELL_ROWS), MAX_CATEGORIES)
        return cls(pairs, keys[np.sort(np.argsort(-counts, kind="stable")[:count])])

    @classmethod
    def rebuild(cls, features: int, pairs: Numbers, keys: Numbers) -> Crosses:
        """From a file's tensors, for a table with that many features."""
        pairs, keys = np.array(pairs, np.int64).reshape(-1, 2), np.array(keys, np.int64).ravel()
        if ((pairs < 0) | (pairs >= features)).any() or (np.diff(keys) <= 0).any():
            raise ValueError("the crosses must be of the table's features, with ascending keys")
        return cls(pairs, keys)

    @cached_property
    def starts(self) -> Indices:
        """Each cross's first place in `keys`, and then their number."""
        return self.keys.searchsorted(np.arange(len(self.pairs) + 1) * RADIX**2)

    @cached_property
    def _padded(self) -> Indices:
        return np.concatenate([self.keys, [-1]])

    def append_to(self, X: Floats) -> Floats:
        wanted = cell_keys(X, self.pairs)
        places = self.keys.searchsorted(wanted)
        codes = (places + 1 - self.starts[:-1]) * (self._padded[places] == wanted)
        return np.concatenate([X, codes], axis=1, dtype=np.float32)
