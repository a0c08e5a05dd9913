"""A picture of a network's layers and weights."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fastmlp._base.plotting import subplots
from fastmlp._engine.engine import Engine
from fastmlp._layers import Dense, Embedding, Residual

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_UNITS_DRAWN = 10


def plot_network(engine: Engine, axes: "Axes | None") -> "Axes":
    """A column of units for each layer that sets a width. The other layers are named below it."""
    widths, labels = [engine.architecture.inputs], [["input"]]
    weights: list[np.ndarray | None] = []
    column_after: dict[int, int] = {}
    skips = []
    for node in engine.architecture.nodes:
        column_after.setdefault(node.spec_index, len(widths) - 1)
        if isinstance(node.layer, Dense | Embedding):
            widths.append(node.outputs)
            labels.append([node.activation if isinstance(node.layer, Dense) else "Embedding"])
            weights.append(engine.tensors.get(node.key("weight")))
        elif isinstance(node.layer, Residual):
            start = min(column for index, column in column_after.items() if index > node.spec_index)
            skips.append((start, len(widths) - 1))
        else:
            labels[-1].append(node.layer.title())

    axes = axes or subplots(figsize=(1.5 * len(widths) + 1, 4.5))[1]
    from matplotlib.collections import LineCollection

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
