"""What the tabular classifier and regressor share."""

import math
import os
import time
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from fastmlp._base.arguments import flag, number
from fastmlp._base.pickling import PickledByPublicName
from fastmlp._base.types import Floats, Indices, Numbers, TableLike
from fastmlp._data.splits import Fold
from fastmlp._engine.engine import Engine
from fastmlp._io.files import write
from fastmlp._io.state import FORMAT_VERSION, State, as_snapshot, as_state, check_version
from fastmlp._sklearn.fitting import (
    OneFitAtATime,
    has_validation_rows,
    keeps_state_on_error,
    require_targets,
)
from fastmlp._sklearn.tabular.columns.encoder import Encoder
from fastmlp._sklearn.tabular.columns.frames import read_table
from fastmlp._sklearn.tabular.ensemble.bagging import Ensemble, Trained, make_folds, train_ensemble
from fastmlp._sklearn.tabular.ensemble.basis import basis_for
from fastmlp._sklearn.tabular.ensemble.member import Study
from fastmlp._sklearn.tabular.ensemble.recipes import recipes_for
from fastmlp._sklearn.tabular.ensemble.student import distil
from fastmlp._sklearn.tabular.ensemble.tasks import Classification, Task
from fastmlp._sklearn.targets import as_sample_weight

_FOLDS = 5


class Run(NamedTuple):
    """One fit, for what a subclass does after the ensemble is trained."""

    study: Study
    trained: Trained
    random: np.random.Generator
    deadline: float


@dataclass(kw_only=True, eq=False, repr=False)
class BaseTabular(PickledByPublicName, BaseEstimator):  # type: ignore[misc]
    effort: float = 1.0
    time_limit: float | None = None
    compact: bool = True
    categorical_features: Any = None
    random_state: Any = None
    device: str = "cpu"
    verbose: bool | None = None

    _kind: ClassVar[str]

    def _read_targets(self, y: TableLike) -> Numbers:
        raise NotImplementedError

    def _make_task(self, y: Numbers, weights: Floats, train: Indices) -> Task:
        """Learns what it needs from the `train` rows. `weights` are not yet scaled."""
        raise NotImplementedError

    def _finish(self, run: Run) -> None:
        pass

    def _describe_targets(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore_targets(self, description: dict[str, Any]) -> None:
        raise NotImplementedError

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
        """Trains the ensemble. With `X_val` and `y_val`, all networks validate on those rows."""
        started, effort = time.monotonic(), number("effort", self.effort, above=0, most=1000)
        limit = (
            math.inf if self.time_limit is None else number("time_limit", self.time_limit, above=0)
        )
        compact = flag("compact", self.compact)
        has_validation_rows(X_val, y_val, sample_weight_val)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        with OneFitAtATime(self), keeps_state_on_error(self):
            table = read_table(X)
            y, weights, rows = self._usable_rows(table.rows, y, sample_weight, "")
            if len(y) < 2:
                raise ValueError(f"fit needs at least 2 rows, got {len(y)} sample(s)")
            encoder, encoded = Encoder.fit(table, self.categorical_features, rows, y)
            self._adopt(encoder)
            basis, train = basis_for(encoder.features, encoded), np.arange(len(y))
            if X_val is not None:
                more = encoder.transform(X_val, type(self).__name__)
                more_y, more_weights, rows = self._usable_rows(
                    len(more), y_val, sample_weight_val, "_val"
                )
                if more_y.shape[1:] != y.shape[1:] or len(more_y) == 0:
                    raise ValueError(f"y_val must have rows like y's {y.shape}, got {more_y.shape}")
                more_weights *= weights.mean() / more_weights.mean()
                pairs = [(encoded, more[rows]), (y, more_y), (weights, more_weights)]
                encoded, y, weights = map(np.concatenate, pairs)
            task = self._make_task(y, weights, train)
            classifies = isinstance(task, Classification)
            if X_val is None:
                folds = make_folds(task.y if classifies else task.y[:, 0], _FOLDS, random)
            else:
                folds = [Fold(train, np.arange(len(train), len(y)))] * _FOLDS
            study = Study(encoded, basis, task, effort, self.device)
            deadline = started + 0.88 * limit  # the rest is for blending and for the intervals
            trained = train_ensemble(
                study, recipes_for(classifies), folds, random, deadline, self.verbose
            )
            self._ensembles = {"members": trained.ensemble}
            self._finish(Run(study, trained, random, started + limit))
            # Under a tight limit, all of the time has gone into accuracy.
            if compact and time.monotonic() - started < 0.75 * limit:
                self._ensembles["members"] = distil(
                    study, trained, random, started + 0.95 * limit, self.verbose
                )
        return self

    @property
    def n_networks_(self) -> int:
        """How many networks a prediction runs."""
        self._check_fitted()
        return len(self._ensembles["members"].networks)

    def _usable_rows(
        self, count: int, y: TableLike, weights: TableLike, suffix: str
    ) -> tuple[Numbers, Floats, Indices]:
        """The targets, weights and positions of the rows whose weight is not zero."""
        require_targets(self, y)
        y = self._read_targets(y)
        if len(y) != count:
            raise ValueError(f"y{suffix} must have X{suffix}'s {count} rows, got shape {y.shape}")
        weights = as_sample_weight(weights, count, f"sample_weight{suffix}")
        weights = np.ones(count) if weights is None else weights
        rows = np.flatnonzero(weights)
        return y[rows], weights[rows], rows

    def _adopt(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.n_features_in_ = len(encoder.columns)
        self.column_kinds_ = {column.name: column.kind for column in encoder.columns}
        self.__dict__.pop("feature_names_in_", None)
        if encoder.named:
            self.feature_names_in_ = np.array(list(self.column_kinds_), object)

    def _check_fitted(self) -> None:
        if "_ensembles" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _encode(self, X: TableLike) -> Floats:
        self._check_fitted()
        return self._encoder.transform(X, type(self).__name__)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # Files and pickles hold the same state.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the whole model as one safetensors file, which `fastmlp.load` opens."""
        self._check_fitted()
        description, tensors = self._capture()
        settings = {field.name: _as_json(getattr(self, field.name)) for field in fields(self)}
        write(path, State(description | {"settings": settings}, tensors))

    @classmethod
    def _load(cls, state: State, device: str) -> Self:
        settings: dict[str, Any] = dict(state.description["settings"], device=device)
        if isinstance(settings.get("class_weight"), list):
            settings["class_weight"] = dict(settings["class_weight"])
        estimator = cls(**settings)
        estimator._restore(state)
        return estimator

    def _capture(self) -> State:
        networks: dict[str, list[dict[str, Any]]] = {}
        tensors: dict[str, Numbers] = {}
        for role, ensemble in self._ensembles.items():
            for i, network in enumerate(ensemble.networks):
                state = as_state(network.snapshot(with_optimizer=False))
                networks.setdefault(role, []).append(state.description)
                tensors |= {f"{role}.{i}/{key}": tensor for key, tensor in state.tensors.items()}
        description = {
            "version": FORMAT_VERSION,
            "kind": self._kind,
            "table": self._encoder.describe(),
            "targets": self._describe_targets(),
            "networks": networks,
        }
        return State(description, tensors)

    def _restore(self, state: State) -> None:
        description = state.description
        check_version(description)
        self._adopt(Encoder.rebuild(description["table"]))
        by_network: dict[str, dict[str, Numbers]] = {}
        for key, tensor in state.tensors.items():
            owner, _, name = key.partition("/")
            by_network.setdefault(owner, {})[name] = tensor

        def restore(name: str, network: dict[str, Any]) -> Engine:
            snapshot = as_snapshot(State(network, by_network.pop(name, {})))
            return Engine.from_snapshot(snapshot, self.device)

        self._ensembles = {
            role: Ensemble([restore(f"{role}.{i}", network) for i, network in enumerate(networks)])
            for role, networks in description["networks"].items()
        }
        if by_network:
            raise ValueError(f"the tensors of {min(by_network)!r} do not belong to the model")
        self._restore_targets(description["targets"])

    def _check_networks(self, role: str, outputs: int) -> None:
        shapes = {
            (network.architecture.inputs, network.architecture.outputs)
            for network in self._ensembles[role].networks
        }
        if shapes != {(len(self._encoder.features), outputs)}:
            raise ValueError(f"the {role} networks do not fit the columns and the targets")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.pop("_ensembles", None):
            del state["_encoder"]
            state["_captured"] = tuple(self._capture())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        captured = state.pop("_captured", None)
        super().__setstate__(state)
        if captured:
            self._restore(State(*captured))


def _as_json(value: Any) -> Any:
    """A dict becomes pairs, which keeps its keys' types. A RandomState becomes None."""
    if isinstance(value, dict):
        value = list(value.items())
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set | range):
        return [_as_json(item) for item in value]
    return value if isinstance(value, str | int | float) else None
