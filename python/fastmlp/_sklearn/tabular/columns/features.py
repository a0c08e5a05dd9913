"""How a column's numbers enter the network's first layer: scale, knots and categories."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine import knots as core

_BINS = 96
LIMIT = 3.0  # of a soft-clipped number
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

    def encoder(self) -> "core.NumberColumn | None":
        return None if self.categories else core.NumberColumn(self.centre, self.spread, self.knots)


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
    knots, counts = np.unique(core.soft_clip(present, centre, spread), return_counts=True)
    if len(knots) > _BINS + 1:
        # Equal shares of the rows, but a value that many rows have takes up only one share.
        shares = np.cumsum(np.minimum(counts, len(present) / _BINS))
        knots = knots[np.searchsorted(shares, np.linspace(0, 1, _BINS + 1) * shares[-1])]
    knots = np.unique([-LIMIT, *np.clip(knots, -LIMIT, LIMIT), LIMIT])
    return Feature(column, view, 0, float(centre), spread, tuple(knots.tolist()))
