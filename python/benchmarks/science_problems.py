"""Standard test functions for surrogates, and two differential equations with exact solutions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt
from numpy.typing import NDArray
from scipy.stats import qmc

Array = NDArray[np.float64]


def sobol(rows: int, bounds: Any, seed: int) -> Array:
    low, high = np.transpose(bounds)
    return np.asarray(low + (high - low) * qmc.Sobol(len(low), seed=seed).random(rows))


def borehole(x: Array) -> Any:
    rw, r, tu, hu, tl, hl, length, kw = x.T
    ratio = log(r / rw)
    return 2 * pi * tu * (hu - hl) / ratio / (1 + 2 * length * tu / (ratio * rw**2 * kw) + tu / tl)


def ishigami(x: Array) -> Any:
    return sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * sin(x[:, 1]) ** 2


def franke(x: Array) -> Any:
    a, b = 9 * x.T
    return (
        0.75 * exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4)
        + 0.75 * exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
        + 0.5 * exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4)
        - 0.2 * exp(-((a - 4) ** 2) - (b - 7) ** 2)
    )


def otl_circuit(x: Array) -> Any:
    rb1, rb2, rf, rc1, rc2, beta = x.T
    base, gain = 12 * rb2 / (rb1 + rb2), beta * (rc2 + 9)
    return ((base + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def piston(x: Array) -> Any:
    mass, area, v0, k, p0, ta, t0 = x.T
    force, gas = p0 * area + 19.62 * mass - k * v0 / area, p0 * v0 * ta / t0
    volume = area / (2 * k) * (sqrt(force**2 + 4 * k * gas) - force)
    return 2 * pi * sqrt(mass / (k + area**2 * gas / volume**2))


def wing_weight(x: Array) -> Any:
    sw, fuel, aspect, sweep, q, taper, tc, nz, gross, paint = x.T
    c = cos(np.radians(sweep))
    shape = (aspect / c**2) ** 0.6 * q**0.006 * taper**0.04 * (100 * tc / c) ** -0.3
    return 0.036 * sw**0.758 * fuel**0.0035 * shape * (nz * gross) ** 0.49 + sw * paint


# fmt: off
FUNCTIONS: dict[str, tuple[Callable[[Array], Any], Any]] = {
    "borehole": (borehole, [(0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110),
                            (63.1, 116), (700, 820), (1120, 1680), (9855, 12_045)]),
    "Ishigami": (ishigami, [(-pi, pi)] * 3),
    "Franke": (franke, [(0, 1)] * 2),
    "OTL circuit": (otl_circuit, [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2),
                                  (50, 300)]),
    "piston": (piston, [(30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90_000, 110_000),
                        (290, 296), (340, 360)]),
    "wing weight": (wing_weight, [(150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1),
                                  (0.08, 0.18), (2.5, 6), (1700, 2500), (0.025, 0.08)]),
}
# fmt: on


class Problem(NamedTuple):
    """In the problem's own units. The error is that at `test`, relative to `size`."""

    sizes: list[int]
    X: Array
    y: Array
    test: Array
    truth: Array
    size: float
    points: Array | None = None
    residual: Any = None  # of (x, u, du, d2u), and the library whose functions it is to use

    def error(self, predictions: Any) -> float:
        return float(np.sqrt(np.mean((np.ravel(predictions) - self.truth) ** 2)) / self.size)


def surrogate(name: str, seed: int, width: int = 20) -> Problem:
    function, bounds = FUNCTIONS[name]
    X, test = sobol(2048, bounds, seed), sobol(2048, bounds, 1000 + seed)
    truth = function(test)
    return Problem([len(bounds), width, width, 1], X, function(X), test, truth, truth.std())


def poisson(seed: int) -> Problem:
    """On the unit square, with u = sin πx · sin πy."""

    def residual(x: Any, u: Any, du: Any, d2u: Any, xp: Any = np) -> Any:
        source = 2 * pi**2 * xp.sin(pi * x[:, 0]) * xp.sin(pi * x[:, 1])
        return d2u[:, 0, 0, 0] + d2u[:, 0, 1, 1] + source

    along, square = np.linspace(0, 1, 100, endpoint=False), [(0, 1)] * 2
    sides = [(along, 0 * along), (1 + 0 * along, along), (1 - along, 1 + 0 * along)]
    edge = np.hstack([*map(np.array, sides), np.array([0 * along, 1 - along])]).T
    test, inside = sobol(2048, square, 1000), sobol(1024, square, seed)
    truth = sin(pi * test).prod(axis=1)
    return Problem([2, 20, 20, 1], edge, np.zeros(400), test, truth, _rms(truth), inside, residual)


VISCOSITY = 0.01 / pi


def burgers(seed: int) -> Problem:
    """For x in [-1, 1] and t in [0, 1], from u = -sin πx. A shock forms at x = 0."""

    def residual(x: Any, u: Any, du: Any, d2u: Any, xp: Any = np) -> Any:
        return du[:, 0, 1] + u[:, 0] * du[:, 0, 0] - VISCOSITY * d2u[:, 0, 0, 0]

    x, t, domain = np.linspace(-1, 1, 200), np.linspace(0, 1, 100), [(-1, 1), (0, 1)]
    edge = np.hstack([np.array([x, 0 * x]), np.array([0 * t - 1, t]), np.array([0 * t + 1, t])]).T
    values = np.append(-sin(pi * x), np.zeros(200))
    inside, test = sobol(2048, domain, seed), sobol(8192, domain, 1000)
    inside[:, 0] *= 0.05 + 0.95 * inside[:, 0] ** 2  # denser near the shock
    truth = _cole_hopf(*test.T)
    return Problem([2, 16, 16, 16, 1], edge, values, test, truth, _rms(truth), inside, residual)


def _cole_hopf(x: Array, t: Array) -> Array:
    """Burgers' exact solution, by the trapezoidal rule, which converges geometrically here."""
    z = np.linspace(-12, 12, 481)
    start = x[:, None] - sqrt(4 * VISCOSITY * t)[:, None] * z
    exponents = -cos(pi * start) / (2 * pi * VISCOSITY) - z**2
    weights = exp(exponents - exponents.max(axis=1, keepdims=True))
    return np.asarray(-(weights * sin(pi * start)).sum(axis=1) / weights.sum(axis=1))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
