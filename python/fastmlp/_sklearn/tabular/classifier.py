from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, Indices, Numbers, TableLike
from fastmlp._io.state import State
from fastmlp._losses import CrossEntropy, Loss
from fastmlp._sklearn.tabular import storage
from fastmlp._sklearn.tabular.base import BaseTabular
from fastmlp._sklearn.tabular.docstrings import with_common_docs
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.tasks import Classification, Task
from fastmlp._sklearn.tabular.grouping.keys import Key
from fastmlp._sklearn.tabular.rows import Part, Rows
from fastmlp._sklearn.tabular.training import Training, train
from fastmlp._sklearn.targets import Classifier, as_labels, class_numbers, class_weights


@with_common_docs
@dataclass(kw_only=True, eq=False, repr=False)
class TabularClassifier(Classifier, BaseTabular):
    """Calibrated class probabilities from a raw table, with nothing to scale, encode or tune.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        A weight for each label. Probabilities are then those of the reweighted classes.
    {common parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels in ascending order, with those whose rows all have a weight of zero.
    loss_ : CrossEntropy
        What training minimised.
    oof_prediction_ : ndarray of shape (rows, classes)
        Each row's probabilities from networks that did not train on it, its copies or its entity.
        With `X_val`, the rows are those. A row that was never held out has NaN. Files and pickles
        leave it out.
    validation_score_, constant_score_ : float
        The weighted accuracy of `oof_prediction_`, and that of always giving the commonest class.
    {common attributes}

    Examples
    --------
    >>> table = {"age": np.arange(200), "plan": ["basic", "plus"] * 100}
    >>> model = fm.TabularClassifier(effort=0.2, random_state=0).fit(table, table["age"] > 120)
    >>> model.predict({"age": 170, "plan": "plus"})
    array([ True])
    >>> model.validation_score_ > 0.95 > model.constant_score_
    True
    """

    _kind = "tabular_classifier"

    class_weight: Mapping[Any, float] | str | None = None

    def predict(self, X: TableLike) -> Numbers:
        """Give each row's most probable class.

        Parameters
        ----------
        X : table of shape (rows, columns), or one row as a dict
            Columns are matched by name, where both sides have names.

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.
        """
        logits = self._raw_outputs(self._encode(X))
        return np.asarray(self.classes_[logits.argmax(axis=1)])

    def predict_proba(self, X: TableLike) -> Floats:
        """Give each class's probability.

        Parameters
        ----------
        X : table of shape (rows, columns), or one row as a dict
            Columns are matched by name, where both sides have names.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`. Each row sums to 1.
        """
        return self._predict_encoded(self._encode(X))

    def predict_log_proba(self, X: TableLike) -> Floats:
        """Give the logarithm of each class's probability, which is always finite.

        Parameters
        ----------
        X : table of shape (rows, columns), or one row as a dict
            Columns are matched by name, where both sides have names.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.
        """
        z = self._below_largest(self._raw_outputs(self._encode(X)))
        return np.asarray(z - np.log(np.exp(z).sum(axis=1, keepdims=True)))

    @property
    def loss_(self) -> Loss:
        """What training minimised."""
        self._check_fitted()
        return CrossEntropy()

    def _raw_outputs(self, encoded: Floats) -> Floats:
        return self._model.outputs(encoded)[:, : len(self.classes_)]

    def _below_largest(self, z: Floats) -> Floats:
        z = z[:, : len(self.classes_)].astype(np.float64)
        z -= z.max(axis=1, keepdims=True)
        return z

    def _as_prediction(self, z: Floats) -> Floats:
        chances = self._below_largest(z)
        np.exp(chances, out=chances)
        chances /= chances.sum(axis=1, keepdims=True)
        return chances

    def _read_targets(self, y: TableLike) -> Numbers:
        return as_labels(y)

    def _weigh(self, train: Part, validation: Part | None) -> tuple[Part, Part | None]:
        self.classes_, numbers = np.unique(train.y, return_inverse=True)
        table: Floats = np.ones(len(self.classes_))
        if self.class_weight is not None:
            table = class_weights(self.class_weight, self.classes_, numbers[train.weights > 0])

        def weighed(part: Part) -> Part:
            weights, counted = part.weights.copy(), part.weights > 0
            weights[counted] *= table[class_numbers(self.classes_, part.y[counted])]
            if len(weights) and not weights.any():
                raise ValueError("class_weight must give some class a weight that is not zero")
            return part._replace(weights=weights)

        return weighed(train), validation and weighed(validation)

    def _make_task(self, rows: Rows, weights: Floats) -> Task:
        return Classification(class_numbers(self.classes_, rows.y), weights, self._outputs)

    @property
    def _outputs(self) -> int:
        return max(len(self.classes_), 2)

    def _train(self, context: FitContext, rows: Rows, key: Key | None) -> tuple[Training, Floats]:
        training = train(context, rows, key)
        return training, training.members.held_outputs

    def _held_out_score(self, z: Floats, y: Numbers, task: Task, held: Indices) -> float:
        is_right = z[:, : len(self.classes_)].argmax(axis=1) == task.y[held]
        return float(is_right @ task.fractions(held)[:, 0])

    def _describe_targets(self) -> tuple[dict[str, Any], storage.Ensembles]:
        classes = self.classes_
        is_time = classes.dtype.kind in "mM"
        dtype = "U" if classes.dtype.kind == "U" else classes.dtype.str
        labels = (classes.view(np.int64) if is_time else classes).tolist()
        return {"classes": labels, "dtype": dtype}, {}

    def _restore_model(self, state: State) -> None:
        targets, features = state.description["targets"], len(self._encoder.features)
        dtype = np.dtype(targets["dtype"])
        self.classes_ = np.array(list(targets["classes"]), dtype if dtype.itemsize <= 8 else None)
        self._model, _ = storage.restore_model(state, features, self._outputs, self.device)
