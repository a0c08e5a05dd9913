"""An engine of imported layers, which must answer as its source does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import predict
from fastmlp._engine.parts import Part, assemble
from fastmlp._io.importing.recognition import Match
from fastmlp._io.importing.stacks import append
from fastmlp._io.probes import discrepancy, probe_rows, rounding_noise, tolerance_of
from fastmlp._layers import Activation, Dense, activation_name


@dataclass(frozen=True)
class Source:
    run: Callable[[Floats], Floats]  # (rows, inputs) to (rows, outputs)
    inputs: int
    dtype: Any  # of the copy
    epsilon: float  # of its own arithmetic


def dense(weight: Floats, bias: Floats | None, frozen: bool = False) -> Part:
    units = weight.shape[1]
    tensors = {"weight": weight, "bias": np.zeros(units) if bias is None else bias}
    return Part(Dense(units, bias=bias is not None, frozen=frozen), tensors)


def checked_copy(source: Source, stack: Match, device: str, output: str | None = None) -> Engine:
    """`output` is an activation for the end, unless the source has it there already."""
    parts, wanted = list(stack.parts), output and activation_name("output", output)
    engine = _engine(source, parts, device)
    _compare(engine, source, stack.conversion)
    if wanted in (None, head := engine.architecture.head):
        return engine
    if head != "linear":
        raise ValueError(f"output={output!r} needs a model that ends in raw outputs, not in {head}")
    append(parts, Part(Activation(str(wanted)), {}))
    return _engine(source, parts, device)


def _engine(source: Source, parts: list[Part], device: str) -> Engine:
    architecture, arrays = assemble(source.inputs, parts)
    for key, tensor in architecture.tensors.items():
        if np.shape(arrays[key]) != tensor.shape:
            raise ValueError(
                f"cannot carry over {key}: the layers before it call for the shape {tensor.shape}, "
                f"got {np.shape(arrays[key])}"
            )
        if not (abs(arrays[key]) <= np.finfo(source.dtype).max).all():
            raise ValueError(f"cannot carry over {key}: it holds NaN or infinity")
    return Engine(architecture, source.dtype, device, None).write(arrays)


def _compare(engine: Engine, source: Source, conversion: Callable[[Floats], Floats] | None) -> None:
    """A model can compute more than its layers show, so the copy is tried on probe rows."""
    for scale in (0.01, 1, 30):
        X = probe_rows(engine, scale)
        with np.errstate(all="ignore"):
            theirs, ours = source.run(X), predict(engine, X)
            theirs = conversion(theirs) if conversion else theirs
        ours = ours[:, : theirs.shape[-1]]  # a source may leave out variances, or a lone class
        if theirs.shape != ours.shape:
            raise ValueError(f"the model gives the shape {theirs.shape}, not {ours.shape}")
        noise = partial(rounding_noise, engine, partial(predict, X=X), source.epsilon)
        if error := discrepancy(theirs, ours, tolerance_of(source.epsilon), noise):
            raise ValueError(
                f"cannot carry over the model: on probe rows, its outputs differ from those of its "
                f"layers by up to {error:.3g}. A hook or a replaced method may change them"
            )
