"""MLPs from the ONNX files that other tools, and we, write."""

import os
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn import neural_network
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import fastmlp as fm
from cases import (
    DTYPES,
    STACKS,
    assert_close,
    dense_network,
    inputs_for,
    linear_problem,
    stack_network,
)
from exported import random_network, scaled_network

# files/onnx/make.py wrote them. CI runs it again, with the tools of the day.
MADE = Path(os.environ.get("FASTMLP_TEST_ONNX_FILES", Path(__file__).parent / "files/onnx"))


@pytest.mark.parametrize("path", sorted(MADE.glob("*.onnx")), ids=lambda path: path.stem)
def test_files_of_pytorch_and_keras(path):
    net = fm.Network.from_onnx(path)
    with np.load(path.with_suffix(".npz")) as rows:
        assert_close(net.predict(rows["X"]), rows["Y"], "float32")
        assert net.fit(rows["X"], rows["Y"], 3).loss[-1] < np.inf
    blocks = [layer for layer in net.layers if isinstance(layer, fm.Residual)]
    assert len(blocks) >= 5 if "blocks" in path.stem else net.n_layers == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("library", [neural_network, fm])
def test_files_of_skl2onnx(library, dtype, tmp_path):
    to_onnx = pytest.importorskip("skl2onnx").to_onnx
    X, y = linear_problem()
    X, options = (50 * X + 100).astype(dtype), {"hidden_layer_sizes": (7, 5), "max_iter": 3}
    for scaler, model, targets, columns in [
        (StandardScaler(), library.MLPClassifier(**options), np.digitize(y, [-1, 1]), [0, 1, 2]),
        (MinMaxScaler(), library.MLPClassifier(**options), np.where(y > 0, "a", "b"), [1]),
        (StandardScaler(), library.MLPRegressor(activation="tanh", **options), y, [0]),
        (StandardScaler(), library.MLPRegressor(**options), X[:, :2] / 100, [0, 1]),
    ]:
        pipeline = make_pipeline(scaler, model).fit(X, targets)
        onnx.save(to_onnx(pipeline, X[:1]), tmp_path / "model.onnx")
        expected = getattr(pipeline, "predict_proba", pipeline.predict)(X).reshape(len(X), -1)
        net = fm.Network.from_onnx(tmp_path / "model.onnx")
        assert (net.n_layers, net.dtype) == (3, dtype)
        assert_close(net.predict(X), expected[:, columns], dtype)


def assert_comes_back(net, folder, X=None):
    net.to_onnx(folder / "net.onnx")
    copy, X = fm.Network.from_onnx(folder / "net.onnx"), inputs_for(net, 30) if X is None else X
    assert_close(copy.predict(X), net.predict(X), net.dtype, floor=1)
    return copy


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", STACKS)
def test_our_own_layers(name, dtype, tmp_path):
    net = stack_network(name, dtype)
    copy = assert_comes_back(net, tmp_path)
    if name in ("dense", "residual", "embedding") or (name, dtype) == ("batch_norm", "float32"):
        assert copy.layers == net.layers


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", fm._layers.ACTIVATIONS)
def test_our_own_activations(activation, dtype, tmp_path):
    net = dense_network([3, 7, 2], activation, dtype=dtype)
    assert assert_comes_back(net, tmp_path).layers == net.layers


@pytest.mark.parametrize("seed", range(8))
def test_our_own_random_architectures(seed, tmp_path):
    assert_comes_back(random_network(seed), tmp_path)


def test_our_own_scales_are_not_learned_again(tmp_path):
    net, X = scaled_network()
    copy = assert_comes_back(net, tmp_path, X)
    copy.fit(X[:9], net.predict(X[:9]), 1, optimizer=fm.SGD(1e-12))
    assert_close(copy.predict(X), net.predict(X), "float32")


def test_our_own_columns_are_still_matched_by_name(tmp_path):
    frame = pd.DataFrame(np.eye(3), columns=["a", 'é"', "c"])
    (net := fm.Network([3, 2], seed=0)).fit(frame, np.eye(3)[:, :2], 1)
    assert_comes_back(net, tmp_path, frame[["c", "a", 'é"']])


def test_an_output_activation_is_added(tmp_path):
    (net := dense_network([3, 7, 2])).to_onnx(path := tmp_path / "net.onnx")
    X, copy = inputs_for(net, 5), fm.Network.from_onnx(path, "softmax")
    assert_close(copy.predict(X), fm.activations.softmax(net.predict(X)), "float64")
    copy.to_onnx(path)
    assert fm.Network.from_onnx(path, "softmax").layers == copy.layers
    with pytest.raises(ValueError, match="ends in raw outputs, not in softmax"):
        fm.Network.from_onnx(path, "sigmoid")


@pytest.mark.parametrize(
    ("signature", "body", "message"),
    [
        ("(float[N, 2] x) => (float[N, 2] y)", "y = Selu(x)", "Selu node 'y'.*no layer"),
        ("(float[N, 2] x) => (float[N, 2] y)", "y = Softmax<axis = 0>(x)", "Softmax node"),
        ("(float[N, 2] x) => (float[2, N] y)", "y = Transpose(x)", "Transpose node.*rows"),
        ("(float[N, 2] x) => (float[N, 2] y)", "y = Unheard(x)", "Unheard node"),
        ("(float[N, 2] x, float[N, 2] z) => (float[N, 2] y)", "y = Add(x, z)", "one input"),
        ("(float[N, M] x) => (float[N, M] y)", "y = Relu(x)", "a fixed width"),
        ("(string[N, 1] x) => (float[N, 1] y)", "y = Cast<to = 1>(x)", "rows of floats"),
        ("(float[N, 2] x) => (float[N, 2] y, float[N, 2] z)", "y = Relu(x) z = Exp(x)", "'y', 'z'"),
    ],
)
def test_what_cannot_be_carried_over_is_named(signature, body, message, tmp_path):
    text = f'<ir_version: 8, opset_import: ["" : 17]> model {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    with pytest.raises(ValueError, match=message):
        fm.Network.from_onnx(tmp_path / "model.onnx")


def test_a_file_that_is_not_whole(tmp_path):
    dense_network([3, 70, 2]).to_onnx(path := tmp_path / "net.onnx")
    for content in (path.read_bytes()[:900], b"", b"no model"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="as an ONNX model"):
            fm.Network.from_onnx(path)
