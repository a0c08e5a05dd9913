"""Whether data is near enough to unit size for a network to learn from it."""

import numpy as np

from fastmlp._base.types import Inputs, SparseRows
from fastmlp._engine.subset import Subset
from fastmlp._layers import BatchNorm, Standardize

_LEAST_SIZE, _MOST_SIZE = 1e-3, 20


def sample(subset: Subset, most_rows: int) -> Subset:
    if subset.rows <= most_rows:
        return subset
    rows = np.random.default_rng(0).choice(subset.rows, most_rows, replace=False)
    return subset.only(np.sort(rows))


def _unscaled(name: str, cells: Inputs, exempt: list[int]) -> str | None:
    with np.errstate(over="ignore"):
        if isinstance(cells, SparseRows):
            squares = np.bincount(cells.columns, cells.values.astype(np.float64) ** 2)
            sizes = np.sqrt(squares / np.maximum(np.bincount(cells.columns), 1))
        else:
            sizes = np.sqrt(np.mean(np.asarray(cells).astype(np.float64) ** 2, axis=0))
    sizes[exempt] = 0
    if (largest := sizes.max(initial=0)) == 0 or _LEAST_SIZE <= largest <= _MOST_SIZE:
        return None
    return (
        f"The {name} are not scaled: column {sizes.argmax()}, the largest, has a typical size of "
        f"{largest:.3g}, where the weights are drawn for about 1."
    )


def unscaled_inputs(subset: Subset) -> str | None:
    """A sentence that says so, if they are."""
    architecture = subset.engine.architecture
    codes = list(architecture.code_counts)
    first_on_numbers = architecture.layers[1:2] if codes else architecture.layers[:1]
    if any(isinstance(layer, BatchNorm | Standardize) for layer in first_on_numbers):
        return None
    return _unscaled("inputs", subset.inputs(), codes)


def unscaled_targets(subset: Subset) -> str | None:
    architecture = subset.engine.architecture
    if architecture.head != "linear" or architecture.output_scaler:
        return None
    return _unscaled("targets", subset.targets(), [])
