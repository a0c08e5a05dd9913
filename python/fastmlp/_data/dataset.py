"""Reads inputs, targets and weights that belong together."""

from typing import Any

import numpy as np

from fastmlp._base.types import Numbers, TableLike
from fastmlp._data.arrays import as_inputs, as_numbers, within_reach
from fastmlp._engine.engine import Engine
from fastmlp._engine.subset import Dataset, Objective, Subset
from fastmlp._losses import CrossEntropy, CustomLoss


def read_rows(
    engine: Engine,
    objective: Objective,
    X: TableLike,
    y: TableLike,
    sample_weight: Any = None,
    label: str = "",
    allow_empty: bool = False,
) -> Subset:
    """All rows of a new data set. Shapes are checked now, and cells when the core reads them."""
    X, one_row = as_inputs(engine, X, label + "X")
    rows, loss = X.shape[0], objective.loss
    if rows == 0 and not allow_empty:
        raise ValueError(f"{label}X must have at least one row, got shape {X.shape}")

    if type(y) is np.ndarray:
        y = as_numbers(label + "y", y)
    else:
        has_columns = one_row or getattr(y, "ndim", 2) != 1  # a series' labels may be its rows'
        y = within_reach(
            engine, label + "y", y, engine.record.target_names if has_columns else None
        )
    shape = y.shape
    if y.ndim < 2:
        y = y.reshape(1, -1) if one_row else y.reshape(-1, 1)
    custom = isinstance(loss, CustomLoss) and y.shape[1] > 0
    widths = (y.shape[1],) if custom else loss.target_widths(engine.architecture.outputs)
    if y.ndim != 2 or len(y) != rows or y.shape[1] not in widths:
        wanted = " or ".join(f"({rows},)" if w == 1 else f"({rows}, {w})" for w in widths)
        raise ValueError(f"{label}y must have shape {wanted} for X of shape {X.shape}, got {shape}")
    if y.shape[1] > 1 and isinstance(loss, CrossEntropy):
        _check_row_sums(f"{label}y", np.asarray(y))

    if sample_weight is not None:
        sample_weight = within_reach(engine, f"{label}sample_weight", sample_weight)
        if sample_weight.shape not in ((rows,), (rows, 1)):
            raise ValueError(
                f"{label}sample_weight must have shape ({rows},), got {sample_weight.shape}"
            )
        sample_weight = sample_weight.reshape(rows)
    return Subset(engine, objective, Dataset(X, y, label), sample_weight)


def _check_row_sums(name: str, y: Numbers, rows_at_once: int = 1 << 16) -> None:
    for start in range(0, len(y), rows_at_once):
        with np.errstate(all="ignore"):
            sums = y[start : start + rows_at_once].sum(axis=1, dtype=np.float64)
        # The core names the cell that is not finite.
        if (wrong := np.flatnonzero(np.isfinite(sums) & (abs(sums - 1) > 0.02))).size:
            raise ValueError(
                f"{name} must have rows of probabilities that sum to 1, got {sums[wrong[0]]:g} in "
                f"row {start + wrong[0]}. For several labels per row, use output='sigmoid'"
            )


def class_numbers_of(subset: Subset) -> Numbers | None:
    """The class of each of the data set's rows, if they have one each."""
    y = subset.dataset.y
    if isinstance(subset.objective.loss, CrossEntropy) and not subset.has_labels:
        return np.asarray(np.asarray(y).argmax(axis=1))
    binary = subset.engine.architecture.head == "sigmoid" and y.shape[1] == 1
    if subset.has_labels or (binary and np.isin(y, (0, 1)).all()):
        with np.errstate(invalid="ignore"):  # the core reports a label that is not finite
            return y[:, 0].astype(np.int64)
    return None
