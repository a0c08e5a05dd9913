"""The tabular regressor's losses, links, quantiles and intervals."""

import numpy as np
import pandas as pd
import pytest

import fastmlp as fm
from cases import DEVICE, coverage

QUICK = {"effort": 0.25, "random_state": 0, "device": DEVICE, "compact": False}
X, NOISE = (
    np.random.default_rng(0).standard_normal((5000, 3)),
    np.random.default_rng(1).normal(size=5000),
)
MEDIAN = np.exp(10 + 1.5 * X[:, 0] + 0.5 * X[:, 1])
PRICE = MEDIAN * np.exp(0.5 * NOISE)
FIT, NEW = slice(2000), slice(2000, None)


def fitted(y, weights=None, **settings):
    return fm.TabularRegressor(**QUICK | settings).fit(X[FIT], y[FIT], weights)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_target_keeps_its_sign_and_small_values_are_near_in_ratio(sign):
    model = fitted(sign * PRICE, compact=sign > 0)
    assert (model.loss_, model.link_) == (fm.Gamma(), "log")
    ratios = model.predict(X[NEW]) / (sign * MEDIAN[NEW] * np.exp(0.5**2 / 2))
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    assert np.median(abs(np.log(ratios[MEDIAN[NEW] < np.quantile(MEDIAN, 0.2)]))) < 0.15
    quantiles = model.predict_quantiles(X[NEW], [0.05, 0.5, 0.95])
    assert (sign * quantiles > 0).all()
    below = np.mean(sign * PRICE[NEW, None] < quantiles, axis=0)
    assert below == pytest.approx([0.05, 0.5, 0.95], abs=0.025)
    near, middle, far = quantiles.T[::sign]
    assert np.median((far - middle) / (middle - near)) == pytest.approx(np.exp(0.82), rel=0.2)


@pytest.mark.parametrize("loss", [fm.Poisson(), fm.Tweedie()])
def test_counts_and_amounts_that_are_often_zero(loss):
    random, rate = np.random.default_rng(2), np.exp(X[:, 0] - 0.5)
    counts = random.poisson(rate)
    y = counts if loss == fm.Poisson() else random.gamma(2 * counts, 0.5)
    model = fitted(y)
    assert model.loss_ == loss
    assert model.predict(X[NEW]).mean() == pytest.approx(rate[NEW].mean(), rel=0.07)
    assert np.median(abs(np.log(model.predict(X[NEW]) / rate[NEW]))) < 0.15
    quantiles = model.predict_quantiles(X[NEW], np.linspace(0.01, 0.99, 50))
    assert quantiles.min() == 0
    assert (np.diff(quantiles) >= 0).all()
    assert np.mean(quantiles[rate[NEW] < 0.3, 25] == 0) > 0.99
    assert 0.88 < coverage(model, X[NEW], y[NEW]) < 0.94


def test_a_target_without_skew_is_still_kept_from_going_negative():
    y = np.clip(X[:, 0] + 1 + 0.3 * NOISE, 0, 2)
    model = fitted(y)
    assert model.loss_ == fm.SquaredError()
    assert model.predict(3 * X).min() == model.predict_interval(X)[0].min() == 0


@pytest.mark.parametrize(
    ("loss", "y", "level"),
    [("absolute_error", X[:, 0] + np.exp(NOISE), 0.5), (fm.Quantile(0.9), PRICE, 0.9)],
)
def test_loss_chooses_a_quantile(loss, y, level, tmp_path):
    fitted(y, loss=loss).save(tmp_path / "model")
    model = fm.load(tmp_path / "model")
    assert model.loss == loss
    assert np.mean(y[NEW] < model.predict(X[NEW])) == pytest.approx(level, abs=0.03)
    assert coverage(model, X[NEW], y[NEW]) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        ("huber", ValueError, "loss must be one of 'auto'"),
        (fm.Huber(), TypeError, "loss must be 'auto'"),
        (fm.Quantile([0.1, 0.9]), ValueError, "predict_quantiles"),
        ("gamma", ValueError, "above zero, for the gamma loss, got 0.0 at row 1"),
        ("poisson", ValueError, "not negative, for the Poisson loss, got -1.0 at row 2"),
    ],
)
def test_a_loss_that_cannot_apply_is_refused(loss, error, message):
    with pytest.raises(error, match=message):
        fm.TabularRegressor(loss=loss).fit(X[:3], [1, 0, -1])


@pytest.mark.parametrize(("y", "wild"), [(X[:, 0] + 0.1 * NOISE, 9999), (PRICE / 1e5, -9999)])
def test_one_wild_target_changes_nothing_and_is_named(y, wild):
    with pytest.warns(UserWarning, match=f"{wild}.0 at row 7 of y"):
        model = fitted(np.where(np.arange(5000) == 7, wild, y), effort=0.05)
    without = fitted(y, np.arange(2000) != 7, effort=0.05)
    np.testing.assert_array_equal(model.predict(X), without.predict(X))


def test_large_targets_that_a_column_explains_are_kept():
    is_large = X[:, 1] > 2.45
    model = fitted(X[:, 0] + 1000 * is_large)
    assert model.predict(X[X[:, 1] > 2.7]).min() > 500


def test_intervals_respect_weights():
    is_heavy = np.random.default_rng(3).random(5000) < 0.2
    y, weights = X[:, 0] + np.where(is_heavy, 3, 0.3) * NOISE, np.where(is_heavy, 100, 1)
    model = fitted(y, weights[FIT])
    assert coverage(model, X[NEW], y[NEW], weights[NEW]) == pytest.approx(0.9, abs=0.04)


def test_a_coverage_that_few_rows_cannot_vouch_for_has_infinite_bounds():
    model = fm.TabularRegressor(**QUICK).fit(X[:15], NOISE[:15])
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    assert np.ravel(model.predict_interval(X[:1], 0.9999)).tolist() == [-np.inf, np.inf]
    model.fit(X[:15], abs(NOISE[:15]))
    assert np.ravel(model.predict_interval(X[:1], 0.9999)).tolist() == [0, np.inf]


@pytest.mark.filterwarnings("ignore:column 'kind' is mostly unseen")
def test_intervals_widen_for_the_first_blank_in_a_decisive_column():
    kind = np.digitize(X[:, 1], [-0.7, 0, 0.7])
    table = pd.DataFrame({"x": X[:, 0], "kind": np.array(list("abcd"))[kind], "idle": X[:, 2]})
    y = 5 * X[:, 0] + 4 * kind + 0.3 * NOISE
    model = fm.TabularRegressor(**QUICK).fit(table[FIT], y[FIT])
    for blank in ({"x": np.nan}, {"kind": "e"}, {"x": np.nan, "kind": None}):
        assert coverage(model, table[NEW].assign(**blank), y[NEW]) > 0.85
    low, high = model.predict_interval(table[NEW].assign(idle=np.nan))
    assert np.mean(high - low) < 1.3


def test_the_targets_of_validation_rows_are_matched_by_name():
    y = pd.DataFrame({"p": X[:600, 0], "q": 100 * X[:600, 1]})
    ordered, swapped = (
        fm.TabularRegressor(**QUICK | {"effort": 0.05}).fit(
            X[:400], y[:400], X_val=X[400:600], y_val=y[400:][list(names)]
        )
        for names in ("pq", "qp")
    )
    np.testing.assert_array_equal(ordered.predict(X), swapped.predict(X))
    assert swapped.predict_quantiles(X[:7], [0.2, 0.5, 0.8]).shape == (7, 3, 2)


DAYS = np.arange(1461)
IS_PAST = DAYS < 1096
DATED = pd.DataFrame({"when": np.datetime64("2020-01-01") + DAYS.astype("m8[D]"), "x": X[:1461, 0]})


@pytest.mark.parametrize(
    ("table", "mean", "has_trend"),
    [
        (DATED, 0.1 * DAYS, True),
        (DATED.assign(when=DAYS), 50 - 0.1 * DAYS, True),
        (DATED, 0.01 * DAYS + 5 * np.sin(2 * np.pi * DAYS / 365.25), True),
        (DATED, 0.02 * np.minimum(DAYS, 500), False),
    ],
)
def test_a_trend_goes_on_where_later_rows_bear_it_out(table, mean, has_trend):
    mean = mean + X[:1461, 0]
    y = mean + NOISE[:1461]
    model = fm.TabularRegressor(**QUICK).fit(table[IS_PAST], y[IS_PAST])
    assert (model.time_column_, model.has_trend_) == ("when", has_trend)
    assert np.mean(abs(model.predict(table) - mean)[~IS_PAST]) < 0.5
    assert coverage(model, table[~IS_PAST], y[~IS_PAST]) > 0.85


def test_intervals_grow_past_the_last_date_of_a_level_that_wanders():
    y = NOISE[:1461].cumsum() + NOISE[-1461:]
    model = fm.TabularRegressor(**QUICK).fit(DATED[IS_PAST][::-1], y[IS_PAST][::-1])
    low, high = model.predict_interval(DATED)
    width = high - low
    assert 2 * width[IS_PAST].mean() < width[1100] < width[-1] / 1.3
    assert coverage(model, DATED[~IS_PAST], y[~IS_PAST]) > 0.8
