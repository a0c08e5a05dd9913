"""Checks a list of layers, works out their shapes, and lowers them to the core's layers.

A core layer is some arithmetic, then an activation, then dropout. So an `Activation` or a `Dropout`
usually becomes part of the layer before it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from fastmlp._base.arguments import integer
from fastmlp._layers import (
    LAYER_TYPES,
    MAX_NESTING,
    Activation,
    BatchNorm,
    Dense,
    Dropout,
    Embedding,
    Layer,
    Residual,
    Standardize,
    Tensor,
    Unstandardize,
    as_layers,
)

MAX_INPUTS = 2**28
MAX_LAYERS = 10_000
MAX_PARAMETERS = 2**32

# Output activations whose own loss is computed from what enters them.
_HEADS = ("sigmoid", "softmax", "exp")


@dataclass
class LayerSpec:
    """One layer of the core, with its fields in the order that the core takes them."""

    kind: str
    units: int = 0
    activation: str = "linear"
    dropout: float = 0.0
    settings: dict[str, list[float]] = field(default_factory=dict)

    @property
    def is_closed(self) -> bool:
        """Whether nothing more can be made part of it."""
        return self.dropout > 0 or self.kind == "softmax"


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
    z: Tap
    a: Tap
    spec_index: int
    tensors: dict[str, Tensor]

    @property
    def n_parameters(self) -> int:
        return sum(math.prod(t.shape) for t in self.tensors.values() if t.role == "learned")

    @property
    def activation(self) -> str:
        return self.layer.output_activation()

    @property
    def is_frozen(self) -> bool:
        return getattr(self.layer, "frozen", False)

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
        # A scaler in any other place is a constant.
        self.input_scaler = self._if_of(Standardize, int(self.layers[0].must_be_first))
        self.output_scaler = self._if_of(Unstandardize, -1)
        self.head = self.top[-1].activation
        self.n_parameters = sum(node.n_parameters for node in self.nodes)
        if self.n_parameters > MAX_PARAMETERS:
            raise ValueError(
                f"a network may have {MAX_PARAMETERS:,} parameters, got {self.n_parameters:,}"
            )
        # In the order of the core's flat buffers.
        self.tensors = {n.key(name): t for n in self.nodes for name, t in n.tensors.items()}
        self.layer_rates = [1.0] * len(self.specs)  # for each core layer; 0 if it is frozen
        for node in self.nodes:
            if node.is_frozen:
                self.layer_rates[node.spec_index] = 0.0

    @property
    def sizes(self) -> str:
        """The widths of the input and the dense layers, as in "3-8-1"."""
        return "-".join(map(str, [self.inputs, *(node.outputs for node in self.dense)]))

    @property
    def code_counts(self) -> dict[int, int]:
        """For each input column that holds category codes, how many there are."""
        first = self.layers[0]
        return dict(first.categories) if isinstance(first, Embedding) else {}

    @property
    def embedded_widths(self) -> list[int]:
        """For each input column, how many columns an embedding makes of it."""
        first, codes = self.layers[0], self.code_counts
        width = first.width if isinstance(first, Embedding) else 1
        return [width if column in codes else 1 for column in range(self.inputs)]

    @property
    def noisy_layer(self) -> Layer | None:
        """The first one that acts otherwise in training than in prediction."""
        for layer in (node.layer for node in self.nodes):
            drops = isinstance(layer, Dropout) and layer.rate > 0
            if drops or (isinstance(layer, BatchNorm) and not layer.frozen):
                return layer
        return None

    def activating(self, node: Node) -> Node:
        """The layer that activates the node's output before any other dense layer, or itself."""
        for later in map(self.nodes.__getitem__, range(node.index, len(self.nodes))):
            if later is not node and isinstance(later.layer, Dense):
                break
            if later.activation != "linear":
                return later
        return node

    def _if_of(self, kind: type[Layer], position: int) -> Node | None:
        return next((n for n in self.top[position:][:1] if isinstance(n.layer, kind)), None)

    def _add(self, layer: Layer, path: str, is_last: bool = False) -> Node:
        if len(self.nodes) >= MAX_LAYERS:
            raise ValueError(f"a network may have {MAX_LAYERS:,} layers")
        inputs, spec_index = self.outputs, len(self.specs)
        self._lower(layer, path)
        z = self._tap
        if (activation := layer.output_activation()) != "linear":
            self._activate(activation, apart=is_last and activation in _HEADS)
        tensors = layer.tensors(inputs)
        node = Node(
            len(self.nodes), path, layer, inputs, self.outputs, z, self._tap, spec_index, tensors
        )
        self.nodes.append(node)
        return node

    def _lower(self, layer: Layer, path: str) -> None:
        """Adds all of a layer but its activation."""
        if getattr(layer, "kind", None) not in LAYER_TYPES:
            raise TypeError(f"{type(layer).__name__} is not a layer that fastmlp can run")
        if layer.must_be_first and self.specs:
            raise ValueError(
                f"{layer.title()} must be the first layer, since it reads category codes"
            )
        match layer:
            case Residual():
                self._add_block(layer, path)
            case Dropout(rate=rate):
                if not self.specs or self.specs[-1].is_closed:
                    self._append(LayerSpec("identity"))
                self.specs[-1].dropout = rate
            case Activation():
                if not self.specs:
                    self._append(LayerSpec("identity"))
            case _:
                inputs, self.outputs = self.outputs, layer.outputs(self.outputs)
                self._append(
                    LayerSpec(layer.kind, self.outputs, settings=layer.core_settings(inputs))
                )

    def _append(self, spec: LayerSpec) -> None:
        self.specs.append(spec)
        self._tap = Tap(len(self.specs), False)

    def _activate(self, name: str, apart: bool) -> None:
        if name == "softmax":
            if self.outputs == 1:
                raise ValueError("softmax over one unit is always 1: use 'sigmoid' for yes or no")
            self._append(LayerSpec("softmax"))
        else:
            last = self.specs[-1]
            if apart or last.activation != "linear" or last.is_closed:
                self._append(LayerSpec("identity"))
            self.specs[-1].activation = name
        self._tap = Tap(len(self.specs), True)

    def _add_block(self, block: Residual, path: str) -> None:
        if path.count(".") >= MAX_NESTING:
            raise ValueError(f"residual blocks may be nested {MAX_NESTING} deep")
        width = self.outputs
        self._append(LayerSpec("fork"))
        for i, layer in enumerate(block.layers):
            self._add(layer, f"{path}.{i}")
        if self.outputs != width:
            raise ValueError(
                f"the residual block at layer {path} must end at the width it starts from, "
                f"{width}, but ends at {self.outputs}"
            )
        self._append(LayerSpec("join"))
