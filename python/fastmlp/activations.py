"""The activations and their derivatives, as functions on arrays of any shape.

They run the kernels that networks run. float32 stays float32, and all else becomes float64.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, TableLike
from fastmlp._data.arrays import as_numbers
from fastmlp._layers import Activation
from fastmlp._network import Network


@lru_cache(maxsize=64)
def _network(name: str, width: int, single: bool) -> Network:
    return Network.from_layers(width, [Activation(name)], dtype="float32" if single else "float64")


def _apply(name: str, z: TableLike, derivative: bool) -> Any:
    z = as_numbers("z", z)
    if name == "softmax" and (z.ndim == 0 or z.shape[-1] < 2):
        raise ValueError(
            f"softmax needs at least two values along the last axis, got shape {z.shape}"
        )
    width = z.shape[-1] if name == "softmax" else 1
    network, rows = _network(name, width, z.dtype == np.float32), z.reshape(-1, width)
    result = network.jacobian(rows) if derivative else network.predict(rows)
    return result.reshape((*z.shape, width) if derivative and width > 1 else z.shape)[()]


_DOCSTRING = """{summary}

Parameters
----------
z : array-like
    The values before the activation.

Returns
-------
ndarray
    {shape}
"""


def _pair(name: str, formula: str, derivative: str) -> tuple[Callable[[TableLike], Floats], ...]:
    def make(title: str, summary: str, derives: bool) -> Callable[[TableLike], Floats]:
        def function(z: TableLike) -> Any:
            return _apply(name, z, derives)

        is_matrix = derives and name == "softmax"
        shape = "A matrix for each row of z." if is_matrix else "Shaped like z."
        function.__name__ = function.__qualname__ = title
        function.__doc__ = _DOCSTRING.format(summary=summary, shape=shape)
        return function

    return (
        make(name, f"Compute {formula}.", False),
        make(f"{name}_derivative", f"Compute the derivative of {name}: {derivative}.", True),
    )


linear, linear_derivative = _pair("linear", "z", "1")
relu, relu_derivative = _pair("relu", "max(z, 0)", "1 where z > 0, and otherwise 0")
leaky_relu, leaky_relu_derivative = _pair(
    "leaky_relu", "max(z, 0.01 z)", "1 where z > 0, else 0.01"
)
sigmoid, sigmoid_derivative = _pair("sigmoid", "a = 1 / (1 + exp(-z))", "a (1 - a), at z")
tanh, tanh_derivative = _pair("tanh", "a = tanh(z)", "1 - a², at z")
gelu, gelu_derivative = _pair("gelu", "z Φ(z), with the exact normal Φ", "Φ(z) + z φ(z)")
silu, silu_derivative = _pair("silu", "z sigmoid(z)", "sigmoid(z) + z sigmoid'(z)")
elu, elu_derivative = _pair("elu", "z where z > 0, else exp(z) - 1", "exp(min(z, 0))")
softplus, softplus_derivative = _pair("softplus", "log(1 + exp(z))", "sigmoid(z)")
sine, sine_derivative = _pair("sine", "sin(z)", "cos(z)")
exp, exp_derivative = _pair("exp", "exp(z)", "exp(z)")
softmax, softmax_derivative = _pair(
    "softmax", "exp(z) / Σ exp(z), along the last axis", "the Jacobian diag(a) - a aᵀ, for each row"
)
