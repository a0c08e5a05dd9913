"""Terms of a loss that read a network's derivatives: measured slopes, and equations."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastmlp import _core
from fastmlp._base.types import Floats, Numbers
from fastmlp._engine.architecture import Node
from fastmlp._engine.engine import Engine
from fastmlp._engine.residuals import Residual
from fastmlp._engine.tracing import Entry


class Slopes(NamedTuple):
    targets: Numbers  # for each of a data set's rows, a flat Jacobian
    known: list[int]  # the columns that are not all NaN


class PointResiduals(NamedTuple):
    """An `Equation`, read for one engine."""

    points: Floats
    residual: Residual
    weight: float


class DerivativeTerms(NamedTuple):
    slopes: Slopes | None
    equations: list[PointResiduals]

    def count(self, rows: int) -> int:
        """Their residuals, beside that many rows of data."""
        at_points = sum(len(e.points) * e.residual.count for e in self.equations)
        return at_points + (rows * len(self.slopes.known) if self.slopes else 0)


class Misfits(NamedTuple):
    """Targets for some entries. Its loss is the mean over the rows of Σ (factor · error)²."""

    targets: Numbers
    columns: Sequence[int]
    entries: list[Entry]
    factors: Floats


def value_misfits(y: Numbers, output_scales: Sequence[float], weight: float) -> Misfits:
    """`weight` times the squared error."""
    outputs = range(y.shape[1])
    factors = np.sqrt(weight / len(outputs)) / np.array(output_scales or [1.0] * len(outputs))
    return Misfits(y, outputs, [(output,) for output in outputs], factors)


def slope_misfits(engine: Engine, slopes: Slopes, weight: float) -> Misfits:
    """`weight` times their mean squared error, in the units that the network has learned."""
    architecture, (targets, known) = engine.architecture, slopes
    output_scales = _scales(engine, architecture.output_scaler, architecture.outputs)
    factors = np.outer(1 / output_scales, _input_scales(engine)).ravel()
    entries: list[Entry] = [divmod(column, architecture.inputs) for column in known]
    return Misfits(targets, known, entries, np.sqrt(weight / len(factors)) * factors[known])


def misfits_term(X: Numbers, weights: Numbers | None, *parts: Misfits) -> _core.Term:
    """All of the parts take one pass."""
    entries, columns, start = [], [], 0
    for part in parts:
        entries += _core_entries(part.entries)
        columns += [(start + c, f) for c, f in zip(part.columns, part.factors, strict=True)]
        start += part.targets.shape[1]
    return _core.misfits(X, entries, tuple(part.targets for part in parts), columns, weights)


def _core_entries(entries: Iterable[Entry]) -> list[tuple[int, list[int]]]:
    return [(output, sorted(inputs)) for output, *inputs in entries]


def equation_term(equation: PointResiduals, unit: float) -> _core.Term:
    """For a loss that the core counts in `unit`s."""
    points, residual, weight = equation
    entries = _core_entries(residual.entries)
    layout = (points, weight / unit / residual.count, residual.count, entries, residual.partials)
    if code := residual.code:
        return _core.expression(*layout, code.instructions, code.columns, code.results)
    return _core.callback(*layout, residual.evaluate)


def _scales(engine: Engine, scaler: Node | None, width: int) -> Floats:
    if scaler is None:
        return np.ones(width)
    scales = engine.tensors[scaler.key("scale")].astype(np.float64)
    return np.where(scales == 0, 1, scales)


def _input_scales(engine: Engine) -> Floats:
    architecture = engine.architecture
    widths = architecture.embedded_widths
    scales = _scales(engine, architecture.input_scaler, sum(widths))
    return np.asarray(scales[np.cumsum(widths) - 1])
