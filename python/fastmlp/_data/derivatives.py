"""Reads the measured slopes and the equations that a loss is given."""

from collections.abc import Sequence

import numpy as np

from fastmlp._base.types import SparseRows, TableLike
from fastmlp._data.arrays import as_dense_inputs, within_reach
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import hessian, jacobian, predict
from fastmlp._engine.residuals import Residual
from fastmlp._engine.subset import Subset
from fastmlp._engine.terms import DerivativeTerms, PointResiduals, Slopes
from fastmlp._equations import Equation

Equations = Equation | Sequence[Equation]

_ROWS_AT_ONCE = 2**14


def with_derivatives(data: Subset, slopes: TableLike, equations: Equations) -> Subset:
    listed = [equations] if isinstance(equations, Equation) else equations or []
    if not isinstance(listed, list | tuple) or not all(isinstance(e, Equation) for e in listed):
        raise TypeError(f"equations must be a list of fastmlp.Equation, got {equations!r:.80}")
    if slopes is None and not listed:
        return data
    engine = data.engine
    engine.require_cpu("equations=" if listed else "jacobian=")
    if isinstance(data.dataset.X, SparseRows):
        raise TypeError("jacobian= and equations= need a dense X, got a sparse one")
    data.check()
    terms = DerivativeTerms(
        None if slopes is None else _read_slopes(data, slopes),
        [_read_equation(engine, f"equations[{i}]", e) for i, e in enumerate(listed)],
    )
    return data.but(derivatives=terms)


def blame_equations(data: Subset) -> str | None:
    """A sentence on the first residual that is not finite at the present weights, if any is."""
    engine = data.engine
    for points, residual, _ in data.derivatives.equations if data.derivatives else ():
        jets = [
            derive(engine, points).astype(np.float64) for derive in (predict, jacobian, hessian)
        ]
        with np.errstate(all="ignore"):
            bad = np.flatnonzero(~np.isfinite(residual.call(jets)).all(axis=1))
        if bad.size:
            return (
                f"{residual.name}'s residual is not finite in row {bad[0]}, at x = "
                f"{points[bad[0]]}, where the network gives u = {jets[0][bad[0]]}"
            )
    return None


def _read_slopes(data: Subset, slopes: TableLike) -> Slopes:
    engine, architecture = data.engine, data.engine.architecture
    rows, outputs, inputs = shape = len(data.dataset.y), architecture.outputs, architecture.inputs
    names = engine.record.input_names if outputs == 1 and inputs > 1 else None
    slopes = within_reach(engine, "jacobian", slopes, names)
    if [n for n in slopes.shape if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"jacobian must have shape {shape}, got {slopes.shape}")
    slopes = slopes.reshape(rows, outputs * inputs)

    is_known = np.zeros(outputs * inputs, bool)
    for start in range(0, rows, _ROWS_AT_ONCE):
        block = slopes[start : start + _ROWS_AT_ONCE]
        if (infinite := np.argwhere(np.isinf(block))).size:
            row, column = infinite[0]
            raise ValueError(
                f"jacobian must hold finite numbers, or NaN where one is unknown, got "
                f"{block[row, column]} in row {start + row}, for output {column // inputs} and "
                f"input {column % inputs}"
            )
        is_known |= ~np.isnan(block).all(axis=0)
    known = np.flatnonzero(is_known).tolist()
    if not known:
        raise ValueError("jacobian must hold at least one number that is not NaN")
    if codes := {column % inputs for column in known} & architecture.code_counts.keys():
        raise ValueError(f"jacobian must be NaN for input {min(codes)}, which holds category codes")
    return Slopes(slopes, known)


def _read_equation(engine: Engine, name: str, equation: Equation) -> PointResiduals:
    points = as_dense_inputs(engine, equation.X, name, f"{name}.X")[0]
    if not len(points):
        raise ValueError(f"{name}.X must have at least one row")
    predict(engine, points, name=f"{name}.X")  # which checks each cell
    points = np.array(points, np.float64, order="C")
    residual = Residual(name, equation.residual, points, engine.architecture.outputs)
    activations = {node.activation for node in engine.architecture.nodes}
    if residual.order == 2 and (kinked := activations & {"relu", "leaky_relu"}):
        raise ValueError(
            f"{name} reads d2u, but {min(kinked)} is straight but for a kink: its second "
            "derivative is zero wherever there is one, so the equation would never see the "
            "network bend. Use a smooth activation such as tanh, silu or sine"
        )
    return PointResiduals(points, residual, equation.weight)
