"""What the classifier and the regressor share: the course of a fit."""

import operator
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring

from fastmlp._base.pickling import PickledByPublicName
from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._data.dataset import read_rows
from fastmlp._data.preparation import FitData
from fastmlp._data.weights import class_counts, class_weight_table, weighted_by_class
from fastmlp._engine.engine import Engine
from fastmlp._engine.errors import DivergenceError
from fastmlp._engine.subset import Objective, Subset
from fastmlp._engine.trainer import StepSettings, Trainer
from fastmlp._optimizers import LBFGS, LevenbergMarquardt, Optimizer
from fastmlp._sklearn.fitting import OneFitAtATime, keeps_state_on_error
from fastmlp._sklearn.mlp.exporting import MLPExporting
from fastmlp._sklearn.mlp.hooks import RecordEpoch, ScoreValidation, StopWithoutGain
from fastmlp._sklearn.mlp.input import InputReader, Validation
from fastmlp._sklearn.mlp.pacing import Pacing
from fastmlp._sklearn.mlp.settings import ParameterError
from fastmlp._sklearn.targets import as_sample_weight
from fastmlp._training.lbfgs import LbfgsSolver
from fastmlp._training.levenberg_marquardt import LevenbergMarquardtSolver
from fastmlp._training.loop import Fit, Hook, Solver
from fastmlp._training.search import SearchSolver
from fastmlp._training.standstill import judge_standstill
from fastmlp._training.steps import StepSolver
from fastmlp._training.stopping import KeepBest

_AUTO_BATCH_ROWS = 200


class _Prepared(NamedTuple):
    """What one `partial_fit` leaves for the next, so that it need not check the settings again."""

    settings: tuple[Any, ...]
    engine: Engine
    objective: Objective
    steps: StepSettings
    class_weights: Floats | None


def has_step_solver(estimator: BaseMLP) -> bool:
    if estimator._searches:
        raise AttributeError(
            f"partial_fit needs the solver 'adam' or 'sgd', got {estimator.solver!r}"
        )
    return True


class BaseMLP(MLPExporting, InputReader, PickledByPublicName, BaseEstimator):  # type: ignore[misc]
    _prepared: _Prepared | None = None
    _pacing: Pacing
    loss_curve_: list[float]
    validation_scores_: list[float] | None
    validation_loss_curve_: list[float] | None
    best_loss_: float | None
    best_validation_score_: float | None
    stop_reason_: str | None

    @cached_property
    def _read_settings(self) -> Callable[[Any], tuple[Any, ...]]:
        return operator.itemgetter(*(field.name for field in fields(self)))

    # What the two estimators do differently.

    def _validation_score(self, y: Numbers, outputs: Floats, weights: Floats | None) -> float:
        raise NotImplementedError

    def _decode(self, y: Numbers) -> Numbers:
        return y[:, 0] if y.shape[1] == 1 else y

    def _loss_offset(self, data: Subset) -> float:
        return 0.0

    def _loss_unit(self, y: Numbers) -> float:
        """What a validation loss is measured in before it is held against `tol`."""
        return 1.0

    def _check_all_settings(self) -> None:
        try:
            self._check_settings()
        except (TypeError, ValueError) as error:
            raise ParameterError(f"{type(self).__name__}: {error}") from None
        if self.learning_rate != "constant" and self.solver != "sgd":
            warnings.warn(
                f"learning_rate={self.learning_rate!r} applies only to solver='sgd', and is "
                f"ignored under {self.solver!r}",
                stacklevel=4,
            )
        if self.stopping_metric != "loss" and not self.early_stopping:
            warnings.warn("stopping_metric applies only with early_stopping=True", stacklevel=4)

    def _prepare(
        self, X: TableLike, y: TableLike, sample_weight: TableLike, partial: bool
    ) -> FitData:
        self._check_all_settings()
        first = not self.__sklearn_is_fitted__() or not (partial or self.warm_start)
        data = self._read_training_rows(X, y, sample_weight, first, partial)
        self.n_layers_ = self.network_.n_layers + 1
        if first or "t_" not in self.__dict__:
            self.t_, self.loss_curve_, self._pacing = 0, [], Pacing()
            self.validation_scores_ = self.validation_loss_curve_ = self.best_loss_ = None
        self.best_validation_score_ = self.stop_reason_ = None
        return data

    def fit(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: TableLike = None,
        *,
        X_val: TableLike = None,
        y_val: TableLike = None,
        sample_weight_val: TableLike = None,
    ) -> Self:
        """Train the model: from new weights or, with `warm_start`, from the present ones.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The inputs, which should be of about unit size.
        y : array-like of shape (rows,) or (rows, targets)
            The labels or the targets.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        X_val, y_val, sample_weight_val : array-like, optional
            Rows that are scored after each epoch, in place of `validation_fraction`.

        Returns
        -------
        self
            The fitted estimator.
        """
        with OneFitAtATime(self):
            with keeps_state_on_error(self):
                data = self._prepare(X, y, sample_weight, partial=False)
                train, validation = self._with_validation(data, X_val, y_val, sample_weight_val)
                hooks = self._hooks(train, validation)
                if self.solver == "lm":
                    LevenbergMarquardtSolver.check(train)
            with Trainer(train.engine) as trainer:
                warning = self._train(trainer, train, hooks)
        if warning:
            warnings.warn(warning, ConvergenceWarning, stacklevel=2)
        return self

    def _hooks(self, train: Subset, validation: Validation | None) -> list[Hook]:
        hooks: list[Hook] = [RecordEpoch(self, train.rows, self._loss_offset(train))]
        scorer = None
        if self.stopping_metric not in ("loss", "score"):
            scorer = check_scoring(self, self.stopping_metric)
        if validation:
            hooks.append(ScoreValidation(self, validation, scorer))
        if self.early_stopping:
            hooks.append(KeepBest())
        if self.early_stopping or not self._searches:
            hooks.append(StopWithoutGain(self))
        return hooks

    def _train(self, trainer: Trainer, train: Subset, hooks: list[Hook]) -> str | None:
        """Returns a warning unless training has converged."""
        self._prepared, self._pacing, self.n_iter_ = None, Pacing(), 0
        self.best_loss_ = None if self.early_stopping else np.inf
        solver: Solver
        optimizer: Optimizer
        if self.solver == "lbfgs":
            optimizer = LBFGS(tolerance=self.tol, max_evaluations=min(self.max_fun, 2**62))
            solver = LbfgsSolver(trainer, train, optimizer, loss_floor=1.0)
        elif self.solver == "lm":
            optimizer, trainer.engine.record.fit = LevenbergMarquardt(tolerance=self.tol), None
            solver = LevenbergMarquardtSolver(trainer, train, optimizer)
        else:
            if self.batch_size != "auto" and int(self.batch_size) > train.rows:
                message = f"batch_size={self.batch_size} is clipped to the {train.rows} rows"
                warnings.warn(message, stacklevel=3)
            solver = StepSolver(train, self._step_settings())
            optimizer = solver.settings.optimizer
            trainer.clear_moments()  # a warm start takes over the weights only
        _record_settings(train, optimizer)
        reason = _run(Fit(trainer, solver, self.max_iter, hooks)).history.stop_reason

        self.stop_reason_ = {None: "max_iter", "max_evaluations": "max_fun"}.get(reason, reason)
        if self.stop_reason_ in ("max_iter", "max_fun"):
            return (
                f"Maximum iterations ({self.n_iter_}) reached before the {self.solver} solver "
                f"converged. Raise {self.stop_reason_}, or scale the data"
            )
        if isinstance(solver, SearchSolver) and reason != "early_stopping":
            return solver.failure
        verdict, warning = judge_standstill(train)
        self.stop_reason_ = verdict if warning else reason
        return warning

    def _step_settings(self) -> StepSettings:
        batch_size = _AUTO_BATCH_ROWS if self.batch_size == "auto" else int(self.batch_size)
        return StepSettings(self._step_optimizer(), batch_size, bool(self.shuffle))

    def _partial_fit(self, X: TableLike, y: TableLike, sample_weight: TableLike) -> Self:
        """The caller holds `OneFitAtATime`."""
        prepared, settings = self._prepared, self._read_settings(self.__dict__)
        if (
            prepared
            and _are_same(settings, prepared.settings)
            and prepared.engine is self._fitted
            and not self._assigned
            and self._is_plain(X)
            and X.shape[1] == self.n_features_in_
            and type(y) is np.ndarray
        ):
            if sample_weight is not None:
                sample_weight = as_sample_weight(sample_weight, len(X), may_be_zero=True)
            y = self._encode(y if y.ndim == 1 else self._checked_y(y))
            data = read_rows(prepared.engine, prepared.objective, X, y, sample_weight)
            if len(X) > prepared.steps.batch_size:  # one bad batch takes no step anyway
                data.check()
        else:
            if self.early_stopping:
                raise ValueError("partial_fit does not support early_stopping=True")
            with keeps_state_on_error(self):
                data = self._prepare(X, y, sample_weight, partial=True).rows
                table = None
                if (class_weight := self._class_weight()) is not None:
                    table = class_weight_table(class_weight, class_counts(data))
            steps = self._step_settings()
            prepared = self._prepared = _Prepared(
                settings, data.engine, data.objective, steps, table
            )
            _record_settings(data, steps.optimizer)
        if prepared.class_weights is not None:
            data = weighted_by_class(data, prepared.class_weights)

        with Trainer(data.engine) as trainer:
            hooks = (RecordEpoch(self, len(data.dataset.y), self._loss_offset(data)),)
            fit = _run(Fit(trainer, StepSolver(data, prepared.steps), 1, hooks))
        self._pacing.should_stop(self, fit.score, True)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name in ("_prepared", "_read_settings", "_fitted"):
            state.pop(name, None)
        if "_pacing" in state:
            state["_pacing"] = state["_pacing"].state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_pacing" in state:
            state["_pacing"] = Pacing(**state["_pacing"])
        if "out_activation_" in state:  # as 0.1.0 stored it
            state["_output"], state["stop_reason_"] = state.pop("out_activation_"), None
        super().__setstate__(state)
        if self._network is not None:
            assigned = self._assigned
            self._adopt(self._network)
            self._assigned = assigned

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _are_same(settings: tuple[Any, ...], others: tuple[Any, ...]) -> bool:
    try:
        return settings == others
    except ValueError:  # another array of widths
        return False


def _record_settings(data: Subset, optimizer: Optimizer) -> None:
    """So that `network_.fit` goes on with them."""
    record = data.engine.record
    record.loss, record.optimizer, record.fit = data.objective.loss, optimizer, None


def _run(fit: Fit) -> Fit:
    try:
        fit.run()
    except DivergenceError as error:
        fit.trainer.engine.record.optimizer = None
        reworded = DivergenceError(
            "Solver produced non-finite parameter weights. The input data may contain large values "
            f"and need to be preprocessed. Or learning_rate_init is too high: {error.verdict}. The "
            "model keeps the last weights that were finite"
        )
        reworded.verdict = error.verdict
        raise reworded from None
    return fit
