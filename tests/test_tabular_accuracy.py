"""The methods behind the tabular estimators' accuracy, each on a table that needs it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import fastmlp as fm
from cases import DEVICE, linear_problem
from fastmlp._sklearn.tabular import training
from fastmlp._sklearn.tabular.ensemble import folds, student

QUICK = {"effort": 0.3, "random_state": 0, "device": DEVICE}


def routes(rows, pair_effect):
    """Each origin and each destination has an effect, and perhaps each route."""
    random = np.random.default_rng(0)
    origin, destination = random.integers(40, size=(2, rows))
    single, pair = random.normal(size=(2, 40)), random.normal(size=(40, 40))
    y = single[0, origin] + single[1, destination] + pair_effect * pair[origin, destination]
    table = pd.DataFrame({"from": origin, "to": destination}).astype(str).radd("city ")
    return table.assign(load=random.normal(size=rows)), y + 0.3 * random.normal(size=rows)


@pytest.fixture(scope="module")
def crossed():
    table, y = routes(9000, 1)
    return fm.TabularRegressor(**QUICK).fit(table[:8000], y[:8000]), table[8000:], y[8000:]


def test_a_pair_of_categories_has_its_own_effect(crossed):
    model, table, y = crossed
    assert model._model.crosses.pairs.tolist() == [[0, 1]]
    assert np.std(model.predict(table) - y) < 0.6  # the two effects alone leave 1.04
    low, high = model.predict_interval(table, 0.9)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)


def test_crosses_are_stored_and_explained(crossed, tmp_path):
    model, table, _ = crossed
    table = table[:20].assign(to=["nowhere", None, *table.to[2:20]])
    model.save(tmp_path / "model")
    for copy in (fm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(table), model.predict(table))
    assert model.predict(table.iloc[5].to_dict()) == model.predict(table)[5]
    assert model.feature_importances_[2] < 0.05


def test_crosses_that_add_nothing_are_left_out():
    assert fm.TabularRegressor(**QUICK, compact=False).fit(*routes(4000, 0))._model.crosses is None


def noisy_line():
    X, y = linear_problem(500)
    return X, y + np.random.default_rng(1).normal(size=500)


def test_a_student_is_judged_on_rows_that_nobody_learned_from(monkeypatch):
    seen = {"lessons": [], "judged": []}

    def spy(module, name, record):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a: (record(*a), function(*a))[1])

    def note_teachers(context, trained):
        (_, held), networks = trained.folds[0], trained.ensemble.networks
        seen["first fold"] = [n.try_predict(context.X[held]) for n in networks[::5]]

    spy(training, "distil", note_teachers)
    spy(student, "prepare_lesson", lambda context, teach, rows: seen["lessons"].append(rows))
    spy(
        student, "_excess_losses", lambda task, z, other, rows: seen["judged"].append((other, rows))
    )
    fm.TabularRegressor(**QUICK | {"device": "cpu"}).fit(*noisy_line())
    (trial, last), (taught, judged) = seen["lessons"], seen["judged"][-1]
    assert (len(trial), len(judged), len(last)) == (400, 100, 500)
    assert not set(trial) & set(judged)
    np.testing.assert_allclose(taught, 5 * sum(seen["first fold"]), atol=1e-5)


def test_a_student_does_not_learn_the_noise_in_labels():
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 20))
    y = X[:, 0] + 2 * random.normal(size=len(X)) > 0
    compact, whole = (
        fm.TabularClassifier(**QUICK, compact=c).fit(X[:4000], y[:4000]) for c in (True, False)
    )
    losses = [log_loss(y[4000:], model.predict_proba(X[4000:])) for model in (compact, whole)]
    assert compact.n_networks_ == 1
    assert losses[0] < 1.005 * losses[1]


def test_a_student_never_learns_from_validation_rows(monkeypatch):
    lessons, prepare = [], student.prepare_lesson
    monkeypatch.setattr(student, "prepare_lesson", lambda *a: lessons.append(a[2]) or prepare(*a))
    X, y = noisy_line()
    fm.TabularRegressor(**QUICK).fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    assert [rows.max() for rows in lessons] == [399, 399]


def test_a_long_tail_is_followed_to_its_end():
    random = np.random.default_rng(0)
    x = np.exp(2 * random.normal(size=26_000))
    y = np.log(x) + 0.1 * random.normal(size=len(x))
    model = fm.TabularRegressor(**QUICK).fit(x[:6000, None], y[:6000])
    far = x[(x > np.quantile(x, 0.99)) & (x < np.quantile(x, 0.999))]
    assert abs(model.predict(far[:, None]) - np.log(far)).mean() < 0.15


def test_more_effort_tries_more_kinds_of_network(capsys):
    X, y = linear_problem(40)
    model = fm.TabularRegressor(effort=2, verbose=True, compact=False, random_state=0).fit(X, y)
    assert "40.0/40 networks" in capsys.readouterr().err
    assert model.validation_score_ > 0.9


def test_many_rows_have_three_folds(monkeypatch):
    monkeypatch.setattr(folds, "_MAX_HELD_ROWS", 300)
    model = fm.TabularRegressor(**QUICK, compact=False).fit(*linear_problem(1000))
    assert np.isfinite(model.oof_prediction_).sum() == 300
    assert model.n_networks_ % 3 == 0
