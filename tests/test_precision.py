"""Products at bfloat16 and int8: against the oracle, and to the last bit. Each ISA runs these."""

import numpy as np
import pytest

import fastmlp as fm
from cases import assert_close, assert_same_bits, inputs_for, jitter
from oracle import Oracle
from rounded_oracle import (
    HAS_BFLOAT16,
    PRECISIONS,
    WIDE_STACKS,
    Bfloat16Oracle,
    Int8Oracle,
    SavedPredictor,
    assert_rounded_like,
    wide_network,
)

ORACLES = {"float32": Oracle, "bfloat16": Bfloat16Oracle, "int8": Int8Oracle}


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", WIDE_STACKS)
def test_a_predictor_of_each_layer(name, precision, tmp_path):
    net = wide_network(name)
    fast, X = (
        fm.Predictor(net, precision, calibration=inputs_for(net, 300)),
        inputs_for(net, 400, 1),
    )
    exact = Oracle(net).predict(X)
    rounded = ORACLES[precision](SavedPredictor(fast, tmp_path / "file")).predict(X)
    assert_rounded_like(fast.predict(X), rounded, exact)
    most = {"float32": 1e-6, "bfloat16": 0.01, "int8": 0.03}[precision]
    assert np.linalg.norm(rounded - exact) <= most * np.linalg.norm(exact)


@pytest.mark.parametrize("inputs", [15, 16, 17, 18, 31, 32, 33, 130, 515, 1027, 2051])
def test_one_bfloat16_layer_of_any_shape(inputs):
    for units in (15, 16, 17, 33, 49, 65, 150):
        net = jitter(fm.Network([inputs, units], precision="bfloat16", seed=0))
        oracle, X, fast = Bfloat16Oracle(net), inputs_for(net, 70), fm.Predictor(net)
        v = np.random.default_rng(0).standard_normal((70, units)).astype(np.float32)
        out, back = oracle._forward(X)
        for rows in (1, 2, 7, 13, 70):
            assert_close(net.predict(X[:rows]), out[:rows], "float32")
            assert_close(net.vjp(X[:rows], v[:rows]), back(v)[:rows], "float32")
            np.testing.assert_array_equal(fast.predict(X[:rows]), net.predict(X[:rows]))


@pytest.mark.parametrize("name", ["dense", "layer_norm", "embedding"])
@pytest.mark.parametrize("rows", [1, 2, 45, 601])
def test_bfloat16_gradients(name, rows):
    net = wide_network(name, precision="bfloat16")
    X, y = inputs_for(net, rows), np.random.default_rng(1).random((rows, net.n_outputs))
    actual = net.gradients(X, y, fm.SquaredError()).parameters
    rounded, exact = (
        o(net).gradients(X, y, fm.SquaredError())[1] for o in (Bfloat16Oracle, Oracle)
    )
    flat = [np.concatenate([g[key].ravel() for key in exact]) for g in (actual, rounded, exact)]
    assert_rounded_like(*flat)


def test_bfloat16_is_float32_just_where_build_info_says_so():
    nets = [wide_network("dense", precision=precision) for precision in ("float32", "bfloat16")]
    X = inputs_for(nets[0], 50)
    assert np.array_equal(nets[0].predict(X), nets[1].predict(X)) != HAS_BFLOAT16


@pytest.mark.parametrize("inputs", [16, 37, 2100])
@pytest.mark.parametrize("factor", [2, -50, 1e6, 1e30])
def test_int8_neither_wraps_nor_clips_beyond_its_ranges(inputs, factor):
    net = jitter(fm.Network([inputs, 40, 20], "leaky_relu", seed=0))
    X = np.abs(inputs_for(net, 200))
    X[:, 3] = 0  # a column that calibration learns nothing about
    fast = fm.Predictor(net, "int8", calibration=X)
    far = X[:30] * np.float32(factor)
    one_cell = X[:inputs].copy()[:30]
    one_cell[np.arange(len(one_cell)), np.arange(len(one_cell))] = factor
    for rows in (far, one_cell):
        expected = Oracle(net).predict(rows)
        errors = np.linalg.norm(fast.predict(rows) - expected, axis=1)
        assert np.all(errors < 0.05 * np.linalg.norm(expected, axis=1))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("sizes", [[16, 30, 2], [20, 64, 2], [70, 20, 2]])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_cells_that_are_not_finite_are_named(precision, sizes, bad):
    net = fm.Network(sizes, seed=0)
    net.weights[0][-1] = 0
    X = inputs_for(net, 3000)
    fast = fm.Predictor(net, precision, calibration=X[:100])
    for row, column in [(0, 0), (1500, sizes[0] - 1), (2999, 5)]:
        spoiled = X.copy()
        spoiled[row, column] = bad
        with pytest.raises(ValueError, match=f"X must hold finite .* row {row}, column {column}$"):
            fast.predict(spoiled)
    wider = np.full((3000, sizes[0] + 3), bad, np.float32)  # what lies between rows must not count
    wider[:, : sizes[0]] = X
    np.testing.assert_array_equal(fast.predict(wider[:, : sizes[0]]), fast.predict(X))


@pytest.mark.usefixtures("_restore_threads")
@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_predictor_gives_the_same_bits_however_its_rows_are_cut(precision):
    net = jitter(fm.Network([300, 1100, 210, 20], seed=0))
    X = inputs_for(net, 330)
    fast = fm.Predictor(net, precision, calibration=X)
    X[::7] *= 4
    is_rounded = precision == "int8" or (precision == "bfloat16" and HAS_BFLOAT16)
    for rows in (slice(None), slice(3, 43), slice(7, 8), slice(1, 6)):
        fm.set_num_threads(1)
        # BLAS may take a float32 product, and its rounding depends on the other rows.
        expected = fast.predict(X)[rows] if is_rounded else fast.predict(X[rows])
        for threads in (1, 2, 5):
            fm.set_num_threads(threads)
            np.testing.assert_array_equal(fast.predict(X[rows]), expected)


@pytest.mark.usefixtures("_restore_threads")
@pytest.mark.parametrize(
    ("sizes", "batch_size"), [([40, 64, 64, 3], 256), ([90, 500, 400, 17], 99), ([30, 700, 700], 3)]
)
def test_bfloat16_trains_to_the_same_bits_on_any_thread_count(sizes, batch_size):
    nets = [fm.Network(sizes, precision="bfloat16", seed=0) for _ in range(3)]
    X = inputs_for(nets[0], 2 * batch_size + 1)
    for net, threads in zip(nets, (1, 2, 5), strict=True):
        fm.set_num_threads(threads)
        net.fit(X, np.tile(X[:, :1], sizes[-1]), 1, batch_size)
        assert_same_bits(net, nets[0])
