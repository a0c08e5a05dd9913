"""An explanation, and its two pictures."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmlp._base.arguments import integer
from fastmlp._base.plotting import subplots
from fastmlp._base.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RISE, _FALL, _NEUTRAL = "#c8443c", "#3b6fb6", "#8a8a8a"


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Each column's part in each prediction: `base + values.sum(axis=1)` is `prediction`.

    Attributes
    ----------
    values : ndarray of shape (rows, columns) or (rows, columns, outputs)
        The parts, in the units of the prediction. The last axis is that of classes or targets.
    base : float or ndarray of shape (outputs,)
        The mean prediction for the background rows.
    prediction : ndarray of shape (rows,) or (rows, outputs)
        What `predict` or, for a classifier, `predict_proba` gives.
    columns : list of str
        The names of the columns, in the order of the fit.
    outputs : list
        The classes, or the numbers of the targets. It is empty for one target.
    """

    values: Floats
    base: Any
    prediction: Floats
    columns: list[str]
    outputs: list[Any]
    _is_probability: bool
    _levels: Floats  # (rows, columns): a number's place among those fitted, from 0 to 1, or NaN
    _cells: list[list[str]]  # for each column, each row's as text

    def __repr__(self) -> str:
        sizes = abs(self._of(None)[0]).sum(axis=0)
        largest = ", ".join(self.columns[i] for i in np.argsort(-sizes, kind="stable")[:3])
        return f"<Explanation of {len(self.values):,} × {len(self.columns):,}, led by {largest}>"

    def plot(
        self,
        row: int | None = None,
        *,
        output: Any = None,
        max_columns: int = 12,
        axes: "Axes | None" = None,
    ) -> "Axes":
        """Draw how one prediction comes about, or each column's parts over all rows.

        Parameters
        ----------
        row : int, optional
            The row to draw as steps from the base to its prediction. By default, the only row,
            or else all rows as dots that are coloured by the size of their cell.
        output : optional
            One of `outputs`. By default, the row's most probable class, or the last class.
        max_columns : int, default=12
            How many columns are shown. The smaller ones are summed into one line.
        axes : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        rows = len(self.values)
        if row is not None or rows == 1:
            row = integer("row", row or 0, -rows, rows - 1) % rows
            if output is None and self._is_probability:
                output = self.outputs[int(self.prediction[row].argmax())]
        values, base, quantity = self._of(output)
        shown = values if row is None else values[row : row + 1]
        order = np.argsort(-abs(shown).sum(axis=0), kind="stable")
        if len(order) > (most := integer("max_columns", max_columns, 2)):
            order = order[: most - 1]
        rest = len(self.columns) - len(order)
        parts = shown[:, order]
        if rest:
            parts = np.column_stack([parts, shown.sum(axis=1) - parts.sum(axis=1)])

        axes = axes or subplots(figsize=(7, 1.3 + 0.35 * parts.shape[1]))[1]
        labels = [_shortened(self.columns[i]) for i in order]
        if row is None:
            _draw_dots(axes, parts, self._levels[:, order])
            quantity = f"part in the {quantity}"
        else:
            _draw_steps(axes, parts[0], base)
            cells = (_shortened(self._cells[i][row]) for i in order)
            labels = [f"{label} = {cell}" for label, cell in zip(labels, cells, strict=True)]
        labels += [f"{rest:,} other columns"] * bool(rest)
        # Names are the user's text, in which a dollar sign does not begin a formula.
        axes.set_yticks(range(len(labels)), labels, parse_math=False)
        axes.set_xlabel(quantity, parse_math=False)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        axes.spines[["left", "right", "top"]].set_visible(False)
        return axes

    def _of(self, output: Any) -> tuple[Floats, float, str]:
        """One output's parts, its base and its name."""
        if not self.outputs and output is None:
            return self.values, float(self.base), "prediction"
        if output is not None and output not in self.outputs:
            raise ValueError(f"output must be one of {self.outputs!r:.200}, got {output!r}")
        default = -1 if self._is_probability else 0
        i = default if output is None else self.outputs.index(output)
        name = "probability of" if self._is_probability else "prediction of target"
        return self.values[..., i], float(self.base[i]), f"{name} {self.outputs[i]}"


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 28 else text[:27] + "…"


def _figure(value: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e12 else f"{value:{sign}.3g}"


def _draw_steps(axes: Axes, parts: Floats, base: float) -> None:
    """The largest part is at the top, and is added last."""
    ends = base + np.cumsum(parts[::-1])[::-1]
    starts, lines = ends - parts, np.arange(len(parts))
    axes.barh(lines, parts, 0.7, starts, color=np.where(parts > 0, _RISE, _FALL))
    for line, part, right in zip(lines, parts, np.maximum(starts, ends), strict=True):
        offset: dict[str, Any] = {"xytext": (4, 0), "textcoords": "offset points"}
        axes.annotate(_figure(part, "+"), (right, line), va="center", size=9, **offset)
    axes.axvline(base, color=_NEUTRAL, linestyle=":", linewidth=1, zorder=0)
    result = float(ends[0])
    axes.axvline(result, color="black", linewidth=1, zorder=0)
    axes.set_title(f"from the base, {_figure(base)} (dotted), to {_figure(result)}", size=11)
    axes.use_sticky_edges = False
    axes.margins(x=0.15)


def _draw_dots(axes: Axes, parts: Floats, levels: Floats) -> None:
    from matplotlib import colormaps

    random, colours = np.random.default_rng(0), colormaps["coolwarm"].with_extremes(bad=_NEUTRAL)
    edges = np.histogram_bin_edges(parts, 80)
    for line, values in enumerate(parts.T):
        # A line is as thick as its dots are dense.
        bins = np.digitize(values, edges)
        counts = np.bincount(bins)
        heights = line + random.uniform(-0.38, 0.38, len(values)) * counts[bins] / counts.max()
        level = levels[:, line] if line < levels.shape[1] else np.full(len(values), np.nan)
        dots = axes.scatter(
            values, heights, 9, level, cmap=colours, vmin=0, vmax=1, lw=0, plotnonfinite=True
        )
    axes.axvline(0, color=_NEUTRAL, linewidth=1, zorder=0)
    if not np.isnan(levels).all():
        key = axes.figure.colorbar(dots, ax=axes, ticks=[0, 1], aspect=40)
        key.set_ticklabels(["low", "high"])
        key.set_label("the cell (grey: missing, or no number)", labelpad=-12, size=9)
