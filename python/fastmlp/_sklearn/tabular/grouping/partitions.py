"""Partitions of rows, each given as a number for every row."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fastmlp._base.types import Indices, Numbers


def by_value(values: Numbers) -> Indices:
    """Numbers the distinct values from 0, in ascending order."""
    return np.asarray(np.unique(values, return_inverse=True)[1])


def intersect(first: Indices, second: Indices) -> Indices:
    """Rows are together where they are in both."""
    return by_value(first * (second.max() + 1) + second)


def join(first: Indices, second: Indices) -> Indices:
    """Rows are together where a chain of parts of either links them."""
    second = second + first.max() + 1
    graph = coo_array((np.ones(len(first)), (first, second)), (second.max() + 1,) * 2)
    return by_value(connected_components(graph, directed=False)[1][first])


def isolate(parts: Indices, alone: Numbers) -> Indices:
    """The rows that the mask `alone` picks each become a part."""
    return by_value(np.where(alone, parts.max() + 1 + np.arange(len(parts)), parts))


def sizes_of(parts: Indices) -> Indices:
    """For each row, the rows in its part."""
    return np.bincount(parts)[parts]


def distinct_within(parts: Indices, values: Indices) -> Indices:
    """For each row, how many distinct `values` its part has."""
    first_rows = np.unique(intersect(parts, values), return_index=True)[1]
    return np.bincount(parts[first_rows])[parts]


def sums_by(parts: Indices, cells: Numbers, count: int) -> Numbers:
    """(count, columns): the sum of each part's rows of `cells`."""
    rows = np.arange(len(parts))
    return np.asarray(coo_array((np.ones(len(rows)), (parts, rows)), (count, len(rows))) @ cells)
