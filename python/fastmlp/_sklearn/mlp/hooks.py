"""Hooks that keep an estimator's fitted attributes, and stop it as scikit-learn would."""

import math
import warnings
from typing import Any

from scipy.sparse import csr_array

from fastmlp._base.types import SparseRows
from fastmlp._sklearn.mlp.input import Validation
from fastmlp._training.head import Head
from fastmlp._training.loop import Fit, Hook


class RecordEpoch(Hook):
    """Sets SGD's rate before an epoch, and notes its loss afterwards."""

    def __init__(self, estimator: Any, rows: int, loss_offset: float) -> None:
        self._estimator, self._rows, self._loss_offset = estimator, rows, loss_offset

    def before_epoch(self, fit: Fit) -> None:
        estimator = self._estimator
        if estimator.solver == "sgd":
            estimator._pacing.set_rate(fit, estimator, estimator.t_)

    def after_epoch(self, fit: Fit) -> None:
        estimator = self._estimator
        estimator.loss_ = fit.score = loss = fit.score + self._loss_offset
        estimator.n_iter_ = fit.epoch
        estimator.t_ += self._rows
        estimator.loss_curve_.append(loss)
        best = estimator.best_loss_
        if not estimator.early_stopping and (best is None or loss < best):
            estimator.best_loss_ = loss
        if estimator.verbose:
            print(f"Iteration {fit.epoch}, loss = {loss:.8f}")


class ScoreValidation(Hook):
    """Records the validation figures and, under early stopping, gives the one to stop on."""

    def __init__(self, estimator: Any, validation: Validation, scorer: Any) -> None:
        self._estimator, self._scorer = estimator, scorer
        self._data, self._weights = validation
        self._head, self._y = Head(self._data), self._data.targets()
        self._loss_offset = estimator._loss_offset(self._data)
        self._loss_unit = estimator._loss_unit(self._y)
        self._scores: list[float] = []  # of this fit

    def after_epoch(self, fit: Fit) -> None:
        estimator = self._estimator
        loss, score = math.inf, -math.inf
        if (z := self._head.raw_outputs()) is not None:
            loss = self._head.mean_loss(z) + self._loss_offset
            score = estimator._validation_score(self._y, self._head.predictions(z), self._weights)
        self._scores.append(score)
        if estimator.validation_scores_ is None or estimator.validation_loss_curve_ is None:
            estimator.validation_scores_, estimator.validation_loss_curve_ = [], []
        estimator.validation_scores_.append(score)
        estimator.validation_loss_curve_.append(loss)
        if estimator.verbose:
            print(f"Validation score: {score:f}, loss: {loss:f}")
        if not estimator.early_stopping:
            return
        if self._scorer is not None:
            fit.score = -self._ask_scorer()
        else:
            fit.score = loss / self._loss_unit if estimator.stopping_metric == "loss" else -score

    def finish(self, fit: Fit) -> None:
        if self._scores:  # that of the weights that are returned
            kept = fit.history.best_epoch
            self._estimator.best_validation_score_ = self._scores[-1 if kept is None else kept]

    def _ask_scorer(self) -> float:
        X = self._data.inputs()
        matrix = csr_array(X[:3], X.shape) if isinstance(X, SparseRows) else X
        keywords = {} if self._weights is None else {"sample_weight": self._weights}
        with warnings.catch_warnings():  # the rows have lost their column names by now
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            y = self._estimator._decode(self._y)
            return float(self._scorer(self._estimator, matrix, y, **keywords))


class StopWithoutGain(Hook):
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def after_epoch(self, fit: Fit) -> None:
        estimator = self._estimator
        if fit.history.stop_reason or not estimator._pacing.should_stop(
            estimator, fit.score, False
        ):
            return
        fit.history.stop_reason = "early_stopping" if estimator.early_stopping else "converged"
        if estimator.verbose:
            print(
                f"No gain of tol={estimator.tol} in {estimator.n_iter_no_change} epochs: stopping"
            )
