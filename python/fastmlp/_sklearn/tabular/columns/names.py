"""Finds the columns that names and positions refer to."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from fastmlp._base.arguments import integer
from fastmlp._sklearn.tabular.columns.cells import by_loose_spelling
from fastmlp._sklearn.tabular.columns.raw import RawTable


def find_columns(wanted: list[str], given: list[str], owner: str) -> list[int]:
    """The position in `given` of each name in `wanted`."""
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


def chosen_columns(categorical: Any, table: RawTable) -> set[int]:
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
