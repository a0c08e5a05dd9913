"""The means and scales of a network with `standardize=True`, from the rows of its first fit."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastmlp._base.types import Floats, Numbers
from fastmlp._engine.architecture import Architecture, Node
from fastmlp._engine.engine import Engine
from fastmlp._engine.snapshots import Tensors
from fastmlp._engine.subset import Subset
from fastmlp._layers import Dense
from fastmlp._losses import Gaussian, Loss, Quantile

_CELLS_AT_ONCE = 2**20


class _Moments:
    """Weighted means and deviations of columns, a block of rows at a time (Chan et al., 1979)."""

    def __init__(self) -> None:
        self.weight = 0.0
        self.mean: Any = 0.0
        self.deviation: Any = 0.0

    def add(self, cells: Numbers, weights: Numbers | None = None) -> None:
        block, cells = _Moments(), np.asarray(cells, np.float64)
        weights = np.ones(len(cells)) if weights is None else np.asarray(weights, np.float64)
        block.weight = float(weights.sum())
        if not block.weight:
            return
        cells, shares = cells[weights > 0], weights[weights > 0, None] / block.weight
        size = np.maximum(abs(cells).max(axis=0), 1e-300)  # so that no square overflows
        offsets = (cells - cells[0]) / size  # and a constant column comes out as one
        mean = (shares * offsets).sum(axis=0)
        block.mean = cells[0] + size * mean
        block.deviation = size * np.sqrt((shares * (offsets - mean) ** 2).sum(axis=0))
        self.merge(block)

    def merge(self, other: _Moments) -> None:
        if not other.weight:
            return
        self.weight += other.weight
        theirs, gap = other.weight / self.weight, other.mean - self.mean
        ours = 1 - theirs
        within = np.hypot(ours**0.5 * self.deviation, theirs**0.5 * other.deviation)
        self.deviation = np.hypot(within, (ours * theirs) ** 0.5 * gap)
        self.mean = self.mean + theirs * gap

    def scale(self, dtype: np.dtype[Any]) -> Floats:
        """The deviation. A column that varies by rounding at most has only its size to go by."""
        limits, size = np.finfo(dtype), abs(self.mean)
        scale = np.where(self.deviation > limits.eps * size, self.deviation, size)
        return np.asarray(np.where(scale > limits.tiny, scale, 1.0))


def lacks_scales(engine: Engine) -> bool:
    return bool(_unlearned(engine))


def _unlearned(engine: Engine) -> list[Node]:
    ends = engine.architecture.input_scaler, engine.architecture.output_scaler
    return [node for node in ends if node and not engine.tensors[node.key("learned")][0]]


def measure_scales(
    engine: Engine,
    loss: Loss,
    subsets: Iterable[Subset],
    gather: Callable[[Any], list[Any]] | None = None,
) -> Tensors:
    """New values for the tensors that are yet to be learned.

    For one shard of a data-parallel fit, `gather` lists a value of all shards.
    """
    architecture, nodes = engine.architecture, _unlearned(engine)
    inputs, targets = _Moments(), _Moments()
    more_inputs: list[Floats] = []
    for subset in subsets:
        more_inputs += (
            [e.points for e in subset.derivatives.equations] if subset.derivatives else []
        )
        subset.check()
        step = max(_CELLS_AT_ONCE // (architecture.inputs + architecture.outputs), 1)
        for start in range(0, subset.rows, step):
            block = subset.only(np.arange(start, min(start + step, subset.rows)))
            if architecture.input_scaler in nodes:
                inputs.add(np.asarray(block.inputs()), block.row_weights())
            targets.add(block.targets(), block.row_weights())
    usual_weight = inputs.weight / max(sum(map(len, more_inputs)), 1)
    for points in more_inputs:  # equations' points together count as much as the rows do
        inputs.add(points, np.full(len(points), usual_weight))
    if gather:
        shards, inputs, targets = gather((inputs, targets)), _Moments(), _Moments()
        for their_inputs, their_targets in shards:
            inputs.merge(their_inputs)
            targets.merge(their_targets)
    if not targets.weight:
        raise ValueError("standardize=True needs at least one row whose weight is not zero")

    tensors: Tensors = {}
    for node in nodes:
        if node is architecture.input_scaler:
            mean, scale = _of_inputs(architecture, inputs, engine.dtype)
            tensors |= _log_mean_bias(engine, targets)
        else:
            mean, scale = _of_outputs(architecture, loss, targets, engine.dtype)
        values = {"mean": mean, "scale": scale, "learned": np.ones(1)}
        tensors |= {node.key(name): value for name, value in values.items()}
    return tensors


def _of_inputs(
    architecture: Architecture, moments: _Moments, dtype: np.dtype[Any]
) -> tuple[Floats, Floats]:
    mean, scale, widths = moments.mean, moments.scale(dtype), architecture.embedded_widths
    is_code = np.isin(np.arange(architecture.inputs), list(architecture.code_counts))
    return np.where(is_code, 0, mean).repeat(widths), np.where(is_code, 1, scale).repeat(widths)


def _of_outputs(
    architecture: Architecture, loss: Loss, moments: _Moments, dtype: np.dtype[Any]
) -> tuple[Floats, Floats]:
    mean, scale = moments.mean, moments.scale(dtype)
    if len(architecture.top) > 1 and architecture.top[-2].activation in ("relu", "softplus"):
        mean, scale = 0 * mean, np.hypot(mean, scale)  # a shift would undo the output's sign
    if isinstance(loss, Gaussian):
        return np.append(mean, 2 * np.log(scale)), np.append(scale, np.ones_like(scale))
    repeats = len(loss.levels) if isinstance(loss, Quantile) else 1
    if len(mean) * repeats != architecture.outputs:
        raise ValueError(
            f"standardize=True needs a column of y for each of the {architecture.outputs} outputs, "
            f"got {len(mean)}"
        )
    return mean.repeat(repeats), scale.repeat(repeats)


def _log_mean_bias(engine: Engine, targets: _Moments) -> Tensors:
    """An exponential output is scaled by its bias, since its losses read what enters it."""
    last = engine.architecture.top[-1]
    is_exponential = isinstance(last.layer, Dense) and last.activation == "exp"
    if not is_exponential or last.is_frozen or len(targets.mean) != last.outputs:
        return {}
    shift = np.log(np.where(targets.mean > 0, targets.mean, 1))
    return {last.key("bias"): engine.tensors[last.key("bias")] + shift}
