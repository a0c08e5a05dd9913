"""Pickles that release 0.1.0 wrote, with what they predicted there. They are never rewritten."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmlp as fm

FOLDER = Path(__file__).with_name("files") / "version1" / "pickles"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
X, Y = np.array(EXPECTED["X"]), np.array(EXPECTED["y"])
FRAME, TABLE = pd.DataFrame(X, columns=list("abcd")), pd.DataFrame(EXPECTED["table"])


def stored(name):
    """It goes through today's pickles too, so that a migration is seen to be whole."""
    return pickle.loads(pickle.dumps(pickle.loads((FOLDER / f"{name}.pickle").read_bytes())))


def assert_as_then(name, result, actual, tolerance=1e-9):
    np.testing.assert_allclose(actual, EXPECTED[name][result], atol=tolerance, rtol=0)


def test_a_network_in_mid_training():
    net = stored("network")
    assert (net.epoch, net.note, net.feature_names) == (3, "kept", tuple("abcd"))
    assert_as_then("network", "prediction", net.predict(X))
    net.fit(X, Y, 1, 4, fm.Adam(0.01), averaging=0.9)
    assert_as_then("network", "after_training", net.predict(X))


def test_an_mlp_classifier():
    model = stored("mlp_classifier")
    assert_as_then("mlp_classifier", "prediction", model.predict_proba(FRAME))
    model.partial_fit(FRAME, EXPECTED["labels"])
    assert_as_then("mlp_classifier", "after_training", model.predict_proba(FRAME))


@pytest.mark.parametrize("name", ["mlp_regressor", "mlp_regressor_with_loss"])
def test_mlp_regressors(name):
    model = stored(name)
    assert_as_then(name, "prediction", model.predict(X))
    assert_as_then(name, "after_training", model.partial_fit(X, Y).predict(X))


def test_tabular_estimators():
    probabilities = stored("tabular_classifier").predict_proba(TABLE)
    assert_as_then("tabular_classifier", "prediction", probabilities, 1e-5)
    regressor = stored("tabular_regressor")
    assert_as_then("tabular_regressor", "prediction", regressor.predict(TABLE), 1e-5)
    assert_as_then("tabular_regressor", "interval", regressor.predict_interval(TABLE), 1e-5)


def test_settings():
    assert stored("settings") == [
        *(fm.Adam(0.01), fm.AdamW(), fm.SGD(0.1, 0.9), fm.LBFGS()),
        *(fm.Huber(0.5), fm.CrossEntropy(0.1)),
        *(fm.WarmUp(), fm.Cosine(), fm.StepDecay(3), fm.Plateau(), fm.EarlyStopping(3)),
        fm.Embedding({0: 3}),
        fm.Residual([fm.LayerNorm(), fm.Activation("relu")]),
        fm.History([1.0]),
    ]
