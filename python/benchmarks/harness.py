"""Times contenders side by side, and prints tables."""

import json
import math
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import fastmlp as fm

US = "fastmlp"


class Contender(NamedTuple):
    run: Callable[[], object]
    prepare: Callable[[], object] = lambda: None  # before each timing, and not timed


def race(
    contenders: Mapping[str, Contender | Callable[[], object]], rounds: int = 5, least: float = 0.03
) -> dict[str, float]:
    """Each one's best seconds per call. They take turns, after a first call that is not timed."""
    entries = {
        name: c if isinstance(c, Contender) else Contender(c) for name, c in contenders.items()
    }
    best = dict.fromkeys(entries, math.inf)
    for entry in entries.values():
        entry.run()
    for _ in range(rounds):
        for name, (run, prepare) in entries.items():
            if (
                not name.startswith(US)
                and max(0.2, 2 * sorted(best.values())[1]) < best[name] < math.inf
            ):
                continue  # slow, and too far behind the best peer to matter
            if len(os.sched_getaffinity(0)) > 1:
                time.sleep(0.12)  # lets the last one's threads stop spinning
            calls, spent, runs = 1, 0.0, 0
            while spent < least or (runs < 2 and spent < 0.2):  # the first run warms the caches
                prepare()
                runs += 1
                start = time.perf_counter()
                for _ in range(calls):
                    run()
                seconds = time.perf_counter() - start
                best[name] = min(best[name], seconds / calls)
                spent += seconds
                calls = max(calls, min(10 * calls, int(least / 3 / best[name])))
    return best


def best_peer(seconds: Mapping[str, float]) -> tuple[str, float]:
    """The fastest peer, and how many times faster than it fastmlp is."""
    name = min((name for name in seconds if name != US), key=seconds.__getitem__)
    return name, seconds[name] / seconds[US]


def use_cores(count: int) -> None:
    """Starts this program again on `count` cores, so that every library sizes its threads to them.

    It also drops any setting that would tie the peers' OpenBLAS to older kernels.
    """
    cores = sorted(os.sched_getaffinity(0))
    pinned = [name for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if name in os.environ]
    if len(cores) > count or pinned:
        os.sched_setaffinity(0, cores[-count:])
        environment = {name: value for name, value in os.environ.items() if name not in pinned}
        os.execve(sys.executable, sys.orig_argv, environment)


def native_bench(*arguments: str) -> dict[str, Any]:
    program = Path(fm._core.__file__).with_name("fastmlp-bench")
    return dict(json.loads(subprocess.check_output([program, "--json", *arguments])))


def core_distance() -> float:
    """Nanoseconds for a cache line to cross between two cores, just now."""
    figures = native_bench("--threads", "2", "--sizes", "1-1", "--seconds", "0.001")
    return float(figures["core_to_core_nanoseconds"])


def machine() -> str:
    cores = len(os.sched_getaffinity(0))
    return f"{platform.machine()}, {fm.build_info()['isa']}, {cores} core{'s' * (cores > 1)}"


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


class Table:
    """Prints Markdown, a row at a time."""

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        print(f"\n### {title} ({machine()})\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


class RatioTable(Table):
    """Rows of fastmlp against the fastest peer."""

    def __init__(self, title: str) -> None:
        super().__init__(title, ["Case", US, "Best peer", "Ratio"])
        self.ratios: dict[str, float] = {}

    def add(self, case: str, seconds: Mapping[str, float]) -> None:
        peer, self.ratios[case] = best_peer(seconds)
        peers_time = f"{duration(seconds[peer])} ({peer})"
        self.row(case, duration(seconds[US]), peers_time, f"{self.ratios[case]:.2f}×")

    def conclude(self) -> None:
        worst = sorted(self.ratios, key=self.ratios.__getitem__)[:3]
        listed = "; ".join(f"{case}: {self.ratios[case]:.2f}×" for case in worst)
        print(f"\nGeometric mean {geometric_mean(self.ratios.values()):.2f}×. Worst: {listed}")
