"""A picture of a network's layers and weights."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmlp._base.plotting import subplots
from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture, Node
from fastmlp._engine.engine import Engine
from fastmlp._layers import ColumnCurves, Dense, Embedding, Residual

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_UNITS_DRAWN = 10
_BOX_WIDTH = 0.2  # where the step to a column of units is 1
_STEP_TO_BOX = 0.4
_SKIP_RISE = 0.45  # where the step between two units is 1
_WEIGHTS = ("positive weight", "negative weight", "zero weight")
_LOOKED_UP, _PASSED, _SKIP = "replaced by a learned vector", "passed on", "skip connection"
_STYLES: dict[str, dict[str, Any]] = {
    _WEIGHTS[0]: {"color": "tab:blue", "alpha": 0.6},
    _WEIGHTS[1]: {"color": "tab:red", "alpha": 0.6},
    _WEIGHTS[2]: {"color": "gray", "linestyle": ":"},
    _LOOKED_UP: {"color": "tab:green", "linestyle": "--"},
    _PASSED: {"color": "silver"},
    _SKIP: {"color": "black"},
}


class _Stage(NamedTuple):
    """The input or a layer: a column of units if it sets a width, and otherwise a box."""

    node: Node | None
    x: float
    width: int
    is_box: bool

    @property
    def heights(self) -> Floats:
        count = min(self.width, _MOST_UNITS_DRAWN)
        return (count - 1) / 2 - np.arange(count, dtype=float)

    def point(self, unit: int, side: int) -> tuple[float, float]:
        """Where a line meets a unit, on side -1 or 1. Those not drawn are at the ellipsis."""
        heights = self.heights
        y = heights[unit] if unit < len(heights) else heights[-1] - 0.8
        return self.x + side * self.is_box * _BOX_WIDTH / 2, float(y)


class _Line(NamedTuple):
    meaning: str
    points: list[tuple[float, float]]
    thickness: float = 1.0


def plot_network(engine: Engine, axes: Axes | None) -> Axes:
    stages = _stages(engine.architecture)
    skips = list(_skips(stages))
    lines = [line for pair in pairwise(stages) for line in _connections(engine, *pair)]
    axes = axes or subplots(figsize=(max(1.5 * stages[-1].x + 1, 5), 4.8))[1]

    reach = max(_box_reach(stage) for stage in stages)
    for stage in stages:
        if stage.is_box:
            _draw_box(axes, stage)
        else:
            _draw_units(axes, stage, label_at=-reach - 0.7)
    _draw_lines(axes, lines + skips)
    for skip in skips:
        x, y = skip.points[-1]
        axes.scatter(x, y + 0.12, 30, "black", marker="v", linewidths=0)
    top = max([reach, *(skip.points[1][1] for skip in skips)])
    axes.set(xlim=(-0.4, stages[-1].x + 0.4), ylim=(-reach * 1.2 - 1.2, top + 0.2))
    axes.set_axis_off()
    return axes


def _stages(architecture: Architecture) -> list[_Stage]:
    """In the order of computing, so a residual block's own stage is the sum at its end."""
    stages = [_Stage(None, 0.0, architecture.inputs, is_box=False)]
    for node in architecture.nodes:
        is_box = not isinstance(node.layer, Dense | Embedding | ColumnCurves)
        x = stages[-1].x + (_STEP_TO_BOX if is_box else 1)
        stages.append(_Stage(node, x, node.outputs, is_box))
    return stages


def _connections(engine: Engine, left: _Stage, right: _Stage) -> Iterator[_Line]:
    node = right.node
    assert node is not None

    def line(meaning: str, source: int, target: int, thickness: float = 1.0) -> _Line:
        return _Line(meaning, [left.point(source, 1), right.point(target, -1)], thickness)

    if isinstance(node.layer, Dense):
        shown = engine.tensors[node.key("weight")][:_MOST_UNITS_DRAWN, :_MOST_UNITS_DRAWN]
        largest = abs(shown).max() or 1
        for (source, target), weight in np.ndenumerate(shown):
            meaning = _WEIGHTS[0 if weight > 0 else 1 if weight < 0 else 2]
            yield line(meaning, source, target, 0.3 + 1.5 * float(abs(weight) / largest))
        return
    first = 0
    for source in range(len(left.heights)):
        vector = _vector_width(node, source)
        targets = range(first, first + (vector or 1))
        for target in sorted({min(target, _MOST_UNITS_DRAWN) for target in targets}):
            yield line(_LOOKED_UP if vector else _PASSED, source, target)
        first = targets.stop


def _vector_width(node: Node, column: int) -> int | None:
    """The length of the vector that the layer puts in a column's place, if it does."""
    match node.layer:
        case Embedding(categories=categories, width=width) if column in dict(categories):
            return width
        case ColumnCurves(width=width):
            return width
    return None


def _skips(stages: list[_Stage]) -> Iterator[_Line]:
    """Each leaves the stage before its block's first layer, and passes over the blocks within."""
    for index, end in enumerate(stages):
        if not (end.node and isinstance(end.node.layer, Residual)):
            continue
        inner = [s.node for s in stages if s.node and s.node.path.startswith(f"{end.node.path}.")]
        spanned = stages[index - len(inner) - 1 : index + 1]
        start = spanned[0]
        nesting = max(node.path.count(".") for node in inner) - end.node.path.count(".")
        height = max(map(_box_reach, spanned)) + _SKIP_RISE * nesting
        # On a box, one block's skip may arrive where the next one's leaves.
        leaves = start.x + start.is_box * _BOX_WIDTH / 4
        arrives = end.x - _BOX_WIDTH / 4
        foot = _box_reach(start) if start.is_box else float(start.heights[0])
        corners = [(leaves, foot), (leaves, height), (arrives, height), (arrives, _box_reach(end))]
        yield _Line(_SKIP, corners)


def _box_reach(stage: _Stage) -> float:
    """Half the height of a box there: enough for the units, and for its name."""
    return max(len(stage.heights) / 2, 2.0 if stage.is_box else 1.0)


def _draw_box(axes: Axes, stage: _Stage) -> None:
    assert stage.node is not None
    reach, layer = _box_reach(stage), stage.node.layer
    axes.bar(stage.x, 2 * reach, _BOX_WIDTH, -reach, color="whitesmoke", edgecolor="gray", zorder=2)
    is_sum = isinstance(layer, Residual)
    name, size = ("+", 14) if is_sum else (layer.title(), 9)
    axes.text(stage.x, 0, name, rotation=90, ha="center", va="center", size=size)


def _draw_units(axes: Axes, stage: _Stage, label_at: float) -> None:
    node, heights = stage.node, stage.heights
    name = "input"
    if node:
        name = node.activation if isinstance(node.layer, Dense) else node.layer.title()
    axes.text(stage.x, label_at, f"{stage.width:,}\n{name}", ha="center", va="top", size=9)
    axes.scatter(np.full(len(heights), stage.x), heights, 170, "white", edgecolors="k", zorder=3)
    if stage.width > len(heights):
        axes.text(*stage.point(len(heights), 0), "⋮", ha="center", va="center")


def _draw_lines(axes: Axes, lines: list[_Line]) -> None:
    """With a key to the kinds that occur."""
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    key = []
    for meaning, style in _STYLES.items():
        if alike := [line for line in lines if line.meaning == meaning]:
            points, widths = [line.points for line in alike], [line.thickness for line in alike]
            axes.add_collection(
                LineCollection(points, linewidths=widths, label=meaning, zorder=1, **style)
            )
            key.append(Line2D([], [], label=meaning, **style))
    has_weights = any(line.meaning in _WEIGHTS for line in lines)
    axes.legend(
        handles=key,
        title="The thicker a line, the larger its weight within the layer" if has_weights else None,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=3,
        frameon=False,
        fontsize=9,
        title_fontsize=9,
    )
