"""The same fits in JAX, PyTorch and NumPy, in float64 and on data that is scaled beforehand."""

import math
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.linalg
import torch
from jax.flatten_util import ravel_pytree
from science_problems import Array, Problem

jax.config.update("jax_enable_x64", True)

HISTORY = 50  # of L-BFGS on a surrogate, for all; on an equation, optax's own 10
RATE = 0.01  # of Adam at the start of its cosine


def first_weights(sizes: list[int], seed: int) -> list[tuple[Array, Array]]:
    """Glorot's, as fastmlp draws them."""
    random = np.random.default_rng(seed)
    return [
        (random.uniform(-1, 1, (a, b)) * math.sqrt(6 / (a + b)), np.zeros(b))
        for a, b in pairwise(sizes)
    ]


class Scaled:
    """A problem's data at unit size, and the way back."""

    def __init__(self, problem: Problem) -> None:
        rows = problem.X if problem.points is None else np.vstack([problem.X, problem.points])
        self.x_mean, self.x_scale = rows.mean(axis=0), rows.std(axis=0)
        self.y_mean, self.y_scale = problem.y.mean(), problem.y.std() or 1.0
        self.X, self.test = ((x - self.x_mean) / self.x_scale for x in (problem.X, problem.test))
        self.y, self.problem = (problem.y - self.y_mean) / self.y_scale, problem

    def error(self, outputs: Any) -> float:
        return self.problem.error(np.asarray(outputs) * self.y_scale + self.y_mean)


# JAX


def forward(weights: Any, x: Any) -> Any:
    for w, b in weights[:-1]:
        x = jnp.tanh(x @ w + b)
    return x @ weights[-1][0] + weights[-1][1]


def jets(network: Callable[[Any], Any], x: Any) -> tuple[Any, Any, Any]:
    """u, du and the diagonal of d2u, in forward mode. What a residual leaves unread is pruned."""
    firsts, seconds = {}, {}
    for i, unit in enumerate(np.eye(x.shape[1])):
        along = jnp.broadcast_to(unit, x.shape)
        (u, du), (_, d2u) = jax.jvp(lambda x, v=along: jax.jvp(network, (x,), (v,)), (x,), (along,))
        firsts[0, i], seconds[0, i, i] = du[:, 0], d2u[:, 0]
    return u, _Columns(firsts), _Columns(seconds)


class _Columns:
    def __init__(self, columns: dict[Any, Any]) -> None:
        self._columns = columns

    def __getitem__(self, index: tuple[Any, ...]) -> Any:
        return self._columns[index[1:]]


def jax_loss(data: Scaled, weights: Any, X: Any, y: Any, points: Any) -> Any:
    loss = jnp.mean((forward(weights, X)[:, 0] - y) ** 2)
    if points is None:
        return loss

    def network(x: Any) -> Any:
        return forward(weights, (x - data.x_mean) / data.x_scale) * data.y_scale + data.y_mean

    residuals = data.problem.residual(points, *jets(network, points), jnp)
    return loss + jnp.mean(residuals**2) / data.y_scale**2


def adam_steps(loss: Callable[..., Any], optimizer: Any) -> Callable[..., Any]:
    def step(carry: Any, batch: Any) -> tuple[Any, None]:
        weights, state = carry
        updates, state = optimizer.update(jax.grad(loss)(weights, batch), state)
        return (optax.apply_updates(weights, updates), state), None

    return lambda weights, batches: jax.lax.scan(step, (weights, optimizer.init(weights)), batches)[
        0
    ][0]


def _timed_jax(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Compiling does not count."""
    compiled = jax.jit(function).lower(*arguments).compile()
    start = time.perf_counter()
    return jax.block_until_ready(compiled(*arguments)), time.perf_counter() - start


def _jax_lbfgs(
    loss: Callable[[Any], Any], weights: Any, history: int, steps: int, seconds: float
) -> tuple[Any, float]:
    """A hundred iterations to a call, on one flat vector, until either limit."""
    flat, unravel = ravel_pytree(weights)
    optimizer = optax.lbfgs(memory_size=history)

    def value(flat: Any) -> Any:
        return loss(unravel(flat))

    def step(carry: Any, _: None) -> tuple[Any, None]:
        flat, state = carry
        now, gradient = optax.value_and_grad_from_state(value)(flat, state=state)
        move, state = optimizer.update(
            gradient, state, flat, value=now, grad=gradient, value_fn=value
        )
        return (flat + move, state), None

    carry = jax.tree.map(lambda a: jnp.asarray(np.asarray(a)), (flat, optimizer.init(flat)))
    run = jax.jit(lambda carry: jax.lax.scan(step, carry, length=100)[0])
    run(run(carry))[0].block_until_ready()
    start = time.perf_counter()
    for _ in range(steps // 100):
        carry = jax.block_until_ready(run(carry))
        if time.perf_counter() - start > seconds:
            break
    return unravel(carry[0]), time.perf_counter() - start


def jax_lbfgs(problem: Problem, seed: int, seconds: float) -> float:
    data = Scaled(problem)
    loss = partial(jax_loss, data, X=data.X, y=data.y, points=None)
    weights = _jax_lbfgs(loss, first_weights(problem.sizes, seed), HISTORY, 10**9, seconds)[0]
    return data.error(forward(weights, data.test))


def jax_adam(problem: Problem, seed: int, seconds: float, batch_size: int = 64) -> float:
    data, weights = Scaled(problem), first_weights(problem.sizes, seed)

    def loss(weights: Any, rows: Any) -> Any:
        return jax_loss(data, weights, jnp.asarray(data.X)[rows], jnp.asarray(data.y)[rows], None)

    def train(epochs: int) -> tuple[Any, float]:
        order = np.random.default_rng(seed).permuted(
            np.tile(range(len(data.y)), (epochs, 1)), axis=1
        )
        batches = order.reshape(-1, batch_size)
        optimizer = optax.adam(optax.cosine_decay_schedule(RATE, len(batches)))
        return _timed_jax(adam_steps(loss, optimizer), weights, batches)

    return data.error(forward(train(int(100 * seconds / train(100)[1]))[0], data.test))


def jax_equation(problem: Problem, seed: int, steps: int) -> tuple[float, float]:
    """The error and the seconds after that many steps of Adam, and as many of L-BFGS."""
    data = Scaled(problem)
    loss = partial(jax_loss, data, X=data.X, y=data.y, points=problem.points)
    optimizer = optax.adam(optax.cosine_decay_schedule(RATE, steps))
    train = adam_steps(lambda weights, _: loss(weights), optimizer)
    weights, first = _timed_jax(train, first_weights(problem.sizes, seed), np.arange(steps))
    weights, second = _jax_lbfgs(loss, weights, 10, steps, math.inf)
    return data.error(forward(weights, data.test)), first + second


# PyTorch


def _torch_network(sizes: list[int], seed: int) -> torch.nn.Sequential:
    layers: list[torch.nn.Module] = []
    for w, b in first_weights(sizes, seed):
        layer = torch.nn.Linear(*w.shape, dtype=torch.float64)
        layer.load_state_dict({"weight": torch.tensor(w.T), "bias": torch.tensor(b)})
        layers += [layer, torch.nn.Tanh()]
    return torch.nn.Sequential(*layers[:-1])


def torch_fit(method: str, problem: Problem, seed: int, seconds: float) -> float:
    data, network = Scaled(problem), _torch_network(problem.sizes, seed)
    X, y = torch.tensor(data.X), torch.tensor(data.y)[:, None]
    optimizer: Any = torch.optim.Adam(network.parameters(), RATE, fused=True)
    if method == "L-BFGS":
        optimizer = torch.optim.LBFGS(
            network.parameters(), 1, 50, None, 0, 0, HISTORY, "strong_wolfe"
        )

    def closure() -> Any:
        rows: Any = slice(None) if method == "L-BFGS" else torch.randint(len(X), (256,))
        optimizer.zero_grad()
        loss: Any = torch.nn.functional.mse_loss(network(X[rows]), y[rows])
        loss.backward()
        return loss

    start = time.perf_counter()
    while (done := (time.perf_counter() - start) / seconds) < 1:
        if method == "Adam":
            optimizer.param_groups[0]["lr"] = RATE * (1 + math.cos(math.pi * done)) / 2
        optimizer.step(closure)
    return data.error(network(torch.tensor(data.test)).detach())


# One iteration of Levenberg–Marquardt with geodesic acceleration, whose first step is accepted


def numpy_iteration(problem: Problem) -> Callable[[], object]:
    data, weights = Scaled(problem), first_weights(problem.sizes, 0)
    ends = np.cumsum([part.size for pair in weights for part in pair])
    J = np.empty((ends[-1], len(data.y)))  # transposed, so that NumPy's inner loops are long

    def layers(step: Array) -> list[Array]:
        values, moves = [data.X.T], np.split(step, ends[:-1])
        for i, (w, b) in enumerate(weights):
            z = (w + moves[2 * i].reshape(w.shape)).T @ values[-1] + (b + moves[2 * i + 1])[:, None]
            values.append(np.tanh(z) if i + 1 < len(weights) else z[0] - data.y)
        return values

    def iterate() -> Array:
        *values, r = layers(np.zeros(len(J)))
        delta, blocks = np.ones((1, len(r))), np.split(J, ends[:-1])
        for i in reversed(range(len(weights))):
            np.multiply(values[i][:, None], delta, out=blocks[2 * i].reshape(-1, *delta.shape))
            blocks[2 * i + 1][:] = delta
            delta = weights[i][0] @ delta * (1 - values[i] ** 2) if i else delta
        gram = scipy.linalg.blas.dsyrk(1, J.T, trans=1)
        gram.flat[:: len(J) + 1] += len(r)
        factor = scipy.linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
        v = -scipy.linalg.cho_solve(factor, J @ r, check_finite=False)
        bend = J @ (layers(v)[-1] - r - v @ J)
        return layers(v - scipy.linalg.cho_solve(factor, bend, check_finite=False))[-1]

    return iterate


def jax_iteration(problem: Problem) -> Callable[[], object]:
    data = Scaled(problem)
    start, unravel = ravel_pytree(first_weights(problem.sizes, 0))

    def residual(flat: Any, x: Any, y: Any) -> Any:
        return forward(unravel(flat), x)[..., 0] - y

    @jax.jit
    def iterate(flat: Any, X: Any, y: Any) -> Any:
        r, J = jax.vmap(jax.value_and_grad(residual), (None, 0, 0))(flat, X, y)
        factor = jax.scipy.linalg.cho_factor(J.T @ J + len(r) * jnp.eye(len(flat)))
        v = -jax.scipy.linalg.cho_solve(factor, r @ J)
        bend = (residual(flat + v, X, y) - r - J @ v) @ J
        return residual(flat + v - jax.scipy.linalg.cho_solve(factor, bend), X, y)

    return lambda: iterate(start, data.X, data.y).block_until_ready()
