"""Tells from their results which of our layers some steps amount to.

Libraries spell one function in many ways: GELU as one operation or as six, a layer norm as one or
as a dozen. So steps are run on rows of every size, and compared with each layer that might fit.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import predict
from fastmlp._engine.parts import Part, assemble, residual_block
from fastmlp._engine.snapshots import Tensors
from fastmlp._io.importing.steps import Step, Trace
from fastmlp._layers import (
    ACTIVATIONS,
    Activation,
    Dense,
    Embedding,
    LayerNorm,
    Standardize,
    Unstandardize,
)

_TOLERANCE = 1e-6  # since constants such as √2 may have been rounded to float32
_ORDINARY = 10  # the size up to which no layer overflows
_ZEROS, _FAR, _MINUS_ONES, _POSITIONS = range(4)  # the first rows of a sample


class Match(NamedTuple):
    parts: list[Part]
    # Only at the end of a model: from the source's outputs to those of the parts.
    conversion: Callable[[Floats], Floats] | None = None


def sample_rows(width: int) -> Floats:
    """Each column takes sizes from 1e-6 to 1e6 with both signs, and some rows keep to one size."""
    random, columns = np.random.default_rng(0), np.arange(width)
    sizes = np.r_[10.0 ** np.arange(-6, -1), np.geomspace(0.1, 30, 24), 10.0 ** np.arange(2, 7)]
    grid = np.r_[sizes, -sizes]
    mixed = grid[(np.arange(len(grid))[:, None] + 7 * columns) % len(grid)]
    even = np.geomspace(1e-4, 100, 25)[:, None] * random.standard_normal((25, width))
    special = [0 * columns, 2.0**40 * (-1) ** columns, 0 * columns - 1, columns]
    return np.vstack([special, mixed, even])


class Response:
    """What some steps make of `sample_rows`."""

    def __init__(self, steps: Sequence[Step], X: Floats, Y: Floats) -> None:
        self._steps, self._X, self._Y = steps, X, Y

    def match(self, is_first: bool, is_last: bool) -> Match | None:
        with np.errstate(all="ignore"):
            for match in self._guesses(is_first, is_last):
                Y = match.conversion(self._Y) if match.conversion else self._Y
                if _computes(match.parts, self._X, Y):
                    return match
        return None

    def shift(self) -> Floats | None:
        """What the steps add, if that is all that they do."""
        if self._X.shape != self._Y.shape:
            return None
        shift: Floats = self._Y[_ZEROS]
        return shift if _computes([rescaling(1 + 0 * shift, shift)], self._X, self._Y) else None

    @cached_property
    def _rise(self) -> Floats:
        return np.asarray(self._Y[_FAR] - self._Y[_ZEROS])

    def _guesses(self, is_first: bool, is_last: bool) -> Iterator[Match]:
        X, Y = self._X, self._Y
        width, shift = X.shape[1], Y[_ZEROS]
        if is_last and Y.shape[1] == 2 * width == 2 and np.allclose(Y[:, 0], 1 - Y[:, 1]):
            yield Match([], lambda both_classes: both_classes[:, 1:])
        if Y.shape[1] == width:
            yield Match(_affine(self._rise / X[_FAR], shift, is_first))
            for name in ACTIVATIONS[1:]:
                if name != "softmax" or width > 1:
                    yield Match([_activation(name)])
            if slope := -Y[_MINUS_ONES, 0]:
                yield Match(_leaky_relu(slope, width))
        if Y.shape[1] == width > 1:
            if is_last:
                yield Match([_activation("softmax")], np.exp)
            yield from self._layer_norms()
        columns = np.nan_to_num(Y[_POSITIONS]).clip(0, width - 1).astype(int)
        if np.array_equal(X[:, columns], Y):
            weight = np.equal.outer(range(width), columns).astype(np.float64)
            choice = Dense(len(shift), bias=False, frozen=True)
            yield Match([Part(choice, {"weight": weight, "bias": 0 * shift})])

    def _layer_norms(self) -> Iterator[Match]:
        far, frozen = self._X[_FAR], all(step.learns is False for step in self._steps)
        tensors = {"scale": self._rise * far.std() / (far - far.mean()), "shift": self._Y[_ZEROS]}
        scalars = {float(c.item()) for step in self._steps for c in step.constants if c.size == 1}
        for epsilon in sorted(scalar for scalar in scalars if 1e-30 <= scalar <= 1):
            yield Match([Part(LayerNorm(epsilon, frozen=frozen), tensors)])


def _computes(parts: list[Part], X: Floats, Y: Floats) -> bool:
    architecture, tensors = assemble(X.shape[1], parts)
    ours = predict(Engine(architecture, "float64", "cpu", 0).write(tensors), X)
    # A source may spell a function in a way that overflows sooner than ours.
    counts = np.isfinite(Y) | (abs(X).max(axis=1, keepdims=True) <= _ORDINARY)
    sizes = np.where(np.isfinite(Y), abs(Y), 0)
    floor = np.minimum(abs(X).max(axis=1, keepdims=True), sizes.max(axis=0).clip(max=1))
    is_near = abs(ours - Y) <= _TOLERANCE * (sizes + sizes[_ZEROS] + floor)
    return bool((is_near | ~counts).all())


def _activation(name: str) -> Part:
    return Part(Activation(name), {})


def rescaling(scale: Floats, shift: Floats) -> Part:
    return Part(Unstandardize(), {"mean": shift, "scale": scale, "learned": np.ones(1)})


def _affine(scale: Floats, shift: Floats, is_first: bool) -> list[Part]:
    if np.allclose(scale, 1, rtol=1e-14, atol=0) and not shift.any():
        return []
    if is_first and (scale > 0).all():  # centring first keeps the digits of raw inputs
        tensors: Tensors = {"mean": -shift / scale, "scale": 1 / scale, "learned": np.ones(1)}
        return [Part(Standardize(), tensors)]
    return [rescaling(scale, shift)]


def _leaky_relu(slope: float, width: int) -> list[Part]:
    """As slope · (z + (1 / slope - 1) · relu(z)), which has the same derivatives too."""
    inner, outer = (rescaling(np.full(width, s), np.zeros(width)) for s in (1 / slope - 1, slope))
    return [residual_block([_activation("relu"), inner]), outer]


def embedding(trace: Trace, steps: Sequence[Step]) -> Part:
    """For the first steps of a model, of which some look up rows of tables."""
    start, end = trace.steps[0], steps[-1]
    lookups = [(step, step.table) for step in steps if step.table is not None]
    positions, tables = np.arange(start.width, dtype=np.float64)[None], dict[int, Floats]()
    for step, table in lookups:
        (codes,) = step.inputs
        columns = trace.evaluate(trace.between(start, codes), {start: positions})[codes][0]
        tables |= dict.fromkeys(columns.astype(int).tolist(), table)
    widths = {table.shape[1] for table in tables.values()}
    if len(widths) == 1 and tables.keys() <= set(range(start.width)):
        counts = {column: len(table) for column, table in tables.items()}
        frozen = any(step.learns is False for step, _ in lookups)
        layer = Embedding(counts, widths.pop(), frozen=frozen)
        part = Part(layer, {str(column): tables[column] for column in sorted(tables)})
        X = sample_rows(start.width)
        for column, count in counts.items():
            X[:, column] = np.random.default_rng(column).integers(count, size=len(X))
        is_as_wide = layer.outputs(start.width) == end.width
        if is_as_wide and _computes([part], X, trace.evaluate(steps, {start: X})[end]):
            return part
    raise lookups[0][0].error(
        "an Embedding must come first, replace columns of codes with vectors of one width, and "
        "keep all columns in their order"
    )
