"""Each library training a workload with Adam, in the fastest way that it offers.

A trainer is a function that takes `steps` steps, shuffled or not, and one that predicts.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from workload import Array, Workload

import fastmlp as fm

jax.config.update("jax_enable_x64", True)
torch.set_flush_denormal(True)
warnings.simplefilter("ignore", ConvergenceWarning)

RATE = 1e-3
TORCH_ACTIVATIONS = {
    "relu": torch.nn.ReLU,
    "leaky_relu": torch.nn.LeakyReLU,
    "tanh": torch.nn.Tanh,
    "sigmoid": torch.nn.Sigmoid,
    "gelu": torch.nn.GELU,
    "silu": torch.nn.SiLU,
    "elu": torch.nn.ELU,
    "softplus": torch.nn.Softplus,
}
SKLEARN_ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "sigmoid": "logistic"}


class Trainer(NamedTuple):
    train: Callable[[bool], object]
    predict: Callable[[Array], Any]
    reset: Callable[[], object] = lambda: None


def with_fastmlp(work: Workload) -> Trainer:
    network, (X, y) = work.network(), work.data
    if work.device != "cpu":  # where the peers have theirs
        X, y = (torch.from_numpy(array).to(work.device) for array in (X, y))
    epochs, adam = work.steps if work.full_batch else 1, fm.Adam(RATE)

    # Training makes more of ReLU's outputs zero, which on a CPU would speed up only us.
    def reset() -> None:
        if work.device == "cpu":
            network.weights, network.biases = zip(*work.start, strict=True)

    return Trainer(
        lambda shuffle: network.fit(X, y, epochs, work.batch, adam, shuffle=shuffle, verbose=False),
        network.predict,
        reset,
    )


def sklearn_model(work: Workload) -> Any:
    """Fitted to the right shapes, and holding the starting weights."""
    model = (MLPClassifier if work.classifies else MLPRegressor)(
        hidden_layer_sizes=work.sizes[1:-1],
        activation=SKLEARN_ACTIVATIONS[work.activation],
        alpha=0,
        max_iter=1,
        warm_start=True,
        n_iter_no_change=np.inf,
    )
    outputs = work.sizes[-1]
    y = np.arange(outputs) if work.classifies else np.zeros((2, outputs)).squeeze()
    model.fit(work.inputs(len(y)), y)
    model.coefs_ = [w.copy() for w, _ in work.start]
    model.intercepts_ = [b.copy() for _, b in work.start]
    return model


def sklearn_can_run(work: Workload) -> bool:
    # For two classes it has one output, and it learns the classes from y.
    return work.activation in SKLEARN_ACTIVATIONS and not (work.classifies and work.sizes[-1] == 2)


def with_sklearn(work: Workload) -> Trainer:
    model, (X, y) = sklearn_model(work), work.data
    model.set_params(batch_size=work.batch, max_iter=work.steps if work.full_batch else 1)
    y = y.ravel() if work.sizes[-1] == 1 else y
    return Trainer(
        lambda shuffle: model.set_params(shuffle=shuffle and not work.full_batch).fit(X, y),
        model.predict_proba if work.classifies else model.predict,
    )


def torch_model(work: Workload) -> torch.nn.Sequential:
    modules: list[torch.nn.Module] = []
    for weight, bias in work.start:
        linear = torch.nn.Linear(*weight.shape)
        linear.weight.data, linear.bias.data = torch.tensor(weight.T.copy()), torch.tensor(bias)
        modules += [linear, TORCH_ACTIVATIONS[work.activation]()]
    return torch.nn.Sequential(*modules[:-1]).to(work.device)


def _as_cuda_graph(epoch: Callable[[], None], reset: Callable[[], None]) -> Callable[[], None]:
    with torch.cuda.stream(torch.cuda.Stream()):
        epoch()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        epoch()
    reset()
    return graph.replay


def with_torch(work: Workload, mode: str = "eager") -> Trainer:
    model = torch_model(work)
    X, y = (torch.from_numpy(array).to(work.device) for array in work.data)
    criterion = torch.nn.CrossEntropyLoss() if work.classifies else torch.nn.MSELoss()
    adam = torch.optim.Adam(model.parameters(), RATE, fused=True, capturable=mode == "graph")

    def loss(X: Any, y: Any) -> Any:
        return criterion(model(X), y)

    if work.precision == "bfloat16":
        loss = torch.autocast(work.device, torch.bfloat16, cache_enabled=mode != "graph")(loss)

    if mode == "compile":
        torch.compiler.reset()
        loss = torch.compile(loss, dynamic=False)

    def step(X: Any, y: Any) -> None:
        adam.zero_grad()
        loss(X, y).backward()
        adam.step()

    def start_over() -> None:
        model.load_state_dict(torch_model(work).state_dict())
        for state in adam.state.values():
            for tensor in state.values():
                tensor.zero_()

    batches = torch.from_numpy(work.batches(False)).to(work.device)

    def epoch() -> None:
        if work.full_batch:
            for _ in range(work.steps):
                step(X, y)
        else:
            for rows in batches:
                step(X.index_select(0, rows), y.index_select(0, rows))

    run = _as_cuda_graph(epoch, start_over) if mode == "graph" else epoch

    def train(shuffle: bool) -> None:
        if shuffle and not work.full_batch:
            torch.randperm(len(X), out=batches.view(-1))
        run()
        model[0].bias.cpu()  # waits for a GPU

    def predict(X: Array) -> Any:
        out = model(torch.from_numpy(X).to(work.device)).detach().cpu()
        return out.softmax(1) if work.classifies else out

    return Trainer(train, predict)


def jax_forward(work: Workload, parameters: Any, X: Any) -> Any:
    name = work.activation
    activate = partial(jax.nn.gelu, approximate=False) if name == "gelu" else getattr(jax.nn, name)

    def dot(X: Any, weight: Any) -> Any:
        if work.precision != "bfloat16":
            return jnp.dot(X, weight, precision="highest")
        rounded = X.astype(jnp.bfloat16), weight.astype(jnp.bfloat16)
        return jnp.dot(*rounded, preferred_element_type=jnp.float32)

    for weight, bias in parameters[:-1]:
        X = activate(dot(X, weight) + bias)
    return dot(X, parameters[-1][0]) + parameters[-1][1]


def jax_predict(work: Workload, parameters: Any, X: Any) -> Any:
    out = jax_forward(work, parameters, X)
    return jax.nn.softmax(out) if work.classifies else out


def with_jax(work: Workload, unroll: int = 1) -> Trainer:
    adam, (X, y) = optax.adam(RATE), map(jnp.asarray, work.data)
    parameters = jax.tree.map(jnp.array, work.start)
    state = [(parameters, adam.init(parameters))]

    def loss(parameters: Any, X: Any, y: Any) -> Any:
        out = jax_forward(work, parameters, X)
        if work.classifies:
            return optax.softmax_cross_entropy_with_integer_labels(out, y).mean()
        return jnp.mean((out - y) ** 2)

    @partial(jax.jit, donate_argnums=0)
    def epoch(carry: Any, X: Any, y: Any, batches: Any) -> Any:
        def step(carry: Any, rows: Any) -> Any:
            parameters, moments = carry
            batch = (X, y) if rows is None else (X[rows], y[rows])
            value, gradient = jax.value_and_grad(loss)(parameters, *batch)
            updates, moments = adam.update(gradient, moments)
            return (optax.apply_updates(parameters, updates), moments), value

        return jax.lax.scan(step, carry, batches, length=work.steps, unroll=unroll)

    # On a GPU, shuffling on the host would be a good part of the time, so JAX is let off.
    fixed = jnp.asarray(work.batches(True)) if work.device != "cpu" else None

    def train(shuffle: bool) -> None:
        batches = fixed if shuffle and fixed is not None else work.batches(shuffle)
        state[0], losses = epoch(state[0], X, y, None if work.full_batch else batches)
        losses.block_until_ready()

    return Trainer(train, lambda X: jax_predict(work, state[0][0], X))


def all_trainers(work: Workload, compiled: bool) -> dict[str, Trainer]:
    trainers = {"fastmlp": with_fastmlp(work), "JAX": with_jax(work), "PyTorch": with_torch(work)}
    if work.device == "cuda":
        return trainers | {
            "PyTorch graph": with_torch(work, "graph"),
            "JAX unrolled": with_jax(work, 8),
        }
    if compiled:
        trainers["torch.compile"] = with_torch(work, "compile")
    all_classes = not work.classifies or len(np.unique(work.data[1])) == work.sizes[-1]
    if sklearn_can_run(work) and all_classes:
        trainers["scikit-learn"] = with_sklearn(work)
    return trainers
