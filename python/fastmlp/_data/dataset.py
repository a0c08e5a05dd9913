"""Inputs, targets and weights that belong together, and the objective that scores them."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmlp import _core
from fastmlp._base.arguments import integer, number
from fastmlp._base.types import Floats, Indices, Inputs, Numbers, SparseRows, TableLike
from fastmlp._data.arrays import as_inputs, cell_error, input_error, take_rows, within_reach
from fastmlp._engine.engine import Model
from fastmlp._engine.inference import predict
from fastmlp._losses import CrossEntropy, CustomLoss, Loss, Quantile

ClassWeight: TypeAlias = Mapping[int, float] | str | None


class Goal(NamedTuple):
    """`scale` · loss + `l2`/2 · Σ weight². With `l2_over_rows`, `l2` is per row of a batch."""

    loss: Loss
    l2: float = 0.0
    scale: float = 1.0
    l2_over_rows: bool = False


@dataclass
class Examples:
    model: Model
    goal: Goal
    X: Inputs
    y: Numbers  # (rows, columns)
    weights: Numbers | None = None
    subset: Indices | None = None
    label: str = ""  # where they came from, for errors: "validation "

    @property
    def rows(self) -> int:
        return len(self.y if self.subset is None else self.subset)

    @property
    def has_labels(self) -> bool:
        return isinstance(self.goal.loss, CrossEntropy) and self.y.shape[1] == 1

    @cached_property
    def dataset(self) -> "_core.Dataset":
        y, loss = self.y, self.goal.loss
        if isinstance(loss, Quantile) and len(loss.levels) > 1:
            repeated = np.broadcast_to(y[:, :, None], (*y.shape, len(loss.levels)))
            y = repeated.reshape(len(y), y.shape[1] * len(loss.levels))
        objective = self._objective(y.shape[1])
        try:
            return self.model.engine.dataset(objective, self.X, y, self.weights, self.subset)
        except _core.InvalidCell as fault:
            raise self.explain(fault) from None

    def _objective(self, target_cols: int) -> "_core.Objective":
        """The last few are kept, since loops call `fit` again and again with the same one."""
        known, key = self.model.objectives, (self.goal, target_cols)
        if (objective := known.get(key)) is not None:
            return objective
        loss = self.goal.loss
        objective = self.model.engine.objective(
            loss=loss.name,
            knobs=loss.knobs(),
            from_logits=loss.needs_output is not None,
            target_cols=target_cols,
            labels=self.has_labels,
            scale=self.goal.scale,
            l2=self.goal.l2,
            l2_over_rows=self.goal.l2_over_rows,
            custom=loss if isinstance(loss, CustomLoss) else None,
        )
        if not isinstance(loss, CustomLoss):  # the engine would hide a cycle from the collector
            if len(known) >= 8:
                known.clear()
            known[key] = objective
        return objective

    def only(self, rows: Indices) -> "Examples":
        return replace(self, subset=rows)

    def copied(self) -> "Examples":
        X = deepcopy(self.X) if isinstance(self.X, SparseRows) else self.X.copy()
        return replace(
            self,
            X=X,
            y=self.y.copy(),
            weights=None if self.weights is None else self.weights.copy(),
        )

    def explain(self, fault: _core.InvalidCell) -> ValueError:
        array, row, column = fault.args
        model, loss = self.model, self.goal.loss
        if array == 0:
            return input_error(model, self.X, (row, column), f"{self.label}X")
        if array == 2 and self.weights is not None:
            name, weights = f"{self.label}sample_weight", self.weights[:, None]
            return cell_error(model, name, weights, (row, 0), "numbers that are not negative")
        expected = loss.expects
        if self.has_labels:
            expected = f"whole class numbers from 0 to {model.architecture.outputs - 1}"
        return cell_error(
            model, f"{self.label}y", self.y, (row, column // len(loss.knobs())), expected
        )

    def check(self) -> None:
        """Reads every cell, so that a bad one is found before any step is taken."""
        try:
            self.model.engine.check(self.dataset)
        except _core.InvalidCell as fault:
            raise self.explain(fault) from None

    def chosen(self, array: Numbers) -> Numbers:
        return np.asarray(array) if self.subset is None else array[self.subset]

    @cached_property
    def _chosen_inputs(self) -> Inputs:
        return self.X if self.subset is None else take_rows(self.X, self.subset)

    def predictions(self) -> Floats:
        return np.asarray(predict(self.model, self._chosen_inputs))

    def inputs_as_matrix(self) -> Any:
        X = self._chosen_inputs
        if not isinstance(X, SparseRows):
            return X
        from scipy.sparse import csr_array

        return csr_array(X[:3], X.shape)

    def with_unit_weights(self) -> "Examples":
        """Weights rescaled to a mean of 1, and the penalty with them, which keeps the optimum."""
        if self.weights is None:
            return self
        mean = float(self.chosen(self.weights).mean())
        if mean == 0:
            raise ValueError(f"the {self.label}rows need at least one weight that is not zero")
        goal = self.goal._replace(l2=self.goal.l2 / mean)
        return replace(self, weights=self.weights / mean, goal=goal)

    def mean_loss(self) -> float:
        """In inference, and without the penalty."""
        loss, dtype = self.goal.loss, self.model.dtype
        if isinstance(loss, CustomLoss):
            self.check()
            weights = None if self.weights is None else self.chosen(self.weights).astype(dtype)
            return loss(self.predictions(), self.chosen(self.y).astype(dtype), weights)[0]
        try:
            return self.model.engine.mean_loss(self.dataset)
        except _core.InvalidCell as fault:
            raise self.explain(fault) from None

    def loss_and_gradient(self, training: bool) -> tuple[float, Floats]:
        try:
            return self.model.engine.gradient(self.dataset, training, self.model.layer_rates)
        except _core.InvalidCell as fault:
            raise self.explain(fault) from None

    def classes(self) -> Numbers | None:
        """Each row's class, if the rows have one each."""
        if isinstance(self.goal.loss, CrossEntropy) and not self.has_labels:
            return np.asarray(np.asarray(self.y).argmax(axis=1))
        binary = self.model.architecture.head == "sigmoid" and self.y.shape[1] == 1
        if self.has_labels or (binary and np.isin(self.y, (0, 1)).all()):
            return self.y[:, 0].astype(np.int64)
        return None

    def _required_classes(self) -> Numbers:
        classes = self.classes()
        if classes is None:
            raise ValueError(
                "class_weight needs one class per row: a softmax output, or one sigmoid output "
                "with y of 0 and 1"
            )
        return classes

    def class_counts(self) -> Indices:
        outputs = self.model.architecture.outputs
        return np.bincount(self.chosen(self._required_classes()), minlength=max(outputs, 2))

    def weighted_by_class(self, table: Floats) -> "Examples":
        """The labels must have been checked."""
        weights = table[self._required_classes()]
        return replace(self, weights=weights if self.weights is None else weights * self.weights[:])


def class_weight_table(class_weight: ClassWeight, counts: Indices) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.asarray(counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1)))
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, got {class_weight!r}")
    table = np.ones(len(counts))
    for label, weight in class_weight.items():
        index = integer("a class in class_weight", label, 0, len(counts) - 1)
        table[index] = number(f"class_weight[{label}]", weight, least=0)
    return table


def make_examples(
    model: Model,
    goal: Goal,
    X: TableLike,
    y: TableLike,
    sample_weight: Any = None,
    label: str = "",
    allow_empty: bool = False,
) -> Examples:
    X, one_row = as_inputs(model, X, f"{label}X")
    rows = X.shape[0]
    if rows == 0 and not allow_empty:
        raise ValueError(f"{label}X must have at least one row, got shape {X.shape}")
    y = within_reach(model, f"{label}y", y)
    shape = y.shape
    if y.ndim < 2:
        y = y.reshape(1, -1) if one_row else y.reshape(-1, 1)
    custom = isinstance(goal.loss, CustomLoss) and y.shape[1] > 0
    widths = (y.shape[1],) if custom else goal.loss.target_widths(model.architecture.outputs)
    if y.ndim != 2 or len(y) != rows or y.shape[1] not in widths:
        wanted = " or ".join(f"({rows},)" if w == 1 else f"({rows}, {w})" for w in widths)
        raise ValueError(f"{label}y must have shape {wanted} for X of shape {X.shape}, got {shape}")
    if y.shape[1] > 1 and isinstance(goal.loss, CrossEntropy):
        _check_row_sums(f"{label}y", np.asarray(y))
    if sample_weight is not None:
        sample_weight = within_reach(model, f"{label}sample_weight", sample_weight)
        if sample_weight.shape not in ((rows,), (rows, 1)):
            raise ValueError(
                f"{label}sample_weight must have shape ({rows},), got {sample_weight.shape}"
            )
        sample_weight = sample_weight.reshape(rows)
    return Examples(model, goal, X, y, sample_weight, label=label)


def _check_row_sums(name: str, y: Numbers, rows_at_once: int = 1 << 16) -> None:
    for start in range(0, len(y), rows_at_once):
        with np.errstate(all="ignore"):
            sums = y[start : start + rows_at_once].sum(axis=1, dtype=np.float64)
        # The core names the cell that is not finite.
        if (wrong := np.flatnonzero(np.isfinite(sums) & (abs(sums - 1) > 0.02))).size:
            raise ValueError(
                f"{name} must have rows of probabilities that sum to 1, got {sums[wrong[0]]:g} in "
                f"row {start + wrong[0]}. For several labels per row, use output='sigmoid'"
            )
