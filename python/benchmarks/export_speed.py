"""One row through a generated C header, the Python call, and emlearn's generated C."""

import ctypes
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import emlearn
import numpy as np
from harness import Table, duration, race, use_cores
from sklearn.neural_network import MLPRegressor

import fastmlp as fm

SIZES = [(32, 64, 64, 1), (8, 20, 20, 1), (64, 256, 256, 1)]
ROWS = 256

# Each row waits for the one before it, as in a solver, so that calls cannot overlap.
LOOP = """
#include "{header}"
void run(float *rows, float *results) {{
    float y = 0;
    for (int r = 0; r < {rows}; ++r) {{
        float *x = rows + r * {inputs};
        x[0] += 0 * y;
        {call};
        results[r] = y;
    }}
}}
"""


def compiled(header: Path, call: str, X: np.ndarray) -> Callable[[], np.ndarray]:
    source, library = header.with_suffix(".c"), header.with_suffix(".so")
    source.write_text(LOOP.format(header=header, rows=len(X), inputs=X.shape[1], call=call))
    options = ["-O3", "-march=native", "-shared", "-fPIC", f"-I{emlearn.includedir}"]
    subprocess.run(["cc", *options, source, "-o", library, "-lm"], check=True)
    run, results = ctypes.CDLL(str(library)).run, np.empty(len(X), np.float32)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (X, results)]
    return lambda: (run(*pointers), results)[1]


def compare(sizes: tuple[int, ...], folder: Path, table: Table) -> None:
    X = np.random.default_rng(0).standard_normal((ROWS, sizes[0]), np.float32)
    theirs = MLPRegressor(hidden_layer_sizes=sizes[1:-1], random_state=0).partial_fit(X, X[:, 0])
    net = fm.Network.from_sklearn(theirs)
    net.to_c(folder / "ours.h")
    fm.Predictor(net, "int8", calibration=X).to_c(folder / "int8.h")
    emlearn.convert(theirs, return_type="regressor").save("theirs", str(folder / "theirs.h"))
    programs = {
        "fastmlp C": compiled(folder / "ours.h", "ours_predict(x, &y)", X),
        "fastmlp int8": compiled(folder / "int8.h", "int8_predict(x, &y)", X),
        "emlearn": compiled(folder / "theirs.h", f"y = theirs_regress1(x, {sizes[0]})", X),
    }
    for name, program in programs.items():
        np.testing.assert_allclose(program(), theirs.predict(X), atol=0.1 if "8" in name else 1e-4)
    python = race({"fastmlp": partial(net.predict, X[0])})["fastmlp"]
    ours, int8, peer = (seconds / ROWS for seconds in race(programs).values())
    others = (f"{duration(seconds)} ({seconds / ours:.1f}×)" for seconds in (python, peer))
    table.row("-".join(map(str, sizes)), duration(ours), *others, duration(int8))


if __name__ == "__main__":
    use_cores(1)
    warnings.simplefilter("ignore")  # emlearn's, of its own deprecations
    table = Table("One row", ["Network", "Header", "`net.predict`", "emlearn", "int8 header"])
    for sizes in SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):  # where emlearn builds
            compare(sizes, Path(folder), table)
