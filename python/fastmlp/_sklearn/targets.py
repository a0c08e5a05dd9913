"""Targets and weights as scikit-learn's users pass them. Both kinds of estimator use these."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fastmlp._base.arguments import number
from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._data.arrays import as_numbers, from_tensor, refuse_masked
from fastmlp._data.weights import ClassWeight, class_weight_table


def as_targets(y: TableLike) -> Numbers:
    """Numbers, with one or two dimensions."""
    y = from_tensor(y)
    if np.iscomplexobj(y := y if hasattr(y, "shape") else np.asarray(y)):
        raise ValueError("Complex data not supported: y must hold real numbers")
    y = as_numbers("y", y)
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(f"y must have shape (rows,) or (rows, targets), got {y.shape}")
    return np.asarray(y)


def _is_missing(label: Any) -> bool:
    same = label == label  # NaN differs from itself, and pandas' NA will not say
    return label is None or not (same is True or same is np.True_)


_are_missing = np.vectorize(_is_missing, otypes=[bool])


def as_labels(y: TableLike, several: bool = False) -> Numbers:
    """Labels of any type: one per row or, if `several` are allowed, a matrix."""
    refuse_masked("y", y)
    y = np.asarray(from_tensor(y))
    if not (several and y.ndim == 2 and y.shape[1] > 1):
        y = column_or_1d(y, warn=True)
    if y.dtype.kind in "fO":
        missing = ~np.isfinite(y) if y.dtype.kind == "f" else _are_missing(y)
        if missing.any():
            at = np.argwhere(missing)[0]
            raise ValueError(
                f"y must hold labels, got {y[tuple(at)]} (NaN, inf or missing) at row {at[0]}"
            )
    if y.dtype.kind == "O" and y.size and not isinstance(y.flat[0], str):
        y = np.array(y.tolist())
    check_classification_targets(y)
    return np.asarray(y)


def class_numbers(classes: Numbers, y: Numbers) -> Numbers:
    """Each label's position in `classes`, which is sorted."""
    try:
        positions = classes.searchsorted(y)
        if not np.count_nonzero(classes.take(positions, mode="clip") != y):
            return positions
    except TypeError:
        pass
    known = set(classes.tolist())
    row = next(row for row, label in enumerate(y.tolist()) if label not in known)
    raise ValueError(
        f"y has the label {y[row]!r} at row {row}, which is not in classes_: {classes}"
    )


def by_class_number(class_weight: Any, classes: Numbers) -> ClassWeight:
    """A dict's labels become positions in `classes`."""
    if not isinstance(class_weight, Mapping):
        return cast(ClassWeight, class_weight)
    position = {label: i for i, label in enumerate(classes.tolist())}
    unknown = [label for label in class_weight if label not in position]
    # A class may be absent from a fold, so spare weights are fine once every class has one.
    if unknown and not position.keys() <= class_weight.keys():
        raise ValueError(f"class_weight names {unknown}, which are not in classes_: {classes}")
    return {i: class_weight.get(label, 1.0) for label, i in position.items()}


def class_weights(class_weight: Any, classes: Numbers, numbers: Numbers) -> Floats:
    """A weight for each class. `numbers` are the positions of the training rows' classes."""
    counts = np.bincount(numbers, minlength=max(len(classes), 2))
    return class_weight_table(by_class_number(class_weight, classes), counts)


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def score(self, X: TableLike, y: TableLike, sample_weight: TableLike = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : array-like of shape (rows, columns)
            The inputs.
        y : array-like of shape (rows,) or (rows, labels)
            The true labels, in any form that `fit` takes.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The fraction of rows that are right.
        """
        y = y if hasattr(y, "tocsr") else as_labels(y, several=True)
        return float(super().score(X, y, sample_weight))


def as_sample_weight(
    weights: TableLike, rows: int, name: str = "sample_weight", may_be_zero: bool = False
) -> Floats | None:
    if weights is None:
        return None
    weights = as_numbers(name, weights).astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, number(name, float(weights), least=0))
    if weights.shape != (rows,):
        raise ValueError(f"{name} must have shape ({rows},), got {weights.shape}")
    if (wrong := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))).size:
        raise ValueError(
            f"{name} must be finite and not negative, got {weights[wrong[0]]} at row {wrong[0]}"
        )
    if not (may_be_zero or weights.any()):
        raise ValueError(f"{name} must have at least one weight that is not zero")
    return np.asarray(weights)
