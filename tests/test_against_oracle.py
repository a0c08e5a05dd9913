"""The core's arithmetic. test_instruction_sets.py runs this file again on each instruction set."""

import numpy as np
import pytest
import scipy.sparse

import fastmlp as fm
from cases import (
    DEVICE,
    DTYPES,
    LOSSES,
    STACKS,
    assert_close,
    dense_network,
    inputs_for,
    stack_network,
    targets_for,
)
from oracle import ACTIVATIONS, Oracle

pytestmark = pytest.mark.parametrize("dtype", DTYPES)

OPTIMIZERS = [
    fm.SGD(0.05),
    fm.SGD(0.05, momentum=0.9, weight_decay=0.01),
    fm.SGD(0.05, momentum=0.8, nesterov=True),
    fm.Adam(0.01),
    fm.Adam(0.01, (0.8, 0.95), 1e-3, weight_decay=0.1),
    fm.AdamW(0.01, weight_decay=0.2),
]


def assert_agrees(net, X, y, loss, weights=None, training=False):
    oracle, dense = Oracle(net), X.toarray() if scipy.sparse.issparse(X) else X
    assert_close(net.predict(X), oracle.predict(dense), net.dtype, floor=1)
    value = oracle.gradients(dense, y, loss, weights)[0]
    assert_close(net.loss(X, y, loss, sample_weight=weights), value, net.dtype, floor=1)

    value, expected = oracle.gradients(dense, y, loss, weights, 0.01, training)
    actual = net.gradients(X, y, loss, sample_weight=weights, l2=0.01, training=training)
    assert_close(actual.loss, value, net.dtype, floor=1)
    largest = max(abs(gradient).max() for gradient in expected.values())
    for key, gradient in expected.items():
        assert_close(actual.parameters[key], gradient, net.dtype, floor=largest)


def assert_agrees_on_random_data(net, rows, loss=None, **options):
    loss = loss or fm.SquaredError()
    assert_agrees(
        net, inputs_for(net, rows), targets_for(loss, rows, net.n_outputs), loss, **options
    )


def assert_trains_alike(net, X, y, loss, optimizer, batch_size, weights=None, **options):
    oracle, dense = Oracle(net), X.toarray() if scipy.sparse.issparse(X) else X
    expected = [
        oracle.epoch(dense, y, loss, optimizer, batch_size, weights, **options) for _ in "12"
    ]
    history = net.fit(
        X, y, 2, batch_size, optimizer, loss=loss, sample_weight=weights, shuffle=False, **options
    )
    assert_close(history.loss, expected, net.dtype, floor=1)
    for key, tensor in net.parameters.items():
        assert_close(tensor, oracle.parameters[key], net.dtype, floor=1)


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "softmax"])
def test_activations(activation, dtype):
    assert_agrees_on_random_data(dense_network([1, 19, 3], activation, dtype=dtype), 21)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_accurate_over_their_range(name, dtype):
    z = np.concatenate([np.linspace(-30, 30, 4001), np.geomspace(1e-12, 1, 99), [0]]).astype(dtype)
    value, derivative = ACTIVATIONS[name]
    tolerance = 4 * np.finfo(dtype).eps
    for suffix, expected in [("", value), ("_derivative", derivative)]:
        actual = getattr(fm.activations, name + suffix)(z)
        assert actual.dtype == dtype
        # These slopes magnify the value's rounding: 1 - a² doubles it, and SiLU's has a factor z.
        slack = {"tanh_derivative": 2, "silu_derivative": 8}.get(name + suffix, 1)
        np.testing.assert_allclose(actual, expected(z.astype(float)), tolerance, slack * tolerance)


def test_the_exponential_keeps_its_precision_to_both_ends(dtype):
    limits = np.finfo(dtype)
    z = np.linspace(np.log(limits.tiny) + 1, np.log(limits.max) - 1, 20_001).astype(dtype)
    np.testing.assert_allclose(
        fm.activations.exp(z), np.exp(z.astype(np.longdouble)), 2 * limits.eps
    )
    assert fm.activations.exp(np.array([-limits.max, limits.max])).tolist() == [0, np.inf]


def test_tanh_keeps_its_precision_near_zero(dtype):
    z = np.geomspace(1e-30, 1, 500).astype(dtype)
    np.testing.assert_allclose(fm.activations.tanh(z), np.tanh(z), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("loss", "output", "outputs"), LOSSES, ids=str)
def test_losses(loss, output, outputs, weighted, dtype):
    net = dense_network([6, 11, outputs], "tanh", output, dtype)
    assert_agrees_on_random_data(net, 37, loss, weights=np.arange(37) % 3 if weighted else None)


@pytest.mark.parametrize("classes", range(2, 15))
def test_few_classes(classes, dtype):
    net = dense_network([6, classes], output="softmax", dtype=dtype)
    for rows in (1, 7, 16, 41):
        assert_agrees_on_random_data(net, rows, fm.CrossEntropy(0.1), weights=1 + np.arange(rows))


def test_cross_entropy_with_rows_of_probabilities(dtype):
    net = dense_network([6, 11, 19], "tanh", "softmax", dtype)
    y = np.random.default_rng(0).dirichlet(np.ones(19), 23)
    assert_agrees(net, inputs_for(net, 23), y, fm.CrossEntropy(0.2))


@pytest.mark.parametrize("width", range(1, 34))
def test_every_small_width_and_batch(width, dtype):
    net = dense_network(
        [width, 34 - width, width, width], "leaky_relu" if width % 2 else "relu", dtype=dtype
    )
    for rows in range(1, 14):
        assert_agrees_on_random_data(net, rows)


@pytest.mark.parametrize("seed", range(24))
def test_random_shapes(seed, dtype):
    random = np.random.default_rng(seed)
    sizes = np.exp(random.uniform(0, np.log(400), random.integers(2, 6))).astype(int)
    rows = int(np.exp(random.uniform(0, np.log(1500))))
    net = dense_network(sizes, ["relu", "tanh", "relu"][seed % 3], dtype=dtype, seed=seed)
    assert_agrees_on_random_data(net, rows)


@pytest.mark.parametrize(
    ("sizes", "rows"),
    [
        ([2100, 130, 1], 70),
        ([130, 2100, 70], 3),
        ([300, 512, 256, 3], 1100),
        ([3, 8, 2], 9000),
        ([203, 1], 2100),
        ([2500, 3, 1], 700),
        ([4, 333, 2], 50),
    ],
    ids=str,
)
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_shapes_that_take_several_blocks(sizes, rows, activation, dtype):
    assert_agrees_on_random_data(dense_network(sizes, activation, dtype=dtype), rows)


def test_inputs_that_are_mostly_zero(dtype):
    net = dense_network([333, 200, 150, 2], dtype=dtype)
    X = inputs_for(net, 300)
    X[abs(X) < 1.5] = X[5] = 0
    assert_agrees(net, X, targets_for(fm.SquaredError(), 300, 2), fm.SquaredError())


@pytest.mark.parametrize("rows", [1, 19, 300])
@pytest.mark.parametrize("name", STACKS)
def test_layers(name, rows, dtype):
    net = stack_network(name, dtype)
    assert_agrees_on_random_data(net, rows)
    if name != "dropout":
        assert_agrees_on_random_data(net, rows, training=True)


@pytest.mark.parametrize("activation", ["relu", "linear", "tanh"])
@pytest.mark.parametrize("width", [1, 21])
def test_dropout(activation, width, dtype):
    layers = [fm.Dense(width, activation), fm.Dropout(0.3)]
    net = fm.Network.from_layers(3, layers, dtype=dtype, device=DEVICE, seed=0)
    net.weights[0], net.biases[0] = net.weights[0] / 10, np.full(width, 2)
    X, y, seen = inputs_for(net, 900), targets_for(fm.SquaredError(), 900, width), []
    net.gradients(X, y, lambda p, _: seen.append(p) or (0.0, 0 * p), training=True)
    oracle = Oracle(net)
    oracle.masks["layers.1"] = seen[0] != 0
    assert np.mean(seen[0] == 0) == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / seen[0].size))

    value, expected = oracle.gradients(X, y, fm.SquaredError(), training=True)
    actual = net.gradients(X, y, training=True)
    assert_close(actual.loss, value, dtype)
    assert_close(actual.weights[0], expected["layers.0.weight"], dtype, floor=0.1)


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=str)
@pytest.mark.parametrize("options", [{}, {"l2": 0.05}, {"clip_norm": 0.5, "l2": 0.05}], ids=str)
def test_optimizers(optimizer, options, dtype):
    net, loss = dense_network([5, 18, 1, 3], "tanh", "softmax", dtype), fm.CrossEntropy()
    X, y = inputs_for(net, 50), targets_for(loss, 50, 3)
    assert_trains_alike(net, X, y, loss, optimizer, 16, np.linspace(0, 2, 50), **options)


@pytest.mark.parametrize(
    ("sizes", "batch_size"),
    [
        ([40, 100, 100, 3], 600),
        ([300, 400, 3], 70),
        ([131, 3], 600),
        ([131, 1, 3], 600),
        ([9, 600, 600, 3], 1100),
    ],
    ids=str,
)
def test_steps_that_are_shared_among_threads(sizes, batch_size, dtype):
    net, loss = dense_network(sizes, "tanh", dtype=dtype), fm.SquaredError()
    X, y = inputs_for(net, 1300), targets_for(loss, 1300, 3)
    assert_trains_alike(net, X, y, loss, fm.SGD(0.002, 0.5), batch_size, l2=0.01)


def test_a_long_step_that_takes_its_batch_whole(dtype):
    layers = [fm.Dense(600), fm.BatchNorm(), fm.Dense(600, "tanh"), fm.Dense(3)]
    net = fm.Network.from_layers(9, layers, dtype=dtype, device=DEVICE, seed=0)
    X, y = inputs_for(net, 3000), targets_for(fm.SquaredError(), 3000, 3)
    assert_trains_alike(net, X, y, fm.SquaredError(), fm.SGD(0.002, 0.5), 3000, l2=0.01)


@pytest.mark.parametrize("name", [name for name in STACKS if name != "dropout"])
def test_training_each_layer(name, dtype):
    net, loss = stack_network(name, dtype), fm.SquaredError()
    assert_trains_alike(
        net, inputs_for(net, 65), targets_for(loss, 65, 2), loss, fm.SGD(0.01, 0.5), 32
    )


@pytest.mark.parametrize("sizes", [[1, 5, 2], [900, 1], [3000, 37, 2]], ids=str)
def test_sparse_input(sizes, dtype):
    net, loss = dense_network(sizes, dtype=dtype), fm.SquaredError()
    X = scipy.sparse.random(150, sizes[0], max(0.004, 0.5 / sizes[0]), "csr", dtype, random_state=0)
    y = targets_for(loss, 150, sizes[-1])
    assert_agrees(net, X, y, loss)
    assert_trains_alike(net, X, y, loss, fm.SGD(0.05, 0.5), 64)


@pytest.mark.parametrize("outputs", [1, 2, 9])
@pytest.mark.parametrize("name", STACKS)
def test_jacobian(name, outputs, dtype):
    layers = [*STACKS[name], fm.Dense(outputs, "softmax" if outputs > 1 else "sigmoid")]
    net = fm.Network.from_layers(5, layers, dtype=dtype, device=DEVICE, seed=2)
    X = inputs_for(net, 70)
    expected = Oracle(net).jacobian(X)
    assert_close(net.jacobian(X), expected, dtype, floor=0.1)
    assert_close(net.jacobian(X[3]), expected[3], dtype, floor=0.1)
    u, v = targets_for(fm.SquaredError(), 70, outputs), targets_for(fm.SquaredError(), 70, 5)
    assert_close(net.vjp(X, u), np.einsum("ro,roi->ri", u, expected), dtype, floor=0.1)
    assert_close(net.jvp(X, v), np.einsum("roi,ri->ro", expected, v), dtype, floor=0.1)
    assert_close(net.jvp(X, v[0]), expected @ v[0], dtype, floor=0.1)


@pytest.mark.parametrize("outputs", [128, 129, 130, 833])
@pytest.mark.parametrize("output", ["linear", "relu", "tanh"])
def test_a_wide_last_layer_writes_just_its_own_cells(output, outputs, dtype):
    net = dense_network([5, 3, outputs], "tanh", output, dtype)
    X, room = inputs_for(net, 70), np.full((70, 2 * outputs + 5), 7, dtype)
    for columns in (slice(3, 3 + outputs), slice(0, 2 * outputs, 2)):
        assert_close(net.predict(X, room[::-1, columns]), Oracle(net).predict(X), dtype)
        room[:, columns] = 7
        assert np.all(room == 7)
