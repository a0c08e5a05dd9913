"""How one target lies around its prediction, as held-out rows show it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit, ndtri

from fastmlp._base.types import Floats, Numbers
from fastmlp._sklearn.tabular.columns.readers.column import MIN_ROWS_TO_STORE
from fastmlp._sklearn.tabular.storable import coarse, run_means

_MAX_QUANTILES = 400
_ROWS_IN_A_BIN, _MAX_BINS = 50, 30


def _none() -> Floats:
    return np.zeros((2, 1))


@dataclass(frozen=True)
class Hurdle:
    """For a target that is often exactly zero (Cragg, 1971). Both curves are of the raw output."""

    zero_chances: Floats = field(default_factory=_none)  # (2, points)
    shifts: Floats = field(default_factory=_none)  # from the output to the other targets' centre

    @classmethod
    def fit(cls, z: Floats, raw: Floats, is_zero: Numbers, weights: Floats) -> Hurdle:
        if not is_zero.any():
            return cls()
        others = ~is_zero
        if others.sum() < MIN_ROWS_TO_STORE:
            return cls(_curve(z, is_zero, weights))
        return cls(
            _curve(z, is_zero, weights), _curve(z[others], (raw - z)[others], weights[others])
        )

    def zero_chance(self, z: Floats) -> Floats:
        return np.asarray(np.interp(z, *self.zero_chances))

    def centre(self, z: Floats) -> Floats:
        """However rare they get, the targets that are not zero get no smaller than was seen."""
        floor = self.shifts[0, 0] if self.shifts.shape[1] > 1 else -np.inf
        return np.asarray(np.maximum(z, floor) + np.interp(z, *self.shifts))


def _curve(z: Floats, values: Floats, weights: Floats) -> Floats:
    order, bins = z.argsort(), min(max(len(z) // _ROWS_IN_A_BIN, 1), _MAX_BINS)
    weights = weights[order] + 1e-9 * weights.max()
    means = run_means(values[order] * weights, bins) / run_means(weights, bins)
    return np.array([run_means(z[order], bins), means.round(3)])


@dataclass(frozen=True)
class ErrorQuantiles:
    """Of errors over their scale. Levels outside these are more than the rows can vouch for."""

    levels: Floats
    values: Floats

    @classmethod
    def fit(cls, errors: Floats, weights: Floats) -> ErrorQuantiles:
        """Each value is the mean of a run of rows, and the tails go on as exponential ones."""
        if not weights.any():
            return cls(np.array([0.0, 1.0]), np.zeros(2))
        order = errors.argsort()
        errors, fractions = errors[order], weights[order] / weights.sum()
        count = 1 / (fractions @ fractions)  # Kish's effective number of rows
        # A new error falls below the kth of n with a chance of k / (n + 1): conformal prediction.
        odds = logit((count * (fractions.cumsum() - fractions / 2) + 0.5) / (count + 1))
        if (runs := min(len(errors) // MIN_ROWS_TO_STORE, _MAX_QUANTILES)) >= 2:
            odds, values = run_means(odds, runs), run_means(errors, runs)
        else:
            odds = np.array([-1.0, 1.0])
            values = odds * coarse(np.sqrt(np.mean(errors**2)))
        last, inner = -logit(0.5 / (count + 1)), max(runs // 10, 1)

        def tail(outer: int, inward: int, limit: float) -> tuple[Floats, Floats]:
            slope = (values[outer] - values[inward]) / (odds[outer] - odds[inward] or 1)
            further = np.linspace(odds[outer], limit, 6)[1:]
            return further, values[outer] + slope * (further - odds[outer])

        low = tail(0, inner, min(-last, odds[0]))
        high = tail(-1, -1 - inner, max(last, odds[-1]))
        return cls(expit(np.r_[low[0][::-1], odds, high[0]]), np.r_[low[1][::-1], values, high[1]])

    def at(self, levels: Floats, scales: Floats, variances: Floats) -> Floats:
        """The quantiles of errors with these scales, and a further normal error."""
        errors = scales * np.interp(levels, self.levels, self.values, -np.inf, np.inf)
        if not variances.any():
            return np.asarray(errors)
        median = scales * np.interp(0.5, self.levels, self.values)
        further = ndtri(np.clip(levels, 1e-15, 1 - 1e-15)) ** 2 * variances
        widened = median + np.sign(levels - 0.5) * np.sqrt((errors - median) ** 2 + further)
        return np.where(variances > 0, widened, errors)
