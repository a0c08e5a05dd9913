"""Frames are matched by name from the first call on, and other libraries' arrays are read."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastmlp as fm
from cases import DEVICE, assert_same_bits, linear_problem
from fastmlp._data import arrays

X, Y = linear_problem()
FRAME, ORDER = pd.DataFrame(X, columns=list("abcd")), list("cadb")
TARGETS = pd.DataFrame({"up": Y, "down": -Y})
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def network(outputs=1):
    return fm.Network([4, 8, outputs], seed=0, device=DEVICE)


def regressor(**settings):
    return fm.MLPRegressor(max_iter=3, random_state=0, device=DEVICE, **settings)


@pytest.mark.parametrize("frame", LIBRARIES)
def test_validation_frames_of_a_first_fit(frame):
    expected = network(2).fit(X, TARGETS.to_numpy(), 3, validation=(X, TARGETS.to_numpy()))
    validation = (frame(FRAME[ORDER]), frame(TARGETS[["down", "up"]]))
    assert network(2).fit(frame(FRAME), frame(TARGETS), 3, validation=validation) == expected


def test_chunks_and_their_validation_follow_the_first_chunk():
    expected = network().fit([(X, Y), (X, Y)], epochs=2, validation=(X, Y))
    net, chunks = network(), lambda: iter([(FRAME, Y), (FRAME[ORDER], Y)])
    assert net.fit(chunks, epochs=2, validation=(FRAME[ORDER], Y)) == expected
    assert net.feature_names == tuple("abcd")


def test_every_call_matches_by_name(tmp_path):
    net = network(2)
    net.fit(FRAME, TARGETS, 1)
    net.save(tmp_path / "net")
    net, mixed, swapped = fm.load(tmp_path / "net"), FRAME[ORDER], TARGETS[["down", "up"]]
    assert net.loss(mixed, swapped) == net.loss(X, TARGETS.to_numpy())
    np.testing.assert_array_equal(net.jvp(mixed, mixed), net.jvp(X, X))
    np.testing.assert_array_equal(net.vjp(mixed, swapped), net.vjp(X, TARGETS.to_numpy()))
    np.testing.assert_array_equal(net[:1].predict(mixed), net.features(X))
    assert net.loss(X, TARGETS.add_prefix("other ")) == net.loss(X, TARGETS)
    with pytest.raises(ValueError, match=r"y must have the columns.*\['down'\] are missing"):
        net.loss(X, swapped.rename(columns={"down": "left"}))


def test_labels_that_are_not_text():
    net, frame = network(), pd.DataFrame(X)
    net.fit(frame, Y, 1)
    model = regressor().fit(frame, Y)
    assert net.feature_names is None
    for predict in (net.predict, model.predict):
        np.testing.assert_array_equal(predict(frame[[2, 0, 3, 1]]), predict(X))
    np.testing.assert_array_equal(net.predict(FRAME), net.predict(X))
    (net := network()).fit(frame[[2, 0, 3, 1]], Y, 1)
    with pytest.raises(ValueError, match="may be positions or the labels"):
        net.predict(frame)


@pytest.mark.parametrize("label", ["a", 0])
def test_a_series_is_a_column_for_a_network_of_one_input(label):
    net, column = fm.Network([1, 1]), FRAME.a.set_axis([f"row {i}" for i in range(200)])
    net.fit(column.to_frame(label), Y, 1)
    for series in (column, FRAME.a):
        np.testing.assert_array_equal(net.predict(series[::-1]), net.predict(X[::-1, :1]))


def test_a_refused_frame_names_no_columns():
    net = network()
    with pytest.raises(ValueError, match="NaN"):
        net.fit(FRAME * np.nan, Y)
    assert net.feature_names is None


def test_an_estimators_network_and_targets():
    model = regressor().fit(FRAME, TARGETS, X_val=FRAME, y_val=TARGETS[["down", "up"]])
    twin = regressor().fit(FRAME, TARGETS, X_val=FRAME, y_val=TARGETS)
    assert model.validation_scores_ == twin.validation_scores_
    model.partial_fit(FRAME, TARGETS[["down", "up"]])
    model.coefs_ = model.coefs_
    expected = twin.partial_fit(FRAME, TARGETS).predict(FRAME)
    np.testing.assert_array_equal(model.network_.predict(FRAME[ORDER]), expected)


@pytest.mark.parametrize("few_cells", [0, 1000])
@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_a_sparse_frame_of_flags(dtype, few_cells, monkeypatch):
    monkeypatch.setattr(arrays, "_FEW_CELLS", few_cells)
    flags = pd.get_dummies(pd.Series(np.arange(200) % 4).map(str), sparse=True, dtype=dtype)
    dense = flags.sparse.to_dense().astype(float)
    for frame in (flags, flags.assign(**{"0": dense["0"]})):
        first, second = network(), network()
        np.testing.assert_allclose(first.fit(frame, Y, 2).loss, second.fit(dense, Y, 2).loss, 1e-5)
        np.testing.assert_allclose(first.predict(frame.iloc[:, ::-1]), first.predict(dense), 1e-5)
        assert first.jacobian(frame).shape == (200, 1, 4)
    expected = regressor().fit(dense, Y).predict(dense)
    np.testing.assert_allclose(regressor().fit(flags, Y).predict(flags), expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e5m2", "float32"])
def test_pytorch_tensors(dtype):
    torch = pytest.importorskip("torch")
    inputs, y = (torch.tensor(a).to(getattr(torch, dtype)) for a in (X, Y))
    plain = inputs.float().numpy(), y.float().numpy()
    first, second = network(), network()
    first.fit(inputs.requires_grad_(), y, 2, sample_weight=torch.ones(200).to(y.dtype))
    second.fit(*plain, 2)
    assert_same_bits(first, second)
    expected = regressor().fit(*plain).predict(plain[0])
    np.testing.assert_array_equal(regressor().fit(inputs, y).predict(inputs), expected)


def test_bfloat16_arrays():
    inputs = X.astype(pytest.importorskip("ml_dtypes").bfloat16)
    np.testing.assert_array_equal(network().predict(inputs), network().predict(inputs.astype("f")))
    expected = regressor().fit(inputs.astype("f"), Y).predict(X)
    np.testing.assert_array_equal(regressor().fit(inputs, Y).predict(X), expected)


def test_an_array_that_is_sharded_over_devices():
    class Sharded:
        """It answers as JAX's does."""

        def __dlpack_device__(self):
            raise BufferError("__dlpack__ only supported for unsharded arrays.")

        def __array__(self, dtype=None, copy=None):
            return X

    np.testing.assert_array_equal(network().predict(Sharded()), network().predict(X))


@pytest.mark.parametrize("kind", [np.int64, np.uint8, np.bool_, np.float32, np.str_])
def test_numpy_scalars_in_an_object_array_of_labels(kind):
    plain = (Y > 0).astype(int).astype(kind)
    labels = np.array(list(plain), object)
    labels[:] = list(plain)
    for model in (fm.MLPClassifier(max_iter=20), fm.TabularClassifier(effort=0.02)):
        model.set_params(random_state=0).fit(X, labels)
        assert model.score(X, labels) == model.score(X, plain) > 0.7
    assert len(fm.MLPClassifier().partial_fit(X, labels, classes=labels).classes_) == 2
