"""Memmaps and streams beside arrays, MPI beside PyTorch's DDP, and training on a busy machine."""

import argparse
import math
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import Table, core_distance, duration, race
from workload import Workload

import fastmlp as fm

DISTRIBUTED = Workload((512, 1024, 1024, 10), 1024)
SHARED = [Workload((54, 128, 128, 7), 256), Workload((784, 256, 128, 10), 128)]
STEPS = 40


def out_of_core(work: Workload, rows: int, folder: Path) -> list[str]:
    X, y = work.inputs(rows), np.arange(rows) % work.sizes[-1]
    np.save(folder / "X.npy", X)
    mapped, step = np.load(folder / "X.npy", mmap_mode="r"), rows // 16

    def fit(*data: object, shuffle: bool | str = True) -> Callable[[], object]:
        return lambda: work.network().fit(
            *data, epochs=1, batch_size=work.batch, shuffle=shuffle, verbose=False
        )

    def chunks() -> object:
        return ((mapped[i : i + step], y[i : i + step]) for i in range(0, rows, step))

    net = work.network()
    training = race(
        {
            "array": fit(X, y),
            "rows": fit(mapped, y),
            "blocks": fit(mapped, y, shuffle="blocks"),
            "chunks": fit(chunks),
        },
        3,
    )
    predicting = race({"array": partial(net.predict, X), "memmap": partial(net.predict, mapped)}, 3)
    shares = [training["array"] / training[name] for name in ("rows", "blocks", "chunks")]
    return [f"{share:.0%}" for share in [*shares, predicting["array"] / predicting["memmap"]]]


def as_rank(library: str, rendezvous: str) -> None:
    """One rank of a run under mpiexec. Rank 0 prints the seconds per step."""
    from mpi4py import MPI

    comm, work = MPI.COMM_WORLD, DISTRIBUTED
    whole = work.inputs(work.batch * STEPS), np.arange(work.batch * STEPS) % work.sizes[-1]
    X, y = (np.array_split(array, comm.size)[comm.rank] for array in whole)
    if library == "fastmlp":
        fm.set_num_threads(1)

        def prepare() -> Callable[[], object]:
            net.weights, net.biases = zip(*work.start, strict=True)
            return partial(net.fit, X, y, 1, work.batch, comm=comm if comm.size > 1 else None)

        net = work.network()
    else:
        import torch
        from trainers import torch_model

        torch.set_num_threads(1)
        torch.distributed.init_process_group(
            "gloo", f"file://{rendezvous}", world_size=comm.size, rank=comm.rank
        )
        model = torch.nn.parallel.DistributedDataParallel(
            torch_model(work), gradient_as_bucket_view=True
        )
        adam = torch.optim.Adam(model.parameters(), fused=True)

        def epoch() -> None:
            for rows in torch.randperm(len(X)).reshape(STEPS, -1):
                adam.zero_grad()
                loss = torch.nn.functional.cross_entropy(
                    model(torch.from_numpy(X)[rows]), torch.from_numpy(y)[rows]
                )
                loss.backward()
                adam.step()

        def prepare() -> Callable[[], object]:
            return epoch

    times = []
    for _ in range(3):
        run = prepare()
        comm.Barrier()
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    if comm.rank == 0:
        print(min(times) / STEPS, flush=True)
    MPI.Finalize()
    os._exit(0)  # gloo's threads sometimes abort an orderly exit


def distributed(folder: Path) -> None:
    """One rank is timed on each of the two cores, since two ranks keep the slower one's pace."""
    mpiexec, pair = (
        Path(sysconfig.get_path("scripts"), "mpiexec"),
        sorted(os.sched_getaffinity(0))[:2],
    )
    runs = {f"fastmlp × 1, on core {core}": ("fastmlp", [core]) for core in pair}
    alone = list(runs)
    runs |= {f"{library} × 2": (library, pair) for library in ("fastmlp", "PyTorch DDP")}
    best = dict.fromkeys(runs, math.inf)
    for turn in range(4):
        for name, (library, cores) in runs.items():
            rank = [sys.executable, __file__, "--rank-of", library, folder / f"meet{turn}"]
            seconds = subprocess.check_output(
                [mpiexec, "-n", str(len(cores)), *rank],
                env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
                preexec_fn=partial(os.sched_setaffinity, 0, cores),
            )
            best[name] = min(best[name], float(seconds))
    table = Table(
        f"{DISTRIBUTED}, cores {core_distance():.0f} ns apart", ["Ranks", "Step", "Speed-up"]
    )
    fastest_alone = min(best[name] for name in alone)
    for name, step in best.items():
        table.row(name, duration(step), f"{fastest_alone / step:.2f}×")


def rate_of_training(work: Workload, threads: int, seconds: float) -> float:
    fm.set_num_threads(threads)
    net, start, epochs = work.network(), time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        net.weights, net.biases = zip(*work.start, strict=True)
        epochs += len(net.fit(*work.data, 1, work.batch).loss)
    return epochs / (time.perf_counter() - start)


def contention() -> None:
    table, cores = (
        Table("Time on all threads over time on one", ["Beside", *map(str, SHARED)]),
        fm.get_num_threads(),
    )
    for name in ("a busy loop on every core", "a second training"):
        ratios = []
        for index, work in enumerate(SHARED):
            rates = dict.fromkeys((1, cores), 0.0)
            for threads in list(rates) * 2:
                rival = [__file__, "--rival", str(index), str(threads)]
                commands = [rival] if "training" in name else [["-c", "while True: pass"]] * cores
                rivals = [subprocess.Popen([sys.executable, *command]) for command in commands]
                try:
                    time.sleep(0.8)
                    rates[threads] += rate_of_training(work, threads, 1.0)
                finally:
                    for process in rivals:
                        process.kill()
                        process.wait()
            ratios.append(f"{rates[1] / rates[cores]:.2f}×")
        table.row(name, *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rank-of", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--rival", nargs=2, type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank_of:
        as_rank(*arguments.rank_of)
    elif arguments.rival:
        rate_of_training(SHARED[arguments.rival[0]], arguments.rival[1], 30)
    else:
        columns = ["Case", "Memmap, by rows", "Memmap, by blocks", "Chunks", "Predict, memmap"]
        table = Table("Share of the speed in memory, from a warm cache", columns)
        with tempfile.TemporaryDirectory() as folder:
            for work, rows in zip(SHARED, (800_000, 100_000), strict=True):
                table.row(work, *out_of_core(work, rows, Path(folder)))
            distributed(Path(folder))
        contention()


if __name__ == "__main__":
    main()
