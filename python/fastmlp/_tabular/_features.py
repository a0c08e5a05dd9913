"""How a column's numbers enter the network's first layer: scale, knots and categories."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import _core
from .._architecture import Architecture
from .._inference import predict
from .._layers import ColumnCurves
from .._model import Model
from .._types import Floats

_BINS = 96
_LIMIT = 3.0  # of a squeezed number
_DAY = 86_400

# What is taken from a column. A date gives all of these, from its seconds since 1970.
DATE_VIEWS: dict[str, Callable[[Floats], Floats]] = {
    "value": lambda seconds: seconds,
    "day_of_year": lambda seconds: seconds / _DAY % 365.2425,
    "weekday": lambda seconds: (seconds // _DAY + 3) % 7,
    "time_of_day": lambda seconds: seconds % _DAY,
}
VIEWS = DATE_VIEWS | {"nothing": np.zeros_like}


@dataclass(frozen=True)
class Feature:
    column: int
    view: str = "value"
    categories: int = 0  # with the one for rare values; 0 for a number
    centre: float = 0.0
    spread: float = 1.0
    knots: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        """As ColumnCurves takes it."""
        return -self.categories or len(self.knots) - 1

    def encoder(self) -> "_core.NumberColumn | None":
        return None if self.categories else _core.NumberColumn(self.centre, self.spread, self.knots)


def number_feature(column: int, view: str, values: Floats) -> Feature | None:
    """None if the values are all the same."""
    present = np.sort(values[~np.isnan(values)])
    if len(present) == 0 or (len(present) == len(values) and present[0] == present[-1]):
        return None
    low, centre, high = present[(np.array([0.25, 0.5, 0.75]) * len(present)).astype(int)]
    spread = high / 2 - low / 2  # halved first, since the difference may overflow
    if spread == 0 and len(others := present[present != centre]):
        spread = np.median(abs(others / 2 - centre / 2)) * 2
    spread = min(2 * float(spread), 1e308) or 1.0
    knots, counts = np.unique(_core.squeeze(present, centre, spread), return_counts=True)
    if len(knots) > _BINS + 1:
        # Equal shares of the rows, but a value that many rows have takes up only one share.
        shares = np.cumsum(np.minimum(counts, len(present) / _BINS))
        knots = knots[np.searchsorted(shares, np.linspace(0, 1, _BINS + 1) * shares[-1])]
    knots = np.unique([-_LIMIT, *np.clip(knots, -_LIMIT, _LIMIT), _LIMIT])
    return Feature(column, view, 0, float(centre), spread, tuple(knots.tolist()))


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
        knots = np.array(feature.knots) + _LIMIT - means @ np.diff(feature.knots)
        roles += [SCALE, VALUE, MISSING, *[BIN] * bins]
        constants.append(np.column_stack([[0, 0, 0, *means], [0, 0, *knots]]))
    return Basis(tuple(f.size for f in features), np.array(roles), np.concatenate(constants))


def tabulate(basis: Basis, curves: Floats, constants: Floats) -> Floats:
    """The table of a tabulated layer that gives the same outputs as one with these tensors."""
    width, parts, start = curves.shape[1], [], 0
    for size in basis.sizes:
        layer = ColumnCurves((size,), width)
        model = Model(Architecture(1, [layer]), "float32", "cpu", 0)
        for tensor, values in zip(model.tensors.values(), (curves, constants), strict=True):
            tensor[:] = values[start : start + layer.rows]
        # Knots, then missing, then a spare row; or a spare row, then categories.
        positions = np.r_[0 : size + 1, -1, -1] if size > 0 else np.r_[0, 0:-size]
        parts.append(predict(model, positions[:, None]))
        start += layer.rows
    return np.concatenate(parts)
