"""A folder of tables, and the split and the scores behind every accuracy figure.

`index.json` lists each table's `name` and `task`. `<name>.csv.gz` has the target in `target`.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class Task(NamedTuple):
    name: str
    classifies: bool
    X: pd.DataFrame
    y: Any
    X_test: pd.DataFrame
    y_test: Any


def split(name: str, classifies: bool, table: pd.DataFrame, most_rows: int = 20_000) -> Task:
    """Up to that many shuffled rows, of which the last quarter is for testing."""
    rows = table.iloc[np.random.RandomState(0).permutation(len(table))[:most_rows]]
    y, cut = rows.pop("target").to_numpy(), round(0.75 * len(rows))
    return Task(name, classifies, rows[:cut], y[:cut], rows[cut:], y[cut:])


def read_tasks(folder: Path, most_rows: int = 20_000) -> Iterator[Task]:
    for entry in json.loads((folder / "index.json").read_text()):
        table = pd.read_csv(folder / f"{entry['name']}.csv.gz", low_memory=False)
        yield split(entry["name"], entry["task"] != "regression", table, most_rows)


def error(model: Any, task: Task) -> float:
    """The error rate, or the root mean squared error over the target's standard deviation."""
    predicted = np.ravel(model.predict(task.X_test))
    if task.classifies:
        return float(np.mean(predicted != task.y_test))
    return float(np.sqrt(np.mean((predicted - task.y_test) ** 2)) / task.y_test.std())


def log_loss(model: Any, task: Task) -> float:
    is_true = task.y_test[:, None] == np.asarray(model.classes_)
    chances = (np.asarray(model.predict_proba(task.X_test), float) * is_true).sum(axis=1)
    return float(-np.log(np.maximum(chances, 1e-7)).mean())


def scaler() -> ColumnTransformer:
    """What scikit-learn's MLP needs in front of it."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return ColumnTransformer(
        [("numbers", numbers, make_column_selector(dtype_include="number"))],
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def scaled(task: Task) -> Task:
    transform = scaler().fit(task.X)
    task = task._replace(X=transform.transform(task.X), X_test=transform.transform(task.X_test))
    if task.classifies:
        return task
    mean, spread = task.y.mean(), task.y.std()
    return task._replace(y=(task.y - mean) / spread, y_test=(task.y_test - mean) / spread)
