"""A network as prediction needs it: no dropout, and batch norms folded into dense layers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.parts import Part, assemble, residual_block
from fastmlp._engine.snapshots import Tensors
from fastmlp._layers import BatchNorm, Dense, Dropout, Layer, Residual

# Columns whose mean is more deviations than this from zero would lose digits if the norm that
# centres them were folded into the layer after it.
_MOST_FOLDED_MEAN = 4.0


def fold(architecture: Architecture, tensors: Tensors) -> tuple[Architecture, Tensors]:
    """The same function in fewer layers. Its tensors are float64."""
    by_path: dict[str, Tensors] = {
        node.path: {name: tensors[node.key(name)].astype(np.float64) for name in node.tensors}
        for node in architecture.nodes
    }
    return assemble(architecture.inputs, _fold_run(architecture.layers, "", by_path))


def _fold_run(layers: Sequence[Layer], prefix: str, by_path: dict[str, Tensors]) -> list[Part]:
    parts: list[Part] = []
    for i, layer in enumerate(layers):
        if isinstance(layer, Dropout):
            continue
        part = _part(layer, f"{prefix}{i}", by_path)
        if parts and (merged := _merge(parts[-1], part)):
            parts[-1] = merged
        else:
            parts.append(part)
    return parts


def _part(layer: Layer, path: str, by_path: dict[str, Tensors]) -> Part:
    if isinstance(layer, Residual):
        return residual_block(_fold_run(layer.layers, f"{path}.", by_path))
    return Part(layer, by_path[path])


def _merge(first: Part, second: Part) -> Part | None:
    match first.layer, second.layer:
        case Dense(activation="linear") as dense, BatchNorm(epsilon=epsilon):
            factor, offset = _as_affine(second.tensors, epsilon)
            weight, bias = first.tensors["weight"], first.tensors["bias"]
            weight, bias = weight * factor, bias * factor + offset
            return Part(replace(dense, bias=True), {"weight": weight, "bias": bias})
        case BatchNorm(epsilon=epsilon), Dense() as dense:
            deviations = np.sqrt(first.tensors["variance"] + epsilon)
            if np.all(np.abs(first.tensors["mean"]) <= _MOST_FOLDED_MEAN * deviations):
                factor, offset = _as_affine(first.tensors, epsilon)
                weight, bias = second.tensors["weight"], second.tensors["bias"]
                weight, bias = factor[:, None] * weight, bias + offset @ weight
                return Part(replace(dense, bias=True), {"weight": weight, "bias": bias})
    return None


def _as_affine(norm: Tensors, epsilon: float) -> tuple[Floats, Floats]:
    factor = norm["scale"] / np.sqrt(norm["variance"] + epsilon)
    return factor, norm["shift"] - norm["mean"] * factor
