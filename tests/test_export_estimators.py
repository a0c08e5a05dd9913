"""The MLP estimators in ONNX and in C, and pipelines of all four through skl2onnx."""

import numpy as np
import pandas as pd
import pytest
from sklearn import neural_network
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastmlp as fm
from cases import DTYPES, assert_close, linear_problem, run_python
from exported import in_c, in_onnx, needs_cc

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = linear_problem()
OPTIONS = {"hidden_layer_sizes": (9,), "max_iter": 5, "random_state": 0}
LABELS = {
    "text": np.array(['"a" */', "größe??/", "c\n"])[np.digitize(Y, [-1, 1])],
    "integers": np.where(Y > 0, -1, 7),
    "truth": Y > 0,
    "floats": np.digitize(Y, [-1, 1]) * 1.0,
    "one class": np.zeros(len(Y), int),
    "several": X[:, :3] > 0,
}
TARGETS = {
    "one": (None, Y),
    "two": (None, X[:, :2]),
    "counts": ("poisson", abs(Y)),
    "with noise": (fm.Gaussian(), X[:, :2]),
}


def results_of(model, folder, rows):
    model.to_onnx(folder / "model.onnx")
    return in_onnx(folder / "model.onnx", {"X": rows})


@pytest.mark.parametrize("kind", LABELS)
def test_a_classifier_in_onnx(kind, tmp_path):
    model = fm.MLPClassifier(**OPTIONS).fit(X, LABELS[kind])
    results = results_of(model, tmp_path, np.r_[X, np.full((1, 4), np.nan)])
    assert list(results) == ["label", "probabilities"]
    np.testing.assert_array_equal(results["label"][:-1], model.predict(X))
    assert_close(results["probabilities"][:-1], model.predict_proba(X), "float64")
    assert np.isnan(results["probabilities"][-1]).all()
    assert not np.isin(results["label"][-1], model.classes_).any()


@pytest.mark.parametrize("kind", TARGETS)
def test_a_regressor_in_onnx(kind, tmp_path):
    loss, y = TARGETS[kind]
    model = fm.MLPRegressor(loss, **OPTIONS).fit(X, y)
    assert_close(results_of(model, tmp_path, X)["prediction"], model.predict(X), "float64")
    copy = fm.Network.from_onnx(tmp_path / "model.onnx")
    assert_close(copy.predict(X), model.predict(X).reshape(len(X), -1), "float64")


@needs_cc
@pytest.mark.parametrize("kind", LABELS)
def test_a_classifier_in_c(kind, tmp_path):
    model = fm.MLPClassifier(**OPTIONS).fit(X, LABELS[kind])
    results = in_c(model, tmp_path / "model.h", X, jacobian=True)
    assert_close(results["probabilities"], model.predict_proba(X), "float64")
    rise = (model.predict_proba(X + 1e-7 * np.eye(4)[0]) - model.predict_proba(X)) / 1e-7
    assert_close(results["jacobian"][:, ::4], rise, "float32")
    if kind != "several":
        labels = model.classes_[results["label"][:, 0].astype(int)]
        np.testing.assert_array_equal(labels, model.predict(X))


@needs_cc
@pytest.mark.parametrize("kind", TARGETS)
def test_a_regressor_in_c(kind, tmp_path):
    loss, y = TARGETS[kind]
    model = fm.MLPRegressor(loss, **OPTIONS).fit(X.astype(np.float32), y)
    results = in_c(model, tmp_path / "model.h", X, jacobian=True)
    assert_close(results["prediction"], model.predict(X).reshape(len(X), -1), "float32")


@pytest.mark.parametrize("how", ["to_onnx", "to_c"])
@pytest.mark.parametrize("kind", [fm.MLPClassifier, fm.TabularClassifier, fm.TabularRegressor])
def test_an_estimator_must_be_fitted(kind, how, tmp_path):
    with pytest.raises(NotFittedError):
        getattr(kind(), how)(tmp_path / "model")


def test_a_subclass_that_predicts_otherwise_is_refused(tmp_path):
    class Doubled(fm.MLPRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    with pytest.raises(ValueError, match="'prediction' differs"):
        Doubled(**OPTIONS).fit(X, Y).to_onnx(tmp_path / "model.onnx")


@pytest.fixture
def to_onnx():
    return pytest.importorskip("skl2onnx").to_onnx


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "y", "options"),
    [
        ("MLPRegressor", Y, {}),
        ("MLPRegressor", Y, {"target_opset": 12}),
        ("MLPClassifier", LABELS["text"], {"options": {"zipmap": False}}),
        ("MLPClassifier", LABELS["truth"], {"options": {"zipmap": False}}),
        ("MLPClassifier", LABELS["integers"], {"options": {"zipmap": "columns"}}),
        ("MLPClassifier", LABELS["integers"], {"options": {"zipmap": False, "nocl": True}}),
        ("MLPClassifier", LABELS["text"], {}),
        ("MLPClassifier", LABELS["floats"], {}),
    ],
)
def test_changing_the_import_leaves_a_pipelines_export_as_it_was(to_onnx, name, y, options, dtype):
    if dtype == "float64" and name == "MLPClassifier" and not options:
        options = {"options": {"zipmap": False}}  # ONNX has no dictionaries of doubles
    theirs, ours = (
        make_pipeline(StandardScaler(), getattr(library, name)(**OPTIONS)).fit(X, y)
        for library in (neural_network, fm)
    )
    ours[-1].coefs_, ours[-1].intercepts_ = theirs[-1].coefs_, theirs[-1].intercepts_
    rows = X.astype(dtype)
    expected, actual = (
        in_onnx(to_onnx(p, rows[:1], **options), {"X": rows}) for p in (theirs, ours)
    )
    assert list(actual) == list(expected)
    for key, result in actual.items():
        assert np.shape(result) == np.shape(expected[key])
        pd.testing.assert_frame_equal(pd.DataFrame(result), pd.DataFrame(expected[key]), atol=1e-5)


def test_a_pipeline_may_end_in_a_tabular_estimator(to_onnx):
    frame = pd.DataFrame({"size in m²": X[:, 1], "town": np.where(X[:, 0] > 0, "Ely", "Rye")})
    feeds = {name: frame[[name]].to_numpy() for name in frame}
    prepare = make_column_transformer(
        (StandardScaler(), ["size in m²"]), (OneHotEncoder(), ["town"])
    )
    regressor = make_pipeline(prepare, fm.TabularRegressor(effort=0.02, compact=False)).fit(
        frame, Y
    )
    (result,) = in_onnx(to_onnx(regressor, frame[:1]), feeds).values()
    np.testing.assert_allclose(result[:, 0], regressor.predict(frame), atol=1e-4)

    classifier = make_pipeline(fm.TabularClassifier(effort=0.02, compact=False)).fit(
        frame, LABELS["text"]
    )
    results = in_onnx(
        to_onnx(classifier, frame[["town", "size in m²"]], options={"zipmap": False}), feeds
    )
    assert_close(results["probabilities"], classifier.predict_proba(frame), "float32")
    np.testing.assert_array_equal(results["label"], classifier.predict(frame))
    with pytest.raises(ValueError, match="takes column 'town' as strings"):
        to_onnx(classifier, X[:1, :2])


@pytest.mark.parametrize("first", ["import skl2onnx", "fm.MLPClassifier"])
def test_either_may_be_imported_first(to_onnx, first):
    run_python(f"""
    import sys
    {first}
    model = fm.MLPClassifier().partial_fit(np.eye(2), [0, 1], classes=[0, 1])
    assert ("onnx" in sys.modules) == {"skl2onnx" in first}
    import skl2onnx
    proto = skl2onnx.to_onnx(model, np.eye(2, dtype="f4"))
    assert [y.name for y in proto.graph.output] == ["output_label", "output_probability"]
    """)
