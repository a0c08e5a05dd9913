"""Tabular models in ONNX and in C, from raw columns."""

import shutil
import unicodedata
import warnings

import numpy as np
import onnx
import pandas as pd
import pytest

import fastmlp as fm
from exported import in_c, in_onnx, needs_cc, session_of

ROWS = 600
TOWNS = [
    "Ely",
    "Rye",
    "St Ives",
    "Zürich",
    'a "b" */ ??/',
    "two\nlines",
    "x",
    "X",
    "--5",
    "a b",
    "a  b",
]


def fitted(table, y, kind=fm.TabularRegressor):
    """With two networks in each ensemble, since compiling them all takes seconds."""
    model = kind(effort=0.02, compact=False, random_state=0).fit(table, y)
    for ensemble in filter(None, [model._model.members, model._model.known]):
        del ensemble.networks[2:]
    return model


def as_given(column):
    """As an export takes it."""
    if column.dtype.kind == "M":
        return (column - pd.Timestamp(0, tz=column.dt.tz and "UTC")).dt.total_seconds()
    return column.dt.total_seconds() if column.dtype.kind == "m" else column


def exported_results(model, folder, table, **options):
    """From ONNX Runtime and, if there is a compiler, from C."""
    model.to_onnx(folder / "model.onnx", **options)
    feeds = {}
    for declared in session_of(folder / "model.onnx").get_inputs():
        column = as_given(table[declared.name])
        if declared.type == "tensor(string)":
            feeds[declared.name] = (
                column.astype(object).fillna("").map(str).to_numpy(object)[:, None]
            )
        else:
            feeds[declared.name] = np.array(column.tolist(), float).reshape(len(table), -1)
    results = in_onnx(folder / "model.onnx", feeds)
    yield {name.removeprefix("output_"): result for name, result in results.items()}
    if shutil.which("cc"):
        numbers, texts = (
            np.hstack(
                [np.empty((len(table), 0), kind), *(x for x in feeds.values() if x.dtype == kind)]
            )
            for kind in (float, object)
        )
        results = in_c(model, folder / "model.h", numbers, texts, **options)
        if "label" in results:
            results["label"] = model.classes_[results["label"][:, 0].astype(int)]
        yield results


def assert_same_answers(model, folder, table, refused=0, given=None, **options):
    """The first `refused` rows must give NaN. The exports get `given` in place of `table`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of unseen categories
        rows = table[refused:]
        if hasattr(model, "classes_"):
            expected = {"probabilities": model.predict_proba(rows)}
        else:
            low, high = model.predict_interval(rows, options.get("coverage", 0.9))
            expected = {"prediction": model.predict(rows), "lower": low, "upper": high}
    for results in exported_results(model, folder, table if given is None else given, **options):
        for name, answer in expected.items():
            assert np.isnan(results[name][:refused]).all()
            size = np.median(abs(next(iter(expected.values()))))
            actual = results[name][refused:].reshape(answer.shape)
            np.testing.assert_allclose(actual, answer, 1e-4, 1e-4 * size, equal_nan=False)
        if "label" in results:
            np.testing.assert_array_equal(results["label"][refused:], model.predict(rows))


def mixed_table():
    random = np.random.default_rng(0)
    days = pd.Series(pd.to_datetime(random.integers(1.5e9, 1.6e9, ROWS), unit="s"))
    table = pd.DataFrame(
        {
            "size": np.where(random.random(ROWS) < 0.1, np.nan, random.lognormal(size=ROWS)),
            'town "*/': random.choice([*TOWNS, None], ROWS),
            "label": pd.Categorical(random.choice([1, 2.5, 0.1, 2**40], ROWS)),
            "is new": random.random(ROWS) < 0.5,
            "band": random.choice(["<1", "2", "3", "5-9", ">20", "never"], ROWS),
            "postcode": [f"{code:05}" for code in random.integers(40, size=ROWS) * 200],
            "sold": days.dt.strftime("%d/%m/%Y %H:%M"),
            "listed": days.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
            - pd.Timedelta("9D"),
            "wait": pd.to_timedelta(random.integers(1000, size=ROWS), unit="s"),
            "vector": list(random.standard_normal((ROWS, 3))),
            "constant": 1.0,
            "id": [f"row {i}" for i in range(ROWS)],
        }
    )
    codes = sum(pd.factorize(table[name])[0] % 3 for name in table.columns[1:6])
    hours = days.dt.hour + table["listed"].dt.hour
    return table, codes + table["size"].fillna(-1).clip(upper=3) + hours / 9 + random.random(ROWS)


def with_cells(table, cells):
    """A row for each of these cells, which is like the table's own in all other columns."""
    pairs = [(name, cell) for name, own in cells.items() for cell in own]
    rows = table[: len(pairs)].astype({name: object for name in cells if name != "listed"})
    for i, (name, cell) in enumerate(pairs):
        rows.at[i, name] = cell
    return rows


@pytest.fixture(scope="module")
def mixed():
    table, y = mixed_table()
    labels = np.where(y > y.median(), "a */", "é")
    with pytest.warns(UserWarning, match="unused columns"):
        return table, fitted(table, y), fitted(table, labels, fm.TabularClassifier)


def test_every_kind_of_column_with_cells_that_were_never_seen(mixed, tmp_path):
    table, regressor, classifier = mixed
    decomposed = unicodedata.normalize("NFD", "Zürich")
    unusual = {
        "size": [np.nan, -1e30, 1e30, 0],
        'town "*/': [
            "Paris",
            "Köln",
            None,
            " eLY ",
            "ST   IVES",
            "St",
            "St Ives Bay",
            " X",
            decomposed,
        ],
        "label": [np.nan, 3, float(np.float32(0.1)), 0.1 + 1e-16, 0.1001, 2**40 + 1],
        "is new": [np.nan],
        "band": [None, "4", "<3", ">30", "10-19", "30+", "NEVER", "other", "2.0"],
        "postcode": ["00333", " 00200", "200", "200.0", "-1.5e2", "SW1 2AB", None],
        "sold": [None, "N/A", "29/02/2024 23:59", " 1/1/1969 0:00 ", "31/12/2100 12:30"],
        "listed": [pd.NaT, *pd.to_datetime([1616893199, 1616893200], unit="s", utc=True)],
    }
    rows = pd.concat([with_cells(table, unusual), table[100:200]], ignore_index=True)
    assert_same_answers(regressor, tmp_path, rows)
    regressor.to_onnx(tmp_path / "model.onnx", coverage=None)
    assert [y.name for y in session_of(tmp_path / "model.onnx").get_outputs()] == ["prediction"]

    assert_same_answers(classifier, tmp_path, rows)
    outputs = session_of(tmp_path / "model.onnx").get_outputs()
    assert [y.name for y in outputs] == ["output_label", "probabilities"]


def test_cells_that_predict_refuses_or_reads_otherwise_give_nan(mixed, tmp_path):
    table, regressor, _ = mixed
    wrong = {
        "size": [np.inf, -np.inf],
        'town "*/': ["Ely\t", "Ely\xa0", "a   b"],
        "band": ["4 to 5"],
        "sold": ["29/02/2023 10:00", "01/13/2020 10:00", "01/01/2020 24:00", "2020-01-01", "soon"],
        "listed": [pd.Timestamp("2200-01-01", tz="UTC")],
    }
    rows = pd.concat([with_cells(table, wrong), table[:3]], ignore_index=True)
    assert_same_answers(regressor, tmp_path, rows, refused=len(rows) - 3)


def test_onnx_takes_any_number_of_rows(mixed, tmp_path):
    mixed[1].to_onnx(tmp_path / "model.onnx")
    session = session_of(tmp_path / "model.onnx")
    for count in (0, 1):
        feeds = {
            x.name: np.full((count, x.shape[1]), "" if "string" in x.type else np.nan)
            for x in session.get_inputs()
        }
        assert [y.shape for y in session.run(None, feeds)] == [(count,)] * 3


def numbers_and_noise(rows=ROWS):
    random = np.random.default_rng(0)
    return pd.DataFrame(random.standard_normal((rows, 2)), columns=["a", "b"]), random


@pytest.mark.parametrize("kind", ["often zero", "never positive", "two targets", "few rows"])
def test_links_hurdles_and_bounds(kind, tmp_path):
    table, random = numbers_and_noise(20 if kind == "few rows" else ROWS)
    counts = random.poisson(np.exp(table["a"]))
    y = {
        "often zero": counts,
        "never positive": -(np.maximum(table["a"] + random.random(len(table)), 0) ** 0.5),
        "two targets": np.c_[table["b"] + counts, np.full(len(table), 7)],
        "few rows": table["a"],
    }[kind]
    model, rows = fitted(table, y), table[:100].copy()
    rows.loc[::3, "a"] = np.nan
    assert_same_answers(model, tmp_path, rows, coverage=0.999 if kind == "few rows" else 0.8)


def test_a_trend_goes_on(tmp_path):
    table, random = numbers_and_noise()
    table["day"] = pd.date_range("2020-01-01", periods=ROWS).strftime("%Y-%m-%d")
    model = fitted(table[:450], (0.1 * table.index + random.standard_normal(ROWS))[:450])
    assert model.has_trend_
    table.loc[::50, "day"] = None
    assert_same_answers(model, tmp_path, table)


def test_known_entities_get_their_effects(tmp_path):
    table, random = numbers_and_noise(1600)
    customer = np.arange(1600) // 8
    table[["b", "c", "d"]] = random.standard_normal((200, 3))[customer]
    y = table["a"] + 2 * random.standard_normal(200)[customer] + 0.1 * random.random(1600)
    model = fitted(table[:1400], y[:1400])
    assert model.n_entities_
    assert_same_answers(model, tmp_path, table[1200:])


def test_crosses_of_categories(tmp_path):
    random = np.random.default_rng(0)
    codes = random.integers(24, size=(4000, 3))
    table = pd.DataFrame(codes, columns=["from", "to", "line"]).map("stop {}".format)
    y = random.standard_normal((24, 24))[codes[:, 0], codes[:, 1]] + random.random(4000)
    model = fitted(table[:3000], y[:3000])
    assert len(model._model.crosses.pairs) > 1
    table.loc[::20, "to"], table.loc[::30, "from"] = "new", None
    assert_same_answers(model, tmp_path, table[3000:])


def test_numbers_as_text_and_other_dates_go_in_as_numbers(tmp_path):
    given, random = numbers_and_noise()
    given["a"] = given["a"].round(2)
    given["b"] = pd.to_datetime(random.integers(18000, 19000, ROWS), unit="D")
    table = pd.DataFrame(
        {"a": given["a"].map("{} km/h".format), "b": given["b"].dt.strftime("%b %d, %Y")}
    )
    assert_same_answers(model := fitted(table, given["a"]), tmp_path, table, given=given)
    meanings = [x.doc_string for x in onnx.load(tmp_path / "model.onnx").graph.input]
    assert meanings == ["numbers in km/h", "seconds since 1970-01-01"]
    assert model.column_kinds_ == {"a": "number", "b": "date"}


def test_dates_in_formats_of_digits(tmp_path):
    seconds = np.random.default_rng(0).integers(0, 2e9, (5, 100))
    formats = ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%y", "%Y-%m", "%Y-%m-%d %H:%M:%S UTC", "%m/%d/%Y"]
    dates = (pd.to_datetime(own, unit="s") for own in seconds)
    table = pd.DataFrame({format: next(dates).strftime(format) for format in formats})
    assert_same_answers(fitted(table, np.cos(seconds / 1e4).sum(axis=0)), tmp_path, table)
    assert {x.type for x in session_of(tmp_path / "model.onnx").get_inputs()} == {"tensor(string)"}


def test_tables_without_names_numbers_or_use(tmp_path):
    table, random = numbers_and_noise(100)
    unnamed = table.set_axis(["0", "1"], axis=1)
    assert_same_answers(fitted(table.to_numpy(), table["a"]), tmp_path, unnamed)
    towns = pd.DataFrame({"town": random.choice(TOWNS, 100)})
    assert_same_answers(fitted(towns, table["a"] > 9, fm.TabularClassifier), tmp_path, towns)
    with pytest.warns(UserWarning, match="constant"):
        model = fitted(0 * table, table["a"])
    assert_same_answers(model, tmp_path, table)


def test_free_text_is_an_error_that_names_its_column(tmp_path):
    random = np.random.default_rng(0)
    words = random.choice(["good", "poor", "cheap", "late", "fine", "broken", "quick"], (300, 7))
    model = fitted({"review": list(map(" ".join, words))}, (words == "good").sum(axis=1))
    for export in (model.to_onnx, model.to_c):
        with pytest.raises(ValueError, match=r"column 'review' \(free text\)"):
            export(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@needs_cc
def test_c_takes_floats_where_they_have_the_digits(tmp_path):
    table, _ = numbers_and_noise()
    for X, y, real in [
        (table, table["a"], "float"),
        (table + 1e7, table["a"], "double"),
        (table, table["a"] + 1e7, "double"),
    ]:
        (model := fitted(X, y)).to_c(tmp_path / "valve.h")
        assert f"valve_predict(const {real} *x, {real} *y)" in (tmp_path / "valve.h").read_text()
    with pytest.warns(RuntimeWarning, match="too few digits"):
        model.to_c(tmp_path / "valve.h", dtype="float32")


@needs_cc
@pytest.mark.parametrize("targets", [1, 3])
def test_the_jacobian_is_the_slope_of_the_predictions(targets, tmp_path):
    table, _ = numbers_and_noise()
    table = table.round()  # so that the curves have few corners
    y = np.exp(table.to_numpy() @ [[0.5, 0.2, 0.1], [0.3, -1, 0]])[:, :targets]
    model, X = fitted(table, y), table[:50].to_numpy() + 0.4
    jacobian = in_c(model, tmp_path / "model.h", X, jacobian=True)["jacobian"].reshape(50, -1, 2)
    for k, step in enumerate(0.003 * np.eye(2)):
        slopes = (model.predict(X + step) - model.predict(X - step)) / 0.006
        assert np.median(abs(jacobian[:, :, k] - slopes)) < 0.002 * np.median(abs(slopes))
