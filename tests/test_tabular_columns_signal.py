"""What a column says reaches the predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fastmlp as fm
from fastmlp._sklearn.tabular.columns.encoder import Encoder
from fastmlp._sklearn.tabular.columns.frames import read_table

QUICK = {"effort": 0.15, "random_state": 0, "compact": False}


def held_out_score(kind, cells, y, **settings):
    X, cut = pd.DataFrame({"x": cells}), len(y) * 4 // 5
    return kind(**QUICK, **settings).fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


@pytest.mark.parametrize("spell", [lambda code: f"{97 * code:05}", lambda code: 1000 + code])
def test_codes_do_as_well_as_when_declared(spell):
    random = np.random.default_rng(0)
    codes = random.integers(500, size=4000)
    cells, y = [spell(code) for code in codes], random.standard_normal(500)[codes]
    declared = held_out_score(fm.TabularRegressor, cells, y, categorical_features="x")
    assert held_out_score(fm.TabularRegressor, cells, y) > declared - 0.02 > 0.9


def sentences(rows):
    random = np.random.default_rng(0)
    filler = ["".join(random.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(120)]
    telling = [
        ["awful", "broken", "refund", *filler[:4]],
        ["great", "lovely", "quick", *filler[4:8]],
    ]
    y = random.integers(2, size=rows)
    words = [[*random.choice(filler[8:], 8), random.choice(telling[label])] for label in y]
    return [" ".join(random.permutation(sentence)) for sentence in words], y


def test_the_words_of_free_text_give_the_class():
    texts, y = sentences(800)
    model = fm.TabularClassifier(**QUICK).fit({"x": texts[:600]}, y[:600])
    assert model.column_kinds_ == {"x": "text"}
    assert model.score({"x": texts[600:]}, y[600:]) > 0.95
    expected, stored = model.predict_proba({"x": texts}), pickle.dumps(model)
    assert b"lovely" not in stored
    for i in (0, 700):
        row = {"x": f" {texts[i].upper()}"}
        np.testing.assert_allclose(pickle.loads(stored).predict_proba(row)[0], expected[i], 1e-5)
    assert np.isfinite(model.predict_proba({"x": [None, "", "\ud800", 5, "a" * 10**6]})).all()


def test_targets_that_are_noise_leave_no_mark_on_the_features():
    random = np.random.default_rng(1)
    table = read_table({"text": sentences(800)[0], "whole": random.integers(100, size=800)})
    first, *others = (
        Encoder.fit(table, None, np.arange(800), y)[1]
        for y in (np.zeros(800), random.standard_normal(800), random.integers(2, size=800))
    )
    np.testing.assert_array_equal(others, [first, first])


def test_the_spelling_of_a_new_name_places_it():
    random = np.random.default_rng(0)
    ranks = ["Junior", "Senior", "Chief"]
    rank, trade = random.integers(3, size=900), random.integers(150, size=900)
    trades = ["".join(random.choice(list("aeilnorst"), 7)) for _ in range(150)]
    titles = [f"{ranks[r]} {trades[t]}" for r, t in zip(rank, trade, strict=True)]
    model = fm.TabularRegressor(**QUICK).fit({"x": titles}, rank)
    assert model.column_kinds_ == {"x": "category"}
    new = model.predict({"x": [f"{rank} plumber" for rank in ranks]})
    np.testing.assert_allclose(new, [0, 1, 2], atol=0.3)


def test_embeddings_give_the_class():
    random = np.random.default_rng(0)
    y = random.integers(3, size=400)
    vectors = 0.3 * random.standard_normal((3, 384))[y] + random.standard_normal((400, 384))
    assert held_out_score(fm.TabularClassifier, list(vectors), y) > 0.9
