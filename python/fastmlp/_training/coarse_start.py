"""Levenberg–Marquardt's first digits, from samples of the rows.

Far from a solution, a few hundred rows point the same way as all of them do, for a fraction of the
work. Each sample is used for as long as what it teaches also holds on other rows, and the next one
is twice as large.
"""

import numpy as np

from fastmlp._base.types import Indices
from fastmlp._engine.damped import DampedSearch
from fastmlp._engine.subset import Subset
from fastmlp._engine.trainer import Trainer
from fastmlp._training.patience import Patience

_SAMPLE_ROWS = [2**power for power in range(8, 15)]
_CHECKED_ROWS = 4  # for each of a sample's
_OVERFITTED = 1.5  # the loss on those over the sample's own; any higher, and noisy fits end worse
_LEAST_GAIN, _PATIENCE = 0.05, 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def start_coarsely(trainer: Trainer, data: Subset, first_damping: float) -> float:
    """Never raises the loss. Returns the damping to go on with, or 0 if it has not moved."""
    sizes = [size for size in _SAMPLE_ROWS if 2 * size <= data.rows]
    if not sizes or (data.derivatives and data.derivatives.equations):
        return 0.0
    if data.objective.l2_over_rows:  # a sample is to have the penalty of all rows
        l2 = data.objective.l2 / data.rows
        data = data.but(objective=data.objective._replace(l2=l2, l2_over_rows=False))
    start, loss, damping = trainer.engine.parameters.copy(), _loss(data), 0.0
    has_gained = False
    try:
        for size in sizes:
            sample = _spread(size, data.rows)
            others = np.setdiff1d(_spread((1 + _CHECKED_ROWS) * size, data.rows), sample)
            search = DampedSearch(trainer, data.only(sample), first_damping, counts_epochs=False)
            search.damping = damping
            damping = _learn_from(trainer, search, data.only(others))
        has_gained = _loss(data) < loss
    finally:
        if not has_gained:
            trainer.assign({"parameters": start})
    return damping if has_gained else 0.0


def _learn_from(trainer: Trainer, search: DampedSearch, checked: Subset) -> float:
    """Leaves the weights that were best on the `checked` rows, and returns their damping."""
    parameters, patience = trainer.engine.parameters, Patience(_loss(checked))
    lowest, best, damping = patience.mark, parameters.copy(), search.damping
    while patience.waited < _PATIENCE:
        moved, own_loss = search.iterate()
        if (loss := _loss(checked)) < lowest:
            lowest, best, damping = loss, parameters.copy(), search.damping
        patience.observe(loss, _LEAST_GAIN * loss)
        if not moved or loss > _OVERFITTED * own_loss:
            break
    trainer.assign({"parameters": best})
    return damping


def _spread(count: int, rows: int) -> Indices:
    """Multiples of the golden ratio spread evenly over rows in any order, and fit no grid."""
    return (np.arange(count) * _GOLDEN_RATIO % 1 * rows).astype(np.int64)


def _loss(data: Subset) -> float:
    """As the search counts it."""
    if data.derivatives or data.objective.l2:
        return data.loss_and_gradient(training=False)[0]
    return data.mean_loss() / data.objective.unit
