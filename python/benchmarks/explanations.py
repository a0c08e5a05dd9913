"""`explain` beside shap's KernelExplainer, at equal error against the same background."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shap
from harness import Table, duration, use_cores

import fastmlp as fm

ROWS, BACKGROUND_ROWS, MOST_FITTED_ROWS = 8, 100, 5000


def timed(explain: Callable[[], Any], truth: Any) -> tuple[float, float]:
    """Seconds for each row, and the root mean square error over that of the true values."""
    start = time.perf_counter()
    values = explain()
    seconds = (time.perf_counter() - start) / ROWS
    return seconds, float(np.sqrt(np.mean((values - truth) ** 2) / np.mean(truth**2)))


def compare(table: Table, path: Path) -> None:
    # shap is at its best on an array of numbers, so categories are given as declared codes.
    frame = pd.read_csv(path).sample(frac=1, random_state=0)[:MOST_FITTED_ROWS]
    y, texts = frame.pop("target"), list(frame.select_dtypes(exclude="number"))
    frame[texts] = frame[texts].apply(lambda column: column.factorize()[0])
    X, declared = frame.to_numpy(float), frame.columns.isin(texts)
    kind = fm.TabularClassifier if y.nunique() <= 30 else fm.TabularRegressor
    model = kind(categorical_features=declared, random_state=0).fit(X, y)
    rows, background = X[:ROWS], X[-BACKGROUND_ROWS:]

    def ours(evaluations: int) -> Any:
        return model.explain(rows, background=background, evaluations=evaluations).values

    truth = ours(2**21)
    kernel = shap.KernelExplainer(getattr(model, "predict_proba", model.predict), background)
    kernel.shap_values(rows[:1], silent=True)
    theirs, their_error = timed(lambda: kernel.shap_values(rows, l1_reg=False, silent=True), truth)
    for evaluations in np.geomspace(2**10, 2**20, 31).astype(int):
        seconds, error = timed(partial(ours, evaluations), truth)
        if error <= their_error:
            break
    table.row(
        f"{path.name.partition('.')[0]}, {X.shape[1]} columns",
        f"{duration(seconds)}, {error:.2%}",
        f"{duration(theirs)}, {their_error:.2%}",
        f"{theirs / seconds:.1f}×",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="CSV files with a column 'target'")
    paths = parser.parse_args().files
    use_cores(1)
    warnings.simplefilter("ignore")
    table = Table("Explaining one row: time and error", ["Table", "fastmlp", "shap", "Ratio"])
    for path in paths:
        compare(table, path)


if __name__ == "__main__":
    main()
