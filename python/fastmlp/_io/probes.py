"""The rows on which a copy of a model is tried, and how near its answers must be."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, Numbers
from fastmlp._engine.engine import Engine

PROBE_ROWS = 32


def probe_rows(engine: Engine, scale: float = 1) -> Floats:
    """Valid codes, and numbers of about `scale` times the size that the network expects."""
    architecture, random = engine.architecture, np.random.default_rng(0)
    X = scale * random.standard_normal((PROBE_ROWS, architecture.inputs))
    if (scaler := architecture.input_scaler) and not architecture.code_counts:
        X = X * engine.tensors[scaler.key("scale")] + engine.tensors[scaler.key("mean")]
    for column, count in architecture.code_counts.items():
        X[:, column] = random.integers(count, size=PROBE_ROWS)
    return X.astype(engine.dtype)


def tolerance_of(epsilon: Any) -> float:
    return min(3 * float(epsilon) ** 0.5, 0.1)


def rounding_noise(engine: Engine, compute: Callable[[Engine], Floats], epsilon: Any) -> float:
    """How far the results move if the parameters are rounded otherwise, as in a chaotic network.

    A runtime's activations may also be exact only to within a rounding of 1.
    """
    snapshot, random = engine.snapshot(with_optimizer=False), np.random.default_rng(0)
    for tensor in snapshot.buffers["parameters"].values():
        tensor *= 1 + epsilon * random.uniform(-2, 2, tensor.shape)
    shaken = Engine.from_snapshot(snapshot._replace(precision=engine.dtype.name), "cpu")
    with np.errstate(all="ignore"):
        changes = abs(compute(shaken) - compute(engine))
    floor = epsilon * (engine.architecture.head != "linear")
    return float(changes[np.isfinite(changes)].max(initial=floor))


def discrepancy(
    copy: Numbers, source: Numbers, tolerance: float, noise: Callable[[], float] = float
) -> float:
    """The largest difference, if rounding cannot explain it, and otherwise zero.

    Cells in which the source overflows do not count.
    """
    source = np.reshape(source, (len(source), -1)).astype(np.float64)
    copy = np.reshape(copy, source.shape).astype(np.float64)
    is_finite = np.isfinite(source)
    with np.errstate(invalid="ignore"):
        errors = np.where(is_finite, np.nan_to_num(abs(copy - source), nan=np.inf), 0).max(axis=1)
    errors[np.isnan(source).any(axis=1)] = 0
    sizes = np.where(is_finite, abs(source), 0).max(axis=1)
    allowed = tolerance * np.maximum(sizes, np.quantile(sizes, 0.9, method="lower")) + 1e-30

    def exceeds(allowed: Floats) -> bool:
        """Rounding may tip a few rows across a steep place, so most must differ, or one by far."""
        return bool(np.mean(errors > allowed) > 0.5 or (errors > 30 * allowed).any())

    return float(errors.max()) if exceeds(allowed) and exceeds(allowed + 4 * noise()) else 0.0
