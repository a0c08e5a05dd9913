"""An encoder's columns and features as the JSON of a model file, and back."""

from dataclasses import asdict
from typing import Any

from fastmlp._base.arguments import choice, integer
from fastmlp._sklearn.tabular.columns.features import NOTHING, Feature
from fastmlp._sklearn.tabular.columns.readers.bands import BandColumn
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn
from fastmlp._sklearn.tabular.columns.readers.codes import CodeColumn, SpikyNumberColumn
from fastmlp._sklearn.tabular.columns.readers.column import Column
from fastmlp._sklearn.tabular.columns.readers.dates import DateColumn
from fastmlp._sklearn.tabular.columns.readers.durations import DurationColumn
from fastmlp._sklearn.tabular.columns.readers.numbers import NumberColumn
from fastmlp._sklearn.tabular.columns.readers.text import NameColumn, TextColumn
from fastmlp._sklearn.tabular.columns.readers.vectors import VectorColumn

_CLASSES: tuple[type[Column], ...] = (
    *(NumberColumn, SpikyNumberColumn, DurationColumn, DateColumn, VectorColumn),
    *(CategoryColumn, BandColumn, CodeColumn, NameColumn, TextColumn),
)
_READERS = {cls.reader: cls for cls in _CLASSES}


def describe(columns: list[Column], features: list[Feature], named: bool) -> dict[str, Any]:
    return {
        "named": named,
        "columns": [column.describe() for column in columns],
        "features": [asdict(feature) for feature in features],
    }


def rebuild(description: dict[str, Any]) -> tuple[list[Column], list[Feature], bool]:
    if not any("reader" in column for column in description["columns"]):
        description = _from_version_1(description)
    columns = [_column(**column) for column in description["columns"]]
    features = [Feature(**feature) for feature in description["features"]]
    views = [{NOTHING, *column.views} for column in columns]
    for feature in features:
        integer("a feature's column", feature.column, 0, len(columns) - 1)
        if feature.view not in views[feature.column]:
            raise ValueError(f"a feature's view is {feature.view!r:.60}, which its column lacks")
    return columns, features, bool(description["named"])


def _column(reader: str, kind: str, name: str, **fields: Any) -> Column:
    choice("a column's reader", reader, _READERS)
    choice("a column's kind", kind, [_READERS[reader].kind])
    return _READERS[reader](str(name), **fields)


def _from_version_1(description: dict[str, Any]) -> dict[str, Any]:
    """It had one reading for each kind, with dates in UTC."""
    features = [dict(feature) for feature in description["features"]]
    for feature in features:
        feature["scale"] = feature.pop("spread")
    used = {feature["column"] for feature in features if feature["view"] != NOTHING}
    columns = []
    for position, column in enumerate(description["columns"]):
        unused = "" if position in used else "constant, empty or never repeated"
        columns.append(column | {"reader": column["kind"], "unused": unused})
        if column["kind"] == "category":
            # How many rows were rare is not known, so unseen values are no cause for a warning.
            columns[-1] |= {"digits": 7, "from_text": False, "rare_fraction": 1.0}
    return description | {"columns": columns, "features": features}
