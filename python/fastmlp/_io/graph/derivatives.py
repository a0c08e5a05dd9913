"""The Jacobian of a graph as another graph, in forward or in reverse mode."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmlp._io.graph import operations as op
from fastmlp._io.graph.rewriting import in_order, rewrite
from fastmlp._io.graph.values import (
    Call,
    Value,
    apply,
    concatenate,
    constant,
    guard,
    new_input,
    where,
)


class JacobianProduct(NamedTuple):
    """With a unit vector as the seed, the product is a row of the Jacobian, or else a column."""

    y: Value
    seed: Value
    product: Value
    gives_rows: bool


def _step(z: Value, below: float) -> Value:
    return where(z > 0, constant(1, z.dtype), below)


def _gelu(z: Value, a: Value) -> Value:
    density = apply("exp", -0.5 * z * z) / math.sqrt(2 * math.pi)
    return 0.5 * apply("erfc", z / -math.sqrt(2)) + z * density


# From a function's argument and its value.
_DERIVATIVES: dict[str, Callable[[Value, Value], Value]] = {
    "relu": lambda z, a: _step(a, 0),
    "leaky_relu": lambda z, a: _step(a, 0.01),
    "sigmoid": lambda z, a: a * (1 - a),
    "tanh": lambda z, a: 1 - a * a,
    "gelu": _gelu,
    "silu": lambda z, a: a + apply("sigmoid", z) * (1 - a),
    "elu": lambda z, a: where(a > 0, 1, a + 1),
    "softplus": lambda z, a: apply("sigmoid", z),
    "sine": lambda z, a: apply("cos", z),
    "exp": lambda z, a: a,
    "log": lambda z, a: 1 / z,
    "sqrt": lambda z, a: 0.5 / a,
    "absolute": lambda z, a: _step(z, -1),
}


def jacobian_product(x: Value, y: Value) -> JacobianProduct:
    """In the mode that takes fewer products."""
    compound = (Call, op.LayerNorm, op.BatchNorm, op.Dropout)
    (y,) = rewrite([y], lambda value: isinstance(value.operation, compound))
    varying = {x: None}
    for value in in_order([y]):
        if any(a in varying for a in value.arguments) and not _is_piecewise_constant(value):
            varying[value] = None
    gives_rows = y.width <= x.width
    start, end = (y, x) if gives_rows else (x, y)
    seed = new_input("seed", start.width, start.dtype)
    products = (_reverse if gives_rows else _forward)(varying, {start: seed})
    product = products.get(end) or constant(np.zeros(end.width), end.dtype)
    refused = y.arguments[1] if isinstance(y.operation, op.Guard) else None
    return JacobianProduct(y, seed, guard(product, refused), gives_rows)


def _is_piecewise_constant(value: Value) -> bool:
    function = getattr(value.operation, "function", None)
    is_step = isinstance(value.operation, op.Lookup | op.Search)
    return is_step or value.dtype == "bool" or function in ("floor", "rint", "argmax")


def _named_after(value: Value, derivative: Value) -> Value:
    return derivative.named(f"d_{value.name}") if value.name and not derivative.name else derivative


def _forward(varying: dict[Value, None], tangents: dict[Value, Value]) -> dict[Value, Value]:
    for value in list(varying)[1:]:
        given = [(i, tangents[a]) for i, a in enumerate(value.arguments) if a in varying]
        match value.operation:
            case op.Concatenate():
                tangent = concatenate(
                    tangents.get(a) or constant(np.zeros(a.width), a.dtype) for a in value.arguments
                )
            case op.Take(columns):
                tangent = given[0][1][columns]
            case op.Reduce():
                tangent = given[0][1].reduce("sum")
            case op.Dense() | op.Int8Dense() as dense:
                tangent = given[0][1].then(_linear_part(dense, transposed=False), value.width)
            case _:
                first, *others = (_scaled(value, i, tangent) for i, tangent in given)
                tangent = sum(others, first).cast(value.dtype).broadcast(value.width)
        tangents[value] = _named_after(value, tangent)
    return tangents


def _reverse(varying: dict[Value, None], gradients: dict[Value, Value]) -> dict[Value, Value]:
    for value in reversed(varying):
        if value not in gradients:
            continue
        gradient = _named_after(value, gradients[value])
        for i, argument in enumerate(value.arguments):
            if argument in varying:
                part = _gradient_of_argument(value, i, gradient)
                gradients[argument] = gradients[argument] + part if argument in gradients else part
    return gradients


def _gradient_of_argument(value: Value, i: int, gradient: Value) -> Value:
    argument = value.arguments[i]
    match value.operation:
        case op.Concatenate():
            start = sum(before.width for before in value.arguments[:i])
            return gradient[start : start + argument.width]
        case op.Take(columns):
            return gradient.then(op.Scatter(columns), argument.width)
        case op.Reduce():
            return gradient.broadcast(argument.width)
        case op.Dense() | op.Int8Dense() as dense:
            return gradient.then(_linear_part(dense, transposed=True), argument.width)
    part = _scaled(value, i, gradient).cast(argument.dtype)
    return part.reduce("sum") if argument.width == 1 else part


def _linear_part(dense: op.Dense | op.Int8Dense, transposed: bool) -> op.Dense:
    """Derivatives pass straight through int8's rounding."""
    if isinstance(dense, op.Int8Dense):
        return op.Dense(dense.real_weight, None, transposed=transposed)
    return op.Dense(dense.weight, None, transposed=transposed)


def _scaled(value: Value, i: int, d: Value) -> Value:
    """d times the derivative by argument i, for those that are their own transposes."""
    arguments = value.arguments
    match value.operation:
        case op.Softmax():
            return value * (d - (value * d).reduce("sum"))
        case op.Guard() | op.Map("add" | "cast"):
            return d
        case op.Map("subtract"):
            return 0 - d if i else d
        case op.Map("multiply"):
            return d * arguments[1 - i]
        case op.Map("divide"):
            return (0 - d * value if i else d) / arguments[1]
        case op.Map("where"):
            return where(arguments[0], d, 0) if i == 1 else where(arguments[0], 0, d)
        case op.Map("minimum" | "maximum"):
            is_first = apply("equal", value, arguments[0])
            return where(is_first, 0, d) if i else where(is_first, d, 0)
        case op.Map(function):
            return d * _DERIVATIVES[function](arguments[0], value)
    raise ValueError(f"cannot export the derivative of {type(value.operation).__name__}")
