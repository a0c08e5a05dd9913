"""Dense layers in int8: a grid for each input, which rows calibrate, and a scale for each unit."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlp import _core
from fastmlp._base.types import Floats, Inputs, SparseRows
from fastmlp._engine.architecture import Architecture, Node, Tap
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import tap_values

TOP_INPUT_LEVEL, TOP_WEIGHT_LEVEL = 255, 127
LEAST_STEP, MOST_STEP = 1e-30, 1e30  # of grids and scales, whose inverses must fit in float32

_TAIL_FRACTION = 0.001  # of the rows at each end, which do not stretch a grid
_HEADROOM = 0.25  # at each open end of a grid, as a fraction of the range
_LEAST_REACH = 0.25  # of the top level, that each input's largest weight takes
_SAMPLED_CELLS, _SAMPLED_ROWS = 2**24, (256, 10_000)


class QuantisedDense(NamedTuple):
    """Input k lies on the grid `input_low[k] + input_step[k] * level`, for levels of 0 to 255."""

    weight: NDArray[np.int8]  # (inputs, units)
    weight_scale: Floats  # (units,)
    input_low: Floats  # (inputs,)
    input_step: Floats  # (inputs,)

    def real_weight(self) -> Floats:
        """The weights that the levels stand for."""
        with np.errstate(over="ignore"):
            scales = self.weight_scale / self.input_step.astype(np.float64)[:, None]
            real: Floats = (self.weight * scales).astype(np.float32)
        return real


def rounded_nodes(architecture: Architecture) -> list[Node]:
    """The dense layers that are wide enough for the core to round."""
    return [n for n in architecture.dense if min(n.inputs, n.outputs) >= _core.LEAST_ROUNDED_SIDE]


def calibrate(engine: Engine, X: Inputs) -> tuple[dict[str, QuantisedDense], dict[str, Floats]]:
    """The int8 layers by their paths, and the tensors that take the place of the engine's."""
    nodes = rounded_nodes(engine.architecture)
    layers, tensors = {}, {}
    for node, inputs in zip(nodes, _sampled_inputs(engine, nodes, X), strict=True):
        if not np.isfinite(inputs).all():
            raise ValueError(f"the calibration rows overflow float32 before layer {node.path}")
        weight = engine.tensors[node.key("weight")].astype(np.float64)
        low, high, is_bounded = _ranges(inputs)
        layers[node.path] = layer = _quantise(weight, low, high, is_bounded)
        tensors[node.key("weight")] = real = layer.real_weight()
        # Bias correction (Nagel et al., 2019): rounding the weights then moves no unit's mean.
        shift = np.clip(inputs, low, high).mean(axis=0) @ (weight - real)
        tensors[node.key("bias")] = engine.tensors[node.key("bias")] + shift
    return layers, tensors


def _sampled_inputs(engine: Engine, nodes: list[Node], X: Inputs) -> list[Floats]:
    """What enters each node, for as many of the rows as a modest amount of memory holds."""
    rows, width = X.shape[0], sum(node.inputs for node in nodes)
    count = min(rows, int(np.clip(_SAMPLED_CELLS // max(width, 1), *_SAMPLED_ROWS)))
    chosen = np.sort(np.random.default_rng(0).choice(rows, count, replace=False).astype(np.int64))
    sample = X.take(chosen) if isinstance(X, SparseRows) else X[chosen]
    taps = [(Tap(node.spec_index, True), node.inputs) for node in nodes if node.spec_index > 0]
    values = tap_values(engine, sample, taps) if taps else []
    return values if len(taps) == len(nodes) else [_as_floats(sample), *values]


def _as_floats(X: Inputs) -> Floats:
    return (X.dense() if isinstance(X, SparseRows) else X).astype(np.float32)


def _ranges(inputs: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Each column's low and high ends, and whether the low one is a bound that many rows meet."""
    ordered = np.sort(inputs, axis=0)
    tail = min(math.ceil(_TAIL_FRACTION * len(ordered)), (len(ordered) - 1) // 4)
    least, low, high, most = ordered[[0, tail, -1 - tail, -1]].astype(np.float64)
    room = _HEADROOM * (high - low)
    return low - room * (least < low), high + room * (most > high), least == low


def _quantise(
    weight: Floats, low: Floats, high: Floats, is_bounded: NDArray[np.bool_]
) -> QuantisedDense:
    steps = _balanced_steps(np.abs(weight), (high - low) / TOP_INPUT_LEVEL)
    steps = np.clip(steps, LEAST_STEP, MOST_STEP).astype(np.float32)
    span = TOP_INPUT_LEVEL * steps.astype(np.float64)
    low = np.where(is_bounded, low, (low + high - span) / 2)
    low = np.where(
        (low < 0) & (low + span > 0), steps * np.floor(low / steps), low
    )  # keeps 0 exact
    stepped = weight * steps[:, None]
    scales = np.abs(stepped).max(axis=0) / TOP_WEIGHT_LEVEL
    scales = np.clip(scales, LEAST_STEP, MOST_STEP).astype(np.float32)
    levels = np.clip(np.rint(stepped / scales), -TOP_WEIGHT_LEVEL, TOP_WEIGHT_LEVEL)
    return QuantisedDense(levels.astype(np.int8), scales, low.astype(np.float32), steps)


def _balanced_steps(sizes: Floats, steps: Floats) -> Floats:
    """Coarser grids for the inputs that count for little, so that their weights get more levels.

    It splits the error evenly between the two, as SmoothQuant does (Xiao et al., 2023). An input
    that never varied gets a grid in this way too. No unit's scale grows.
    """
    largest = (sizes * steps[:, None]).max(axis=0)
    largest = np.where(largest > 0, largest, sizes.max(axis=0) / TOP_INPUT_LEVEL)
    reach_per_step = (sizes / np.maximum(largest, LEAST_STEP)).max(axis=1)
    reach = np.maximum(np.sqrt(reach_per_step * steps), _LEAST_REACH)
    return np.where(reach_per_step > 0, reach / np.maximum(reach_per_step, LEAST_STEP), steps + 1)
