"""What a fit has learned: Shapley values, importances, the summary and the pictures."""

import itertools
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fastmlp as fm
from cases import DEVICE

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RANDOM.standard_normal(900),
        "b": np.where(RANDOM.random(900) < 0.1, np.nan, RANDOM.standard_normal(900)),
        "$town$": RANDOM.choice(["$Ely_$", "Rye"], 900),
        "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(RANDOM.permutation(900), "D"),
        "idle": RANDOM.standard_normal(900),
    }
)
IN_RYE, WEEKEND = FRAME["$town$"] == "Rye", FRAME.day.dt.day_of_week > 4
Y = 3 * FRAME.a + FRAME.a * FRAME.b.fillna(0) * IN_RYE + WEEKEND + RANDOM.normal(0, 0.1, 900)
TARGETS = {
    "one target": Y,
    "positive": np.exp(Y / 3),
    "two targets": np.c_[Y, 1000 * FRAME.b.fillna(0)],
    "classes": np.array(["low", "$mid_$", "high"])[np.digitize(Y, [-1, 1])],
}


@pytest.fixture(scope="module")
def models():
    options = {"effort": 0.3, "random_state": 0, "device": DEVICE}
    return {
        name: (fm.TabularClassifier if name == "classes" else fm.TabularRegressor)(**options).fit(
            FRAME, y
        )
        for name, y in TARGETS.items()
    }


def by_definition(predict, row, background):
    """Each column's mean gain over all orders, through the public prediction of raw rows."""
    columns = list(background)
    worth = {
        frozenset(own): predict(background.assign(**row[list(own)])).mean(axis=0)
        for size in range(len(columns) + 1)
        for own in itertools.combinations(columns, size)
    }
    orders = list(itertools.permutations(columns))
    return [
        np.mean(
            [worth[(before := frozenset(o[: o.index(c)])) | {c}] - worth[before] for o in orders], 0
        )
        for c in columns
    ]


@pytest.mark.parametrize("name", TARGETS)
def test_the_parts_are_shapley_values(models, name):
    model, background = models[name], FRAME[100:109]
    predict = getattr(model, "predict_proba", model.predict)
    expected = np.array([by_definition(predict, FRAME.iloc[i], background) for i in range(2)])
    scale = abs(expected).max(axis=(0, 1))
    exact = model.explain(FRAME[:2], background=background)
    np.testing.assert_allclose(exact.values / scale, expected / scale, atol=1e-5)
    np.testing.assert_allclose(exact.base, predict(background).mean(axis=0), 1e-5)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("evaluations", [1, 8192])
def test_the_parts_add_up_and_sampling_comes_close(models, name, evaluations):
    model = models[name]
    parts, exact = model.explain(FRAME[:9], evaluations=evaluations), model.explain(FRAME[:9])
    prediction = getattr(model, "predict_proba", model.predict)(FRAME[:9])
    scale = abs(prediction).max(axis=0)
    np.testing.assert_array_equal(parts.prediction, prediction)
    total = parts.base + parts.values.sum(axis=1)
    np.testing.assert_allclose(total / scale, prediction / scale, atol=1e-5)
    np.testing.assert_allclose(parts.values / scale, exact.values / scale, atol=0.03)
    alone = model.explain(FRAME.iloc[5].to_dict(), evaluations=evaluations)
    np.testing.assert_allclose(alone.values[0] / scale, parts.values[5] / scale, atol=1e-5)


def test_the_stored_background_stands_for_the_fitted_rows_and_holds_none_of_them(models):
    model = models["one target"]
    stored, real = model.explain(FRAME[:30]), model.explain(FRAME[:30], background=FRAME)
    assert stored.base == pytest.approx(Y.mean(), abs=0.1 * Y.std())
    np.testing.assert_allclose(stored.values, real.values, atol=0.15 * Y.std())
    assert len(np.intersect1d(model._background.rows[:, 0] % 1, model._encode(FRAME)[:, 0] % 1)) < 3


def test_importances(models):
    a, b, town, day, idle = models["one target"].feature_importances_
    assert a + b + town + day + idle == pytest.approx(1)
    assert a > 0.6
    assert min(b, town, day) > 2 * idle
    assert models["two targets"].feature_importances_[:2] == pytest.approx([0.4, 0.5], abs=0.1)


def test_many_columns_and_one_that_is_unused():
    X = (RANDOM.random((600, 70)) < 0.2).astype(float)
    X[:, 3] = 1
    with pytest.warns(UserWarning, match="unused columns"):
        model = fm.TabularRegressor(effort=0.3, random_state=0).fit(X, 5 * X[:, 66] + X[:, 0])
    (values,) = model.explain(np.ones((1, 70)), background=np.zeros((1, 70))).values
    assert (values[66], values[0], values[3]) == (pytest.approx(5, 0.1), pytest.approx(1, 0.3), 0)
    lines = model.summary().splitlines()
    assert lines[lines.index("") + 2].startswith("66")
    assert lines[-1] == "and 10 more columns"


def test_the_summary(models):
    model = models["one target"]
    text = model.summary()
    assert f"R²: {model.validation_score_:.3f} (a constant: {model.constant_score_:z.3f})" in text
    assert [line.split()[0] for line in text.splitlines()[-5:]] == list(FRAME)
    assert "2 categories" in text
    assert "accuracy" in models["classes"].summary()


def test_files_and_pickles_explain_alike(models, tmp_path):
    model = models["classes"]
    model.save(tmp_path / "model")
    expected = pickle.loads(pickle.dumps(model.explain(FRAME[:3])))
    for twin in (fm.load(tmp_path / "model", device=DEVICE), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.explain(FRAME[:3]).values, expected.values)
        assert twin.summary() == model.summary()


def test_a_model_of_the_first_release_needs_a_background():
    folder = Path(__file__).with_name("files") / "version1" / "pickles"
    model = pickle.loads((folder / "tabular_regressor.pickle").read_bytes())
    row = {"a": 1, "b": 0, "c": 0, "d": 0, "town": "Ely", "day": "2021-05-05"}
    with pytest.raises(ValueError, match="background=some_rows"):
        model.explain(row)
    assert model.explain(row, background=row | {"a": 0}).values[0, 0] == pytest.approx(1, abs=0.3)
    assert not hasattr(model, "feature_importances_")
    assert "town" in model.summary()


@pytest.mark.parametrize("name", TARGETS)
def test_pictures_keep_the_users_text(models, name):
    plt.switch_backend("agg")
    parts = models[name].explain(FRAME[:20])
    row = int(np.argmin(IN_RYE))
    try:
        steps, dots = (
            parts.plot(row),
            parts.plot(output=(parts.outputs or [None])[0], max_columns=3),
        )
        for axes in (steps, dots):
            axes.figure.canvas.draw()
        assert "$town$ = $Ely_$" in [label.get_text() for label in steps.get_yticklabels()]
        assert dots.get_yticklabels()[-1].get_text() == "3 other columns"
        with pytest.raises(ValueError, match="output must be one of"):
            parts.plot(output="other")
    finally:
        plt.close("all")
