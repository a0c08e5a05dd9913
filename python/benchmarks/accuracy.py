"""The tabular estimators beside other libraries, all at their defaults and on one core."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import US, RatioTable, Table, race, use_cores
from tables import Task, error, log_loss, overall, read_tasks, scaled

import fastmlp as fm


def with_fastmlp(task: Task, seed: int) -> tuple[Any, Task]:
    kind = fm.TabularClassifier if task.classifies else fm.TabularRegressor
    return kind(random_state=seed, verbose=False), task


def with_categories(task: Task, impute: bool = False) -> Task:
    """Text as pandas categories with "missing" among them and, on request, gaps filled."""
    X, X_test = task.X.copy(), task.X_test.copy()
    for name in X:
        is_number = pd.api.types.is_numeric_dtype(X[name])
        filler = X[name].median() if is_number else "missing"
        if impute or not is_number:
            X[name], X_test[name] = X[name].fillna(filler), X_test[name].fillna(filler)
        if not is_number:
            dtype = pd.CategoricalDtype(sorted({*X[name], *X_test[name]}))
            X[name], X_test[name] = X[name].astype(dtype), X_test[name].astype(dtype)
    return task._replace(X=X, X_test=X_test)


def with_catboost(task: Task, seed: int) -> tuple[Any, Task]:
    import catboost

    task = with_categories(task)
    kind = catboost.CatBoostClassifier if task.classifies else catboost.CatBoostRegressor
    categories = list(task.X.select_dtypes("category"))
    return kind(
        cat_features=categories,
        random_seed=seed,
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    ), task


def with_lightgbm(task: Task, seed: int) -> tuple[Any, Task]:
    import lightgbm

    task = with_categories(task)
    names = [f"column{i}" for i in range(task.X.shape[1])]  # it refuses some characters
    task = task._replace(
        X=task.X.set_axis(names, axis=1), X_test=task.X_test.set_axis(names, axis=1)
    )
    kind = lightgbm.LGBMClassifier if task.classifies else lightgbm.LGBMRegressor
    return kind(random_state=seed, n_jobs=1, verbose=-1), task


def with_realmlp(task: Task, seed: int) -> tuple[Any, Task]:
    import pytabkit

    kind = pytabkit.RealMLP_TD_Classifier if task.classifies else pytabkit.RealMLP_TD_Regressor
    return kind(random_state=seed, n_threads=1, device="cpu"), with_categories(task, impute=True)


def with_sklearn(task: Task, seed: int) -> tuple[Any, Task]:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    return (MLPClassifier if task.classifies else MLPRegressor)(random_state=seed), scaled(task)


LIBRARIES: dict[str, Callable[[Task, int], tuple[Any, Task]]] = {
    US: with_fastmlp,
    "CatBoost": with_catboost,
    "RealMLP": with_realmlp,
    "LightGBM": with_lightgbm,
    "scikit-learn": with_sklearn,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    use_cores(1)
    warnings.simplefilter("ignore")
    names, covered = arguments.libraries, []
    figures: dict[str, dict[str, list[float]]] = {
        n: {"error": [], "log loss": [], "seconds": []} for n in names
    }
    table = Table("Error / log loss / CPU seconds to fit", ["Data", *names])
    predicting: dict[str, dict[str, float]] = {}
    for raw in read_tasks(arguments.folder):
        cells, calls, case = [], {}, raw.name
        for name in names:
            model, task = LIBRARIES[name](raw, arguments.seed)
            start, own = time.process_time(), figures[name]
            model.fit(task.X, task.y)
            own["seconds"].append(time.process_time() - start)
            own["error"].append(error(model, task))
            own["log loss"] += [log_loss(model, task)] if task.classifies else []
            loss = f"{own['log loss'][-1]:.3f}" if task.classifies else "–"
            cells.append(f"{own['error'][-1]:.4f} / {loss} / {own['seconds'][-1]:.1f}")
            calls[name] = partial(model.predict, task.X_test)
            if name == US:
                case += f", {len(task.X_test):,} rows, networks: {model.n_networks_}"
            if name == US and not task.classifies:
                low, high = model.predict_interval(task.X_test, 0.9)
                covered.append((low <= task.y_test) & (task.y_test <= high))
        table.row(raw.name, *cells)
        if {US, "CatBoost"} <= calls.keys():
            predicting[case] = race({name: calls[name] for name in (US, "CatBoost")}, 3)
    totals = [
        f"**{overall(own['error']):.4f} / {overall(own['log loss'] or [np.nan]):.3f} / "
        f"{sum(own['seconds']):.0f}**"
        for own in figures.values()
    ]
    table.row("**overall**", *totals)
    if covered:
        each = ", ".join(f"{inside.mean():.1%}" for inside in covered)
        print(
            f"\n90% intervals hold {np.concatenate(covered).mean():.1%} of all test rows ({each})"
        )
    if predicting:
        ratios = RatioTable("Predicting the test rows")
        for case, seconds in predicting.items():
            ratios.add(case, seconds)
        ratios.conclude()


if __name__ == "__main__":
    main()
