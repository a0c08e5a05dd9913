"""Records what an ONNX graph does to some rows, by running it node by node."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from fastmlp._base.types import Floats, Numbers
from fastmlp._engine.parts import Part
from fastmlp._io.importing.copies import dense
from fastmlp._io.importing.steps import (
    MIXES_ROWS,
    NEEDS_FLAT_ROWS,
    NO_SUCH_LAYER,
    VARYING_WEIGHTS,
    Refused,
    Step,
    Trace,
)
from fastmlp._io.onnx.translation import GUARD
from fastmlp._layers import BatchNorm, Dropout, LayerNorm

# With floats for a result, these keep the cells and their order.
_RESHAPING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast", "CastLike")
_LAYERS = ("Gemm", "MatMul", "LayerNormalization", "BatchNormalization", "Dropout")
_OF_SHAPES = ("Shape", "Size")


class Erfc(OpRun):
    """ONNX has no such operator, but Keras writes one for GELU under TensorFlow."""

    def _run(self, x: Numbers) -> tuple[Numbers]:
        return (np.vectorize(math.erfc, [x.dtype])(x),)


class Tracer:
    def __init__(self, proto: onnx.ModelProto, name: str, output: str, x: Numbers) -> None:
        self._proto, self._input, self._output, self._rows = proto, name, output, len(x)
        self._evaluators: list[Any] = []
        self._opsets = {opset.domain: opset.version for opset in proto.opset_import}
        self._steps = [Step("the input", (), x[0].size)]
        self._known = {name: self._steps[0]}
        self._values = {t.name: onnx.numpy_helper.to_array(t) for t in proto.graph.initializer}
        self._values[name] = x

    def trace(self) -> Trace:
        output = self._output
        for node in self._needed_for(output):
            place = f"the {node.op_type} node {node.name or node.output[0]!r}"
            try:
                self._add(node, place)
            except Exception as error:  # the evaluator has no error class of its own
                raise ValueError(f"cannot carry over {place}: {error!s:.300}") from error
        if output not in self._known:
            raise ValueError(f"the output {output!r} does not depend on the input")
        return Trace(self._rows, self._steps, self._known[output])

    def run(self, x: Numbers) -> Numbers:
        """After `trace`: the output for other rows, as ONNX's reference implementation has it."""
        values = self._values | {self._input: x}
        for evaluator in self._evaluators:
            results = evaluator.run(
                None, {key: values[key] for key in evaluator.input_names if key}
            )
            values |= zip(evaluator.output_names, results, strict=False)
        return values[self._output]

    def _needed_for(self, output: str) -> list[onnx.NodeProto]:
        """In order. The checks that our own files make are left out, since `predict` has them."""
        nodes, needed = [], {output}
        for node in reversed(self._proto.graph.node):
            if needed.intersection(node.output):
                if node.op_type == "Where" and GUARD in node.name:
                    node = onnx.helper.make_node("Identity", node.input[2:], node.output)
                nodes.append(node)
                needed.update(filter(None, node.input))
        return nodes[::-1]

    def _add(self, node: onnx.NodeProto, place: str) -> None:
        if any(attribute.type == onnx.AttributeProto.GRAPH for attribute in node.attribute):
            raise Refused(NO_SUCH_LAYER)
        evaluator: Any = ReferenceEvaluator(node, self._opsets, new_ops=[Erfc])
        self._evaluators.append(evaluator)
        given = {name: self._values[name] for name in node.input if name}
        with np.errstate(all="ignore"):
            results = evaluator.run(None, given)
        self._values |= zip(node.output, results, strict=False)
        traced = [name for name in node.input if name in self._known]
        is_reshaping = node.op_type in _RESHAPING
        if (
            not traced
            or node.op_type in _OF_SHAPES
            or (is_reshaping and traced[0] != node.input[0])
        ):
            return
        inputs = [self._known[name] for name in traced]
        for i, (name, y) in enumerate(zip(node.output, results, strict=False)):
            step = Step(place, inputs, y.size // self._rows)
            if is_reshaping and y.dtype.kind == "f":
                self._known[name] = inputs[0]
                continue
            if y.shape[:1] != (self._rows,):
                step.refusal = MIXES_ROWS
            elif node.op_type in _LAYERS:
                step.part = self._part(node, inputs, y.size // self._rows) if i == 0 else None
            else:
                step.compute = _replay(evaluator, given, traced, i)
                step.constants = [cells for key, cells in given.items() if key not in traced]
                is_alike = [x.width for x in inputs] == [step.width] * len(node.input)
                step.is_sum = node.op_type in ("Add", "Sum") and is_alike and len(inputs) == 2
                if node.op_type == "Gather" and traced == node.input[1:]:
                    table = given[node.input[0]]
                    step.table = table.reshape(len(table), -1)
            self._steps.append(step)
            self._known[name] = step

    def _part(self, node: onnx.NodeProto, inputs: Sequence[Step], width: int) -> Part:
        settings = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        x = self._values[node.input[0]]
        tensors = [self._values.get(name) for name in [*node.input[1:], "", ""]]
        if len(inputs) > 1 or node.input[0] not in self._known:
            raise Refused(VARYING_WEIGHTS)
        if settings.get("training_mode") or (node.op_type == "Dropout" and tensors[1]):
            raise Refused("it acts as in training")
        if node.op_type == "Dropout":
            rate = settings.get("ratio", 0.5) if tensors[0] is None else tensors[0]
            return Part(Dropout(_as_written(rate)), {})
        if x.shape[-1] != inputs[0].width or settings.get("transA"):
            raise Refused(NEEDS_FLAT_ROWS)
        first, second, *statistics = (t if t is None else t.astype(np.float64) for t in tensors)
        assert first is not None
        if node.op_type in ("Gemm", "MatMul"):
            weight = settings.get("alpha", 1) * (first.T if settings.get("transB") else first)
            bias = second if second is None else settings.get("beta", 1) * _row(second, width)
            return dense(weight.reshape(len(weight), -1), bias)
        own = {"scale": _row(first, width), "shift": _row(0 if second is None else second, width)}
        epsilon = _as_written(settings.get("epsilon", 1e-5))
        if node.op_type == "LayerNormalization":
            return Part(LayerNorm(epsilon), own)
        own |= {"mean": _row(statistics[0], width), "variance": _row(statistics[1], width)}
        return Part(BatchNorm(epsilon, round(1 - settings.get("momentum", 0.9), 6)), own)


def _row(cells: Any, width: int) -> Floats:
    return np.broadcast_to(np.ravel(cells).astype(np.float64), width)


def _as_written(setting: Any) -> float:
    """0.1, and not the float32 nearest to it."""
    return float(str(np.float32(setting)))


def _replay(
    evaluator: Any, given: dict[str, Numbers], traced: list[str], position: int
) -> Callable[..., Floats]:
    """The same node on other rows. `position` picks one of its results."""

    def compute(*inputs: Floats) -> Any:
        feeds = {k: v.astype(np.float64) if v.dtype.kind == "f" else v for k, v in given.items()}
        for name, cells in zip(traced, inputs, strict=True):
            feeds[name] = cells.reshape(feeds[name].shape).astype(feeds[name].dtype)
        return evaluator.run(None, feeds)[position]

    return compute
