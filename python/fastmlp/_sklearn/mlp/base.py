"""What the classifier and the regressor share: the course of a fit."""

import operator
import warnings
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring

from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._data.dataset import Examples, Goal, make_examples
from fastmlp._optimizers import LBFGS
from fastmlp._sklearn.mlp.input import InputReader, Validation
from fastmlp._sklearn.mlp.pacing import Pacing
from fastmlp._sklearn.mlp.settings import ParameterError
from fastmlp._sklearn.targets import as_sample_weight, keeps_state_on_error
from fastmlp._stopping import BestWeights
from fastmlp._training.solvers import DivergenceError, LbfgsSolver, StepSettings, StepSolver

_AUTO_BATCH_ROWS = 200


class _Prepared(NamedTuple):
    """What one `partial_fit` leaves for the next, so that it need not check the settings again."""

    settings: tuple[Any, ...]
    solver: StepSolver
    goal: Goal


def has_step_solver(estimator: "BaseMLP") -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs the solver 'adam' or 'sgd', got 'lbfgs'")
    return True


class BaseMLP(InputReader, BaseEstimator):  # type: ignore[misc]
    _prepared: _Prepared | None = None
    _pacing: Pacing
    loss_curve_: list[float]
    validation_scores_: list[float] | None
    validation_loss_curve_: list[float] | None
    best_loss_: float | None
    best_validation_score_: float | None

    @cached_property
    def _read_settings(self) -> Callable[[Any], tuple[Any, ...]]:
        return operator.attrgetter(*(field.name for field in fields(self)))

    # What the two estimators do differently.

    def _validation_score(self, y: Numbers, outputs: Floats, weights: Floats | None) -> float:
        raise NotImplementedError

    def _decode(self, y: Numbers) -> Numbers:
        return y[:, 0] if y.shape[1] == 1 else y

    def _loss_offset(self, examples: Examples) -> float:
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

    def _prepare(
        self, X: TableLike, y: TableLike, sample_weight: TableLike, partial: bool
    ) -> Examples:
        self._check_all_settings()
        first = not self.__sklearn_is_fitted__() or not (partial or self.warm_start)
        examples = self._read_examples(X, y, sample_weight, first, partial)
        self.n_layers_ = self.network_.n_layers + 1
        if first or "t_" not in self.__dict__:
            self.t_, self.loss_curve_, self._pacing = 0, [], Pacing()
            self.validation_scores_ = self.validation_loss_curve_ = None
            self.best_loss_ = self.best_validation_score_ = None
        return examples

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
        """Trains the model. `X_val` and `y_val` take the place of `validation_fraction`."""
        with keeps_state_on_error(self):
            train = self._prepare(X, y, sample_weight, partial=False)
            train, validation = self._with_validation(train, X_val, y_val, sample_weight_val)
            scorer = None
            if self.stopping_metric not in ("loss", "score"):
                scorer = check_scoring(self, self.stopping_metric)
        self._prepared, self._pacing, self.n_iter_ = None, Pacing(), 0
        self.best_loss_ = None if self.early_stopping else np.inf
        best = BestWeights(train.model, 0.0)
        try:
            converged = self._run_epochs(train, validation, scorer, best)
        except DivergenceError as error:
            raise _in_sklearn_words(error) from None
        finally:
            best.restore()
        if not converged:
            limit = "max_iter" if self.n_iter_ == self.max_iter else "max_fun"
            warnings.warn(
                f"Maximum iterations ({self.n_iter_}) reached before the {self.solver} solver "
                f"converged. Raise {limit}, or scale the data",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _step_solver(self, examples: Examples) -> StepSolver:
        batch_size = _AUTO_BATCH_ROWS if self.batch_size == "auto" else int(self.batch_size)
        settings = StepSettings(batch_size, bool(self.shuffle), self._update_rule())
        return StepSolver(examples.model, self.solver, settings)

    def _run_epochs(
        self, train: Examples, validation: Validation | None, scorer: Any, best: BestWeights
    ) -> bool:
        """Returns whether training ended by converging."""
        offset = self._loss_offset(train)
        solver: LbfgsSolver | StepSolver
        if self.solver == "lbfgs":
            optimizer = LBFGS(tolerance=self.tol, max_evaluations=min(self.max_fun, 2**62))
            solver = LbfgsSolver(train.model, optimizer, train, loss_floor=1.0)
        else:
            if self.batch_size != "auto" and int(self.batch_size) > train.rows:
                message = f"batch_size={self.batch_size} is clipped to the {train.rows} rows"
                warnings.warn(message, stacklevel=3)
            solver = self._step_solver(train)
            train.model.engine.reset_optimizer()  # a warm start takes over the weights only

        for _ in range(self.max_iter):
            loss = (
                solver.iterate() if isinstance(solver, LbfgsSolver) else self._epoch(solver, train)
            )
            watched = self._record(loss + offset, train.rows)
            if validation:
                validation_loss = self._validate(validation, scorer)
                if self.early_stopping:
                    best.observe(watched := validation_loss)
            if isinstance(solver, LbfgsSolver) and solver.stop_reason:
                return solver.stop_reason == "converged"
            paced = self.early_stopping or isinstance(solver, StepSolver)
            if paced and self._pacing.should_stop(self, watched):
                if self.verbose:
                    print(f"No gain of tol={self.tol} in {self.n_iter_no_change} epochs: stopping")
                return True
        return False

    def _epoch(self, solver: StepSolver, examples: Examples) -> float:
        solver.begin_epoch()
        loss = solver.run_pass(examples, 0, self._pacing.rate_factor(self, solver.model, self.t_))
        solver.end_epoch()
        return loss

    def _record(self, loss: float, rows: int) -> float:
        self.n_iter_ += 1
        self.t_ += rows
        self.loss_ = loss
        self.loss_curve_.append(loss)
        if not self.early_stopping:
            self.best_loss_ = loss if self.best_loss_ is None else min(loss, self.best_loss_)
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {loss:.8f}")
        return loss

    def _validate(self, validation: Validation, scorer: Any) -> float:
        """Records the validation figures, and returns the one to stop on: less is better."""
        examples, weights = validation
        y = examples.chosen(examples.y)
        loss = examples.mean_loss() + self._loss_offset(examples)
        score = self._validation_score(y, examples.predictions(), weights)
        if self.validation_scores_ is None or self.validation_loss_curve_ is None:
            self.validation_scores_, self.validation_loss_curve_ = [], []
        self.validation_scores_.append(score)
        self.validation_loss_curve_.append(loss)
        self.best_validation_score_ = max(self.validation_scores_)
        if self.verbose:
            print(f"Validation score: {score:f}, loss: {loss:f}")
        if scorer is None:
            return loss / self._loss_unit(y) if self.stopping_metric == "loss" else -score
        with warnings.catch_warnings():  # the rows have lost their column names by now
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            keywords = {} if weights is None else {"sample_weight": weights}
            return -float(scorer(self, examples.inputs_as_matrix(), self._decode(y), **keywords))

    def _partial_fit(self, X: TableLike, y: TableLike, sample_weight: TableLike) -> Self:
        prepared, settings = self._prepared, self._read_settings(self)
        if (
            prepared
            and all(map(operator.is_, settings, prepared.settings))
            and prepared.solver.model is self.network_._model
            and self._is_plain(X)
            and X.shape[1] == self.n_features_in_
            and type(y) is np.ndarray
        ):
            weights = as_sample_weight(sample_weight, len(X), may_be_zero=True)
            y = self._encode(y if y.ndim == 1 else self._checked_y(y))
            examples = make_examples(prepared.solver.model, prepared.goal, X, y, weights)
            if len(X) > prepared.solver.settings.batch_size:  # one bad batch takes no step anyway
                examples.check()
        else:
            if self.early_stopping:
                raise ValueError("partial_fit does not support early_stopping=True")
            with keeps_state_on_error(self):
                examples = self._prepare(X, y, sample_weight, partial=True)
            prepared = self._prepared = _Prepared(
                settings, self._step_solver(examples), examples.goal
            )
        examples = self._class_weighted(examples, examples.y)
        prepared.solver.forget_earlier_passes()
        try:
            loss = self._epoch(prepared.solver, examples)
        except DivergenceError as error:
            raise _in_sklearn_words(error) from None
        self.n_iter_ = 0
        self._pacing.should_stop(
            self, self._record(loss + self._loss_offset(examples), len(examples.y))
        )
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = {
            name: value
            for name, value in super().__getstate__().items()
            if name not in ("_prepared", "_read_settings")
        }
        return state | ({"_pacing": asdict(self._pacing)} if "_pacing" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(
            state | ({"_pacing": Pacing(**state["_pacing"])} if "_pacing" in state else {})
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _in_sklearn_words(error: DivergenceError) -> DivergenceError:
    return DivergenceError(
        "Solver produced non-finite parameter weights. The input data may contain large values and "
        f"need to be preprocessed. Or learning_rate_init is too high: {error.verdict}. The model "
        "keeps the last weights that were finite"
    )
