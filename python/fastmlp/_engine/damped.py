"""The core's Levenberg–Marquardt on one subset."""

from fastmlp._base.types import SparseRows
from fastmlp._engine.errors import call_core
from fastmlp._engine.subset import Subset
from fastmlp._engine.terms import misfits_term
from fastmlp._engine.trainer import Trainer

# The largest system takes 800 MB with its factor, and a Jacobian that is kept whole 2 GB.
_MOST_UNKNOWNS, _MOST_CELLS = 10_000, 2**28
_BLOCK_ROWS = 128  # of the Jacobian, that are being worked on


class DampedSearch:
    damping = 0.0  # for the next iteration; 0 before the first

    def __init__(
        self, trainer: Trainer, data: Subset, first_damping: float, counts_epochs: bool = True
    ) -> None:
        engine, objective, X = trainer.engine, data.objective, data.dataset.X
        if isinstance(X, SparseRows):
            X = X.dense()
        values = misfits_term(X, data.weights, data.value_misfits())
        l2 = objective.l2 / (data.rows if objective.l2_over_rows else 1)
        self._engine, self._data, self._counts_epochs = engine.native, data, counts_epochs
        self._native = engine.native.levenberg_marquardt(
            data.native(),
            (values, *data.native_terms()),
            engine.architecture.layer_rates,
            l2,
            first_damping,
        )

    def iterate(self) -> tuple[bool, float]:
        """Whether it has found a lower loss and moved there, and the loss."""
        iterate = self._engine.iterate_damped
        moved, loss, self.damping = call_core(
            self._data, iterate, self._native, self.damping, self._counts_epochs
        )
        return moved, loss


def check_size(data: Subset) -> None:
    architecture, X = data.engine.architecture, data.dataset.X
    parameters = sum(node.n_parameters for node in architecture.nodes if not node.is_frozen)
    residuals = data.rows * architecture.outputs
    residuals += data.derivatives.count(data.rows) if data.derivatives else 0
    if not parameters:
        raise ValueError("Levenberg–Marquardt has nothing to train: all layers are frozen")
    side = min(parameters, residuals)
    if side > _MOST_UNKNOWNS or (side + _BLOCK_ROWS) * parameters > _MOST_CELLS:
        raise ValueError(
            f"{parameters:,} parameters with {residuals:,} residuals are too many for "
            f"Levenberg–Marquardt, which solves a dense system of the fewer, up to "
            f"{_MOST_UNKNOWNS:,}. Use L-BFGS or Adam, a smaller network, or freeze layers"
        )
    if isinstance(X, SparseRows) and X.shape[0] * X.shape[1] > _MOST_CELLS:
        raise ValueError(
            f"Levenberg–Marquardt would make X dense, which is too much for shape {X.shape}. Use "
            "L-BFGS or Adam"
        )
