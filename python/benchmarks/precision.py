"""fastmlp at each precision, against the fastest peer at that precision or a higher one."""

import argparse
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from harness import US, RatioTable, race, use_cores
from predictors import all_predictors, precision_peers
from speed import TRAINING, race_trainers, random_workload
from trainers import with_fastmlp, with_jax, with_torch
from workload import Workload

import fastmlp as fm

PRECISIONS = ("float32", "bfloat16", "int8")  # from the highest
PREDICTED = [
    *(Workload((784, 256, 128, 10), rows) for rows in (1, 64, 20_000)),
    Workload((512, 1024, 1024, 10), 4000),
    Workload((32, 64, 64, 1), 200_000),
]
TRAINED = TRAINING[2:]
CALIBRATION_ROWS = 1000
MOST_ERROR = 0.2  # relative to the outputs' size; a contender that is further off is left out

Seconds = dict[str, float]  # by "<library> <precision>"


def time_prediction(work: Workload, rounds: int) -> Seconds:
    X = work.inputs(work.batch)
    calibration = work.inputs(CALIBRATION_ROWS, seed=1)
    peers = all_predictors(work)
    expected = peers.pop(US)(X).ravel()
    predictors = {
        f"{US} {precision}": fm.Predictor(
            work.network(), precision, calibration=calibration
        ).predict
        for precision in PRECISIONS
    }
    predictors |= {f"{name} float32": predict for name, predict in peers.items()}
    calls = {}
    for name, predict in (predictors | precision_peers(work, calibration)).items():
        if np.linalg.norm(predict(X).ravel() - expected) <= MOST_ERROR * np.linalg.norm(expected):
            calls[name] = partial(predict, X)
        else:
            print(f"{name} is too far from float32 on {work}", file=sys.stderr)
    return race(calls, rounds)


def time_training(work: Workload, rounds: int, compiled: bool) -> Seconds:
    trainers = {}
    for precision in PRECISIONS[:2]:
        rounded = replace(work, precision=precision)
        trainers[f"{US} {precision}"] = with_fastmlp(rounded)
        trainers[f"JAX {precision}"] = with_jax(rounded)
        trainers[f"PyTorch {precision}"] = with_torch(rounded)
        if compiled and precision == "bfloat16":
            trainers[f"torch.compile {precision}"] = with_torch(rounded, "compile")
    return race_trainers(work, trainers, rounds)


def contest_at(precision: str, seconds: Mapping[str, float]) -> Seconds:
    allowed = PRECISIONS[: PRECISIONS.index(precision) + 1]
    peers = {n: s for n, s in seconds.items() if n.endswith(allowed) and not n.startswith(US)}
    return {US: seconds[f"{US} {precision}"], **peers}


def print_tables(title: str, results: Mapping[str, Seconds]) -> None:
    for precision in PRECISIONS:
        table = RatioTable(f"{title} at {precision}")
        for case, seconds in results.items():
            if f"{US} {precision}" in seconds:
                table.add(case, contest_at(precision, seconds))
        table.conclude()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sweep", type=int, metavar="N", help="N random shapes in place of ours")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    use_cores(arguments.cores)

    predicted, trained = PREDICTED, TRAINED
    if arguments.sweep:
        random = np.random.default_rng(arguments.seed)
        works = [random_workload(random) for _ in range(arguments.sweep)]
        predicted = trained = [replace(work, dtype="float32") for work in works]
    results = {f"predict {work}": time_prediction(work, arguments.rounds) for work in predicted}
    for work in trained:
        results[f"train {work}"] = time_training(work, arguments.rounds, not arguments.sweep)
    print_tables(f"Random shapes, seed {arguments.seed}," if arguments.sweep else "Speed", results)


if __name__ == "__main__":
    main()
