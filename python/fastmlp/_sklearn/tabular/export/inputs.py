"""How a column enters an exported model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._io.graph import operations as op
from fastmlp._io.graph.values import Value
from fastmlp._sklearn.tabular.columns.features import LIMIT, Feature

PROBE_ROWS = 64


class ExportedReading(NamedTuple):
    meaning: str  # for whoever calls the export
    read: Callable[[Value], Value]  # like `Column.parse`: NaN if missing, infinite if unreadable
    probes: Any  # an array of text or of numbers, as the export takes them
    cells: Any = None  # the same as `predict` takes them, if that differs

    @property
    def is_text(self) -> bool:
        return bool(self.probes.dtype == object)


def unclipped(feature: Feature, z: Floats) -> Floats:
    """The numbers that the feature's soft clip takes to z."""
    with np.errstate(over="ignore"):
        return np.asarray(feature.centre + feature.scale * z / np.sqrt(1 - (z / LIMIT) ** 2))


def typical_numbers(feature: Feature | None, random: np.random.Generator) -> Floats:
    """From between its knots, with a few that are missing."""
    numbers: Floats = random.standard_normal(PROBE_ROWS)
    if feature and feature.knots:
        knots = np.clip(feature.knots, 0.01 - LIMIT, LIMIT - 0.01)
        low, high = (0.7, len(knots) - 1.7) if len(knots) > 2 else (0, 1)
        z = np.interp(random.uniform(low, high, PROBE_ROWS), range(len(knots)), knots)
        numbers = unclipped(feature, z)
    return np.where(random.random(PROBE_ROWS) < 0.05, np.nan, np.nan_to_num(numbers))


def scan(text: Value, format: str) -> Value:
    return text.then(op.Scan(format), format.count("%"), "float64")


def contains(text: Value, pieces: tuple[str, ...]) -> Value:
    return text.then(op.Contains(pieces), 1, "bool").named("contains")


def find(text: Value, keys: list[str], ignoring: Any, name: str) -> Value:
    return text.then(op.Find(tuple(keys), ignoring), 1, "float64").named(name)
