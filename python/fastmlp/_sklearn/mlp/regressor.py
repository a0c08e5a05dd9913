import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.special
from sklearn.base import RegressorMixin
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if

from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._data.dataset import Examples, Goal
from fastmlp._data.streams import split_off
from fastmlp._losses import CustomLoss, Gaussian, Loss, LossLike, Quantile, resolve_loss
from fastmlp._sklearn.mlp.base import BaseMLP, has_step_solver
from fastmlp._sklearn.targets import as_targets


@dataclass(eq=False, repr=False)
class _LossFirst:
    """Puts `loss` at the head of the positional parameters."""

    loss: LossLike = "squared_error"


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP, _LossFirst):  # type: ignore[misc]
    """A drop-in replacement for `sklearn.neural_network.MLPRegressor`.

    It takes that class's parameters, with the same meanings, and these:

    loss : also "absolute_error", "huber", "quantile", "gaussian", or a loss such as
        `fastmlp.Quantile(0.9)`.
    dropout : the share of hidden units that each training step leaves out.
    stopping_metric : what `early_stopping` watches: "loss", "score" (R²), or a scorer.
    device : "cpu" or "cuda".
    """

    __module__ = "fastmlp"

    hidden_layer_sizes: int | Iterable[int] = (100,)
    activation: str = "relu"

    @available_if(has_step_solver)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: TableLike, y: TableLike, sample_weight: TableLike = None) -> Self:
        """Trains for one epoch."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: TableLike) -> Floats:
        """(rows,) for one target, and otherwise a column for each target and quantile."""
        outputs = self._outputs(X)
        if self._has_variances:
            outputs = outputs[:, : outputs.shape[1] // 2]
        return outputs.ravel() if outputs.shape[1] == 1 else outputs

    _has_variances = False

    def _loss(self) -> Loss:
        is_poisson = getattr(self.loss, "name", self.loss) == "poisson"
        return resolve_loss(self.loss, "exp" if is_poisson else "linear")

    def _check_settings(self) -> None:
        super()._check_settings()
        self._loss()

    def _checked_y(self, y: TableLike) -> Numbers:
        y = as_targets(y)
        return np.asarray(column_or_1d(y, warn=True)) if y.shape[1:] == (1,) else y

    def _learn_targets(self, y: Numbers, first: bool, partial: bool) -> int:
        loss = self._loss()
        self.out_activation_ = "exp" if loss.needs_output else "identity"
        self._has_variances = isinstance(loss, Gaussian)
        return math.prod(y.shape[1:]) * (2 if self._has_variances else len(loss.knobs()))

    def _encode(self, y: Numbers) -> Numbers:
        return y

    def _goal(self) -> Goal:
        """Summed over the targets, and halved for the squared error."""
        loss = self._loss()
        targets = loss.target_widths(self.n_outputs_)[0]
        scale = (
            1
            if isinstance(loss, CustomLoss)
            else targets / (2 if loss.name == "squared_error" else 1)
        )
        return Goal(loss, self.alpha, scale, l2_over_rows=True)

    def _loss_offset(self, examples: Examples) -> float:
        """Turns the Poisson loss into half the deviance, which is zero at a perfect fit."""
        if self.out_activation_ != "exp":
            return 0.0
        y = examples.chosen(examples.y).astype(np.float64)
        weights = 1 if examples.weights is None else examples.chosen(examples.weights)
        return float(np.mean(weights * (scipy.special.xlogy(y, y) - y).sum(axis=1)))

    def _loss_unit(self, y: Numbers) -> float:
        """That of a constant prediction, so that `tol` means what it does for R²."""
        name, spreads = self._loss().name, y.std(axis=0, dtype=np.float64)
        if name == "squared_error":
            return float(spreads @ spreads / 2) or math.inf  # a constant leaves nothing to gain
        return (float(spreads.sum()) or 1.0) if name in ("absolute_error", "quantile") else 1.0

    def _split(self, examples: Examples) -> tuple[Examples, Examples]:
        return split_off(examples, self.validation_fraction, math.ceil)

    def _validation_score(self, y: Numbers, outputs: Floats, weights: Floats | None) -> float:
        """R², averaged over the targets. Of several quantiles, the most central one counts."""
        if isinstance(loss := self._loss(), Quantile):
            outputs = outputs[:, np.argmin(abs(np.array(loss.levels) - 0.5)) :: len(loss.levels)]
        y = y.astype(np.float64)
        missed = np.average((outputs[:, : y.shape[1]] - y) ** 2, 0, weights)
        spread = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
        unexplained = np.divide(missed, spread, out=1.0 * (missed > 0), where=spread > 0)
        return float(1 - unexplained.mean())
