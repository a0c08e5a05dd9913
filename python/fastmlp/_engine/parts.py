"""Layers together with their tensors, from which a network can be put together."""

from collections.abc import Sequence
from typing import NamedTuple

from fastmlp._engine.architecture import Architecture
from fastmlp._engine.snapshots import Tensors
from fastmlp._layers import Activation, Layer, Residual


class Part(NamedTuple):
    layer: Layer
    tensors: Tensors  # in the order of the architecture's; a block has those of its layers


_NOTHING = [Part(Activation("linear"), {})]


def residual_block(parts: Sequence[Part]) -> Part:
    held = {f"{i}.{name}": t for i, part in enumerate(parts) for name, t in part.tensors.items()}
    return Part(Residual(part.layer for part in parts or _NOTHING), held)


def assemble(inputs: int, parts: Sequence[Part]) -> tuple[Architecture, Tensors]:
    architecture = Architecture(inputs, [part.layer for part in parts or _NOTHING])
    values = [tensor for part in parts for tensor in part.tensors.values()]
    return architecture, dict(zip(architecture.tensors, values, strict=True))
