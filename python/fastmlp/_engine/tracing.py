"""Turns a residual's arithmetic into instructions for the core, with its derivatives.

The function is called once on arrays of `Symbol`s, each of which stands for a column of all points.
NumPy indexes, sums and multiplies such arrays as it does any objects. What depends on x alone is
computed on the spot, and the rest is recorded.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Floats

type Entry = tuple[int, ...]  # an output, and the inputs that it is differentiated by
type Instruction = tuple[str, int, int, float]  # a NumPy function, two registers, a number

_FUNCTIONS = ("sqrt", "exp", "log", "sin", "cos", "tanh")  # that the core has
_MOST_MULTIPLIED_POWER = 8


class Code(NamedTuple):
    entries: list[Entry]
    partials: list[tuple[int, int]]  # a residual, and an entry that it depends on
    instructions: list[Instruction]
    columns: Floats  # a row for each quantity that depends on x alone
    results: list[int]  # the registers of the residuals, and then of the partials


def _operator(function: Callable[..., Symbol], swapped: bool = False) -> Callable[..., Any]:
    def apply(self: Symbol, other: object) -> Any:
        if not isinstance(other, Symbol | Real):
            return NotImplemented
        other = as_symbol(other)
        return function(other, self) if swapped else function(self, other)

    return apply


def _record(operation: str, *arguments: Symbol) -> Symbol:
    value = getattr(np, operation)(*(argument.value for argument in arguments))
    reads = frozenset[Entry]().union(*(argument.reads for argument in arguments))
    return Symbol(value, reads, operation, arguments) if reads else Symbol(value)


def _add(a: Symbol, b: Symbol) -> Symbol:
    return b if a.equals(0) else a if b.equals(0) else _record("add", a, b)


def _subtract(a: Symbol, b: Symbol) -> Symbol:
    return a if b.equals(0) else _record("subtract", a, b)


def _multiply(a: Symbol, b: Symbol) -> Symbol:
    if a.equals(0) or b.equals(1):
        return a
    return b if b.equals(0) or a.equals(1) else _record("multiply", a, b)


def _divide(a: Symbol, b: Symbol) -> Symbol:
    return a if a.equals(0) else _record("divide", a, b)


def _power(a: Symbol, b: Symbol) -> Symbol:
    if b.reads:
        return _record("exp", _multiply(b, _record("log", a)))
    if b.equals(0):
        return Symbol(1.0)
    if a.reads and any(map(b.equals, range(1, _MOST_MULTIPLIED_POWER + 1))):
        return _multiply(a, _power(a, Symbol(b.value - 1)))
    return _record("power", a, b)


class Symbol:
    """`value` is a number or a column. If it `reads` entries, it is for made-up values of those."""

    def __init__(
        self,
        value: Any,
        reads: frozenset[Entry] = frozenset(),
        operation: str = "entry",
        arguments: tuple[Symbol, ...] = (),
    ) -> None:
        self.value, self.reads, self.operation, self.arguments = value, reads, operation, arguments

    def equals(self, number: float) -> bool:
        return np.ndim(self.value) == 0 and bool(self.value == number)

    __add__ = __radd__ = _operator(_add)
    __mul__ = __rmul__ = _operator(_multiply)
    __sub__, __rsub__ = _operator(_subtract), _operator(_subtract, swapped=True)
    __truediv__, __rtruediv__ = _operator(_divide), _operator(_divide, swapped=True)
    __pow__, __rpow__ = _operator(_power), _operator(_power, swapped=True)

    def __neg__(self) -> Symbol:
        return _subtract(Symbol(0.0), self)

    def __abs__(self) -> Symbol:
        return _multiply(self, _record("sign", self))

    def __bool__(self) -> bool:
        raise TypeError("a column has no one truth value")

    def conjugate(self) -> Symbol:
        return self

    def __getattr__(self, name: str) -> Any:
        """For an array of objects, `np.sin` calls each one's `sin`."""
        is_ufunc = isinstance(vars(np).get(name), np.ufunc)
        if not is_ufunc or (self.reads and name not in _FUNCTIONS):
            raise AttributeError(name)

        def apply(*others: object) -> Symbol:
            symbols = [as_symbol(other) for other in others]
            if any(symbol.reads for symbol in symbols):
                raise TypeError(f"the core has no {name}")
            return _record(name, self, *symbols)

        return apply


def as_symbol(cell: Any) -> Symbol:
    return cell if isinstance(cell, Symbol) else Symbol(float(cell))


# For each operation, the derivatives of its result y by its arguments.
_RULES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda y, a, b: (1, 1),
    "subtract": lambda y, a, b: (1, -1),
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "power": lambda y, a, b: (b * a ** (b - 1), 0),
    "sqrt": lambda y, a: (0.5 / y,),
    "exp": lambda y, a: (y,),
    "log": lambda y, a: (1 / a,),
    "sin": lambda y, a: (a.cos(),),
    "cos": lambda y, a: (-a.sin(),),
    "tanh": lambda y, a: (1 - y * y,),
    "sign": lambda y, a: (0,),
}


def _in_order(results: list[Symbol]) -> list[Symbol]:
    """All that they are computed from, each after its arguments."""
    done: dict[Symbol, None] = {}
    waiting = list(results)
    while waiting:
        if missing := [argument for argument in waiting[-1].arguments if argument not in done]:
            waiting += missing
        else:
            done[waiting.pop()] = None
    return list(done)


def _gradient(result: Symbol) -> dict[Entry, Symbol]:
    """In reverse mode."""
    adjoints, gradient = {result: Symbol(1.0)}, {}
    for symbol in reversed(_in_order([result])):
        if symbol.arguments:
            factors = _RULES[symbol.operation](symbol, *symbol.arguments)
            for argument, factor in zip(symbol.arguments, factors, strict=True):
                if argument.reads:
                    adjoints[argument] = adjoints.get(argument, 0) + adjoints[symbol] * factor
        elif symbol.reads:
            gradient[min(symbol.reads)] = adjoints[symbol]
    return gradient


def compile_residuals(residuals: list[Symbol], rows: int) -> Code:
    entries = sorted({entry for residual in residuals for entry in residual.reads})
    position = {entry: i for i, entry in enumerate(entries)}
    partials = {
        (i, position[entry]): partial
        for i, residual in enumerate(residuals)
        for entry, partial in _gradient(residual).items()
    }
    results = [*residuals, *partials.values()]
    register = {symbol: i for i, symbol in enumerate(_in_order(results))}
    instructions: list[Instruction] = []
    columns: list[Floats] = []
    for symbol in register:
        if arguments := symbol.arguments:
            instructions.append(
                (symbol.operation, register[arguments[0]], register[arguments[-1]], 0)
            )
        elif symbol.reads:
            instructions.append(("entry", position[min(symbol.reads)], 0, 0))
        elif np.ndim(symbol.value):
            instructions.append(("column", len(columns), 0, 0))
            columns.append(symbol.value)
        else:
            instructions.append(("number", 0, 0, float(symbol.value)))
    table = np.array(columns, np.float64).reshape(-1, rows)
    return Code(entries, list(partials), instructions, table, [register[r] for r in results])
