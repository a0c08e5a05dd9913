"""What bfloat16 and int8 cost in accuracy, beside the spread of float32 over seeds."""

import argparse
import runpy
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from harness import Table, use_cores
from sklearn.exceptions import ConvergenceWarning
from tables import error, read_tasks, scaled

import fastmlp as fm

EXAMPLE = Path(__file__).parents[1] / "examples/fashion_mnist.py"
TRAINED = ("float32", "bfloat16")
SERVED = (*TRAINED, "int8")


def spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.4f} ± {np.std(values):.4f}"


def compare_on_images(folder: Path, seeds: int) -> None:
    read = runpy.run_path(str(EXAMPLE))["read"]
    (X, y), (X_test, y_test) = read(folder, "train"), read(folder, "t10k")
    accuracies = defaultdict(list)
    for seed in range(seeds):
        for trained in TRAINED:
            net = fm.Network(
                [784, 256, 128, 100, 10], output="softmax", precision=trained, seed=seed
            )
            net.fit(X, y, epochs=15, schedule=fm.Cosine(), verbose=False)
            for served in SERVED:
                outputs = fm.Predictor(net, served, calibration=X[:1000]).predict(X_test)
                accuracies[trained, served].append(np.mean(outputs.argmax(axis=1) == y_test))
    table = Table(f"Fashion-MNIST's test accuracy, {seeds} seeds", ["Trained at", *SERVED])
    for trained in TRAINED:
        table.row(trained, *(spread(accuracies[trained, served]) for served in SERVED))


def compare_on_tables(folder: Path, seeds: int) -> None:
    table = Table(f"The MLP estimators' error, {seeds} seeds", ["Data", "Inputs", *TRAINED])
    for task in map(scaled, read_tasks(folder)):
        estimator, cells = fm.MLPClassifier if task.classifies else fm.MLPRegressor, []
        for precision in TRAINED:
            models = (estimator(precision=precision, random_state=seed) for seed in range(seeds))
            cells.append(spread([error(model.fit(task.X, task.y), task) for model in models]))
        table.row(task.name, task.X.shape[1], *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="Fashion-MNIST's folder")
    parser.add_argument("--tables", type=Path, help="a folder of tables, as for drop_in.py")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cores", type=int, default=1)
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    warnings.simplefilter("ignore", ConvergenceWarning)
    if arguments.images:
        compare_on_images(arguments.images, arguments.seeds)
    if arguments.tables:
        compare_on_tables(arguments.tables, arguments.seeds)


if __name__ == "__main__":
    main()
