"""Turns X, y and weights, as scikit-learn's users pass them, into the engine's examples."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._data.arrays import refuse_masked
from fastmlp._data.dataset import Examples, Goal, make_examples
from fastmlp._data.streams import is_mapped, ready_to_shuffle
from fastmlp._sklearn.mlp.weights import FittedWeights
from fastmlp._sklearn.targets import as_sample_weight

_FLOATS = [np.float64, np.float32]


class Validation(NamedTuple):
    examples: Examples
    score_weights: Floats | None  # without the class weights


class InputReader(FittedWeights):
    n_outputs_: int

    def _learn_targets(self, y: Numbers, first: bool, partial: bool) -> int:
        """Notes what y says about the task, and returns the network's outputs."""
        raise NotImplementedError

    def _encode(self, y: Numbers) -> Numbers:
        raise NotImplementedError

    def _goal(self) -> Goal:
        raise NotImplementedError

    def _split(self, examples: Examples) -> tuple[Examples, Examples]:
        raise NotImplementedError

    def _class_weighted(self, examples: Examples, training_y: Numbers) -> Examples:
        return examples

    def _is_plain(self, X: TableLike) -> bool:
        return (
            type(X) is np.ndarray
            and X.ndim == 2
            and len(X) > 0
            and "feature_names_in_" not in self.__dict__
        )

    def _checked_x(self, X: TableLike, reset: bool = False) -> Any:
        """The core checks the cells, and names the one that is not finite."""
        refuse_masked("X", X)
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False
        )

    def _checked_y(self, y: TableLike) -> Numbers:
        raise NotImplementedError

    def _outputs(self, X: TableLike) -> Floats:
        network = self.network_
        if self._is_plain(X) and (result := network._try_predict(X)) is not None:
            return result
        return network.predict(self._checked_x(X))

    def _read_examples(
        self, X: TableLike, y: TableLike, sample_weight: TableLike, first: bool, partial: bool
    ) -> Examples:
        """On the `first` call, the data's shapes also decide those of a new network."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X, y = self._checked_x(X, reset=first), self._checked_y(y)
        if not partial:  # a scaler passes on the column-major order of a frame
            X = ready_to_shuffle(X)
        self.n_outputs_ = self._learn_targets(y, first, partial)
        if first:
            self._start_network(X.shape[1], self.n_outputs_, X.dtype)
        else:
            self._follow_settings()
        weights = as_sample_weight(sample_weight, X.shape[0], may_be_zero=partial)
        examples = make_examples(self.network_._model, self._goal(), X, self._encode(y), weights)
        if not is_mapped(X):
            examples.check()
        return examples

    def _with_validation(
        self, train: Examples, X: TableLike, y: TableLike, weights: TableLike
    ) -> tuple[Examples, Validation | None]:
        held = None
        if (X is None) != (y is None) or (X is None and weights is not None):
            raise ValueError("X_val and y_val must be given together")
        if X is not None:
            X, y = self._checked_x(X), self._encode(self._checked_y(y))
            weights = as_sample_weight(weights, X.shape[0], "sample_weight_val")
            held = make_examples(train.model, train.goal, X, y, weights, "validation ")
            held.check()
        elif self.early_stopping:
            train, held = self._split(train)
        if held and held.rows < 2:
            raise ValueError(
                f"The validation set is too small: it needs 2 rows, and has {held.rows}. Raise "
                "validation_fraction, or pass more rows"
            )
        labels = train.chosen(train.y)
        train = self._class_weighted(train, labels).with_unit_weights()
        if held is None:
            return train, None
        score_weights = None if held.weights is None else held.chosen(held.weights)
        return train, Validation(
            self._class_weighted(held, labels).with_unit_weights(), score_weights
        )
