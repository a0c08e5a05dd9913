"""Each library predicting with a workload's starting weights, from and to NumPy arrays."""

import logging
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization
from trainers import jax_predict, sklearn_can_run, sklearn_model, torch_model
from workload import Array, Workload

from fastmlp._io.onnx.writer import write_onnx

logging.disable(logging.WARNING)  # the quantiser advises steps that these graphs do not need

Predictor = Callable[[Array], Array]

NUMPY_ACTIVATIONS: dict[str, Predictor] = {
    "relu": lambda z: np.maximum(z, 0, out=z),
    "tanh": lambda z: np.tanh(z, out=z),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "silu": lambda z: z / (1 + np.exp(-z)),
}


def with_numpy(work: Workload) -> Predictor:
    activate, (*hidden, (last_weight, last_bias)) = NUMPY_ACTIVATIONS[work.activation], work.start
    classifies = work.classifies

    def predict(X: Array) -> Array:
        for weight, bias in hidden:
            X = np.dot(X, weight)
            X += bias
            X = activate(X)
        X = np.dot(X, last_weight)
        X += last_bias
        if classifies:
            X -= X.max(axis=1, keepdims=True)
            np.exp(X, out=X)
            X /= X.sum(axis=1, keepdims=True)
        return X

    return predict


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, X: Array) -> None:
        self._batches = iter([{"X": X}])

    def get_next(self) -> dict[str, Array] | None:
        return next(self._batches, None)


def onnx_model(work: Workload, calibration: Array | None = None, form: str = "QDQ") -> bytes:
    """With `calibration`, in static int8 with a scale for each unit."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.onnx")
        model = work.network()._for_export()
        unguarded = model.outputs["Y"].arguments[0]  # so that a runtime is timed at its best
        write_onnx(replace(model, outputs={"Y": unguarded}), path)
        if calibration is not None:
            quantization.quantize_static(
                path,
                path := Path(folder, "int8.onnx"),
                _Calibration(calibration),
                quantization.QuantFormat[form],
                op_types_to_quantize=["Gemm", "Relu"],
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
            )
        return path.read_bytes()


def with_onnxruntime(model: bytes) -> Predictor:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options)
    return lambda X: session.run(None, {"X": X})[0]


def with_openvino(work: Workload, model: bytes, precision: str) -> Predictor:
    import openvino  # the extra lacks it, since it would bring a telemetry package

    core = openvino.Core()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.onnx").write_bytes(model)
        graph = core.read_model(Path(folder, "net.onnx"))
    graph.reshape([work.batch, work.sizes[0]])
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": len(os.sched_getaffinity(0)),
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that all contenders run on
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda X: request.infer(X, share_inputs=True, share_outputs=True)[0]


def with_torch(work: Workload) -> Predictor:
    model = torch_model(work).requires_grad_(False).eval()
    if work.classifies:
        model.append(torch.nn.Softmax(1))
    if work.precision == "bfloat16":
        model.bfloat16()
        return lambda X: model(torch.from_numpy(X).bfloat16()).float().numpy()
    return lambda X: model(torch.from_numpy(X)).numpy()


def with_jax(work: Workload) -> Predictor:
    parameters = [(jnp.asarray(w, work.precision), jnp.asarray(b)) for w, b in work.start]
    predict = jax.jit(partial(jax_predict, work))
    return lambda X: np.asarray(predict(parameters, X))


def precision_peers(work: Workload, calibration: Array) -> dict[str, Predictor]:
    """More peers for a float32 workload, by library and precision."""
    halved, quantised = replace(work, precision="bfloat16"), onnx_model(work, calibration)
    return {
        "OpenVINO float32": with_openvino(work, onnx_model(work), "f32"),
        "OpenVINO bfloat16": with_openvino(work, onnx_model(work), "bf16"),
        "JAX bfloat16": with_jax(halved),
        "PyTorch bfloat16": with_torch(halved),
        "ONNX Runtime QDQ int8": with_onnxruntime(quantised),
        "ONNX Runtime int8": with_onnxruntime(onnx_model(work, calibration, "QOperator")),
        "OpenVINO int8": with_openvino(work, quantised, "f32"),
    }


def all_predictors(work: Workload) -> dict[str, Predictor]:
    predictors: dict[str, Predictor] = {"fastmlp": work.network().predict}
    if work.dtype == "float32":  # it lacks several float64 kernels
        predictors["ONNX Runtime"] = with_onnxruntime(onnx_model(work))
    if work.activation in NUMPY_ACTIVATIONS:
        predictors["NumPy"] = with_numpy(work)
    predictors |= {"JAX": with_jax(work), "PyTorch": with_torch(work)}
    if sklearn_can_run(work):
        model = sklearn_model(work)
        predictors["scikit-learn"] = model.predict_proba if work.classifies else model.predict
    return predictors
