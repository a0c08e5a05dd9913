"""Layers: frozen descriptions. The network that they are given to owns the parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace

from fastmlp import _core
from fastmlp._base.arguments import choice, flag, integer, number, settle
from fastmlp._base.initialisers import INITIALISERS

MAX_WIDTH = 2**24
ACTIVATIONS = (*_core.ACTIVATIONS, "softmax")
_OTHER_NAMES = {"identity": "linear", "logistic": "sigmoid", "swish": "silu", "sin": "sine"}


def activation_name(argument: str, name: str) -> str:
    if isinstance(name, str):
        name = _OTHER_NAMES.get(name.lower(), name.lower())
    return choice(argument, name, ACTIVATIONS)


class Layer:
    """The base of all layers."""


@dataclass(frozen=True)
class Dense(Layer):
    """`activation(X @ W + b)`, with `units` outputs.

    `init` names how W is drawn; by default the activation decides. A `frozen` layer does not learn.
    """

    units: int
    activation: str = "linear"
    _: KW_ONLY
    init: str | None = None
    frozen: bool = False

    def __post_init__(self) -> None:
        settle(
            self,
            units=integer("units", self.units, most=MAX_WIDTH),
            activation=activation_name("activation", self.activation),
            init=None if self.init is None else choice("init", self.init, INITIALISERS),
            frozen=flag("frozen", self.frozen),
        )


@dataclass(frozen=True)
class Activation(Layer):
    """An activation on its own, as after a norm."""

    name: str

    def __post_init__(self) -> None:
        settle(self, name=activation_name("name", self.name))


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, zeroes each value with probability `rate` and scales up the rest."""

    rate: float

    def __post_init__(self) -> None:
        settle(self, rate=number("rate", self.rate, least=0, below=1))


@dataclass(frozen=True)
class LayerNorm(Layer):
    """Standardises each row, then applies a learned scale and shift."""

    epsilon: float = 1e-5
    _: KW_ONLY
    frozen: bool = False

    def __post_init__(self) -> None:
        settle(
            self,
            epsilon=number("epsilon", self.epsilon, least=1e-30, most=1e30),
            frozen=flag("frozen", self.frozen),
        )


@dataclass(frozen=True)
class BatchNorm(Layer):
    """Standardises each column, then applies a learned scale and shift.

    Training uses the batch's statistics, and moves the running ones towards them by `momentum`.
    Prediction, a batch of one row and a `frozen` layer use the running ones.
    """

    epsilon: float = 1e-5
    momentum: float = 0.1
    _: KW_ONLY
    frozen: bool = False

    def __post_init__(self) -> None:
        settle(
            self,
            epsilon=number("epsilon", self.epsilon, least=1e-30, most=1e30),
            momentum=number("momentum", self.momentum, least=0, most=1),
            frozen=flag("frozen", self.frozen),
        )


@dataclass(frozen=True, init=False)
class Residual(Layer):
    """`X + layers(X)`. The layers must end at the width that they start from."""

    layers: tuple[Layer, ...]

    def __init__(self, layers: Iterable[Layer]) -> None:
        settle(self, layers=as_layers(layers))


@dataclass(frozen=True, init=False)
class Embedding(Layer):
    """Replaces each column of category codes with a learned vector of `width` numbers.

    `categories` maps a column's position to its number of categories; the codes count from 0.
    Other columns pass through, and all keep their order. It must be the first layer.
    """

    categories: tuple[tuple[int, int], ...]
    width: int
    frozen: bool

    def __init__(
        self,
        categories: Mapping[int, int] | Iterable[tuple[int, int]],
        width: int = 8,
        *,
        frozen: bool = False,
    ) -> None:
        pairs = sorted(
            (integer("a column of categories", column, 0), integer("a count", count, 1, MAX_WIDTH))
            for column, count in dict(categories).items()
        )
        if not pairs:
            raise ValueError("categories must map at least one column to its number of categories")
        settle(
            self,
            categories=tuple(pairs),
            width=integer("width", width, most=MAX_WIDTH),
            frozen=flag("frozen", frozen),
        )


@dataclass(frozen=True)
class ColumnCurves(Layer):
    """The tabular estimators' first layer: a learned vector of `width` numbers for each column.

    Each of `sizes` is a numeric column's bins, or minus a categorical column's categories.
    A `tabulated` layer holds its outputs at each knot and category: it is faster, and cannot learn.
    """

    sizes: tuple[int, ...]
    width: int
    tabulated: bool = False

    def __post_init__(self) -> None:
        sizes = tuple(integer("a column's size", size, -MAX_WIDTH, 130) for size in self.sizes)
        settle(
            self,
            sizes=sizes,
            width=integer("width", self.width, 4, 8),
            tabulated=flag("tabulated", self.tabulated),
        )

    @property
    def rows(self) -> int:
        return sum(size + 3 if size > 0 else 1 - size for size in self.sizes)


def as_layers(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    if not isinstance(layers, Iterable):
        raise TypeError(f"layers must be a list of layers, got {layers!r}")
    layers = tuple(layers)
    if not layers:
        raise ValueError("layers must hold at least one layer")
    for layer in layers:
        if not isinstance(layer, Layer):
            raise TypeError(f"layers must be fastmlp layers such as Dense(10), got {layer!r}")
    return layers


def with_frozen(layer: Layer, frozen: bool) -> Layer:
    if isinstance(layer, Residual):
        return Residual(with_frozen(inner, frozen) for inner in layer.layers)
    if isinstance(layer, Dense | LayerNorm | BatchNorm | Embedding):
        return replace(layer, frozen=frozen)
    return layer
