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
from cases import STACKS, assert_close, assert_same_bits, inputs_for, linear_problem, stack_network
from oracle import Oracle

matplotlib.use("agg")
X, Y = linear_problem(500)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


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


def test_diagnose_foresees_the_scales_of_the_first_fit_and_keeps_none():
    net = fm.Network([4, 16, 1], "tanh", standardize=True, seed=0)
    untouched = net.copy()
    assert net.diagnose(1000 * X + 5000, 1e6 * Y).findings == []
    assert_same_bits(net, untouched)


@pytest.mark.parametrize("name", [name for name in STACKS if name != "one_column"])
def test_every_layer_can_be_diagnosed_and_drawn(name):
    net = stack_network(name)
    inputs = inputs_for(net, 5000)
    diagnosis = net.diagnose(inputs, inputs[:, [0, 2]])
    assert (len(diagnosis.layers), diagnosis.findings) == (net.n_layers, [])
    assert len(diagnosis.plot().axes[0].lines[0].get_ydata()) == net.n_layers
    assert net.plot().texts[0].get_text().startswith("5\ninput")


def drawn(axes, meaning):
    """The points of each of a diagram's lines of one kind."""
    return [s for c in axes.collections if c.get_label() == meaning for s in c.get_segments()]


def key_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def places_of(axes, label):
    return [text.get_position()[0] for text in axes.texts if text.get_text() == label]


def test_a_diagrams_key_names_the_lines_that_it_has():
    net = fm.Network([2, 2])
    net.weights = [[[1, -4], [2, 3]]]
    axes = net.plot()
    assert key_of(axes) == ["positive weight", "negative weight"]
    assert [line.tolist() for line in drawn(axes, "negative weight")] == [[[0, 0.5], [1, -0.5]]]
    (positive,) = [c for c in axes.collections if c.get_label() == "positive weight"]
    assert np.diff(positive.get_linewidths()).min() > 0
    assert key_of(fm.Network([2, 2], init="zeros").plot()) == ["zero weight"]


def test_a_diagram_leads_each_column_to_its_own_part_of_an_embedding():
    axes = fm.Network.from_layers(3, [fm.Embedding({1: 7}, width=3)]).plot()
    heights = {meaning: [tuple(s[:, 1]) for s in drawn(axes, meaning)] for meaning in key_of(axes)}
    assert heights == {
        "replaced by a learned vector": [(0, 1), (0, 0), (0, -1)],
        "passed on": [(1, 2), (-1, -2)],
    }


def test_a_diagram_leads_to_the_ellipsis_for_units_that_it_leaves_out():
    axes = fm.Network.from_layers(2, [fm.Embedding({0: 7}, width=500)]).plot()
    (ellipsis,) = [text.get_position() for text in axes.texts if text.get_text() == "⋮"]
    assert len(drawn(axes, "replaced by a learned vector")) == 11
    assert [tuple(line[-1]) for line in drawn(axes, "passed on")] == [ellipsis]


def test_a_skip_passes_over_the_norms_of_its_block_alone():
    block = fm.Residual([fm.LayerNorm(), fm.Residual([fm.Dense(4)]), fm.Dropout(0.5)])
    axes = fm.Network.from_layers(4, [fm.BatchNorm(), block, fm.Activation("tanh")]).plot()
    inner, outer = drawn(axes, "skip connection")
    (before,), (norm,), (dropout,), (after,) = (
        places_of(axes, label)
        for label in ("BatchNorm", "LayerNorm", "Dropout (0.5)", "Activation (tanh)")
    )
    assert before <= outer[0, 0] < norm <= inner[0, 0] < inner[-1, 0] < dropout
    assert dropout < outer[-1, 0] < after
    assert [inner[-1, 0], outer[-1, 0]] == pytest.approx(places_of(axes, "+"), abs=0.1)
    assert inner[:, 1].max() < outer[:, 1].max()


def test_history_plot_shows_the_metric_that_chose_the_kept_epoch():
    scores = (-abs(epoch - 4) for epoch in range(1, 99))
    stopping = fm.EarlyStopping(3, metric=lambda y, prediction: next(scores), maximize=True)
    axes = fm.Network([4, 1]).fit(X, Y, early_stopping=stopping).plot()
    (metric,) = axes.figure.axes[1].lines
    assert metric.get_xydata().tolist() == [[epoch, -abs(epoch - 4)] for epoch in range(1, 8)]
    assert list(axes.lines[-1].get_xdata()) == [4, 4]
    assert key_of(axes) == ["training", "validation", "validation metric", "kept"]


def test_history_plot():
    history = fm.Network([4, 1]).fit(X, Y, 5, early_stopping=True)
    axes = history.plot()
    assert [list(line.get_ydata()) for line in axes.lines[:2]] == [history.loss, history.val_loss]
    assert (axes.figure.axes, key_of(axes)) == ([axes], ["training", "validation", "kept"])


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
