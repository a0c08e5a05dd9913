"""A graph as ONNX nodes. Each value is a tensor of shape (rows, width)."""

from collections.abc import Iterable, Mapping

import numpy as np

from fastmlp._base.types import Floats, Numbers
from fastmlp._io.graph import operations as op
from fastmlp._io.graph.rewriting import in_order, rewrite
from fastmlp._io.graph.values import Call, Function, MeanOverDraws, Value, new_input
from fastmlp._io.onnx import text
from fastmlp._io.onnx.activations import FORMULAS
from fastmlp._io.onnx.nodes import Nodes

# In the names of the nodes that stand for a refusal, which an import leaves out.
GUARD = "fastmlp_guard"

# Any other function's operator has its name with a capital.
_OPERATORS = {
    "subtract": "Sub", "multiply": "Mul", "divide": "Div", "minimum": "Min", "maximum": "Max",
    "absolute": "Abs", "rint": "Round", "isnan": "IsNaN", "sine": "Sin", "leaky_relu": "LeakyRelu",
    "logical_and": "And", "logical_or": "Or", "logical_not": "Not",
}  # fmt: skip


def translate(g: Nodes, results: Iterable[Value], inputs: Mapping[Value, str]) -> list[str]:
    """Adds the nodes that compute the results, and returns their names."""
    results = rewrite(results, lambda value: _is_lacking(value, g.opset))
    translation = _Translation(g, dict(inputs))
    for value in in_order(results):
        if value not in inputs and not isinstance(value.operation, op.Constant):
            translation.add(value)
    return [translation.in_full(result) for result in results]


def _is_lacking(value: Value, opset: int) -> bool:
    # The operators for norms hold their epsilon as a float32, and one computes in it.
    if isinstance(value.operation, op.LayerNorm | op.BatchNorm):
        return value.dtype != "float32" or opset < 17
    return isinstance(value.operation, Call | op.Dropout | op.Int8Dense)


class _Translation:
    def __init__(self, g: Nodes, names: dict[Value, str]) -> None:
        self.g, self._names = g, names
        self._some_input = next(iter(names.values()))

    def add(self, value: Value) -> None:
        is_cellwise = isinstance(value.operation, op.Map | op.Guard)
        arguments = map(self._broadcastable if is_cellwise else self.in_full, value.arguments)
        self._names[value] = self._nodes(value, *arguments)

    def _broadcastable(self, value: Value) -> str:
        if not isinstance(value.operation, op.Constant):
            return self._names[value]
        cells = value.operation.cells
        return self.g.constant(cells if len(cells) > 1 else cells[0], stem=value.name or "constant")

    def in_full(self, value: Value) -> str:
        """With all of its rows, even if it is constant."""
        g = self.g
        if value not in self._names:
            rows = g.add("Gather", g.add("Shape", self._some_input), g.integers([0]))
            shape = g.add("Concat", rows, g.integers([value.width]), axis=0)
            self._names[value] = g.add("Expand", self._broadcastable(value), shape)
        return self._names[value]

    def _nodes(self, value: Value, x: str, *others: str) -> str:
        g, name = self.g, value.name

        def tensors(**cells: Floats | None) -> list[str]:
            return [g.constant(t, stem=f"{name}_{k}") for k, t in cells.items() if t is not None]

        match value.operation:
            case op.Map("cast"):
                return g.cast(x, value.dtype)
            case op.Map(function) if formula := FORMULAS.get(value.dtype, {}).get(function):
                z = new_input("z", value.width, value.dtype)
                return translate(g, [formula(z)], {z: x})[0]
            case op.Map(function):
                return g.add(_OPERATORS.get(function, function.title()), x, *others, stem=name)
            case op.Guard(fill):
                return g.add("Where", *others, g.constant(fill, value.dtype), x, stem=GUARD)
            case op.Dense(weight, bias, transposed=False) if value.dtype == "float32":
                return g.add("Gemm", x, *tensors(weight=weight, bias=bias), stem=name)
            case op.Dense(weight, bias, transposed=False):  # some runtimes misfuse a float64 Gemm
                xw = g.add("MatMul", x, *tensors(weight=weight), stem=name)
                return xw if bias is None else g.add("Add", xw, *tensors(bias=bias), stem=name)
            case op.Softmax():
                return g.add("Softmax", x, axis=1, stem=name)
            case op.LayerNorm(epsilon, _, scale, shift):
                own = tensors(scale=scale, shift=shift)
                return g.add("LayerNormalization", x, *own, epsilon=epsilon, stem=name)
            case op.BatchNorm(epsilon, momentum, _, scale, shift, mean, variance):
                own = tensors(scale=scale, shift=shift, mean=mean, variance=variance)
                return g.add(
                    "BatchNormalization", x, *own, stem=name, epsilon=epsilon, momentum=1 - momentum
                )
            case op.Reduce("sum"):
                return self._sum(x)
            case op.Reduce("any"):
                return g.add("Greater", self._sum(g.cast(x, np.float32)), g.constant(0, np.float32))
            case op.Reduce("any_not_finite"):  # zero times such a cell is NaN
                zeros = np.zeros((value.arguments[0].width, 1), value.arguments[0].dtype)
                return g.add("IsNaN", g.add("MatMul", x, g.constant(zeros, stem="zeros")))
            case op.Reduce("argmax"):
                return g.cast(g.add("ArgMax", x, axis=1), value.dtype)
            case op.Take(columns):
                return g.take(x, columns)
            case op.Concatenate():
                return g.concatenate([x, *others])
            case op.Lookup(table):
                rows = g.add("Gather", *tensors(table=table), g.cast(x, np.int64), stem=name)
                return g.reshape(rows, -1, value.width)
            case op.Search() as search:
                return g.cast(self._search(search, x), value.dtype)
            case op.Find() as find:
                return text.find(g, x, find)
            case op.Contains() as contains:
                return text.contains(g, x, contains)
            case op.Scan() as scan:
                return text.scan(g, x, scan)
            case MeanOverDraws(function, draws):
                return self._mean_over_draws(function, draws, x, others)
        raise ValueError(f"cannot export the operation {type(value.operation).__name__} to ONNX")

    def _sum(self, x: str, keepdims: int = 1) -> str:
        if self.g.opset < 13:
            return self.g.add("ReduceSum", x, axes=[1], keepdims=keepdims)
        return self.g.add("ReduceSum", x, self.g.integers([1]), keepdims=keepdims)

    def _search(self, search: op.Search, x: str) -> str:
        """A binary search, with as many steps for all cells as the longest run needs."""
        g = self.g
        keys, lasts = g.constant(search.keys, stem="keys"), g.integers(search.lasts)
        place = g.add("Expand", g.integers(search.firsts), g.add("Shape", x))
        for bit in reversed(range(int((search.lasts - search.firsts).max()).bit_length())):
            further = g.add("Min", g.add("Add", place, g.integers(2**bit)), lasts)
            is_reached = g.add("LessOrEqual", g.add("Gather", keys, further), x)
            place = g.add("Where", is_reached, further, place)
        return place

    def _mean_over_draws(
        self, function: Function, draws: Numbers, chosen: str, arguments: Iterable[str]
    ) -> str:
        """Only the chosen rows are computed, each once with each draw."""
        g, result = self.g, function.result
        chosen = g.cast(g.reshape(chosen, -1), np.int64)
        rows = g.add("Transpose", g.add("NonZero", chosen))
        zeros = np.zeros(len(draws), np.int64)
        repeated = g.reshape(g.add("Add", rows, g.integers(zeros)), -1)
        turns = g.add("Add", g.add("Mul", rows, g.integers(0)), g.integers(np.arange(len(draws))))
        inputs = [g.add("Gather", g.constant(draws, stem="draws"), g.reshape(turns, -1))]
        inputs += [g.add("Gather", argument, repeated) for argument in arguments]
        (terms,) = translate(g, [result], dict(zip(function.parameters, inputs, strict=True)))
        sums = self._sum(g.reshape(terms, -1, len(draws), result.width), keepdims=0)
        means = g.add("Div", sums, g.constant(len(draws), result.dtype))
        means = g.add("Concat", g.constant([[0] * result.width], result.dtype), means, axis=0)
        places = g.add("Mul", g.add("CumSum", chosen, g.integers(0)), chosen)
        return g.add("Gather", means, places)
