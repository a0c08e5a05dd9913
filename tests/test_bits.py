"""Results that must be the same to the last bit."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import fastmlp as fm
from cases import DEVICE, DTYPES, STACKS, assert_same_bits, inputs_for, stack_network

cpu_only = pytest.mark.skipif(DEVICE != "cpu", reason="a property of the CPU back end")


@cpu_only
@pytest.mark.usefixtures("_restore_threads")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("layers", "batch_size"),
    [
        ([fm.Dense(128, "relu"), fm.Dropout(0.1), fm.Dense(128, "relu")], 256),
        ([fm.Dense(700, "relu"), fm.LayerNorm(), fm.Dense(500, "gelu"), fm.Dropout(0.1)], 193),
        ([fm.Dense(900, "relu"), fm.Dense(900, "relu")], 3),
        ([fm.Dense(1100, "relu"), fm.Dense(1100, "silu")], 70),
        ([fm.Dense(600), fm.BatchNorm(), fm.Activation("relu"), fm.Dense(1), fm.Dense(300)], 400),
        ([fm.Dense(16, "tanh")], "full"),
        ([fm.Dense(500), fm.BatchNorm(), fm.Dense(500, "relu")], "full"),
    ],
)
def test_any_thread_count(layers, batch_size, dtype):
    random = np.random.default_rng(0)
    rows = 5000 if batch_size == "full" else 3 * batch_size + 1
    X, y = random.standard_normal((rows, 54)), random.integers(7, size=rows)
    results = []
    for threads in (1, 2, 7):
        fm.set_num_threads(threads)
        net = fm.Network.from_layers(54, [*layers, fm.Dense(7, "softmax")], dtype=dtype, seed=0)
        history = net.fit(
            X, y, 2, batch_size, l2=1e-3, clip_norm=1.0 if batch_size == 193 else None
        )
        results.append((net, history.loss, net.loss(X, y), net.predict(X).tobytes()))
    for net, *figures in results[1:]:
        assert_same_bits(net, results[0][0])
        assert figures == list(results[0][1:])


@cpu_only
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sizes", [[33, 200, 170, 1], [5, 17, 3]], ids=str)
@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_a_prediction_does_not_depend_on_the_other_rows(sizes, output, dtype):
    net = fm.Network(
        [*sizes, 3] if output == "softmax" else sizes, output=output, dtype=dtype, seed=0
    )
    X = inputs_for(net, 60)
    together = net.predict(X)
    np.testing.assert_array_equal([net.predict(row) for row in X], together)
    for rows in range(2, 14):
        np.testing.assert_array_equal(net.predict(X[7 : 7 + rows]), together[7 : 7 + rows])


def through_a_file(net, folder):
    net.save(folder / "net.safetensors")
    return fm.load(folder / "net.safetensors", device=DEVICE)


@pytest.mark.parametrize(
    "carry",
    [
        lambda net, _: net,
        lambda net, _: copy.deepcopy(net),
        lambda net, _: pickle.loads(pickle.dumps(net)),
        through_a_file,
    ],
    ids=["itself", "deepcopy", "pickle", "file"],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"optimizer": fm.SGD(0.01, 0.9)}, {"optimizer": fm.AdamW(), "averaging": 0.9}],
    ids=str,
)
@pytest.mark.parametrize("name", STACKS)
def test_three_epochs_and_then_two_are_five(name, options, carry, tmp_path):
    whole, parts = stack_network(name, "float32"), stack_network(name, "float32")
    X = inputs_for(whole, 100)
    expected = whole.fit(X, X[:, [0, 2]], 5, 32, **options).loss
    first = parts.fit(X, X[:, [0, 2]], 3, 32, **options).loss
    parts = carry(parts, tmp_path)
    assert first + parts.fit(X, X[:, [0, 2]], 2, 32, **options).loss == expected
    assert_same_bits(parts, whole)


@pytest.mark.parametrize("layout", ["csc", "coo", "lil"])
def test_any_sparse_format(layout):
    X = scipy.sparse.random(40, 300, 0.05, "csr", random_state=0)
    net = fm.Network([300, 9, 2], device=DEVICE, seed=0)
    np.testing.assert_array_equal(net.predict(X.asformat(layout)), net.predict(X))


@pytest.mark.parametrize("batch_size", [5, "full"])
def test_brief_epochs_that_run_together_equal_watched_ones(batch_size):
    X = np.random.default_rng(0).standard_normal((23, 3))
    layers = [fm.Dense(4, "tanh"), fm.Dropout(0.2), fm.Dense(1)]
    nets = [fm.Network.from_layers(3, layers, device=DEVICE, seed=0) for _ in range(2)]
    together, watched = (
        net.fit(X, X[:, 0], 9, batch_size, schedule=[fm.WarmUp(2), fm.Cosine()], callbacks=calls)
        for net, calls in zip(nets, [[], lambda *_: None], strict=True)
    )
    assert_same_bits(*nets)
    assert together.loss == watched.loss
    assert [net.epoch for net in nets] == [9, 9]


def test_epochs_before_a_failure_are_counted():
    calls = iter(range(4))

    def loss(prediction, y):
        if next(calls) == 3:
            raise KeyError("enough")
        return 1.0, prediction - y

    net = fm.Network([1, 1], device=DEVICE)
    with pytest.raises(KeyError):
        net.fit([[1.0]], [1.0], 9, loss=loss)
    assert net.epoch == 3
