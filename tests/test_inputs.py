"""Arrays as people hold them give the clean result. Bad ones give an error naming the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import fastmlp as fm
from cases import DEVICE, assert_same_bits, linear_problem, snapshot

WHOLE = np.random.default_rng(0).integers(0, 100, (37, 20))


def network(sizes=(4, 8, 1), **options):
    return fm.Network(sizes, device=DEVICE, seed=0, **options)


def at_odd_offset(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)
    moved = memory[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: (
        np.repeat(np.repeat(a, 2, 0), 3, -1)[::2, ..., ::3] if a.ndim > 1 else np.repeat(a, 2)[::2]
    ),
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "read_only": read_only,
    "big_endian": lambda a: a.astype(">f8"),
    "big_endian_integer": lambda a: a.astype(">i2"),
    "odd_offset": at_odd_offset,
    "list": np.ndarray.tolist,
    "unmasked": np.ma.masked_array,
    "pandas": lambda a: pd.DataFrame(a).astype("Float64"),
    "polars": lambda a: pl.DataFrame(a),
} | {
    name: lambda a, name=name: a.astype(name)
    for name in ["f2", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "O"]
}


@pytest.mark.parametrize("columns", [2, 5, 20])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_clean_result(layout, columns):
    X, y, w = (np.array(a, np.float32) for a in (WHOLE[:, :columns], WHOLE[:, :3], WHOLE[:, 4]))
    clean, other = network([columns, 8, 3]), network([columns, 8, 3])
    held = [LAYOUTS[layout](array) for array in (X, y, w)]
    clean.fit(X, y, 2, 8, sample_weight=w)
    other.fit(held[0], held[1], 2, 8, sample_weight=held[2])
    assert_same_bits(other, clean)
    np.testing.assert_array_equal(other.predict(held[0]), clean.predict(X))
    np.testing.assert_array_equal(np.asarray(held[0], np.float32), X)


@pytest.mark.parametrize("columns", [1, 3, 17, 40])
@pytest.mark.parametrize("order", "CF")
def test_cells_around_a_slice_are_never_taken_in(order, columns):
    around = np.full((700, 45), np.nan, np.float32, order)
    X = around[3:-3, 2 : 2 + columns]
    X[:] = np.random.default_rng(0).standard_normal(X.shape)
    for hidden in (1, 6, 40):
        clean, other = (network([columns, hidden, 1]) for _ in range(2))
        clean.fit(X.astype(float), X[:, 0], 2, 300, shuffle=False)
        other.fit(X, X[:, 0], 2, 300, shuffle=False)
        assert_same_bits(other, clean)
        np.testing.assert_array_equal(other.predict(X), clean.predict(X.astype(float)))


def test_booleans_and_every_half_precision_number():
    net = network([1, 1])
    net.weights[0] = [[1]]
    np.testing.assert_array_equal(net.predict(np.array([[True], [False]])), [[1], [0]])
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves), None]
    np.testing.assert_array_equal(net.predict(halves), halves)


def test_one_row_and_no_rows():
    net, X = network([4, 8, 3]), linear_problem()[0]
    np.testing.assert_array_equal(net.predict(X[0]), net.predict(X[:1])[0])
    assert net.predict(list(X[0])).shape == (3,)
    assert net.predict(X[:0]).shape == (0, 3)
    assert net.loss(X[0], [1, 2, 3]) == net.loss(X[:1], [[1, 2, 3]])
    with pytest.raises(ValueError, match="at least one row"):
        net.fit(X[:0], np.zeros((0, 3)))


def test_a_vector_is_a_column_for_one_input():
    x, net = np.linspace(0, 1, 9), network([1, 4, 1])
    net.fit(x, x)
    np.testing.assert_array_equal(net.predict(x), net.predict(x[:, None]))


def test_y_as_a_vector_or_a_column():
    (X, y), first, second = linear_problem(), network(), network()
    first.fit(X, y)
    second.fit(X, y[:, None])
    assert_same_bits(first, second)


def test_frames_are_matched_by_name(tmp_path):
    X, y = linear_problem()
    frame, net = pd.DataFrame(X, columns=list("abcd")), network()
    net.fit(frame, y)
    net.save(tmp_path / "net")
    for model in (net, fm.load(tmp_path / "net", device=DEVICE)):
        np.testing.assert_array_equal(model.predict(frame[list("dbca")]), net.predict(X))
        np.testing.assert_array_equal(
            model.predict(pl.from_pandas(frame[list("cdab")])), net.predict(X)
        )
        np.testing.assert_array_equal(model.predict(frame[list("dbca")].iloc[0]), net.predict(X[0]))
    with pytest.raises(ValueError, match=r"\['d'\] are missing and \['e'\] are new"):
        net.predict(frame.rename(columns={"d": "e"}))


def test_sparse_with_repeated_and_unsorted_entries_is_not_changed():
    X = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [3, 0, 3], [0, 3]), shape=(1, 4))
    net = network()
    np.testing.assert_allclose(net.predict(X), net.predict([[2, 0, 0, 4]]), 1e-6)
    assert list(X.indices) == [3, 0, 3]


def test_a_malformed_sparse_matrix_is_refused():
    X = scipy.sparse.csr_array(np.eye(4))
    X.indices[2] = 99
    with pytest.raises(ValueError, match="malformed: the indices of row 2"):
        network().predict(X)


def with_cell(array, index, value):
    array = np.array(array, dtype=object if isinstance(value, str) else float)
    array[index] = value
    return array


X, Y = linear_problem()
BAD_X = [
    (with_cell(X, (150, 2), np.nan), "X must hold finite numbers, got NaN at row 150, column 2"),
    (with_cell(X, (3, 0), -np.inf), "got -inf at row 3, column 0"),
    (with_cell(X, (7, 1), 1e300), r"fit in float32, got 1e\+300 at row 7, column 1"),
    (with_cell(X, (7, 1), "tall"), "got 'tall' at row 7, column 1"),
    (scipy.sparse.csr_array(with_cell(X, (9, 3), np.nan)), "NaN at row 9, column 3"),
    (pd.DataFrame(with_cell(X, (5, 1), np.nan)).astype("Float64"), "row 5, column 1"),
    (np.ma.masked_invalid(with_cell(X, (2, 3), np.nan)), "masked cell at row 2, column 3"),
    (X + 1j, "complex"),
    (X.astype(str), "text"),
    (X.T, r"shape \(rows, 4\), got \(4, 200\).*X\.T"),
    (X[:, :3], r"shape \(rows, 4\), got \(200, 3\)"),
    (X[None], r"got \(1, 200, 4\)"),
    (X[0, :3], r"got \(3,\)"),
    ([[1, 2, 3, 4], [1]], "rows of equal length"),
    (3.0, r"got \(\)"),
]


@pytest.mark.parametrize(("bad", "message"), BAD_X, ids=[message for _, message in BAD_X])
def test_bad_x(bad, message):
    net = network()
    before = snapshot(net)
    calls = [net.predict, net.trace, net.features]
    calls += [
        lambda X, call=call: call(X, Y) for call in (net.fit, net.loss, net.gradients, net.diagnose)
    ]
    calls += [lambda bad: net.fit(X, Y, validation=(bad, Y))]
    calls += [net.jacobian] * (not scipy.sparse.issparse(bad))
    for call in calls:
        with pytest.raises(ValueError, match=message):
            call(bad)
    assert_same_bits(net, before)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_bad_cell_is_found_where_x_is_not_copied(value):
    net, wide = network([100, 2, 1], init="zeros"), np.ones((3000, 100), np.float32)
    wide[700, 31] = value
    with pytest.raises(ValueError, match="row 700, column 31"):
        net.predict(wide)


@pytest.mark.parametrize("sizes", [[1, 1], [3, 1], [3, 40, 2], [16, 2], [17, 2]], ids=str)
@pytest.mark.parametrize("rows", [17, 33, 70, 1100])
def test_a_bad_cell_is_found_in_any_row(sizes, rows):
    net, ones = network(sizes), np.ones((rows, sizes[0]), np.float32)
    for row in {0, *range(max(rows - 40, 0), rows)}:
        with pytest.raises(ValueError, match=f"row {row}\\b"):
            net.predict(with_cell(ones, (row, -1), np.inf))


LABELS = np.arange(200) % 3
BAD_Y = [
    ("linear", 1, with_cell(Y, 199, np.nan), "y must hold finite numbers, got NaN at row 199"),
    ("linear", 1, 1e200 * Y, "fit in float32"),
    ("linear", 1, Y[:199], r"shape \(200,\) for X of shape \(200, 4\), got \(199,\)"),
    ("linear", 1, Y[None], r"got \(1, 200\)"),
    ("linear", 3, Y, r"shape \(200, 3\).*got \(200,\)"),
    ("softmax", 3, with_cell(LABELS, 8, 1.5), "class numbers from 0 to 2, got 1.5 at row 8"),
    ("softmax", 3, with_cell(LABELS, 8, -1), "got -1.0 at row 8"),
    ("softmax", 3, LABELS + 1, "got 3 at row 2"),
    ("softmax", 3, np.ones((200, 3)), "sum to 1, got 3 in row 0"),
    ("softmax", 3, np.tile([2, -1, 0], (200, 1)), "probabilities from 0 to 1, got 2"),
    ("softmax", 3, LABELS.astype(str), "text"),
    ("sigmoid", 1, LABELS, "from 0 to 1, for binary cross-entropy, got 2 at row 2"),
    ("exp", 1, LABELS - 1, "not negative, for the Poisson loss, got -1 at row 0"),
]


@pytest.mark.parametrize(("output", "outputs", "bad", "message"), BAD_Y, ids=[c[-1] for c in BAD_Y])
def test_bad_y(output, outputs, bad, message):
    net = network([4, 8, outputs], output=output)
    before = snapshot(net)
    for call in (net.fit, net.loss, net.gradients, lambda X, y: net.fit(X, y, validation=0.3)):
        with pytest.raises(ValueError, match=message):
            call(X, bad)
    assert_same_bits(net, before)


@pytest.mark.parametrize("code", [-1, 3, 0.5])
def test_bad_category_codes(code):
    net = fm.Network.from_layers(2, [fm.Embedding({1: 3}), fm.Dense(1)], device=DEVICE)
    with pytest.raises(ValueError, match=r"category codes from 0 to 2.*row 1, column 1"):
        net.predict([[0.5, 2], [7, code]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": -1}, "epochs must be at least 0"),
        ({"epochs": 2.5}, "epochs must be an integer"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"optimizer": "adam"}, "optimizer must be one such as"),
        ({"loss": "hinge"}, "loss must be one of"),
        ({"loss": fm.Huber}, "loss must be a name"),
        ({"loss": "cross_entropy"}, "needs a network with output 'softmax'"),
        ({"loss": "gaussian"}, "a mean and a log-variance"),
        ({"loss": fm.Quantile([0.1, 0.9])}, "needs 2 outputs"),
        ({"sample_weight": -np.ones(200)}, "sample_weight must hold numbers that are not negative"),
        ({"sample_weight": np.ones(3)}, r"sample_weight must have shape \(200,\)"),
        ({"class_weight": "balanced"}, "one class per row"),
        ({"validation": 1.5}, "validation must be finite and above 0 and below 1"),
        ({"validation": (X, Y[:5])}, "validation y must have shape"),
        ({"validation": (X[:0], Y[:0])}, "validation X must have at least one row"),
        ({"shuffle": "yes"}, "shuffle"),
        ({"l2": np.nan}, "l2 must be finite"),
        ({"clip_norm": 0}, "clip_norm"),
        ({"averaging": 1}, "averaging"),
        ({"schedule": "cosine"}, "schedule must be a schedule"),
        ({"callbacks": [3]}, "callbacks must be functions"),
        ({"optimizer": fm.LBFGS(), "schedule": fm.Cosine()}, "schedule does not apply to L-BFGS"),
        ({"optimizer": fm.LBFGS(), "batch_size": 8}, "batch_size does not apply to L-BFGS"),
        ({"y": None}, "fit needs y"),
    ],
)
def test_bad_options_leave_the_network_and_its_optimizer_alone(options, message):
    net, twin = network(), network()
    for model in (net, twin):
        model.fit(X, Y, 1, optimizer=fm.SGD(0.01, 0.9))
    with pytest.raises((ValueError, TypeError), match=message):
        net.fit(**{"X": X, "y": Y} | options)
    for model in (net, twin):
        model.fit(X, Y, 1, optimizer=fm.SGD(0.01, 0.9))
    assert_same_bits(net, twin)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fm.Network([4]), "sizes must list"),
        (lambda: fm.Network(4), "sizes must list"),
        (lambda: fm.Network([4, 0, 1]), r"sizes\[1\] must be at least 1"),
        (lambda: fm.Network([4, fm.Dense(2)]), "use Network.from_layers"),
        (lambda: fm.Network([4, 2.5]), r"sizes\[1\] must be an integer"),
        (lambda: fm.Network([4, 1], "rleu"), "activation must be one of"),
        (lambda: fm.Network([4, 1], output="softmax"), "use 'sigmoid'"),
        (lambda: fm.Network([4, 1], dtype="float16"), "dtype must be"),
        (lambda: fm.Network([4, 1], device="tpu"), "device must be"),
        (lambda: fm.Network([4, 1], seed=-1), "seed must be at least 0"),
        (lambda: fm.Network([4, 1], init="ones"), "init must be one of"),
        (lambda: fm.Network.from_layers(4, []), "at least one layer"),
        (lambda: fm.Network.from_layers(4, [8]), "must be fastmlp layers"),
        (lambda: fm.Network.from_layers(4, [fm.Residual([fm.Dense(3)])]), "4, but ends at 3"),
        (lambda: fm.Network.from_layers(4, [fm.Dense(4), fm.Embedding({0: 2})]), "first layer"),
        (lambda: fm.Network.from_layers(4, [fm.Embedding({4: 2})]), "names column 4"),
        (lambda: fm.Dropout(1), "rate must be"),
        (lambda: fm.Adam(-1), "learning_rate must be"),
        (lambda: fm.SGD(nesterov=True), "needs a momentum"),
        (lambda: fm.EarlyStopping(metric=min), "maximize must be True or False"),
        (lambda: fm.set_num_threads(0), "count must be at least 1"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_logits_of_ten_thousand_stay_finite():
    for output, outputs, y in [("sigmoid", 1, [0, 1]), ("softmax", 2, [1, 0])]:
        net = network([1, outputs], output=output)
        net.weights[0] = np.array([[1e4, -1e4]])[:, :outputs]
        gradients = net.gradients([[1], [-1]], y)
        assert gradients.loss == net.loss([[1], [-1]], y) == pytest.approx(1e4 * outputs)
        np.testing.assert_allclose(abs(gradients.weights[0]), 1)
        assert set(net.predict([[1], [-1]]).ravel()) == {0, 1}


@pytest.mark.parametrize("activation", fm._layers.ACTIVATIONS)
def test_no_activation_hides_a_nan(activation):
    net = network([2, 3, 1], activation=activation)
    net.biases[0][1] = np.nan
    assert np.isnan(net.predict([1, 2])).all()
