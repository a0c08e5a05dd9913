"""With `standardize=True`, the data's units make no difference, and everything is given in them."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import fastmlp as fm
from cases import DEVICE, DTYPES, assert_close, assert_same_bits, snapshot
from oracle import Oracle

X_SCALES, X_MEANS = np.array([1e-7, 3e4, 600.0]), np.array([2e-7, -1e5, 1.7e9])
Y_SCALES, Y_MEANS = np.array([5e4, 1e-6]), np.array([3e5, 0])


def problem(rows=200):
    X = np.random.default_rng(0).standard_normal((rows, 3))
    return X, np.column_stack([np.sin(X[:, 0]) + X[:, 2], X[:, 1] * X[:, 2]])


def in_units(rows=200):
    X, y = problem(rows)
    return X * X_SCALES + X_MEANS, y * Y_SCALES + Y_MEANS


def network(outputs=2, dtype="float64", **options):
    return fm.Network(
        [3, 12, outputs], "tanh", standardize=True, dtype=dtype, device=DEVICE, seed=0, **options
    )


@pytest.mark.parametrize(
    ("outputs", "options"),
    [
        (2, {"optimizer": fm.SGD(0.05, 0.9), "l2": 0.01, "clip_norm": 0.5, "averaging": 0.9}),
        (2, {"optimizer": fm.Adam(0.01), "loss": "absolute_error", "validation": 0.2}),
        (2, {"optimizer": fm.LBFGS(), "l2": 1e-3}),
        (4, {"optimizer": fm.SGD(0.05), "loss": fm.Quantile([0.2, 0.7])}),
    ],
)
def test_units_change_nothing(outputs, options):
    (X, y), (big_X, big_y) = problem(), in_units()
    plain, physical = network(outputs), network(outputs)
    plain.fit(X, y, 8, **options)
    physical.fit(big_X, big_y, 8, **options)
    restored = (physical.predict(big_X) - Y_MEANS.repeat(outputs // 2)) / Y_SCALES.repeat(
        outputs // 2
    )
    np.testing.assert_allclose(restored, plain.predict(X), atol=1e-6)


def test_a_gaussian_outputs_variance_is_in_the_targets_units():
    (X, y), (big_X, big_y) = problem(), in_units()
    plain, physical = network(4), network(4)
    plain.fit(X, y, 5, optimizer=fm.SGD(0.05), loss="gaussian")
    physical.fit(big_X, big_y, 5, optimizer=fm.SGD(0.05), loss="gaussian")
    shifts = physical.predict(big_X)[:, 2:] - plain.predict(X)[:, 2:]
    np.testing.assert_allclose(shifts - 2 * np.log(Y_SCALES), 0, atol=1e-6)


@pytest.mark.parametrize("loss", [fm.SquaredError(), fm.Huber(2e4), fm.AbsoluteError()])
def test_all_figures_are_in_the_callers_units(loss):
    (X, y), net = in_units(), network()
    searched = net.fit(X, y, 3, optimizer=fm.LBFGS(), loss=loss, validation=(X, y))
    oracle = Oracle(net)
    value, gradients = oracle.gradients(X, y, loss)
    stepped = net.fit(X, y, 1, optimizer=fm.SGD(0))
    ours = net.gradients(X, y)
    reported = [
        searched.loss[-1],
        searched.val_loss[-1],
        stepped.loss[0],
        net.loss(X, y),
        ours.loss,
    ]
    assert reported == pytest.approx([value] * 5, rel=1e-9)
    for key, gradient in gradients.items():
        assert_close(ours.parameters[key], gradient, "float64")
    assert_close(net.predict(X), oracle.predict(X), "float64")
    np.testing.assert_allclose(net.jacobian(X), oracle.jacobian(X), rtol=1e-9)
    np.testing.assert_allclose(net.jvp(X, [0, 1, 0]), oracle.jacobian(X)[:, :, 1], rtol=1e-9)
    assert net.diagnose(X, y).findings == []


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_float32_takes_targets_whose_squares_it_cannot_hold(scale):
    (X, y), net = problem(), network(1, "float32")
    history = net.fit(X * scale, y[:, 0] * scale, 150, optimizer=fm.Adam(0.02))
    assert 0 < history.loss[-1] < 0.02 * scale**2


def test_scales_come_from_the_weighted_training_rows_of_the_first_fit_alone():
    (X, y), net = in_units(), network()
    X[:, 1], weights = 1e6, np.arange(200) % 3
    X[0] = y[0, 0] = 1e30
    net.fit(X, y, 0, sample_weight=weights, validation=(X + 1, y))
    net.fit(2 * X[1:], 2 * y[1:], 1)
    rows, tensors = np.repeat(np.arange(200), weights), net.parameters
    np.testing.assert_allclose(tensors["layers.0.mean"], X[rows].mean(axis=0))
    np.testing.assert_allclose(tensors["layers.0.scale"], np.add(X[rows].std(0), [0, 1e6, 0]))
    np.testing.assert_allclose(tensors["layers.3.scale"], y[rows].std(axis=0))


def test_chunks_give_the_scales_of_all_rows_or_of_the_first_chunk():
    X, y = in_units()
    chunks = [(X[:50], y[:50]), (X[50:], y[50:])]
    for source, rows in [(chunks, 200), (lambda: iter(chunks), 200), (iter(chunks), 50)]:
        net = network()
        (loss,) = net.fit(source, epochs=1, optimizer=fm.SGD(0)).loss
        np.testing.assert_allclose(net.parameters["layers.0.scale"], X[:rows].std(axis=0))
        assert loss == pytest.approx(net.loss(X, y))


def test_a_refused_fit_learns_no_scales():
    (X, y), net = in_units(), network()
    before = snapshot(net)
    with pytest.raises(ValueError, match="batch_size"):
        net.fit(X, y, batch_size=0)
    with pytest.raises(TypeError, match="needs a dense X"):
        net.fit(scipy.sparse.csr_matrix(X), y)
    with pytest.raises(ValueError, match="weight is not zero"):
        net.fit(X, y, sample_weight=np.zeros(200))
    with pytest.raises(ValueError, match="layer 0 is Standardize"):
        net.freeze(0)
    assert_same_bits(net, before)


@pytest.mark.parametrize("dtype", DTYPES)
def test_copies_slices_files_and_exports_keep_the_scales(dtype, tmp_path):
    (X, y), net = in_units(), network(dtype=dtype)
    X = X.astype(dtype)
    net.fit(X, y, 3)
    expected = net.predict(X)
    net.save(tmp_path / "net.safetensors")
    twins = [fm.load(tmp_path / "net.safetensors").to(DEVICE), pickle.loads(pickle.dumps(net))]
    results = [twin.predict(X) for twin in (*twins, fm.Predictor(net))]
    results.append(net[2:].predict(net.features(X)))
    net.to_onnx(tmp_path / "net.onnx")
    runtime = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "net.onnx")
    for result in [*results, runtime.run(None, {"X": X})[0]]:
        assert_close(result / Y_SCALES, expected / Y_SCALES, dtype)
    for model in (net, *twins):
        model.fit(X[:99], y[:99], 2)
    for twin in twins:
        assert_same_bits(twin, net)


def test_codes_pass_unscaled_and_classes_get_no_scale():
    X = in_units()[0]
    X[:, 0] = np.arange(200) % 4
    labels = (X[:, 0] == 1) | (X[:, 1] > -1e5)
    layers = [fm.Embedding({0: 4}, 2), fm.Dense(8, "tanh"), fm.Dense(2, "softmax")]
    net = fm.Network.from_layers(3, layers, standardize=True, device=DEVICE, seed=0)
    net.fit(X, labels, 200, optimizer=fm.Adam(0.03))
    assert np.mean(net.predict(X).argmax(axis=1) == labels) > 0.98
    np.testing.assert_allclose(net.parameters["layers.1.scale"], [1, 1, *X.std(axis=0)[1:]], 1e-6)
    assert net.layers[-1] == layers[-1]


@pytest.mark.parametrize(("output", "loss"), [("softplus", None), ("exp", "gamma")])
def test_a_positive_output_reaches_large_targets_and_stays_positive(output, loss):
    X, y = in_units()[0], 1e9 * np.exp(problem()[0][:, 0] / 2)
    net = network(1, output=output)
    net.fit(X, y, 200, optimizer=fm.LBFGS(), loss=loss)
    errors = net.predict(X)[:, 0] - y
    assert np.std(errors / (y if loss == "gamma" else y.std())) < 0.01  # as each loss weighs them
    assert net.predict(X - 1e3 * X_SCALES).min() > 0
