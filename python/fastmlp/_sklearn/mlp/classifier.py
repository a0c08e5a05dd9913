import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.base import ClassifierMixin
from sklearn.model_selection import train_test_split
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from fastmlp._base.types import Floats, Numbers, TableLike
from fastmlp._data.arrays import as_inputs
from fastmlp._data.dataset import Examples, Goal
from fastmlp._data.streams import split_off
from fastmlp._engine.inference import tap_values
from fastmlp._losses import BinaryCrossEntropy, CrossEntropy
from fastmlp._sklearn.mlp.base import BaseMLP, has_step_solver
from fastmlp._sklearn.targets import as_labels, class_numbers, class_weights, keeps_state_on_error


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A drop-in replacement for `sklearn.neural_network.MLPClassifier`.

    It takes that class's parameters, with the same meanings, and these:

    dropout : the share of hidden units that each training step leaves out.
    class_weight : "balanced", or a dict from labels to weights.
    label_smoothing : the share of each target that is spread over all classes.
    stopping_metric : what `early_stopping` watches: "loss", "score" (accuracy), or a scorer.
    device : "cpu" or "cuda".
    """

    __module__ = "fastmlp"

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
        """Trains for one epoch. The first call needs `classes`: every label that will occur."""
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit needs class_weight as a dict: one batch cannot balance it"
            )
        if "classes_" not in self.__dict__:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
            with keeps_state_on_error(self):
                self.classes_ = unique_labels(classes)
                return self._partial_fit(X, y, sample_weight)
        if classes is not None and set(np.ravel(classes).tolist()) != set(self.classes_.tolist()):
            raise ValueError(f"classes={classes!r} is not the same as before: {self.classes_!r}")
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: TableLike) -> Any:
        """Each row's most probable class or, for several labels per row, a matrix of 0 and 1."""
        chosen = self._choose(self._outputs(X))
        if chosen.ndim == 1:
            return self.classes_[chosen]
        return scipy.sparse.csr_array(chosen) if self._has_sparse_labels else chosen

    def predict_proba(self, X: TableLike) -> Floats:
        """One column for each of `classes_`."""
        return self._probabilities(self._outputs(X))

    def _probabilities(self, outputs: Floats) -> Floats:
        if outputs.shape[1] > 1:
            return outputs
        if len(self.classes_) == 1:
            return np.ones_like(outputs)
        return np.concatenate((1 - outputs, outputs), axis=1)

    def predict_log_proba(self, X: TableLike) -> Floats:
        """Computed from the logits, so it stays finite where a probability rounds to zero."""
        model = self.network_._model
        last = model.architecture.top[-1]
        taps = [(last.z, last.outputs), (last.a, last.outputs)]
        z, outputs = tap_values(model, as_inputs(model, self._checked_x(X))[0], taps)
        if self.out_activation_ == "softmax":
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
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _choose(self, outputs: Floats) -> Numbers:
        if self.out_activation_ == "softmax":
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
        self.out_activation_ = "logistic" if multilabel or count <= 2 else "softmax"
        return count if multilabel or count > 2 else 1

    def _encode(self, y: Numbers) -> Numbers:
        return y > 0 if y.ndim == 2 else class_numbers(self.classes_, y)

    def _decode(self, y: Numbers) -> Numbers:
        return y.astype(int) if self._multilabel else self.classes_[y[:, 0]]

    def _goal(self) -> Goal:
        if self.out_activation_ == "softmax":
            return Goal(CrossEntropy(self.label_smoothing), self.alpha, 1.0, l2_over_rows=True)
        return Goal(BinaryCrossEntropy(self.label_smoothing), self.alpha, self.n_outputs_, True)

    def _class_weighted(self, examples: Examples, training_y: Numbers) -> Examples:
        if self.class_weight is None:
            return examples
        if self._multilabel:
            raise ValueError("class_weight needs one label per row: use sample_weight instead")
        table = class_weights(self.class_weight, self.classes_, training_y[:, 0])
        return examples.weighted_by_class(table)

    def _loss_unit(self, y: Numbers) -> float:
        return 1.0 if len(self.classes_) > 1 else math.inf  # one class leaves nothing to gain

    def _split(self, examples: Examples) -> tuple[Examples, Examples]:
        if self.n_outputs_ > 1:
            return split_off(examples, self.validation_fraction, math.ceil)
        # For two classes, scikit-learn's own split refuses a class of one row, as users expect.
        train, held = train_test_split(
            np.arange(examples.rows),
            test_size=self.validation_fraction,
            stratify=examples.y > 0,
            random_state=examples.model.seed,
        )
        return examples.only(train), examples.only(held)

    def _validation_score(self, y: Numbers, outputs: Floats, weights: Floats | None) -> float:
        correct = (self._choose(outputs).reshape(y.shape) == y).all(axis=1)
        return float(np.average(correct, weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
