"""A raw table to the matrix that the networks read."""

from collections.abc import Iterable
from dataclasses import asdict
from numbers import Integral
from typing import Any

import numpy as np

from fastmlp._base.arguments import choice, integer
from fastmlp._base.types import Floats, TableLike
from fastmlp._engine.knots import TableEncoder
from fastmlp._sklearn.tabular.columns.cells import by_loose_spelling
from fastmlp._sklearn.tabular.columns.features import DATE_VIEWS, VIEWS, Feature, number_feature
from fastmlp._sklearn.tabular.columns.frames import (
    RawTable,
    as_plain_numbers,
    is_one_row,
    read_table,
)
from fastmlp._sklearn.tabular.columns.kinds import (
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    guess_column,
    rebuild_column,
)


class Encoder:
    def __init__(self, columns: list[Column], features: list[Feature], named: bool) -> None:
        self.columns, self.features, self.named = columns, features, named
        self._names = [column.name for column in columns]
        self._core = TableEncoder([feature.encoder() for feature in features])
        self._sources = np.array([feature.column for feature in features])
        self._views = [(i, VIEWS[f.view]) for i, f in enumerate(features) if f.view != "value"]
        self._takes_all = self._sources.tolist() == list(range(len(columns)))
        self._all_numbers = all(isinstance(column, NumberColumn) for column in columns)

    @classmethod
    def fit(cls, table: RawTable, categorical: Any, rows: Any, y: Any) -> tuple["Encoder", Floats]:
        """Learns from `rows` of the table, whose targets are `y`, and encodes them."""
        names = [str(name) for name in table.names or range(table.width)]
        forced = _chosen_columns(categorical, table)
        columns: list[Column] = []
        features: list[Feature] = []
        numbers = np.empty((table.rows, table.width), order="F")
        for i, name in enumerate(names):
            raw = table.column(i)
            column = guess_column(name, raw.only(rows), i in forced)
            columns.append(column)
            numbers[:, i] = column.read(raw)
            _refuse_infinity(columns[-1:], numbers[:, i : i + 1])
            values = numbers[rows, i]
            if isinstance(column, CategoryColumn):
                if np.ptp(values):
                    features.append(Feature(i, categories=len(column.categories) + 1))
                continue
            views = DATE_VIEWS if isinstance(column, DateColumn) else ["value"]
            candidates = [number_feature(i, view, VIEWS[view](values)) for view in views]
            features += filter(None, candidates)
        # With nothing to go by, a network still needs an input in order to learn the average.
        encoder = cls(
            columns, features or [Feature(0, "nothing", categories=1)], table.names is not None
        )
        return encoder, encoder._encode(numbers[rows])

    def transform(self, X: TableLike, owner: str) -> Floats:
        numbers = self._read_quickly(X)
        if numbers is None:
            numbers = self._read(read_table(X), owner)
        _refuse_infinity(self.columns, numbers)
        return self._encode(numbers)

    def _read_quickly(self, X: TableLike) -> Floats | None:
        """For plain numbers or a single row. None leaves all else, errors too, to `_read`."""
        columns = self.columns
        if type(X) is np.ndarray and X.shape[1:] == (len(columns),):
            if self._all_numbers and X.dtype.kind in "fiub":
                return X
            if len(X) != 1 or X.dtype.kind not in "fiubOU":
                return None
            cells = X[0].tolist()
        elif type(X) is dict and self.named and is_one_row(X):
            try:
                cells = [X[column.name] for column in columns]
            except KeyError:
                return None
        else:
            return as_plain_numbers(X, self._names) if self._all_numbers else None
        numbers = [column.parse(cell) for column, cell in zip(columns, cells, strict=True)]
        return None if None in numbers else np.array([numbers])

    def _read(self, table: RawTable, owner: str) -> Floats:
        if self.named and table.names is not None:
            positions = _find_columns(self._names, list(map(str, table.names)), owner)
        elif table.width == len(self.columns):
            positions = list(range(table.width))
        else:
            raise ValueError(
                f"X has {table.width} features, but {owner} is expecting {len(self.columns)} "
                "features as input"
            )
        numbers = np.empty((table.rows, len(positions)), order="F")
        for i, (column, place) in enumerate(zip(self.columns, positions, strict=True)):
            numbers[:, i] = column.read(table.column(place))
        return numbers

    def _encode(self, numbers: Floats) -> Floats:
        if not self._takes_all or self._views:
            numbers = numbers[:, self._sources].astype(np.float64, copy=False)
            for i, view in self._views:
                numbers[:, i] = view(numbers[:, i])
        return self._core.encode(numbers)

    def describe(self) -> dict[str, Any]:
        return {
            "named": self.named,
            "columns": [column.describe() for column in self.columns],
            "features": [asdict(feature) for feature in self.features],
        }

    @classmethod
    def rebuild(cls, description: dict[str, Any]) -> "Encoder":
        columns = [rebuild_column(column) for column in description["columns"]]
        features = [Feature(**feature) for feature in description["features"]]
        for feature in features:
            integer("a feature's column", feature.column, 0, len(columns) - 1)
            choice("a feature's view", feature.view, VIEWS)
        return cls(columns, features, bool(description["named"]))


def _find_columns(wanted: list[str], given: list[str], owner: str) -> list[int]:
    position = {name: i for i, name in enumerate(given)}
    if absent := [name for name in wanted if name not in position]:
        others = by_loose_spelling(position.keys() - wanted)
        for spelling, name in by_loose_spelling(absent).items():
            if spelling in others:
                position[name] = position[others[spelling]]
        if missing := [name for name in absent if name not in position]:
            raise ValueError(
                f"X lacks columns that {owner} was fitted on: {missing}. It has {given!r:.300}"
            )
    return [position[name] for name in wanted]


def _refuse_infinity(columns: list[Column], numbers: Floats) -> None:
    if np.count_nonzero(infinite := np.isinf(numbers)):
        row, column = np.argwhere(infinite)[0]
        raise columns[column].refusal(float(numbers[row, column]), row)


def _chosen_columns(categorical: Any, table: RawTable) -> set[int]:
    """Names, positions or a mask, as positions."""
    if categorical is None:
        return set()
    is_list = isinstance(categorical, Iterable) and not isinstance(categorical, str)
    items = list(categorical) if is_list else [categorical]
    if len(items) == table.width and all(isinstance(item, bool | np.bool_) for item in items):
        return set(np.flatnonzero(items).tolist())
    names, chosen = table.names or [], set()
    for item in items:
        if item in names:
            chosen.add(names.index(item))
        elif isinstance(item, Integral):
            chosen.add(
                integer("categorical_features", item, -table.width, table.width - 1) % table.width
            )
        else:
            raise ValueError(f"categorical_features names {item!r}, which is not a column of X")
    return chosen
