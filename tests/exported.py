"""Runs exported models, and draws networks to export."""

import shutil

import numpy as np
import onnx
import pytest

import fastmlp as fm
from cases import jitter
from fastmlp._io.c.runner import run_header
from fastmlp._io.graph.model import Rows

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def session_of(model):
    """For a path, or a model in memory. It must be valid, and have only standard operators."""
    proto = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    onnx.checker.check_model(proto, full_check=True)
    assert {node.domain for node in proto.graph.node} <= {"", "ai.onnx.ml"}
    return pytest.importorskip("onnxruntime").InferenceSession(proto.SerializeToString())


def in_onnx(model, feeds):
    session = session_of(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def in_c(model, path, numbers, texts=None, jacobian=False, **options):
    """Writes the header, and runs it after a compilation that allows no warnings."""
    model.to_c(path, jacobian=jacobian, **options)
    header = path.read_text()
    if hasattr(model, "column_kinds_"):
        options = {"coverage": options.get("coverage", 0.9)} if hasattr(model, "link_") else {}
        options["dtype"] = "float64" if "double *y);" in header.split("The rest")[0] else "float32"
    texts = np.empty((len(numbers), 0), object) if texts is None else texts
    described, rows = model._for_export(**options), Rows(numbers, texts)
    return run_header(header, path.stem, described, rows, jacobian, WARNINGS)


def random_network(seed):
    """Of any layers in any order, with blocks inside blocks."""
    random = np.random.default_rng(seed)
    hidden = [name for name in fm._layers.ACTIVATIONS if name not in ("exp", "softmax")]

    def dense(units):
        options = {"bias": random.random() > 0.2, "frozen": random.random() < 0.2}
        return fm.Dense(units, random.choice(hidden), **options)

    def stack(width, count, depth):
        layers = []
        for kind in random.integers(8 if depth < 2 else 6, size=count):
            if kind < 2:
                layers.append(dense(width := int(random.choice([3, 5, 8, 13, 16, 33]))))
            elif kind < 6:
                other = fm.Activation(random.choice([*hidden, "softmax"]))
                layers.append(
                    [fm.LayerNorm(), fm.BatchNorm(1e-3), fm.Dropout(0.1), other][kind - 2]
                )
            else:
                layers.append(fm.Residual([*stack(width, 2, depth + 1)[0], dense(width)]))
        return layers, width

    inputs = int(random.integers(3, 12))
    first = [fm.Embedding({0: 3, 2: 40}, 2)] if random.random() < 0.3 else []
    body, _ = stack(inputs + 2 * len(first), random.integers(1, 7), 0)
    head = fm.Dense(int(random.integers(2, 14)), random.choice(["linear", "softmax", "sigmoid"]))
    dtype = ("float32", "float64")[seed % 2]
    return jitter(fm.Network.from_layers(inputs, [*first, *body, head], dtype=dtype, seed=seed))


def scaled_network(dtype="float64"):
    """With rows in units far from 1, whose scales it has learned."""
    X = np.random.default_rng(0).normal([3e5, 0, -2], [5e4, 1e-3, 1], (200, 3)).astype(dtype)
    net = fm.Network([3, 9, 2], "tanh", dtype=dtype, standardize=True, seed=0)
    net.fit(X, np.c_[X[:, 0] + 1e7 * X[:, 1], 1e4 * X[:, 2]], 3)
    return net, X
