"""A copy of the MLP in an ONNX file."""

import json
import math
import os

import numpy as np

from fastmlp._base.extras import needs_extra
from fastmlp._base.types import Floats
from fastmlp._engine.engine import Engine
from fastmlp._io.atomic import PathLike
from fastmlp._io.importing.copies import Source, checked_copy
from fastmlp._io.importing.stacks import as_stack
from fastmlp._io.importing.steps import TRACED_ROWS

with needs_extra("onnx", "from_onnx"):
    import onnx
    import onnx.inliner
    from google.protobuf.message import DecodeError

from fastmlp._io.onnx.nodes import FEATURE_NAMES
from fastmlp._io.onnx.tracer import Tracer

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)
_MOST_SAMPLE_CELLS = 2**28


def engine_from_onnx(path: PathLike, output: str | None, device: str) -> Engine:
    proto = _load(path)
    name, shape, dtype = _input(proto.graph)
    result = _result(proto.graph)
    sample = np.zeros((shape[0] or TRACED_ROWS, *shape[1:]), dtype)
    tracer = Tracer(proto, name, result, sample)
    stack = as_stack(tracer.trace())

    def run(X: Floats) -> Floats:
        """In batches of the sample's size, which the file may insist on."""
        batches = np.resize(X, (math.ceil(len(X) / len(sample)), *sample.shape)).astype(dtype)
        Y = np.concatenate([tracer.run(x).reshape(len(x), -1) for x in batches])
        return Y[: len(X)]

    wide = np.promote_types(dtype, np.float32)
    source = Source(run, sample[0].size, wide, float(np.finfo(dtype).eps))
    engine = checked_copy(source, stack, device, output)
    for entry in proto.metadata_props:
        if entry.key == FEATURE_NAMES and len(names := json.loads(entry.value)) == source.inputs:
            engine.record.input_names = tuple(map(str, names))
    return engine


def _load(path: PathLike) -> onnx.ModelProto:
    try:
        proto = onnx.load(os.fspath(path), "protobuf")
        if not proto.graph.node:
            raise DecodeError("it has no graph")
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise ValueError(f"cannot read {path} as an ONNX model: {error}") from error
    return onnx.inliner.inline_local_functions(proto) if proto.functions else proto


def _input(graph: onnx.GraphProto) -> tuple[str, list[int], np.dtype]:
    """Its name, its shape with 0 for any number of rows, and its type."""
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [declared for declared in graph.input if declared.name not in constants]
    if len(inputs) != 1:
        names = [declared.name for declared in inputs]
        raise ValueError(f"the model must have one input, got {names!r:.200}")
    name, tensor = inputs[0].name, inputs[0].type.tensor_type
    shape = [max(side.dim_value, 0) for side in tensor.shape.dim]
    if tensor.elem_type not in _FLOATS or len(shape) < 2 or not all(shape[1:]):
        raise ValueError(
            f"the input {name!r} must be rows of floats with a fixed width, got "
            f"{onnx.helper.printable_type(inputs[0].type)} of shape {[s or None for s in shape]}"
        )
    if (shape[0] or TRACED_ROWS) * math.prod(shape[1:]) > _MOST_SAMPLE_CELLS:
        raise ValueError(f"the input {name!r} is too large, with the shape {shape}")
    return name, shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)


def _result(graph: onnx.GraphProto) -> str:
    """The output or, of a classifier's, the probabilities before they become dictionaries."""
    zipped = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
    results = [
        zipped.get(declared.name, declared.name)
        for declared in graph.output
        if declared.name in zipped
        or (declared.type.tensor_type.elem_type in _FLOATS and declared.name != "label")
    ]
    if len(results) != 1:
        raise ValueError(f"the model must have one output of floats, got {results!r:.200}")
    return str(results[0])
