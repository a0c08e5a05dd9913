"""A network as a table of text."""

from fastmlp._engine.architecture import STATISTICS, Node
from fastmlp._engine.engine import Model
from fastmlp._layers import Activation, Dense, Dropout


class Summary(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def title(node: Node) -> str:
    layer, kind = node.layer, type(node.layer).__name__
    if isinstance(layer, Dense | Activation):
        return f"{kind} ({node.activation})"
    return f"{kind} ({layer.rate:g})" if isinstance(layer, Dropout) else kind


def _row(node: Node) -> tuple[str, ...]:
    shapes = ", ".join(
        f"{name} {'×'.join(map(str, shape))}"
        for name, shape in node.shapes.items()
        if name not in STATISTICS
    )
    name = "  " * node.path.count(".") + title(node)
    frozen = " [frozen]" if getattr(node.layer, "frozen", False) else ""
    return node.path, name + frozen, shapes, str(node.outputs), f"{node.n_parameters:,}"


def summarise(model: Model) -> Summary:
    architecture = model.architecture
    nodes = sorted(architecture.nodes, key=lambda node: [int(i) for i in node.path.split(".")])
    rows = [
        ("#", "Layer", "Shapes", "Outputs", "Parameters"),
        ("", "Input", "", str(architecture.inputs), ""),
        *map(_row, nodes),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>>", widths, strict=True)
        ).rstrip()
        for row in rows
    ]
    dense = architecture.dense
    weights = sum(node.inputs * node.outputs for node in dense)
    biases = sum(node.outputs for node in dense)
    others = architecture.n_parameters - weights - biases
    counts = f"{weights:,} weights, {biases:,} biases" + (f", {others:,} others" if others else "")
    total = f"{len(dense)}-layer network, {architecture.n_parameters:,} parameters ({counts})"
    return Summary("\n".join([*lines, f"{total}, {model.dtype} on {model.device}"]))
