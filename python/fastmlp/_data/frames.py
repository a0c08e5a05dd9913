"""Data frames, whose columns are matched by name."""

from numbers import Integral
from typing import Any, cast

import numpy as np

from fastmlp._base.types import Names, TableLike


def column_names(table: TableLike) -> Names | None:
    """The labels of a frame's columns, or of the cells of one of its rows."""
    if type(table) is np.ndarray:
        return None
    if hasattr(type(table), "iloc"):
        names = table.axes[-1].tolist()
    else:
        names = getattr(table, "column_names", None) or list(getattr(table, "columns", ()))
    if all(type(name) is str for name in names):
        return tuple(names) or None
    return tuple(int(name) if isinstance(name, Integral) else str(name) for name in names)


def are_text(names: Names) -> bool:
    return all(isinstance(name, str) for name in names)


def text_names(names: Names | None) -> tuple[str, ...] | None:
    return cast(tuple[str, ...], names) if names and are_text(names) else None


def known_order(name: str, table: TableLike, known: Names, strict: bool) -> list[int] | None:
    """The positions of the known columns in `table`, or None if it is to be read as it lies.

    Unless `strict`, other names are fine as long as no known one has moved.
    """
    if len(known) == 1 and getattr(table, "ndim", 2) == 1:
        return None  # a series is then a column, and its labels are those of rows
    names = column_names(table)
    if names is None or names == known:
        return None
    is_unlabelled = names == tuple(range(len(names)))
    position = {column: i for i, column in enumerate(names)}
    if len(position) == len(names) == len(known) and position.keys() == set(known):
        if is_unlabelled:
            raise ValueError(
                f"{name} has the columns 0, 1, 2…, which may be positions or the labels that the "
                f"model was fitted on, {list(known)!r:.80}. Pass it in that order, or as an array"
            )
        return [position[column] for column in known]
    has_moved = any(position.get(column, i) != i for i, column in enumerate(known))
    if (has_moved and not is_unlabelled) or (strict and are_text(names) and are_text(known)):
        missing, new = set(known) - set(names), set(names) - set(known)
        raise ValueError(
            f"{name} must have the columns that the network was fitted on: "
            f"{sorted(missing, key=str)!r:.300} are missing and {sorted(new, key=str)!r:.300} are "
            "new. To go by position, pass an array"
        )
    return None


def as_sparse_matrix(frame: Any) -> Any:
    """A pandas frame whose columns all leave out their zeros, as a SciPy matrix. Otherwise None."""
    first = frame.iloc[:, 0].dtype if frame.ndim == 2 and frame.shape[1] else None
    if not hasattr(first, "fill_value"):
        return None
    if not all(getattr(dtype, "fill_value", 1) == 0 for dtype in set(frame.dtypes)):
        return None
    return frame.sparse.to_coo().tocsr()
