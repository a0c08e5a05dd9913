"""Networks and predictors in ONNX and in C."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest

import fastmlp as fm
from cases import DTYPES, STACKS, assert_close, dense_network, inputs_for, stack_network
from exported import WARNINGS, in_c, in_onnx, needs_cc, random_network, scaled_network
from fastmlp._io.c import helpers
from fastmlp._io.onnx import translation
from rounded_oracle import WIDE_STACKS, assert_rounded_like, wide_network

AWKWARD_NAMES = ['a "b" */ c', "/* ??/", "line\nbreak\\", "größe", "größe ", "価格", "x", "X"]


def assert_same_in_onnx(net, folder, X=None):
    X = inputs_for(net, 30) if X is None else X
    net.to_onnx(folder / "net.onnx")
    assert_close(in_onnx(folder / "net.onnx", {"X": X})["Y"], net.predict(X), net.dtype, floor=1)


def assert_same_in_c(net, folder, X=None):
    X = inputs_for(net, 30) if X is None else X
    results = in_c(net, folder / "net.h", X, jacobian=True)
    for name in ("Y", "y"):
        assert_close(results[name], net.predict(X), net.dtype, floor=1)
    assert_close(results["jacobian"], net.jacobian(X).reshape(len(X), -1), net.dtype, floor=1)


both_formats = pytest.mark.parametrize(
    "assert_same", [assert_same_in_onnx, pytest.param(assert_same_in_c, marks=needs_cc)]
)


@both_formats
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", STACKS)
def test_every_layer(name, dtype, assert_same, tmp_path):
    assert_same(stack_network(name, dtype), tmp_path)


@both_formats
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", fm._layers.ACTIVATIONS)
def test_every_activation(activation, dtype, assert_same, tmp_path):
    outputs = 2 if dtype == "float32" else 4  # which takes the Jacobian's other mode
    assert_same(dense_network([3, 7, outputs], activation, dtype=dtype), tmp_path)


@both_formats
@pytest.mark.parametrize("seed", range(12))
def test_random_architectures(seed, assert_same, tmp_path):
    assert_same(random_network(seed), tmp_path)


@both_formats
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_standardized_network_keeps_the_users_units(dtype, assert_same, tmp_path):
    net, X = scaled_network(dtype)
    assert_same(net, tmp_path, X)


@both_formats
def test_a_network_without_weights(assert_same, tmp_path):
    assert_same(fm.Network.from_layers(1, [fm.Dropout(0.5)]), tmp_path)


@pytest.mark.parametrize("how", ["to_onnx", "to_c"])
def test_rounding_alone_refuses_no_export(how, tmp_path):
    rare, chaotic = (
        fm.Network([4, 8, 1], output="sigmoid", seed=0),
        fm.Network([4, *[32] * 9], "sine", seed=0),
    )
    rare.biases[1][:] = -25
    chaotic.weights = [6 * weight for weight in chaotic.weights]
    for net, path in [(rare, tmp_path / "rare"), (chaotic, tmp_path / "chaotic")]:
        getattr(net, how)(path)
        assert path.stat().st_size > 4 * net.n_parameters


def run_in(form, model, folder, X):
    if form == "c":
        return in_c(model, folder / "net.h", X)["Y"]
    model.to_onnx(folder / "net.onnx")
    return in_onnx(folder / "net.onnx", {"X": X})["Y"]


forms = pytest.mark.parametrize("form", ["onnx", pytest.param("c", marks=needs_cc)])


@forms
@pytest.mark.parametrize("name", ["dense", "embedding"])
def test_the_rows_that_predict_refuses_give_nan(name, form, tmp_path):
    net = stack_network(name, "float32")
    X, wrong = inputs_for(net, 9), [np.nan, np.inf, -np.inf]
    X[:3, 0] = wrong
    refused = 3 if name == "dense" else 8
    X[3:refused, 1] = [-1, -0.5, 1.5, 4, 1e30][: refused - 3]
    result = run_in(form, net, tmp_path, X)
    assert np.isnan(result[:refused]).all()
    assert_close(result[refused:], net.predict(X[refused:]), "float32", floor=1)


@forms
@pytest.mark.parametrize("name", WIDE_STACKS)
def test_int8_rounds_as_the_predictor_does(name, form, tmp_path):
    net = wide_network(name)
    fast = fm.Predictor(net, "int8", calibration=inputs_for(net, 300))
    X = inputs_for(net, 100, seed=1)
    X[:20, 0] *= 10  # beyond the grids
    assert_rounded_like(run_in(form, fast, tmp_path, X), fast.predict(X), net.predict(X))


@needs_cc
def test_int8_weights_take_a_byte_each(tmp_path):
    net = wide_network("dense")
    fast, X = fm.Predictor(net, "int8", calibration=inputs_for(net, 300)), inputs_for(net, 20)
    fast.to_c(tmp_path / "net.h")
    assert set(re.findall(r"const (.*) net_layer._weight\[", (tmp_path / "net.h").read_text())) == {
        "signed char"
    }
    jacobian = in_c(fast, tmp_path / "net.h", X, jacobian=True)["jacobian"]
    exact = net.jacobian(X).reshape(jacobian.shape)
    assert np.linalg.norm(jacobian - exact) < 0.15 * np.linalg.norm(exact)


@forms
def test_bfloat16_leaves_as_float32(form, tmp_path):
    net = wide_network("batch_norm")
    X = inputs_for(net, 30)
    for model in (wide_network("batch_norm", precision="bfloat16"), fm.Predictor(net, "bfloat16")):
        assert_close(run_in(form, model, tmp_path, X), net.predict(X), "float32")


@needs_cc
def test_models_share_a_program_and_names_stay_text(tmp_path):
    X = pd.DataFrame(np.eye(len(AWKWARD_NAMES)), columns=AWKWARD_NAMES)
    first, second = fm.Network([8, 4, 1], seed=0), fm.Network([8, 4, 1], dtype="float64", seed=1)
    first.fit(X, X["x"], 1)
    first.to_c(tmp_path / "3 way-valve.h")
    second.to_c(tmp_path / "other.h", name="pump")
    includes = '#include "3 way-valve.h"\n#include "other.h"\n' * 2
    (tmp_path / "unused.c").write_text(includes)
    (tmp_path / "main.c").write_text(
        includes
        + """#include <stdio.h>
        int main(void) {
            float x[MODEL_3_WAY_VALVE_INPUTS] = {0}, y;
            double u[PUMP_INPUTS] = {1}, v[PUMP_OUTPUTS];
            x[MODEL_3_WAY_VALVE_X_X_2] = 1;
            model_3_way_valve_predict(x, &y);
            pump_predict(u, v);
            return printf("%.9g %.9g", y, v[0]) < 0;
        }"""
    )
    subprocess.run(["cc", "-std=c99", *WARNINGS, "main.c", "unused.c"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"]).split()
    expected = [first.predict(X)[7, 0], second.predict(X.to_numpy())[0, 0]]
    assert_close(list(map(float, printed)), expected, "float32", floor=1)
    assert re.findall("#include.*", (tmp_path / "other.h").read_text()) == ["#include <math.h>"]


@pytest.mark.parametrize("name", ["", "3d", "a-b", "_x", "größe", 5])
def test_a_name_must_be_an_identifier(name, tmp_path):
    with pytest.raises(ValueError, match="name must be a letter"):
        fm.Network([1, 1]).to_c(tmp_path / "net.h", name=name)


@pytest.mark.parametrize("how", ["to_onnx", pytest.param("to_c", marks=needs_cc)])
def test_a_failed_export_leaves_the_old_file(how, tmp_path, monkeypatch):
    (path := tmp_path / "net").write_text("old")
    net = dense_network([3, 7, 2])
    monkeypatch.setitem(helpers.HELPERS, "relu", helpers.HELPERS["elu"])
    monkeypatch.setitem(translation._OPERATORS, "relu", "Abs")
    with pytest.raises(ValueError, match="on probe rows"):
        getattr(net, how)(path)
    net.biases[0][0] = np.nan
    with pytest.raises(ValueError, match="holds NaN or infinity"):
        getattr(net, how)(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_header_is_written_without_a_working_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    fm.Network([1, 1]).to_c(tmp_path / "first.h")
    (tmp_path / "cc").write_text("#!/bin/sh\necho no libc >&2; exit 1")
    (tmp_path / "cc").chmod(0o755)
    with pytest.warns(RuntimeWarning, match="not checked.*no libc"):
        fm.Network([1, 1]).to_c(tmp_path / "second.h")
    assert len(list(tmp_path.glob("*.h"))) == 2


def test_a_layer_that_is_not_lowered_is_named(tmp_path):
    net = fm.Network.from_layers(1, [fm._layers.ColumnCurves((3,), 4), fm.Dense(1)])
    with pytest.raises(ValueError, match="layer 0, ColumnCurves"):
        net.to_onnx(tmp_path / "net.onnx")
