"""A fit says what happened: no failure passes for success, and no setting is ignored."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import fastmlp as fm
from cases import DEVICE, assert_same_bits, linear_problem, snapshot

X, Y = linear_problem()
LABELS = np.digitize(Y, [-1, 1])


def network(activation="relu", **options):
    return fm.Network([4, 16, 1], activation, seed=0, device=DEVICE, **options)


def squared_error_with(gradient):
    return lambda p, y: (np.mean((p - y) ** 2), gradient(2 * (p - y) / y.size))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lbfgs_with_a_wrong_gradient(dtype):
    with pytest.warns(RuntimeWarning, match="disagree with that gradient"):
        history = network(dtype=dtype).fit(
            X, Y, 99, optimizer=fm.LBFGS(), loss=squared_error_with(np.negative)
        )
    assert history.stop_reason == "line_search_failed"
    right = squared_error_with(np.positive)
    history = fm.Network([4, 1], dtype=dtype).fit(X, Y + 1, 99, optimizer=fm.LBFGS(), loss=right)
    assert history.stop_reason == "converged"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_lbfgs_on_unscaled_inputs(activation, dtype):
    far = (X + 1e5).astype(dtype)
    with pytest.warns(RuntimeWarning, match=r"stalled.*inputs are not scaled.*1e\+05"):
        history = network(activation, dtype=dtype).fit(far, Y, 5000, optimizer=fm.LBFGS())
    assert history.stop_reason == "stalled"
    model = fm.MLPRegressor(activation=activation, solver="lbfgs", random_state=0, device=DEVICE)
    with pytest.warns(ConvergenceWarning, match="inputs are not scaled"):
        assert model.fit(far, Y).stop_reason_ == "stalled"


def test_a_good_fit_of_unscaled_data_has_converged():
    net = fm.Network([4, 1], dtype="float64")
    assert net.fit(100 * X, 1000 * Y, 500, optimizer=fm.LBFGS()).stop_reason == "converged"


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_plateau_at_the_start_is_not_convergence(early_stopping):
    inputs = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    labels = inputs[:, 1] > 2 * inputs[:, 0] ** 2 - 0.66
    model = fm.MLPClassifier((20, 20, 20), "logistic", random_state=0, device=DEVICE)
    with pytest.warns(ConvergenceWarning, match="no better than a constant.*relu"):
        model.set_params(early_stopping=early_stopping, tol=1e-3).fit(inputs, labels)
    assert model.stop_reason_ == "stalled"
    model.set_params(activation="relu", learning_rate_init=0.01).fit(inputs, labels)
    assert model.stop_reason_ == ("early_stopping" if early_stopping else "converged")


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "gaussian", "quantile"])
def test_a_fit_that_has_learned_gives_no_warning(loss):
    y = np.random.default_rng(0).poisson(50 * np.exp(0.2 * Y)) / (1 if loss == "poisson" else 50)
    model = fm.MLPRegressor(loss, (8,), learning_rate_init=0.03, tol=1e-2, max_iter=5000)
    assert model.set_params(random_state=0, device=DEVICE).fit(X, y).stop_reason_ == "converged"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"early_stopping": 0}, ValueError, "early_stopping must be at least 1"),
        ({"early_stopping": 0.0}, TypeError, "early_stopping must be an integer"),
        ({"resume": "no"}, TypeError, "resume must be True or False"),
        ({"optimizer": fm.LBFGS(), "shuffle": "blocks"}, ValueError, "does not apply to L-BFGS"),
        ({"optimizer": fm.LBFGS(), "shuffle": "yes"}, TypeError, "shuffle"),
        ({"optimizer": fm.LBFGS(), "clip_norm": "full"}, ValueError, "does not apply to L-BFGS"),
    ],
)
def test_a_setting_that_cannot_apply_is_an_error(options, error, message):
    with pytest.raises(error, match=message):
        network().fit(X, Y, **options)


@pytest.mark.parametrize("make", [fm.MLPRegressor, fm.TabularRegressor, fm.TabularClassifier])
def test_validation_weights_need_validation_rows(make):
    with pytest.raises(ValueError, match="sample_weight_val needs X_val"):
        make().fit(X, LABELS, sample_weight_val=np.ones(200))


def test_a_stopping_metric_needs_early_stopping():
    with pytest.warns(UserWarning, match="applies only with early_stopping"):
        fm.MLPRegressor(stopping_metric="score").partial_fit(X, Y)


def test_an_assigned_output_activation_applies():
    model = fm.MLPRegressor(device=DEVICE).partial_fit(X, Y)
    before = model.predict(X)
    model.out_activation_ = "tanh"
    np.testing.assert_allclose(model.predict(X), np.tanh(before))
    with pytest.raises(ValueError, match="out_activation_ cannot change"):
        model.partial_fit(X, Y)
    with pytest.raises(ValueError, match="out_activation_ must be one of"):
        model.out_activation_ = "other"

    model = fm.MLPClassifier(device=DEVICE).partial_fit(X, LABELS, classes=[0, 1, 2])
    labels, z = model.predict(X), model.network_.trace(X)[-1].z
    model.out_activation_ = "identity"
    np.testing.assert_array_equal(model.predict_proba(X), z)
    np.testing.assert_array_equal(model.predict(X), labels)


def test_the_documented_ways_to_write_weights_reach_the_network():
    net = network()
    net.weights[0].flat[:] = 0
    net.biases[1][...] = 3
    np.testing.assert_array_equal(net.predict(X), 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("early_stopping", [True, False])
def test_the_validation_score_is_that_of_the_returned_model(early_stopping):
    labels = Y + 3 * np.random.default_rng(1).standard_normal(200) > 0
    model = fm.MLPClassifier(learning_rate_init=0.03, warm_start=True, max_iter=40, random_state=0)
    for _ in range(2):
        model.set_params(early_stopping=early_stopping, device=DEVICE)
        model.fit(X[:60], labels[:60], X_val=X[60:], y_val=labels[60:])
        assert model.best_validation_score_ == model.score(X[60:], labels[60:])
    assert model.best_validation_score_ < max(model.validation_scores_)


def normed():
    return fm.Network.from_layers(4, [fm.BatchNorm(), fm.Dense(1)], seed=0, device=DEVICE)


@pytest.mark.parametrize("array", ["X", "y", "sample_weight"])
def test_a_refused_batch_leaves_no_trace(array, tmp_path):
    data = {"X": X.copy(), "y": Y.copy(), "sample_weight": np.ones(200)}
    first, second, options = normed(), normed(), {"epochs": 1, "batch_size": 50, "shuffle": False}
    second.fit(X[:100], Y[:100], **options)
    data[array][120] = np.nan
    np.save(tmp_path / "X.npy", data["X"])
    with pytest.raises(ValueError, match="NaN at row 120"):
        first.fit(**data | {"X": np.load(tmp_path / "X.npy", mmap_mode="r")}, **options)
    assert_same_bits(first, second)


def test_a_batch_that_a_python_loss_refuses_leaves_no_trace():
    net = normed()
    before = snapshot(net)
    with pytest.raises(KeyError):
        net.fit(X, Y, loss=lambda *_: {}["mine"])
    assert_same_bits(net, before)


@pytest.mark.parametrize("settings", [{"solver": "lbfgs"}, {}, {"early_stopping": True}], ids=str)
def test_a_bad_cell_in_a_memmap_is_named_by_every_solver(settings, tmp_path):
    np.save(tmp_path / "X.npy", np.where(X[77, 2] == X, np.nan, X))
    with pytest.raises(
        ValueError, match=r"^X must hold finite numbers, got NaN at row 77, column 2"
    ):
        fm.MLPRegressor(**settings).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), Y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elu_is_exact_near_zero(dtype):
    z = -np.logspace(-30, 1, 50).astype(dtype)
    np.testing.assert_allclose(fm.activations.elu(z), np.expm1(z), 4 * np.finfo(dtype).eps)


def test_a_history_shows_as_one_line():
    history = fm.History([2.0, *[1.0] * 1999], [3.0] * 2000, [], 7, "early_stopping")
    assert repr(history) == (
        "<History of 2,000 epochs, loss 2 to 1, val_loss 3 to 3, best_epoch 7, early_stopping>"
    )
