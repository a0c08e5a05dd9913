"""The one place where the core's errors become messages."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastmlp import _core
from fastmlp._base.arguments import place
from fastmlp._base.types import Inputs, SparseRows


class DivergenceError(ValueError):
    """The error that ends a fit whose loss or weights overflow.

    The model then holds the last weights that were sound, and a fresh optimizer.

    Attributes
    ----------
    verdict : str
        What overflowed.
    """

    verdict = ""


class Culprit(NamedTuple):
    """A cell that the core has refused, as the caller knows it."""

    name: str
    array: Inputs
    column: int
    expected: str  # what the cell should be, if it is finite and fits


class Arrays(Protocol):
    """The arrays of one call of the core."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def culprit(self, array: int, column: int) -> Culprit:
        """`array` is 0 for the inputs, 1 for the targets or vectors, and 2 for the weights."""


def call_core[T](arrays: Arrays, function: Callable[..., T], *arguments: Any) -> T:
    """Every call that reads a caller's cells, or trains, goes through here."""
    try:
        return function(*arguments)
    except _core.InvalidCell as fault:
        array, row, column = fault.args
        raise _cell_error(arrays.culprit(array, column), row, arrays.dtype) from None
    except _core.Diverged as verdict:
        error = DivergenceError(
            f"training diverged: {verdict}. Try a lower learning rate, clip_norm, or scaling X and "
            "y to about unit size. The network keeps the last weights that were finite"
        )
        error.verdict = str(verdict)
        raise error from None


def _cell_error(culprit: Culprit, row: int, dtype: np.dtype[Any]) -> ValueError:
    name, array, column, expected = culprit
    if isinstance(array, SparseRows):
        entries = slice(array.starts[row], array.starts[row + 1])
        value = array.values[entries][array.columns[entries] == column][0]
    else:
        value = array[row, column]
    if not np.isfinite(value):
        expected = "finite numbers"
    elif abs(float(value)) > float(np.finfo(dtype).max):
        expected = f"numbers that fit in {dtype}"
    shown = "NaN" if np.isnan(value) else value
    return ValueError(f"{name} must hold {expected}, got {shown} at {place((row, column))}")
