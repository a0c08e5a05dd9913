"""Pictures, with matplotlib."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fastmlp._base.extras import needs_extra
from fastmlp._inspect.summary import title
from fastmlp._layers import Dense, Embedding, Residual

with needs_extra("plot", "plotting"):
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

if TYPE_CHECKING:
    from fastmlp._engine.engine import Model
    from fastmlp._history import History
    from fastmlp._inspect.diagnosis import Diagnosis

_MOST_UNITS_DRAWN = 10


def plot_history(history: "History", axes: Axes | None) -> Axes:
    axes = axes or plt.subplots(layout="constrained")[1]
    for label, values in [("training", history.loss), ("validation", history.val_loss)]:
        if values:
            axes.plot(
                range(1, len(values) + 1), values, marker="." * (len(values) < 30), label=label
            )
    if history.best_epoch is not None:
        axes.axvline(history.best_epoch + 1, color="gray", linestyle=":", label="kept")
    losses = history.loss + history.val_loss
    if losses and 0 < 20 * min(losses) < max(losses):
        axes.set_yscale("log")
    axes.set(xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if losses:
        axes.legend(frameon=False)
    return axes


def plot_diagnosis(diagnosis: "Diagnosis") -> Figure:
    layers = diagnosis.layers
    figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
    x, gradients = np.arange(len(layers)), [h.gradient for h in layers]
    top.plot(x, gradients, marker="o")
    top.set(ylabel="gradient (root mean square)", yscale="log" if max(gradients) > 0 else "linear")
    top.set_title(
        ", ".join(f.kind.replace("_", " ") for f in diagnosis.findings) or "nothing found"
    )
    bottom.bar(x - 0.2, [h.dead for h in layers], 0.4, label="dead")
    bottom.bar(x + 0.2, [h.saturated for h in layers], 0.4, label="saturated")
    bottom.set(xlabel="layer", ylabel="share of units", ylim=(0, 1))
    bottom.set_xticks(x, [h.layer for h in layers])
    bottom.yaxis.set_major_formatter(PercentFormatter(1))
    bottom.legend(frameon=False)
    return figure


def plot_network(model: "Model", axes: Axes | None) -> Axes:
    """A column of units for each layer that sets a width. The other layers are named below it."""
    widths, labels = [model.architecture.inputs], [["input"]]
    weights: list[np.ndarray | None] = []
    column_after: dict[int, int] = {}
    skips = []
    for node in model.architecture.nodes:
        column_after.setdefault(node.spec_index, len(widths) - 1)
        if isinstance(node.layer, Dense | Embedding):
            widths.append(node.outputs)
            labels.append([node.activation if isinstance(node.layer, Dense) else "Embedding"])
            weights.append(model.tensors.get(node.key("weight")))
        elif isinstance(node.layer, Residual):
            start = min(column for index, column in column_after.items() if index > node.spec_index)
            skips.append((start, len(widths) - 1))
        else:
            labels[-1].append(title(node))

    axes = axes or plt.subplots(figsize=(1.5 * len(widths) + 1, 4.5), layout="constrained")[1]
    counts = [min(width, _MOST_UNITS_DRAWN) for width in widths]
    heights = [(count - 1) / 2 - np.arange(count) for count in counts]
    top = max(counts) / 2
    for x, ((left, right), weight) in enumerate(zip(pairwise(heights), weights, strict=True)):
        shown = (
            np.zeros((len(left), len(right)))
            if weight is None
            else weight[: len(left), : len(right)]
        )
        cells = shown.ravel() / (abs(shown).max() or 1)
        lines = [[(x, a), (x + 1, b)] for a in left for b in right]
        colours = ["tab:blue" if w > 0 else "tab:red" if w < 0 else "gray" for w in cells]
        axes.add_collection(
            LineCollection(lines, colors=colours, linewidths=0.2 + 1.3 * abs(cells), alpha=0.5)
        )
    for x, (ys, width, label) in enumerate(zip(heights, widths, labels, strict=True)):
        axes.scatter(np.full(len(ys), x), ys, 200, "white", edgecolors="black", zorder=2)
        if width > len(ys):
            axes.text(x, ys[-1] - 0.5, "⋮", ha="center", va="top")
        axes.text(x, -top - 0.9, "\n".join([f"{width:,}", *label]), ha="center", va="top", size=9)
    for start, end in skips:
        arrow = {"arrowstyle": "->", "connectionstyle": f"arc3,rad={-0.3 / max(end - start, 1)}"}
        axes.annotate("", (end, top), (start, top), arrowprops=arrow)
    axes.set(
        xlim=(-0.5, len(widths) - 0.5), ylim=(-top - 1.5 - 0.5 * max(map(len, labels)), top + 1)
    )
    axes.set_axis_off()
    return axes
