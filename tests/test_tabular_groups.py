"""Rows that are not independent: copies, entities and given groups."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GroupKFold, cross_validate

import fastmlp as fm
from cases import DEVICE, coverage, linear_problem
from fastmlp._data.splits import deal_group_folds

QUICK = {"effort": 0.25, "random_state": 0, "device": DEVICE, "compact": False}
X, SCORE = linear_problem(3500)
Y = SCORE + np.random.default_rng(2).standard_normal(3500)


def test_a_group_lies_in_one_fold_and_folds_are_even():
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(200), random.integers(1, 20, 200)))
    folds = deal_group_folds(groups, random.random(len(groups)), 5, 5, random)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(len(groups)))
    for train, held in folds:
        assert set(groups[train]).isdisjoint(groups[held])
        assert len(held) == pytest.approx(len(groups) / 5, rel=0.1)


def test_copies_give_the_model_of_the_rows_without_them():
    twice = np.tile(np.arange(500), 2)
    plain, copied = (fm.TabularRegressor(**QUICK).fit(X[i], Y[i]) for i in (twice[:500], twice))
    assert (plain.n_copies_, copied.n_copies_) == (0, 500)
    np.testing.assert_array_equal(copied.predict_interval(X), plain.predict_interval(X))
    np.testing.assert_array_equal(copied.oof_prediction_, plain.oof_prediction_[twice])
    assert coverage(copied, X[500:], Y[500:]) == pytest.approx(0.9, abs=0.03)


def test_resampled_rows_leave_probabilities_calibrated():
    rows, y = np.random.default_rng(2).integers(500, size=1500), Y > 0
    plain, resampled = (
        log_loss(y[500:], fm.TabularClassifier(**QUICK).fit(X[i], y[i]).predict_proba(X[500:]))
        for i in (np.arange(500), rows)
    )
    assert resampled < 1.06 * plain


def test_validation_rows_that_copy_training_rows_are_not_judged():
    model = fm.TabularRegressor(**QUICK).fit(X[:400], Y[:400], X_val=X[:800], y_val=Y[:800])
    assert (np.isnan(model.oof_prediction_) == (np.arange(800) < 400)).all()
    assert coverage(model, X[800:], Y[800:]) == pytest.approx(0.9, abs=0.04)


def test_rows_that_are_equal_by_chance_are_not_copies():
    inputs = np.random.default_rng(0).integers(6, size=(1500, 3))
    y = (inputs[:, 0] + inputs[:, 1]) % 2
    model = fm.TabularClassifier(**QUICK).fit(inputs, y)
    assert (model.n_copies_, model.entity_columns_, model.score(inputs, y)) == (0, [], 1)


class Customers:
    """Each has four fixed numbers, and an effect that they do not tell."""

    def __init__(self, form="numbers"):
        self.random, self.form = np.random.default_rng(0), form
        self.fixed = self.random.standard_normal((2000, 4))
        self.hidden = 1.5 * self.random.standard_normal(2000)

    def rows(self, first, last, each):
        who = np.repeat(np.arange(first, last), each)
        fixed = (8 * self.fixed).round() / 8 if self.form == "rounded" else self.fixed
        table = pd.DataFrame(fixed[who], columns=list("abcd"))
        table["x"] = self.random.standard_normal(len(who))
        if self.form == "identifier":
            table["id"] = [f"id{i}" for i in who]
        signal = 0.7 * (table.a + table.x).to_numpy() + self.hidden[who]
        return table, signal + 0.5 * self.random.standard_normal(len(who))


@pytest.mark.filterwarnings("ignore:column 'id' is mostly unseen")
@pytest.mark.parametrize(
    ("form", "each", "columns"),
    [("numbers", 8, "abcd"), ("rounded", 3, "abcd"), ("identifier", 5, ["id"])],
)
def test_intervals_hold_for_new_and_for_known_entities(form, each, columns):
    customers = Customers(form)
    model = fm.TabularRegressor(**QUICK).fit(*customers.rows(0, 400, each))
    assert model.entity_columns_ == list(columns)
    new, known = customers.rows(400, 2000, 1), customers.rows(0, 400, 4)
    assert 0.86 < coverage(model, *new) < 0.94
    assert 0.86 < coverage(model, *known) < 0.94
    # The best possible errors are 1.58, and from 0.53 to 0.58.
    assert np.std(model.predict(new[0]) - new[1]) < 1.68
    assert np.std(model.predict(known[0]) - known[1]) < 0.66
    assert model.validation_score_ == pytest.approx(model.score(*new), abs=0.12)
    twin = pickle.loads(pickle.dumps(model))
    both = pd.concat([new[0][:5], known[0][:5]])
    np.testing.assert_array_equal(twin.predict_interval(both), model.predict_interval(both))
    assert model.predict(both.iloc[-1].to_dict()) == pytest.approx(model.predict(both)[-1], 1e-4)


def test_probabilities_are_sound_for_new_and_for_known_entities():
    customers = Customers()
    table, y = customers.rows(0, 400, 8)
    model = fm.TabularClassifier(**QUICK | {"compact": True}).fit(table, y > 0)
    # By the true model, the log losses are 0.58 and 0.17.
    for (table, y), bound in (
        (customers.rows(400, 2000, 1), 0.61),
        (customers.rows(0, 400, 4), 0.33),
    ):
        assert log_loss(y > 0, model.predict_proba(table)) < bound


def test_entities_that_are_sorted_by_a_number_and_copied():
    customers = Customers()

    def rows(first, last, each):
        table, y = customers.rows(first, last, each)
        return table[["x"]].assign(joined=np.repeat(np.arange(first, last), each) + 0.5), y

    table, y = rows(0, 300, 6)
    twice = np.repeat(np.arange(1800), 2)
    model = fm.TabularRegressor(**QUICK).fit(table.iloc[twice], y[twice])
    assert (model.n_copies_, model.entity_columns_) == (1800, ["joined"])
    assert 0.85 < coverage(model, *rows(300, 450, 4)) < 0.97
    assert 0.85 < coverage(model, *rows(0, 300, 4)) < 0.94


def test_validation_rows_of_other_entities():
    customers = Customers()
    X_val, y_val = customers.rows(250, 400, 8)
    model = fm.TabularRegressor(**QUICK).fit(*customers.rows(0, 250, 8), X_val=X_val, y_val=y_val)
    assert 0.85 < coverage(model, *customers.rows(400, 2000, 1)) < 0.94
    assert 0.85 < coverage(model, *customers.rows(0, 250, 4)) < 0.94


def test_given_groups_are_held_out_together():
    # No cell repeats, so only `groups` can tell whose a row is.
    customers = Customers()
    (table, y), new = customers.rows(0, 200, 8), customers.rows(400, 2000, 1)
    table += 0.01 * customers.random.standard_normal(table.shape)
    names = [f"customer {i // 8}" for i in range(1600)]
    model = fm.TabularRegressor(**QUICK).fit(table, y, groups=names)
    assert 0.85 < coverage(model, *new) < 0.94
    assert model.validation_score_ == pytest.approx(r2_score(y, model.oof_prediction_))
    assert model.validation_score_ == pytest.approx(model.score(*new), abs=0.15)


def test_groups_arrive_through_metadata_routing():
    groups, model = np.arange(60) // 30, fm.TabularRegressor(effort=0.01)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(groups=True)
        # Each fit is left with one group, which it can only know by being told.
        with pytest.raises(ValueError, match="at least 2 groups"):
            cross_validate(
                model,
                X[:60],
                Y[:60],
                cv=GroupKFold(2),
                params={"groups": groups},
                error_score="raise",
            )
    with pytest.raises(ValueError, match=r"groups must have shape \(60,\), got \(59,\)"):
        model.fit(X[:60], Y[:60], groups=groups[1:])


def test_a_class_without_weight_stays():
    y = np.digitize(SCORE[:600], [-1, 1])
    model = fm.TabularClassifier(**QUICK).fit(X[:600], y, y != 0)
    assert list(model.classes_) == [0, 1, 2]
    assert model.predict_proba(X)[:, 0].mean() < 0.02
    assert model.score(X[:600][y > 0], y[y > 0]) > 0.95
    assert (np.isnan(model.oof_prediction_).all(axis=1) == (y == 0)).all()
    assert model.validation_score_ == pytest.approx(
        np.mean(model.oof_prediction_[y > 0].argmax(axis=1) == y[y > 0])
    )
    assert model.constant_score_ == pytest.approx(np.bincount(y)[1:].max() / np.sum(y > 0))
    assert model.validation_loss_ < 0.3 * model.constant_loss_
