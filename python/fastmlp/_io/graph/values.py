"""The values of a graph, and arithmetic that builds them as NumPy's would compute them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._io.graph import operations as op

_GIVING_BOOL = ("less", "equal", "isnan", "logical_and", "logical_or", "logical_not")


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """`width` cells for each row. Codes and places are held as floats."""

    operation: op.Operation
    arguments: tuple[Value, ...]
    width: int
    dtype: str  # "float32", "float64", "bool" or "text"
    name: str = ""  # for a reader of the file: an identifier, which need not be unique

    __array_ufunc__ = None  # so that an array on the left leaves the arithmetic to this class

    def named(self, name: str) -> Value:
        """For a value that nothing uses yet."""
        return self if isinstance(self.operation, op.Input) else replace(self, name=name)

    def then(self, operation: op.Operation, width: int = 0, dtype: str = "") -> Value:
        return Value(operation, (self,), width or self.width, dtype or self.dtype)

    def cast(self, dtype: str) -> Value:
        if isinstance(self.operation, op.Constant):
            return constant(self.operation.cells, dtype)
        return self if dtype == self.dtype else self.then(op.Map("cast"), dtype=dtype)

    def reduce(self, function: Literal["sum", "any", "argmax"]) -> Value:
        is_itself = self.width == 1 and function != "argmax"
        return self if is_itself else self.then(op.Reduce(function), 1)

    def broadcast(self, width: int) -> Value:
        return self if self.width == width else self[[0] * width]

    def __getitem__(self, columns: Any) -> Value:
        chosen = np.atleast_1d(np.arange(self.width)[columns])
        if np.array_equal(chosen, np.arange(self.width)):
            return self
        if isinstance(self.operation, op.Constant):
            return constant(self.operation.cells[chosen], self.dtype)
        if isinstance(self.operation, op.Take):
            return self.arguments[0][self.operation.columns[chosen]]
        return self.then(op.Take(chosen), len(chosen))

    def __add__(self, other: Any) -> Value:
        return apply("add", self, other)

    def __radd__(self, other: Any) -> Value:
        return apply("add", other, self)

    def __sub__(self, other: Any) -> Value:
        return apply("subtract", self, other)

    def __rsub__(self, other: Any) -> Value:
        return apply("subtract", other, self)

    def __mul__(self, other: Any) -> Value:
        return apply("multiply", self, other)

    def __rmul__(self, other: Any) -> Value:
        return apply("multiply", other, self)

    def __truediv__(self, other: Any) -> Value:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Any) -> Value:
        return apply("divide", other, self)

    def __mod__(self, other: Any) -> Value:
        multiple: Value = apply("floor", self / other) * other
        return self - multiple

    def __lt__(self, other: Any) -> Value:
        return apply("less", self, other)

    def __gt__(self, other: Any) -> Value:
        return apply("less", other, self)

    def __and__(self, other: Any) -> Value:
        return apply("logical_and", self, other)

    def __or__(self, other: Any) -> Value:
        return apply("logical_or", self, other)

    def __invert__(self) -> Value:
        return apply("logical_not", self)

    def __abs__(self) -> Value:
        return apply("absolute", self)


class Function(NamedTuple):
    name: str
    parameters: tuple[Value, ...]
    result: Value

    @classmethod
    def of(cls, name: str, body: Callable[..., Value], **like: Value) -> Function:
        parameters = tuple(new_input(key, v.width, v.dtype) for key, v in like.items())
        return cls(name, parameters, body(*parameters))

    def __call__(self, *arguments: Value) -> Value:
        return Value(Call(self), arguments, self.result.width, self.result.dtype)


@dataclass(frozen=True, eq=False)
class Call(op.Operation):
    function: Function


@dataclass(frozen=True, eq=False)
class MeanOverDraws(op.Operation):
    """Zero unless its first argument is true. Then the mean of `function(draw, *the others)`."""

    function: Function
    draws: Floats  # (draws, width)


def new_input(name: str, width: int, dtype: str) -> Value:
    return Value(op.Input(), (), width, dtype, name)


def constant(cells: Any, dtype: str, name: str = "") -> Value:
    cells = np.array(cells, dtype, ndmin=1)
    return Value(op.Constant(cells), (), len(cells), dtype, name)


def apply(function: str, *arguments: Any) -> Value:
    """Plain numbers take the type of the values among them, and constants are worked out now."""
    values = [argument for argument in arguments if isinstance(argument, Value)]
    dtype = next((value.dtype for value in values if value.dtype != "bool"), "bool")
    values = [a if isinstance(a, Value) else _shortest_constant(a, dtype) for a in arguments]
    dtype = "bool" if function in _GIVING_BOOL else dtype
    cells = [v.operation.cells for v in values if isinstance(v.operation, op.Constant)]
    if len(cells) == len(values) and hasattr(np, function):
        with np.errstate(all="ignore"):
            return constant(getattr(np, function)(*cells), dtype)
    return Value(op.Map(function), tuple(values), max(v.width for v in values), dtype)


def _shortest_constant(cells: Any, dtype: str) -> Value:
    cells = np.array(cells, dtype, ndmin=1)
    return constant(cells[:1] if (cells == cells[0]).all() else cells, dtype)


def where(condition: Value, chosen: Any, other: Any) -> Value:
    result = apply("where", condition, chosen, other)
    fixed = condition.operation
    if result.arguments and isinstance(fixed, op.Constant) and len(set(fixed.cells)) == 1:
        return result.arguments[1 if fixed.cells[0] else 2].broadcast(result.width)
    return result


def is_nan(x: Value) -> Value:
    return apply("isnan", x)


def is_infinite(x: Value) -> Value:
    return apply("equal", abs(x), np.inf)


def clip(x: Value, low: Any, high: Any) -> Value:
    return apply("minimum", apply("maximum", x, low), high)


def guard(x: Value, refused: Value | None, fill: float = np.nan) -> Value:
    return x if refused is None else Value(op.Guard(fill), (x, refused), x.width, x.dtype)


def any_of(flags: Sequence[Value]) -> Value | None:
    return concatenate([flag.reduce("any") for flag in flags]).reduce("any") if flags else None


def concatenate(parts: Iterable[Value]) -> Value:
    runs: list[tuple[Value, list[int]]] = []  # of columns from one value
    for part in parts:
        source, columns = part, list(range(part.width))
        if isinstance(part.operation, op.Take):
            source, columns = part.arguments[0], part.operation.columns.tolist()
        if runs and runs[-1][0] is source:
            runs[-1][1].extend(columns)
        else:
            runs.append((source, columns))
    joined = tuple(source[columns] for source, columns in runs)
    if len(joined) == 1:
        return joined[0]
    return Value(op.Concatenate(), joined, sum(part.width for part in joined), joined[0].dtype)


def lookup(table: Any, rows: Value, name: str = "") -> Value:
    """A table that is not an array of floats already is held in the type of `rows`."""
    is_floats = isinstance(table, np.ndarray) and table.dtype.kind == "f"
    table = table if is_floats else np.array(table, rows.dtype)
    return Value(op.Lookup(table), (rows,), rows.width * table[0].size, table.dtype.name, name)


def search(keys: Floats, x: Value, firsts: Any = 0, lasts: Any = None) -> Value:
    """By default, each cell is looked for among all of the keys."""
    lasts = len(keys) - 1 if lasts is None else lasts
    return x.then(op.Search(keys, *(np.broadcast_to(end, x.width) for end in (firsts, lasts))))


def find_keys(keys: Any, x: Value) -> Value:
    """Each cell's place among ascending keys, or -1."""
    keys = np.r_[-np.inf, keys].astype(x.dtype)
    place = search(keys, x)
    return where(apply("equal", lookup(keys, place), x), place - 1, -1)


def interpolate(x: Value, points: Any, values: Any) -> Value:
    """As `np.interp`, with one curve for all cells."""
    if isinstance(x.operation, op.Constant):
        return constant(np.interp(x.operation.cells, points, values), x.dtype)
    points, values = np.asarray(points, x.dtype), np.asarray(values, x.dtype)
    if (values == values[0]).all():
        return constant(np.full(x.width, values[0]), x.dtype)
    steps = np.diff(points)
    slopes = np.r_[np.diff(values) / np.where(steps > 0, steps, np.inf), 0].astype(x.dtype)
    x = clip(x, points[0], points[-1])
    place = search(points, x)
    return lookup(values, place) + lookup(slopes, place) * (x - lookup(points, place))


def polynomial(x: Value, fit: np.polynomial.Chebyshev) -> Value:
    """By Horner's rule."""
    offset, factor = fit.mapparms()
    u = x * factor + offset
    *lower, result = np.polynomial.chebyshev.cheb2poly(fit.coef)
    for coefficient in reversed(lower):
        result = u * result + coefficient
    return result  # type: ignore[no-any-return]
