"""The tabular estimators: what they learn, and what they hand back."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastmlp as fm
from cases import DEVICE, DTYPES, assert_close, linear_problem, run_python
from fastmlp._layers import ColumnCurves
from fastmlp._sklearn.tabular.ensemble import recipes as _recipes
from fastmlp._sklearn.tabular.ensemble import student as _student
from fastmlp._sklearn.tabular.ensemble.basis import Basis, tabulate

X, Y = linear_problem(600)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]
QUICK = {"effort": 0.15, "random_state": 0, "device": DEVICE}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [fm.TabularClassifier(effort=0.1), fm.TabularRegressor(effort=0.1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall into other folds and "
        "batches than weighted ones do"
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def dense_encoding(positions, size, basis):
    """A column's factor on each of its rows after the scale, written out in full."""
    gains, means, knots = basis[1:].T
    if size < 0:
        return np.eye(-size)[positions.astype(int)] * gains
    value = np.interp(positions, np.arange(size + 1), knots[1:])
    through = np.clip(positions[:, None] - np.arange(size), 0, 1) - means[2:]
    present = np.column_stack([value, 0 * value, through])
    return np.where(positions[:, None] < 0, np.arange(size + 2) == 1, present) * gains


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [1, 2, 4, 8])
def test_the_first_layer_against_its_dense_form(width, dtype):
    random, sizes = np.random.default_rng(0), [1, -1, 7, -5, 130] * 7
    net = fm.Network.from_layers(35, [ColumnCurves(sizes, width)], dtype=dtype, device=DEVICE)
    curves, basis = net.parameters.values()
    curves[:], basis[:] = random.standard_normal(curves.shape), random.random(basis.shape)
    columns = [
        random.integers(-n, size=50) if n < 0 else np.append(random.uniform(0, n, 47), [-1, 0, n])
        for n in sizes
    ]
    inputs, y = np.column_stack(columns).astype(dtype), random.standard_normal((50, 35 * width))
    outputs, gradients, start = [], [], 0
    for positions, size, target in zip(
        inputs.T.astype(float), sizes, np.hsplit(y, 35), strict=True
    ):
        rows = slice(start, start := start + (size + 3 if size > 0 else 1 - size))
        table, encoding = curves[rows].astype(float), dense_encoding(positions, size, basis[rows])
        scale, unscaled = 1 + basis[rows][0, 0] * table[0], encoding @ table[1:]
        outputs.append(scale * unscaled)
        delta = 2 * (outputs[-1] - target) / y.size
        gradients += [
            basis[rows][0, 0] * (delta * unscaled).sum(axis=0),
            encoding.T @ (delta * scale),
        ]
    assert_close(net.predict(inputs), np.hstack(outputs), dtype)
    fixed = fm.Network.from_layers(35, [ColumnCurves(sizes, width, True)], device=DEVICE)
    fixed.parameters["layers.0.curves"][:] = tabulate(Basis(sizes, None, None), curves, basis)
    assert_close(fixed.predict(inputs), np.hstack(outputs), "float32")
    assert_close(
        net.gradients(inputs, y).parameters["layers.0.curves"], np.vstack(gradients), dtype
    )


@pytest.mark.filterwarnings("ignore:unused columns")
@pytest.mark.parametrize(
    ("change_x", "factor", "shift"),
    [
        (lambda X: X, 50_000, 300_000),
        (lambda X: X, 1e-4, 0),
        (lambda X: X * 1e300, 1e200, 0),
        (lambda X: np.column_stack([X, np.full(600, 1e6)]), 1, 0),
        (lambda X: 1.7e9 + 10 * X, 1, 0),
        (lambda X: np.vstack([[1e30, 0, 0, 0], X[1:]]), 1, 0),
    ],
)
def test_any_scale_gives_the_same_quality(change_x, factor, shift):
    inputs = change_x(X)
    model = fm.TabularRegressor(**QUICK).fit(inputs[:400], factor * Y[:400] + shift)
    assert np.std((model.predict(inputs[400:]) - shift) / factor - Y[400:]) < 0.1 * Y.std()


def test_a_sharp_rule_among_idle_columns():
    inputs = np.random.default_rng(0).lognormal(size=(1600, 30))
    y = (inputs[:, 3] > 1.5) | ((inputs[:, 7] > 0.3) & (inputs[:, 7] < 0.5))
    model = fm.TabularClassifier(**QUICK | {"effort": 0.4}).fit(inputs[:800], y[:800])
    assert model.score(inputs[800:], y[800:]) > 0.97


def test_probabilities_are_calibrated():
    inputs, score = linear_problem(8000)
    chances = 1 / (1 + np.exp(-score))
    y = np.random.default_rng(1).random(8000) < chances
    predicted = (
        fm.TabularClassifier(**QUICK).fit(inputs[:3000], y[:3000]).predict_proba(inputs[3000:])
    )
    np.testing.assert_allclose(predicted.sum(axis=1), 1)
    bins = np.digitize(predicted[:, 1], [0.05, 0.2, 0.5, 0.8, 0.95])
    gaps = np.bincount(bins, predicted[:, 1] - chances[3000:]) / np.bincount(bins)
    assert abs(gaps).max() < 0.04


def test_intervals_cover_and_follow_the_noise():
    inputs, y = linear_problem(8000)
    noisy = inputs[:, 2] > 0
    y = y + np.where(noisy, 1, 0.2) * np.random.default_rng(1).standard_normal(8000)
    model = fm.TabularRegressor(**QUICK | {"effort": 0.4}).fit(inputs[:3000], y[:3000])
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(inputs[3000:], coverage)
        assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) == pytest.approx(coverage, abs=0.025)
    assert (high - low)[noisy[3000:]].mean() > 3 * (high - low)[~noisy[3000:]].mean()


@pytest.mark.parametrize("classifies", [False, True])
def test_one_network_stands_in_for_the_ensemble(classifies):
    inputs, score = linear_problem(3000)
    y = score + np.random.default_rng(1).standard_normal(3000)
    kind, y = (fm.TabularClassifier, y > 0) if classifies else (fm.TabularRegressor, y)
    compact, whole = (
        kind(**QUICK | {"effort": 0.4}, compact=c).fit(inputs[:1000], y[:1000])
        for c in (True, False)
    )
    assert (compact.n_networks_, whole.n_networks_ >= 5) == (1, True)
    ours, theirs = (
        (m.predict_proba if classifies else m.predict)(inputs[1000:]) for m in (compact, whole)
    )
    assert np.std(ours - theirs) < 0.05 * np.std(theirs)


def test_a_recipe_that_diverges_is_left_out_of_the_blend(monkeypatch):
    first, *others = _recipes.PORTFOLIO
    monkeypatch.setattr(_recipes, "PORTFOLIO", (replace(first, rate=1e30), *others))
    assert fm.TabularRegressor(**QUICK).fit(X, Y).score(X, Y) > 0.98


def test_a_student_that_strays_is_turned_down(monkeypatch):
    monkeypatch.setattr(_student, "STUDENTS", [replace(s, rate=1e-9) for s in _student.STUDENTS])
    compact, whole = (fm.TabularRegressor(**QUICK, compact=c).fit(X, Y) for c in (True, False))
    np.testing.assert_array_equal(compact.predict(X), whole.predict(X))


@pytest.mark.parametrize("knots", [[-3.5, 0, 3], [-3, 0, 1e9], [-3, np.nan, 3], [0, 0], [0]])
def test_knots_that_a_damaged_file_may_hold_are_refused(knots):
    with pytest.raises(ValueError, match="knots from -3 to 3"):
        fm._core.NumberColumn(0, 1, knots)


def test_positions_among_crowded_knots():
    random = np.random.default_rng(0)
    knots = np.unique([-3, 3, *random.uniform(-3, 3, 40), *random.normal(1, 1e-4, 60)])
    values = np.concatenate([random.standard_cauchy(500), random.normal(1.0607, 1e-4, 500)])
    encoder = fm._core.TableEncoder([fm._core.NumberColumn(0, 1, knots)])
    expected = np.interp(values / np.sqrt(1 + values**2 / 9), knots, np.arange(len(knots)))
    assert_close(encoder.encode(values[:, None])[:, 0], expected, "float32", 2)
    ends = encoder.encode(np.array([[-1e308], [1e308], [np.nan]]))
    assert ends.ravel().tolist() == [0, len(knots) - 1, -1]


def test_several_targets_and_their_shapes():
    y = np.column_stack([Y, 1e6 * X[:, 2], np.full(600, 7)])
    model = fm.TabularRegressor(**QUICK).fit(X, y)
    assert model.score(X, y) > 0.99
    assert {a.shape for a in (model.predict(X), *model.predict_interval(X))} == {(600, 3)}
    assert model.fit(X, y[:, :1]).predict(X).shape == (600, 1)
    assert model.predict(X[:0]).shape == (0, 1)


@pytest.mark.filterwarnings("ignore:unused columns")
def test_weights():
    nothing, y = np.zeros((400, 1)), np.arange(400) % 4 == 0
    weighted = fm.TabularRegressor(**QUICK | {"effort": 0.5}).fit(
        nothing, 1.0 * y, np.where(y, 9, 1)
    )
    assert weighted.predict(nothing[:1]) == pytest.approx(0.75, abs=0.05)
    for class_weight, expected in [(None, 0.25), ("balanced", 0.5), ({True: 9}, 0.75)]:
        model = fm.TabularClassifier(**QUICK, class_weight=class_weight).fit(nothing, y)
        assert model.predict_proba(nothing[:1])[0, 1] == pytest.approx(expected, abs=0.05)
    ignoring = fm.TabularRegressor(**QUICK).fit(
        X, np.append(Y[:300], Y[300:] + 1e9), np.arange(600) < 300
    )
    np.testing.assert_array_equal(ignoring.predict(X), ignoring.fit(X[:300], Y[:300]).predict(X))


def test_ones_own_validation_set_sets_the_calibration():
    model, y = fm.TabularClassifier(**QUICK), Y > 0
    flipped = y ^ (np.arange(600) % 4 == 0)
    sure = model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:]).predict_proba(X).max(axis=1)
    unsure = (
        model.fit(X[:300], y[:300], X_val=X[300:], y_val=flipped[300:]).predict_proba(X).max(axis=1)
    )
    assert sure.mean() > 0.9 > 0.8 > unsure.mean()
    regressor = fm.TabularRegressor(**QUICK).fit(X[:300], Y[:300], X_val=X[300:], y_val=Y[300:])
    assert regressor.score(X, Y) > 0.98


def test_labels():
    one = fm.TabularClassifier(**QUICK).fit(X[:2], ["only", "only"])
    assert (one.predict_proba(X) == np.ones((600, 1))).all()
    rare = fm.TabularClassifier(**QUICK).fit(X, np.append(LABELS[:-1], "one"))
    assert rare.predict_proba(X).shape == (600, 4)
    assert rare.score(X, LABELS) > 0.9


def test_the_thread_count_does_not_change_the_model():
    results, before = [], fm.get_num_threads()
    for threads in (1, 3, before):
        fm.set_num_threads(threads)
        results.append(fm.TabularRegressor(**QUICK).fit(X, Y).predict(X).tobytes())
    assert len(set(results)) == 1


def test_a_time_limit_ends_training_with_a_model():
    # Without the limit, this effort would take many minutes.
    model = fm.TabularRegressor(effort=1000, time_limit=1.5, device=DEVICE).fit(X, Y)
    assert np.isfinite(model.predict_interval(X)).all()


def test_ctrl_c_keeps_the_earlier_model():
    run_python("""
    import signal
    X = np.random.rand(500, 4)
    model = fm.TabularRegressor(effort=0.05).fit(X, X[:, 0])
    before = model.predict(X)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        model.set_params(effort=1000).fit(X[:, :2], X[:, 1])
    except KeyboardInterrupt:
        raise SystemExit(not (model.predict(X) == before).all())
    raise SystemExit(1)
    """)


def test_the_progress_bar(capsys):
    fm.TabularClassifier(**QUICK, verbose=True).fit(X, LABELS)
    assert "30.0/30 networks" in capsys.readouterr().err


@pytest.mark.parametrize("y", [LABELS, Y > 0, (Y > 0).astype(np.int8), LABELS.astype(object), Y])
def test_files_and_pickles_hold_the_whole_model(y, tmp_path):
    frame = pd.DataFrame(
        {"a": X[:, 0], 'odd "name" ü': np.where(X[:, 1] > 0, "=x", None), "3": Y.round()}
    )
    frame["when"] = pd.to_datetime(1.7e9 + 1e7 * X[:, 3], unit="s")
    settings = QUICK | {"categorical_features": ["3"]}
    classifies = y is not Y
    model = (
        fm.TabularClassifier(**settings, class_weight={y.tolist()[0]: 2})
        if classifies
        else fm.TabularRegressor(**settings)
    )
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model")
    model.fit(frame, y).save(tmp_path / "model")
    for twin in (fm.load(tmp_path / "model", device=DEVICE), pickle.loads(pickle.dumps(model))):
        assert (type(twin), twin.get_params()) == (type(model), model.get_params())
        assert list(twin.feature_names_in_) == list(frame)
        for method in ("predict", "predict_proba" if classifies else "predict_interval"):
            np.testing.assert_array_equal(
                getattr(twin, method)(frame), getattr(model, method)(frame), strict=True
            )


@pytest.mark.parametrize("name", ["tabular_classifier", "tabular_regressor"])
def test_version_1_files_open_whole(name):
    folder = Path(__file__).with_name("files") / "version1"
    expected = json.loads((folder / "expected.json").read_text())[name]
    method = getattr(fm.load(folder / f"{name}.safetensors"), expected["method"])
    np.testing.assert_allclose(method(expected["X"]), expected["result"], 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["tabular_classifier", "tabular_regressor"])
def test_version_2_files_open_whole(name):
    """The rows are of known and new entities, past the last date, and with a first blank."""
    folder = Path(__file__).with_name("files") / "version2"
    expected = json.loads((folder / "tabular.json").read_text())
    model = fm.load(folder / f"{name}.safetensors")
    assert (model.entity_columns_, model.n_entities_) == (["shop"], 100)
    assert model.validation_loss_ < model.constant_loss_
    for method, result in expected[name].items():
        np.testing.assert_allclose(getattr(model, method)(expected["X"]), result, 1e-4, 1e-5)
