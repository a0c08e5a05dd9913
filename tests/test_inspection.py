"""Looking inside a network: counts, traces, the diagnosis and pictures."""

import json
import subprocess
import sysconfig
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits

import fastmlp as fm
from cases import STACKS, assert_close, inputs_for, linear_problem, stack_network
from oracle import Oracle

matplotlib.use("agg")
X, Y = linear_problem(500)


def test_summary():
    lines = fm.Network([5, 10, 1]).summary().splitlines()
    assert lines[2].split() == ["0", "Dense", "(relu)", "weight", "5×10,", "bias", "10", "10", "60"]
    assert lines[-1].startswith("2-layer network, 71 parameters (60 weights, 11 biases)")


@pytest.mark.parametrize("name", STACKS)
def test_trace_and_features_follow_the_layers(name):
    net = stack_network(name)
    inputs, oracle = inputs_for(net, 40), Oracle(net)
    trace = net.trace(inputs)
    assert len(trace) == len(net.layers)
    for i, (z, a) in enumerate(trace):
        oracle.layers = net.layers[: i + 1]
        assert_close(z, oracle._forward(inputs, logits=True)[0], net.dtype, floor=1)
        assert_close(a, oracle.predict(inputs), net.dtype, floor=1)
        assert_close(net.features(inputs, i), a, net.dtype, floor=1)
    assert_close(net.features(inputs[0]), trace[-2].a[0], net.dtype, floor=1)


def test_losses_as_functions():
    p, y = np.array([[0.2, 0.8], [0.6, 0.4]]), np.array([[0, 1], [0, 1]])
    assert fm.losses.squared_error(p, y) == pytest.approx(0.2)
    assert fm.losses.absolute_error(p, y) == pytest.approx(0.4)
    assert fm.losses.huber([3.0], [0]) == 2.5
    assert fm.losses.quantile([[1, 3]], [2], [0.1, 0.8]) == pytest.approx(0.15)
    assert fm.losses.poisson([2.0], [3]) == pytest.approx(2 - 3 * np.log(2))
    assert fm.losses.gaussian([[1, np.log(4)]], [3]) == pytest.approx((np.log(4) + 1) / 2)
    expected = pytest.approx(-np.log([0.8, 0.4]).mean())
    assert fm.losses.cross_entropy(p, y) == fm.losses.cross_entropy(p, [1, 1]) == expected
    assert fm.losses.cross_entropy(np.log(p) + 3, y, from_logits=True) == expected
    assert fm.losses.binary_cross_entropy(p[:, 1], y[:, 1]) == expected
    assert fm.losses.binary_cross_entropy([0, 1], [0, 1]) == pytest.approx(0)
    with pytest.raises(ValueError, match="between 0 and 1"):
        fm.losses.binary_cross_entropy([1.5], [1])


def changed(net, change):
    change(net)
    return net


def scale_weights(factor):
    return lambda net: setattr(net, "weights", [factor * w for w in net.weights])


@pytest.mark.parametrize(
    ("net", "inputs", "kind"),
    [
        (fm.Network([4, *[16] * 10, 1], "sigmoid", seed=0), X, "vanishing_gradients"),
        (
            changed(fm.Network([4, *[16] * 10, 1], seed=0), scale_weights(0.01)),
            X,
            "vanishing_gradients",
        ),
        (
            changed(fm.Network([4, *[16] * 8, 1], seed=0), scale_weights(4)),
            X,
            "exploding_gradients",
        ),
        (
            changed(fm.Network([4, *[16] * 30, 1], seed=0), scale_weights(99)),
            X,
            "exploding_gradients",
        ),
        (
            changed(fm.Network([4, 16, 1], seed=0), lambda net: net.biases[0][2:].fill(-50)),
            X,
            "dead_units",
        ),
        (changed(fm.Network([4, 16, 1], "tanh", seed=0), scale_weights(200)), X, "saturated_units"),
        (
            changed(fm.Network([4, 16, 1], seed=0), lambda net: net.weights[0].fill(0.1)),
            X,
            "identical_units",
        ),
        (fm.Network([4, 16, 16, 1], "linear", seed=0), X, "all_linear"),
        (fm.Network([4, 16, 1], seed=0), X * [1, 1, 500, 1], "unscaled_inputs"),
        (fm.Network([4, 16, 1], seed=0), X + 1000, "unscaled_inputs"),
        (fm.Network([4, 16, 1], seed=0), scipy.sparse.csr_array(X / 1e5), "unscaled_inputs"),
    ],
)
def test_diagnose_finds_each_fault(net, inputs, kind):
    diagnosis = net.diagnose(inputs, Y)
    (finding,) = [finding for finding in diagnosis.findings if finding.kind == kind]
    assert finding.remedy in str(diagnosis)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("activation", ["relu", "tanh", "gelu", "sigmoid"])
def test_diagnose_finds_nothing_in_healthy_networks(activation, seed):
    pixels, digits = load_digits(return_X_y=True)
    depth = 1 if activation == "sigmoid" else 4
    for net, inputs, y in [
        (fm.Network([4, *[32] * depth, 1], activation, seed=seed), X, Y),
        (
            fm.Network([64, *[64] * depth, 10], activation, "softmax", seed=seed),
            pixels / 16,
            digits,
        ),
    ]:
        assert net.diagnose(inputs, y).findings == []
        net.fit(inputs, y, 30)
        assert net.diagnose(inputs, y).findings == []


@pytest.mark.parametrize("name", [name for name in STACKS if name != "one_column"])
def test_every_layer_can_be_diagnosed_and_drawn(name):
    net = stack_network(name)
    inputs = inputs_for(net, 5000)
    diagnosis = net.diagnose(inputs, inputs[:, [0, 2]])
    assert (len(diagnosis.layers), diagnosis.findings) == (net.n_layers, [])
    assert len(diagnosis.plot().axes[0].lines[0].get_ydata()) == net.n_layers
    assert net.plot().texts[0].get_text().startswith("5\ninput")
    plt.close("all")


def test_history_plot():
    history = fm.Network([4, 1]).fit(X, Y, 5, early_stopping=True)
    axes = history.plot()
    assert [list(line.get_ydata()) for line in axes.lines[:2]] == [history.loss, history.val_loss]
    plt.close("all")


def run_bench(*arguments):
    program = Path(sysconfig.get_path("scripts"), "fastmlp-bench")
    return subprocess.run([program, *arguments], capture_output=True, text=True)


def test_the_native_benchmark():
    options = ["--sizes", "8-16-3", "--batch", "32", "--dtype", "float64", "--seconds", "0.01"]
    figures = json.loads(run_bench(*options, "--json").stdout)
    assert figures["isa"] == fm.build_info()["isa"]
    flops_per_row = 2 * (2 * 8 * 16 + 3 * 16 * 3)
    assert figures["gflops"] * 1e9 == pytest.approx(
        figures["rows_per_second"] * flops_per_row, 0.05
    )
    assert "share_of_peak" in run_bench(*options).stdout
    refused = run_bench("--batch", "none")
    assert (refused.returncode, "--batch needs a positive number" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    "options", [["bfloat16"], ["bfloat16", "--predict"], ["int8", "--predict"]]
)
def test_the_native_benchmark_takes_a_precision(options):
    output = run_bench("--seconds", "0.01", "--json", "--precision", *options).stdout
    assert json.loads(output)["precision"] == options[0]
    assert "--precision must be" in run_bench("--precision", "int8").stderr
