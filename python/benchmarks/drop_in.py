"""MLPClassifier and MLPRegressor beside scikit-learn's own, at the same settings."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from harness import US, RatioTable, Table, duration, geometric_mean, race, use_cores
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from tables import error, read_tasks, scaled

import fastmlp as fm

LIBRARIES = {US: fm, "scikit-learn": neural_network}


def compare_fits(folder: Path, seeds: int) -> None:
    columns = [f"{name} {figure}" for figure in ("error", "fit") for name in LIBRARIES]
    table, ratios = Table(f"Default settings, {seeds} seeds", ["Data", *columns, "Ratio"]), []
    for task in map(scaled, read_tasks(folder)):
        errors, seconds = np.zeros((2, 2, seeds))
        for seed in range(seeds):
            for i, library in enumerate(LIBRARIES.values()):
                model = (library.MLPClassifier if task.classifies else library.MLPRegressor)(
                    random_state=seed
                )
                time.sleep(0.12)
                start = time.perf_counter()
                model.fit(task.X, task.y)
                seconds[i, seed], errors[i, seed] = time.perf_counter() - start, error(model, task)
        ours, theirs = seconds.mean(axis=1)
        ratios.append(theirs / ours)
        spreads = [f"{row.mean():.4f} ± {row.std():.4f}" for row in errors]
        table.row(task.name, *spreads, duration(ours), duration(theirs), f"{ratios[-1]:.1f}×")
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}×")


def text_like(rows: int, words: int, per_row: int) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    columns = (words ** random.random((rows, per_row))).astype(np.int32) - 1  # Zipf's law
    starts = np.arange(rows + 1, dtype=np.int32) * per_row
    X = scipy.sparse.csr_array((np.full(columns.size, 0.1), columns.ravel(), starts), (rows, words))
    X.sum_duplicates()
    return X, (X @ random.standard_normal((words, 20))).argmax(axis=1)


def compare_calls() -> None:
    table, random = RatioTable("Single calls"), np.random.default_rng(0)
    X = random.standard_normal((100_000, 20))
    numbers = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    labels = np.digitize(numbers, [-0.5, 0.5])

    def add(case: str, make: Callable[[Any], Callable[[], object]], rounds: int = 5) -> None:
        table.add(case, race({name: make(library) for name, library in LIBRARIES.items()}, rounds))

    for name, y in [("MLPClassifier", labels), ("MLPRegressor", numbers)]:

        def model(library: Any, name: str = name, **settings: Any) -> Any:
            return getattr(library, name)(random_state=0, **settings)

        def fitted(library: Any, y: Any = y) -> Any:
            return model(library, max_iter=5).fit(X[:2000], y[:2000])

        for rows in (1, 100_000):
            add(
                f"{name}.predict, {rows:,} × 20",
                lambda lib, n=rows: partial(fitted(lib).predict, X[:n]),
            )
        for rows in (1, 32, 200):
            add(
                f"{name}.partial_fit, {rows} × 20",
                lambda lib, n=rows, y=y: partial(fitted(lib).partial_fit, X[:n], y[:n]),
            )
        for rows in (300, 10_000):
            add(
                f"{name}, L-BFGS, {rows:,} × 20",
                lambda lib, n=rows, y=y: partial(
                    model(lib, solver="lbfgs", max_iter=100).fit, X[:n], y[:n]
                ),
                rounds=2,
            )
    text, topics = text_like(20_000, 50_000, 100)
    add(
        "Sparse, 20,000 × 50,000, one epoch",
        lambda lib: partial(lib.MLPClassifier(max_iter=1).fit, text, topics),
        1,
    )
    add(
        "Sparse, 20,000 × 50,000, predict",
        lambda lib: partial(
            lib.MLPClassifier(max_iter=1).fit(text[:999], topics[:999]).predict, text
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", help="tables to fit; without it, single calls"
    )
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    warnings.simplefilter("ignore", ConvergenceWarning)
    if arguments.folder:
        compare_fits(arguments.folder, arguments.seeds)
    else:
        compare_calls()


if __name__ == "__main__":
    main()
