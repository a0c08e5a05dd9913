"""The record of a fit."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fastmlp._base.plotting import subplots

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_METRIC_COLOUR = "tab:green"
_ABOVE_THE_PLOT: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}


@dataclass(repr=False)
class History:
    """The record of one call of `Network.fit`. A list that does not apply is empty.

    Attributes
    ----------
    loss : list of float
        For each epoch, the mean over its batches as they were trained on, with dropout and penalty.
    val_loss, val_metric : list of float
        For each epoch, the validation loss and early stopping's metric after it, with neither.
    best_epoch : int or None
        The index of the epoch whose weights early stopping kept, if it is among these.
    stop_reason : str or None
        Why the fit ended before its last epoch, or None if all epochs ran.

        - "early_stopping", "callback": that ended it.
        - "converged": L-BFGS or Levenberg–Marquardt has come to rest.
        - "stalled": either has come to rest no better than a constant, or short of a close fit on
          unscaled data. A `RuntimeWarning` says which.
        - "max_evaluations": L-BFGS has used up its evaluations.
        - "line_search_failed": under L-BFGS, a Python loss's gradient is not that of its value. It
          comes with a `RuntimeWarning`.
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_metric: list[float] = field(default_factory=list)
    best_epoch: int | None = None
    stop_reason: str | None = None

    def __repr__(self) -> str:
        curves = {"loss": self.loss, "val_loss": self.val_loss, "val_metric": self.val_metric}
        parts = [f"{len(self.loss):,} epoch{'s' * (len(self.loss) != 1)}"]
        parts += [f"{name} {c[0]:.3g} to {c[-1]:.3g}" for name, c in curves.items() if c]
        if self.best_epoch is not None:
            parts.append(f"best_epoch {self.best_epoch}")
        return f"<History of {', '.join(filter(None, [*parts, self.stop_reason]))}>"

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the losses against the epoch, and mark the one whose weights were kept.

        Early stopping's metric, if it had one, gets a scale of its own on the right.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            Those of the losses.
        """
        axes = axes or subplots()[1]
        lines = []
        for label, values in [("training", self.loss), ("validation", self.val_loss)]:
            if values:
                lines.append(_draw_curve(axes, values, label=label))
        losses = self.loss + self.val_loss
        if losses and 0 < 20 * min(losses) < max(losses):
            axes.set_yscale("log")
        axes.set(xlabel="epoch", ylabel="loss")
        axes.locator_params(axis="x", integer=True)

        if self.val_metric:
            right, label = axes.twinx(), "validation metric"
            lines.append(_draw_curve(right, self.val_metric, label=label, color=_METRIC_COLOUR))
            right.set_ylabel(label, color=_METRIC_COLOUR)
            right.tick_params(axis="y", which="both", labelcolor=_METRIC_COLOUR)
        if self.best_epoch is not None:
            kept = axes.axvline(self.best_epoch + 1, color="gray", linestyle=":", label="kept")
            lines.append(kept)
        if self.val_metric:  # matplotlib would avoid the curves of only one of the two axes
            axes.legend(handles=lines, frameon=False, **_ABOVE_THE_PLOT)
        elif lines:
            axes.legend(frameon=False)
        return axes


def _draw_curve(axes: Axes, values: list[float], **style: Any) -> Line2D:
    marker = "." * (len(values) < 30)
    return axes.plot(range(1, len(values) + 1), values, marker=marker, **style)[0]
