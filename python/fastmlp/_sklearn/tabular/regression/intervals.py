"""Quantiles of the targets: a network learns the scale of the errors, and a table their shape."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.ensemble.bagging import Ensemble, train_ensemble
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.folds import make_folds
from fastmlp._sklearn.tabular.ensemble.recipes import ERROR_SCALE
from fastmlp._sklearn.tabular.ensemble.tasks import LogLinkRegression
from fastmlp._sklearn.tabular.regression.distribution import ErrorQuantiles, Hurdle
from fastmlp._sklearn.tabular.regression.scaling import Scaling

# From the chances of exactly zero (rows, 1), and whether the target is negative, to the levels.
Levels = Callable[[Floats, bool], Floats]

_MIN_ZERO_FRACTION = 0.03  # for a hurdle under the identity link


@dataclass(frozen=True)
class ErrorModel:
    networks: Ensemble  # their outputs are the logarithms of the errors' scales
    hurdles: list[Hurdle]  # one for each target, like the next
    tables: list[ErrorQuantiles]

    @classmethod
    def fit(
        cls,
        context: FitContext,
        scaling: Scaling,
        held: Indices,
        z: Floats,
        y: Floats,
        groups: Indices,
    ) -> ErrorModel:
        """From the raw outputs `z` and the targets `y` of the held-out rows."""
        raw, weights = scaling.to_raw(y), context.task.weights[held]
        is_zero = (y == 0) & (scaling.signs != 0) & (scaling.scale != 0)
        is_zero &= (is_zero.mean(axis=0) >= _MIN_ZERO_FRACTION) | (scaling.link == "log")
        columns = zip(z.T, raw.T, is_zero.T, strict=True)
        hurdles = [Hurdle.fit(*column, weights) for column in columns]
        centres = np.transpose([hurdle.centre(z[:, i]) for i, hurdle in enumerate(hurdles)])
        errors = np.where(is_zero, 0, raw - centres)

        sizes = abs(errors) + 1e-6
        typical = (sizes * ~is_zero).sum(axis=0) / np.maximum((~is_zero).sum(axis=0), 1) + 1e-6
        rows = np.flatnonzero(~is_zero.all(axis=1))
        rows = rows if len(rows) >= 2 else np.arange(max(len(held), 2)) % len(held)
        ratios = np.where(is_zero, 1, sizes / typical)[rows].astype(np.float32)
        task = LogLinkRegression(ratios, weights[rows] / weights[rows].mean(), y.shape[1], 1.0)
        context = replace(context, X=context.X[held[rows]], task=task)
        folds = make_folds(context, np.arange(len(rows)), groups[held[rows]], 2)
        networks, judged, log_scales, _ = train_ensemble(context, [ERROR_SCALE], folds)

        rows = rows[judged]
        relative, counted = errors[rows] / np.exp(log_scales), ~is_zero[rows]
        tables = [
            ErrorQuantiles.fit(column[counts], weights[rows][counts])
            for column, counts in zip(relative.T, counted.T, strict=True)
        ]
        return cls(networks, hurdles, tables)

    def quantiles(
        self, scaling: Scaling, X: Floats, z: Floats, variances: Floats, levels: Levels
    ) -> Floats:
        """(rows, levels, targets), in the units of y. `variances` are of further errors in z."""
        scales = np.exp(self.networks.outputs(X), dtype=np.float64)
        raw, zeros = [], []
        for i, (hurdle, table) in enumerate(zip(self.hurdles, self.tables, strict=True)):
            output, variance = z[:, i, None], variances[:, i, None]
            reach = np.sqrt(1.5 * variance) * [-1, 0, 1]
            zero = hurdle.zero_chance(output + reach).mean(axis=1, keepdims=True)
            # Levels count from zero outwards, as the log link does and the identity does not.
            is_negative = scaling.signs[i] < 0
            wanted = levels(zero, is_negative)
            outwards = 1 - wanted if is_negative else wanted
            zeros.append(outwards <= zero)
            others = (outwards - zero) / np.maximum(1 - zero, 1e-12)
            others = 1 - others if is_negative and scaling.link != "log" else others
            errors = table.at(others, scales[:, i, None], variance)
            raw.append(hurdle.centre(output) + errors)
        outputs = np.where(scaling.scale, np.stack(raw, axis=2), 0)
        with np.errstate(over="ignore"):
            return np.where(np.stack(zeros, axis=2), 0.0, scaling.to_targets(outputs))


def central_levels(coverage: float) -> Levels:
    """Equal tails. Where one bound is zero anyway, all of the misses go to the other side."""

    def levels(zero: Floats, is_negative: bool) -> Floats:
        tail = (1 - coverage) / 2
        outwards = np.where(zero >= tail, [0, coverage], [tail, 1 - tail])
        return 1 - outwards[:, ::-1] if is_negative else outwards

    return levels
