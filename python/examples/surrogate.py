"""Fits a surrogate of a simulation, then solves an inverse problem with its Jacobian."""

import numpy as np
from numpy.typing import NDArray

import fastmlp as fm


def simulate(settings: NDArray[np.float64]) -> NDArray[np.float64]:
    """The range and the flight time of a ball with air drag, from its speed and angle."""
    speed, angle = settings.T
    position, velocity = np.zeros((2, len(speed))), speed * np.array([np.cos(angle), np.sin(angle)])
    results, step = np.zeros((len(speed), 2)), 1e-3
    for tick in range(1, 5000):
        velocity -= step * (0.02 * np.hypot(*velocity) * velocity + [[0], [9.81]])
        position += step * velocity
        flying = position[1] > 0
        results[flying, 0], results[flying, 1] = position[0, flying], tick * step
    return results


settings = np.random.default_rng(0).uniform([10, 0.3], [25, 1.2], (500, 2))
results = simulate(settings)
centre, spread = settings.mean(axis=0), settings.std(axis=0)
scale = results.std(axis=0)

net = fm.Network([2, 32, 32, 2], "tanh", dtype="float64", seed=0)
net.fit((settings - centre) / spread, results / scale, epochs=500, optimizer=fm.LBFGS())

wanted, guess = np.array([20.0, 2.5]), np.zeros(2)
for _ in range(10):  # Newton's method
    guess -= np.linalg.solve(net.jacobian(guess), net.predict(guess) - wanted / scale)
found = guess * spread + centre
distance, seconds = simulate(found[None])[0]
print(f"{found[0]:.2f} m/s at {found[1]:.2f} rad flies {distance:.1f} m in {seconds:.1f} s")
