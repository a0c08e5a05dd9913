"""`MLPRegressor`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if

from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._engine.subset import Objective, Subset
from fastmlp._losses import CustomLoss, Gaussian, Loss, LossLike, Quantile, as_loss
from fastmlp._sklearn.fitting import OneFitAtATime
from fastmlp._sklearn.mlp.base import BaseMLP, has_step_solver
from fastmlp._sklearn.mlp.docstrings import with_common_docs
from fastmlp._sklearn.targets import as_targets


@dataclass(eq=False, repr=False)
class _LossFirst:
    """Puts `loss` at the head of the positional parameters."""

    loss: LossLike = "squared_error"


@with_common_docs
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP, _LossFirst):  # type: ignore[misc]
    """A neural network regressor that stands in for scikit-learn's `MLPRegressor`.

    Parameters
    ----------
    loss : str, loss or callable, default="squared_error"
        Also "poisson", "gamma", "tweedie", "absolute_error", "huber", "quantile", "gaussian", or
        an object such as `fastmlp.Quantile(0.9)`.
    {common parameters}

    Attributes
    ----------
    {common attributes}

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    >>> y = X[:, 0] * X[:, 1]
    >>> model = fm.MLPRegressor(activation="tanh", solver="lbfgs", tol=0.01, random_state=0)
    >>> model.fit(X, y).score(X, y) > 0.98
    True
    """

    hidden_layer_sizes: int | Iterable[int] = (100,)
    activation: str = "relu"
    _solvers = (*BaseMLP._solvers, "lm")

    @available_if(has_step_solver)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: TableLike, y: TableLike, sample_weight: TableLike = None) -> Self:
        """Train for one epoch.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The inputs.
        y : array-like of shape (rows,) or (rows, targets)
            The targets.
        sample_weight : array-like of shape (rows,), optional
            A factor on each row's loss.

        Returns
        -------
        self
            The estimator.
        """
        with OneFitAtATime(self):
            return self._partial_fit(X, y, sample_weight)

    def predict(self, X: TableLike) -> Floats:
        """Predict the targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The inputs.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)
            For several targets or quantiles, a column for each.
        """
        outputs = self._outputs(X)
        if self._has_variances:
            outputs = outputs[:, : outputs.shape[1] // 2]
        return outputs.ravel() if outputs.shape[1] == 1 else outputs

    _has_variances = False

    def _loss(self) -> Loss:
        loss = as_loss("squared_error" if self.loss is None else self.loss)
        if loss.needs_output not in (None, "exp"):
            raise ValueError(f"loss '{loss.name}' is for classifiers")
        return loss

    def _check_settings(self) -> None:
        super()._check_settings()
        self._loss()

    def _checked_y(self, y: TableLike) -> Numbers:
        y = as_targets(y)
        return np.asarray(column_or_1d(y, warn=True)) if y.shape[1:] == (1,) else y

    def _learn_targets(self, y: Numbers, first: bool, partial: bool) -> int:
        loss = self._loss()
        self._output = "exp" if loss.needs_output else "identity"
        self._has_variances = isinstance(loss, Gaussian)
        return math.prod(y.shape[1:]) * loss.outputs_per_target

    def _objective(self) -> Objective:
        """Summed over the targets, and halved for the squared error."""
        loss = self._loss()
        targets = loss.target_widths(self.n_outputs_)[0]
        scale = (
            1
            if isinstance(loss, CustomLoss)
            else targets / (2 if loss.name == "squared_error" else 1)
        )
        return Objective(loss, self.alpha, scale, l2_over_rows=True)

    def _loss_offset(self, data: Subset) -> float:
        """Turns a loss such as Poisson's into half the deviance, which is zero at a perfect fit."""
        if self._output != "exp":
            return 0.0
        with np.errstate(all="ignore"):  # the core reports a target that is out of range
            lowest = np.sum(data.objective.loss.lowest(data.targets().astype(np.float64)), axis=1)
        weights = data.row_weights()
        return -float(np.mean(lowest if weights is None else weights * lowest))

    def _loss_unit(self, y: Numbers) -> float:
        """That of a constant prediction, so that `tol` means what it does for R²."""
        name, deviations = self._loss().name, y.std(axis=0, dtype=np.float64)
        if name == "squared_error":
            return (
                float(deviations @ deviations / 2) or math.inf
            )  # a constant leaves nothing to gain
        return (float(deviations.sum()) or 1.0) if name in ("absolute_error", "quantile") else 1.0

    def _validation_score(self, y: Numbers, outputs: Floats, weights: Floats | None) -> float:
        """R², averaged over the targets. Of several quantiles, the most central one counts."""
        if isinstance(loss := self._loss(), Quantile):
            outputs = outputs[:, np.argmin(abs(np.array(loss.levels) - 0.5)) :: len(loss.levels)]
        y = y.astype(np.float64)
        missed = np.average((outputs[:, : y.shape[1]] - y) ** 2, 0, weights)
        variance = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
        unexplained = np.divide(missed, variance, out=1.0 * (missed > 0), where=variance > 0)
        return float(1 - unexplained.mean())
