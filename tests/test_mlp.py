"""The MLP estimators beside scikit-learn's, their additions, and the faults they must not share."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import threadpoolctl
from sklearn import neural_network
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastmlp as fm
from cases import DEVICE, linear_problem, run_python

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = linear_problem()
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]
TASKS = {
    "regression": ("MLPRegressor", Y, {}),
    "three targets": ("MLPRegressor", X[:, :3] ** 2, {}),
    "poisson": ("MLPRegressor", np.round(abs(Y)), {"loss": "poisson"}),
    "binary": ("MLPClassifier", Y > 0, {}),
    "multiclass": ("MLPClassifier", LABELS, {}),
    "multilabel": ("MLPClassifier", (X[:, :3] > 0).astype(int), {}),
}


def regressor(**settings):
    return fm.MLPRegressor(
        **{"hidden_layer_sizes": (12,), "random_state": 0, "device": DEVICE} | settings
    )


def classifier(**settings):
    return fm.MLPClassifier(
        **{"hidden_layer_sizes": (12,), "random_state": 0, "device": DEVICE} | settings
    )


def assert_same_weights(first, second, tolerance=0.0):
    for a, b in zip(
        first.coefs_ + first.intercepts_, second.coefs_ + second.intercepts_, strict=True
    ):
        np.testing.assert_allclose(a, b, 0, tolerance)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_every_parameter_has_the_same_default_and_place(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (fm, neural_network))
    for key, parameter in theirs.items():
        assert (ours[key].default, ours[key].kind) == (parameter.default, parameter.kind)
    positional = [key for key in theirs if theirs[key].kind != inspect.Parameter.KEYWORD_ONLY]
    assert list(ours)[: len(positional)] == positional


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 0.3},
        {"activation": "logistic", "tol": 0.02, "n_iter_no_change": 3},
        {"solver": "sgd", "nesterovs_momentum": False, "activation": "tanh"},
        {
            "solver": "sgd",
            "learning_rate": "invscaling",
            "power_t": 0.2,
            "learning_rate_init": 0.01,
        },
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 10.0, "n_iter_no_change": 2},
    ],
    ids=str,
)
def test_without_shuffling_training_is_scikit_learns(task, settings):
    name, y, extra = TASKS[task]
    settings = (
        settings | extra | {"batch_size": 64, "shuffle": False, "max_iter": 25, "random_state": 3}
    )
    if y.ndim == 2 and "tol" in settings and name == "MLPRegressor":
        settings["tol"] = 10.0  # its loss is averaged over the targets, and ours is their sum
    ours = getattr(fm, name)(hidden_layer_sizes=(9, 5), device=DEVICE, **settings).fit(X, y)
    theirs = getattr(neural_network, name)(hidden_layer_sizes=(9, 5), **settings).fit(X, y)
    assert_same_weights(ours, theirs, 1e-9)
    for attribute in (
        "n_iter_",
        "t_",
        "n_layers_",
        "n_outputs_",
        "out_activation_",
        "n_features_in_",
    ):
        assert getattr(ours, attribute) == getattr(theirs, attribute)
    if task != "three targets":
        np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_)
        assert ours.best_loss_ == pytest.approx(theirs.best_loss_)
    if name == "MLPClassifier":
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
        np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X))
    else:
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


def test_the_reported_loss_is_the_one_whose_gradient_is_followed():
    y, rate = X[:, :3] ** 2, 1e-7
    model = regressor(
        solver="sgd", momentum=0, learning_rate_init=rate, alpha=0.5, max_iter=1, warm_start=True
    )
    before = [array.copy() for array in model.fit(X, y).coefs_ + model.intercepts_]
    after = [array.copy() for array in model.fit(X, y).coefs_ + model.intercepts_]
    squared_gradient = sum(
        (((a - b) / rate) ** 2).sum() for a, b in zip(after, before, strict=True)
    )
    assert -np.diff(model.fit(X, y).loss_curve_)[-1] == pytest.approx(rate * squared_gradient, 1e-4)


def test_sample_weights_act_at_batch_size_one():
    y, weights = np.arange(200) % 2, np.where(np.arange(200) % 2, 100, 1)
    model = regressor(batch_size=1).fit(np.zeros((200, 1)), y, weights)
    assert model.predict([[0]]) == pytest.approx(0.99, abs=0.02)
    assert np.isfinite(regressor(batch_size=4).fit(X, Y, np.arange(200) < 3).loss_)
    with pytest.raises(ValueError, match=r"not negative, got -1\.0 at row 0"):
        regressor().fit(X, Y, -np.ones(200))


@pytest.mark.parametrize(
    "settings", [{}, {"dropout": 0.2}, {"solver": "sgd", "learning_rate": "invscaling"}], ids=str
)
@pytest.mark.parametrize(
    "carry", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_partial_fits_are_epochs(settings, carry):
    whole, parts = (classifier(max_iter=6, batch_size=32, **settings) for _ in "12")
    for _ in range(6):
        parts = carry(parts.partial_fit(X, LABELS, classes=["top", "mid", "low"]))
    assert_same_weights(parts, whole.fit(X, LABELS))
    assert parts.loss_curve_ == whole.loss_curve_


def test_a_new_rate_applies_between_partial_fits():
    model = regressor().partial_fit(X, Y).partial_fit(X, Y)
    twin = copy.deepcopy(model)
    assert_same_weights(model.set_params(learning_rate_init=1e-15).partial_fit(X, Y), twin, 1e-12)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_patience_starts_afresh_on_a_warm_start(early_stopping):
    model = regressor(
        warm_start=True, max_iter=3000, learning_rate_init=0.01, early_stopping=early_stopping
    )
    assert model.fit(X, Y).fit(X, -Y).score(X, -Y) > 0.98


@pytest.mark.parametrize(
    "change",
    [
        {"hidden_layer_sizes": (13,)},
        {"hidden_layer_sizes": (12, 12)},
        {"activation": "tanh"},
        {"loss": "poisson"},
    ],
)
def test_a_setting_that_cannot_change_is_named(change):
    model = regressor(warm_start=True, max_iter=2).fit(X, abs(Y))
    expected = model.predict(X)
    for call in (model.set_params(**change).fit, model.partial_fit):
        with pytest.raises(ValueError, match=f"{next(iter(change))} cannot change"):
            call(X, abs(Y))
    np.testing.assert_array_equal(model.predict(X), expected)


def test_the_solver_and_dropout_can_change():
    model = regressor(warm_start=True, solver="lbfgs").fit(X, Y)
    for change in ({"solver": "sgd"}, {"solver": "adam", "dropout": 0.01}):
        assert model.set_params(max_iter=1, **change).fit(X, Y).score(X, Y) > 0.99
    assert fm.Dropout(0.01) in model.network_.layers


def test_no_option_is_ignored_in_silence():
    with pytest.warns(UserWarning, match="applies only to solver='sgd'"):
        regressor(learning_rate="adaptive", max_iter=1).fit(X, Y)
    with pytest.raises(ValueError, match="dropout needs"):
        regressor(solver="lbfgs", dropout=0.1).fit(X, Y)
    model = regressor(solver="lbfgs", early_stopping=True).fit(X, np.roll(Y, 1))
    assert len(model.validation_scores_) == model.n_iter_ < 60


def test_rare_positives_do_not_stop_training_early():
    inputs, score = linear_problem(2000)
    y = score > np.quantile(score, 0.97)
    model = classifier(hidden_layer_sizes=(100,), early_stopping=True).fit(inputs, y)
    assert model.predict(inputs)[y].mean() > 0.7


@pytest.mark.parametrize(
    ("make", "y", "score"), [(classifier, LABELS, accuracy_score), (regressor, Y, r2_score)]
)
@pytest.mark.parametrize("metric", ["loss", "score"])
def test_ones_own_validation_set(make, y, score, metric):
    model = make(early_stopping=True, stopping_metric=metric, learning_rate_init=0.3)
    model.fit(X[:30], y[:30], X_val=X[30:], y_val=y[30:])
    scores, losses = model.validation_scores_, model.validation_loss_curve_
    assert model.t_ == 30 * len(scores) == 30 * len(losses)
    kept = np.argmin(losses) if metric == "loss" else np.argmax(scores)
    assert score(y[30:], model.predict(X[30:])) == pytest.approx(scores[kept])


@pytest.mark.parametrize("form", [pd.DataFrame, scipy.sparse.csr_array])
def test_a_scorer_as_the_stopping_metric(form):
    inputs = form(X).add_prefix("x") if form is pd.DataFrame else form(X)
    assert (
        classifier(early_stopping=True, stopping_metric="f1_macro").fit(inputs, LABELS).n_iter_ > 10
    )
    assert (
        regressor(early_stopping=True, stopping_metric=lambda *_: 1.0).fit(inputs, Y).n_iter_ == 12
    )


def test_class_weight_is_sample_weight():
    weighted = classifier(class_weight={"mid": 4}, max_iter=5).fit(X, LABELS)
    assert_same_weights(
        weighted, classifier(max_iter=5).fit(X, LABELS, np.where(LABELS == "mid", 4, 1))
    )
    with pytest.raises(ValueError, match=r"class_weight names \['middle'\]"):
        classifier(class_weight={"middle": 4}).fit(X, LABELS)
    balanced = classifier(class_weight="balanced", solver="lbfgs").fit(
        np.zeros((200, 1)), np.arange(200) < 9
    )
    np.testing.assert_allclose(balanced.predict_proba([[0]]), 0.5, atol=1e-3)


def test_further_losses_and_activations():
    noisy = Y + np.random.default_rng(1).standard_normal(200)
    settings = {
        "activation": "silu",
        "learning_rate_init": 0.02,
        "early_stopping": True,
        "n_iter_no_change": 30,
    }
    for loss in ("absolute_error", "huber", "gaussian", "quantile"):
        assert regressor(loss=loss, **settings).fit(X, noisy).score(X, Y) > 0.9
    low, high = regressor(loss=fm.Quantile([0.1, 0.9]), **settings).fit(X, noisy).predict(X).T
    assert np.mean((low < noisy) & (noisy < high)) == pytest.approx(0.8, abs=0.1)


def test_labels_of_every_kind():
    one = classifier(max_iter=2).fit(X, np.full(200, "only"))
    assert (one.predict_proba(X) == np.ones((200, 1))).all()
    assert set(one.predict(X)) == {"only"}
    rare = np.append(LABELS[:-1], "one")
    assert classifier(max_iter=2, early_stopping=True).fit(X, rare).predict_proba(X).shape == (
        200,
        4,
    )
    partial = classifier().partial_fit(X[:2], np.array([5, 5]), classes=[9, 5, 7])
    assert partial.predict_proba(X).shape == (200, 3)
    with pytest.raises(ValueError, match=r"label .*6.* at row 1"):
        partial.partial_fit(X[:2], np.array([5, 6]))
    for y in (
        pd.Series(LABELS, dtype="category"),
        pd.Series(Y > 0, dtype=object),
        pd.Series(Y > 0, dtype="Int64"),
    ):
        assert set(classifier(max_iter=2).fit(X, y).classes_) == set(y)
    with pytest.raises(ValueError, match=r"missing\) at row 3"):
        classifier().fit(X[:4], pd.Series(["a", "b", "a", None]))


def test_saturated_log_probabilities_are_finite():
    for y in (Y > 0, LABELS):
        assert np.isfinite(classifier(max_iter=2).fit(X, y).predict_log_proba(1e5 * X)).all()


def test_bad_input_is_located_and_loses_nothing():
    model, bad = regressor(max_iter=2).fit(X, Y).partial_fit(X, Y), X.copy()
    expected, bad[7, 2] = model.predict(X), np.nan
    for call, message in [
        (lambda: model.predict(bad), "NaN at row 7, column 2"),
        (lambda: model.partial_fit(bad, Y), "NaN at row 7, column 2"),
        (lambda: model.fit(bad[:, :3], Y), "NaN at row 7, column 2"),
        (lambda: model.fit(X, bad[:, 2]), "y must hold finite numbers, got NaN at row 7"),
        (lambda: model.fit(np.ma.masked_invalid(bad), Y), "masked cell"),
        (lambda: model.fit(X, Y[:9]), r"shape \(200,\).*got \(9,\)"),
        (lambda: model.fit(X, Y, X_val=bad, y_val=Y), "validation X"),
        (lambda: model.predict(X[0]), "Reshape your data"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        np.testing.assert_array_equal(model.predict(X), expected)


def test_bad_models_are_errors():
    model = regressor(solver="sgd", learning_rate_init=10)
    with pytest.raises(ValueError, match="learning_rate_init is too high"):
        model.fit(X, 1000 * Y)
    assert np.isfinite(model.predict(X)).all()
    with pytest.raises(ValueError, match="not negative"):
        regressor(loss="poisson").fit(X, Y)


def test_reordered_columns_are_an_error():
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        regressor(max_iter=1).fit(frame, Y).predict(frame[list("bacd")])


def test_coefs_can_be_read_and_assigned():
    model = regressor(max_iter=2).fit(X, Y)
    old, expected = model.coefs_, model.predict(X)
    model.coefs_ = [np.zeros_like(w) for w in old]
    assert np.ptp(model.predict(X)) == 0
    model.coefs_ = old
    np.testing.assert_array_equal(model.predict(X), expected)
    model.intercepts_[1] += 1
    np.testing.assert_allclose(model.predict(X), expected + 1)
    model.coefs_, model.intercepts_ = [np.eye(4, 2), np.ones((2, 1))], [np.zeros(2), np.zeros(1)]
    np.testing.assert_allclose(model.predict(X), np.maximum(X[:, :2], 0).sum(axis=1))
    with pytest.raises(NotFittedError):
        _ = regressor().coefs_


def test_the_network_is_the_model():
    model = regressor(solver="lbfgs").fit(X, Y)
    np.testing.assert_allclose(model.network_.jacobian(X).mean(axis=0), [[1, 2, 0, -1]], atol=0.02)


def test_a_convergence_warning():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        regressor(max_iter=2).fit(X, Y)


def test_pipelines_searches_and_calibration():
    pipeline = make_pipeline(StandardScaler(), classifier(learning_rate_init=0.05, tol=0.01))
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e-4, 100]}, cv=2, n_jobs=2).fit(
        X, LABELS
    )
    assert search.best_params_ == {"mlpclassifier__alpha": 1e-4}
    assert CalibratedClassifierCV(pipeline, cv=2).fit(X, LABELS).score(X, LABELS) > 0.85


def test_joblib_workers_share_the_cores():
    run_python("""
    import joblib
    counts = joblib.Parallel(joblib.cpu_count())(joblib.delayed(fm.get_num_threads)() for _ in "ab")
    assert counts == [1, 1], counts
    """)


@pytest.mark.parametrize("user_api", [None, "blas"])
def test_threadpoolctl_limits_are_obeyed(user_api):
    before = fm.get_num_threads()
    with threadpoolctl.threadpool_limits(1, user_api):
        assert fm.get_num_threads() == 1
    assert fm.get_num_threads() == before


def test_ctrl_c_ends_a_grid_search():
    run_python("""
    import signal
    from sklearn.model_selection import GridSearchCV
    X, model = np.random.rand(500, 4), fm.MLPRegressor(max_iter=10**9, n_iter_no_change=np.inf)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        GridSearchCV(model, {"alpha": [1, 2]}).fit(X, X[:, 0])
    except KeyboardInterrupt:
        raise SystemExit(0)
    raise SystemExit(1)
    """)
