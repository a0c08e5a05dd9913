"""A network as prediction needs it: no dropout, and batch norms folded into dense layers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.snapshots import Tensors
from fastmlp._layers import Activation, BatchNorm, Dense, Dropout, Layer, Residual

# Columns whose mean is more deviations than this from zero would lose digits if the norm that
# centres them were folded into the layer after it.
_MOST_FOLDED_MEAN = 4.0


class _Part(NamedTuple):
    layer: Layer
    tensors: Tensors  # in the order of the architecture's; a block has those of its layers


def fold(architecture: Architecture, tensors: Tensors) -> tuple[Architecture, Tensors]:
    """The same function in fewer layers. Its tensors are float64."""
    by_path: dict[str, Tensors] = {
        node.path: {name: tensors[node.key(name)].astype(np.float64) for name in node.tensors}
        for node in architecture.nodes
    }
    parts = _fold_run(architecture.layers, "", by_path)
    folded = Architecture(architecture.inputs, [part.layer for part in parts])
    values = [tensor for part in parts for tensor in part.tensors.values()]
    return folded, dict(zip(folded.tensors, values, strict=True))


def _fold_run(layers: Sequence[Layer], prefix: str, by_path: dict[str, Tensors]) -> list[_Part]:
    parts: list[_Part] = []
    for i, layer in enumerate(layers):
        if isinstance(layer, Dropout):
            continue
        part = _part(layer, f"{prefix}{i}", by_path)
        if parts and (merged := _merge(parts[-1], part)):
            parts[-1] = merged
        else:
            parts.append(part)
    return parts or [_Part(Activation("linear"), {})]


def _part(layer: Layer, path: str, by_path: dict[str, Tensors]) -> _Part:
    if isinstance(layer, Residual):
        inner = _fold_run(layer.layers, f"{path}.", by_path)
        held = {
            f"{i}.{name}": t for i, part in enumerate(inner) for name, t in part.tensors.items()
        }
        return _Part(Residual(part.layer for part in inner), held)
    return _Part(layer, by_path[path])


def _merge(first: _Part, second: _Part) -> _Part | None:
    match first.layer, second.layer:
        case Dense(activation="linear"), BatchNorm(epsilon=epsilon):
            factor, offset = _as_affine(second.tensors, epsilon)
            weight, bias = first.tensors["weight"], first.tensors["bias"]
            return _Part(first.layer, {"weight": weight * factor, "bias": bias * factor + offset})
        case BatchNorm(epsilon=epsilon), Dense():
            deviations = np.sqrt(first.tensors["variance"] + epsilon)
            if np.all(np.abs(first.tensors["mean"]) <= _MOST_FOLDED_MEAN * deviations):
                factor, offset = _as_affine(first.tensors, epsilon)
                weight, bias = second.tensors["weight"], second.tensors["bias"]
                weight, bias = factor[:, None] * weight, bias + offset @ weight
                return _Part(second.layer, {"weight": weight, "bias": bias})
    return None


def _as_affine(norm: Tensors, epsilon: float) -> tuple[Floats, Floats]:
    factor = norm["scale"] / np.sqrt(norm["variance"] + epsilon)
    return factor, norm["shift"] - norm["mean"] * factor
