"""Finds rows that were given more than once, as opposed to rows that are equal by chance."""

from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices, Numbers
from fastmlp._sklearn.tabular.columns.features import Feature
from fastmlp._sklearn.tabular.grouping.partitions import (
    by_value,
    distinct_within,
    intersect,
    isolate,
    sizes_of,
)

_MAX_EXPECTED = 0.1  # equal rows that independent columns would give, for a row to be a copy
_FEW_DISTINCT_ROWS = 50


class Copies(NamedTuple):
    same_inputs: Indices  # a partition of the rows that must stay in one fold
    mergeable: Indices  # a finer one, whose parts can each become one weighted row


def find_copies(X: Floats, y: Numbers, features: list[Feature]) -> Copies:
    rows, same = np.arange(len(X)), _equal_rows(X)
    distinct, sizes = same.max() + 1, sizes_of(same)
    # A few rows that come again and again are all the cases there are, not copies.
    if distinct == len(X) or distinct < min(_FEW_DISTINCT_ROWS, len(X) / 5):
        return Copies(rows, rows)
    targets = np.zeros(len(y), np.int64)
    for column in y.reshape(len(y), -1).T:
        targets = intersect(targets, by_value(column))
    disagree = distinct_within(same, targets) > 1
    is_frequent_case = disagree & (sizes > max(20, 10 * len(X) / distinct))
    is_copy = (sizes > 1) & ~is_frequent_case & (_expected_count(X, features) < _MAX_EXPECTED)
    same = isolate(same, ~is_copy)
    # Repeated measurements, and rows that an identifier names, are left for the entity effects.
    are_measurements = np.sum(is_copy & disagree) > 0.2 * is_copy.sum()
    are_named = any(feature.categories > distinct / 2 for feature in features)
    return Copies(same, rows if are_measurements or are_named else isolate(same, disagree))


def _equal_rows(X: Floats) -> Indices:
    """By a random 64-bit hash, which is far quicker than sorting wide rows."""
    factors = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64)
    bits = np.ascontiguousarray(X).view(np.uint32)
    blocks = np.array_split(bits, X.size // 1_000_000 + 1)
    return by_value(np.concatenate([(block ^ (block >> 16)) @ factors for block in blocks]))


def _expected_count(X: Floats, features: list[Feature]) -> Floats:
    """How often each row would occur if the columns were independent."""
    total, column, rarest = np.full(len(X), np.log(len(X))), -1, np.zeros(len(X))
    for feature, values in zip(features, X.T, strict=True):
        if feature.column != column:  # the features of one column are not independent
            total, column, rarest = total + rarest, feature.column, np.zeros(len(X))
        rarest = np.minimum(rarest, np.log(sizes_of(by_value(values)) / len(X)))
    return np.asarray(np.exp(total + rarest))
