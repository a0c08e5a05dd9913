"""Layers: frozen descriptions. The network that they are given to owns the parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from fastmlp._base.arguments import choice, flag, integer, number, settle
from fastmlp._base.descriptions import describe, rebuild
from fastmlp._base.initialisers import INITIALISERS, default_initialiser
from fastmlp._base.types import Floats

MAX_WIDTH = 2**24
MAX_NESTING = 32
ACTIVATIONS = (
    *("linear", "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "elu", "softplus"),
    *("sine", "exp", "softmax"),
)
# Outputs whose range means something, or whose losses read what enters them.
_OWN_SCALE = ("sigmoid", "softmax", "tanh", "sine", "exp")
_OTHER_NAMES = {"identity": "linear", "logistic": "sigmoid", "swish": "silu", "sin": "sine"}


def activation_name(argument: str, name: str) -> str:
    if isinstance(name, str):
        name = _OTHER_NAMES.get(name.lower(), name.lower())
    return choice(argument, name, ACTIVATIONS)


class Tensor(NamedTuple):
    """One of a layer's tensors. Gradients move a learned one, and batches a running one."""

    shape: tuple[int, ...]
    role: Literal["learned", "running", "constant"] = "learned"
    fill: float = 0.0  # what it holds unless the layer draws it


class Site(NamedTuple):
    """What a layer's first values may depend on."""

    random: np.random.Generator
    activation: str  # the next one that the layer's output meets
    is_first_dense: bool


LAYER_TYPES: dict[str, type[Layer]] = {}


class Layer:
    """The base of all layers. A layer says all that the rest of the package knows about it."""

    kind: ClassVar[str]  # its name in files and in the core
    must_be_first: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            LAYER_TYPES[cls.kind] = cls

    def outputs(self, inputs: int) -> int:
        """The width of its output."""
        return inputs

    def tensors(self, inputs: int) -> dict[str, Tensor]:
        """Its tensors, by the names that the core gives them."""
        return {}

    def core_settings(self, inputs: int) -> dict[str, list[float]]:
        """What its class in the core reads."""
        return {}

    def draw(self, tensors: Mapping[str, Floats], site: Site) -> None:
        """Writes the first values that are random."""

    def output_activation(self) -> str:
        """The activation that it ends with."""
        return "linear"

    def title(self) -> str:
        """Its name in summaries and pictures."""
        return type(self).__name__

    def with_frozen(self, frozen: bool) -> Layer:
        """The same layer, learning or not."""
        settings: Any = self
        return replace(settings, frozen=frozen) if hasattr(self, "frozen") else self

    def describe(self) -> dict[str, Any]:
        """Its form in files."""
        return describe(self, LAYER_TYPES)


@dataclass(frozen=True)
class Dense(Layer):
    """A fully connected layer: `activation(X @ W + b)`.

    Parameters
    ----------
    units : int
        The width of its output.
    activation : str, default="linear"
        "linear", "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "elu", "softplus",
        "sine", "exp" or "softmax".
    init : str, optional
        How W is drawn: "he_uniform", "he_normal", "glorot_uniform", "glorot_normal",
        "lecun_normal", "orthogonal", "sine" or "zeros". By default, He before ReLU and its kin,
        "sine" for a first sine layer, and otherwise Glorot.
    bias : bool, default=True
        If false, b is zero and does not learn.
    frozen : bool, default=False
        Keeps the layer from learning.

    Examples
    --------
    >>> net = fm.Network.from_layers(3, [fm.Dense(8, "relu"), fm.Dense(1)])
    >>> net.weights[0].shape
    (3, 8)
    """

    units: int
    activation: str = "linear"
    _: KW_ONLY
    init: str | None = None
    bias: bool = True
    frozen: bool = False
    kind = "dense"

    def __post_init__(self) -> None:
        settle(
            self,
            units=integer("units", self.units, most=MAX_WIDTH),
            activation=activation_name("activation", self.activation),
            init=None if self.init is None else choice("init", self.init, INITIALISERS),
            bias=flag("bias", self.bias),
            frozen=flag("frozen", self.frozen),
        )

    def outputs(self, inputs: int) -> int:
        return self.units

    def tensors(self, inputs: int) -> dict[str, Tensor]:
        bias = Tensor((self.units,), "learned" if self.bias else "constant")
        return {"weight": Tensor((inputs, self.units)), "bias": bias}

    def core_settings(self, inputs: int) -> dict[str, list[float]]:
        return {} if self.bias else {"fixed_bias": [1]}

    def draw(self, tensors: Mapping[str, Floats], site: Site) -> None:
        init = self.init or default_initialiser(site.activation, site.is_first_dense)
        tensors["weight"][...] = INITIALISERS[init](site.random, len(tensors["weight"]), self.units)
        if init == "sine" and self.bias:  # without phases, the network would start out odd
            tensors["bias"][:] = site.random.uniform(-np.pi, np.pi, self.units)

    def output_activation(self) -> str:
        return self.activation

    def title(self) -> str:
        return f"{super().title()} ({self.activation})"


@dataclass(frozen=True)
class Activation(Layer):
    """An activation on its own, as after a norm.

    Parameters
    ----------
    name : str
        Any that `Dense` takes.
    """

    name: str
    kind = "activation"

    def __post_init__(self) -> None:
        settle(self, name=activation_name("name", self.name))

    def output_activation(self) -> str:
        return self.name

    def title(self) -> str:
        return f"{super().title()} ({self.name})"


@dataclass(frozen=True)
class Dropout(Layer):
    """A layer that, in training, zeroes values at random and scales up the rest.

    Parameters
    ----------
    rate : float
        The probability that a value is zeroed: at least 0, and below 1.
    """

    rate: float
    kind = "dropout"

    def __post_init__(self) -> None:
        settle(self, rate=number("rate", self.rate, least=0, below=1))

    def title(self) -> str:
        return f"{super().title()} ({self.rate:g})"


class _Norm(Layer):
    epsilon: float
    frozen: bool

    def __post_init__(self) -> None:
        settle(
            self,
            epsilon=number("epsilon", self.epsilon, least=1e-30, most=1e30),
            frozen=flag("frozen", self.frozen),
        )

    def tensors(self, inputs: int) -> dict[str, Tensor]:
        return {"scale": Tensor((inputs,), fill=1), "shift": Tensor((inputs,))}

    def core_settings(self, inputs: int) -> dict[str, list[float]]:
        return {"epsilon": [self.epsilon]}


@dataclass(frozen=True)
class LayerNorm(_Norm):
    """A layer that standardises each row, and then applies a learned scale and shift.

    Parameters
    ----------
    epsilon : float, default=1e-5
        Is added to the variance.
    frozen : bool, default=False
        Keeps the layer from learning.
    """

    epsilon: float = 1e-5
    _: KW_ONLY
    frozen: bool = False
    kind = "layer_norm"


@dataclass(frozen=True)
class BatchNorm(_Norm):
    """A layer that standardises each column, and then applies a learned scale and shift.

    Training uses the batch's statistics. Prediction, a batch of one row and a frozen layer use
    running ones.

    Parameters
    ----------
    epsilon : float, default=1e-5
        Is added to the variance.
    momentum : float, default=0.1
        How far each step moves the running statistics towards the batch's.
    frozen : bool, default=False
        Keeps the layer from learning.
    """

    epsilon: float = 1e-5
    momentum: float = 0.1
    _: KW_ONLY
    frozen: bool = False
    kind = "batch_norm"

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, momentum=number("momentum", self.momentum, least=0, most=1))

    def tensors(self, inputs: int) -> dict[str, Tensor]:
        return super().tensors(inputs) | {
            "mean": Tensor((inputs,), "running"),
            "variance": Tensor((inputs,), "running", fill=1),
        }

    def core_settings(self, inputs: int) -> dict[str, list[float]]:
        return super().core_settings(inputs) | {"momentum": [self.momentum]}


@dataclass(frozen=True, init=False)
class Residual(Layer):
    """A block with a skip connection: `X + layers(X)`.

    Parameters
    ----------
    layers : list of layers
        They must end at the width that they start from.

    Examples
    --------
    >>> block = fm.Residual([fm.LayerNorm(), fm.Dense(64, "gelu"), fm.Dense(16)])
    >>> fm.Network.from_layers(5, [fm.Dense(16), block, block, fm.Dense(1)]).n_layers
    6
    """

    layers: tuple[Layer, ...]
    kind = "residual"

    def __init__(self, layers: Iterable[Layer]) -> None:
        settle(self, layers=as_layers(layers))

    def with_frozen(self, frozen: bool) -> Layer:
        return Residual(inner.with_frozen(frozen) for inner in self.layers)

    def describe(self) -> dict[str, Any]:
        return {"type": self.kind, "layers": [inner.describe() for inner in self.layers]}


@dataclass(frozen=True, init=False)
class Embedding(Layer):
    """A first layer that replaces each column of category codes with a learned vector.

    Other columns pass through, and all keep their order.

    Parameters
    ----------
    categories : dict of int to int
        For a column's position, its number of categories. Codes count from 0.
    width : int, default=8
        The length of each vector.
    frozen : bool, default=False
        Keeps the layer from learning.

    Examples
    --------
    >>> net = fm.Network.from_layers(2, [fm.Embedding({0: 12}, width=4)])
    >>> net.predict([[11, 0.5]]).shape
    (1, 5)
    """

    categories: tuple[tuple[int, int], ...]
    width: int
    frozen: bool
    kind = "embedding"
    must_be_first = True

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

    def outputs(self, inputs: int) -> int:
        if (last := self.categories[-1][0]) >= inputs:
            raise ValueError(f"Embedding names column {last}, but there are {inputs} inputs")
        outputs = inputs + len(self.categories) * (self.width - 1)
        return integer("the width after Embedding", outputs, most=MAX_WIDTH // 16)

    def tensors(self, inputs: int) -> dict[str, Tensor]:
        return {f"table{column}": Tensor((count, self.width)) for column, count in self.categories}

    def core_settings(self, inputs: int) -> dict[str, list[float]]:
        counts = dict(self.categories)
        return {"categories": [counts.get(i, 0) for i in range(inputs)], "width": [self.width]}

    def draw(self, tensors: Mapping[str, Floats], site: Site) -> None:
        for table in tensors.values():
            table[...] = site.random.standard_normal(table.shape, np.float32) / self.width**0.5


class _Scaler(Layer):
    """Its tensors change nothing until the first fit has set them, and `learned` with them."""

    def tensors(self, inputs: int) -> dict[str, Tensor]:
        return {
            "mean": Tensor((inputs,), "constant"),
            "scale": Tensor((inputs,), "constant", fill=1),
            "learned": Tensor((1,), "constant"),
        }


@dataclass(frozen=True)
class Standardize(_Scaler):
    """What `standardize=True` puts before the layers that read numbers: `(X - mean) / scale`."""

    kind = "standardize"


@dataclass(frozen=True)
class Unstandardize(_Scaler):
    """What `standardize=True` puts after the last layer of a regression: `X * scale + mean`."""

    kind = "unstandardize"


def standardized(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    """The layers between the scalers that they lack."""
    layers = as_layers(layers)
    start = int(layers[0].must_be_first)
    if Standardize() not in layers[start : start + 1]:
        layers = (*layers[:start], Standardize(), *layers[start:])
    is_unbounded = layers[-1].output_activation() not in _OWN_SCALE
    return (*layers, Unstandardize()) if is_unbounded and layers[-1] != Unstandardize() else layers


@dataclass(frozen=True)
class ColumnCurves(Layer):
    """The tabular estimators' first layer: a learned vector of `width` numbers for each column.

    Each of `sizes` is a numeric column's bins, or minus a categorical column's categories.
    A `tabulated` layer holds its outputs at each knot and category: it is faster, and cannot learn.
    """

    sizes: tuple[int, ...]
    width: int
    tabulated: bool = False
    kind = "column_curves"
    must_be_first = True

    def __post_init__(self) -> None:
        sizes = tuple(integer("a column's size", size, -MAX_WIDTH, 130) for size in self.sizes)
        settle(
            self,
            sizes=sizes,
            width=integer("width", self.width, 1, 8),
            tabulated=flag("tabulated", self.tabulated),
        )

    @property
    def rows(self) -> int:
        return sum(size + 3 if size > 0 else 1 - size for size in self.sizes)

    def outputs(self, inputs: int) -> int:
        if len(self.sizes) != inputs:
            raise ValueError("ColumnCurves must have a size for each input")
        return inputs * self.width

    def tensors(self, inputs: int) -> dict[str, Tensor]:
        basis = {} if self.tabulated else {"basis": Tensor((self.rows, 3), "constant")}
        return {"curves": Tensor((self.rows, self.width)), **basis}

    def core_settings(self, inputs: int) -> dict[str, list[float]]:
        return {"sizes": list(self.sizes), "tabulated": [self.tabulated]}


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


def rebuild_layer(description: Mapping[str, Any], nesting: int = 0) -> Layer:
    if description["type"] == Residual.kind:
        integer("the nesting of residual blocks", nesting, 0, MAX_NESTING)
        inner = [rebuild_layer(layer, nesting + 1) for layer in description["layers"]]
        description = {**description, "layers": inner}
    return rebuild("a layer", description, LAYER_TYPES)
