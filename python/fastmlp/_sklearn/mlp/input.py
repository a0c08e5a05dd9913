"""Turns X, y and weights, as scikit-learn's users pass them, into the engine's rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._data.arrays import as_inputs, from_tensor, ready_to_shuffle, refuse_masked
from fastmlp._data.frames import as_sparse_matrix, known_order
from fastmlp._data.preparation import FitData, learn_names
from fastmlp._data.weights import ClassWeight, with_unit_weights
from fastmlp._engine.inference import predict
from fastmlp._engine.subset import Objective, Subset
from fastmlp._sklearn.fitting import has_validation_rows, require_targets
from fastmlp._sklearn.mlp.weights import FittedWeights
from fastmlp._sklearn.targets import as_sample_weight

_FLOATS = [np.float64, np.float32]


class Validation(NamedTuple):
    data: Subset
    score_weights: Floats | None  # without the class weights


class InputReader(FittedWeights):
    n_outputs_: int

    # What the two estimators do differently.

    def _checked_y(self, y: TableLike) -> Numbers:
        raise NotImplementedError

    def _learn_targets(self, y: Numbers, first: bool, partial: bool) -> int:
        """Notes what y says about the task, and returns the network's outputs."""
        raise NotImplementedError

    def _encode(self, y: Numbers) -> Numbers:
        return y

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _check_can_hold_out(self, data: Subset) -> None:
        pass

    def _class_weight(self) -> ClassWeight:
        return None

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
        options = {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": False}
        if not hasattr(type(X), "iloc"):
            return validate_data(self, from_tensor(X), reset=reset, **options)
        if (matrix := as_sparse_matrix(X)) is None:
            cells = validate_data(self, X, reset=reset, **options)
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)
            cells = check_array(matrix, **options)
        if reset or "feature_names_in_" in self.__dict__:
            return cells
        return _in_known_order("X", X, cells, self._engine().record.input_names)

    def _targets_for(self, y: TableLike, checked: Numbers) -> Numbers:
        if checked.ndim == 2:
            checked = _in_known_order("y", y, checked, self._engine().record.target_names)
        return self._encode(checked)

    def _outputs(self, X: TableLike) -> Floats:
        engine = self._engine() if self._assigned else self._fitted or self._engine()
        if self._is_plain(X) and (result := engine.try_predict(X)) is not None:
            return result
        return predict(engine, as_inputs(engine, self._checked_x(X))[0])

    def _read_training_rows(
        self, X: TableLike, y: TableLike, sample_weight: TableLike, first: bool, partial: bool
    ) -> FitData:
        """On the `first` call, the data's shapes also decide those of a new network."""
        require_targets(self, y)
        inputs, targets = self._checked_x(X, reset=first), self._checked_y(y)
        if not partial:  # a scaler passes on the column-major order of a frame
            inputs = ready_to_shuffle(inputs)
        self.n_outputs_ = self._learn_targets(targets, first, partial)
        if first:
            self._start_network(inputs.shape[1], self.n_outputs_, inputs.dtype)
            learn_names(self._engine(), X, y)
        else:
            self._follow_settings()
        weights = as_sample_weight(sample_weight, inputs.shape[0], may_be_zero=partial)
        data = FitData(self._engine(), self._objective())
        data.read_arrays(inputs, self._targets_for(y, targets), weights)
        return data

    def _with_validation(
        self, data: FitData, X: TableLike, y: TableLike, weights: TableLike
    ) -> tuple[Subset, Validation | None]:
        if has_validation_rows(X, y, weights):
            X, y = self._checked_x(X), self._targets_for(y, self._checked_y(y))
            data.read_validation((X, y, as_sample_weight(weights, X.shape[0], "sample_weight_val")))
        elif self.early_stopping:
            self._check_can_hold_out(data.rows)
            data.hold_out(self.validation_fraction, math.ceil)
        if data.validation and data.validation.rows < 2:
            raise ValueError(
                "The validation set is too small: it needs 2 rows, and has "
                f"{data.validation.rows}. Raise validation_fraction, or pass more rows"
            )
        score_weights = data.validation.row_weights() if data.validation else None
        data.weigh_classes(self._class_weight())
        train, held = with_unit_weights(data.rows), data.validation
        return train, Validation(with_unit_weights(held), score_weights) if held else None


def _in_known_order(name: str, frame: TableLike, cells: Any, known: Any) -> Any:
    """scikit-learn looks only at X's names, and only if they are text."""
    order = known_order(name, frame, known, strict=False) if known else None
    return cells if order is None else cells[:, order]
