"""The rows of the first layer's table: what each is for, and the constants that centre it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import predict
from fastmlp._layers import ColumnCurves
from fastmlp._sklearn.tabular.columns.features import LIMIT, Feature

# What each row of the first layer's table is for. See cpp/backend/operations/column_curves.hpp.
SCALE, VALUE, MISSING, BIN, RARE, CATEGORY, SILENT = range(7)


@dataclass(frozen=True)
class Basis:
    """The first layer's rows: their roles, and the constants that centre each curve."""

    sizes: tuple[int, ...]
    roles: np.ndarray
    means_and_knots: Floats

    @property
    def starts(self) -> Indices:
        """Each feature's first row, and then the number of rows."""
        return np.cumsum([0, *(size + 3 if size > 0 else 1 - size for size in self.sizes)])

    def without(self, features: Iterable[int]) -> Basis:
        """For networks that are to take no notice of these features."""
        roles, starts = self.roles.copy(), self.starts
        for i in features:
            roles[starts[i] : starts[i + 1]] = SILENT
        return replace(self, roles=roles)

    def __add__(self, other: Basis) -> Basis:
        return Basis(
            self.sizes + other.sizes,
            np.concatenate([self.roles, other.roles]),
            np.concatenate([self.means_and_knots, other.means_and_knots]),
        )


def basis_for(features: list[Feature], encoded: Floats) -> Basis:
    roles, constants = [], []
    for feature, positions in zip(features, encoded.T, strict=True):
        if feature.categories:
            roles += [SCALE, RARE, *[CATEGORY] * (feature.categories - 1)]
            constants.append(np.zeros((feature.categories + 1, 2)))
            continue
        bins, positions = feature.size, positions[positions >= 0].astype(np.float64)
        whole = np.minimum(positions.astype(int), bins - 1)
        beyond = len(positions) - np.cumsum(np.bincount(whole, minlength=bins))
        means = (beyond + np.bincount(whole, positions - whole, bins)) / max(len(positions), 1)
        knots = np.array(feature.knots) + LIMIT - means @ np.diff(feature.knots)
        roles += [SCALE, VALUE, MISSING, *[BIN] * bins]
        constants.append(np.column_stack([[0, 0, 0, *means], [0, 0, *knots]]))
    return Basis(tuple(f.size for f in features), np.array(roles), np.concatenate(constants))


def tabulate(basis: Basis, curves: Floats, constants: Floats) -> Floats:
    """The table of a tabulated layer that gives the same outputs as one with these tensors."""
    width, starts, table = curves.shape[1], basis.starts, np.empty(curves.shape, np.float32)
    for size in set(basis.sizes):
        # Knots, then missing, then a spare row; or a spare row, then categories.
        positions = np.r_[0 : size + 1, -1, -1] if size > 0 else np.r_[0, 0:-size]
        rows = starts[:-1][np.equal(basis.sizes, size), None] + np.arange(len(positions))
        layer = ColumnCurves((size,) * len(rows), width)
        engine = Engine(Architecture(len(rows), [layer]), "float32", "cpu", 0)
        for tensor, values in zip(engine.tensors.values(), (curves, constants), strict=True):
            tensor[:] = values[rows.ravel()]
        outputs = predict(engine, np.repeat(positions[:, None], len(rows), axis=1))
        table[rows.T] = outputs.reshape(len(positions), len(rows), width)
    return table
