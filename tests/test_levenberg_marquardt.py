"""Levenberg–Marquardt takes the oracle's steps, and works with all that a fit can be given."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import fastmlp as fm
from cases import (
    DEVICE,
    STACKS,
    assert_close,
    assert_same_bits,
    dense_network,
    inputs_for,
    jitter,
    linear_problem,
    measures_costs,
    run_python,
    snapshot,
)
from oracle import Oracle, levenberg_marquardt_step

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="it runs on a CPU only")

LM = fm.LevenbergMarquardt()


def wave(rows=300, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    return X, np.sin(2 * X[:, 0]) * X[:, 1]


def traced(x, u, du, d2u):
    return np.stack([d2u[:, 0, 0, 2] * u[:, 1] - x[:, 0], du[:, 1, 3]], axis=1)


def called(x, u, du, d2u):
    return np.maximum(du[:, 0, 0], u[:, 1])


def check_step(net, rows, learners, slopes=False, residuals=()):
    random = np.random.default_rng(0)
    X, y = inputs_for(net, rows), random.standard_normal((rows, 2))
    weights, points = random.uniform(0, 2, rows), inputs_for(net, 9, seed=2)
    jacobian = np.where(random.random((rows, 2, 5)) < 0.5, 1, np.nan) if slopes else None
    twin, start = net.copy(), snapshot(net)
    ends = np.cumsum([start[key].size for key in learners])

    def flat(tensors):
        return np.concatenate([tensors[key].ravel() for key in learners])

    def all_residuals(cells):
        for key, part in zip(learners, np.split(cells, ends[:-1]), strict=True):
            twin.parameters[key].flat[:] = part
        parts = [np.sqrt(weights)[:, None] * (Oracle(twin).predict(X) - y)]
        if slopes:
            parts += [np.sqrt(weights)[:, None, None] * np.nan_to_num(twin.jacobian(X) - jacobian)]
        for residual in residuals:
            jets = twin.predict(points), twin.jacobian(points), twin.hessian(points)
            parts += [residual(points, *jets)]
        return np.concatenate([part.ravel() / part.size**0.5 for part in parts])

    penalties = flat({k: 0 * t + 0.01 * ("weight" in k or "table" in k) for k, t in start.items()})
    step = levenberg_marquardt_step(all_residuals, flat(start), 300, penalties)
    equations = [fm.Equation(points, residual) for residual in residuals]
    options = {"sample_weight": weights, "l2": 0.01, "jacobian": jacobian, "equations": equations}
    history = net.fit(X, y, 1, optimizer=fm.LevenbergMarquardt(300, coarse_start=False), **options)
    assert_close(flat(net.parameters) - flat(start), step, "float64", 1e8)
    assert history.loss == pytest.approx([net.gradients(X, y, **options).loss])
    for key in start.keys() - learners:
        assert (net.parameters[key] == start[key]).all()


@pytest.mark.parametrize("rows", [3, 530])  # fewer residuals than parameters, and more
@pytest.mark.parametrize("residuals", [(), (traced, called)])
def test_a_step_is_the_oracles(rows, residuals):
    net = dense_network([5, 9, 6, 2], "tanh")
    check_step(net, rows, list(net.parameters), bool(residuals), residuals)


def test_a_step_through_layers_whose_own_squares_are_summed_by_pairs():
    layers = [fm.Dense(17, "tanh"), fm.Dense(19, "tanh"), fm.Dense(14, "tanh", bias=False)]
    net = fm.Network.from_layers(5, [*layers, fm.Dense(2)], dtype="float64", seed=0)
    check_step(net, 390, [key for key in net.parameters if key != "layers.2.bias"])


def test_many_outputs_are_fitted_as_each_would_be_alone():
    X, targets = wave(200)[0], np.random.default_rng(0).standard_normal((200, 30))
    net = fm.Network([2, 30], dtype="float64", seed=0)
    net.fit(X, targets, 50, optimizer=fm.LevenbergMarquardt(tolerance=0))
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(200)]), targets, rcond=None)[0]
    np.testing.assert_allclose(net.weights[0], expected[:2], atol=1e-7)


@pytest.mark.parametrize("name", ["activation", "layer_norm", "batch_norm", "embedding"])
def test_a_step_through_other_and_frozen_layers(name):
    layers = [fm.Embedding({1: 4, 4: 3}, 3), *STACKS[name][1:]] if "emb" in name else STACKS[name]
    net = jitter(fm.Network.from_layers(5, layers, dtype="float64", seed=1))
    frozen = [i for i, layer in enumerate(layers) if isinstance(layer, fm.BatchNorm)] or [-1]
    net.freeze(*frozen)
    paths = [str(i % len(layers)) for i in frozen]
    check_step(net, 70, [key for key in net.parameters if key.split(".")[1] not in paths])


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-4), ("float64", 1e-5)])
def test_it_fits_outputs_of_unlike_sizes_to_many_digits(dtype, error):
    def outputs(X):
        return np.column_stack([3e5 + 1e5 * np.sin(X[:, 0]) * X[:, 1], 1e-6 * np.exp(X[:, 0])])

    X, unseen = wave(500)[0], 0.9 * wave(seed=1)[0]
    net = fm.Network([2, 12, 12, 2], "tanh", standardize=True, dtype=dtype, seed=0)
    history = net.fit(X, outputs(X), 200, optimizer=LM)
    errors = (net.predict(unseen) - outputs(unseen)).std(axis=0) / outputs(X).std(axis=0)
    assert errors.max() < error
    assert history.loss[-1] == pytest.approx(net.loss(X, outputs(X)))


def test_a_coarse_start_gains_digits_and_never_loses_any():
    X, y = wave(3000)
    X, y = X[np.argsort(y)], np.sort(y)
    plain, coarse = (dense_network([2, 12, 1], "tanh") for _ in range(2))
    (slow,) = plain.fit(X, y, 1, optimizer=fm.LevenbergMarquardt(coarse_start=False)).loss
    (fast,) = coarse.fit(X, y, 1, optimizer=LM).loss
    assert coarse.epoch == 1
    assert coarse.loss(X, y) == pytest.approx(fast)
    assert fast < slow / 1000

    weights = np.where(np.arange(3000) == 1, 1e6, 1)  # on a row that the samples miss
    y[1] += 1
    before = coarse.fit(X, y, 30, sample_weight=weights).loss[-1]
    coarse.reset_optimizer()
    assert coarse.fit(X, y, 1, sample_weight=weights).loss[0] <= before


def test_it_converges_to_ridge_regression():
    (X, y), net = linear_problem(), fm.Network([4, 1], dtype="float64")
    history = net.fit(X, y + 3, 100, optimizer=fm.LevenbergMarquardt(tolerance=0), l2=0.5)
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred / 200 + 0.25 * np.eye(4), centred.T @ y / 200)
    assert history.stop_reason == "converged"
    np.testing.assert_allclose(net.weights[0][:, 0], expected, atol=1e-7)


def test_a_fit_that_is_no_better_than_a_constant_warns():
    with pytest.warns(RuntimeWarning, match="stalled"):
        history = fm.Network([2, 4, 1], "tanh", init="zeros").fit(*wave(), 99, optimizer=LM)
    assert history.stop_reason == "stalled"


def test_early_stopping_keeps_the_best_weights():
    (X, y), held = wave(40), wave(seed=1)
    noisy, net = y + np.random.default_rng(2).normal(0, 0.3, 40), dense_network([2, 30, 1], "tanh")
    history = net.fit(X, noisy, 200, optimizer=LM, validation=held, early_stopping=5)
    assert history.stop_reason == "early_stopping"
    assert net.loss(*held) == min(history.val_loss) < history.val_loss[-1]


def test_it_goes_on_exactly_from_calls_pickles_and_checkpoints(tmp_path):
    whole, parts, broken, again = (dense_network([2, 9, 1], "tanh") for _ in range(4))
    whole.fit(*wave(), 12, optimizer=LM)
    parts.fit(*wave(), 5, optimizer=LM)
    parts = pickle.loads(pickle.dumps(parts))
    parts.fit(*wave(), 7)
    options = {"optimizer": LM, "checkpoint": tmp_path / "net.safetensors", "resume": True}
    broken.fit(*wave(), 12, callbacks=lambda net, history: net.epoch == 4, **options)
    assert len(again.fit(*wave(), 12, **options).loss) == 8
    assert_same_bits(parts, whole)
    assert_same_bits(again, whole)


@pytest.mark.parametrize(("optimizer", "rows"), [(LM, 20), (LM, 1500), (fm.Adam(), 1500)])
def test_the_thread_count_changes_no_bit(optimizer, rows):
    before, results = fm.get_num_threads(), []
    try:
        for threads in (1, 3):
            fm.set_num_threads(threads)
            net = dense_network([5, 20, 20, 2], "tanh")
            X = inputs_for(net, rows)
            equations = [fm.Equation(X, traced), fm.Equation(X[:99], called)]
            net.fit(X, X[:, :2], 2, "full", optimizer, equations=equations)
            net.fit(X, X[:, :2], 1, "full")
            results.append(snapshot(net) | {"hessian": net.hessian(X)})
    finally:
        fm.set_num_threads(before)
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (lambda: fm.Network([2, 600, 600, 1]), {}, "too many .* Use L-BFGS or Adam"),
        (lambda: fm.Network([2, 1]), {"loss": "huber"}, "needs loss='squared_error'"),
        (lambda: fm.Network([2, 1]), {"batch_size": 9}, "batch_size does not apply to Leven"),
        (lambda: fm.Network([2, 1], precision="bfloat16"), {}, "bfloat16"),
        (lambda: fm.Network.from_layers(2, [fm.Dropout(0.1), fm.Dense(1)]), {}, "Dropout"),
        (lambda: fm.Network.from_layers(2, [fm.Dense(1, frozen=True)]), {}, "nothing to train"),
    ],
)
def test_refusals(network, options, message):
    with pytest.raises(ValueError, match=message):
        network().fit(*wave(2000), optimizer=LM, **options)


def test_an_overflow_is_an_error():
    X, y = wave()
    with pytest.raises(fm.DivergenceError, match="not finite"):
        dense_network([2, 3, 1]).fit(X, 1e200 * y, optimizer=LM)


@measures_costs
def test_memory_does_not_grow_with_the_rows_and_ctrl_c_is_heard():
    program = """
        import resource, signal
        X = np.random.default_rng(0).random((1_000_000, 2))
        net = fm.Network([2, 3, 1], "tanh", dtype="float64")
        def peak_after(rows):
            net.fit(X[:rows], X[:rows, 0], 1, optimizer=fm.LevenbergMarquardt())
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        few = peak_after(10_000)
        assert peak_after(None) - few < 4000

        net = fm.Network([2, 40, 40, 1], "tanh")
        before = net.predict(X[:5])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            net.fit(X, X[:, 0], 1, optimizer=fm.LevenbergMarquardt(coarse_start=False))
        except KeyboardInterrupt:
            print((net.predict(X[:5]) == before).all(), net.epoch)
    """
    assert run_python(program).stdout == "True 0\n"


def test_the_regressors_solver():
    X, y = wave()
    weights = np.arange(300) % 3
    settings = {"hidden_layer_sizes": 10, "activation": "tanh", "solver": "lm", "random_state": 0}
    model = fm.MLPRegressor(**settings, alpha=0.01, max_iter=1000).fit(X, y, weights)
    assert model.stop_reason_ == "converged"
    assert model.score(*wave(seed=1)) > 0.999
    penalty = 0.01 / 2 * sum(np.sum(w**2) for w in model.coefs_) / weights.sum()
    misfit = np.average((model.predict(X) - y) ** 2, weights=weights) / 2
    assert model.loss_ == pytest.approx(misfit + penalty)
    sparse = fm.MLPRegressor(**model.get_params()).fit(scipy.sparse.csr_matrix(X), y, weights)
    assert_same_bits(sparse.network_, model.network_)
    assert fm.MLPRegressor(**settings, early_stopping=True).fit(X, y).best_validation_score_ > 0.99
    assert not hasattr(model, "partial_fit")
    with pytest.raises(ValueError, match="too many"):
        model.set_params(hidden_layer_sizes=(1000, 1000)).fit(X, y)
    assert_same_bits(model.network_, sparse.network_)
    with pytest.raises(ValueError, match="solver"):
        fm.MLPClassifier(**settings).fit(X, y > 0)
