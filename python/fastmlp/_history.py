"""The record of a fit."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass
class History:
    """One value per epoch in each list. A list that does not apply is empty.

    `loss` is the mean over the epoch's batches as they were trained on, with dropout and penalty.
    `val_loss` and `val_metric` are measured after the epoch, with neither.
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_metric: list[float] = field(default_factory=list)
    best_epoch: int | None = None  # the index of the epoch whose weights early stopping kept
    stop_reason: str | None = None  # why the fit ended early, if it did

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draws the losses against the epoch."""
        from fastmlp._inspect.plots import plot_history

        return plot_history(self, axes)
