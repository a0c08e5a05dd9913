"""What the tabular classifier and regressor share."""

import math
import os
import time
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from fastmlp._base.arguments import flag, integer, number
from fastmlp._base.pickling import PickledByPublicName
from fastmlp._base.types import Floats, Indices, Numbers, TableLike
from fastmlp._data.frames import column_names, known_order
from fastmlp._engine.engine import gpu_number
from fastmlp._io.files import write
from fastmlp._io.state import FORMAT_VERSION, State, check_version
from fastmlp._sklearn.fitting import (
    OneFitAtATime,
    has_validation_rows,
    keeps_state_on_error,
    require_targets,
)
from fastmlp._sklearn.tabular import storage
from fastmlp._sklearn.tabular.columns.encoder import Encoder
from fastmlp._sklearn.tabular.columns.frames import read_table
from fastmlp._sklearn.tabular.ensemble.basis import basis_for
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.tasks import Task
from fastmlp._sklearn.tabular.explanation.background import made_up_background
from fastmlp._sklearn.tabular.explanation.explaining import Background, Explaining
from fastmlp._sklearn.tabular.export.methods import TabularExporting
from fastmlp._sklearn.tabular.grouping.keys import Key
from fastmlp._sklearn.tabular.rows import Part, Rows, prepare_rows, read_groups
from fastmlp._sklearn.tabular.training import Training, key_that_matters
from fastmlp._sklearn.targets import as_sample_weight

_FIGURES = ("validation_score", "constant_score", "validation_loss", "constant_loss")
# The state of a fit that pickles leave to the description, with release 0.1.0's names too.
_DESCRIBED = (
    "_encoder",
    "_background",
    "_model",
    "_targets",
    "_centre",
    "_spread",
    "_relative_errors",
    "_held_rows",
)


@dataclass(kw_only=True, eq=False, repr=False)
class BaseTabular(Explaining, TabularExporting, PickledByPublicName, BaseEstimator):  # type: ignore[misc]
    effort: float = 1.0
    time_limit: float | None = None
    compact: bool = True
    categorical_features: Any = None
    random_state: Any = None
    device: str = "cpu"
    verbose: bool | None = None

    _kind: ClassVar[str]

    def fit(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: TableLike = None,
        *,
        groups: TableLike = None,
        X_val: TableLike = None,
        y_val: TableLike = None,
        sample_weight_val: TableLike = None,
    ) -> Self:
        """Read the columns, and train an ensemble of networks on five folds.

        Parameters
        ----------
        X : table of shape (rows, columns)
            A pandas, Polars or Arrow table, an array, a dict of columns, or a list of rows.
        y : array-like of shape (rows,) or, for a regressor, (rows, targets)
            The labels or the targets.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        groups : array-like of shape (rows,), optional
            Rows with one label, such as a customer's, are held out together. Without it, copies
            and entities are recognised from X.
        X_val, y_val, sample_weight_val : optional
            Rows to judge the networks on, in place of folds. Columns are matched by name.

        Returns
        -------
        self
            The fitted estimator. After an error or Ctrl-C, it is as it was before.
        """
        started, effort = time.monotonic(), number("effort", self.effort, above=0, most=1000)
        limit = (
            math.inf if self.time_limit is None else number("time_limit", self.time_limit, above=0)
        )
        compact = flag("compact", self.compact)
        gpu_number(self.device)  # here, since new threads start on the first GPU
        validates = has_validation_rows(X_val, y_val, sample_weight_val)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        with OneFitAtATime(self), keeps_state_on_error(self):
            table = read_table(X)
            train, validation = self._read_part(table, y, sample_weight, table.rows, ""), None
            if validates:
                validation = self._read_part(X_val, y_val, sample_weight_val, None, "_val")
                validation = _matched(validation, train, y, y_val)
            groups = None if groups is None else read_groups(groups, table.rows)
            train, validation = self._weigh(train, validation)
            owner = type(self).__name__
            rows = prepare_rows(
                train, validation, groups, self.categorical_features, owner, self._wild_rows
            )
            self._adopt(rows.encoder)
            basis = basis_for(rows.encoder.features, rows.X[: len(rows.train)])
            task = self._make_task(rows, rows.weights / rows.weights[rows.train].mean())
            context = FitContext(
                rows.X, basis, task, effort, self.device, self.verbose, random, started + limit
            )
            training, held_outputs = self._train(context, rows, key_that_matters(context, rows))
            self._report(rows, task, training, held_outputs)
            # Under a tight limit, all of the time has gone into accuracy.
            self._model = training.model(compact and time.monotonic() - started < 0.75 * limit)
            features, given = rows.encoder.features, slice(len(rows.train))
            self._background = Background(
                made_up_background(self._raw_outputs, rows.X[given], rows.weights[given], features)
            )
        return self

    def _read_part(
        self, X: TableLike, y: TableLike, weights: TableLike, count: int | None, suffix: str
    ) -> Part:
        require_targets(self, y)
        y = self._read_targets(y)
        if count not in (None, len(y)):
            raise ValueError(f"y must have X's {count} rows, got shape {y.shape}")
        weights = as_sample_weight(weights, len(y), f"sample_weight{suffix}")
        return Part(X, y, np.ones(len(y)) if weights is None else weights)

    def _report(self, rows: Rows, task: Task, training: Training, z: Floats) -> None:
        held, key = training.members.held, training.key
        constant = np.broadcast_to(task.constant(rows.train).astype(z.dtype), z.shape)
        # Exact losses could give away a target that differs from all the others.
        self.validation_loss_, self.constant_loss_ = (
            float(f"{task.error(outputs, held)[0]:.3g}") for outputs in (z, constant)
        )
        self.validation_score_, self.constant_score_ = (
            self._held_out_score(outputs, rows.y[held], task, held) for outputs in (z, constant)
        )
        self.n_copies_ = rows.copies
        positions = np.unique(self._source_columns()[key.features]) if key else ()
        self.entity_columns_ = [rows.encoder.columns[i].name for i in positions]
        # X_val's rows are the ones that were held out, unless its entities were all known.
        on_validation = held[0] >= len(rows.train)
        places = rows.places[rows.given :] if on_validation else rows.places[: rows.given]
        predictions, positions = self._as_prediction(z), held.searchsorted(places)
        self._oof_prediction = predictions.take(positions, axis=0, mode="clip")
        self._oof_prediction[held.take(positions, mode="clip") != places] = np.nan

    # What a subclass provides.

    def _read_targets(self, y: TableLike) -> Numbers:
        raise NotImplementedError

    def _weigh(self, train: Part, validation: Part | None) -> tuple[Part, Part | None]:
        """Sees every row, whatever its weight."""
        return train, validation

    def _wild_rows(self, X: Floats, y: Numbers, numbers: Indices, given: int) -> Indices:
        return np.arange(0)

    def _make_task(self, rows: Rows, weights: Floats) -> Task:
        raise NotImplementedError

    def _train(self, context: FitContext, rows: Rows, key: Key | None) -> tuple[Training, Floats]:
        """With the raw outputs for the rows that the members held out."""
        raise NotImplementedError

    def _raw_outputs(self, encoded: Floats) -> Floats:
        """(rows, outputs). Each row's are a function of that row of `encoded` alone."""
        raise NotImplementedError

    def _as_prediction(self, z: Floats) -> Floats:
        raise NotImplementedError

    def _held_out_score(self, z: Floats, y: Numbers, task: Task, held: Indices) -> float:
        raise NotImplementedError

    def _describe_targets(self) -> tuple[dict[str, Any], storage.Ensembles]:
        raise NotImplementedError

    def _restore_model(self, state: State) -> None:
        raise NotImplementedError

    # What the fit learned.

    @property
    def oof_prediction_(self) -> Floats:
        """Each row's prediction by networks that did not train on it, its copies or its entity.

        A classifier's are probabilities. With `X_val`, the rows are those. A row that was never
        held out has NaN. Files and pickles leave it out.
        """
        self._check_fitted()
        if "_oof_prediction" not in self.__dict__:
            raise AttributeError(
                "oof_prediction_ says much about single rows, so files, pickles and copies of a "
                "model leave it out"
            )
        return self._oof_prediction

    @property
    def n_networks_(self) -> int:
        """How many networks a prediction runs at most."""
        self._check_fitted()
        return sum(len(e.networks) for e in (self._model.members, self._model.known) if e)

    @property
    def n_entities_(self) -> int:
        """How many entities the model knows."""
        self._check_fitted()
        return len(entities.effects) if (entities := self._model.entities) else 0

    def _adopt(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.n_features_in_ = len(encoder.columns)
        self.column_kinds_ = {column.name: column.kind for column in encoder.columns}
        self.__dict__.pop("feature_names_in_", None)
        if encoder.named:
            self.feature_names_in_ = np.array(list(self.column_kinds_), object)

    def _check_fitted(self) -> None:
        if "_model" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _encode(self, X: TableLike) -> Floats:
        self._check_fitted()
        return self._encoder.transform(X, type(self).__name__)

    def _predict_encoded(self, encoded: Floats) -> Floats:
        return self._as_prediction(self._raw_outputs(encoded))

    def _source_columns(self) -> Indices:
        """The position of the raw column behind each column of what `_encode` gives."""
        return np.array([feature.column for feature in self._encoder.features])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # Files and pickles hold the same state.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model as one safetensors file, which `fastmlp.load` opens.

        Parameters
        ----------
        path : str or path
            Where to write. A file that is there is replaced once the new one is complete.
        """
        self._check_fitted()
        description, tensors = self._capture()
        settings = storage.describe_settings({f.name: getattr(self, f.name) for f in fields(self)})
        write(path, State(description | {"settings": settings}, tensors))

    @classmethod
    def _load(cls, state: State, device: str) -> Self:
        settings = storage.rebuild_settings(state.description["settings"])
        settings["device"] = device
        estimator = cls(**settings)
        estimator._restore(state)
        return estimator

    def _capture(self) -> State:
        targets, ensembles = self._describe_targets()
        description, tensors = storage.capture_model(self._model, ensembles)
        figures = {name: getattr(self, f"{name}_") for name in _FIGURES}
        description |= {
            "version": FORMAT_VERSION,
            "kind": self._kind,
            "table": self._encoder.describe(),
            "targets": targets,
            "fit": {"copies": self.n_copies_, "entity_columns": self.entity_columns_}
            | {k: v for k, v in figures.items() if np.isfinite(v)},
        }
        if self._background:
            tensors = {**tensors, "background": self._background.rows}
        return State(description, tensors)

    def _restore(self, state: State) -> None:
        check_version(state.description)
        if state.description["version"] == 1:
            state = storage.from_version_1(state)
        self._adopt(Encoder.rebuild(state.description["table"]))
        tensors, self._background = dict(state.tensors), None
        if (rows := tensors.pop("background", None)) is not None:
            rows = storage.finite_array("background", rows, (-1, len(self._encoder.features)))
            self._background = Background(rows.astype(np.float32))
        self._restore_model(State(state.description, tensors))
        fit = state.description["fit"]
        self.n_copies_ = integer("copies", fit["copies"], 0)
        self.entity_columns_ = list(map(str, fit["entity_columns"]))
        for name in _FIGURES:
            setattr(self, f"{name}_", number(name, fit[name]) if name in fit else math.nan)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_oof_prediction", None)
        if "_model" in state:
            state["_captured"] = tuple(self._capture())
        return _without_described(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _without_described(state)
        captured = state.pop("_captured", None)
        super().__setstate__(state)
        if captured:
            self._restore(State(*captured))


def _without_described(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if name not in _DESCRIBED}


def _matched(validation: Part, train: Part, y: TableLike, y_val: TableLike) -> Part:
    """With its targets in the order of y's."""
    if validation.y.shape[1:] != train.y.shape[1:] or len(validation.y) == 0:
        raise ValueError(f"y_val must have rows like y's {train.y.shape}, got {validation.y.shape}")
    names = column_names(y) if train.y.ndim == 2 else None
    order = known_order("y_val", y_val, names, strict=False) if names else None
    return validation if order is None else validation._replace(y=validation.y[:, order])
