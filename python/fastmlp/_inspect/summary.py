"""A network as a table of text."""

import html
from collections.abc import Sequence

from fastmlp._engine.architecture import Node
from fastmlp._engine.engine import Engine


class Summary(str):
    """Text that shows as itself at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """The lines of a table. `sides` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def _row(node: Node) -> tuple[str, ...]:
    shapes = ", ".join(
        f"{name} {'×'.join(map(str, tensor.shape))}"
        for name, tensor in node.tensors.items()
        if tensor.role == "learned"
    )
    name = "  " * node.path.count(".") + node.layer.title() + " [frozen]" * node.is_frozen
    return node.path, name, shapes, str(node.outputs), f"{node.n_parameters:,}"


def summarise(engine: Engine) -> Summary:
    architecture = engine.architecture
    nodes = sorted(architecture.nodes, key=lambda node: [int(i) for i in node.path.split(".")])
    rows = [
        ("#", "Layer", "Shapes", "Outputs", "Parameters"),
        ("", "Input", "", str(architecture.inputs), ""),
        *map(_row, nodes),
    ]
    lines = aligned(rows, "<<<>>")
    dense = architecture.dense
    weights = sum(node.inputs * node.outputs for node in dense)
    biases = sum(node.outputs for node in dense)
    others = architecture.n_parameters - weights - biases
    counts = f"{weights:,} weights, {biases:,} biases" + (f", {others:,} others" if others else "")
    total = f"{len(dense)}-layer network, {architecture.n_parameters:,} parameters ({counts})"
    return Summary("\n".join([*lines, f"{total}, {engine.precision} on {engine.device}"]))
