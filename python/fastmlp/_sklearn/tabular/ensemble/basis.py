"""The rows of the first layer's table: what each is for, and the constants that centre it."""

from dataclasses import dataclass

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import predict
from fastmlp._layers import ColumnCurves
from fastmlp._sklearn.tabular.columns.features import LIMIT, Feature

# What each row of the first layer's table is for. See cpp/backend/operations/column_curves.hpp.
SCALE, VALUE, MISSING, BIN, RARE, CATEGORY = range(6)


@dataclass(frozen=True)
class Basis:
    """The first layer's rows: their roles, and the constants that centre each curve."""

    sizes: tuple[int, ...]
    roles: np.ndarray
    means_and_knots: Floats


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
    width, parts, start = curves.shape[1], [], 0
    for size in basis.sizes:
        layer = ColumnCurves((size,), width)
        engine = Engine(Architecture(1, [layer]), "float32", "cpu", 0)
        for tensor, values in zip(engine.tensors.values(), (curves, constants), strict=True):
            tensor[:] = values[start : start + layer.rows]
        # Knots, then missing, then a spare row; or a spare row, then categories.
        positions = np.r_[0 : size + 1, -1, -1] if size > 0 else np.r_[0, 0:-size]
        parts.append(predict(engine, positions[:, None]))
        start += layer.rows
    return np.concatenate(parts)
