"""Each layer, loss and training option beside JAX, at a small size and a large one."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from harness import US, Contender, RatioTable, race, use_cores

import fastmlp as fm

# (inputs, width, batch, steps)
SIZES = [(11, 27, 48, 300), (150, 420, 300, 10)]
LEVELS = (0.1, 0.5, 0.9)

# For each loss: ours, the output activation, the outputs, and the cells' losses in JAX.
LOSSES: dict[str, tuple[Any, str, int, Callable[..., Any]]] = {
    "squared error": (None, "linear", 1, lambda z, y: (z - y) ** 2),
    "absolute error": ("absolute_error", "linear", 1, lambda z, y: abs(z - y)),
    "Huber": ("huber", "linear", 1, optax.huber_loss),
    "quantiles": (
        fm.Quantile(LEVELS),
        "linear",
        3,
        lambda z, y: jnp.maximum(jnp.array(LEVELS) * (y - z), (jnp.array(LEVELS) - 1) * (y - z)),
    ),
    "Poisson": ("poisson", "exp", 1, lambda z, y: jnp.exp(z) - y * z),
    "Gaussian": (
        "gaussian",
        "linear",
        2,
        lambda z, y: (z[:, 1:] + (z[:, :1] - y) ** 2 * jnp.exp(-z[:, 1:])) / 2,
    ),
    "label smoothing": (
        fm.CrossEntropy(0.1),
        "softmax",
        5,
        lambda z, y: optax.softmax_cross_entropy(z, 0.9 * jax.nn.one_hot(y[:, 0], 5) + 0.02)[
            :, None
        ],
    ),
}


def forward(layers: Sequence[Any], path: str, p: Any, x: Any, key: Any) -> Any:
    for i, layer in enumerate(layers):
        own = f"{path}.{i}"
        match layer:
            case fm.Dense(activation=name):
                x = x @ p[f"{own}.weight"] + p[f"{own}.bias"]
                special = {"sine": jnp.sin, "gelu": partial(jax.nn.gelu, approximate=False)}
                if name not in ("linear", "exp", "softmax"):
                    x = (special.get(name) or getattr(jax.nn, name))(x)
            case fm.Dropout(rate=rate):
                x = (
                    x
                    * jax.random.bernoulli(jax.random.fold_in(key, i), 1 - rate, x.shape)
                    / (1 - rate)
                )
            case fm.LayerNorm() | fm.BatchNorm():
                x = jax.nn.standardize(x, int(isinstance(layer, fm.LayerNorm)))
                x = x * p[f"{own}.scale"] + p[f"{own}.shift"]
            case fm.Residual():
                x = x + forward(layer.layers, own, p, x, key)
            case fm.Embedding():
                looked_up = [p[f"{own}.table{c}"][x[:, c].astype(int)] for c, _ in layer.categories]
                x = jnp.hstack([*looked_up, x[:, len(looked_up) :]])
    return x


def compare(
    size: tuple[int, ...], hidden: list[Any], loss: str = "squared error", **options: Any
) -> dict[str, float]:
    inputs, _, batch, steps = size
    ours, output, outputs, cell_losses = LOSSES[loss]
    net = fm.Network.from_layers(inputs, [*hidden, fm.Dense(outputs, output)], seed=0)
    random = np.random.default_rng(0)
    X = random.standard_normal((batch * steps, inputs), np.float32)
    if isinstance(hidden[0], fm.Embedding):
        X[:, :4] = random.integers(500, size=(len(X), 4))
    y = np.digitize(X[:, 4:5], [-1, 0, 0.5, 1]).astype(np.float32)
    weights = random.random(len(X), np.float32) if options.pop("weighted", False) else None
    start = {key: tensor.copy() for key, tensor in net.parameters.items()}

    rate = optax.cosine_decay_schedule(1e-3, steps) if "schedule" in options else 1e-3
    clipping = [optax.clip_by_global_norm(options["clip_norm"])] if "clip_norm" in options else []
    optimizer = optax.chain(*clipping, optax.adam(rate))

    def objective(p: Any, rows: Any, key: Any, data: Any) -> Any:
        cells = cell_losses(forward(net.layers, "layers", p, data[0][rows], key), data[1][rows])
        value = (cells if weights is None else data[2][rows, None] * cells).mean()
        penalised = [v for name, v in p.items() if "l2" in options and name.endswith("weight")]
        return value + sum(options["l2"] / 2 * (v**2).sum() for v in penalised)

    @partial(jax.jit, donate_argnums=0)
    def epoch(carry: Any, batches: Any, data: Any) -> Any:
        def step(carry: Any, rows_and_key: Any) -> Any:
            p, moments, average = carry
            value, gradient = jax.value_and_grad(objective)(p, *rows_and_key, data)
            updates, moments = optimizer.update(gradient, moments)
            p = optax.apply_updates(p, updates)
            return (p, moments, average and optax.incremental_update(p, average, 0.01)), value

        return jax.lax.scan(step, carry, (batches, jax.random.split(jax.random.key(0), steps)))

    average = jax.tree.map(jnp.array, start) if "averaging" in options else None
    state, data = (
        [(jax.tree.map(jnp.array, start), optimizer.init(start), average)],
        jax.device_put((X, y, weights)),
    )

    def with_jax() -> None:
        state[0], losses = epoch(state[0], random.permutation(len(X)).reshape(steps, batch), data)
        losses.block_until_ready()

    def reset() -> None:
        for key, tensor in net.parameters.items():
            tensor[...] = start[key]

    fit = partial(net.fit, X, y, 1, batch, loss=ours, sample_weight=weights, **options)
    seconds = race({US: Contender(fit, reset), "JAX": with_jax}, rounds=3, least=3e-3)
    return {name: total / steps for name, total in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=1)
    use_cores(parser.parse_args().cores)
    table = RatioTable("Training step with each feature")
    for size in SIZES:
        width = size[1]
        dense = fm.Dense(width, "relu")
        layers = {
            **{
                name: [fm.Dense(width, name)] * 2
                for name in ("gelu", "silu", "elu", "softplus", "sine")
            },
            "dropout": [dense, fm.Dropout(0.2)] * 2,
            "layer norm": [dense, fm.LayerNorm()] * 2,
            "batch norm": [dense, fm.BatchNorm()] * 2,
            "residual": [dense, fm.Residual([dense, fm.Dense(width)])],
            "embedding": [fm.Embedding(dict.fromkeys(range(4), 500)), dense, dense],
        }
        options: dict[str, dict[str, Any]] = {
            **{name: {"loss": name} for name in LOSSES},
            "sample weights": {"weighted": True},
            "L2": {"l2": 1e-3},
            "clipping": {"clip_norm": 1.0},
            "averaging": {"averaging": 0.99},
            "cosine": {"schedule": fm.Cosine()},
        }
        for name, hidden in layers.items():
            table.add(f"{name}, width {width}", compare(size, hidden))
        for name, settings in options.items():
            table.add(f"{name}, width {width}", compare(size, [dense, dense], **settings))
    table.conclude()


if __name__ == "__main__":
    main()
