"""Runs an ONNX model, in order to check a copy against it."""

from importlib.util import find_spec
from typing import Any

import onnx

HAS_RUNTIME = find_spec("onnxruntime") is not None


def session(proto: onnx.ModelProto) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(
        proto.SerializeToString(), options, ["CPUExecutionProvider"]
    )
