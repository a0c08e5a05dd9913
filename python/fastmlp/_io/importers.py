"""Copies of models that were trained elsewhere. Whatever cannot be carried over is an error."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import predict
from fastmlp._layers import Activation, BatchNorm, Dense, Dropout, Layer, LayerNorm, activation_name

# Class name: our activation, and the settings under which it is the same function.
_TORCH_ACTIVATIONS: dict[str, tuple[str, dict[str, tuple[Any, ...]]]] = {
    "ReLU": ("relu", {}),
    "LeakyReLU": ("leaky_relu", {"negative_slope": (0.01,)}),
    "Sigmoid": ("sigmoid", {}),
    "Tanh": ("tanh", {}),
    "GELU": ("gelu", {"approximate": ("none",)}),
    "SiLU": ("silu", {}),
    "ELU": ("elu", {"alpha": (1,)}),
    "Softplus": ("softplus", {"beta": (1,), "threshold": (20,)}),
    "Softmax": ("softmax", {"dim": (1, -1, None)}),
}


def _refusal(path: str, module: Any, reason: str) -> ValueError:
    return ValueError(f"cannot carry over {path}, {type(module).__name__}: {reason}")


def _require(path: str, module: Any, allowed: dict[str, tuple[Any, ...]]) -> None:
    for setting, values in allowed.items():
        if (value := getattr(module, setting)) not in values:
            raise _refusal(path, module, f"{setting} must be {values[0]!r}, got {value!r}")


def _leaves(module: Any, path: str, nn: Any) -> Iterator[tuple[str, Any]]:
    if module._forward_hooks or module._forward_pre_hooks:
        raise _refusal(path, module, "it has hooks, which may change its result")
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        for i, child in enumerate(module):
            yield from _leaves(child, f"{path}[{i}]", nn)
    elif type(module) is not getattr(nn, type(module).__name__, None):
        raise _refusal(path, module, "only torch.nn's own layers, in a Sequential, can be read")
    else:
        yield path, module


def _from_torch_leaf(path: str, module: Any) -> tuple[Layer | None, dict[str, Any]]:
    """Our layer, and its tensors. A missing tensor keeps its neutral starting value."""
    kind = type(module).__name__
    if kind in _TORCH_ACTIVATIONS:
        name, allowed = _TORCH_ACTIVATIONS[kind]
        _require(path, module, allowed)
        return Activation(name), {}
    match kind:
        case "Linear":
            return Dense(module.out_features), {"weight": module.weight.T, "bias": module.bias}
        case "Dropout":
            return Dropout(module.p), {}
        case "LayerNorm":
            if len(module.normalized_shape) != 1:
                raise _refusal(path, module, "normalized_shape must have one dimension")
            return LayerNorm(module.eps), {"scale": module.weight, "shift": module.bias}
        case "BatchNorm1d":
            _require(path, module, {"track_running_stats": (True,)})
            if module.momentum is None:
                raise _refusal(path, module, "momentum must be a number, got None")
            tensors = {"scale": module.weight, "shift": module.bias}
            statistics = {"mean": module.running_mean, "variance": module.running_var}
            return BatchNorm(module.eps, module.momentum), tensors | statistics
        case "Flatten":
            _require(path, module, {"start_dim": (1,), "end_dim": (-1,)})
        case "Identity":
            pass
        case _:
            raise _refusal(path, module, "fastmlp has no such layer")
    return None, {}


def engine_from_torch(module: Any, device: str) -> Engine:
    import torch

    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Sequential, got {type(module).__name__}")
    layers: list[Layer] = []
    values: dict[str, Any] = {}
    for path, leaf in _leaves(module, "module", torch.nn):
        layer, tensors = _from_torch_leaf(path, leaf)
        last = layers[-1] if layers else None
        if (
            isinstance(layer, Activation)
            and isinstance(last, Dense)
            and last.activation == "linear"
        ):
            layers[-1] = Dense(last.units, layer.name)
        elif layer is not None:
            prefix = f"layers.{len(layers)}"
            values |= {
                f"{prefix}.{k}": v.detach().cpu() for k, v in tensors.items() if v is not None
            }
            layers.append(layer)
    if not values:
        raise ValueError("module must have a layer with parameters, which tell its input's width")
    double = any(value.dtype == torch.float64 for value in values.values())
    architecture = Architecture(len(next(iter(values.values()))), layers)
    arrays = {key: value.double().numpy() for key, value in values.items()}
    engine = _holding(
        Engine(architecture, "float64" if double else "float32", device, None), arrays
    )
    like = next(module.parameters(), None)
    like = next(iter(values.values())) if like is None else like
    _compare(engine, partial(_run_torch, module, like), torch.finfo(like.dtype).eps)
    return engine


def _run_torch(module: Any, like: Any, X: Floats) -> Any:
    import torch

    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.no_grad():
            return module.eval()(torch.from_numpy(X).to(like)).double().cpu().numpy()
    finally:
        for part, training in modes:
            part.training = training


def engine_from_sklearn(estimator: Any, device: str) -> Engine:
    if not (hasattr(estimator, "hidden_layer_sizes") and hasattr(estimator, "coefs_")):
        raise TypeError(
            f"estimator must be a fitted MLPClassifier or MLPRegressor, got {estimator!r:.80}"
        )
    weights, biases = estimator.coefs_, estimator.intercepts_
    layers = [
        Dense(w.shape[1], activation_name("activation", estimator.activation)) for w in weights[:-1]
    ]
    layers.append(Dense(weights[-1].shape[1], estimator.out_activation_))
    engine = Engine(Architecture(len(weights[0]), layers), weights[0].dtype, device, None)
    if hasattr(estimator, "feature_names_in_"):
        engine.record.input_names = tuple(estimator.feature_names_in_)
    arrays = {f"layers.{i}.weight": weight for i, weight in enumerate(weights)}
    _holding(engine, arrays | {f"layers.{i}.bias": bias for i, bias in enumerate(biases)})
    _compare(engine, partial(_run_sklearn, estimator), np.finfo(engine.dtype).eps)
    return engine


def _run_sklearn(estimator: Any, X: Floats) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        if not hasattr(estimator, "predict_proba"):
            return estimator.predict(X).reshape(len(X), -1)
        probabilities = estimator.predict_proba(X)
    return probabilities[:, 1:] if estimator.coefs_[-1].shape[1] == 1 else probabilities


def _holding(engine: Engine, arrays: dict[str, Any]) -> Engine:
    for key, tensor in engine.architecture.tensors.items():
        array = arrays.get(key)
        if array is not None and np.shape(array) != tensor.shape:
            raise ValueError(
                f"cannot carry over {key}: the layers before it call for the shape {tensor.shape}, "
                f"got {np.shape(array)}"
            )
        if array is not None and not np.isfinite(array).all():
            raise ValueError(f"cannot carry over {key}: it holds NaN or infinity")
        engine.tensors[key][...] = tensor.fill if array is None else array
    return engine


def _compare(engine: Engine, source: Callable[[Floats], Floats], epsilon: Any) -> None:
    """A model can compute more than its layers show, so the copy is tried on probe rows."""
    random = np.random.default_rng(0)
    tolerance = min(float(epsilon) ** 0.5 * 3, 0.1)
    for scale in (0.01, 1, 30):
        X = (scale * random.standard_normal((32, engine.architecture.inputs))).astype(engine.dtype)
        with np.errstate(all="ignore"):
            theirs, ours = source(X), predict(engine, X)
            ours = ours[:, : theirs.shape[-1]]  # a source may leave out variances, or a lone class
            if theirs.shape != ours.shape:
                raise ValueError(f"the model gives the shape {theirs.shape}, not {ours.shape}")
            errors = np.nan_to_num(abs(ours - theirs), nan=0.0, posinf=0.0).max(axis=1, initial=0)
            size = abs(ours[np.isfinite(ours)]).max(initial=0)
        # Rounding may tip a few rows across a steep place, so most rows must differ, or one by far.
        if np.median(errors) > tolerance * size or errors.max() > 30 * tolerance * size:
            raise ValueError(
                f"cannot carry over the model: on probe rows, its outputs differ from those of its "
                f"layers by up to {errors.max():.3g}. A hook or a replaced method may change them"
            )
