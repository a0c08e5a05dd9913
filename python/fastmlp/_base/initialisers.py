"""Ways to draw a dense layer's first weights."""

from collections.abc import Callable

import numpy as np

from fastmlp._base.types import Floats

Initialiser = Callable[["np.random.Generator", int, int], Floats]


def _uniform(variance: Callable[[int, int], float]) -> Initialiser:
    def draw(random: np.random.Generator, inputs: int, units: int) -> Floats:
        weights = random.random((inputs, units), dtype=np.float32)
        weights -= 0.5
        weights *= (12 * variance(inputs, units)) ** 0.5
        return weights

    return draw


def _normal(variance: Callable[[int, int], float]) -> Initialiser:
    def draw(random: np.random.Generator, inputs: int, units: int) -> Floats:
        weights = random.standard_normal((inputs, units), dtype=np.float32)
        weights *= variance(inputs, units) ** 0.5
        return weights

    return draw


def _orthogonal(random: np.random.Generator, inputs: int, units: int) -> Floats:
    q, r = np.linalg.qr(random.standard_normal((max(inputs, units), min(inputs, units))))
    q *= np.sign(np.diag(r))
    return q if inputs >= units else q.T


INITIALISERS: dict[str, Initialiser] = {
    "he_uniform": _uniform(lambda inputs, _: 2 / inputs),
    "he_normal": _normal(lambda inputs, _: 2 / inputs),
    "glorot_uniform": _uniform(lambda inputs, units: 2 / (inputs + units)),
    "glorot_normal": _normal(lambda inputs, units: 2 / (inputs + units)),
    "lecun_normal": _normal(lambda inputs, _: 1 / inputs),
    "orthogonal": _orthogonal,
    # The first layer of a sine network (Sitzmann et al., 2020), with its factor 30 in the weights.
    "sine": _uniform(lambda inputs, _: (30 / inputs) ** 2 / 3),
    "zeros": lambda _, inputs, units: np.zeros((inputs, units), np.float32),
}

_LIKE_RELU = {"relu", "leaky_relu", "gelu", "silu", "elu", "softplus", "sine"}


def default_initialiser(activation: str, is_first: bool) -> str:
    if activation == "sine" and is_first:
        return "sine"
    return "he_uniform" if activation in _LIKE_RELU else "glorot_uniform"
