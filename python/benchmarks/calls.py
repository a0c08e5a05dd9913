"""The other public calls, each beside what a user would otherwise call, at growing sizes."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import torch
from drop_in import text_like
from harness import US, RatioTable, duration, race, use_cores
from predictors import onnx_model, with_onnxruntime
from trainers import jax_forward, torch_model
from workload import Workload

import fastmlp as fm
from fastmlp._io.atomic import write_atomically


def derivatives(table: RatioTable, work: Workload) -> None:
    net, X = work.network(), work.inputs(work.batch)
    function, v = partial(jax_forward, work, jax.device_put(work.start)), net.predict(X)

    def from_numpy(f: Any, *arrays: Any) -> Any:
        compiled = jax.jit(f)
        return lambda: np.asarray(compiled(*arrays))

    modes = {
        f"JAX {mode.__name__}": from_numpy(jax.vmap(mode(function)), X)
        for mode in (jax.jacrev, jax.jacfwd)
    }
    table.add(f"jacobian, {work}", race({US: partial(net.jacobian, X), **modes}, 2))
    vjp = from_numpy(lambda x, v: jax.vjp(function, x)[1](v)[0], X, v)
    table.add(f"vjp, {work}", race({US: partial(net.vjp, X, v), "JAX": vjp}, 2))
    jvp = from_numpy(lambda x, v: jax.jvp(function, (x,), (v,))[1], X, X)
    table.add(f"jvp, {work}", race({US: partial(net.jvp, X, X), "JAX": jvp}, 2))

    def loss(parameters: Any, x: Any, y: Any) -> Any:
        return ((jax_forward(work, parameters, x) - y) ** 2).mean()

    start, compiled = jax.device_put(work.start), jax.jit(jax.grad(loss))
    peer = {"JAX": lambda: jax.block_until_ready(compiled(start, X, v + 1))}
    table.add(f"gradients, {work}", race({US: partial(net.gradients, X, v + 1), **peer}, 2))
    frame, session = pd.DataFrame(X).add_prefix("x"), with_onnxruntime(onnx_model(work))
    peer = {"ONNX Runtime": lambda: session(frame.to_numpy())}
    table.add(f"predict a frame, {work}", race({US: partial(net.predict, frame), **peer}, 2))


def lbfgs(table: RatioTable, work: Workload) -> None:
    X, y = work.data

    def with_torch() -> None:
        model, inputs, targets = torch_model(work), torch.from_numpy(X), torch.from_numpy(y)
        solver = torch.optim.LBFGS(
            model.parameters(), max_iter=30, history_size=10, line_search_fn="strong_wolfe"
        )

        def closure() -> Any:
            solver.zero_grad()
            (value := torch.nn.functional.mse_loss(model(inputs), targets)).backward()
            return value

        solver.step(closure)

    calls = {US: lambda: work.network().fit(X, y, 30, optimizer=fm.LBFGS()), "PyTorch": with_torch}
    table.add(f"L-BFGS, {work}", race(calls, 2))


def sparse(table: RatioTable, rows: int, words: int) -> None:
    X, work = text_like(rows, words, 40)[0].astype(np.float32), Workload((words, 72, 1), rows)
    net, ((w1, b1), (w2, b2)) = work.network(), work.start
    calls = {US: partial(net.predict, X), "SciPy": lambda: np.maximum(X @ w1 + b1, 0) @ w2 + b2}
    table.add(f"predict sparse, {work}", race(calls, 2))


def files(table: RatioTable, work: Workload, folder: Path) -> None:
    net, model, ours, theirs = work.network(), torch_model(work), folder / "ours", folder / "theirs"
    sizes = "-".join(map(str, work.sizes))

    def save_with_torch() -> None:  # as safely as we do
        write_atomically(theirs, lambda draft: torch.save(model.state_dict(), draft))

    def load_with_torch() -> None:
        linears = [torch.nn.Linear(*w.shape) for w, _ in work.start]
        modules = [module for linear in linears for module in (linear, torch.nn.ReLU())]
        torch.nn.Sequential(*modules).load_state_dict(torch.load(theirs))

    table.add(f"save, {sizes}", race({US: partial(net.save, ours), "PyTorch": save_with_torch}, 2))
    table.add(f"load, {sizes}", race({US: partial(fm.load, ours), "PyTorch": load_with_torch}, 2))


def tabular(table: RatioTable, columns: int, texts: int) -> None:
    from catboost import CatBoostRegressor

    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.standard_normal((100_000, columns))).add_prefix("x")
    y = np.sin(frame.x0) + frame.x1 * frame.x2 + random.normal(0, 0.3, len(frame))
    words = list(frame.columns[columns - texts :])
    for name in words:
        frame[name] = "level " + frame[name].round().astype(int).astype(str)
    ours = fm.TabularRegressor(random_state=0).fit(frame[:2000], y[:2000])
    theirs = CatBoostRegressor(cat_features=words, verbose=0, allow_writing_files=False).fit(
        frame[:2000], y[:2000]
    )
    row = frame.iloc[0].to_dict()
    calls = {
        US: partial(ours.predict, row),
        "CatBoost": partial(theirs.predict, list(row.values())),
    }
    table.add(f"tabular predict, one dict of {columns}, {texts} of text", race(calls, 2))
    for rows in (100, 10_000, 100_000):
        calls = {
            US: partial(ours.predict, frame[:rows]),
            "CatBoost": partial(theirs.predict, frame[:rows]),
        }
        table.add(f"tabular predict, {rows:,} × {columns}, {texts} of text", race(calls, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=1)
    use_cores(parser.parse_args().cores)
    warnings.simplefilter("ignore")
    table = RatioTable("Other calls")
    for sizes, rows in [((7, 45, 45, 3), 5), ((90, 300, 210, 12), 700), ((90, 300, 210, 12), 7000)]:
        derivatives(table, Workload(sizes, rows, "tanh", regression=True))
        lbfgs(table, Workload(sizes, max(rows, 100), "tanh", full_batch=True, regression=True))
    for rows, words in [(10, 3000), (5000, 80_000), (50_000, 80_000)]:
        sparse(table, rows, words)
    with tempfile.TemporaryDirectory() as folder:
        for width in (30, 900, 3000):
            files(table, Workload((width, width, width, 3), 1), Path(folder))
    for columns in (12, 80):
        tabular(table, columns, 0)
        tabular(table, columns, columns // 4)
    imports = {
        US: "fastmlp",
        "ONNX Runtime": "onnxruntime",
        "scikit-learn": "sklearn.neural_network",
    }
    commands = {
        name: [sys.executable, "-c", f"import {module}"] for name, module in imports.items()
    }
    table.add(
        "start Python and import",
        race({n: partial(subprocess.run, c) for n, c in commands.items()}, 3),
    )
    table.conclude()

    net, X, y, adam = fm.Network([4, 8, 1]), np.ones((4, 4), "f"), np.ones(4, "f"), fm.Adam()
    seconds = race({US: lambda: net.fit(X, y, epochs=1, batch_size=4, optimizer=adam), "": int})[US]
    print(f"\nOne epoch of one small batch, through Network.fit: {duration(seconds)}")


if __name__ == "__main__":
    main()
