"""Solves the heat equation in a steel rod, in SI units, and compares with the exact solution.

Pass a file name to save the plot and not show it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

import fastmlp as fm

Array = NDArray[np.floating]
LENGTH, DURATION, DIFFUSIVITY = 0.1, 120.0, 1.2e-5  # m, s, m²/s


def exact(points: Array) -> Array:
    """In kelvin. Both ends are held at 300 K, and two modes decay."""
    x, t = points.T
    waves = np.pi / LENGTH * np.array([[1], [3]])
    return np.asarray(300 + [200, 60] @ (np.sin(waves * x) * np.exp(-DIFFUSIVITY * waves**2 * t)))


def heat(x: Array, u: Array, du: Array, d2u: Array) -> Array:
    """It is multiplied by ten seconds, so that it is in kelvin as the boundary's errors are."""
    return 10 * (du[:, 0, 1] - DIFFUSIVITY * d2u[:, 0, 0, 0])


along = np.linspace(0, 1, 60)
sides = [(along, 0 * along), (0 * along, along**2), (1 + 0 * along, along**2)]
edge = np.hstack(sides).T * [LENGTH, DURATION]  # the start, and both ends
inside = np.random.default_rng(0).random((1000, 2)) ** [1, 2] * [LENGTH, DURATION]

net = fm.Network([2, 16, 16, 1], "tanh", standardize=True, dtype="float64", seed=0)
net.fit(
    edge, exact(edge), 100, None, fm.LevenbergMarquardt(), equations=[fm.Equation(inside, heat)]
)

x, t = np.meshgrid(np.linspace(0, LENGTH, 101), np.linspace(0, DURATION, 121))
points = np.column_stack([x.ravel(), t.ravel()])
learned, truth = net.predict(points).reshape(x.shape), exact(points).reshape(x.shape)
print(f"largest error {abs(learned - truth).max():.1e} K")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for second in (0, 10, 40, 120):
    left.plot(x[0], learned[second], label=f"network, {second} s")
    (dots,) = left.plot(x[0, ::5], truth[second, ::5], "k.")
dots.set_label("exact")
left.set(xlabel="x (m)", ylabel="temperature (K)")
figure.legend(loc="outside upper left", ncols=5, frameon=False)
figure.colorbar(right.pcolormesh(x, t, abs(learned - truth)), label="error (K)")
right.set(xlabel="x (m)", ylabel="t (s)")
figure.savefig(sys.argv[1]) if sys.argv[1:] else plt.show()
