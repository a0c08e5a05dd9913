"""`Predictor`, and the `precision` of networks and estimators, as users meet them."""

import copy
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import load_breast_cancer, load_digits

import fastmlp as fm
from cases import STACKS, assert_close, assert_same_bits, inputs_for, stack_network
from fastmlp._io.files import reading, write
from fastmlp._io.state import State
from rounded_oracle import HAS_BFLOAT16, PRECISIONS, WIDE_STACKS, wide_network

FILES = Path(__file__).with_name("files") / "version2"


def predictor_of(name, precision):
    net = wide_network(name)
    X = inputs_for(net, 200)
    return fm.Predictor(net, precision, calibration=X), X


@pytest.mark.parametrize("name", STACKS)
def test_by_default_it_has_the_networks_precision(name):
    net = stack_network(name)
    fast, X = fm.Predictor(net), inputs_for(net, 50)
    assert (fast.precision, fast.dtype, fast.error) == ("float64", np.float64, None)
    assert_close(fast.predict(X), net.predict(X), "float64")
    single = fm.Predictor(net, "float32").predict(X)
    assert single.dtype == np.float32
    assert_close(single, net.predict(X), "float32")


def test_batch_norms_are_folded_and_dropout_is_gone():
    fast = fm.Predictor(wide_network("batch_norm"))
    assert fast.layers == (
        *(fm.Dense(37), fm.Activation("relu"), fm.Dense(20, "tanh"), fm.Dense(16, "elu")),
        fm.BatchNorm(),
    )
    assert repr(fast) == "<Predictor 19-37-20-16, float32>"


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_norm_that_centres_distant_columns_is_kept(precision):
    X = np.random.default_rng(0).standard_normal((300, 20)) + 5000
    net = fm.Network.from_layers(20, [fm.BatchNorm(), fm.Dense(30, "tanh"), fm.Dense(1)], seed=0)
    net.parameters["layers.0.mean"][:] = 5000
    fast = fm.Predictor(net, precision, calibration=X)
    assert fast.layers == net.layers
    assert fast.error.relative < 0.03


def test_it_is_a_copy_that_cannot_change():
    net = wide_network("dense")
    fast, X = fm.Predictor(net), inputs_for(net, 10)
    before = fast.predict(X)
    net.weights[0][...] = 0
    np.testing.assert_array_equal(fast.predict(X), before)
    with pytest.raises(AttributeError):
        fast.precision = "int8"


def test_the_error_is_the_one_on_the_calibration_rows():
    fast, X = predictor_of("dense", "int8")
    actual, expected = fast.predict(X), wide_network("dense").predict(X)
    rms = np.sqrt(np.mean((actual - expected) ** 2))
    assert fast.error == pytest.approx(
        (
            *(200, np.abs(actual - expected).max(), rms, rms / np.sqrt(expected.var(0).mean())),
            np.mean(actual.argmax(1) == expected.argmax(1)),
        ),
        rel=1e-4,
    )
    assert 0 < fast.error.relative < 0.05
    assert predictor_of("residual", "int8")[0].error.agreement is None


def test_a_large_error_is_warned_of():
    net = fm.Network([16, 16])
    net.weights = [np.outer(np.repeat([1, -1], 8), np.ones(16))]  # all but the noise cancels
    random = np.random.default_rng(0)
    X = 1000 * random.standard_normal((300, 1)) + random.standard_normal((300, 16))
    with pytest.warns(RuntimeWarning, match="at int8, the error on the calibration rows is"):
        fm.Predictor(net, "int8", calibration=X)


def test_int8_on_a_model_of_unscaled_columns():
    X, y = load_breast_cancer(return_X_y=True)  # from thousandths to thousands
    mean, std = X.mean(0), X.std(0)
    net = fm.Network([30, 64, 32, 1], output="sigmoid", seed=0)
    net.fit((X - mean) / std, y, 30)
    net.biases[0] -= mean / std @ net.weights[0]
    net.weights[0] /= std[:, None]
    calibration = X[:200].copy()
    calibration[0, 4] = 1e4  # one wild cell must not stretch its column's grid
    fast = fm.Predictor(net, "int8", calibration=calibration)
    assert np.abs(fast.predict(X[200:]) - net.predict(X[200:])).max() < 0.03


@pytest.mark.parametrize("rows", [np.zeros((5, 19)), np.ones(19), np.eye(19, dtype=bool)])
def test_calibration_rows_that_say_little(rows):
    net = wide_network("layer_norm")
    fast, X = fm.Predictor(net, "int8", calibration=rows), inputs_for(net, 100)
    expected = net.predict(X)
    assert np.linalg.norm(fast.predict(X) - expected) < 0.05 * np.linalg.norm(expected)


def test_weights_that_are_all_zero():
    net = fm.Network([20, 20, 20], init="zeros")
    X = inputs_for(net, 20)
    assert not fm.Predictor(net, "int8", calibration=X).predict(100 * X).any()


@pytest.mark.parametrize("precision", PRECISIONS)
def test_any_form_of_rows(precision):
    fast, X = predictor_of("dense", precision)
    expected = fast.predict(X)
    for form in (np.asfortranarray(X), X.astype(">f8"), X.tolist(), pd.DataFrame(X)):
        np.testing.assert_array_equal(fast.predict(form), expected)
    np.testing.assert_array_equal(fast.predict(X[3]), expected[3])
    assert fast.predict(X[:0]).shape == (0, fast.n_outputs)
    out = np.empty_like(expected)
    assert fast.predict(X, out) is out
    np.testing.assert_array_equal(out, expected)
    with pytest.raises(ValueError, match=rf"X must have shape \(rows, {fast.n_inputs}\)"):
        fast.predict(X[:, 1:])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sparse_rows(dtype):
    net = wide_network("dense", dtype=dtype)
    X = np.maximum(inputs_for(net, 200), 0)
    fast = fm.Predictor(net, "int8", calibration=scipy.sparse.csr_array(X))
    dense = fm.Predictor(net, "int8", calibration=X)
    np.testing.assert_allclose(fast.predict(X), dense.predict(X), atol=2e-3)
    np.testing.assert_allclose(fast.predict(scipy.sparse.csr_array(X)), net.predict(X), atol=5e-3)


def test_frames_are_matched_by_name():
    net = wide_network("residual")
    frame = pd.DataFrame(inputs_for(net, 100)).add_prefix("x")
    net.fit(frame, frame[["x0", "x1"]], 1)
    backwards = frame[frame.columns[::-1]]
    fast = pickle.loads(pickle.dumps(fm.Predictor(net, "int8", calibration=backwards)))
    assert fast.feature_names == tuple(frame.columns)
    expected = fm.Predictor(net, "int8", calibration=frame.to_numpy()).predict(frame.to_numpy())
    np.testing.assert_array_equal(fast.predict(backwards), expected)
    with pytest.raises(ValueError, match=r"\['x0'\] are missing"):
        fast.predict(frame.rename(columns={"x0": "y"}))


def test_category_codes_are_checked():
    fast, X = predictor_of("embedding", "int8")
    X[7, 1] = 4
    with pytest.raises(ValueError, match=r"category codes from 0 to 3 .* row 7, column 1"):
        fast.predict(X)


def test_mistaken_arguments():
    net = wide_network("dense")
    X = inputs_for(net, 10)
    X[2, 3] = np.nan
    for arguments, message in [
        ({"precision": "int4"}, "precision must be one of"),
        ({"precision": "int8"}, "pass calibration=X"),
        ({"calibration": X[:0]}, "at least one row"),
        ({"calibration": X[:, :5]}, "calibration must have shape"),
        ({"calibration": X}, "calibration must hold finite numbers, got NaN at row 2, column 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            fm.Predictor(net, **arguments)
    with pytest.raises(TypeError, match="pass its network_"):
        fm.Predictor(fm.MLPRegressor())
    net.biases[0][0] = np.inf
    with pytest.raises(ValueError, match="holds NaN or infinity"):
        fm.Predictor(net)
    double = wide_network("dense", dtype="float64")
    with pytest.raises(ValueError, match="calibration must hold numbers that fit in float32"):
        fm.Predictor(double, "int8", calibration=np.full(19, 1e100))
    double.weights[0][0, 0] = 1e300
    with pytest.raises(ValueError, match="do not fit in float32"):
        fm.Predictor(double, "float32")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_threads_share_it(precision):
    fast, X = predictor_of("residual", precision)
    batches = [np.tile(X, (repeats, 1)) * repeats**0.5 for repeats in range(1, 17)]
    for batch in batches:
        batch.flags.writeable = False
    with ThreadPoolExecutor(8) as pool:
        for batch, actual in zip(batches, list(pool.map(fast.predict, batches)), strict=True):
            np.testing.assert_array_equal(actual, fast.predict(batch))


@pytest.mark.parametrize("precision", ["float64", *PRECISIONS])
@pytest.mark.parametrize("name", WIDE_STACKS)
def test_files_pickles_and_copies_keep_every_bit(name, precision, tmp_path):
    fast, X = predictor_of(name, precision)
    fast.save(tmp_path / "file")
    for twin in (fm.load(tmp_path / "file"), pickle.loads(pickle.dumps(fast)), copy.copy(fast)):
        assert (type(twin), twin.precision, twin.error) == (fm.Predictor, precision, fast.error)
        np.testing.assert_array_equal(twin.predict(X), fast.predict(X))
    assert set(re.findall(rb"fastmlp[\w.]*", pickle.dumps(fast, 2))) == {b"fastmlp._base.pickling"}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_stored_files_open(precision):
    stored = json.loads((FILES / "predictors.json").read_text())
    fast = fm.load(FILES / f"{precision}_predictor.safetensors")
    assert (fast.precision, fast.error.rows) == (precision, 200)
    expected = stored["float32" if precision == "bfloat16" and not HAS_BFLOAT16 else precision]
    np.testing.assert_allclose(fast.predict(stored["X"]), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("key", "spoil", "message"),
    [
        ("input_step", np.zeros_like, "must hold finite numbers of at least"),
        ("input_low", lambda t: t * np.nan, "must hold finite numbers"),
        ("weight_scale", lambda t: t[1:], r"must be float32 of shape \(70,\)"),
        ("weight_scale", lambda t: t + 1e38, "holds NaN or infinity"),
        ("weight", lambda t: t.astype(np.float32), "must be int8"),
        ("weight", lambda t: np.full_like(t, -128), "at least -127"),
        ("input_low", None, "is missing"),
    ],
)
def test_damaged_files(key, spoil, message, tmp_path):
    predictor_of("dense", "int8")[0].save(path := tmp_path / "file")
    with reading(path) as (description, tensors):
        tensor = tensors.pop(key := f"layers.0.{key}")
    write(path, State(description, tensors | ({key: spoil(tensor)} if spoil else {})))
    with pytest.raises(ValueError, match=f"cannot load .*{message}"):
        fm.load(path)


def test_a_predictor_is_not_loaded_onto_a_gpu():
    with pytest.raises(ValueError, match="a Predictor runs on the CPU alone"):
        fm.load(FILES / "int8_predictor.safetensors", device="cuda")


def test_a_network_keeps_its_precision(tmp_path):
    net = wide_network("dense", precision="bfloat16")
    X, y = inputs_for(net, 60), np.arange(60) % 17
    net.fit(X, y, 2)
    net.save(tmp_path / "file")
    twins = [fm.load(tmp_path / "file"), pickle.loads(pickle.dumps(net)), net.copy()]
    assert {model.precision for model in (*twins, net[1:], fm.Predictor(net))} == {"bfloat16"}
    assert (net.dtype, repr(net).endswith("bfloat16 on cpu>")) == (np.float32, True)
    for model in (net, *twins):
        model.fit(X, y, 2)
        assert_same_bits(model, net)
    assert fm.load(FILES / "adam_network.safetensors").precision == "float64"


def test_precisions_that_a_network_cannot_have():
    with pytest.raises(ValueError, match="with float64 parameters, must be one of 'float64'"):
        fm.Network([2, 1], dtype="float64", precision="bfloat16")
    with pytest.raises(ValueError, match="use Predictor"):
        fm.Network([2, 1], precision="int8")


def test_an_estimator_learns_as_well_at_bfloat16():
    X, y = load_digits(return_X_y=True)
    scores = {}
    for precision in ("float32", "bfloat16"):
        model = fm.MLPClassifier((64, 32), precision=precision, tol=0.01, random_state=0)
        scores[precision] = model.fit(X[:1400] / 16, y[:1400]).score(X[1400:] / 16, y[1400:])
        assert (model.network_.precision, model.coefs_[0].dtype) == (precision, np.float32)
    assert scores["bfloat16"] == pytest.approx(scores["float32"], abs=0.015)
    model.coefs_ = model.coefs_
    assert pickle.loads(pickle.dumps(model)).partial_fit(X, y).network_.precision == "bfloat16"
    with pytest.raises(ValueError, match="precision cannot change under a fitted model"):
        model.set_params(precision="float32").partial_fit(X, y)
    with pytest.raises(ValueError, match="precision, unless None, must be one of"):
        fm.MLPRegressor(precision="int8").fit(X, y)
