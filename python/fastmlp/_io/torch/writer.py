"""A graph as PyTorch's own modules."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from fastmlp._base.types import Floats
from fastmlp._io.graph import operations as op
from fastmlp._io.graph.model import LoweredModel
from fastmlp._io.graph.rewriting import in_order
from fastmlp._io.graph.values import Value

_MODULES = {
    "relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh,
    "gelu": nn.GELU, "silu": nn.SiLU, "elu": nn.ELU, "softplus": nn.Softplus,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sine": torch.sin, "exp": torch.exp, "add": operator.add, "subtract": operator.sub,
    "multiply": operator.mul, "divide": operator.truediv,
}  # fmt: skip


def as_module(model: LoweredModel) -> Any:
    """A `Sequential` if each step is a module. Otherwise a `GraphModule`, which holds such ones."""
    root, graph = nn.Module(), fx.Graph()
    nodes = {model.numbers: graph.placeholder("x")}
    y = model.outputs["Y"]
    # Plain modules have no way to refuse a row.
    refusals = {v.arguments[1] for v in in_order([y]) if isinstance(v.operation, op.Guard)}
    for value in in_order([y], {model.numbers, *refusals}):
        if isinstance(value.operation, op.Guard):
            nodes[value] = nodes[value.arguments[0]]
        else:
            nodes[value] = _node(root, graph, value, [nodes[a] for a in value.arguments])
    is_chain = all(node.op == "call_module" for node in list(graph.nodes)[1:])
    graph.output(nodes[y])
    module = (nn.Sequential(*root.children()) if is_chain else fx.GraphModule(root, graph)).eval()
    with torch.no_grad():
        model.check("PyTorch", lambda rows: {"Y": module(torch.tensor(rows.numbers)).numpy()})
    return module


def _node(root: Any, graph: Any, value: Value, arguments: list[Any]) -> Any:
    name = value.name or f"constant{len(graph.nodes)}"
    if (module := _module(value)) is not None:
        root.add_module(name, module)
        if isinstance(value.operation, op.Lookup):
            arguments = [_as_codes(fx.Proxy(arguments[0])).node]
        return graph.call_module(name, tuple(arguments))
    match value.operation:
        case op.Constant(cells):
            root.register_buffer(name, torch.tensor(cells))
            return graph.get_attr(name)
        case op.Map(function) if function in _FUNCTIONS:
            return graph.call_function(_FUNCTIONS[function], tuple(arguments))
        case op.Take(columns):
            return graph.call_function(operator.getitem, (arguments[0], (..., columns.tolist())))
        case op.Concatenate():
            return graph.call_function(torch.cat, (arguments, -1))
    raise ValueError(f"cannot export {value.name or type(value.operation).__name__} to PyTorch")


def _as_codes(column: Any) -> Any:
    """A fraction becomes -1, for which `Embedding` raises as for any other wrong code."""
    cells = column.squeeze(-1)
    return torch.where(cells.frac() == 0, cells, -1.0).long()


def _module(value: Value) -> Any:
    # On the meta device, no weights are drawn, and PyTorch's random numbers stay as they were.
    blank = {"device": "meta", "dtype": getattr(torch, value.dtype)}
    match value.operation:
        case op.Dense(weight, bias, frozen):
            linear = nn.Linear(*weight.shape, bias is not None, **blank)
            return _holding(linear, frozen, weight=weight.T, bias=bias)
        case op.LayerNorm(epsilon, frozen, scale, shift):
            norm = nn.LayerNorm(value.width, epsilon, **blank)
            return _holding(norm, frozen, weight=scale, bias=shift)
        case op.BatchNorm(epsilon, momentum, frozen, scale, shift, mean, variance):
            norm = nn.BatchNorm1d(value.width, epsilon, momentum, **blank)
            running: dict[str, Any] = {"running_mean": mean, "running_var": variance}
            running["num_batches_tracked"] = np.array(0)
            return _holding(norm, frozen, weight=scale, bias=shift, **running)
        case op.Lookup(table, frozen):
            return nn.Embedding.from_pretrained(torch.tensor(table), frozen)
        case op.Dropout(rate):
            return nn.Dropout(rate)
        case op.Softmax():
            return nn.Softmax(-1)
        case op.Map(function) if function in _MODULES:
            return _MODULES[function]()
    return None


def _holding(module: Any, frozen: bool, **tensors: Floats | None) -> Any:
    state = {k: torch.tensor(t).contiguous() for k, t in tensors.items() if t is not None}
    module.load_state_dict(state, assign=True)
    return module.requires_grad_(not frozen)
