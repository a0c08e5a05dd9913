"""A network as a JSON description and named tensors: what files, pickles and copies hold."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from fastmlp import _layers
from fastmlp._base.arguments import choice, integer
from fastmlp._base.types import Numbers
from fastmlp._engine.architecture import MAX_NESTING, Architecture
from fastmlp._engine.engine import Model, float_dtype

FORMAT_VERSION = 1

_LAYER_TYPES: dict[str, Any] = {
    "dense": _layers.Dense,
    "activation": _layers.Activation,
    "dropout": _layers.Dropout,
    "layer_norm": _layers.LayerNorm,
    "batch_norm": _layers.BatchNorm,
    "residual": _layers.Residual,
    "embedding": _layers.Embedding,
    "column_curves": _layers.ColumnCurves,
}
_MOMENTS = {
    "sgd": ["moment1"],
    "adam": ["moment1", "moment2"],
    "adamw": ["moment1", "moment2"],
    "lbfgs": [],
}


class State(NamedTuple):
    description: dict[str, Any]
    tensors: Mapping[str, Numbers]


def _describe(layer: Any) -> dict[str, Any]:
    name, kind = next(item for item in _LAYER_TYPES.items() if isinstance(layer, item[1]))
    if kind is _layers.Residual:
        return {"type": name, "layers": [_describe(inner) for inner in layer.layers]}
    return {"type": name} | {field.name: getattr(layer, field.name) for field in fields(kind)}


def _rebuild(description: dict[str, Any], nesting: int = 0) -> _layers.Layer:
    settings = dict(description)
    kind = _LAYER_TYPES[choice("a layer's type", settings.pop("type"), _LAYER_TYPES)]
    if kind is _layers.Residual:
        integer("the nesting of residual blocks", nesting, 0, MAX_NESTING)
        settings["layers"] = [_rebuild(inner, nesting + 1) for inner in settings["layers"]]
    layer: _layers.Layer = kind(**settings)
    return layer


def _stores(optimizer: dict[str, Any] | None) -> list[str]:
    """The buffers beside the parameters that an optimizer's state has."""
    if optimizer is None:
        return []
    kind = choice("the optimizer's kind", optimizer["kind"], _MOMENTS)
    return _MOMENTS[kind] + ["unaveraged"] * bool(optimizer["averaged"])


def capture(model: Model, with_optimizer: bool) -> State:
    """A copy, taken between two steps if another thread is training."""
    optimizer, unaveraged = None, model.unaveraged
    if with_optimizer and model.optimizer_kind:
        averaged = unaveraged is not None and np.array_equal(
            model.engine.flat("average"), model.parameters
        )
        optimizer = {"kind": model.optimizer_kind, "epoch": model.epoch, "averaged": averaged}
    names = [name for name in _stores(optimizer) if name != "unaveraged"]
    step, (tensors, *moments) = model.snapshot("parameters", *names)
    stores = dict(zip(names, moments, strict=True))
    if optimizer:
        optimizer["step"] = step
        if optimizer["averaged"] and unaveraged is not None:
            stores["unaveraged"] = {k: view.copy() for k, view in model.split(unaveraged).items()}
    for store, copies in stores.items():
        tensors |= {f"{store}.{key}": tensor for key, tensor in copies.items()}
    description = {
        "version": FORMAT_VERSION,
        "kind": "network",
        "inputs": model.architecture.inputs,
        "layers": [_describe(layer) for layer in model.architecture.layers],
        "dtype": model.dtype.name,
        "seed": model.seed,
        "feature_names": model.feature_names,
        "optimizer": optimizer,
    }
    return State(description, tensors)


def check_version(description: dict[str, Any]) -> None:
    if integer("the format version", description["version"]) > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {description['version']}, and this fastmlp reads up to "
            f"{FORMAT_VERSION}: upgrade fastmlp"
        )


def check_tensors(
    tensors: Mapping[str, Numbers], shapes: Mapping[str, tuple[int, ...]], dtype: np.dtype[Any]
) -> None:
    if missing := shapes.keys() - tensors.keys():
        raise ValueError(f"the tensor {min(missing)!r} is missing")
    if extra := tensors.keys() - shapes.keys():
        raise ValueError(f"the tensor {min(extra)!r} does not belong to the model")
    for key, tensor in tensors.items():
        if tensor.shape != shapes[key] or tensor.dtype != dtype:
            raise ValueError(
                f"the tensor {key!r} must be {dtype} of shape {shapes[key]}, "
                f"got {tensor.dtype} of shape {tensor.shape}"
            )


def restore(state: State, device: str) -> Model:
    """Checks the description against the tensors before it allocates anything."""
    description, tensors = state
    check_version(description)
    architecture = Architecture(description["inputs"], map(_rebuild, description["layers"]))
    dtype = float_dtype(choice("dtype", description["dtype"], ("float32", "float64")))
    optimizer, names = description["optimizer"], description["feature_names"]
    prefixes = ["", *(f"{store}." for store in _stores(optimizer))]
    shapes = architecture.shapes()
    check_tensors(tensors, {p + key: s for p in prefixes for key, s in shapes.items()}, dtype)
    if names is not None and (len(names) != architecture.inputs or {*map(type, names)} != {str}):
        raise ValueError("feature_names must be one name for each input")

    model = Model(architecture, dtype, device, integer("seed", description["seed"], 0, 2**64 - 1))
    model.feature_names = None if names is None else tuple(names)
    flats = [model.parameters]
    if optimizer is not None:
        model.optimizer_kind = optimizer["kind"]
        model.epoch = integer("epoch", optimizer["epoch"], 0)
        model.engine.step = integer("step", optimizer["step"], 0)
        flats += map(model.engine.flat, _MOMENTS[optimizer["kind"]])
        if optimizer["averaged"]:
            model.unaveraged = np.zeros_like(model.parameters)
            flats.append(model.unaveraged)
    for prefix, flat in zip(prefixes, flats, strict=True):
        for key, view in model.split(flat).items():
            view[...] = tensors[prefix + key]
    if model.unaveraged is not None:
        model.engine.flat("average")[:] = model.parameters
    return model
