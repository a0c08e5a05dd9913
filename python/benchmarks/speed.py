"""fastmlp beside its peers, in training and in prediction."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    US,
    Contender,
    RatioTable,
    Table,
    best_peer,
    core_distance,
    duration,
    geometric_mean,
    race,
    use_cores,
)
from workload import Workload

TRAINING = [
    Workload((16, 32, 32, 1), 32),
    Workload((4, 32, 16, 4), 10_000, "tanh", full_batch=True, regression=True),
    Workload((54, 128, 128, 7), 256),
    Workload((784, 256, 128, 10), 128),
    Workload((512, 1024, 1024, 10), 512),
]
PREDICTION = [
    *(Workload((32, 64, 64, 1), rows) for rows in (1, 64, 500_000)),
    *(Workload((784, 256, 128, 10), rows) for rows in (1, 20_000)),
]


def time_training(work: Workload, thorough: bool) -> dict[str, float]:
    from trainers import all_trainers

    return race_trainers(work, all_trainers(work, compiled=thorough), 7 if thorough else 3)


def race_trainers(work: Workload, trainers: Mapping[str, Any], rounds: int) -> dict[str, float]:
    """Seconds per step. The others' results are held against the first one's."""
    first, probe = next(iter(trainers)), work.inputs(200)
    before = trainers[first].predict(probe).ravel()
    moves = {}
    for name, trainer in trainers.items():
        trainer.train(False)
        moves[name] = np.ravel(trainer.predict(probe)) - before
    # Rounding grows over hundreds of Adam steps, so agreement is judged against the distance moved.
    for name, move in moves.items():
        if np.linalg.norm(move - moves[first]) > 0.25 * np.linalg.norm(moves[first]) + 1e-6:
            print(f"{name} drifts apart from {first} on {work}", file=sys.stderr)
    contenders = {name: Contender(partial(t.train, True), t.reset) for name, t in trainers.items()}
    seconds = race(contenders, rounds, least=3e-3)
    return {name: total / work.steps for name, total in seconds.items()}


def time_prediction(work: Workload, thorough: bool) -> dict[str, float]:
    from predictors import all_predictors

    predictors, X = all_predictors(work), work.inputs(work.batch)
    expected = predictors[US](X).ravel()
    for name, predict in predictors.items():
        np.testing.assert_allclose(predict(X).ravel(), expected, 1e-3, 1e-4, err_msg=name)
    calls = {name: partial(predict, X) for name, predict in predictors.items()}
    return race(calls, rounds=7 if thorough else 2)


def print_table(title: str, works: list[Workload], training: bool) -> dict[str, float]:
    several_cores = len(os.sched_getaffinity(0)) > 1 and works[0].device == "cpu"
    table, ratios = None, {}
    for work in works:
        seconds = (time_training if training else time_prediction)(work, thorough=True)
        table = table or Table(
            title, ["Case", *seconds, "Ratio", *["Core to core"] * several_cores]
        )
        ratios[f"{title}: {work}"] = ratio = best_peer(seconds)[1]
        distance = [f"{core_distance():.0f} ns"] if several_cores else []
        table.row(work, *map(duration, seconds.values()), f"{ratio:.2f}×", *distance)
    print(f"\nGeometric mean {geometric_mean(ratios.values()):.2f}×")
    return ratios


def random_workload(random: np.random.Generator) -> Workload:
    def log_uniform(most: int) -> int:
        return int(np.exp(random.uniform(0, np.log(most + 1))))

    while True:
        scale = log_uniform(2000)
        hidden = [
            min(2000, max(1, int(scale * random.uniform(0.4, 1.6))))
            for _ in range(random.integers(5))
        ]
        sizes = (
            log_uniform(2000),
            *hidden,
            int(random.choice([1, log_uniform(20), log_uniform(2000)])),
        )
        full_batch = random.random() < 0.2
        work = Workload(
            sizes,
            log_uniform(20_000 if full_batch else 2048),
            str(random.choice(["relu", "relu", "tanh", "sigmoid", "leaky_relu", "gelu", "silu"])),
            str(random.choice(["float32", "float64"])),
            full_batch,
            regression=random.random() < 0.3,
        )
        if work.batch * sum(a * b for a, b in pairwise(sizes)) < 2e9:
            return work


def sweep(count: int, seed: int, device: str) -> None:
    random, table = np.random.default_rng(seed), RatioTable(f"Random shapes, seed {seed}")
    for _ in range(count):
        work = replace(random_workload(random), device=device)
        table.add(f"train {work}", time_training(work, thorough=False))
        if device == "cpu":
            table.add(f"predict {work}", time_prediction(work, thorough=False))
    table.conclude()


def draw_chart(results: dict[int, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 5), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(results)
    for i, (cores, ratios) in enumerate(results.items()):
        positions = np.arange(len(ratios)) + (i + 0.5) * height - 0.4
        bars = axes.barh(
            positions, list(ratios.values()), height, label=f"{cores} core{'s' * (cores > 1)}"
        )
        axes.bar_label(bars, fmt="%.1f×", padding=2, fontsize=8)
        axes.set_yticks(range(len(ratios)), list(ratios))
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("times faster than the fastest peer")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", choices=["training", "prediction"])
    parser.add_argument(
        "--sweep", type=int, metavar="N", help="N random shapes in place of the tables"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--chart", type=Path, help="an image to draw the ratios in")
    parser.add_argument("--ratios", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if arguments.ratios is None:  # each core count gets a process of its own
        results = {}
        for cores in arguments.cores:
            with tempfile.NamedTemporaryFile("r") as file:
                own = ["--cores", str(cores), "--ratios", file.name]
                subprocess.run([sys.executable, *sys.argv, *own], check=True)
                results[cores] = json.loads(file.read() or "{}")
        if arguments.chart:
            draw_chart(results, arguments.chart)
        return
    use_cores(arguments.cores[0])
    if arguments.sweep:
        sweep(arguments.sweep, arguments.seed, arguments.device)
        return
    ratios = {}
    if arguments.only != "prediction":
        works = [replace(work, device=arguments.device) for work in TRAINING]
        if arguments.device != "cpu":  # precision.py has this for a CPU
            works.append(replace(works[-1], precision="bfloat16"))
        ratios |= print_table("Training step", works, training=True)
    if arguments.only != "training" and arguments.device == "cpu":
        ratios |= print_table("Prediction", PREDICTION, training=False)
    arguments.ratios.write_text(json.dumps(ratios))


if __name__ == "__main__":
    main()
