"""The tabular estimators beside other libraries, all at their defaults and on one core."""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import US, RatioTable, Table, geometric_mean, race, use_cores
from tables import Task, error, log_loss, read_tasks, scaled

import fastmlp as fm

Results = dict[str, dict[str, dict[str, float]]]  # by library, table and figure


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


def with_plain_names(task: Task) -> Task:
    """LightGBM refuses some characters."""
    names = [f"column{i}" for i in range(task.X.shape[1])]
    return task._replace(
        X=task.X.set_axis(names, axis=1), X_test=task.X_test.set_axis(names, axis=1)
    )


def with_lightgbm(task: Task, seed: int) -> tuple[Any, Task]:
    import lightgbm

    kind = lightgbm.LGBMClassifier if task.classifies else lightgbm.LGBMRegressor
    return kind(random_state=seed, n_jobs=1, verbose=-1), with_plain_names(with_categories(task))


def with_boosted_bag(task: Task, seed: int) -> tuple[Any, Task]:
    from boosted_bag import BoostedBag

    return BoostedBag(task.classifies, seed), with_plain_names(with_categories(task))


def with_realmlp(task: Task, seed: int) -> tuple[Any, Task]:
    import pytabkit

    kind = pytabkit.RealMLP_TD_Classifier if task.classifies else pytabkit.RealMLP_TD_Regressor
    return kind(random_state=seed, n_threads=1, device="cpu"), with_categories(task, impute=True)


def with_sklearn(task: Task, seed: int) -> tuple[Any, Task]:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    return (MLPClassifier if task.classifies else MLPRegressor)(random_state=seed), scaled(task)


LIBRARIES: dict[str, Callable[[Task, int], tuple[Any, Task]]] = {
    US: with_fastmlp,
    "boosted bag": with_boosted_bag,
    "CatBoost": with_catboost,
    "RealMLP": with_realmlp,
    "LightGBM": with_lightgbm,
    "scikit-learn": with_sklearn,
}


def measure(model: Any, task: Task) -> dict[str, float]:
    start = time.process_time()
    model.fit(task.X, task.y)
    figures = {"seconds": time.process_time() - start}
    figures["loss"] = log_loss(model, task) if task.classifies else error(model, task)
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(task.X_test, 0.9)
        figures["coverage"] = np.mean((low <= task.y_test) & (task.y_test <= high))
    return figures


def report(results: Results, peer: str) -> None:
    ours, theirs = results[US], results[peer]
    title = f"Log loss or relative RMSE, and CPU seconds to fit, beside {peer}"
    table = Table(title, ["Table", US, peer, "Ratio", "Seconds", "Its seconds"])
    ratios = {name: ours[name]["loss"] / theirs[name]["loss"] for name in ours}
    for name in sorted(ratios, key=ratios.__getitem__):
        both = ours[name], theirs[name]
        losses, seconds = [f"{r['loss']:.4f}" for r in both], [f"{r['seconds']:.1f}" for r in both]
        table.row(name, *losses, f"{ratios[name]:.3f}", *seconds)
    own, other = (sum(side[name]["seconds"] for name in ours) for side in (ours, theirs))
    print(
        f"\nGeometric mean {geometric_mean(ratios.values()):.3f}, "
        f"median {np.median(list(ratios.values())):.3f}, "
        f"won {sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}, "
        f"worst {max(ratios.values()):.3f}, {own:.0f} s against {other:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES)[:3])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1, help="fastmlp's")
    parser.add_argument("--rows", type=int, default=20_000, help="the most of each table")
    parser.add_argument("--results", type=Path, help="a JSON file that gathers several runs")
    arguments = parser.parse_args()
    use_cores(1)
    warnings.simplefilter("ignore")
    path = arguments.results
    results: Results = json.loads(path.read_text()) if path and path.exists() else {}
    predicting: dict[str, dict[str, float]] = {}
    for raw in read_tasks(arguments.folder, arguments.rows):
        calls, case = {}, f"{raw.name}, {len(raw.X_test):,} rows"
        for name in arguments.libraries:
            model, task = LIBRARIES[name](raw, arguments.seed)
            if name == US:
                model.effort = arguments.effort
            results.setdefault(name, {})[raw.name] = measure(model, task)
            calls[name] = partial(model.predict, task.X_test)
            case += f", networks: {model.n_networks_}" if name == US else ""
        if {US, "CatBoost"} <= calls.keys():
            predicting[case] = race({name: calls[name] for name in (US, "CatBoost")}, 3)
        if path:
            path.write_text(json.dumps(results, indent=1))
    if US in results:
        for peer in sorted(results.keys() - {US}):
            report(results, peer)
        covered = {name: r["coverage"] for name, r in results[US].items() if "coverage" in r}
        print("\n90% intervals hold", ", ".join(f"{c:.1%} ({n})" for n, c in covered.items()))
    if predicting:
        ratios = RatioTable("Predicting the test rows")
        for case, seconds in predicting.items():
            ratios.add(case, seconds)
        ratios.conclude()


if __name__ == "__main__":
    main()
