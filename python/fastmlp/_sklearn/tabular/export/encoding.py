"""An encoder as a graph: from the raw columns to the rows that the networks read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmlp._io.c.spelling import identifier
from fastmlp._io.graph.model import InputColumn, Rows
from fastmlp._io.graph.values import (
    Function,
    Value,
    apply,
    clip,
    concatenate,
    constant,
    is_infinite,
    is_nan,
    lookup,
    new_input,
    search,
    where,
)
from fastmlp._sklearn.tabular.columns.encoder import Encoder
from fastmlp._sklearn.tabular.columns.features import LIMIT, NOTHING, Feature
from fastmlp._sklearn.tabular.columns.readers.bands import BandColumn
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn
from fastmlp._sklearn.tabular.columns.readers.codes import CodeColumn, SpikyNumberColumn
from fastmlp._sklearn.tabular.columns.readers.column import Column
from fastmlp._sklearn.tabular.columns.readers.dates import DateColumn
from fastmlp._sklearn.tabular.columns.readers.durations import DurationColumn
from fastmlp._sklearn.tabular.columns.readers.numbers import NumberColumn
from fastmlp._sklearn.tabular.columns.readers.vectors import VectorColumn
from fastmlp._sklearn.tabular.export.categories import category_input
from fastmlp._sklearn.tabular.export.dates import date_input
from fastmlp._sklearn.tabular.export.inputs import PROBE_ROWS, ExportedReading, typical_numbers

_FAR = 1e100  # as in cpp/backend/operations/soft_clip.hpp
_CATEGORICAL = (CategoryColumn, BandColumn, CodeColumn, SpikyNumberColumn)


class Encoding:
    def __init__(self, encoder: Encoder, dtype: str) -> None:
        """`dtype` is that of the numbers that come in."""
        self._encoder, self._dtype = encoder, dtype
        self._inputs = _inputs_for(encoder)
        self.columns, widths = list[InputColumn](), [0, 0]
        for column, given in zip(encoder.columns, self._inputs, strict=True):
            start = widths[given.is_text]
            widths[given.is_text] += np.size(given.probes[0])
            cells = range(start, widths[given.is_text])
            meaning = "not used" if column.unused else given.meaning
            self.columns.append(InputColumn(column.name, cells, given.is_text, meaning))
        self.numbers = new_input("x", widths[False], dtype)
        self.texts = new_input("text", widths[True], "text")

    def lower(self) -> tuple[Value, Value]:
        """The encoded row, and whether `predict` would refuse it."""
        given = {x.name: x for x in (self.numbers, self.texts) if x.width}
        row = Function.of("encode", self._encode, **given)(*given.values()).named("encoded")
        return row[:-1], (row[-1] > 0).named("refused")

    def probes(self) -> tuple[Rows, dict[str, Any]]:
        """Some rows as the export takes them, and as `predict` does."""
        blocks = [[np.empty((PROBE_ROWS, 0), dtype)] for dtype in (self._dtype, object)]
        table = {}
        for column, given in zip(self.columns, self._inputs, strict=True):
            cells = given.probes
            if not given.is_text:
                limit = np.finfo(self._dtype).max
                cells = cells.clip(-limit, limit).astype(self._dtype)
            blocks[given.is_text].append(cells.reshape(PROBE_ROWS, -1))
            table[column.name] = cells if given.cells is None else given.cells
        return Rows(*map(np.hstack, blocks)), table

    def _encode(self, *inputs: Value) -> Value:
        """With a last cell that is 1 for a row to refuse."""
        wholes = {x.dtype == "text": x if x.dtype == "text" else x.cast("float64") for x in inputs}
        blocks, slots = [], dict[tuple[int, str], int]()
        for i, (column, place) in enumerate(zip(self._encoder.columns, self.columns, strict=True)):
            if not column.unused:
                blocks.append(self._inputs[i].read(wholes[place.is_text][place.cells]))
                slots |= {(i, view): len(slots) + k for k, view in enumerate(column.views)}
        features = self._encoder.features
        if features[0].view == NOTHING:
            return constant([0, 0], "float32")
        views = concatenate(blocks).named("views")
        is_unreadable = is_infinite(views).named("is_unreadable")
        views = where(is_unreadable, 0, views).named("views")
        numbers, codes = ([f for f in features if bool(f.categories) == kind] for kind in (0, 1))
        parts = [
            views[[slots[f.column, f.view] for f in kind]] for kind in (numbers, codes) if kind
        ]
        if numbers:
            parts[0] = _positions(numbers, parts[0])
        order = np.argsort(np.argsort([bool(f.categories) for f in features], kind="stable"))
        refused = is_unreadable.reduce("any").cast("float32")
        return concatenate([concatenate(parts)[order].cast("float32"), refused])


def _positions(features: Sequence[Feature], x: Value) -> Value:
    """See cpp/model/knots.hpp."""
    centres, scales = (
        constant([getattr(f, key) for f in features], x.dtype, f"{key}s")
        for key in ("centre", "scale")
    )
    knots, counts = np.concatenate([f.knots for f in features]), [len(f.knots) for f in features]
    lasts = np.cumsum(counts) - 1
    firsts = lasts + 1 - counts
    is_missing = is_nan(x).named("is_missing")
    z = clip(where(is_missing, 0, (x - centres) / scales), -_FAR, _FAR).named("scaled")
    z = clip(z / apply("sqrt", 1 + z * z / LIMIT**2), knots[firsts], knots[lasts]).named("clipped")
    place = search(knots, z, firsts, lasts - 1).named("knot")
    low, high = lookup(knots, place), lookup(knots, place + 1)
    return where(is_missing, -1, place - firsts + (z - low) / (high - low)).named("positions")


def _inputs_for(encoder: Encoder) -> list[ExportedReading]:
    random, features = np.random.default_rng(0), {(f.column, f.view): f for f in encoder.features}
    inputs = [
        _input_for(column, {view: features.get((i, view)) for view in column.views}, random)
        for i, column in enumerate(encoder.columns)
    ]
    pairs = zip(encoder.columns, inputs, strict=True)
    if lacking := [f"{column.name!r} ({column.phrase()})" for column, given in pairs if not given]:
        raise ValueError(
            f"cannot export the column{'s' * (len(lacking) > 1)} {', '.join(lacking)}: only "
            "numbers, categories, dates and vectors can be read without Python. Drop such a column "
            "and fit again, or name it in categorical_features"
        )
    return list(filter(None, inputs))


def _input_for(
    column: Column, features: dict[str, Feature | None], random: np.random.Generator
) -> ExportedReading | None:
    """By exact class, since a subclass may read its cells in another way."""
    kind = type(column)
    if isinstance(column, CategoryColumn) and kind in _CATEGORICAL:
        name = f"column_{identifier(column.name).lower():.30}".rstrip("_")
        return category_input(column, name, features.get("position"), random)
    if isinstance(column, DateColumn) and kind is DateColumn:
        return date_input(column, features["value"], random)
    if kind not in (NumberColumn, DurationColumn, VectorColumn):
        return None
    probes = np.transpose([typical_numbers(feature, random) for feature in features.values()])
    meaning = "seconds" if kind is DurationColumn else column.phrase()
    meaning = meaning.removesuffix(" with a decimal comma")
    return ExportedReading(meaning, lambda x: x, probes if kind is VectorColumn else probes[:, 0])
