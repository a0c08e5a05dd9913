"""Each library predicting with a workload's starting weights, from and to NumPy arrays."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import torch
from trainers import jax_predict, sklearn_can_run, sklearn_model, torch_model
from workload import Array, Workload

from fastmlp._io.onnx import export
from fastmlp._network import engine_of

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


def with_onnxruntime(work: Workload) -> Predictor:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        export(engine_of(work.network()), Path(folder, "net.onnx"), checks_inputs=False)
        session = onnxruntime.InferenceSession(Path(folder, "net.onnx"), options)
    return lambda X: session.run(None, {"X": X})[0]


def with_torch(work: Workload) -> Predictor:
    model = torch_model(work).requires_grad_(False).eval()
    if work.classifies:
        model.append(torch.nn.Softmax(1))
    return lambda X: model(torch.from_numpy(X)).numpy()


def with_jax(work: Workload) -> Predictor:
    predict, parameters = jax.jit(partial(jax_predict, work)), jax.device_put(work.start)
    return lambda X: np.asarray(predict(parameters, X))


def all_predictors(work: Workload) -> dict[str, Predictor]:
    predictors: dict[str, Predictor] = {"fastmlp": work.network().predict}
    if work.dtype == "float32":  # it lacks several float64 kernels
        predictors["ONNX Runtime"] = with_onnxruntime(work)
    if work.activation in NUMPY_ACTIVATIONS:
        predictors["NumPy"] = with_numpy(work)
    predictors |= {"JAX": with_jax(work), "PyTorch": with_torch(work)}
    if sklearn_can_run(work):
        model = sklearn_model(work)
        predictors["scikit-learn"] = model.predict_proba if work.classifies else model.predict
    return predictors
