"""Tables as people hold them."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastmlp as fm

ROWS = 400
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.normal(5, 1, ROWS).round(2)),
        "colour": RANDOM.choice(["red", "green", None], ROWS),
        "zone": pd.Categorical(RANDOM.choice([10, 20, 30], ROWS)),
        "is new": RANDOM.random(ROWS) < 0.5,
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(0, 900, ROWS), "D"),
    }
)
Y = FRAME["size"].fillna(9) + (FRAME.colour == "red") - 2 * FRAME.colour.isna() + (FRAME.zone == 20)
Y += FRAME["is new"] + 2 * (FRAME.sold.dt.day_of_week >= 5)


def fit(X, y=Y, effort=0.02, **settings):
    return fm.TabularRegressor(effort=effort, random_state=0, **settings).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fit(FRAME[:300], Y[:300], effort=0.5)


def test_every_kind_of_column_is_learned_from(model):
    assert list(model.column_kinds_.values()) == [
        "number",
        "category",
        "category",
        "number",
        "date",
    ]
    assert model.score(FRAME[300:], Y[300:]) > 0.97


def through_csv(frame):
    return pd.read_csv(
        io.StringIO(frame.to_csv(index=False, na_rep="?")), na_values={"colour": "?"}
    )


FORMS = {
    "reordered, with a column more": lambda f: f[f.columns[::-1]].assign(extra=1),
    "names spelled otherwise": lambda f: f.rename(columns=lambda name: f" {name.title()}"),
    "categories in capitals": lambda f: f.assign(colour=f.colour.str.upper()),
    **{
        f"dates as {form}": lambda f, form=form: f.assign(sold=f.sold.dt.strftime(form))
        for form in ("%Y/%m/%d", "%Y.%-m.%-d 00:00", "%d %b %Y", "%d-%b-%Y", "%B %-d, %Y")
    },
    "objects": lambda f: f.astype(object),
    "other dtypes": lambda f: f.astype(
        {"colour": "category", "zone": float, "is new": "Int8", "size": "Float64"}
    ),
    "zones as text": lambda f: f.assign(zone=f.zone.astype(str), colour=" " + f.colour),
    "categories in another order": lambda f: f.assign(
        zone=f.zone.cat.reorder_categories([30, 10, 20])
    ),
    "time zone": lambda f: f.assign(sold=f.sold.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "dates": lambda f: f.assign(sold=f.sold.dt.date),
    "decimals": lambda f: f.assign(size=[decimal.Decimal(str(x)) for x in f["size"]]),
    "csv": through_csv,
    "polars": lambda f: pl.from_pandas(f.astype({"zone": int})).with_columns(
        pl.col("colour").cast(pl.Categorical), pl.col("sold").cast(pl.Date)
    ),
    "arrow": pa.Table.from_pandas,
    "array": lambda f: f.to_numpy(),
    "lists": lambda f: f.to_numpy().tolist(),
    "dict of lists": lambda f: f.to_dict("list"),
    "list of dicts": lambda f: f.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_predicts_the_same(model, form):
    np.testing.assert_array_equal(model.predict(FORMS[form](FRAME)), model.predict(FRAME))


@pytest.mark.parametrize("form", ["other dtypes", "zones as text", "polars", "arrow"])
def test_long_columns_of_text_read_as_short_ones_do(model, form):
    long = FORMS[form](pd.concat([FRAME] * 6))
    np.testing.assert_array_equal(model.predict(long), np.tile(model.predict(FRAME), 6))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_bad_cell_in_a_long_column_is_found(library):
    sizes = ["1.5", None, "2"] * 1000
    model = fit(library.DataFrame({"size": sizes[:ROWS]}))
    with pytest.raises(ValueError, match=r"'size' must hold finite numbers.*'big' at row 2999"):
        model.predict(library.DataFrame({"size": [*sizes[:-1], "big"]}))


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_of_plain_numbers_match_by_name(library):
    columns = {"a": Y.to_numpy(), "b": np.arange(ROWS, dtype=np.float32)}
    model, expected = fit(library.DataFrame(columns)), fit(columns).predict(columns)
    for names in ("ab", "ba"):
        frame = library.DataFrame({name: columns[name] for name in names})
        np.testing.assert_array_equal(model.predict(frame), expected)


@pytest.mark.parametrize("form", ["objects", "polars", "array", "csv", "list of dicts", "dates"])
def test_any_form_fits_the_same(form):
    X = FORMS[form](FRAME)
    np.testing.assert_array_equal(
        fit(X, categorical_features=[2]).predict(X), fit(FRAME).predict(FRAME)
    )


def test_one_row_in_any_form(model):
    expected = model.predict(FRAME)
    for i in range(20):
        for row in (
            FRAME.iloc[i].to_dict(),
            FRAME.iloc[i],
            FRAME.to_numpy()[i : i + 1],
            FRAME[i : i + 1],
        ):
            assert model.predict(row) == expected[i]


def test_unseen_categories_and_gaps(model):
    row = {"size": None, "colour": "mauve", "zone": 99, "is new": None, "sold": None}
    assert Y.min() < model.predict(row) < Y.max()
    assert model.predict(row) == model.predict(row | {"colour": "teal", "zone": "?"})


@pytest.mark.parametrize(
    "X",
    [
        FRAME.assign(
            empty=np.nan, nothing=None, constant=3, same="x", key=[f"id{i}" for i in range(ROWS)]
        ),
        FRAME[["colour", "zone"]],
        pd.DataFrame({"empty": np.full(ROWS, np.nan)}),
        pd.DataFrame(
            {7: FRAME.sold - FRAME.sold[0], 0: [datetime.time(i % 24) for i in range(ROWS)]}
        ),
        np.ma.masked_invalid(FRAME[["size"]].to_numpy()),
    ],
)
@pytest.mark.filterwarnings("ignore:unused columns")
def test_columns_that_say_little(X):
    assert np.std(fit(X).predict(X) - Y) < 1.02 * Y.std()


def test_a_constant_column_has_no_say():
    with pytest.warns(UserWarning, match=r"unused columns: 'constant' \(constant\)") as caught:
        model = fit(FRAME.assign(constant=3))
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(*(model.predict(FRAME.assign(constant=c)) for c in (3, 1e9)))


def test_thousands_of_categories():
    codes = RANDOM.integers(3000, size=24_000)
    X, y = pd.DataFrame({"shop": [f"shop {code}" for code in codes]}), np.sin(codes)
    assert fit(X[:20_000], y[:20_000], effort=0.2).score(X[20_000:], y[20_000:]) > 0.9


NUMBERS = RANDOM.uniform(1, 5000, ROWS)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f" {x:.2f}" if x > 500 else "?" for x in NUMBERS], "number"),
        ([f"{x:e}" if x > 500 else "N/A" for x in NUMBERS], "number"),
        (["TRUE" if x > 500 else "false" for x in NUMBERS], "number"),
        ([f"2021-03-{1 + i % 28:02}T10:00+02:00" for i in range(ROWS)], "date"),
        ([f"{1 + i % 28} Sept 2021" for i in range(ROWS)], "date"),
        ([f"Lot {1 + i % 28} 2021" for i in range(ROWS)], "category"),
        (["2", "3", "4", "5+"] * 100, "category"),
        (["none", "unknown"] * 200, "category"),
        ([f"A{i % 100}" for i in range(ROWS)], "category"),
    ],
)
def test_what_text_is_taken_for(cells, kind):
    assert fit({"x": cells}).column_kinds_ == {"x": kind}


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{x:,.0f}" for x in NUMBERS], "numbers with a comma"),
        ([f"{x:,.0f} km".replace(",", ".") for x in NUMBERS], "numbers with a point"),
        ([f"{x:.0f} {'kg' if x > 50 else 'lb'}" for x in NUMBERS], "mixed units.* lb"),
        ([f"${x:.2f}" for x in NUMBERS[1:]] + ["€5"], "mixed units.*€5"),
        ([f"{x / 1000:.1f}k" if x > 1000 else f"{x:.0f}" for x in NUMBERS], "mixed units"),
        ([f"{x:.2f}" for x in NUMBERS[1:]] + ["1,5"], "decimal comma.*'1,5'"),
        (
            [f"{1 + i % 28}/{1 + i % 11}/2020" for i in range(1, ROWS)] + ["1/13/2020"],
            "'1/13/2020'",
        ),
        (
            [f"{1 + i % 12:02}/{1 + i % 11:02}/2020" for i in range(ROWS)],
            "dates whose day and month",
        ),
        (
            [f"{x:.1f}" if x > 100 else "too low" for x in NUMBERS],
            "also other text, such as 'too low'",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:unused columns")
def test_ambiguous_text_is_an_error(cells, cause):
    with pytest.raises(ValueError, match=f"column 'x' holds .*{cause}"):
        fit({"x": cells})
    assert fit({"x": cells}, categorical_features="x").column_kinds_ == {"x": "category"}


def test_codes_with_leading_zeros_match_their_numbers():
    X = pd.DataFrame({"zip": ["007", "010"] * 200})
    model = fit(X, categorical_features=[True])
    np.testing.assert_array_equal(model.predict(X.astype(int)), model.predict(X))


def test_accents_match_in_either_unicode_form():
    composed, decomposed = {"x": ["M\u00e1laga", "Ely"] * 200}, {"x": ["Ma\u0301laga", "Ely"] * 200}
    for model in (fit(composed, [0, 1] * 200), fit(decomposed, [0, 1] * 200)):
        np.testing.assert_array_equal(model.predict(composed), model.predict(decomposed))


def test_spellings_that_were_fitted_apart_stay_apart():
    X = pd.DataFrame({"g": ["ab", "AB"] * 200, "G": NUMBERS})
    model = fit(X, [0, 1] * 200, effort=0.3)
    lower, upper, mixed, unseen = model.predict({"g": ["ab", "AB", "Ab", "cd"], "G": [500] * 4})
    assert lower < 0.1 < 0.9 < upper
    assert mixed == unseen
    with pytest.raises(ValueError, match=r"lacks columns .* \['G'\]. It has \['g'\]"):
        model.predict(X[["g"]])


def test_errors_name_the_column(model):
    for X, message in [
        (FRAME.drop(columns="zone"), r"lacks columns .* \['zone'\]"),
        ({"size": 1}, "lacks columns"),
        (FRAME.assign(size="large"), "column 'size' must hold finite numbers.*'large' at row 0"),
        (
            FRAME.assign(size=[1, np.inf] * 200),
            "column 'size' must hold finite numbers.*inf at row 1",
        ),
        (FRAME.assign(sold="01/02/2024"), "column 'sold' must hold dates .* the year first"),
        (FRAME.assign(sold=5), "column 'sold' must hold dates"),
        (FRAME.set_axis(list("aabcd"), axis=1), r"\['a'\] more than once"),
        (FRAME.to_numpy()[:, :3], "X has 3 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X)
    with pytest.raises(ValueError, match="categorical_features names 'color'"):
        fit(FRAME, categorical_features=["color"])
    with pytest.raises(ValueError, match="y must hold finite numbers, got NaN at row 4"):
        fit(FRAME, Y.mask(Y.index == 4))
