"""The examples that one call of `Network.fit` trains and validates on."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastmlp._base.arguments import number
from fastmlp._base.types import Floats, TableLike
from fastmlp._data.arrays import column_names
from fastmlp._data.dataset import ClassWeight, Examples, Goal, class_weight_table, make_examples
from fastmlp._data.streams import Stream, is_mapped, ready_to_shuffle, split_off
from fastmlp._engine.engine import Model

if TYPE_CHECKING:
    from fastmlp._training.distributed import Team


class FitData:
    train: Examples | Stream
    validation: Examples | None = None
    _class_weights: Floats | None = None

    def __init__(self, model: Model, goal: Goal, team: "Team | None") -> None:
        self._model, self._goal, self._team = model, goal, team

    def read_arrays(
        self, X: TableLike, y: TableLike, sample_weight: TableLike, class_weight: ClassWeight
    ) -> None:
        team = self._team
        examples = make_examples(self._model, self._goal, X, y, sample_weight, "", bool(team))
        if hasattr(type(X), "columns"):  # an array is never copied
            examples.X = ready_to_shuffle(examples.X)
        if class_weight is not None or not is_mapped(examples.X):
            examples.check()
        if class_weight is not None:
            counts = examples.class_counts()
            counts = team.total(counts) if team else counts
            self._class_weights = class_weight_table(class_weight, counts)
            examples = examples.weighted_by_class(self._class_weights)
        self.train = examples

    def open_stream(
        self, source: Any, epochs: int, sample_weight: TableLike, class_weight: ClassWeight
    ) -> None:
        self.train = Stream(source, epochs, self._read_chunk)
        if sample_weight is not None or class_weight == "balanced":
            raise ValueError(
                "with chunks, sample weights are a chunk's third part and class_weight a dict"
            )
        if class_weight is not None:
            classes = max(self._model.architecture.outputs, 2)
            self._class_weights = class_weight_table(class_weight, np.ones(classes, np.int64))

    def add_validation(self, validation: tuple[TableLike, ...] | float) -> None:
        if isinstance(validation, tuple | list):
            if len(validation) not in (2, 3):
                raise ValueError("validation must be (X, y), (X, y, sample_weight) or a fraction")
            self.validation = self._read(tuple(validation), "validation ", bool(self._team))
            self.validation.check()
            return
        fraction = number("validation", validation, above=0, below=1)
        if not isinstance(self.train, Examples):
            raise ValueError("with chunks, validation and early stopping need validation=(X, y)")
        self.train, self.validation = split_off(self.train, fraction)

    def _read_chunk(self, parts: tuple[Any, ...], label: str) -> Examples:
        examples = self._read(parts, label, allow_empty=True)
        if self._model.feature_names is None:
            self._model.feature_names = column_names(parts[0])
        return examples

    def _read(self, parts: tuple[Any, ...], label: str, allow_empty: bool) -> Examples:
        X, y, weights = (*parts, None)[:3]
        examples = make_examples(self._model, self._goal, X, y, weights, label, allow_empty)
        if self._class_weights is None:
            return examples
        examples.check()
        return examples.weighted_by_class(self._class_weights)
