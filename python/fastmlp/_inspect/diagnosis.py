"""Measures a network's dense layers on data, and names what would hamper its training."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastmlp._base.plotting import subplots
from fastmlp._base.types import Floats, Numbers
from fastmlp._data.scales import sample, unscaled_inputs
from fastmlp._engine.architecture import Architecture, Node
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import tap_values
from fastmlp._engine.subset import Subset
from fastmlp._layers import BatchNorm, LayerNorm

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 4096
_MOST_CELLS = 2**24  # of activations that are held at once
_IS_FLAT: dict[str, Callable[[Floats], Numbers]] = {
    "relu": lambda a: a <= 0,
    "tanh": lambda a: abs(a) > 0.99,
    "sigmoid": lambda a: abs(a - 0.5) > 0.495,
}
_GRADIENT_RATIO = 1000  # between the ends of a network, beyond which one of them cannot learn


class LayerHealth(NamedTuple):
    layer: str  # its path, as in `summary()`
    activation: str
    gradient: float  # the root mean square of its weights' gradient
    dead: float  # the fraction of units that no row activates
    saturated: float  # the fraction of units that are on a flat end for nearly every row
    duplicates: int  # units that repeat another one


class Finding(NamedTuple):
    kind: str
    problem: str
    remedy: str


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `Network.diagnose` has measured and found.

    Attributes
    ----------
    layers : list of named tuples
        For each dense layer: its `layer` path, its `activation`, the root mean square of its
        weights' `gradient`, the fractions of `dead` and of `saturated` units, and its `duplicates`.
    findings : list of named tuples
        For each thing that would hamper training: its `kind`, the `problem` and a `remedy`.
        A healthy network has none.
    """

    layers: list[LayerHealth]
    findings: list[Finding]

    def __repr__(self) -> str:
        lines = [f"{'Layer':<7}{'Activation':<12}{'Gradient':>9}{'Dead':>7}{'Saturated':>11}"]
        lines += [
            f"{h.layer:<7}{h.activation:<12}{h.gradient:>9.1e}{h.dead:>7.0%}{h.saturated:>11.0%}"
            for h in self.layers
        ]
        notes = [f"- {finding.problem} {finding.remedy}" for finding in self.findings]
        return "\n".join([*lines, "", *(notes or ["Nothing found."])])

    def plot(self) -> "Figure":
        """Draw each layer's gradient, and its dead and saturated units.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure.
        """
        layers = self.layers
        figure, (top, bottom) = subplots(2, sharex=True)
        x, gradients = np.arange(len(layers)), [h.gradient for h in layers]
        top.plot(x, gradients, marker="o")
        top.set(
            ylabel="gradient (root mean square)",
            yscale="log" if max(gradients) > 0 else "linear",
            title=", ".join(f.kind.replace("_", " ") for f in self.findings) or "nothing found",
        )
        bottom.bar(x - 0.2, [h.dead for h in layers], 0.4, label="dead")
        bottom.bar(x + 0.2, [h.saturated for h in layers], 0.4, label="saturated")
        bottom.set(xlabel="layer", ylabel="fraction of units", ylim=(0, 1))
        bottom.set_xticks(x, [h.layer for h in layers])
        bottom.yaxis.set_major_formatter("{x:.0%}")
        bottom.legend(frameon=False)
        return figure


def diagnose(data: Subset) -> Diagnosis:
    engine, architecture = data.engine, data.engine.architecture
    if not architecture.dense:
        raise ValueError("diagnose needs a network with a dense layer")
    data.check()
    data = sample(data, _MOST_ROWS)

    # Batch norm's running statistics say nothing about a network that has not been trained yet.
    untrained_norm = not engine.epoch and any(
        isinstance(n.layer, BatchNorm) for n in architecture.nodes
    )
    gradients = engine.split(data.loss_and_gradient(training=untrained_norm)[1])
    with np.errstate(all="ignore"):
        layers = [
            _measure(engine, node, fractions, gradients[node.key("weight")].astype(np.float64))
            for node, fractions in zip(architecture.dense, _flat_fractions(data), strict=True)
        ]
        learning = [h for h, n in zip(layers, architecture.dense, strict=True) if not n.is_frozen]
        findings = [
            *_scale_findings(data),
            *_gradient_findings(learning),
            *_unit_findings(layers[:-1]),
            *_linearity(architecture),
        ]
    return Diagnosis(layers, findings)


def _flat_fractions(data: Subset) -> list[Floats]:
    """For each dense layer's units, the fraction of rows that put them on a flat end."""
    engine, rows = data.engine, np.arange(data.rows)
    nodes = [engine.architecture.activating(node) for node in engine.architecture.dense]
    counts = [np.zeros(node.outputs) for node in nodes]
    parts = math.ceil(len(rows) * sum(map(len, counts)) / _MOST_CELLS)
    for part in np.array_split(rows, parts):
        values = tap_values(engine, data.only(part).inputs(), [(n.a, n.outputs) for n in nodes])
        for node, count, a in zip(nodes, counts, values, strict=True):
            if node.activation in _IS_FLAT:
                count += _IS_FLAT[node.activation](a).sum(axis=0)
    return [count / len(rows) for count in counts]


def _measure(engine: Engine, node: Node, flat_fractions: Floats, gradient: Floats) -> LayerHealth:
    name = engine.architecture.activating(node).activation
    dead = name == "relu" and flat_fractions == 1
    saturated = name != "relu" and flat_fractions > 0.9
    units = np.column_stack(
        [engine.tensors[node.key("weight")].T, engine.tensors[node.key("bias")]]
    )
    distinct = len({unit.tobytes() for unit in units + 0.0})
    size = float(np.sqrt(np.mean(gradient**2)))
    return LayerHealth(
        node.path,
        name,
        size,
        float(np.mean(dead)),
        float(np.mean(saturated)),
        len(units) - distinct,
    )


def _scale_findings(data: Subset) -> Iterator[Finding]:
    if problem := unscaled_inputs(data):
        remedy = (
            "Subtract each column's mean and divide by its standard deviation, or build the "
            "network with standardize=True."
        )
        yield Finding("unscaled_inputs", problem, remedy)


def _gradient_findings(layers: list[LayerHealth]) -> Iterator[Finding]:
    if not layers:
        return
    first, last = layers[0], layers[-1]
    worst = max(layers, key=lambda h: np.nan_to_num(h.gradient, nan=np.inf))
    if not worst.gradient < 1e4 or first.gradient > max(_GRADIENT_RATIO * last.gradient, 1):
        yield Finding(
            "exploding_gradients",
            f"The gradient explodes: it reaches {worst.gradient:.1e} in layer {worst.layer}.",
            "Scale X and y to about unit size, start from the default weights, add LayerNorm, or "
            "pass clip_norm to fit.",
        )
    elif first.gradient * _GRADIENT_RATIO < last.gradient or worst.gradient < 1e-12:
        yield Finding(
            "vanishing_gradients",
            f"The gradient vanishes: it is {last.gradient:.1e} in the last layer and "
            f"{first.gradient:.1e} in layer {first.layer}, which will hardly learn.",
            "Use ReLU or SiLU with the default weights, fewer layers, or residual blocks.",
        )


def _unit_findings(hidden: list[LayerHealth]) -> Iterator[Finding]:
    def names(layers: list[LayerHealth]) -> str:
        return f"layer{'s' * (len(layers) > 1)} {', '.join(h.layer for h in layers)}"

    if dead := [h for h in hidden if h.dead > 0.6]:
        yield Finding(
            "dead_units",
            f"In {names(dead)}, up to {max(h.dead for h in dead):.0%} of the ReLUs are dead: zero "
            "for every row, so no gradient can revive them.",
            "Start again with a lower learning rate, or use leaky_relu or silu.",
        )
    if flat := [h for h in hidden if h.saturated > 0.5]:
        yield Finding(
            "saturated_units",
            f"In {names(flat)}, up to {max(h.saturated for h in flat):.0%} of the units are "
            "saturated, where their derivative is nearly zero.",
            "Scale the inputs, start from smaller weights, or use relu.",
        )
    # Weight decay takes dead units to zero, and that makes them alike without any harm.
    if alike := [h for h in hidden if h.duplicates and not 0 < h.dead < 1]:
        yield Finding(
            "identical_units",
            f"In {names(alike)}, {sum(h.duplicates for h in alike)} units have the same weights as "
            "another, so they add nothing, and they may never part.",
            "Start from random weights, as the network does by default.",
        )


def _linearity(architecture: Architecture) -> Iterator[Finding]:
    nodes, dense = architecture.nodes, architecture.dense
    between = nodes[dense[0].index : dense[-1].index]
    bends = any(n.activation != "linear" or isinstance(n.layer, LayerNorm) for n in between)
    if len(dense) > 1 and not bends:
        yield Finding(
            "all_linear",
            "All hidden layers are linear, so together they can do no more than one layer.",
            "Give them an activation such as relu.",
        )
