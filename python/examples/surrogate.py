"""Fits a surrogate of a simulation in its own units, and searches it with `scipy.optimize`.

Pass a file name to save the plot and not show it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import fastmlp as fm

Array = NDArray[np.float64]


def simulate(speed: float, angle: float) -> list[float]:
    """The range in metres and the flight time in seconds of a ball with air drag."""

    def motion(time: float, state: Array) -> list[float]:
        drag = 0.02 * np.hypot(*state[2:]) * state[2:]
        return [*state[2:], -drag[0], -drag[1] - 9.81]

    def height(time: float, state: Array) -> float:
        return float(state[1])

    vars(height).update(terminal=True, direction=-1)
    start = [0, 0, speed * np.cos(np.radians(angle)), speed * np.sin(np.radians(angle))]
    flight = solve_ivp(motion, (0, 20), start, "DOP853", events=height, rtol=1e-9, atol=1e-9)
    return [flight.y[0, -1], flight.t[-1]]


bounds = np.array([(10, 35), (15, 70)])  # m/s, degrees
throws = np.random.default_rng(0).uniform(*bounds.T, (200, 2))
results = [simulate(*throw) for throw in throws]

net = fm.Network([2, 12, 12, 2], "tanh", standardize=True, dtype="float64", seed=0)
history = net.fit(throws, results, epochs=150, optimizer=fm.LevenbergMarquardt())

# The slowest throw that flies 30 m in at most 2.4 s. SciPy is given the exact derivatives.
far_enough = {
    "type": "eq",
    "fun": lambda throw: net.predict(throw)[0] - 30,
    "jac": lambda throw: net.jacobian(throw)[0],
}
soon_enough = {
    "type": "ineq",
    "fun": lambda throw: 2.4 - net.predict(throw)[1],
    "jac": lambda throw: -net.jacobian(throw)[1],
}
best = minimize(
    lambda throw: (throw[0], [1.0, 0.0]),
    [25, 40],
    jac=True,
    bounds=bounds,
    constraints=[far_enough, soon_enough],
).x
distance, seconds = simulate(*best)
print(f"{best[0]:.3f} m/s at {best[1]:.3f}° flies {distance:.3f} m in {seconds:.3f} s")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
grid = np.meshgrid(*np.linspace(*bounds.T, 80).T)
ranges, times = net.predict(np.reshape(grid, (2, -1)).T).T.reshape(2, 80, 80)
figure.colorbar(left.contourf(*grid, ranges, 12), label="range (m)")
left.clabel(left.contour(*grid, ranges, [30], colors="white"), fmt="%g m")
left.clabel(left.contour(*grid, times, [2.4], colors="white", linestyles="dashed"), fmt="%g s")
left.plot(*throws.T, "k.", markersize=2)
left.plot(*best, "r*", markersize=12)
left.set(xlabel="speed (m/s)", ylabel="angle (°)", title="The surrogate, and the best throw")
history.plot(right)
figure.savefig(sys.argv[1]) if sys.argv[1:] else plt.show()
