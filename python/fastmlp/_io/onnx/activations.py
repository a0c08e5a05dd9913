"""The activations that ONNX, or its runtimes, have no operator for."""

import math
from collections.abc import Callable

import numpy as np

from fastmlp._io.graph.values import Value, apply, polynomial, where


def _normal_cdf_in_float64(z: Value) -> Value:
    """Φ(-x) · exp(x²/2) is smooth in 1 / (4 + x), so a polynomial holds it to 15 digits."""
    farthest, degree = 12, 22

    def scaled_tail(t: float) -> float:
        x = 1 / t - 4
        return math.erfc(x / 2**0.5) / 2 * math.exp(x * x / 2)

    domain = [1 / (4 + farthest), 1 / 4]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled_tail), degree, domain)
    t = 1 / (apply("minimum", abs(z), farthest) + 4)
    tail = polynomial(t, fit) * apply("exp", z * z * -0.5)
    return where(z > 0, 1 - tail, tail)


# In float64, ONNX Runtime lacks these operators, or fuses their usual spellings into one it lacks.
FORMULAS: dict[str, dict[str, Callable[[Value], Value]]] = {
    "float32": {
        "silu": lambda z: z * apply("sigmoid", z),
        "gelu": lambda z: z * (apply("erf", z / 2**0.5) + 1) * 0.5,
    },
    "float64": {
        "silu": lambda z: z / (apply("exp", 0 - z) + 1),
        "gelu": lambda z: z * _normal_cdf_in_float64(z),
        "leaky_relu": lambda z: apply("maximum", z, z * 0.01),
        "elu": lambda z: apply("relu", z) + (apply("exp", apply("minimum", z, 0)) - 1),
        "softplus": lambda z: apply("relu", z) + apply("log", apply("exp", 0 - abs(z)) + 1),
    },
}
