"""Each reading of a column gives the right values, in bulk and for one row, also once stored."""

import datetime
import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastmlp._sklearn.tabular.columns.encoder import Encoder
from fastmlp._sklearn.tabular.columns.frames import read_table

ROWS = 400
RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.uniform(1, 5000, ROWS).round(2)
COUNTS = RANDOM.integers(1, 60, ROWS)
CLOCK = RANDOM.integers(86_400, size=ROWS)
DAYS = RANDOM.integers(11_500, 19_000, ROWS) * 86_400
MOMENTS, DATES = pd.to_datetime(DAYS + CLOCK, unit="s"), pd.to_datetime(DAYS, unit="s")


def fitted(X, y=None, categorical=None):
    """The encoder as a file gives it back, and the matrix."""
    table = read_table(X)
    y = np.zeros(table.rows) if y is None else y
    encoder, encoded = Encoder.fit(table, categorical, np.arange(table.rows), y)
    stored = Encoder.rebuild(json.loads(json.dumps(encoder.describe(), allow_nan=False)))
    np.testing.assert_array_equal(stored.transform(X, "model"), encoded)
    return stored, encoded


def encode(encoder, cells):
    return encoder.transform({"x": cells}, "model")


def assert_reads_as(cells, expected, reading):
    cells = [*cells, None, " n/a"]
    encoder, encoded = fitted({"x": cells})
    (column,) = encoder.columns
    assert column.reading == reading
    values = column.read(read_table({"x": cells}).column(0))[:, 0]
    np.testing.assert_array_equal(values, [*expected, np.nan, np.nan])
    np.testing.assert_array_equal([encode(encoder, cell)[0] for cell in cells[::7]], encoded[::7])


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        *[("USD {}", "USD"), ("₹{:.2f}", "₹"), ("${:,.2f}", "$"), ("R$ {}", "R$"), ("{} €", "€")],
        *[("{} km/h", "km/h"), ("{}°C", "°C"), ("{}%", "%"), ("{:+} m2", "m2"), ("{:e} Pa", "Pa")],
    ],
)
def test_numbers_with_a_unit(form, unit):
    amounts = np.where(COUNTS < 9, -AMOUNTS, AMOUNTS)
    assert_reads_as(map(form.format, amounts), amounts, f"numbers in {unit}")


def continental(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("cells", "expected", "reading"),
    [
        ([f"{n} month{'s' * int(n > 1)}" for n in COUNTS], COUNTS, " in months"),
        ([f"(${x:,.2f})" for x in AMOUNTS], -AMOUNTS, " in $"),
        ([f"£{x:,.0f}" for x in AMOUNTS.round()], AMOUNTS.round(), " in £"),
        ([f"{n * 99_999:,}" for n in COUNTS], COUNTS * 99_999, ""),
        ([f"{x:_}".replace("_", "\u202f") for x in AMOUNTS], AMOUNTS, ""),
        (["1.250 €", "900 €"] * 200, [1250, 900] * 200, " in € with a decimal comma"),
        (["1.250 kg", "2.125 kg"] * 200, [1.25, 2.125] * 200, " in kg"),
        (["₹1,23,456.50", "₹5"] * 200, [123_456.5, 5] * 200, " in ₹"),
        ([continental(f"{x:,.2f}") for x in AMOUNTS], AMOUNTS, " with a decimal comma"),
        (["0,5", "1", "1,5", "2"] * 100, [0.5, 1, 1.5, 2] * 100, " with a decimal comma"),
        ([f"{x}" if x > 90 else "<90" for x in AMOUNTS], np.where(AMOUNTS > 90, AMOUNTS, 89.5), ""),
    ],
)
def test_notations(cells, expected, reading):
    assert_reads_as(cells, expected, f"numbers{reading}")


def test_one_cell_settles_the_decimal_mark_for_good():
    encoder, _ = fitted({"x": [f"{i},125" for i in range(1, 900)] + ["7,5"]})
    assert encode(encoder, "1,250") == encode(encoder, 1.25)
    with pytest.raises(ValueError, match=r"with a decimal comma.* got '1\.5' at row 1"):
        encode(encoder, ["1,5", "1.5"])


@pytest.mark.parametrize("cell", ["5 mph", "$5", "1,250 km/h", "fast"])
def test_what_does_not_fit_the_unit_is_refused(cell):
    encoder, _ = fitted({"x": [f"{n} km/h" for n in COUNTS]})
    assert encode(encoder, "7km/h") == encode(encoder, 7)
    with pytest.raises(ValueError, match=r"'x' must hold finite numbers in km/h.* at row 0"):
        encode(encoder, cell)


TIMES = [datetime.time(s // 3600, s // 60 % 60, s % 60) for s in CLOCK]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (TIMES, CLOCK),
        (map(str, TIMES), CLOCK),
        ([time.strftime("%I:%M:%S %p") for time in TIMES], CLOCK),
        ([time.strftime("%H:%M") for time in TIMES], CLOCK // 60 * 60),
        (map(str, pd.to_timedelta(3 * CLOCK, "s")), 3 * CLOCK),
        ([span.isoformat() for span in pd.to_timedelta(CLOCK, "s")], CLOCK),
        ([f"{s // 3600}h {s // 60 % 60} mins" for s in CLOCK], CLOCK // 60 * 60),
        (["59:30", "1:02:10"] * 200, [3570, 3730] * 200),
    ],
)
def test_durations_and_times_of_day(cells, seconds):
    assert_reads_as(cells, seconds, "durations or times of day")


@pytest.mark.parametrize(
    "form",
    [
        *("%b %d, %Y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S UTC", "%m/%d/%Y", "%d/%m/%Y %H:%M:%S"),
        *("%d.%m.%y", "%y-%m-%d", "%d-%b-%y", "%a %b %d %H:%M:%S %Y", "%Y年%m月%d日"),
    ],
)
def test_dates_in_one_format(form):
    seconds = DAYS + CLOCK if "%S" in form else DAYS
    assert_reads_as(MOMENTS.strftime(form), seconds, f"dates as {form}")


@pytest.mark.parametrize("frequency", ["M", "Q"])
def test_periods_stand_for_their_start(frequency):
    periods = pd.Series(DATES.to_period(frequency))
    for cells in (periods, periods.astype(str)):
        encoder, encoded = fitted({"x": cells})
        np.testing.assert_array_equal(encoded, fitted({"x": periods.dt.start_time})[1])
        assert encoder.columns[0].kind == "date"


def test_the_order_of_day_and_month_is_kept():
    texts = [f"{1 + i % 12:02}/{1 + i % 11:02}/{2000 + i % 7}" for i in range(900)]
    encoder, _ = fitted({"x": [*texts, "13/01/2001"]})
    for rows in (1, 900):
        expected = encode(encoder, pd.to_datetime(texts[1 : 1 + rows], format="%d/%m/%Y"))
        np.testing.assert_array_equal(encode(encoder, texts[1 : 1 + rows]), expected)
    for cell in ("01/13/2001", "today"):
        with pytest.raises(ValueError, match=f"as %d/%m/%Y.* got '{cell}' at row 900"):
            encode(encoder, [*texts, cell])


BERLIN = pd.Series(DATES.tz_localize("Europe/Berlin"))


@pytest.mark.parametrize("form", [pd.Series, pl.Series, pa.array, list, lambda s: s.astype(str)])
def test_the_fitted_zone_applies(form):
    encoder, encoded = fitted({"n": COUNTS, "x": form(BERLIN)})
    in_tokyo = BERLIN.dt.tz_convert("Asia/Tokyo")
    for cells in (DATES, DATES.date, DATES.strftime("%Y-%m-%d"), in_tokyo, in_tokyo.astype(str)):
        np.testing.assert_array_equal(encoder.transform({"n": COUNTS, "x": cells}, ""), encoded)
    np.testing.assert_equal(encoder.instants({"n": COUNTS, "x": BERLIN}), {1: DAYS})


@pytest.mark.parametrize(
    "bands",
    [
        ["<1", "1", "7", "15", "20", ">20"],
        ["Under 18", "18-24", "25–34", "35 to 64", "65+"],
        ["$0-$9,999", "$10,000 - $49,999", "$50k-$99k", "$100,000 or more"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["[-20, -10)", "[-10, 0)", "[0, 10)", "[10, 100)"],
    ],
)
def test_bands_are_ordered(bands):
    encoder, encoded = fitted({"x": [*bands, "never"] * 10})
    assert (encoder.columns[0].kind, encoder.columns[0].reading) == ("category", "ordered bands")
    assert (np.diff(encoded[: len(bands), 1]) > 0).all()
    assert len(set(encoded[:, 0])) == len(bands) + 1


@pytest.mark.parametrize(
    "cells",
    [
        *(["1-0", "2-1", "0-3", "1-2"], ["4G", "5G"], ["16:9", "4:3"], ["1.2.3", "1.2.10"]),
        *([f"SKU {i}" for i in range(50)], [f"{i}{'ABC'[i % 3]}" for i in range(50)]),
        *([f"555-{1000 + 7 * i}" for i in range(50)], [f"10.0.{i}.1" for i in range(50)]),
    ],
)
def test_names_with_digits_stay_names(cells):
    assert fitted({"x": cells * 10})[0].columns[0].reading == f"{len(cells)} categories"


@pytest.mark.parametrize(
    "cells",
    [
        [f"{31 * i:05}" for i in range(300)],
        [f"3.{i}" for i in range(14)],
        [2**62 + i for i in range(30)],
        np.arange(30) + 2**62,
    ],
)
def test_codes_are_told_by_their_spelling(cells):
    encoder, encoded = fitted({"x": np.tile(cells, 3)})
    assert encoder.columns[0].kind == "category"
    assert set(encoded[:, 0]) == set(range(1, len(cells) + 1))


def test_whole_numbers_are_codes_only_if_neighbours_differ():
    random = np.random.default_rng(0)
    x, effects = random.integers(500, size=3000), random.standard_normal(500)
    noise = random.standard_normal(3000)
    for y in (effects[x], effects[x] + noise, np.where(effects[x] > 0, "yes", "no")):
        assert fitted({"x": x}, y)[0].columns[0].reading.endswith("codes")
    for y in (noise, np.sin(x / 20), x > 250, x * noise):
        assert fitted({"x": x}, y)[0].columns[0].reading == "numbers"


def test_amounts_with_effects_of_their_own_stay_numbers():
    x = np.repeat(np.arange(400), np.where(np.arange(400) % 10, 8, 3))
    y = np.random.default_rng(0).standard_normal(400)[x] + x / 170
    encoder, _ = fitted({"x": x}, y)
    assert encoder.columns[0].reading == "numbers, 360 of them also as codes"
    with pytest.raises(ValueError, match="'x' must hold finite numbers"):
        encode(encoder, "many")


@pytest.mark.parametrize(
    ("known", "unseen"),
    [
        (2**62, 2**62 + 100),
        (str(2**62), 2**62 + 100),
        ("3.1", "3.10"),
        ("123", "0123"),
        (1234567.1, 1234567.2),
        ("none", None),
        ("none", np.nan),
        ("nan", pd.NA),
        ("?", "n/a"),
    ],
)
def test_values_are_not_matched_by_accident(known, unseen):
    encoder, _ = fitted({"x": [known, 5] * 5}, categorical="x")
    assert (encode(encoder, known) > 0, encode(encoder, unseen)) == (True, 0)


@pytest.mark.parametrize(
    ("known", "same"),
    [(3, "3.0"), ("007", 7), ("true", True), (0.1, np.float32(0.1)), (2.5, "2.50")]
    + [(np.timedelta64(2, "h"), datetime.timedelta(hours=2))]
    + [(None, gap) for gap in (np.nan, pd.NA, pd.NaT, np.ma.masked, "", " ")],
)
def test_spellings_of_one_value_match(known, same):
    encoder, _ = fitted({"x": [known, 5] * 5}, categorical="x")
    assert encode(encoder, known) == encode(encoder, same) > 0


def test_a_column_that_is_mostly_unseen_is_named():
    encoder, _ = fitted({"x": ["Y", "N"] * 20})
    with pytest.warns(UserWarning, match=r"'x' is mostly unseen: 40 of 40 .* True, .*\['N', 'Y'\]"):
        encode(encoder, [True, False] * 20)
    assert np.count_nonzero(encode(encoder, ["Y", "N", "maybe"] * 20)) == 40


def test_unused_columns_are_named_and_then_ignored():
    X = {"x": AMOUNTS, "gap": [None] * ROWS, "nan": AMOUNTS * np.nan, "same": ["Ely"] * ROWS}
    X["key"] = [str(uuid.UUID(bytes=RANDOM.bytes(16))) for _ in range(ROWS)]
    reasons = r"'gap', 'nan' \(empty\); 'same' \(constant\); 'key' \(no value repeats\)$"
    with pytest.warns(UserWarning, match=f"^unused columns: {reasons}"):
        encoder, encoded = fitted(X)
    assert [column.reading for column in encoder.columns[2:4]] == [
        "unused: empty",
        "unused: constant",
    ]
    assert encoder.columns[4].kind == "category"
    assert "Ely" not in str(encoder.describe())
    later = pd.DataFrame(X).assign(gap="text", nan="more", same=np.inf)
    np.testing.assert_array_equal(encoder.transform(later, ""), encoded)
    np.testing.assert_array_equal(encoder.transform(later.iloc[0].to_dict(), ""), encoded[:1])


def test_a_column_that_is_as_good_as_unused_is_named():
    with pytest.warns(UserWarning, match=r"'x' \(but for a few values that repeat\)"):
        fitted({"x": [f"id{i % 390}" for i in range(ROWS)]})


def test_rows_of_no_weight_have_no_say():
    table = read_table(pd.DataFrame({"x": ["broken"] * 10 + [f"{x} kg" for x in AMOUNTS]}))
    encoder, _ = Encoder.fit(table, None, np.arange(10, 10 + ROWS), AMOUNTS)
    assert encoder.columns[0].reading == "numbers in kg"


FRAME = pd.DataFrame(
    {
        "a": np.where(COUNTS < 9, np.nan, AMOUNTS),
        "zone": pd.Categorical(COUNTS % 5),
        "town": np.where(COUNTS % 2, "NY", "LA"),
    },
    index=RANDOM.permutation(ROWS) + 1000,
)
CONTAINERS = {
    "to_dict": FRAME.to_dict(),
    "dicts in another order": FRAME.to_dict() | {"town": FRAME.town.sort_index().to_dict()},
    "series in another order": dict(FRAME.items()) | {"town": FRAME.town.sort_index()},
    "masked": FRAME.to_dict("list") | {"a": np.ma.array(AMOUNTS, mask=COUNTS < 9)},
    "records": FRAME.to_records(index=False),
    "lazy": pl.from_pandas(FRAME.astype({"zone": int})).lazy(),
    "arrow arrays": {name: pa.array(cells) for name, cells in FRAME.items()},
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_read_as_the_frame_does(container):
    encoder, encoded = fitted(FRAME)
    np.testing.assert_array_equal(encoder.transform(CONTAINERS[container], ""), encoded)
    np.testing.assert_array_equal(fitted(CONTAINERS[container], categorical="zone")[1], encoded)


def test_a_dict_keeps_dtypes_and_repeats_single_values():
    for zones in (FRAME.zone, FRAME.zone.array):
        assert fitted({"zone": zones})[0].columns[0].kind == "category"
    encoder, _ = fitted(FRAME)
    for X in ({"a": [0, 1], "zone": 3, "town": "NY"}, {"town": "NY", "a": 1, "zone": [3, 4]}):
        expected = encoder.transform(pd.DataFrame(X), "")
        np.testing.assert_array_equal(encoder.transform(X, ""), expected)
    assert len(encoder.transform({"a": 1, "zone": 3, "town": ("NY", "LA")}, "")) == 2
    assert len(encoder.transform({"tags": ["x", "y"], "A": 1, "zone": 3, "town": "NY"}, "")) == 1


VECTORS = RANDOM.standard_normal((ROWS, 384)).astype(np.float32)


@pytest.mark.parametrize(
    "form",
    [
        lambda v: pd.DataFrame({"x": list(v)}),
        lambda v: pd.DataFrame({"x": [str(row) for row in v.tolist()]}),
        lambda v: pl.DataFrame({"x": v}),
        lambda v: pl.DataFrame({"x": v.tolist()}),
        lambda v: pa.table({"x": pa.FixedSizeListArray.from_arrays(v.ravel(), 384)}),
        lambda v: [{"x": row} for row in v.tolist()],
    ],
)
def test_vectors_in_any_container(form):
    encoder, encoded = fitted(form(VECTORS))
    assert encoder.columns[0].reading == "vectors of 384 numbers"
    np.testing.assert_array_equal(encoded, fitted({"x": VECTORS})[1])
    assert np.corrcoef(encoded[:, 383], VECTORS[:, 383])[0, 1] > 0.9


def test_one_vector_gaps_and_wrong_lengths():
    encoder, encoded = fitted({"x": VECTORS, "n": COUNTS})
    for name in "nN":
        row = {"x": VECTORS[0].tolist(), name: COUNTS[0]}
        np.testing.assert_array_equal(encoder.transform(row, ""), encoded[:1])
    assert (encoder.transform({"x": [None, []], "n": 3}, "")[:, :384] == -1).all()
    with pytest.raises(ValueError, match=r"vectors of 384 numbers, got \[1, 2\] at row 1"):
        encoder.transform({"x": [VECTORS[0], [1, 2]], "n": 3}, "")


def numbers_in(feature):
    """All that can be worked out from a feature: its centre, quartiles' distance and knots."""
    knots = np.array(feature.knots[1:-1])
    values = feature.centre + feature.scale * knots / np.sqrt(1 - knots**2 / 9)
    return np.array([*values, feature.centre, feature.scale, feature.centre + feature.scale])


@pytest.mark.parametrize(
    "rare",
    [
        RANDOM.lognormal(11, 0.4, 80).round(2),
        np.arange(30_000, 110_000, 1000),
        np.repeat(RANDOM.integers(30_000, 90_000, 20), 4),
        np.array([51_234, 60_123]),
    ],
)
@pytest.mark.parametrize("common", [[], [0] * 200, [np.nan] * 200])
def test_no_rare_number_is_stored(rare, common):
    (feature,) = fitted({"x": np.append(rare, common)})[0].features
    assert abs(numbers_in(feature)[:, None] - rare).min() > 0.5


def test_frequent_numbers_are_knots():
    encoded = fitted({"x": np.repeat([1, 2, 7, 30], 5)})[1]
    np.testing.assert_allclose(encoded[::5, 0], [1, 2, 3, 4], atol=1e-6)


def test_a_wide_table_has_few_knots_in_all():
    encoder, _ = fitted(RANDOM.standard_normal((300, 2000)))
    assert sum(feature.size for feature in encoder.features) <= 20_000


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        *[("columns", {"reader": "eval"}), ("columns", {"zone": "Nowhere/Town"})],
        *[("columns", {"order": "ydm"}), ("features", {"view": "x"}), ("features", {"column": 3})],
    ],
)
def test_a_damaged_description_is_refused(part, damage):
    description = fitted({"x": DATES})[0].describe()
    description[part][0] |= damage
    with pytest.raises(ValueError, match=str(*damage.values())):
        Encoder.rebuild(description)
