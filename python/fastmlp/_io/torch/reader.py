"""A copy of a PyTorch module."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from fastmlp._base.arguments import integer
from fastmlp._base.types import Floats
from fastmlp._engine.engine import Engine
from fastmlp._io.importing.copies import Source, checked_copy
from fastmlp._io.importing.stacks import as_stack
from fastmlp._io.importing.steps import TRACED_ROWS, Trace
from fastmlp._io.torch.tracer import Tracer

Shape = tuple[int, ...]


def engine_from_torch(
    module: Any, output: str | None, input_shape: int | Iterable[int] | None, device: str
) -> Engine:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise TypeError("a TorchScript module cannot be traced: export it, and use from_onnx")
    module = getattr(module, "_orig_mod", module)  # what torch.compile has wrapped
    tensors = [t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point()]
    if not tensors:
        raise ValueError("module must have a layer with parameters")
    like = {"dtype": tensors[0].dtype, "device": tensors[0].device}
    shapes = _likely_shapes(module, tensors) if input_shape is None else [_as_shape(input_shape)]
    with _in_eval_mode(module):
        shape, trace = _trace(module, shapes, like)

        def run(X: Floats) -> Floats:
            with torch.no_grad():
                y = module(torch.tensor(X, **like).reshape(len(X), *shape))
            cells: Floats = y.reshape(len(X), -1).double().cpu().numpy()
            return cells

        dtype = "float64" if like["dtype"] == torch.float64 else "float32"
        source = Source(run, math.prod(shape), dtype, torch.finfo(like["dtype"]).eps)
        engine = checked_copy(source, as_stack(trace), device, output)
    for notice in dict.fromkeys(trace.notices):
        warnings.warn(notice, stacklevel=3)
    return engine


def _as_shape(input_shape: int | Iterable[int]) -> Shape:
    sides = input_shape if isinstance(input_shape, Iterable) else [input_shape]
    return tuple(integer("input_shape", side) for side in sides)


def _likely_shapes(module: Any, tensors: list[Any]) -> list[Shape]:
    """A module does not say what it takes, and need not declare its layers in their order."""
    nn = torch.nn
    added = sum(m.embedding_dim - 1 for m in module.modules() if isinstance(m, nn.Embedding))
    widths = [m.in_features - added for m in module.modules() if isinstance(m, nn.Linear)]
    widths += [side for tensor in tensors for side in tensor.shape]
    return [(width,) for width in dict.fromkeys(widths) if width > 0] or [(1,)]


def _trace(module: Any, shapes: list[Shape], like: dict[str, Any]) -> tuple[Shape, Trace]:
    """With the first of the shapes that the module takes."""
    failures = []
    for shape in shapes:
        tracer = Tracer(module, torch.zeros(TRACED_ROWS, *shape, **like))
        try:
            return shape, tracer.trace()
        except Exception as error:  # the user's code may raise anything
            failures.append((tracer.place, error))
    place, cause = failures[0]
    raise ValueError(
        f"cannot carry over {place}: {str(cause).rstrip('.')}. It was given rows of shape "
        f"{shapes[0]}; if it takes others, pass input_shape"
    ) from cause


@contextmanager
def _in_eval_mode(module: Any) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        yield
    finally:
        for part, training in modes:
            part.training = training
