"""A data set, and selections of its rows that an engine scores and trains on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastmlp import _core
from fastmlp._base.types import Floats, Indices, Inputs, Numbers, SparseRows
from fastmlp._engine.engine import Engine
from fastmlp._engine.errors import Culprit, call_core
from fastmlp._engine.inference import input_culprit, predict
from fastmlp._engine.terms import (
    DerivativeTerms,
    Misfits,
    equation_term,
    misfits_term,
    slope_misfits,
    value_misfits,
)
from fastmlp._losses import CrossEntropy, CustomLoss, Loss, Quantile, SquaredError


class Objective(NamedTuple):
    """`scale` · loss + `l2`/2 · Σ weight². With `l2_over_rows`, `l2` is per row of a batch.

    With `output_scales`, what is minimised has each output in units of its scale, so that all count
    alike and a fit does not depend on the caller's units. The core then reports losses in `unit`s,
    with the outputs weighed as in the caller's units unless `reports_balanced`.
    """

    loss: Loss
    l2: float = 0.0
    scale: float = 1.0
    l2_over_rows: bool = False
    output_scales: tuple[float, ...] = ()
    reports_balanced: bool = False

    def standardized(self, engine: Engine) -> Objective:
        node = engine.architecture.output_scaler
        if not (node and self.loss.degree):
            return self
        scales = engine.tensors[node.key("scale")].tolist()
        return self._replace(output_scales=tuple(abs(scale) or 1.0 for scale in scales))

    @property
    def unit(self) -> float:
        scales = self.output_scales
        return float(np.mean(np.power(scales, self.loss.degree))) if scales else 1.0

    def core_shares(self) -> list[float]:
        if self.reports_balanced or not self.output_scales:
            return []
        powers = (np.array(self.output_scales) / max(self.output_scales)) ** self.loss.degree
        return list(powers / powers.mean())


@dataclass(slots=True, eq=False)
class Dataset:
    """Inputs and targets. They go to the device once, for all subsets and all engines.

    Those engines must have one dtype and one device, and losses that want y in one form.
    """

    X: Inputs
    y: Numbers  # (rows, columns)
    label: str = ""  # where they came from, for errors: "validation "
    staged: _core.Dataset | None = None


@dataclass(slots=True, eq=False)
class Subset:
    """Some of a data set's rows with their weights, as one engine and its objective see them."""

    engine: Engine
    objective: Objective
    dataset: Dataset
    weights: Numbers | None = None  # for all of the data set's rows
    indices: Indices | None = None  # None for all rows
    is_checked: bool = False
    derivatives: DerivativeTerms | None = None  # a gradient includes them, and `mean_loss` does not
    _native: _core.Subset | None = None
    _inputs: Inputs | None = None

    @property
    def rows(self) -> int:
        return len(self.dataset.y if self.indices is None else self.indices)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.engine.dtype

    @property
    def has_labels(self) -> bool:
        return isinstance(self.objective.loss, CrossEntropy) and self.dataset.y.shape[1] == 1

    def but(self, **changes: Any) -> Subset:
        return replace(self, _native=None, _inputs=None, **changes)

    def standardized(self) -> Subset:
        objective = self.objective.standardized(self.engine)
        return self if objective is self.objective else self.but(objective=objective)

    def only(self, positions: Indices) -> Subset:
        """The rows at these positions among its own."""
        return self.but(indices=positions if self.indices is None else self.indices[positions])

    # Its own rows, on the host.

    def chosen(self, array: Numbers) -> Numbers:
        return np.asarray(array) if self.indices is None else array[self.indices]

    def inputs(self) -> Inputs:
        if self._inputs is None:
            X, rows = self.dataset.X, self.indices
            if rows is None:
                self._inputs = X
            else:
                self._inputs = X.take(rows) if isinstance(X, SparseRows) else X[rows]
        return self._inputs

    def targets(self) -> Numbers:
        return self.chosen(self.dataset.y)

    def row_weights(self) -> Numbers | None:
        return None if self.weights is None else self.chosen(self.weights)

    # In the core.

    def native(self) -> _core.Subset:
        if self._native is None:
            engine, dataset = self.engine.native, self.dataset
            if self.indices is not None and not len(self.indices):  # the core takes none for all
                empty = Dataset(self.inputs(), self.targets())
                return Subset(self.engine, self.objective, empty).native()
            if dataset.staged is None:
                dataset.staged = call_core(self, engine.dataset, dataset.X, self._core_targets())
            self._native = engine.subset(
                self._core_objective(), dataset.staged, self.indices, self.weights, self.is_checked
            )
            if self.derivatives:
                shares = self._shares_a_pass_with_slopes()
                engine.set_terms(self._native, self.native_terms(shares), shares)
        return self._native

    def _shares_a_pass_with_slopes(self) -> bool:
        """Whether the loss is just what misfits of the values give."""
        engine, objective = self.engine, self.objective
        return (
            bool(self.derivatives and self.derivatives.slopes)
            and isinstance(objective.loss, SquaredError)
            and len(set(objective.core_shares())) <= 1
            and engine.precision == engine.dtype.name
            and engine.architecture.noisy_layer is None
        )

    def value_misfits(self) -> Misfits:
        return value_misfits(self.dataset.y, self.objective.output_scales, self.objective.scale)

    def native_terms(self, with_values: bool = False) -> tuple[_core.Term, ...]:
        engine, objective, X = self.engine, self.objective, self.dataset.X
        slopes, equations = self.derivatives or (None, [])
        terms = [equation_term(equation, objective.unit) for equation in equations]
        if slopes:
            assert not isinstance(X, SparseRows)
            values = [self.value_misfits()] if with_values else []
            weight = objective.standardized(engine).unit / objective.unit
            terms.append(
                misfits_term(X, self.weights, *values, slope_misfits(engine, slopes, weight))
            )
        return tuple(terms)

    def _repeats(self) -> int:
        """The core wants a target once for each of its quantiles."""
        loss = self.objective.loss
        return len(loss.levels) if isinstance(loss, Quantile) else 1

    def _core_targets(self) -> Numbers:
        y, repeats = self.dataset.y, self._repeats()
        if repeats == 1:
            return y
        repeated = np.broadcast_to(y[:, :, None], (*y.shape, repeats))
        return repeated.reshape(len(y), y.shape[1] * repeats)

    def _core_objective(self) -> _core.Objective:
        known, key = self.engine.objectives, (self.objective, self.dataset.y.shape[1])
        if (objective := known.get(key)) is not None:
            return objective
        loss = self.objective.loss
        custom = loss if isinstance(loss, CustomLoss) else None
        scales = np.array(self.objective.output_scales or [1.0])
        objective = self.engine.native.objective(
            loss=loss.name,
            settings={} if custom else loss.core_settings(scales),
            from_logits=loss.needs_output is not None,
            target_cols=key[1] * self._repeats(),
            labels=self.has_labels,
            factors=list(1 / scales),
            shares=self.objective.core_shares(),
            scale=self.objective.scale,
            l2=self.objective.l2,
            l2_over_rows=self.objective.l2_over_rows,
            custom=custom,
        )
        if not custom:  # the core would hide a cycle from the collector
            if len(known) >= 8:
                known.clear()
            known[key] = objective
        return objective

    def culprit(self, array: int, column: int) -> Culprit:
        dataset, label = self.dataset, self.dataset.label
        if array == 0:
            return input_culprit(self.engine, f"{label}X", dataset.X, column)
        if array == 2 and self.weights is not None:
            weights = self.weights[:, None]
            return Culprit(f"{label}sample_weight", weights, 0, "numbers that are not negative")
        expected = self.objective.loss.expects
        if self.has_labels:
            expected = f"whole class numbers from 0 to {self.engine.architecture.outputs - 1}"
        return Culprit(f"{label}y", dataset.y, column // self._repeats(), expected)

    def check(self) -> None:
        """Reads every cell, so that a bad one is found before any step is taken."""
        if not self.is_checked:
            call_core(self, self.engine.native.check, self.native())
            self.is_checked = True

    def predictions(self) -> Floats:
        self.check()  # so that an error names the row as the caller counts it
        return np.asarray(predict(self.engine, self.inputs()))

    def mean_loss(self) -> float:
        """In inference, and without the penalty."""
        loss = self.objective.loss
        if not isinstance(loss, CustomLoss):
            mean_loss = call_core(self, self.engine.native.mean_loss, self.native())
            return self.objective.unit * mean_loss
        predictions, weights = self.predictions(), self.row_weights()
        weights = None if weights is None else weights.astype(self.dtype)
        return loss(predictions, self.targets().astype(self.dtype), weights)[0]

    def loss_and_gradient(self, training: bool) -> tuple[float, Floats]:
        engine = self.engine
        rates = engine.architecture.layer_rates
        return call_core(self, engine.native.gradient, self.native(), training, rates)
