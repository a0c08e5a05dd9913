"""A graph as the body of a C function.

A value is stored in a local array, or a variable if it has one cell. One that is computed cell
by cell and used once becomes part of its user's expression.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from fastmlp._base.types import Indices
from fastmlp._io.c import spelling
from fastmlp._io.c.definitions import Definitions
from fastmlp._io.c.helpers import HELPERS
from fastmlp._io.c.spelling import TYPES
from fastmlp._io.graph import operations as op
from fastmlp._io.graph.rewriting import in_order, rewrite
from fastmlp._io.graph.values import Call, Function, MeanOverDraws, Value

_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "equal": "==",
    "logical_and": "&", "logical_or": "|",
}  # fmt: skip
_LIBRARY = {name: name for name in ("exp", "log", "sqrt", "tanh", "cos", "erfc", "floor", "rint")}
_LIBRARY |= {"sine": "sin", "absolute": "fabs"}
_CELLWISE = (op.Map, op.Guard, op.Take, op.Lookup, op.Search)
_MOST_TERMS = 6  # operations in one statement
_LEAST_WIDE = 8  # units, below which a layer is faster as dot products


def simplified(results: Iterable[Value]) -> list[Value]:
    compound = (op.LayerNorm, op.BatchNorm, op.Dropout)
    return rewrite(results, lambda value: isinstance(value.operation, compound))


def parameter(value: Value) -> str:
    return f"{'' if value.dtype == 'text' else 'const '}{TYPES[value.dtype]} *{value.name}"


class Body:
    def __init__(
        self, definitions: Definitions, results: Sequence[Value], inputs: Mapping[Value, str]
    ) -> None:
        """`results` are simplified, and are all that will be computed. `inputs` are pointers."""
        self._definitions, self._arrays = definitions, dict(inputs)
        self._variables: dict[Value, str] = {}
        self._terms: dict[Value, int] = dict.fromkeys(inputs, 0)  # of each value that is ready
        self._overwritable: set[Value] = set()
        self._uses = Counter([*results, *(a for v in in_order(results) for a in v.arguments)])
        self._taken = {"i", "n", "x", "y", "text", "jacobian", "lower", "upper", *inputs.values()}
        self._lines: list[str] = []
        self._depth, self._own_bytes, self._called_bytes = 1, 0, 0

    def define(self, name: str, head: str, parameters: Iterable[str]) -> None:
        """Ends the function, and adds it to the definitions."""
        words = set(re.findall(r"\w+", "\n".join(self._lines)))
        unused = [f"    (void){name};" for name in parameters if name not in words]
        self._definitions.functions.append("\n".join([f"{head} {{", *unused, *self._lines, "}"]))
        self._definitions.stack_bytes[name] = self._own_bytes + self._called_bytes

    def line(self, statement: str) -> None:
        indent = "    " * self._depth
        if '"' in statement:  # a literal must not be broken
            self._lines.append(indent + statement)
            return
        self._lines += textwrap.wrap(
            statement,
            spelling.WIDTH,
            initial_indent=indent,
            subsequent_indent=f"{indent}    ",
            break_long_words=False,
            break_on_hyphens=False,
        )

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def each(self, count: int, statement: str) -> None:
        """For i below `count`. If that is 1, the statement was made with `index(1)`."""
        loop = f"for (int i = 0; i < {count}; ++i)"
        if count == 1 or 4 * self._depth + len(loop + statement) < spelling.WIDTH:
            self.line(f"{loop} {statement}" if count > 1 else statement)
            return
        with self.block(loop):
            self.line(statement)

    def declare(self, value: Value) -> str:
        """An array for the value, which the caller fills."""
        name = self._arrays[value] = self._local(value.name or "t", value.width, value.dtype)
        self._terms[value] = 0
        return name

    def _local(self, stem: str, width: int, dtype: str) -> str:
        name = spelling.unique(stem, self._taken)
        self.line(f"{'short' if dtype == 'int16' else TYPES[dtype]} {name}[{width}];")
        self._own_bytes += width * max(np.dtype(dtype).itemsize, 4 * (dtype == "bool"))
        return name

    def call(self, function: str, *arguments: object) -> None:
        self.line(f"{function}({', '.join(map(str, arguments))});")
        self._called_bytes = max(self._called_bytes, self._definitions.stack_bytes.get(function, 0))

    def write(self, value: Value, target: str, start: str = "0", stride: int = 1) -> None:
        self.compute(value, keeps_name=False)
        i = index(value.width)
        place = _plus(start, i if stride == 1 or i == "0" else f"{stride} * {i}")
        self.each(value.width, f"{target}[{place}] = {_bare(self.cell(value, i))};")

    def compute(self, result: Value, keeps_name: bool = True) -> None:
        """Makes its cells ready to be read."""
        for value in in_order([result], self._terms):
            self._terms[value] = 0
            if isinstance(value.operation, op.Constant):
                continue
            if not isinstance(value.operation, _CELLWISE):
                self._compute_whole(value)
                continue
            for argument in value.arguments:
                if argument.width != value.width or isinstance(value.operation, op.Take):
                    self.store(argument)  # its cells are read several times
            if not isinstance(value.operation, op.Take):
                self._terms[value] = terms = 1 + sum(self._terms[a] for a in value.arguments)
                is_named = value.name and (keeps_name or value is not result)
                if is_named or self._uses[value] > 1 or terms > _MOST_TERMS:
                    self.store(value)

    def hoist(self, result: Value, changing: Value) -> None:
        """Before a loop, computes all that the result needs and that is the same in each turn."""
        in_loop = {changing}
        for value in in_order([result], self._terms):
            if in_loop.intersection(value.arguments):
                in_loop.add(value)
                for argument in (a for a in value.arguments if a not in in_loop):
                    self.compute(argument)
                    self.store(argument)
        self._overwritable.clear()  # each turn needs them again

    def store(self, value: Value) -> None:
        is_ready = isinstance(value.operation, op.Constant) or _is_slice(value)
        if is_ready or value in self._arrays or value in self._variables:
            return
        if value.width == 1:
            self._set_variable(value, _bare(self.cell(value, "0")))
            return
        expression = _bare(self.cell(value, "i"))
        if (spent := self._spent_argument(value)) is not None:
            self._arrays[value], self._terms[value] = self._arrays[spent], 0
        else:
            self.declare(value)
        self.each(value.width, f"{self._arrays[value]}[i] = {expression};")
        self._overwritable.add(value)

    def _spent_argument(self, value: Value) -> Value | None:
        """One whose array nothing else needs, and whose name the value's begins with."""
        for argument in value.arguments if isinstance(value.operation, op.Map) else ():
            is_alike = (argument.width, argument.dtype) == (value.width, value.dtype)
            is_spent = self._uses[argument] == 1 and argument in self._overwritable
            if is_alike and is_spent and value.name.startswith(argument.name):
                return argument
        return None

    def _set_variable(self, value: Value, expression: str, qualifier: str = "const ") -> str:
        name = self._variables[value] = spelling.unique(value.name or "t", self._taken)
        self.line(f"{qualifier}{TYPES[value.dtype]} {name} = {expression};")
        self._terms[value] = 0
        return name

    def _pointer(self, value: Value) -> str:
        self.store(value)
        if isinstance(value.operation, op.Constant):
            return self._definitions.array(value.operation.cells, value.name or "constants")
        if value in self._variables:
            return f"&{self._variables[value]}"
        if value in self._arrays:
            return self._arrays[value]
        assert isinstance(value.operation, op.Take)
        return _plus(self._pointer(value.arguments[0]), str(value.operation.columns[0]))

    # Expressions

    def cell(self, value: Value, i: str) -> str:
        """An expression that needs no further brackets."""
        i = i if value.width > 1 else "0"
        if value in self._variables:
            return self._variables[value]
        if value in self._arrays:
            return f"{self._arrays[value]}[{i}]"
        suffix, arguments = "f" if value.dtype == "float32" else "", value.arguments
        match value.operation:
            case op.Constant(fixed) if len(fixed) == 1 or i.isdigit():
                return spelling.numbers(fixed[[int(i)]])[0]
            case op.Constant():
                return f"{self._pointer(value)}[{i}]"
            case op.Take(columns):
                return self.cell(arguments[0], self._integer(columns, i, "columns"))
            case op.Lookup(table):
                count, name = table[0].size, self._definitions.array(table, value.name or "table")
                if count == 1:
                    return f"{name}[(int){self.cell(arguments[0], i)}]"
                column = i if arguments[0].width == 1 else f"{i} % {count}"
                row = self.cell(arguments[0], f"{i} / {count}")
                return f"{name}[{count} * (int){row} + {column}]"
            case op.Search(keys, firsts, lasts):
                stored, x = self._definitions.array(keys, "keys"), _bare(self.cell(arguments[0], i))
                ends = f"{self._integer(firsts, i, 'firsts')}, {self._integer(lasts, i, 'lasts')}"
                return f"{self._definitions.helper('search', value.dtype)}({stored}, {ends}, {x})"
        cells = [self.cell(argument, i) for argument in arguments]
        match value.operation:
            case op.Guard(fill):
                (literal,) = spelling.numbers(np.array([fill], value.dtype))
                return f"({cells[1]} ? {literal} : {cells[0]})"
            case op.Map("where"):
                return f"({cells[0]} ? {cells[1]} : {cells[2]})"
            case op.Map("cast"):
                return f"({TYPES[value.dtype]}){cells[0]}"
            case op.Map("logical_not"):
                return f"(!{cells[0]})"
            case op.Map("isnan"):
                return f"(isnan({_bare(cells[0])}) != 0)"
            case op.Map("less") if isinstance(arguments[0].operation, op.Constant):
                return f"({cells[1]} > {cells[0]})"
            case op.Map(function) if function in _OPERATORS:
                return f"({cells[0]} {_OPERATORS[function]} {cells[1]})"
            case op.Map(function) if function in HELPERS:
                helper = self._definitions.helper(function, value.dtype)
                return f"{helper}({', '.join(map(_bare, cells))})"
            case op.Map(function):
                return f"{_LIBRARY[function]}{suffix}({_bare(cells[0])})"
        raise AssertionError(value.operation)

    def _integer(self, table: Indices, i: str, stem: str) -> str:
        """`table[i]`, as a formula if it follows one."""
        if i.isdigit() or np.ptp(table) == 0:
            return str(table[int(i) if i.isdigit() else 0])
        repeats = int(np.argmax(table != table[0]))
        if np.array_equal(table, table[0] + np.arange(len(table)) // repeats):
            return _plus(str(table[0]), i if repeats == 1 else f"{i} / {repeats}")
        return f"{self._definitions.array(table, stem)}[{i}]"

    # Values that are computed all at once

    def _compute_whole(self, value: Value) -> None:
        definitions, x = self._definitions, value.arguments[0]
        i = index(x.width)
        match value.operation:
            case op.Reduce("argmax"):
                helper = definitions.helper("argmax", x.dtype)
                self._set_variable(value, f"{helper}({self._pointer(x)}, {x.width})")
            case op.Reduce("any_not_finite"):
                total = self._set_variable(value, "0", qualifier="")
                self.each(x.width, f"{total} |= !isfinite({_bare(self.cell(x, i))});")
            case op.Reduce(function):
                sign = {"sum": "+", "any": "|"}[function]
                total = self._set_variable(value, "0", qualifier="")
                self.each(x.width, f"{total} {sign}= {_bare(self.cell(x, i))};")
            case op.Find(keys, ignoring):
                looseness = ("nothing", "spaces", "case").index(ignoring)
                table = f"{definitions.strings(keys, f'{value.name}_keys')}, {len(keys)}"
                helper = definitions.helper("find")
                self._set_variable(value, f"{helper}({self.cell(x, i)}, {table}, {looseness})")
            case op.Contains(pieces):
                table = f"{definitions.strings(pieces, 'pieces')}, {len(pieces)}"
                helper = definitions.helper("contains")
                self._set_variable(value, f"{helper}({self.cell(x, i)}, {table})")
            case _:
                self._fill_array(value)
                self._overwritable.add(value)

    def _fill_array(self, value: Value) -> None:
        definitions, x = self._definitions, value.arguments[0]
        match value.operation:
            case op.Concatenate():
                name, start = self.declare(value), 0
                for part in value.arguments:
                    self.write(part, name, str(start))
                    start += part.width
            case op.Scatter(columns):
                name, i = self.declare(value), index(x.width)
                self.each(value.width, f"{name}[{index(value.width)}] = 0;")
                place = self._integer(columns, i, "columns")
                self.each(x.width, f"{name}[{place}] += {_bare(self.cell(x, i))};")
            case op.Dense() as dense:
                self._dense(value, dense)
            case op.Int8Dense() as dense:
                self._int8_dense(value, dense)
            case op.Softmax():
                helper = definitions.helper("softmax", value.dtype)
                self.call(helper, self._pointer(x), x.width, self.declare(value))
            case op.Scan(format):
                text, format = self.cell(x, "0"), spelling.string(format)
                self.call(
                    definitions.helper("scan"), text, format, value.width, self.declare(value)
                )
            case Call(function):
                pointers = list(map(self._pointer, value.arguments))
                self.call(self._function(function), *pointers, self.declare(value))
            case MeanOverDraws() as mean:
                self._mean_over_draws(value, mean)
            case _:
                raise ValueError(f"cannot export the operation {type(value.operation).__name__}")

    def _dense(self, value: Value, dense: op.Dense) -> None:
        definitions, x = self._definitions, value.arguments[0]
        inputs, units = dense.weight.shape
        is_by_unit = units < min(inputs, _LEAST_WIDE)
        weight = definitions.array(dense.weight, f"{value.name or 'layer'}_weight", is_by_unit)
        bias = "0" if dense.bias is None else definitions.array(dense.bias, f"{value.name}_bias")
        helper = definitions.helper("dense" if is_by_unit == dense.transposed else "dots", x.dtype)
        self.call(helper, self._pointer(x), x.width, value.width, weight, bias, self.declare(value))

    def _int8_dense(self, value: Value, dense: op.Int8Dense) -> None:
        definitions, x, levels = self._definitions, value.arguments[0], dense.levels
        tensors = {
            "weight": levels.weight,
            "offset": dense.offsets,
            "scale": levels.weight_scale,
            "low": levels.input_low,
            "per_step": dense.inverse_steps,
        }
        names = [definitions.array(t, f"{value.name}_{k}", True) for k, t in tensors.items()]
        pointer, scratch = self._pointer(x), self._local("levels", x.width, "int16")
        helper = definitions.helper("dense_int8")
        self.call(helper, pointer, x.width, value.width, *names, scratch, self.declare(value))

    def _function(self, function: Function) -> str:
        def define(name: str) -> None:
            (result,), inputs = simplified([function.result]), function.parameters
            body = Body(self._definitions, [result], {value: value.name for value in inputs})
            body.write(result, "y")
            declared = [*map(parameter, inputs), f"{TYPES[result.dtype]} *y"]
            head = f"static inline void {name}({', '.join(declared)})"
            body.define(name, head, [value.name for value in inputs])

        return self._definitions.once(function.name, define, function)

    def _mean_over_draws(self, value: Value, mean: MeanOverDraws) -> None:
        chosen, *arguments = value.arguments
        self.store(chosen)
        pointers, (count, width) = list(map(self._pointer, arguments)), mean.draws.shape
        name, i = self.declare(value), index(value.width)
        self.each(value.width, f"{name}[{i}] = 0;")
        with self.block(f"for (int n = 0; {self.cell(chosen, '0')} && n < {count}; ++n)"):
            term = self._local("term", value.width, value.dtype)
            draw = f"{self._definitions.array(mean.draws, 'draws')} + {width} * n"
            self.call(self._function(mean.function), draw, *pointers, term)
            self.each(value.width, f"{name}[{i}] += {term}[{i}] / {count};")


def index(width: int) -> str:
    return "i" if width > 1 else "0"


def _plus(first: str, second: str) -> str:
    return second if first == "0" else first if second == "0" else f"{first} + {second}"


def _is_slice(value: Value) -> bool:
    return isinstance(value.operation, op.Take) and bool(
        (np.diff(value.operation.columns) == 1).all()
    )


def _bare(expression: str) -> str:
    """Without brackets around the whole."""
    depths = np.cumsum([(c == "(") - (c == ")") for c in expression])
    return expression[1:-1] if expression[0] == "(" and depths[:-1].all() else expression
