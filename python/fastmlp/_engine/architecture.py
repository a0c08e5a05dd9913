"""Checks a list of layers, works out their shapes, and lowers them to the core's layers.

A core layer is some arithmetic, then an activation, then dropout. So an `Activation` or a `Dropout`
usually becomes part of the layer before it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from fastmlp._base.arguments import integer
from fastmlp._core import LayerSpec
from fastmlp._layers import (
    MAX_WIDTH,
    Activation,
    BatchNorm,
    ColumnCurves,
    Dense,
    Dropout,
    Embedding,
    Layer,
    LayerNorm,
    Residual,
    as_layers,
)

MAX_INPUTS = 2**28
MAX_LAYERS = 10_000
MAX_NESTING = 32
MAX_PARAMETERS = 2**32

# Output activations whose own loss is computed from what enters them.
_HEADS = ("sigmoid", "softmax", "exp")
RUNNING_STATISTICS = ("mean", "variance")
STATISTICS = (*RUNNING_STATISTICS, "basis")  # tensors that do not learn


class Tap(NamedTuple):
    """What leaves the first `depth` core layers, before or after the last one's activation."""

    depth: int
    activated: bool


@dataclass
class Node:
    """A layer in its place."""

    index: int
    path: str  # "2", or "2.0" inside a residual block
    layer: Layer
    inputs: int
    outputs: int
    before: Tap
    z: Tap
    a: Tap
    spec_index: int
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def n_parameters(self) -> int:
        return sum(math.prod(s) for name, s in self.shapes.items() if name not in STATISTICS)

    @property
    def activation(self) -> str:
        if isinstance(self.layer, Activation):
            return self.layer.name
        return self.layer.activation if isinstance(self.layer, Dense) else "linear"

    def key(self, tensor: str) -> str:
        return f"layers.{self.path}.{tensor}"


class Architecture:
    def __init__(self, inputs: int, layers: Iterable[Layer]) -> None:
        self.inputs = integer("the number of inputs", inputs, most=MAX_INPUTS)
        self.layers = as_layers(layers)
        self.specs: list[LayerSpec] = []
        self.nodes: list[Node] = []  # in the order of computing: a block comes after its layers
        self.outputs = self.inputs
        self._tap = Tap(0, True)
        self.top = [
            self._add(layer, str(i), is_last=i == len(self.layers) - 1)
            for i, layer in enumerate(self.layers)
        ]
        self.dense = [node for node in self.nodes if isinstance(node.layer, Dense)]
        self.head = self.top[-1].activation
        self.n_parameters = sum(node.n_parameters for node in self.nodes)
        if self.n_parameters > MAX_PARAMETERS:
            raise ValueError(
                f"a network may have {MAX_PARAMETERS:,} parameters, got {self.n_parameters:,}"
            )

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {node.key(name): s for node in self.nodes for name, s in node.shapes.items()}

    def layer_rates(self) -> list[float]:
        """For each core layer, 0 if it is frozen and otherwise 1."""
        rates = [1.0] * len(self.specs)
        for node in self.nodes:
            if getattr(node.layer, "frozen", False):
                rates[node.spec_index] = 0.0
        return rates

    def activating(self, node: Node) -> Node:
        """The layer that activates the node's output before any other dense layer, or itself."""
        for later in map(self.nodes.__getitem__, range(node.index, len(self.nodes))):
            if later is not node and isinstance(later.layer, Dense):
                break
            if later.activation != "linear":
                return later
        return node

    def _add(self, layer: Layer, path: str, is_last: bool = False) -> Node:
        if len(self.nodes) >= MAX_LAYERS:
            raise ValueError(f"a network may have {MAX_LAYERS:,} layers")
        inputs, before, spec_index = self.outputs, self._tap, len(self.specs)
        shapes = self._lower(layer, path)
        node = Node(
            len(self.nodes),
            path,
            layer,
            inputs,
            self.outputs,
            before,
            self._tap,
            self._tap,
            spec_index,
            shapes,
        )
        if node.activation != "linear":
            self._activate(node.activation, apart=is_last and node.activation in _HEADS)
            node.a = self._tap
        self.nodes.append(node)
        return node

    def _lower(self, layer: Layer, path: str) -> dict[str, tuple[int, ...]]:
        """Adds all of a layer but its activation, and returns the shapes of its tensors."""
        width = self.outputs
        match layer:
            case Dense(units=units):
                self._append("dense").units = self.outputs = units
                return {"weight": (width, units), "bias": (units,)}
            case LayerNorm():
                self._append("layer_norm").epsilon = layer.epsilon
                return dict.fromkeys(("scale", "shift"), (width,))
            case BatchNorm():
                spec = self._append("batch_norm")
                spec.epsilon, spec.momentum = layer.epsilon, layer.momentum
                return dict.fromkeys(("scale", "shift", *RUNNING_STATISTICS), (width,))
            case Embedding():
                return self._embed(layer)
            case ColumnCurves():
                if self.specs or len(layer.sizes) != width:
                    raise ValueError("ColumnCurves must come first, with a size for each input")
                spec = self._append("columns")
                spec.column_sizes, spec.embedding_width = list(layer.sizes), layer.width
                self.outputs = width * layer.width
                spec.tabulated = layer.tabulated
                basis = {} if layer.tabulated else {"basis": (layer.rows, 3)}
                return {"curves": (layer.rows, layer.width), **basis}
            case Residual():
                self._add_block(layer, path)
            case Dropout(rate=rate):
                if not self.specs or self.specs[-1].dropout or self.specs[-1].kind == "softmax":
                    self._append("identity")
                self.specs[-1].dropout = rate
            case Activation():
                if not self.specs:
                    self._append("identity")
            case _:
                raise TypeError(f"{type(layer).__name__} is not a layer that fastmlp can run")
        return {}

    def _append(self, kind: str) -> LayerSpec:
        self.specs.append(LayerSpec(kind))
        self._tap = Tap(len(self.specs), False)
        return self.specs[-1]

    def _activate(self, name: str, apart: bool) -> None:
        if name == "softmax":
            if self.outputs == 1:
                raise ValueError("softmax over one unit is always 1: use 'sigmoid' for yes or no")
            self._append("softmax")
        else:
            last = self.specs[-1]
            if apart or last.activation != "linear" or last.dropout or last.kind == "softmax":
                self._append("identity")
            self.specs[-1].activation = name
        self._tap = Tap(len(self.specs), True)

    def _add_block(self, block: Residual, path: str) -> None:
        if path.count(".") >= MAX_NESTING:
            raise ValueError(f"residual blocks may be nested {MAX_NESTING} deep")
        width = self.outputs
        self._append("fork")
        for i, layer in enumerate(block.layers):
            self._add(layer, f"{path}.{i}")
        if self.outputs != width:
            raise ValueError(
                f"the residual block at layer {path} must end at the width it starts from, "
                f"{width}, but ends at {self.outputs}"
            )
        self._append("join")

    def _embed(self, layer: Embedding) -> dict[str, tuple[int, ...]]:
        if self.specs:
            raise ValueError("Embedding must be the first layer, since it reads category codes")
        counts = dict(layer.categories)
        if max(counts) >= self.inputs:
            raise ValueError(
                f"Embedding names column {max(counts)}, but there are {self.inputs} inputs"
            )
        outputs = self.inputs + len(counts) * (layer.width - 1)
        self.outputs = integer("the width after Embedding", outputs, most=MAX_WIDTH // 16)
        spec = self._append("embedding")
        spec.levels = [counts.get(column, 0) for column in range(self.inputs)]
        spec.embedding_width = layer.width
        return {f"table{column}": (count, layer.width) for column, count in counts.items()}
