"""How a column's numbers enter the network's first layer: scale, knots and categories."""

import math
from dataclasses import dataclass

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._engine import knots as core
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn
from fastmlp._sklearn.tabular.columns.readers.column import MIN_ROWS_TO_STORE, Column

LIMIT = 3.0  # of a soft-clipped number
NOTHING = "nothing"  # the view of the one feature of a table that has no usable column

# Each bin is a row of weights in every network, so wide tables get fewer for each column.
_MAX_BINS, _MIN_BINS, _BINS_IN_A_TABLE = 128, 4, 16_000
_COMPONENT_BINS = 4  # a component of a vector or of text has no thresholds to find
_GRID_OFFSET = (math.sqrt(5) - 1) / 2  # irrational, so that round data are never on the grid


@dataclass(frozen=True)
class Feature:
    column: int
    view: str = "value"
    categories: int = 0  # with the one for rare values; 0 for a number
    centre: float = 0.0
    scale: float = 1.0
    knots: tuple[float, ...] = ()
    crowds_tails: bool = False  # or else the knots are about evenly spaced quantiles

    @property
    def size(self) -> int:
        """As ColumnCurves takes it."""
        return -self.categories or len(self.knots) - 1

    def way_to(self, levels: Floats) -> Floats:
        """Roughly, the fraction of the knots below the quantiles at those levels."""
        return np.arccos(1 - 2 * levels) / np.pi if self.crowds_tails else levels

    def level_at(self, way: Floats) -> Floats:
        """The inverse of `way_to`."""
        return _crowded(way) if self.crowds_tails else way

    def encoder(self) -> core.NumberColumn | None:
        return None if self.categories else core.NumberColumn(self.centre, self.scale, self.knots)


def learn_features(position: int, column: Column, numbers: Floats, width: int) -> list[Feature]:
    """One for each view that varies. `numbers` is (rows, views), of a table of `width` columns."""
    features = []
    for view, values in zip(column.views, numbers.T, strict=True):
        if isinstance(column, CategoryColumn) and view == "value":
            if np.ptp(values):
                features.append(Feature(position, categories=len(column.categories) + 1))
            continue
        present = values[~np.isnan(values)].astype(np.float64, copy=False)
        if len(present) and (len(present) < len(values) or present.min() < present.max()):
            bins = min(max(_BINS_IN_A_TABLE // width, _MIN_BINS), _MAX_BINS)
            bins = _COMPONENT_BINS if view.startswith("component") else bins
            features.append(_number_feature(position, view, present, bins))
    return features


def _number_feature(column: int, view: str, values: Floats, bins: int) -> Feature:
    points, counts = _summary(values)
    centre, scale = _centre_and_scale(points, counts, values)
    knots = core.soft_clip(points, centre, scale)
    if crowds_tails := len(knots) > bins + 1:
        rows = np.cumsum(np.minimum(counts, len(values) / bins))  # a common value takes one bin
        knots = knots[np.searchsorted(rows, _crowded(np.linspace(0, 1, bins + 1)) * rows[-1])]
    knots = np.unique([-LIMIT, *np.clip(knots, -LIMIT, LIMIT), LIMIT])
    return Feature(column, view, 0, centre, scale, tuple(knots.tolist()), crowds_tails)


def _crowded(way: Floats) -> Floats:
    """Levels that crowd towards the tails, where few rows cover a long range."""
    return np.asarray((1 - np.cos(np.pi * way)) / 2)


def _summary(values: Floats) -> tuple[Floats, Indices]:
    """Ascending points that a file may hold, and the rows that each stands for.

    A value that enough rows hold stands for itself. The others are taken in runs, and a run gives
    a point of a fixed grid about as coarse as the run is wide, from which none can be worked out.
    """
    distinct, counts = np.unique(values, return_counts=True)
    is_common = counts >= MIN_ROWS_TO_STORE
    rare = np.repeat(distinct[~is_common], counts[~is_common])
    runs = len(rare) // MIN_ROWS_TO_STORE
    edges = np.linspace(0, len(rare), runs + 1).astype(int)
    low, high = rare[edges[:-1]] / 2, rare[edges[1:] - 1] / 2  # halved, since sums may overflow
    step = np.ldexp(1.0, np.frexp(high - low)[1] - 1)
    on_grid = (np.round((low + high) / 2 / step - _GRID_OFFSET) + _GRID_OFFSET) * step * 2
    points = np.concatenate([distinct[is_common], on_grid])
    order = np.argsort(points, kind="stable")
    return points[order], np.concatenate([counts[is_common], np.diff(edges)])[order]


def _centre_and_scale(points: Floats, counts: Indices, values: Floats) -> tuple[float, float]:
    """The median and the interquartile range, or failing that the typical distance from it."""

    def quantiles(levels: list[float], points: Floats, counts: Indices) -> list[float]:
        rows = np.cumsum(counts)
        return list(map(float, points[np.searchsorted(rows, rows[-1] * np.array(levels), "right")]))

    low, centre, high = quantiles([0.25, 0.5, 0.75], points, counts) if len(points) else [0.0] * 3
    half = high / 2 - low / 2
    if half == 0 and (is_other := points != centre).any():
        distances = abs(points[is_other] / 2 - centre / 2)
        order = np.argsort(distances)
        half = 2 * quantiles([0.5], distances[order], counts[is_other][order])[0]
    if half == 0:
        # Only rare values differ, so no more than their order of magnitude may show.
        half = 2 * math.ldexp(0.5, math.frexp(abs(values / 2 - centre / 2).max())[1])
    return centre, min(2 * half, 1e308)
