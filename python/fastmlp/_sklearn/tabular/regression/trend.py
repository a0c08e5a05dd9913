"""What happens past the last date: whether a trend goes on, and how fast errors grow.

Both are decided by backtests, which train on the earlier rows and predict the later ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.columns.features import LIMIT, Feature
from fastmlp._sklearn.tabular.columns.readers.column import MIN_ROWS_TO_STORE
from fastmlp._sklearn.tabular.ensemble.bagging import train_ensemble
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.folds import evenly_spaced, make_folds
from fastmlp._sklearn.tabular.ensemble.recipes import PROBE
from fastmlp._sklearn.tabular.ensemble.tasks import Task
from fastmlp._sklearn.tabular.grouping.keys import Key
from fastmlp._sklearn.tabular.grouping.partitions import join, sums_by
from fastmlp._sklearn.tabular.regression.scaling import Scaling
from fastmlp._sklearn.tabular.rows import Rows
from fastmlp._sklearn.tabular.storable import coarse

_CUTS = (0.6, 0.8)  # the fractions of the rows that the backtests train on
_MIN_ROWS, _MIN_INSTANTS = 50, 8
_MIN_GAIN = 0.02  # of the later rows' loss, for a trend or the recent level to be continued
_MIN_CORRELATION = 0.9  # with the clock, for a feature to count as moving with it
_WANDERING_MARGIN = 2  # for the errors of the level and the slope that the walk starts from
_YEAR = 365.2425 * 86_400
_PERIODS = 48  # whose means a slope is fitted to


@dataclass(frozen=True)
class Clock:
    """The feature that tells the time. Times count from its centre, in units of its scale."""

    index: int
    feature: Feature

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """With a place before them, which puts a missing time at the centre."""
        return np.arange(-1.0, len(self.feature.knots)), np.array([0, *self.feature.knots])

    def times(self, positions: Floats) -> Floats:
        """Undoes the placing among the knots, and the soft clip."""
        clipped = np.interp(positions, *self._knots)
        return np.asarray(clipped * (1 + 1e-9 - (clipped / LIMIT) ** 2) ** -0.5)


@dataclass(frozen=True)
class Trend:
    """Raw outputs gain `slopes` · time. Past `end`, the networks see time stand still."""

    clock: Clock
    end: float  # a position of the clock
    frozen: list[int]  # the features that move with the clock,
    anchors: Floats  # and their positions past the end
    slopes: Floats  # (targets,), like the next
    drift: Floats  # the scale of the further error at `horizon` past the end
    horizon: float = 1.0

    def inputs(self, X: Floats) -> Floats:
        (later,) = (X[:, self.clock.index] > self.end).nonzero()
        if len(later):
            X = X.copy()
            X[later[:, None], self.frozen] = self.anchors
        return X

    def offsets(self, X: Floats) -> Floats:
        return self.clock.times(X[:, self.clock.index, None]) * self.slopes

    def added(self, z: Floats, X: Floats) -> Floats:
        return z + self.offsets(X) if self.is_sloped else z

    @cached_property
    def is_sloped(self) -> bool:
        return bool(self.slopes.any())

    def time_past_end(self, X: Floats) -> Floats:
        times = self.clock.times(np.concatenate([X[:, self.clock.index], [self.end]]))
        return np.asarray(np.where(X[:, self.clock.index] > self.end, times[:-1] - times[-1], 0))

    def variances(self, X: Floats) -> Floats:
        """Of the further error. Half of it comes at once, and half grows as a wrong slope's."""
        ahead = self.time_past_end(X)[:, None] / self.horizon
        return np.asarray((ahead > 0) * (1 + ahead**2) / 2 * self.drift**2)


def find_clock(rows: Rows) -> Clock | None:
    """The date column that is latest or, failing that, a number by which the rows are sorted."""
    encoder, X = rows.encoder, rows.X[: len(rows.train)]
    dates, counters = [], []
    for i, feature in enumerate(encoder.features):
        if feature.view != "value" or feature.size <= _MIN_INSTANTS:
            continue
        if encoder.columns[feature.column].kind == "date":
            dates += [Clock(i, feature)] if np.sum(X[:, i] >= 0) >= _MIN_ROWS else []
        elif len(X) >= _MIN_ROWS and _is_sorted(X[:, i]):
            counters.append(Clock(i, feature))
    latest = max(dates, key=lambda clock: clock.feature.centre, default=None)
    return latest or next(iter(counters), None)


def _is_sorted(positions: Floats) -> bool:
    steps = np.diff(positions)
    return bool(positions.min() >= 0 and (steps.min() >= 0 or steps.max() <= 0))


class _Line(NamedTuple):
    slopes: Floats
    wandering: Floats  # the variance that the level gains in a unit of time, as a random walk


class _Outcome(NamedTuple):
    loss: float
    excess: Floats  # the variance of the later rows' errors beyond that of earlier ones
    horizon: float


@dataclass(frozen=True)
class Backtest:
    context: FitContext
    rows: Rows
    key: Key | None
    clock: Clock
    scaling: Scaling
    make_task: Callable[[Floats], Task]  # from offsets

    def run(self) -> Trend | None:
        positions = self.rows.X[self.rows.train, self.clock.index]
        dated = self.rows.train[positions >= 0]
        positions = positions[dated]
        ends = [float(np.quantile(positions, cut, method="lower")) for cut in _CUTS]
        cuts = [
            (end, dated[positions <= end], dated[positions > end])
            for end in ends
            if np.sum(positions > end) >= MIN_ROWS_TO_STORE
        ]
        if not cuts:
            return None
        # Where dates were missing in training, a missing date no longer means the average one.
        anchorings = (True, False) if len(dated) == len(self.rows.train) else (True,)
        outcomes: dict[tuple[bool, bool], list[_Outcome]] = {}
        trials = [(sloped, cut) for sloped in (False, True) for cut in cuts]
        for done, (sloped, (end, earlier, later)) in enumerate(trials):
            trends = [self._trend(earlier, end, sloped, recent) for recent in anchorings]
            results = self._try(trends, earlier, later, 1 / (len(trials) - done))
            for recent, outcome in zip(anchorings, results, strict=True):
                outcomes.setdefault((sloped, recent), []).append(outcome)

        def loss(choice: tuple[bool, bool]) -> float:
            return sum(outcome.loss for outcome in outcomes[choice]) * (1 + _MIN_GAIN * sum(choice))

        best = min(outcomes, key=loss)
        _, excess, horizon = (np.mean(v, axis=0) for v in zip(*outcomes[best], strict=True))
        # The last knot stands for the last date, which too few rows may hold for it to be stored.
        trend = self._trend(dated, self.clock.feature.size - 1, *best)
        # Two backtests can both be lucky, so the level's own wandering sets a floor.
        variance = np.maximum(excess, _WANDERING_MARGIN * self._line(dated).wandering * horizon)
        return replace(trend, drift=np.sqrt(variance), horizon=float(coarse(horizon)))

    def _trend(self, rows: Indices, end: float, sloped: bool, recent: bool) -> Trend:
        """Past the end, time stands at its `recent` value, or is missing, which is its average."""
        X = self.rows.X[rows[evenly_spaced(len(rows), 5000)]].astype(np.float64)
        centred = X - X.mean(axis=0)
        centred /= np.sqrt((centred**2).sum(axis=0)) + 1e-30
        moves = abs(centred[:, self.clock.index] @ centred) > _MIN_CORRELATION
        moves &= np.greater(self.context.basis.sizes, 0)
        frozen = sorted({self.clock.index, *np.flatnonzero(moves).tolist()})
        last = X[np.argsort(X[:, self.clock.index])[-max(len(X) // 50, MIN_ROWS_TO_STORE) :]]
        anchors = np.median(last[:, frozen], axis=0).round() if recent else -np.ones(len(frozen))
        zeros = np.zeros(self.context.task.outputs)
        return Trend(
            self.clock, end, frozen, anchors, self._line(rows).slopes if sloped else zeros, zeros
        )

    def _line(self, rows: Indices) -> _Line:
        """By least squares on the means of short periods, beside a yearly cycle if one can show."""
        times = self.clock.times(self.rows.X[rows, self.clock.index])
        period = times.searchsorted(times, sorter=times.argsort()) * _PERIODS // len(times)
        y = self.scaling.standardised(self.rows.y[rows].reshape(len(rows), -1))
        weights = self.rows.weights[rows, None]
        sums = sums_by(period, weights * np.c_[np.ones(len(y)), times, y], _PERIODS)
        sums = sums[sums[:, 0] > 0]
        times, means = sums[:, 1] / sums[:, 0], sums[:, 2:] / sums[:, :1]
        if self.scaling.link == "log":
            means = np.log(np.maximum(means, 1e-3 * means.mean(axis=0) + 1e-30))
        terms = [times, np.ones(len(times))]
        years = times * self.clock.feature.scale / _YEAR
        is_date = self.rows.encoder.columns[self.clock.feature.column].kind == "date"
        if is_date and 1.2 < np.ptp(years) < len(times) / 4:
            terms += [np.sin(2 * np.pi * years), np.cos(2 * np.pi * years)]
        root, design = np.sqrt(sums[:, :1]), np.transpose(terms)
        coefficients = np.linalg.lstsq(root * design, root * means, None)[0]
        return _Line(coefficients[0], _wandering(times, means - design @ coefficients))

    def _try(
        self, trends: list[Trend], earlier: Indices, later: Indices, fraction: float
    ) -> list[_Outcome]:
        """The trends have the same slopes, so one network serves them all."""
        X, offsets = self.rows.X, trends[0].offsets(self.rows.X)
        context = replace(self.context.within(fraction), task=self.make_task(offsets))
        groups, entities = self.rows.groups, self.key.entities if self.key else None
        # If later rows are of new entities, they are compared with new ones: that error is known.
        if entities is not None and np.isin(entities[later], entities[earlier]).mean() < 0.5:
            groups = join(groups, entities)
        folds = make_folds(context, earlier, groups)[:1]
        ensemble, held, outputs, _ = train_ensemble(context, [PROBE], folds)
        before = self._variance(outputs + offsets[held], held)
        outcomes = []
        for trend in trends:
            z = ensemble.outputs(trend.inputs(X[later])) + offsets[later]
            horizon = float(np.sqrt(np.mean(trend.time_past_end(X[later]) ** 2)))
            loss = self.context.task.error(z, later)[0]
            outcomes.append(_Outcome(loss, self._variance(z, later) - before, horizon))
        return outcomes

    def _variance(self, z: Floats, rows: Indices) -> Floats:
        """From the mean absolute error, as if errors were normal. Zeros have no logarithm."""
        y = self.rows.y[rows].reshape(z.shape)
        weights = self.rows.weights[rows, None] * ((y != 0) | (self.scaling.link != "log"))
        errors = (weights * abs(self.scaling.to_raw(y) - z)).sum(axis=0)
        return np.asarray(np.pi / 2 * (errors / (weights.sum(axis=0) + 1e-300)) ** 2)


def _wandering(times: Floats, levels: Floats) -> Floats:
    """The slope of the variogram between a short lag and a longer one, in which noise cancels."""
    short = max(len(times) // 24, 1)
    if len(times) < 8 * short:
        return np.zeros(levels.shape[1])
    near, far = (np.mean((levels[k:] - levels[:-k]) ** 2, axis=0) for k in (short, 3 * short))
    return np.asarray(np.maximum(far - near, 0) / (2 * short * np.diff(times).mean()))
