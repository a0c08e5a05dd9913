"""A regressor's loss and link: how targets become what networks learn, and the way back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmlp._base.arguments import choice
from fastmlp._base.types import Floats
from fastmlp._losses import (
    LOSS_TYPES,
    AbsoluteError,
    Gamma,
    Loss,
    Poisson,
    Quantile,
    SquaredError,
    Tweedie,
)
from fastmlp._sklearn.tabular.ensemble.tasks import (
    MAX_LOG,
    LogLinkRegression,
    QuantileRegression,
    Regression,
    Task,
)
from fastmlp._sklearn.tabular.storable import coarse, on_grid

_LOSSES = (SquaredError, AbsoluteError, Quantile, Poisson, Gamma, Tweedie)
_MIN_SKEWNESS = 1.0  # for the log link,
_MIN_VARIATION = 0.35  # with a standard deviation of at least this fraction of the mean
_MIN_GAMMA_VARIATION = 2.0
_FOR_ZERO = 1e-4  # of the mean. Learning zero itself would drive its logarithm down without end
_ZERO_OFFSET = 0.25  # of a typical target, which is added so that zero has a logarithm


def read_loss(loss: Any) -> Loss | None:
    """None for "auto"."""
    if isinstance(loss, str):
        name = choice("loss", loss, ["auto", *(kind.name for kind in _LOSSES)])
        return None if name == "auto" else LOSS_TYPES[name]()
    if not isinstance(loss, _LOSSES):
        names = ", ".join(kind.__name__ for kind in _LOSSES)
        raise TypeError(f"loss must be 'auto', a loss's name or one of {names}, got {loss!r}")
    if loss.outputs_per_target > 1:
        raise ValueError(
            f"loss must have one level, got {loss}. For several, call predict_quantiles"
        )
    return loss


def _signs(y: Floats) -> Floats:
    """For each target: 1 if it is never negative, -1 if it is never positive, or else 0."""
    return np.where((y >= 0).all(axis=0), 1.0, np.where((y <= 0).all(axis=0), -1.0, 0.0))


def _in_unit_range(y: Floats) -> tuple[Floats, Floats]:
    """y over a factor, so that its powers stay finite, and that factor."""
    unit = np.where(largest := abs(y).max(axis=0), largest, 1)
    return y / unit, unit


def _is_skewed(y: Floats) -> bool:
    """Whether every target keeps to one side of zero, with a long tail away from it."""
    sizes = abs(_in_unit_range(y)[0])
    mean, deviation = sizes.mean(axis=0), sizes.std(axis=0)
    is_wide = deviation > _MIN_VARIATION * mean
    has_tail = ((sizes - mean) ** 3).mean(axis=0) > _MIN_SKEWNESS * deviation**3
    return bool((_signs(y) != 0).all() and (is_wide & has_tail).all())


def choose_loss(y: Floats) -> Loss:
    """For targets of shape (rows, targets). The mean minimises each of these losses."""
    if not _is_skewed(y):
        return SquaredError()
    if (y == np.floor(y)).all() and abs(y).min(axis=0).max() <= 1:
        return Poisson()
    sizes = abs(_in_unit_range(y)[0])
    is_wide = (sizes.std(axis=0) > _MIN_GAMMA_VARIATION * sizes.mean(axis=0)).all()
    return Gamma() if is_wide and (y != 0).all() else Tweedie()


@dataclass(frozen=True)
class Scaling:
    """y = centre + scale · z, or with the log link centre + scale · exp(z), kept to its sign."""

    link: str
    centre: Floats  # (targets,), like the next two
    scale: Floats
    signs: Floats

    @classmethod
    def fit(cls, y: Floats, loss: Loss) -> Scaling:
        signs, (fractions, unit) = _signs(y), _in_unit_range(y)
        is_quantile = isinstance(loss, AbsoluteError | Quantile)
        if loss.needs_output == "exp":
            mean = coarse(fractions.mean(axis=0) * unit)
            return cls("log", np.zeros_like(mean), mean, signs)
        if is_quantile and _is_skewed(y):  # the quantile of a logarithm is that of the number
            logs = np.log(np.where(y == 0, np.nan, abs(y)))
            typical = signs * coarse(np.exp(np.nanmean(logs, axis=0)))
            return cls("log", -_ZERO_OFFSET * typical * (y == 0).any(axis=0), typical, signs)
        if is_quantile:  # far targets must not set the scale where they do not set the loss
            fractions = np.clip(fractions, *np.quantile(fractions, [0.001, 0.999], axis=0))
        scale = coarse(fractions.std(axis=0) * unit * (np.ptp(fractions, axis=0) > 0))
        return cls("identity", on_grid(fractions.mean(axis=0) * unit, scale), scale, signs)

    def standardised(self, y: Floats) -> Floats:
        return (y - self.centre) / np.where(self.scale, self.scale, 1)

    def to_raw(self, y: Floats) -> Floats:
        z = self.standardised(y)
        return np.log(np.maximum(z, np.exp(-MAX_LOG))) if self.link == "log" else z

    def to_targets(self, z: Floats) -> Floats:
        y = (np.exp(z, dtype=np.float64) if self.link == "log" else z) * self.scale
        y += self.centre
        for bound, limits in self._bounds:
            bound(y, limits, out=y)
        return y

    @cached_property
    def _bounds(self) -> list[tuple[np.ufunc, Floats]]:
        """Only those that apply, since each costs a tenth of one row's prediction."""
        sides = ((np.maximum, 1), (np.minimum, -1))
        return [
            (bound, np.where(self.signs == sign, 0, -sign * np.inf))
            for bound, sign in sides
            if sign in self.signs
        ]

    def task(self, loss: Loss, y: Floats, weights: Floats, offsets: Floats | float = 0.0) -> Task:
        """That of learning what the raw outputs need beyond `offsets`."""
        if loss.needs_output == "exp":
            power = loss.power if isinstance(loss, Tweedie) else 1.0 + isinstance(loss, Gamma)
            ratios = np.maximum(self.standardised(y) * np.exp(-offsets), 1e-30)
            ratios[y == 0] = _FOR_ZERO
            return LogLinkRegression(ratios.astype(np.float32), weights, y.shape[1], power)
        z = (self.to_raw(y) - offsets).astype(np.float32)
        if isinstance(loss, SquaredError):
            return Regression(z, weights, y.shape[1])
        level = loss.levels[0] if isinstance(loss, Quantile) else 0.5
        return QuantileRegression(z, weights, y.shape[1], level)
