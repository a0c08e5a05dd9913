"""Nothing is copied that need not be, and nothing leaks."""

import gc

import numpy as np
import pytest

import fastmlp as fm
from cases import DEVICE, linear_problem, measures_costs, run_python

PEAK = """
    def peak():
        return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
"""


def test_weights_and_biases_are_views():
    net = fm.Network([2, 1], device=DEVICE)
    net.weights[0][:] = [[2], [3]]
    net.biases[0] += 1
    assert net.predict([1, 1]) == 6
    net.weights[0] = [[1], [1]]
    net.parameters["layers.0.bias"][0] = 5
    assert net.predict([1, 1]) == 7
    view = net.weights[0]
    net.fit([[1, 1]], [0], 1, optimizer=fm.SGD(0.5))
    np.testing.assert_array_equal(view, [[-6], [-6]])


def test_a_bad_assignment_changes_nothing():
    net = fm.Network([2, 3, 1], seed=0)
    before = net.weights[0].copy()
    with pytest.raises(ValueError, match=r"weights\[1\] must have shape \(3, 1\), got \(1, 3\)"):
        net.weights = [np.ones((2, 3)), np.ones((1, 3))]
    np.testing.assert_array_equal(net.weights[0], before)


def test_a_view_outlives_its_network():
    net = fm.Network([300, 200, 1], device=DEVICE, seed=0)
    view, expected = net.weights[0], net.weights[0].copy()
    del net
    gc.collect()
    fm.Network([300, 200, 1], device=DEVICE, seed=1)
    np.testing.assert_array_equal(view, expected)


@pytest.mark.parametrize("order", ["C", "F"])
def test_out_is_written_in_place(order):
    net, X = fm.Network([4, 8, 3], device=DEVICE), linear_problem()[0]
    frame = np.full((202, 5), 7, np.float32, order)
    out = frame[1:-1, 1:-1]
    assert net.predict(X, out=out) is out
    np.testing.assert_array_equal(out, net.predict(X))
    assert (frame == 7).sum() == frame.size - out.size


def test_out_may_overlap_x():
    net = fm.Network([4, 8, 4], device=DEVICE)
    X = linear_problem(3000)[0].astype(np.float32)
    expected = net.predict(X)
    np.testing.assert_array_equal(net.predict(X, out=X[::-1]), expected)


@pytest.mark.parametrize(
    "out", [np.zeros((200, 1)), np.zeros((3, 1), "f"), np.broadcast_to(np.float32(0), (200, 1)), []]
)
def test_a_wrong_out_is_refused(out):
    with pytest.raises((ValueError, TypeError), match="out must be"):
        fm.Network([4, 1]).predict(linear_problem()[0], out=out)


@measures_costs
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f4", "F"), ("f8", "C"), ("i2", "F")])
def test_x_is_read_in_place(dtype, order):
    run_python(f"""{PEAK}
    X, y = np.ones((1_000_000, 40), "{dtype}", "{order}"), np.ones(1_000_000, "f")
    net, out = fm.Network([40, 64, 1]), np.ones((1_000_000, 1), "f")
    net.fit(X[:5000], y[:5000], 1)
    net.predict(X[:5000])
    before = peak()
    net.predict(X, out=out)
    net.loss(X, y)
    assert peak() - before < 3e6, peak() - before
    net.fit(X, y, 1)
    assert peak() - before < 8 * len(X) + 5e6, peak() - before
    """)


@measures_costs
def test_a_million_predictions_leak_nothing():
    run_python(f"""{PEAK}
    net, row = fm.Network([8, 16, 2]), np.ones(8, "f")
    def work(count):
        for i in range(count):
            net.predict(row)
            if i % 50 == 0:
                net.fit(row, [0, 1], 1, l2=i / 1e9), net.jacobian(row), net.gradients(row, [0, 1])
    work(10_000)
    before = peak()
    work(1_000_000)
    assert peak() - before < 1e6, peak() - before
    """)


def test_limits_are_refused_before_any_allocation():
    deep = fm.Dense(1)
    for _ in range(40):
        deep = fm.Residual([deep])
    for make, message in [
        (lambda: fm.Network([4, 2**24 + 1, 1]), "at most 16,777,216"),
        (lambda: fm.Network([2**40, 1]), "at most 268,435,456"),
        (lambda: fm.Network([10**6, 10**6, 1]), "may have 4,294,967,296 parameters"),
        (lambda: fm.Network(range(1, 10**12)), "1 to 10,000 layers"),
        (lambda: fm.Network.from_layers(1, [fm.Dense(1)] * 10_001), "10,000 layers"),
        (lambda: fm.Network.from_layers(1, [deep]), "nested 32 deep"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()
