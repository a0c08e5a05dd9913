"""The rows that a fit trains and validates on."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastmlp._base.arguments import number
from fastmlp._base.types import Floats, TableLike
from fastmlp._data.arrays import is_mapped, ready_to_shuffle
from fastmlp._data.dataset import class_numbers_of, read_rows
from fastmlp._data.frames import column_names
from fastmlp._data.splits import hold_out, stratified_order
from fastmlp._data.streams import Parts, Stream
from fastmlp._data.weights import ClassWeight, class_counts, class_weight_table, weighted_by_class
from fastmlp._engine.engine import Engine
from fastmlp._engine.subset import Objective, Subset


def learn_names(engine: Engine, X: TableLike, y: TableLike) -> None:
    """The first frames that are trained on fix the order of the columns."""
    record = engine.record
    if record.input_names is None and getattr(X, "ndim", 2) == 2:
        names = column_names(X)
        record.input_names = names if names and len(names) == engine.architecture.inputs else None
    if record.target_names is None and getattr(y, "ndim", 2) == 2:
        record.target_names = column_names(y)


class FitData:
    """Reads the training rows, then the validation rows, and then weighs the classes.

    For one shard of a data-parallel fit, `total` sums a value over all shards.
    """

    train: Subset | Stream
    validation: Subset | None = None
    _class_weights: Floats | None = None

    def __init__(
        self, engine: Engine, objective: Objective, total: Callable[[Any], Any] | None = None
    ) -> None:
        self._engine, self._objective, self._total = engine, objective, total

    @property
    def rows(self) -> Subset:
        """The training rows, for a caller that has read arrays."""
        assert isinstance(self.train, Subset)
        return self.train

    def read_arrays(self, X: TableLike, y: TableLike, sample_weight: TableLike) -> None:
        if type(X) is not np.ndarray or type(y) is not np.ndarray:
            learn_names(self._engine, X, y)
        self.train = train = read_rows(
            self._engine, self._objective, X, y, sample_weight, "", bool(self._total)
        )
        if type(X) is not np.ndarray and hasattr(type(X), "columns"):  # an array is never copied
            train.dataset.X = ready_to_shuffle(train.dataset.X)
        if not is_mapped(train.dataset.X):
            train.check()

    def open_stream(
        self, source: Any, epochs: int, sample_weight: TableLike, class_weight: ClassWeight
    ) -> None:
        self.train = Stream(source, epochs, self._read_chunk)
        if sample_weight is not None or class_weight == "balanced":
            raise ValueError(
                "with chunks, sample weights are a chunk's third part and class_weight a dict"
            )
        if class_weight is not None:
            classes = max(self._engine.architecture.outputs, 2)
            self._class_weights = class_weight_table(class_weight, np.ones(classes, np.int64))
        self.train.open()

    def read_validation(self, parts: Parts) -> None:
        if len(parts) not in (2, 3):
            raise ValueError("validation must be (X, y), (X, y, sample_weight) or a fraction")
        self.validation = self._read(parts, "validation ", bool(self._total))
        self.validation.check()
        self._require_validation_rows(self.validation)

    def hold_out(self, fraction: Any, rounding: Callable[[float], int] = round) -> None:
        """Holds out a fraction of the rows, and of each class. The engine's seed decides which."""
        fraction, train = number("validation", fraction, above=0, below=1), self.train
        if not isinstance(train, Subset):
            raise ValueError("with chunks, validation and early stopping need validation=(X, y)")
        count = max(1, rounding(fraction * train.rows))
        if count >= train.rows and not self._total:
            raise ValueError(
                f"holding out {fraction} for validation leaves none of {train.rows} rows "
                "to train on"
            )
        random = np.random.default_rng(self._engine.seed)
        order = stratified_order(train.rows, class_numbers_of(train), random)
        fold = hold_out(order, min(count, max(train.rows - 1, 0)))
        self.train, self.validation = train.only(fold.train), train.only(fold.held)
        self._require_validation_rows(self.validation)

    def weigh_classes(self, class_weight: ClassWeight) -> None:
        """By their counts among the training rows. Validation gets the same weights."""
        if class_weight is None or not isinstance(self.train, Subset):
            return
        counts = class_counts(self.train)
        table = class_weight_table(class_weight, self._total(counts) if self._total else counts)
        self.train = weighted_by_class(self.train, table)
        if self.validation:
            self.validation = weighted_by_class(self.validation, table)

    def passes(self) -> Iterator[Subset]:
        """The training rows, once over. Of a source that can be read only once, its first chunk."""
        return iter([self.train]) if isinstance(self.train, Subset) else self.train.preview()

    def standardize_objective(self) -> None:
        """Puts the loss on the scales that the network has for its outputs."""
        objective = self._objective.standardized(self._engine)
        if objective is self._objective:
            return
        self._objective = objective
        if isinstance(self.train, Subset):
            self.train = self.train.standardized()
        else:
            self.train.change_objective(objective)
        if self.validation:
            self.validation = self.validation.standardized()

    def _require_validation_rows(self, validation: Subset) -> None:
        if self._total and not self._total(validation.rows):
            raise ValueError("validation needs at least one row on some rank")

    def _read_chunk(self, parts: Parts, label: str) -> Subset:
        learn_names(self._engine, *parts[:2])
        return self._read(parts, label, allow_empty=True)

    def _read(self, parts: Parts, label: str, allow_empty: bool) -> Subset:
        X, y, weights = (*parts, None)[:3]
        subset = read_rows(self._engine, self._objective, X, y, weights, label, allow_empty)
        table = self._class_weights
        return subset if table is None else weighted_by_class(subset, table)
