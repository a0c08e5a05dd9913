"""Whether exported tabular models answer as Python does, with blanks and unseen categories."""

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from harness import Table
from tables import Task, read_tasks

import fastmlp as fm
from fastmlp._io.c.runner import run_header
from fastmlp._io.graph.model import Rows

SPOILED = 0.03  # of the cells are blanked, and as many categories are replaced


def spoiled(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    random, X = np.random.default_rng(0), X.copy()
    for name, kind in model.column_kinds_.items():
        if kind == "category":
            unseen = 987_654 if X[name].dtype.kind in "if" else "never seen"
            X[name] = X[name].astype(object).mask(random.random(len(X)) < SPOILED, unseen)
        X[name] = X[name].mask(random.random(len(X)) < SPOILED)
    return X


def exported_answers(model: Any, X: pd.DataFrame, folder: Path) -> list[dict[str, Any]]:
    model.to_onnx(folder / "model.onnx")
    session, feeds = onnxruntime.InferenceSession(folder / "model.onnx"), {}
    for x in session.get_inputs():
        column = X[[x.name]]
        is_text = x.type == "tensor(string)"
        feeds[x.name] = column.fillna("").map(str).to_numpy() if is_text else column.to_numpy(float)
    names = [y.name for y in session.get_outputs()]
    in_onnx = dict(zip(names, session.run(names, feeds), strict=True))

    model.to_c(folder / "model.h")
    header = (folder / "model.h").read_text()
    dtype = "float64" if "double *y);" in header.split("The rest")[0] else "float32"
    blocks = (
        np.hstack([np.empty((len(X), 0), kind), *(x for x in feeds.values() if x.dtype == kind)])
        for kind in (float, object)
    )
    described = model._for_export(dtype, 0.9 if "lower" in names else None)
    options = ["-O2", "-Wall", "-Wextra", "-Werror"]
    return [in_onnx, run_header(header, "model", described, Rows(*blocks), False, options)]


def compare(task: Task, model: Any, table: Table) -> None:
    X = spoiled(model, task.X_test[:1000])
    with tempfile.TemporaryDirectory() as folder:
        answers = exported_answers(model, X, Path(folder))
    if task.classifies:
        expected, unit = {"probabilities": model.predict_proba(X)}, 1.0
        labels = [answers[0]["label"], model.classes_[answers[1]["label"][:, 0].astype(int)]]
        others = sum(np.sum(own != model.predict(X)) for own in labels)
    else:
        bounds = zip(("lower", "upper"), model.predict_interval(X), strict=True)
        expected, unit, others = {"prediction": model.predict(X), **dict(bounds)}, task.y.std(), ""
    errors = (
        np.max([abs(results[key].reshape(y.shape) - y).max() for key, y in expected.items()]) / unit
        for results in answers
    )
    table.row(task.name, *(f"{error:.1e}" for error in errors), others)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="tables, as tables.py describes them")
    parser.add_argument("--effort", type=float, default=0.2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of unused columns
    table = Table("Largest differences", ["Table", "ONNX Runtime", "C", "Other labels"])
    for task in read_tasks(arguments.folder):
        kind = fm.TabularClassifier if task.classifies else fm.TabularRegressor
        model = kind(effort=arguments.effort, random_state=0)
        try:
            compare(task, model.fit(task.X, task.y), table)
        except ValueError as error:
            if not (spelled := [name for name in task.X if f"{name!r} (" in str(error)]):
                raise
            model.set_params(categorical_features=spelled).fit(task.X, task.y)
            compare(task._replace(name=f"{task.name}, with {spelled} as categories"), model, table)
