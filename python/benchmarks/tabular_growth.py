"""A tabular fit's time and memory, at ten times the rows, the columns and the classes."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from harness import Table, use_cores

from fastmlp import TabularClassifier

SHAPES = [(6000, 30, 5), (60_000, 30, 5), (6000, 300, 5), (6000, 30, 50)]


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def cost(rows: int, columns: int, classes: int) -> tuple[float, float]:
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    scores = np.sin(X[:, :10]) @ random.standard_normal((10, classes))
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    before, start = peak_megabytes(), time.process_time()
    TabularClassifier(random_state=0, verbose=False).fit(X, y)
    return time.process_time() - start, peak_megabytes() - before


if __name__ == "__main__":
    use_cores(1)
    table = Table("Fitting", ["Rows", "Columns", "Classes", "CPU seconds", "Added MB"])
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_process:
        for shape in SHAPES:
            seconds, megabytes = fresh_process.submit(cost, *shape).result()
            table.row(*(f"{size:,}" for size in shape), f"{seconds:.1f}", f"{megabytes:.0f}")
