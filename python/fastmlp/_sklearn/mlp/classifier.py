"""`MLPClassifier`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.model_selection import train_test_split
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._data.arrays import as_inputs
from fastmlp._data.weights import ClassWeight, class_counts
from fastmlp._engine.inference import tap_values
from fastmlp._engine.subset import Objective, Subset
from fastmlp._losses import BinaryCrossEntropy, CrossEntropy
from fastmlp._sklearn.fitting import OneFitAtATime, keeps_state_on_error
from fastmlp._sklearn.mlp.base import BaseMLP, has_step_solver
from fastmlp._sklearn.mlp.docstrings import with_common_docs
from fastmlp._sklearn.targets import Classifier, as_labels, by_class_number, class_numbers


@with_common_docs
@dataclass(eq=False, repr=False)
class MLPClassifier(Classifier, BaseMLP):
    """A neural network classifier that stands in for scikit-learn's `MLPClassifier`.

    Parameters
    ----------
    {common parameters}
    class_weight : "balanced" or dict, optional
        A weight for each label.
    label_smoothing : float, default=0.0
        The fraction of each target that is divided evenly among all classes.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, in the order of `predict_proba`'s columns.
    {common attributes}

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((500, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    >>> model = fm.MLPClassifier(learning_rate_init=0.02, random_state=0).fit(X, y)
    >>> model.predict([[1, 1], [1, -1]]).tolist()
    ['same', 'opposite']
    """

    hidden_layer_sizes: int | Iterable[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None
    label_smoothing: float = 0.0

    loss = "log_loss"

    @available_if(has_step_solver)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: TableLike, y: TableLike, sample_weight: TableLike = None, classes: TableLike = None
    ) -> Self:
        """Train for one epoch.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The inputs.
        y : array-like of shape (rows,) or (rows, labels)
            The labels.
        sample_weight : array-like of shape (rows,), optional
            A factor on each row's loss.
        classes : array-like of shape (classes,), optional
            Every label that will occur. The first call needs it.

        Returns
        -------
        self
            The estimator.
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit needs class_weight as a dict: one batch cannot balance it"
            )
        with OneFitAtATime(self):
            if "classes_" not in self.__dict__:
                if classes is None:
                    raise ValueError("classes must be passed on the first call to partial_fit")
                with keeps_state_on_error(self):
                    self.classes_ = unique_labels(as_labels(classes, several=True))
                    return self._partial_fit(X, y, sample_weight)
            if classes is not None and set(np.ravel(classes).tolist()) != set(
                self.classes_.tolist()
            ):
                raise ValueError(
                    f"classes={classes!r} is not the same as before: {self.classes_!r}"
                )
            return self._partial_fit(X, y, sample_weight)

    def predict(self, X: TableLike) -> Any:
        """Choose each row's most probable class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The inputs.

        Returns
        -------
        ndarray of shape (rows,) or (rows, labels)
            The labels or, if y had several for each row, a matrix of 0 and 1.
        """
        chosen = self._choose(self._outputs(X))
        if chosen.ndim == 1:
            return self.classes_[chosen]
        return scipy.sparse.csr_array(chosen) if self._has_sparse_labels else chosen

    def predict_proba(self, X: TableLike) -> Floats:
        """Compute each class's probability.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The inputs.

        Returns
        -------
        ndarray of shape (rows, classes)
            One column for each of `classes_`.
        """
        return self._probabilities(self._outputs(X))

    def _probabilities(self, outputs: Floats) -> Floats:
        if outputs.shape[1] > 1:
            return outputs
        if len(self.classes_) == 1:
            return np.ones_like(outputs)
        return np.concatenate((1 - outputs, outputs), axis=1)

    def predict_log_proba(self, X: TableLike) -> Floats:
        """Compute the logarithms of the probabilities, which are finite even where those are zero.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (rows, columns)
            The inputs.

        Returns
        -------
        ndarray of shape (rows, classes)
            One column for each of `classes_`.
        """
        engine = self._engine()
        last = engine.architecture.top[-1]
        taps = [(last.z, last.outputs), (last.a, last.outputs)]
        z, outputs = tap_values(engine, as_inputs(engine, self._checked_x(X))[0], taps)
        if last.activation not in ("softmax", "sigmoid"):  # the caller has assigned another
            return np.log(self._probabilities(outputs))
        if last.activation == "softmax":
            logs = scipy.special.log_softmax(z, axis=1)
        else:
            has_both = len(self.classes_) == 2 and not self._multilabel
            logs = scipy.special.log_expit(np.hstack([-z, z]) if has_both else z)
        # Large probabilities keep their own logarithm, so that the two methods rank classes alike.
        probabilities = self._probabilities(outputs)
        return np.asarray(np.log(probabilities, out=logs, where=probabilities > 0.5))

    _has_sparse_labels = False  # if y was sparse, so are the predictions

    @property
    def _multilabel(self) -> bool:
        return self._output == "logistic" and self.n_outputs_ > 1

    def _choose(self, outputs: Floats) -> Numbers:
        if self._output == "softmax":
            return np.asarray(outputs.argmax(axis=1))
        if outputs.shape[1] > 1:
            return (outputs > 0.5).astype(int)
        return (outputs[:, 0] > (0.5 if len(self.classes_) > 1 else np.inf)).view(np.uint8)

    def _checked_y(self, y: TableLike) -> Numbers:
        self._has_sparse_labels = scipy.sparse.issparse(y)
        return as_labels(y.toarray() if self._has_sparse_labels else y, several=True)

    def _learn_targets(self, y: Numbers, first: bool, partial: bool) -> int:
        multilabel = y.ndim == 2
        if multilabel and not type_of_target(y).startswith("multilabel"):
            raise ValueError(f"y of shape {y.shape} must hold only 0 and 1, one column per label")
        found = np.arange(y.shape[1]) if multilabel else unique_labels(y)
        if first and (multilabel or not partial):
            self.classes_ = found
        elif not partial and set(found.tolist()) != set(self.classes_.tolist()):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {found}"
            )
        count = len(self.classes_)
        self._output = "logistic" if multilabel or count <= 2 else "softmax"
        return count if multilabel or count > 2 else 1

    def _encode(self, y: Numbers) -> Numbers:
        return y > 0 if y.ndim == 2 else class_numbers(self.classes_, y)

    def _decode(self, y: Numbers) -> Numbers:
        return y.astype(int) if self._multilabel else self.classes_[y[:, 0]]

    def _objective(self) -> Objective:
        if self._output == "softmax":
            return Objective(CrossEntropy(self.label_smoothing), self.alpha, 1.0, l2_over_rows=True)
        return Objective(
            BinaryCrossEntropy(self.label_smoothing), self.alpha, self.n_outputs_, True
        )

    def _class_weight(self) -> ClassWeight:
        if self.class_weight is not None and self._multilabel:
            raise ValueError("class_weight needs one label per row: use sample_weight instead")
        return by_class_number(self.class_weight, self.classes_)

    def _loss_unit(self, y: Numbers) -> float:
        return 1.0 if len(self.classes_) > 1 else math.inf  # one class leaves nothing to gain

    def _check_can_hold_out(self, data: Subset) -> None:
        if self.n_outputs_ == 1 and 1 in class_counts(data):
            # Its own split refuses a class of one row, in the words that its users know.
            train_test_split(data.targets(), stratify=data.targets() > 0)

    def _validation_score(self, y: Numbers, outputs: Floats, weights: Floats | None) -> float:
        correct = (self._choose(outputs).reshape(y.shape) == y).all(axis=1)
        return float(np.average(correct, weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
