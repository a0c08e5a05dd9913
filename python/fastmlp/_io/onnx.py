"""Export to ONNX, from operators that every runtime has."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from fastmlp._base.extras import needs_extra
from fastmlp._engine.engine import Engine
from fastmlp._io.atomic import PathLike, write_atomically
from fastmlp._layers import (
    Activation,
    BatchNorm,
    Dense,
    Dropout,
    Embedding,
    Layer,
    LayerNorm,
    Residual,
    Standardize,
    Unstandardize,
)

with needs_extra("onnx", "to_onnx"):
    import onnx

_OPSET, _IR_VERSION = 17, 8


class _Graph:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.single = engine.dtype == np.float32
        self.tensors = engine.snapshot(with_optimizer=False).buffers["parameters"]
        self.nodes: list[onnx.NodeProto] = []
        self.refusals: list[str] = []  # columns of zero, or NaN for a row that `predict` refuses
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: Any, dtype: Any = None) -> str:
        name = f"constant{len(self.constants)}"
        array = np.array(value, dtype or self.engine.dtype, order="C")
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names of values, or constants. Returns the name of the result."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def add_layers(self, layers: Sequence[Layer], prefix: str, x: str) -> str:
        for i, layer in enumerate(layers):
            x = self._add_layer(layer, f"{prefix}.{i}", x)
        return x

    def _add_layer(self, layer: Layer, path: str, x: str) -> str:
        def own(*names: str) -> list[Any]:
            return [self.tensors[f"{path}.{name}"] for name in names]

        match layer:
            case Dense():
                return _ACTIVATIONS[layer.activation](
                    self, self.add("Gemm", x, *own("weight", "bias"))
                )
            case Activation():
                return _ACTIVATIONS[layer.name](self, x)
            case LayerNorm():
                return self._add_layer_norm(x, layer.epsilon, *own("scale", "shift"))
            case BatchNorm():
                scale, shift, mean, variance = own("scale", "shift", "mean", "variance")
                factor = scale / np.sqrt(variance + layer.epsilon)
                return self.add("Add", self.add("Mul", self.add("Sub", x, mean), factor), shift)
            case Standardize():
                mean, scale = own("mean", "scale")
                return self.add("Div", self.add("Sub", x, mean), scale)
            case Unstandardize():
                mean, scale = own("mean", "scale")
                return self.add("Add", self.add("Mul", x, scale), mean)
            case Residual():
                return self.add("Add", x, self.add_layers(layer.layers, path, x))
            case Embedding():
                return self._add_embedding(dict(layer.categories), path, x)
            case Dropout():
                return x
        raise ValueError(f"cannot export {type(layer).__name__} to ONNX")

    def _add_layer_norm(self, x: str, epsilon: float, scale: Any, shift: Any) -> str:
        if self.single:
            return self.add("LayerNormalization", x, scale, shift, epsilon=epsilon)
        # That operator standardises in float32, and holds its epsilon as one. The order of these
        # keeps runtimes from fusing them back into it.
        centred = self.add("Sub", x, self.add("ReduceMean", x, axes=[1]))
        variance = self.add("ReduceMean", self.add("Mul", centred, centred), axes=[1])
        deviation = self.add("Sqrt", self.add("Add", variance, epsilon))
        return self.add("Add", self.add("Div", self.add("Mul", centred, scale), deviation), shift)

    def _add_embedding(self, categories: dict[int, int], path: str, x: str) -> str:
        parts = []
        columns = range(self.engine.architecture.inputs)
        for has_codes, run in groupby(columns, categories.__contains__):
            if not has_codes:
                parts.append(self.add("Gather", x, self.constant(list(run), np.int64), axis=1))
                continue
            for column in run:
                cells = self.add("Gather", x, self.constant(column, np.int64), axis=1)
                is_code = self._is_code(cells, categories[column])
                codes = self.add("Where", is_code, cells, 0)
                codes = self.add("Cast", codes, to=onnx.TensorProto.INT64)
                parts.append(self.add("Gather", self.tensors[f"{path}.table{column}"], codes))
                verdicts = self.add("Where", is_code, 0, np.nan)
                self.refusals.append(self.add("Unsqueeze", verdicts, self.constant([1], np.int64)))
        return self.add("Concat", *parts, axis=1)

    def _is_code(self, cells: str, count: int) -> str:
        inside = self.add("And", self.add("Greater", cells, -1), self.add("Less", cells, count))
        return self.add("And", inside, self.add("Equal", self.add("Floor", cells), cells))

    def refuse_non_finite(self, x: str) -> None:
        """Zero times such a cell is NaN, where ReLU or tanh would hide it."""
        self.refusals.append(self.add("MatMul", x, np.zeros((self.engine.architecture.inputs, 1))))


# ONNX Runtime lacks these four in float64, where they are put together from what it has.


def _leaky_relu(g: _Graph, z: str) -> str:
    return g.add("LeakyRelu", z, alpha=0.01) if g.single else g.add("Max", z, g.add("Mul", z, 0.01))


def _elu(g: _Graph, z: str) -> str:
    if g.single:
        return g.add("Elu", z)
    return g.add("Add", g.add("Relu", z), g.add("Sub", g.add("Exp", g.add("Min", z, 0)), 1))


def _softplus(g: _Graph, z: str) -> str:
    if g.single:
        return g.add("Softplus", z)
    small = g.add("Exp", g.add("Neg", g.add("Abs", z)))
    return g.add("Add", g.add("Relu", z), g.add("Log", g.add("Add", small, 1)))


def _normal_cdf_in_float64(g: _Graph, z: str) -> str:
    """Φ(-x) · exp(x²/2) is smooth in 1 / (4 + x), so a polynomial holds it to 15 digits."""
    farthest, degree = 12, 22

    def scaled_tail(t: float) -> float:
        x = 1 / t - 4
        return math.erfc(x / 2**0.5) / 2 * math.exp(x * x / 2)

    domain = [1 / (4 + farthest), 1 / 4]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled_tail), degree, domain)
    offset, factor = fit.mapparms()
    x = g.add("Min", g.add("Abs", z), farthest)
    u = g.add("Add", g.add("Div", factor, g.add("Add", x, 4)), offset)
    *lower, polynomial = np.polynomial.chebyshev.cheb2poly(fit.coef)
    for coefficient in reversed(lower):
        polynomial = g.add("Add", g.add("Mul", polynomial, u), coefficient)
    tail = g.add("Mul", polynomial, g.add("Exp", g.add("Mul", g.add("Mul", z, z), -0.5)))
    return g.add("Where", g.add("Greater", z, 0), g.add("Sub", 1, tail), tail)


def _gelu(g: _Graph, z: str) -> str:
    if not g.single:
        return g.add("Mul", z, _normal_cdf_in_float64(g, z))
    erf = g.add("Erf", g.add("Div", z, 2**0.5))
    return g.add("Mul", g.add("Mul", z, g.add("Add", erf, 1)), 0.5)


_ACTIVATIONS: dict[str, Callable[[_Graph, str], str]] = {
    "linear": lambda g, z: z,
    "relu": lambda g, z: g.add("Relu", z),
    "leaky_relu": _leaky_relu,
    "sigmoid": lambda g, z: g.add("Sigmoid", z),
    "tanh": lambda g, z: g.add("Tanh", z),
    "gelu": _gelu,
    "silu": lambda g, z: g.add("Mul", z, g.add("Sigmoid", z)),
    "elu": _elu,
    "softplus": _softplus,
    "sine": lambda g, z: g.add("Sin", z),
    "exp": lambda g, z: g.add("Exp", z),
    "softmax": lambda g, z: g.add("Softmax", z, axis=1),
}


def export(engine: Engine, path: PathLike, checks_inputs: bool = True) -> None:
    """Benchmarks leave out `checks_inputs`, so that a runtime is timed at its best."""
    architecture, graph = engine.architecture, _Graph(engine)
    if architecture.n_parameters * engine.dtype.itemsize >= 2**31 - 2**24:
        raise ValueError(
            f"an ONNX file holds 2 GB, too little for {architecture.n_parameters:,} parameters"
        )
    result = graph.add_layers(architecture.layers, "layers", "X")
    if checks_inputs:
        graph.refuse_non_finite("X")
    for refusal in graph.refusals:
        result = graph.add("Add", result, refusal)
    graph.nodes.append(onnx.helper.make_node("Identity", [result], ["Y"]))
    element = onnx.helper.np_dtype_to_tensor_dtype(engine.dtype)
    inputs = [onnx.helper.make_tensor_value_info("X", element, ["rows", architecture.inputs])]
    outputs = [onnx.helper.make_tensor_value_info("Y", element, ["rows", architecture.outputs])]
    proto = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "fastmlp", inputs, outputs, graph.constants),
        producer_name="fastmlp",
        ir_version=_IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
    )
    write_atomically(path, lambda draft: draft.write_bytes(proto.SerializeToString()))
