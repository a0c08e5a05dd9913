"""Networks, data and comparisons that several suites use."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import fastmlp as fm

DTYPES = ["float32", "float64"]
DEVICE = os.environ.get("FASTMLP_TEST_DEVICE", "cpu")

measures_costs = pytest.mark.skipif(
    DEVICE != "cpu" or "asan" in Path("/proc/self/maps").read_text(),
    reason="a sanitizer or a GPU driver takes memory and time of its own",
)

# (loss, output activation, outputs)
LOSSES = [
    (fm.SquaredError(), "linear", 1),
    (fm.SquaredError(), "linear", 3),
    (fm.SquaredError(), "sigmoid", 2),
    (fm.SquaredError(), "softmax", 4),
    (fm.SquaredError(), "relu", 19),
    (fm.AbsoluteError(), "tanh", 2),
    (fm.Huber(0.7), "linear", 17),
    (fm.Quantile([0.1, 0.5, 0.9]), "linear", 3),
    (fm.Quantile([0.2, 0.7]), "linear", 4),
    (fm.Quantile(0.3), "linear", 1),
    (fm.Poisson(), "exp", 1),
    (fm.Poisson(), "exp", 2),
    (fm.Gamma(), "exp", 1),
    (fm.Gamma(), "exp", 3),
    (fm.Tweedie(1.3), "exp", 2),
    (fm.Gaussian(), "linear", 2),
    (fm.Gaussian(), "linear", 6),
    (fm.BinaryCrossEntropy(), "sigmoid", 1),
    (fm.BinaryCrossEntropy(0.1), "sigmoid", 5),
    (fm.CrossEntropy(), "softmax", 2),
    (fm.CrossEntropy(0.1), "softmax", 35),
]

# Each takes five inputs and gives two outputs.
STACKS = {
    "dense": [fm.Dense(9, "tanh"), fm.Dense(2)],
    "activation": [
        fm.Activation("tanh"),
        fm.Dense(7, "elu"),
        fm.Activation("softmax"),
        fm.Dense(2),
    ],
    "dropout": [fm.Dropout(0.2), fm.Dense(19, "silu"), fm.Dropout(0.3), fm.Dense(2)],
    "layer_norm": [fm.Dense(21, "gelu"), fm.LayerNorm(), fm.Activation("relu"), fm.Dense(2)],
    "batch_norm": [fm.BatchNorm(), fm.Dense(37, "tanh"), fm.BatchNorm(1e-3, 0.3), fm.Dense(2)],
    "residual": [
        fm.Residual([fm.Dense(5, "tanh")]),
        fm.Dense(18, "relu"),
        fm.Residual(
            [fm.LayerNorm(), fm.Dense(7, "silu"), fm.Residual([fm.Dense(7)]), fm.Dense(18)]
        ),
        fm.Activation("sine"),
        fm.Dense(2),
    ],
    "embedding": [fm.Embedding({1: 4, 4: 300}, 3), fm.Dense(8, "softplus"), fm.Dense(2)],
    "one_column": [
        fm.Dense(1, "sigmoid"),
        fm.BatchNorm(),
        fm.Residual([fm.Dense(1, "tanh"), fm.LayerNorm()]),
        fm.Dense(2),
    ],
}


def jitter(network, seed=0):
    """Moves every parameter off its special starting value."""
    random = np.random.default_rng(seed)
    for key, tensor in network.parameters.items():
        if not key.endswith("weight"):
            tensor += random.uniform(-0.3, 0.3, tensor.shape)
    return network


def dense_network(sizes, activation="relu", output="linear", dtype="float64", seed=0):
    return jitter(fm.Network(sizes, activation, output, dtype=dtype, device=DEVICE, seed=seed))


def stack_network(name, dtype="float64"):
    return jitter(fm.Network.from_layers(5, STACKS[name], dtype=dtype, device=DEVICE, seed=1))


def inputs_for(network, rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, network.n_inputs))
    for column, count in getattr(network.layers[0], "categories", ()):
        X[:, column] = random.integers(count, size=rows)
    return X.astype(network.dtype)


def targets_for(loss, rows, outputs, seed=1):
    random = np.random.default_rng(seed)
    match loss:
        case fm.CrossEntropy():
            return random.integers(outputs, size=rows)
        case fm.BinaryCrossEntropy():
            return random.integers(2, size=(rows, outputs))
        case fm.Gamma():
            return random.gamma(2, size=(rows, outputs)).astype(np.float32)
        case fm.Poisson() | fm.Tweedie():
            return random.poisson(2, size=(rows, outputs))
    return random.standard_normal((rows, loss.target_widths(outputs)[0])).astype(np.float32)


def linear_problem(rows=200):
    X = np.random.default_rng(0).standard_normal((rows, 4))
    return X, X @ [1, 2, 0, -1]


def assert_close(actual, expected, dtype, epsilons=200, floor=0.0):
    """Within `epsilons` roundings of the largest expected value, or of `floor`."""
    scale = max(np.max(np.abs(expected), initial=0), floor)
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=epsilons * np.finfo(dtype).eps * scale
    )


def snapshot(network):
    return {key: tensor.copy() for key, tensor in network.parameters.items()}


def assert_same_bits(network, other):
    expected = other if isinstance(other, dict) else other.parameters
    assert network.parameters.keys() == expected.keys()
    for key, tensor in network.parameters.items():
        np.testing.assert_array_equal(tensor, expected[key], err_msg=key)


def run_python(code, *launcher, check=True, **environment):
    """Runs `code` in a new process, after importing numpy as np and fastmlp as fm."""
    program = "import numpy as np, fastmlp as fm\n" + textwrap.dedent(code)
    result = subprocess.run(
        [*launcher, sys.executable, "-c", program],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | environment,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def coverage(model, X, y, weights=None):
    """The fraction of y that a tabular regressor's 90% intervals hold."""
    low, high = model.predict_interval(X)
    return np.average((low <= y) & (y <= high), weights=weights)
