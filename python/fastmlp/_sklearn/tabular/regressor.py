from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from fastmlp._base.arguments import number, place
from fastmlp._base.types import Floats, Indices, Numbers, TableLike
from fastmlp._io.state import State
from fastmlp._losses import Gamma, Loss, Quantile
from fastmlp._sklearn.tabular import storage
from fastmlp._sklearn.tabular.base import BaseTabular
from fastmlp._sklearn.tabular.columns.notices import warn
from fastmlp._sklearn.tabular.docstrings import with_common_docs
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.tasks import Task
from fastmlp._sklearn.tabular.export.methods import IntervalExporting
from fastmlp._sklearn.tabular.grouping.keys import Key
from fastmlp._sklearn.tabular.regression.blanks import blank_variances, seldom_blank
from fastmlp._sklearn.tabular.regression.fitted import FittedTargets
from fastmlp._sklearn.tabular.regression.intervals import ErrorModel, Levels, central_levels
from fastmlp._sklearn.tabular.regression.outliers import wild_rows
from fastmlp._sklearn.tabular.regression.scaling import Scaling, choose_loss, read_loss
from fastmlp._sklearn.tabular.regression.trend import Backtest, find_clock
from fastmlp._sklearn.tabular.rows import Rows
from fastmlp._sklearn.tabular.training import Training, train
from fastmlp._sklearn.targets import as_targets


@with_common_docs
@dataclass(kw_only=True, eq=False, repr=False)
class TabularRegressor(RegressorMixin, IntervalExporting, BaseTabular):  # type: ignore[misc]
    """Predictions, quantiles and intervals from a raw table, with nothing to scale, encode or tune.

    Parameters
    ----------
    loss : str or Loss, default="auto"
        What `predict` aims at. "auto" estimates the mean, with a loss and a link that suit the
        targets. So do "squared_error", "poisson", "gamma", "tweedie" and `Tweedie(power)`.
        "absolute_error" estimates the median, and `Quantile(level)` that quantile.
    {common parameters}

    Attributes
    ----------
    loss_ : Loss
        What training minimised, on scaled targets.
    link_ : {"identity", "log"}
        Whether the networks give the target or its logarithm.
    time_column_ : str or None
        The column past whose last value the intervals widen.
    has_trend_ : bool
        Whether predictions go on rising or falling there.
    oof_prediction_ : ndarray shaped like y
        Each row's prediction by networks that did not train on it, its copies or its entity. With
        `X_val`, the rows are those. A row that was never held out has NaN. Files and pickles leave
        it out.
    validation_score_, constant_score_ : float
        The weighted R² of `oof_prediction_`, and that of the constant which is best in training.
    {common attributes}

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> table = {"area": random.uniform(30, 200, 300), "town": ["Ely", "Rye"] * 150}
    >>> price = 3 * table["area"] + random.normal(0, 10, 300)
    >>> model = fm.TabularRegressor(effort=0.2, random_state=0).fit(table, price)
    >>> house = {"area": 100, "town": "Rye"}
    >>> model.predict(house).round(-2)
    array([300.])
    >>> low, high = model.predict_interval(house, coverage=0.9)
    >>> bool(260 < low[0] < 300 < high[0] < 340)
    True
    """

    _kind = "tabular_regressor"

    loss: Loss | str = "auto"

    def predict(self, X: TableLike) -> Floats:
        """Estimate each row's mean, or whatever else `loss` aims at.

        Parameters
        ----------
        X : table of shape (rows, columns), or one row as a dict
            Columns are matched by name, where both sides have names.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            Shaped like y. A target that was never negative is not predicted below zero.
        """
        return self._predict_encoded(self._encode(X))

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Give bounds that hold a fraction of the targets, on average over the rows.

        Parameters
        ----------
        X : table of shape (rows, columns), or one row as a dict
            Columns are matched by name, where both sides have names.
        coverage : float, default=0.9
            That fraction. Half of the rest lies on each side, unless one bound is zero and the
            target often is too.

        Returns
        -------
        low, high : ndarray of shape (rows,) or (rows, targets)
            They are infinite where too few rows were held out to vouch for the coverage.
        """
        coverage = number("coverage", coverage, above=0, below=1)
        bounds = self._quantiles(self._encode(X), central_levels(coverage))
        return bounds[:, 0], bounds[:, 1]

    def predict_quantiles(self, X: TableLike, levels: TableLike = (0.1, 0.5, 0.9)) -> Floats:
        """Estimate quantiles of each row's target. They never cross.

        Parameters
        ----------
        X : table of shape (rows, columns), or one row as a dict
            Columns are matched by name, where both sides have names.
        levels : float or list of float, default=(0.1, 0.5, 0.9)
            Between 0 and 1, in any order.

        Returns
        -------
        ndarray of shape (rows, levels) or (rows, levels, targets)
            The latter if y had two dimensions.
        """
        wanted = np.array([Quantile(levels).levels])
        return self._quantiles(self._encode(X), lambda zero, is_negative: wanted)

    @property
    def loss_(self) -> Loss:
        """What training minimised, on scaled targets."""
        self._check_fitted()
        return self._targets.loss

    @property
    def link_(self) -> str:
        """Whether the networks give the target, "identity", or its logarithm, "log"."""
        self._check_fitted()
        return self._targets.scaling.link

    @property
    def time_column_(self) -> str | None:
        """The column past whose last value the intervals widen."""
        self._check_fitted()
        trend = self._targets.trend
        return self._encoder.columns[trend.clock.feature.column].name if trend else None

    @property
    def has_trend_(self) -> bool:
        """Whether predictions go on rising or falling past the last date."""
        self._check_fitted()
        return bool(self._targets.trend and self._targets.trend.is_sloped)

    def _raw_outputs(self, encoded: Floats) -> Floats:
        if not (trend := self._targets.trend):
            return self._model.outputs(encoded)
        return trend.added(self._model.outputs(trend.inputs(encoded), encoded), encoded)

    def _as_prediction(self, z: Floats) -> Floats:
        y = self._targets.scaling.to_targets(z)
        return y[:, 0] if self._targets.is_flat else y

    def _quantiles(self, encoded: Floats, levels: Levels) -> Floats:
        targets, z = self._targets, self._raw_outputs(encoded)
        rows = self._model.known_rows(encoded)
        variances = blank_variances(
            self._raw_outputs, encoded, z, self._encoder.features, targets.seldom_blank
        )
        if targets.trend:
            variances += targets.trend.variances(encoded)
            encoded = targets.trend.inputs(encoded)
        result = targets.errors["scale"].quantiles(targets.scaling, encoded, z, variances, levels)
        if len(rows):
            result[rows] = targets.errors["known_scale"].quantiles(
                targets.scaling, encoded[rows], z[rows], variances[rows], levels
            )
        return result[:, :, 0] if targets.is_flat else result

    def _read_targets(self, y: TableLike) -> Numbers:
        y, loss = as_targets(y).astype(np.float64), read_loss(self.loss)
        is_wrong, expected = ~np.isfinite(y), "finite numbers"
        if loss and loss.needs_output == "exp" and not is_wrong.any():
            is_wrong, expected = y <= 0 if isinstance(loss, Gamma) else y < 0, loss.expects
        if (wrong := np.argwhere(is_wrong)).size:
            value = str(y[tuple(wrong[0])]).replace("nan", "NaN")
            raise ValueError(f"y must hold {expected}, got {value} at {place(wrong[0])}")
        return np.asarray(y)

    def _wild_rows(self, X: Floats, y: Numbers, numbers: Indices, given: int) -> Indices:
        wild = wild_rows(X, y.reshape(len(y), -1)) if self.loss == "auto" else numbers[:0]
        if len(wild):
            places = [
                f"{y[i]} at row {row} of y"
                if row < given
                else f"{y[i]} at row {row - given} of y_val"
                for i, row in zip(wild[:5], numbers[wild[:5]], strict=True)
            ]
            more = f" and {len(wild) - 5} more" if len(wild) > 5 else ""
            warn(
                f"The fit leaves out {', '.join(places)}{more}: far from all other targets, and so "
                "taken for a mistake. To keep such rows, set loss"
            )
        return wild

    def _make_task(self, rows: Rows, weights: Floats) -> Task:
        y = rows.y.reshape(len(rows.y), -1)
        loss = read_loss(self.loss) or choose_loss(y)
        scaling = Scaling.fit(y, loss)
        self._targets = FittedTargets(loss, rows.y.ndim == 1, scaling, None, [], {})
        return scaling.task(loss, y, weights)

    def _train(self, context: FitContext, rows: Rows, key: Key | None) -> tuple[Training, Floats]:
        y, scaling, trend = rows.y.reshape(len(rows.y), -1), self._targets.scaling, None
        make_task = partial(scaling.task, self._targets.loss, y, context.task.weights)
        if clock := find_clock(rows):
            trend = Backtest(context.aside(0.15), rows, key, clock, scaling, make_task).run()
        offsets = trend.offsets(rows.X) if trend else np.zeros(y.shape)
        context = replace(context, task=make_task(offsets))
        training = train(context, rows, key)

        def error_model(held: Indices, z: Floats, fraction: float) -> ErrorModel:
            z, groups = z + offsets[held], training.groups
            return ErrorModel.fit(context.aside(fraction), scaling, held, z, y[held], groups)

        members, known = training.members, training.known
        errors = {"scale": error_model(members.held, members.held_outputs, 0.25)}
        if known:
            errors["known_scale"] = error_model(known.trained.held, known.held_outputs, 0.35)
        # The errors for new entities are measured, so a new identifier adds nothing to them.
        seldom = seldom_blank(rows.X[rows.train], rows.encoder.features)
        seldom = sorted(set(seldom) - set(key.identifier if key else ()))
        self._targets = replace(self._targets, trend=trend, seldom_blank=seldom, errors=errors)
        return training, members.held_outputs + offsets[members.held]

    def _held_out_score(self, z: Floats, y: Numbers, task: Task, held: Indices) -> float:
        scaling, fractions = self._targets.scaling, task.fractions(held)[:, 0]
        y, predicted = map(scaling.standardised, (y.reshape(z.shape), scaling.to_targets(z)))
        errors, total = (fractions @ (y - other) ** 2 for other in (predicted, fractions @ y))
        return float(np.mean(np.where(total, 1 - errors / np.where(total, total, 1), errors == 0)))

    def _describe_targets(self) -> tuple[dict[str, Any], storage.Ensembles]:
        networks = {role: model.networks for role, model in self._targets.errors.items()}
        return self._targets.describe(), networks

    def _restore_model(self, state: State) -> None:
        targets, features = state.description["targets"], self._encoder.features
        self._model, others = storage.restore_model(
            state, len(features), len(targets["centre"]), self.device
        )
        self._targets = FittedTargets.rebuild(targets, others, features)
        if self._model.entities and "known_scale" not in others:
            raise KeyError("known_scale")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
