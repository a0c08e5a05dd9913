"""Seeded random architectures and damaged files: a result or an exception, and never a crash."""

import contextlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import fastmlp as fm
from cases import DEVICE, assert_close, inputs_for, jitter
from oracle import Oracle

SMOOTH = ["linear", "tanh", "sigmoid", "gelu", "silu", "softplus", "sine"]
FILES = sorted((Path(__file__).with_name("files") / "version1").glob("*.safetensors"))


def random_layers(random, width, nesting=0):
    layers = []
    for _ in range(random.integers(1, 6)):
        activation = str(random.choice(SMOOTH))
        match random.integers(7 if nesting < 2 else 6):
            case 0 | 1:
                width = int(random.choice([1, 2, 16, 17, random.integers(1, 150)]))
                layers.append(fm.Dense(width, activation))
            case 2:
                layers.append(
                    fm.Activation("softmax" if width > 1 and random.random() < 0.3 else activation)
                )
            case 3:
                layers.append(fm.Dropout(0.2))
            case 4:
                layers.append(fm.LayerNorm(0.1))
            case 5:
                layers.append(fm.BatchNorm(0.1))
            case 6:
                layers.append(
                    fm.Residual([*random_layers(random, width, nesting + 1), fm.Dense(width)])
                )
    return layers


@pytest.mark.parametrize("seed", range(150))
def test_random_architectures(seed):
    random = np.random.default_rng(seed)
    inputs = int(random.integers(1, 20))
    layers = [fm.Embedding({inputs - 1: 5}, 2)] * (seed % 4 == 0)
    layers += random_layers(random, inputs + len(layers))
    net = jitter(fm.Network.from_layers(inputs, layers, dtype="float64", device=DEVICE, seed=seed))
    X = inputs_for(net, random.integers(1, 90))
    y, oracle = random.random((len(X), net.n_outputs)), Oracle(net)
    assert_close(net.predict(X), oracle.predict(X), "float64", floor=1)
    assert_close(net.jacobian(X), oracle.jacobian(X), "float64", floor=1)
    gradients = net.gradients(X, y, "mse").parameters
    for key, expected in oracle.gradients(X, y, fm.SquaredError())[1].items():
        assert_close(gradients[key], expected, "float64", floor=1)

    # With dropout and batch statistics, the gradient is still that of the reported loss.
    step = net.gradients(X, y, "mse", training=True)
    for key, tensor in net.parameters.items():
        if not key.endswith(("mean", "variance")):
            start, direction, ends = tensor.copy(), random.standard_normal(tensor.shape), []
            for h in (1e-6, -1e-6, 0):
                tensor[...] = start + h * direction
                ends.append(net.gradients(X, y, "mse", training=True).loss)
            slope = (step.parameters[key] * direction).sum()
            assert (ends[0] - ends[1]) / 2e-6 == pytest.approx(slope, 1e-4, 1e-7 * (1 + step.loss))

    net.fit(X, y, 2, 20, loss="mse")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(net)).predict(X), net.predict(X))


def leaves(value, trail=()):
    yield trail
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else []
    )
    for key, child in children:
        yield from leaves(child, (*trail, key))


def load_and_use(path):
    """Whether the file opened."""
    try:
        model = fm.load(path)
    except ValueError:
        return False
    with contextlib.suppress(ValueError), np.errstate(all="ignore"):
        if isinstance(model, fm.Network):
            model.predict(np.zeros((2, 5)))
            model.fit(np.zeros((2, 5)), np.zeros((2, 2)), 1)
        else:
            model.predict([[1.0, "red", "2020-01-01"]] * 2)
    return True


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("source", FILES, ids=lambda path: path.stem)
def test_damaged_files(source, tmp_path):
    random, content, path = np.random.default_rng(0), source.read_bytes(), tmp_path / "damaged"
    opened = []
    for _ in range(100):
        damaged = bytearray(content)
        for position in random.integers(len(content), size=random.integers(1, 4)):
            damaged[position] = random.integers(256)
        path.write_bytes(damaged)
        opened.append(load_and_use(path))

    with safetensors.safe_open(source, "numpy") as file:
        text = file.metadata()["fastmlp"]
    tensors, trails = safetensors.numpy.load(content), list(leaves(json.loads(text)))[1:]
    nonsense = [None, -1, 0, 3, 2**31, 2**70, 1e308, float("nan"), "", "x", [], {}, [[1]], True]
    for _ in range(300):
        place = description = json.loads(text)
        *trail, last = trails[random.integers(len(trails))]
        for key in trail:
            place = place[key]
        place[last] = nonsense[random.integers(len(nonsense))]
        safetensors.numpy.save_file(tensors, path, {"fastmlp": json.dumps(description)})
        opened.append(load_and_use(path))
    assert 0 < sum(opened) < len(opened)
