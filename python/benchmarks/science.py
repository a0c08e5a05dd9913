"""Surrogates and differential equations: the time to an accuracy, beside the peers, on one core.

python python/benchmarks/science.py [surrogates] [iterations] [equations] [derivatives] [--seeds N]
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from harness import (
    US,
    Contender,
    RatioTable,
    Table,
    duration,
    geometric_mean,
    native_bench,
    race,
    use_cores,
)

use_cores(1)

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402
import science_peers as peers  # noqa: E402
from science_problems import FUNCTIONS, Problem, burgers, poisson, sobol, surrogate  # noqa: E402

import fastmlp as fm  # noqa: E402

BUDGET = 2.5  # seconds, for a surrogate
Curve = list[tuple[float, float]]  # the seconds so far, and the error then


def network_for(problem: Problem, seed: int, dtype: str = "float64") -> fm.Network:
    return fm.Network(problem.sizes, "tanh", standardize=True, dtype=dtype, seed=seed)


def equations_of(problem: Problem) -> list[fm.Equation]:
    return [fm.Equation(problem.points, problem.residual)] if problem.residual else []


def our_curve(problem: Problem, seed: int, seconds: float) -> Curve:
    """All of `fit` counts, but for measuring the error after each iteration."""
    curve, start = [(0.0, math.inf)], time.perf_counter()

    def measure(net: fm.Network, history: fm.History) -> bool:
        nonlocal start
        spent = curve[-1][0] + time.perf_counter() - start
        if spent <= seconds:
            curve.append((spent, problem.error(net.predict(problem.test))))
        start = time.perf_counter()
        return spent > seconds

    options: Any = {"equations": equations_of(problem), "callbacks": measure, "verbose": False}
    network_for(problem, seed).fit(
        problem.X, problem.y, 10**9, None, fm.LevenbergMarquardt(), **options
    )
    return curve


def time_to(curve: Curve, error: float) -> float:
    return next((seconds for seconds, ours in curve if ours <= error), math.inf)


def our_lbfgs(problem: Problem, seed: int, seconds: float) -> float:
    net, end = network_for(problem, seed), time.perf_counter() + seconds
    options: Any = {"callbacks": lambda *_: time.perf_counter() > end, "verbose": False}
    net.fit(problem.X, problem.y, 10**9, None, fm.LBFGS(peers.HISTORY, 0), **options)
    return problem.error(net.predict(problem.test))


def our_adam(problem: Problem, seed: int, seconds: float) -> float:
    def train(epochs: int) -> tuple[float, float]:
        net, start = network_for(problem, seed), time.perf_counter()
        options: Any = {"schedule": fm.Cosine(), "verbose": False}
        net.fit(problem.X, problem.y, epochs, 64, fm.Adam(peers.RATE), **options)
        return time.perf_counter() - start, problem.error(net.predict(problem.test))

    return train(int(100 * seconds / train(100)[0]))[1]


PEERS: dict[str, Callable[[Problem, int, float], float]] = {
    "fastmlp's Adam": our_adam,
    "fastmlp's L-BFGS": our_lbfgs,
    "JAX's Adam": peers.jax_adam,
    "JAX's L-BFGS": peers.jax_lbfgs,
    "PyTorch's Adam": partial(peers.torch_fit, "Adam"),
    "PyTorch's L-BFGS": partial(peers.torch_fit, "L-BFGS"),
}


def surrogates(seeds: int) -> None:
    """All peers run on the first seed, and the best two on the others."""
    columns = [
        "Function",
        "Best peer",
        "Its error",
        "We reach it in",
        "Sooner",
        "Our error",
        "Less",
    ]
    table, ratios = Table(f"Surrogates, in {BUDGET} s", columns), []
    for name in FUNCTIONS:
        problems = [surrogate(name, seed) for seed in range(seeds)]
        first = {peer: fit(problems[0], 0, BUDGET) for peer, fit in PEERS.items()}
        errors = {
            peer: np.median(
                [first[peer], *(PEERS[peer](problems[s], s, BUDGET) for s in range(1, seeds))]
            )
            for peer in sorted(first, key=first.__getitem__)[:2]
        }
        peer = min(errors, key=errors.__getitem__)
        theirs = float(errors[peer])
        curves = [our_curve(problem, seed, BUDGET) for seed, problem in enumerate(problems)]
        seconds = float(np.median([time_to(curve, theirs) for curve in curves]))
        ours = float(np.median([curve[-1][1] for curve in curves]))
        ratios.append((BUDGET / seconds, theirs / ours))
        sooner, less = (f"{ratio:.0f}×" for ratio in ratios[-1])
        table.row(name, peer, f"{theirs:.1e}", duration(seconds), sooner, f"{ours:.1e}", less)
    sooner, less = (f"{geometric_mean(column):.1f}×" for column in zip(*ratios, strict=True))
    table.row("geometric mean", "", "", "", sooner, "", less)


def equations(seeds: int) -> None:
    columns = [
        "Equation",
        "JAX's error",
        "Its time",
        "We reach it in",
        "Sooner",
        "Our error",
        "After",
    ]
    table = Table("Equations, against 5,000 steps of Adam and 5,000 of L-BFGS", columns)
    for name, make, budget in [("Poisson", poisson, 2), ("Burgers", burgers, 5)]:
        problems = [make(seed) for seed in range(seeds)]
        runs = [peers.jax_equation(problem, seed, 5000) for seed, problem in enumerate(problems)]
        theirs, their_seconds = np.median(runs, axis=0)
        curves = [our_curve(problem, seed, budget) for seed, problem in enumerate(problems)]
        seconds = float(np.median([time_to(curve, theirs) for curve in curves]))
        ours = np.median([curve[-1][1] for curve in curves])
        times = duration(their_seconds), duration(seconds), f"{their_seconds / seconds:.0f}×"
        table.row(name, f"{theirs:.1e}", *times, f"{ours:.1e}", duration(budget))


def iterations(_: int) -> None:
    """Ours are a fit's first five, at a damping so high that each first step is accepted."""
    peak = native_bench("--dtype", "float64", "--sizes", "1-1", "--seconds", "0.01")["peak_gflops"]
    columns = ["Parameters", "Rows", US, "NumPy", "JAX", "Ratio", f"Of the peak, {peak:g} Gflop/s"]
    table = Table("An iteration of Levenberg–Marquardt", columns)
    for width, rows in [(20, 2048), (52, 8192)]:
        function, bounds = FUNCTIONS["Franke"]
        X = sobol(rows, bounds, 0)
        problem = surrogate("Franke", 0, width)._replace(X=X, y=function(X))

        def ours(problem: Problem = problem) -> None:
            optimizer = fm.LevenbergMarquardt(1000, coarse_start=False)
            network_for(problem, 0).fit(problem.X, problem.y, 5, None, optimizer, verbose=False)

        others = {"NumPy": peers.numpy_iteration(problem), "JAX": peers.jax_iteration(problem)}
        seconds = race({US: ours, **others}, rounds=5 if width == 20 else 1)
        seconds[US] /= 5
        count = network_for(problem, 0).n_parameters
        rate = (rows * count**2 + count**3 / 3) / seconds[US] / 1e9
        ratio = min(seconds["NumPy"], seconds["JAX"]) / seconds[US]
        times = map(duration, seconds.values())
        table.row(f"{count:,}", f"{rows:,}", *times, f"{ratio:.2f}×", f"{rate / peak:.0%}")


def race_steps(problem: Problem, dtype: str, loss: Callable[[Any], Any], **terms: Any) -> Any:
    """Seconds for one of 200 steps on all rows."""
    net, steps = network_for(problem, 0, dtype), np.arange(200)
    weights = jax.tree.map(lambda a: jnp.asarray(a, dtype), peers.first_weights(problem.sizes, 0))
    train = jax.jit(peers.adam_steps(lambda weights, _: loss(weights), optax.adam(1e-3)))
    contenders: dict[str, Contender | Callable[[], object]] = {
        US: lambda: net.fit(problem.X, problem.y, 200, "full", fm.Adam(), verbose=False, **terms),
        "JAX": lambda: jax.block_until_ready(train(weights, steps)),
    }
    return {name: seconds / 200 for name, seconds in race(contenders, rounds=3).items()}


def race_slopes(name: str, dtype: str) -> Any:
    problem = surrogate(name, 0, 32)
    problem = problem._replace(X=problem.X[:1024], y=problem.y[:1024])
    data, slopes = peers.Scaled(problem), np.random.default_rng(0).normal(size=problem.X.shape)

    def loss(weights: Any) -> Any:
        u, pull_back = jax.vjp(partial(peers.forward, weights), jnp.asarray(data.X))
        du = pull_back(jnp.ones_like(u))[0]
        return jnp.mean((u[:, 0] - data.y) ** 2) + jnp.mean((du - slopes) ** 2)

    return race_steps(problem, dtype, loss, jacobian=slopes * data.y_scale / data.x_scale)


def race_equation(problem: Problem, dtype: str) -> Any:
    data = peers.Scaled(problem)
    loss = partial(peers.jax_loss, data, X=data.X, y=data.y, points=jnp.asarray(problem.points))
    return race_steps(problem, dtype, loss, equations=equations_of(problem))


def race_hessian(inputs: int, dtype: str) -> Any:
    net = fm.Network([inputs, 32, 32, 1], "tanh", dtype=dtype, seed=0)
    X = np.random.default_rng(0).normal(size=(10_000, inputs)).astype(dtype)
    arguments = jax.tree.map(jnp.asarray, (list(zip(net.weights, net.biases, strict=True)), X))
    contenders: dict[str, Any] = {US: lambda: net.hessian(X)}
    for name, inner in [("JAX, over reverse mode", jax.jacrev), ("JAX, forward mode", jax.jacfwd)]:
        hessian = jax.jit(jax.vmap(jax.jacfwd(inner(peers.forward, 1), 1), (None, 0)))
        np.testing.assert_allclose(hessian(*arguments), net.hessian(X), atol=1e-4)
        contenders[name] = lambda f=hessian: f(*arguments).block_until_ready()
    return race(contenders, rounds=3)


def derivatives(_: int) -> None:
    table = RatioTable("Derivatives")
    for dtype in ("float32", "float64"):
        with jax.enable_x64(dtype == "float64"):
            table.add(f"Adam, slopes by 2 inputs, {dtype}", race_slopes("Franke", dtype))
            table.add(f"Adam, slopes by 8 inputs, {dtype}", race_slopes("borehole", dtype))
            table.add(f"Adam, Poisson, {dtype}", race_equation(poisson(0), dtype))
            table.add(f"Adam, Burgers, {dtype}", race_equation(burgers(0), dtype))
            for inputs in (2, 8):
                table.add(f"`hessian`, {inputs} inputs, {dtype}", race_hessian(inputs, dtype))
    table.conclude()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (surrogates, iterations, equations, derivatives)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.seeds)
