"""Lowers layers to a graph. No exporter knows a layer but through this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from fastmlp import _layers as layers
from fastmlp._base.types import Floats
from fastmlp._engine.quantisation import QuantisedDense
from fastmlp._engine.snapshots import Snapshot, Tensors, check_parameters
from fastmlp._io.graph import operations as op
from fastmlp._io.graph.values import (
    Value,
    any_of,
    apply,
    concatenate,
    constant,
    guard,
    lookup,
    where,
)


def lower_network(
    snapshot: Snapshot, x: Value, quantised: Mapping[str, QuantisedDense] | None = None
) -> Value:
    """Its outputs, computed in the type of x."""
    parameters = snapshot.buffers["parameters"]
    check_parameters(parameters)
    tensors = {key: tensor.astype(x.dtype, copy=False) for key, tensor in parameters.items()}
    return _Lowering(tensors, quantised or {}).stack(snapshot.architecture.layers, "", x)


def refused_rows(snapshot: Snapshot, x: Value) -> Value | None:
    """Those that `predict` refuses, though ReLU or tanh would hide what is wrong with them."""
    flags = [x.then(op.Reduce("any_not_finite"), 1, "bool")]
    if counts := snapshot.architecture.code_counts:
        flags.append(_is_no_code(x[list(counts)], list(counts.values())))
    flag = any_of(flags)
    return flag and flag.named("refused")


def _is_no_code(cells: Value, counts: Sequence[int]) -> Value:
    return ~((cells > -1) & (cells < counts) & apply("equal", apply("floor", cells), cells))


@dataclass
class _Lowering:
    tensors: Tensors
    quantised: Mapping[str, QuantisedDense] = field(default_factory=dict)

    def stack(self, stack: Sequence[layers.Layer], prefix: str, x: Value) -> Value:
        for i, layer in enumerate(stack):
            name = "layer" + f"{prefix}{i}".replace(".", "_")
            if (z := self._before_activation(layer, f"{prefix}{i}", name, x)) is not x:
                x = z.named(name)
            if (activation := layer.output_activation()) == "softmax":
                x = x.then(op.Softmax()).named(f"{name}_softmax")
            elif activation != "linear":
                x = apply(activation, x).named(f"{name}_{activation}")
        return x

    def _before_activation(self, layer: layers.Layer, path: str, name: str, x: Value) -> Value:
        own = {key: self.tensors[f"layers.{path}.{key}"] for key in layer.tensors(x.width)}

        def tensor(key: str) -> Value:
            return constant(own[key], x.dtype, f"{name}_{key}")

        match layer:
            case layers.Dense() if path in self.quantised:
                return x.then(op.Int8Dense(self.quantised[path], own["bias"]), layer.units)
            case layers.Dense():
                bias = own["bias"] if layer.bias or own["bias"].any() else None
                return x.then(op.Dense(own["weight"], bias, layer.frozen), layer.units)
            case layers.Activation():
                return x
            case layers.Dropout():
                return x.then(op.Dropout(layer.rate))
            case layers.LayerNorm():
                return x.then(op.LayerNorm(layer.epsilon, layer.frozen, **own))
            case layers.BatchNorm():
                return x.then(op.BatchNorm(layer.epsilon, layer.momentum, layer.frozen, **own))
            case layers.Standardize():
                return (x - tensor("mean")) / tensor("scale")
            case layers.Unstandardize():
                return x * tensor("scale") + tensor("mean")
            case layers.Residual():
                return x + self.stack(layer.layers, f"{path}.", x)
            case layers.Embedding():
                return _embedding(layer, own, name, x)
            case layers.ColumnCurves(tabulated=True):
                return _curves(layer, own["curves"], x)
        raise ValueError(f"cannot export layer {path}, {layer.title()}")


def _embedding(layer: layers.Embedding, tables: Tensors, name: str, x: Value) -> Value:
    counts, parts = dict(layer.categories), []
    for has_codes, run in groupby(range(x.width), counts.__contains__):
        if not has_codes:
            parts.append(x[list(run)])
            continue
        for column in run:
            # The row is refused in the end, but until then it must not read beyond the table.
            code = guard(x[column], _is_no_code(x[column], [counts[column]]), 0)
            vector = code.then(op.Lookup(tables[f"table{column}"], layer.frozen), layer.width)
            parts.append(vector.named(f"{name}_column{column}"))
    return concatenate(parts)


def _curves(layer: layers.ColumnCurves, table: Floats, positions: Value) -> Value:
    """See cpp/backend/operations/column_curves.hpp."""
    sizes = np.array(layer.sizes)
    is_number = sizes > 0
    counts = np.where(is_number, sizes + 3, 1 - sizes)
    firsts = np.cumsum(counts) - counts + ~is_number
    places = where(positions < 0, constant(sizes + 1, positions.dtype, "when_missing"), positions)
    knots = apply("floor", places := places.named("places")).named("knots")
    fractions = (places - knots).named("fractions")[np.repeat(range(len(sizes)), layer.width)]
    exact = "float32" if len(table) < 2**24 else "float64"
    rows = (knots.cast(exact) + constant(firsts, exact, "first_rows")).named("rows")
    next_rows = (rows + constant(is_number, exact, "is_number")).named("next_rows")
    below, above = lookup(table, rows, "curves"), lookup(table, next_rows, "curves")
    return (1 - fractions) * below + fractions * above
