"""Second derivatives, and training on slopes and equations, against the oracle and differences."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special

import fastmlp as fm
from cases import (
    DEVICE,
    DTYPES,
    STACKS,
    assert_close,
    assert_same_bits,
    dense_network,
    inputs_for,
    jitter,
    snapshot,
    stack_network,
)
from fastmlp._engine.residuals import Residual
from fastmlp._layers import ACTIVATIONS
from oracle import Oracle, slope

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="these run on a CPU only")

SMOOTH = [name for name in ACTIVATIONS if "relu" not in name]
# Differences are good to about this many roundings of float64.
EPSILONS = {"float32": 400, "float64": 1e6}


def codes_of(network):
    return [column for column, _ in getattr(network.layers[0], "categories", ())]


def check_hessian(net, rows=70):
    X = inputs_for(net, rows)
    hessian = net.hessian(X)
    expected = Oracle(net).hessian(X, codes_of(net))
    assert_close(hessian, expected, net.dtype, EPSILONS[net.dtype.name], floor=1)
    assert (hessian == hessian.swapaxes(2, 3)).all()
    assert (net.hessian(X[-1:]) == hessian[-1:]).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("inputs", "outputs"), [(2, 3), (11, 1)])
def test_the_hessian_of_each_activation(inputs, outputs, activation, dtype):
    net = dense_network([inputs, 7, 3, outputs], activation, dtype=dtype)
    net.weights[1][...] /= 4  # or two exponentials would be too steep for differences
    check_hessian(net)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", STACKS)
def test_the_hessian_of_each_layer(name, dtype):
    check_hessian(stack_network(name, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "gelu", "silu", "softplus", "softmax"])
def test_higher_derivatives_at_zero_and_far_out(activation, dtype):
    net = fm.Network.from_layers(2, [fm.Activation(activation)], dtype=dtype)
    X = np.array([[0, 0], [1e4, -1e4], [-100, 800]])
    assert_close(net.hessian(X), Oracle(net).hessian(X), dtype, EPSILONS[dtype], floor=1)


def nonlinear(x, u, du, d2u):
    first = du[:, 0, 2] * u[:, -1] - 0.3 * d2u[:, 0, 0, 0] + np.sin(x[:, 0])
    return np.column_stack([first, d2u[:, -1, 2, 0] ** 2 - np.exp(du[:, -1, 3])])


def first_order(x, u, du, d2u):
    return (du[:, 0, [0, 2, 3]] ** 2).sum(axis=1) - u[:, 0]


def branching(x, u, du, d2u):
    return np.where(x[:, 0] > 0, scipy.special.erf(d2u[:, 0, 2, 3]), du[:, -1, 0] * u[:, 0])


def problem(net, rows=45):
    random = np.random.default_rng(3)
    slopes = random.standard_normal((rows, net.n_outputs, net.n_inputs))
    slopes[random.random(slopes.shape) < 0.3] = slopes[:, :, codes_of(net)] = np.nan
    y, weights = random.standard_normal((rows, net.n_outputs)), random.uniform(0, 2, rows)
    return inputs_for(net, rows), y, weights, slopes


def check_gradient(net, residuals):
    X, y, weights, slopes = problem(net)
    points = inputs_for(net, 21, seed=5)
    equations = [fm.Equation(points, residual, 0.7) for residual in residuals]
    gradients = net.gradients(X, y, sample_weight=weights, jacobian=slopes, equations=equations)
    start, random = snapshot(net), np.random.default_rng(4)

    def loss():
        oracle = Oracle(net)
        misfits = np.nan_to_num(oracle.jacobian(X) - slopes) ** 2
        total = np.mean(weights[:, None] * (oracle.predict(X) - y) ** 2)
        total += np.mean(weights[:, None, None] * misfits)
        jets = oracle.predict(points), oracle.jacobian(points), net.hessian(points)
        return total + sum(0.7 * np.mean(f(points, *jets) ** 2) for f in residuals)

    assert gradients.loss == pytest.approx(loss(), rel=1e-12)
    for key in [key for key in start if not key.endswith(("mean", "variance"))]:
        direction = random.standard_normal(start[key].shape)

        def moved(step, key=key, direction=direction):
            net.parameters[key][...] = start[key] + step * direction
            return loss()

        expected = slope(moved, 1e-6)
        net.parameters[key][...] = start[key]
        actual = np.sum(gradients.parameters[key] * direction)
        assert actual == pytest.approx(expected, rel=1e-6, abs=1e-8 * gradients.loss), key


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_gradient_for_each_activation(activation):
    net = dense_network([4, 5, 3, 1], activation)
    net.weights[1][...] /= 4  # or two exponentials would overflow
    check_gradient(net, [first_order, *[nonlinear, branching] * (activation in SMOOTH)])


@pytest.mark.parametrize("name", STACKS)
def test_the_gradient_for_each_layer(name):
    def smooth(layer):
        return {
            fm.Dense(18, "relu"): fm.Dense(18, "gelu"),
            fm.Activation("relu"): fm.Activation("silu"),
        }.get(layer, layer)

    net = fm.Network.from_layers(5, map(smooth, STACKS[name]), dtype="float64", seed=1)
    check_gradient(jitter(net), [nonlinear, first_order])


def test_float32_agrees_and_frozen_layers_get_no_gradient():
    single, double = (dense_network([9, 33, 20, 2], "tanh", dtype=dtype) for dtype in DTYPES)
    X, y, _, slopes = problem(single, 700)
    single.freeze(1)
    terms = {"jacobian": slopes, "equations": fm.Equation(X, nonlinear)}
    ours, theirs = (net.gradients(X, y, **terms).weights for net in (single, double))
    for layer in (0, 2):
        assert_close(ours[layer], theirs[layer], "float32")
    assert not ours[1].any()


def test_a_step_takes_its_batchs_slopes_and_all_points():
    net = dense_network([4, 6, 1], "tanh")
    X, y, weights, slopes = problem(net)
    twin, equation, losses = net.copy(), fm.Equation(X + 1, nonlinear), []
    for rows in np.array_split(np.arange(45), [20, 40]):
        terms = {"sample_weight": weights[rows], "jacobian": slopes[rows], "equations": equation}
        gradients = twin.gradients(X[rows], y[rows], l2=0.1, **terms)
        losses.append(gradients.loss * len(rows) / 45)
        for key, gradient in gradients.parameters.items():
            twin.parameters[key][...] -= 0.01 * gradient
    terms = {"sample_weight": weights, "jacobian": slopes, "equations": equation}
    history = net.fit(X, y, 1, 20, fm.SGD(0.01), shuffle=False, l2=0.1, **terms)
    assert history.loss == pytest.approx([sum(losses)])
    assert_close(net.weights[0], twin.weights[0], "float64")


@pytest.mark.parametrize(
    ("optimizer", "epochs", "shuffle"),
    [(fm.Adam(0.02), 150, True), (fm.Adam(0.02), 150, "blocks"), (fm.LBFGS(), 150, True)],
)
def test_slopes_follow_their_rows_through_shuffles_and_splits(optimizer, epochs, shuffle):
    x = np.linspace(-2, 2, 300)
    net = fm.Network([1, 16, 1], "tanh", seed=0)
    no_loss = lambda prediction, y: (0.0, 0 * prediction)  # noqa: E731
    options = {"optimizer": optimizer, "shuffle": shuffle, "validation": 0.3, "loss": no_loss}
    net.fit(x, 0 * x, epochs, jacobian=np.cos(x), **options)
    assert np.std(net.predict(x)[:, 0] - np.sin(x)) < 0.02


@pytest.mark.parametrize("optimizer", [fm.SGD(0.02), fm.LBFGS(), fm.LevenbergMarquardt()])
def test_units_change_nothing_when_standardized(optimizer):
    x, results = np.linspace(0, 2, 30), []
    for length, size in [(1, 1), (1e-6, 3e4)]:

        def decay(x, u, du, d2u, length=length):
            return length * du[:, 0, 0] + u[:, 0]

        net = fm.Network([1, 6, 1], "tanh", standardize=True, dtype="float64", seed=0)
        terms = {"jacobian": [-size / length], "equations": fm.Equation(length * x, decay)}
        loss = net.fit([0], [size], 5, optimizer=optimizer, **terms).loss[-1]
        value = net.gradients([0], [size], **terms).loss
        assert isinstance(optimizer, fm.SGD) or loss == pytest.approx(value)
        results.append([*net.predict(length * x)[:, 0] / size, loss / size**2])
    np.testing.assert_allclose(*results, rtol=1e-7)


SOURCE = np.linspace(1, 2, 40)


def filled_in(x, u, du, d2u):
    out = np.empty((len(x), 2))
    out[:, 0], out[:, 1] = u[:, 0], du[:, 1, 2]
    return out


@pytest.mark.parametrize(
    ("function", "entries", "is_traced"),
    [
        (lambda x, u, du, d2u: np.trace(d2u[:, 1], 0, 1, 2), [(1, 0, 0), (1, 1, 1), (1, 2, 2)], 1),
        (lambda x, u, du, d2u: np.einsum("ri,ri->r", du[:, 0, :2], x[:, 1:]), [(0, 0), (0, 1)], 1),
        (lambda x, u, du, d2u: du[:, 1] @ [1, 0, 2] + np.arctan(x[:, 0]), [(1, 0), (1, 2)], 1),
        (lambda x, u, du, d2u: np.linalg.norm(du[:, :, 1], axis=1) - 1, [(0, 1), (1, 1)], 1),
        (lambda x, u, du, d2u: -(abs(u - 1) ** 2.5) / np.log(3 + u) + 2**u, [(0,), (1,)], 1),
        (lambda x, u, du, d2u: np.tanh(u[:, 0]) * np.cos(u[:, 0] ** 3), [(0,)], 1),
        (lambda x, u, du, d2u: d2u[:, 0, 2, 1] - SOURCE, [(0, 1, 2)], 0),
        (lambda x, u, du, d2u: np.where(u[:, 0] > 500, du[:, 0, 1], 0), [(0,), (0, 1)], 0),
        (lambda x, u, du, d2u: np.maximum(u[:, 1], 0.9), [(1,)], 0),
        (lambda x, u, du, d2u: u[:, 1] / len(x) + x[:, 0].mean(), [(1,)], 0),
        (filled_in, [(0,), (1, 2)], 0),
    ],
)
def test_only_what_a_residual_reads_is_computed(function, entries, is_traced):
    net = dense_network([3, 4, 2], "tanh")
    points = inputs_for(net, 40)
    residual = Residual("it", function, points, 2)
    assert (residual.entries, bool(residual.code)) == (entries, bool(is_traced))

    def called(*arguments):
        return function(*(np.asarray(array, float) for array in arguments))

    ours, theirs = (
        net.gradients(points, points[:, :2], equations=fm.Equation(points, f))
        for f in (function, called)
    )
    assert ours.loss == pytest.approx(theirs.loss, rel=1e-12)
    assert_close(ours.weights[0], theirs.weights[0], "float64", 1e8)


def with_cell(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


POINTS = np.random.default_rng(0).uniform(1, 2, (20, 2))


def equation(function, points=POINTS):
    return {"equations": [fm.Equation(points, function)]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jacobian": POINTS.T}, r"shape \(20, 1, 2\), got \(2, 20\)"),
        ({"jacobian": with_cell(POINTS, (3, 1), np.inf)}, "inf in row 3, for output 0 and input 1"),
        ({"jacobian": POINTS * np.nan}, "at least one number"),
        ({"equations": [first_order]}, "list of fastmlp.Equation"),
        (equation(lambda x, u, du, d2u: d2u[:, 0, 0, 0]), "relu is straight"),
        (equation(lambda x, u, du, d2u: x[:, 0]), "must depend on u, du or d2u"),
        (equation(lambda x, u, du, d2u: u.sum()), r"\(20,\) or \(20, k\), got \(\)"),
        (equation(lambda x, u, du, d2u: u - x[:, 0]), r"\(rows,\) array combined with"),
        (equation(lambda x, u, du, d2u: u - u.mean()), "each row from that row"),
        (equation(lambda x, u, du, d2u: u * 1j), "real numbers"),
        (equation(lambda x, u, du, d2u: u / (x[:, :1] - POINTS[7, 0])), "not finite in row 7"),
        (equation(first_order, with_cell(POINTS, (4, 1), np.nan)), r"\[0\].X .* row 4, column 1"),
        (equation(first_order, POINTS[:, :1]), r"\[0\].X must have shape \(rows, 2\)"),
        (equation(first_order, POINTS[:0]), "at least one row"),
    ],
)
def test_what_is_refused_says_why_and_changes_nothing(options, message):
    net = fm.Network([2, 4, 1], standardize=True)
    before = snapshot(net)
    with pytest.raises((ValueError, TypeError), match=message):
        net.fit(POINTS, POINTS[:, 0], **options)
    assert_same_bits(net, before)


def test_other_refusals():
    net = fm.Network([2, 4, 1])
    with pytest.raises(ValueError, match="do not work with chunks"):
        net.fit([(POINTS, POINTS[:, 0])], jacobian=POINTS)
    with pytest.raises(TypeError, match="need a dense X"):
        net.fit(scipy.sparse.csr_matrix(POINTS), POINTS[:, 0], jacobian=POINTS)
    with pytest.raises(ValueError, match="NaN at row 4, column 1"):
        net.hessian(with_cell(POINTS, (4, 1), np.nan))
    with pytest.raises(ValueError, match="NaN for input 1, which holds category codes"):
        stack_network("embedding").fit(np.ones(5), [0, 0], jacobian=np.ones((2, 5)))
    with pytest.raises(fm.DivergenceError, match=r"\[0\]'s residual is not finite in row 0, at x"):
        net.fit(POINTS, POINTS[:, 0], **equation(lambda x, u, du, d2u: np.log(u - 99)))
    assert net.hessian(POINTS[:0]).shape == (0, 1, 2, 2)


def test_frames_go_by_name():
    pandas = pytest.importorskip("pandas")
    frame, slopes = (pandas.DataFrame(a, columns=["p", "T"]) for a in (POINTS, POINTS**2))
    net = dense_network([2, 4, 1], "tanh")
    twin = net.copy()

    def residual(x, u, du, d2u):
        return du[:, 0, 0] - x[:, 1]

    net.fit(frame, frame.p, 2, jacobian=slopes[["T", "p"]], **equation(residual, frame[["T", "p"]]))
    twin.fit(POINTS, POINTS[:, 0], 2, jacobian=POINTS**2, **equation(residual))
    assert_same_bits(net, twin)
    assert (net.hessian(frame[["T", "p"]]) == twin.hessian(POINTS)).all()


@pytest.mark.parametrize("optimizer", [fm.Adam(), fm.LBFGS(), fm.LevenbergMarquardt()])
def test_an_error_in_a_residual_ends_the_fit_and_leaves_a_usable_network(optimizer):
    net, armed = dense_network([2, 4, 1], "tanh"), []

    def residual(x, u, du, d2u):
        if armed:
            raise KeyboardInterrupt
        return np.maximum(du[:, 0, 0], 0)

    def arm(net, history):
        armed.append(snapshot(net))

    with pytest.raises(KeyboardInterrupt):
        net.fit(POINTS, POINTS[:, 0], optimizer=optimizer, callbacks=arm, **equation(residual))
    assert_same_bits(net, armed[0])
    assert net.epoch == 1
