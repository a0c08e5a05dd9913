"""Walks through a graph, and spells out the operations that a format lacks in simpler ones."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace

import numpy as np

from fastmlp._engine.quantisation import TOP_INPUT_LEVEL
from fastmlp._io.graph import operations as op
from fastmlp._io.graph.values import Call, Value, apply, constant, where


def in_order(results: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """All that the results depend on, each after its arguments, but for what is `known`."""
    done: dict[Value, None] = {}
    # No recursion, since a network may be 10,000 layers deep.
    waiting = [result for result in results if result not in known][::-1]
    while waiting:
        value = waiting[-1]
        if missing := [a for a in reversed(value.arguments) if a not in done and a not in known]:
            waiting += missing
        else:
            done[waiting.pop()] = None
    return list(done)


def rewrite(
    results: Iterable[Value],
    lacks: Callable[[Value], bool],
    bound: Mapping[Value, Value] | None = None,
) -> list[Value]:
    """The same results, from no value that `lacks` picks, and with those in `bound` replaced."""
    results, new = list(results), dict(bound or {})
    for old in in_order(results):
        if old in new:
            continue
        arguments = tuple(new[argument] for argument in old.arguments)
        is_same = all(a is b for a, b in zip(arguments, old.arguments, strict=True))
        value = old if is_same else replace(old, arguments=arguments)
        new[old] = _spelled_out(value, lacks) if lacks(value) else value
    return [new[result] for result in results]


def _spelled_out(value: Value, lacks: Callable[[Value], bool]) -> Value:
    def tensor(cells: np.ndarray, name: str) -> Value:
        return constant(cells, value.dtype, f"{value.name}_{name}")

    x = value.arguments[0]
    match value.operation:
        case op.Dropout():
            return x
        case Call(function):
            bound = dict(zip(function.parameters, value.arguments, strict=True))
            return rewrite([function.result], lacks, bound)[0]
        case op.LayerNorm(epsilon, _, scale, shift):
            # This order keeps ONNX runtimes from fusing it into their operator for float32.
            centred = (x - x.reduce("sum").named("sum") / x.width).named("centred")
            squares = (centred * centred).reduce("sum").named("squares")
            deviation = apply("sqrt", squares / x.width + epsilon).named("deviation")
            result = centred * tensor(scale, "scale") / deviation + tensor(shift, "shift")
        case op.BatchNorm(epsilon, _, _, scale, shift, mean, variance):
            factor = tensor(scale / np.sqrt(variance + epsilon), "factor")
            result = (x - tensor(mean, "mean")) * factor + tensor(shift, "shift")
        case op.Int8Dense(levels, bias):
            low, step = tensor(levels.input_low, "low"), tensor(levels.input_step, "step")
            level = apply("rint", (x - low) * (1 / step))
            is_on_grid = (level > -1) & (level < TOP_INPUT_LEVEL + 1)
            rounded = where(is_on_grid, low + step * level, x)
            result = rounded.then(op.Dense(levels.real_weight(), bias), value.width)
        case _:
            raise ValueError(f"cannot export the operation {type(value.operation).__name__}")
    return result.named(value.name)
