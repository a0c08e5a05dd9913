"""A raw table to the matrix that the networks read."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, TableLike
from fastmlp._engine.knots import TableEncoder
from fastmlp._sklearn.tabular.columns import description as stored
from fastmlp._sklearn.tabular.columns import notices
from fastmlp._sklearn.tabular.columns.cells import is_collection
from fastmlp._sklearn.tabular.columns.choice import choose_reading
from fastmlp._sklearn.tabular.columns.features import NOTHING, Feature, learn_features
from fastmlp._sklearn.tabular.columns.frames import as_mapping, as_plain_numbers, read_table
from fastmlp._sklearn.tabular.columns.names import chosen_columns, find_columns
from fastmlp._sklearn.tabular.columns.raw import RawColumn, RawTable
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn
from fastmlp._sklearn.tabular.columns.readers.column import Column
from fastmlp._sklearn.tabular.columns.readers.numbers import NumberColumn
from fastmlp._sklearn.tabular.columns.readers.targets import Targets
from fastmlp._sklearn.tabular.columns.readers.vectors import VectorColumn, as_vector


class Encoder:
    """Each column's reading, and the features that are taken from its views."""

    def __init__(self, columns: list[Column], features: list[Feature], named: bool) -> None:
        self.columns, self.features, self.named = columns, features, named
        self._names = [column.name for column in columns]
        self._core = TableEncoder([feature.encoder() for feature in features])
        self._used = [(i, column) for i, column in enumerate(columns) if not column.unused]
        self._unused_names = [column.name for column in columns if column.unused]
        # What is read has a slot for each view of each used column, or one for nothing.
        views = [(i, view) for i, column in self._used for view in column.views]
        slots = {view: slot for slot, view in enumerate(views or [(0, NOTHING)])}
        sources = [slots[feature.column, feature.view] for feature in features]
        self._slots = len(slots)
        self._sources = None if sources == list(range(len(slots))) else np.array(sources)
        is_numeric = views and all(isinstance(column, NumberColumn) for _, column in self._used)
        self._numeric_positions = np.array([i for i, _ in self._used]) if is_numeric else None

    @classmethod
    def fit(cls, table: RawTable, categorical: Any, rows: Any, y: Any) -> tuple[Encoder, Floats]:
        """Learns from `rows` of the table, whose targets are `y`, and encodes them."""
        names = [str(name) for name in table.names or range(table.width)]
        declared, targets = chosen_columns(categorical, table), Targets(np.asarray(y))
        columns: list[Column] = []
        features: list[Feature] = []
        blocks = []
        for i, name in enumerate(names):
            raw = table.column(i)
            column, numbers = choose_reading(name, raw.only(rows), i in declared, targets)
            column.refuse_unreadable(numbers, raw, rows)
            if learned := learn_features(i, column, numbers, table.width):
                features += learned
                blocks.append(_encode_column(column, learned, numbers))
            else:
                column = _as_unused(column, numbers)
            columns.append(column)
        notices.warn_of_unused(columns)
        if not features:  # a network still needs an input in order to learn the average
            features, blocks = [Feature(0, NOTHING, 1)], [np.zeros((len(rows), 1), np.float32)]
        return cls(columns, features, table.names is not None), np.hstack(blocks)

    def transform(self, X: TableLike, owner: str) -> Floats:
        """(rows, features). `owner` is the estimator's name, for messages."""
        numbers = self._read_quickly(X)
        if numbers is None:
            numbers = self._read(X, owner)
        return self._core.encode(numbers if self._sources is None else numbers[:, self._sources])

    def instants(self, X: TableLike) -> dict[int, Floats]:
        """For each date column's position, its seconds since 1970 on the clock of its zone.

        They are NaN where a cell is missing, and throughout a column that is unused.
        """
        rows, raw_column = self._match(X, "the model")
        return {
            i: np.full(rows, np.nan) if column.unused else _read_column(column, raw_column(i))[:, 0]
            for i, column in enumerate(self.columns)
            if column.kind == "date"
        }

    def cells_as_text(self, X: TableLike) -> list[list[str]]:
        """For each fitted column, a label for each of its cells in X."""
        raw_column = self._match(X, "the model")[1]
        return [raw_column(i).labels() for i in range(len(self.columns))]

    def _read_quickly(self, X: TableLike) -> Floats | None:
        """For plain numbers or a single row. None leaves all else, errors too, to `_read`."""
        row: list[float] = []
        if type(X) is dict and self.named:
            try:
                for _, column in self._used:
                    if type(cell := X[column.name]) in (list, tuple) and column.kind != "vector":
                        return None
                    row += column.parse(cell)
                if any(is_collection(X[name]) for name in self._unused_names):
                    return None
            except KeyError:
                return None
        elif (numbers := self._plain_numbers(X)) is not None:
            return None if np.count_nonzero(np.isinf(numbers)) else numbers
        elif type(X) is np.ndarray and X.shape == (1, len(self.columns)) and X.dtype.kind in "fiOU":
            cells = X[0].tolist()
            for i, column in self._used:
                row += column.parse(cells[i])
        return np.array([row]) if row and math.inf not in row and -math.inf not in row else None

    def _plain_numbers(self, X: TableLike) -> Floats | None:
        if self._numeric_positions is None:
            return None
        if type(X) is not np.ndarray:
            X = as_plain_numbers(X, self._names)
        if X is None or X.shape[1:] != (len(self.columns),) or X.dtype.kind not in "fiub":
            return None
        return np.asarray(X[:, self._numeric_positions] if self._unused_names else X)

    def _read(self, X: TableLike, owner: str) -> Floats:
        rows, raw_column = self._match(X, owner)
        numbers, start = np.empty((rows, self._slots), order="F"), 0
        for i, column in self._used:
            block = column.read(raw := raw_column(i))
            numbers[:, start : start + block.shape[1]] = block
            start += block.shape[1]
            notices.warn_if_mostly_unseen(column, block, raw)
        numbers[:, start:] = 0  # the slot for nothing
        if np.count_nonzero(np.isinf(numbers)):  # one check for all, and then a search
            for i, column in self._used:
                _read_column(column, raw_column(i))
        return numbers

    def _match(self, X: TableLike, owner: str) -> tuple[int, Callable[[int], RawColumn]]:
        """The number of rows, and a way to get the column of X for each of the fitted ones."""
        if self.named and (mapping := as_mapping(X)) is not None:
            # Other entries may be of any shape, so they go before the rows are counted.
            held = list(mapping.values())
            positions = find_columns(self._names, list(map(str, mapping)), owner)
            table = read_table(_with_single_vectors(self.columns, [held[i] for i in positions]))
            return table.rows, table.column
        table = read_table(X)
        if self.named and table.names is not None:
            positions = find_columns(self._names, list(map(str, table.names)), owner)
            return table.rows, lambda i: table.column(positions[i])
        if table.width != len(self.columns):
            raise ValueError(
                f"X has {table.width} features, but {owner} is expecting {len(self.columns)} "
                "features as input"
            )
        return table.rows, table.column

    def describe(self) -> dict[str, Any]:
        return stored.describe(self.columns, self.features, self.named)

    @classmethod
    def rebuild(cls, description: dict[str, Any]) -> Encoder:
        return cls(*stored.rebuild(description))


def _read_column(column: Column, raw: RawColumn) -> Floats:
    numbers = column.read(raw)
    column.refuse_unreadable(numbers, raw)
    return numbers


def _encode_column(column: Column, features: list[Feature], numbers: Floats) -> Floats:
    slots = {view: slot for slot, view in enumerate(column.views)}
    if len(features) < len(slots):
        numbers = numbers[:, [slots[feature.view] for feature in features]]
    return TableEncoder([feature.encoder() for feature in features]).encode(numbers)


def _as_unused(column: Column, numbers: Floats) -> Column:
    """It keeps none of its values."""
    reason = notices.why_unused(column, numbers)
    if isinstance(column, CategoryColumn):
        return CategoryColumn(column.name, [], unused=reason)
    return replace(column, unused=reason)


def _with_single_vectors(columns: list[Column], held: list[Any]) -> dict[int, Any]:
    """A dict's entries by position. For a vector column, a list of numbers serves every row."""
    singles = {
        i
        for i, (column, values) in enumerate(zip(columns, held, strict=True))
        if isinstance(column, VectorColumn)
        and is_collection(values)
        and (vector := as_vector(values)) is not None
        and not np.isnan(vector).all()
    }
    lengths = [len(v) for i, v in enumerate(held) if i not in singles and is_collection(v)]
    rows = lengths[0] if lengths else 1
    return {i: [values] * rows if i in singles else values for i, values in enumerate(held)}
