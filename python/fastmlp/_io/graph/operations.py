"""What a value of a graph can be computed by. Each acts on one row, apart from all others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fastmlp._base.types import Floats, Indices, Numbers
from fastmlp._engine.quantisation import QuantisedDense


class Operation:
    """The base of them all."""


@dataclass(frozen=True, eq=False)
class Input(Operation):
    pass


@dataclass(frozen=True, eq=False)
class Constant(Operation):
    cells: Numbers  # (width,)


@dataclass(frozen=True, eq=False)
class Map(Operation):
    """A function of each cell. An argument with one cell serves all.

    It is an activation, "cast", "erfc", or NumPy's function of that name. What "minimum" and
    "maximum" make of NaN is left open.
    """

    function: str


@dataclass(frozen=True, eq=False)
class Guard(Operation):
    """Its first argument, or `fill` where the second says that `predict` would refuse the row."""

    fill: float


@dataclass(frozen=True, eq=False)
class Reduce(Operation):
    function: Literal["sum", "any", "any_not_finite", "argmax"]


@dataclass(frozen=True, eq=False)
class Take(Operation):
    columns: Indices


@dataclass(frozen=True, eq=False)
class Scatter(Operation):
    """The transpose of `Take`: it adds each cell to its column of a row of zeros."""

    columns: Indices


@dataclass(frozen=True, eq=False)
class Concatenate(Operation):
    pass


@dataclass(frozen=True, eq=False)
class Lookup(Operation):
    """The table's row for each cell, side by side. The cells must be valid row numbers."""

    table: Floats  # (rows, width), or (rows,) for a width of one
    frozen: bool = True


@dataclass(frozen=True, eq=False)
class Search(Operation):
    """For cell i, the last place in `keys[firsts[i] : lasts[i] + 1]` whose key is not above it.

    Each such run ascends. If all of its keys are above the cell, or that is NaN, the first place.
    """

    keys: Floats
    firsts: Indices
    lasts: Indices


# Layers


@dataclass(frozen=True, eq=False)
class Dense(Operation):
    weight: Floats  # (inputs, units)
    bias: Floats | None
    frozen: bool = False
    transposed: bool = False  # if so, it maps units to inputs


@dataclass(frozen=True, eq=False)
class Int8Dense(Operation):
    levels: QuantisedDense
    bias: Floats

    @cached_property
    def real_weight(self) -> Floats:
        return self.levels.real_weight()

    @cached_property
    def inverse_steps(self) -> Floats:
        return 1 / self.levels.input_step

    @cached_property
    def offsets(self) -> Floats:
        """The outputs where every input is at level zero."""
        lows = self.levels.input_low.astype(np.float64)
        return np.asarray(self.bias + lows @ self.real_weight, np.float32)


@dataclass(frozen=True, eq=False)
class Softmax(Operation):
    pass


@dataclass(frozen=True, eq=False)
class LayerNorm(Operation):
    epsilon: float
    frozen: bool
    scale: Floats
    shift: Floats


@dataclass(frozen=True, eq=False)
class BatchNorm(Operation):
    epsilon: float
    momentum: float
    frozen: bool
    scale: Floats
    shift: Floats
    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Dropout(Operation):
    rate: float


# Text


@dataclass(frozen=True, eq=False)
class Find(Operation):
    """The text's place among the keys, or -1.

    "spaces" trims the text and shortens each run of spaces to one. "case" also lowers A to Z.
    """

    keys: tuple[str, ...]  # in that form already, and ascending
    ignoring: Literal["nothing", "spaces", "case"]


@dataclass(frozen=True, eq=False)
class Contains(Operation):
    """Whether the text holds any of the pieces."""

    pieces: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scan(Operation):
    """The numbers in a text of this format, which spaces may surround. In any other, NaN.

    %Y is four digits, %y two, %d one or two, %u up to 15, and %f a decimal number. Fields are
    set apart by other characters than digits.
    """

    format: str
