"""A packed model as a description and named tensors, which are the same on any CPU."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmlp._base.arguments import choice, integer, number
from fastmlp._base.types import Numbers
from fastmlp._engine.architecture import Node
from fastmlp._engine.packed import PRECISIONS, MeasuredError, PackedModel
from fastmlp._engine.quantisation import (
    LEAST_STEP,
    TOP_WEIGHT_LEVEL,
    QuantisedDense,
    rounded_nodes,
)
from fastmlp._io.state import State, architecture_in, as_snapshot, as_state, check_tensor

# What a network's description has, and a predictor's does without.
_TRAINING = {"seed": 0} | dict.fromkeys(
    ("target_names", "last_loss", "last_optimizer", "optimizer", "fit")
)


def packed_as_state(model: PackedModel) -> State:
    whole, tensors = as_state(model.engine.snapshot(with_optimizer=False))
    description = {key: value for key, value in whole.items() if key not in _TRAINING}
    description |= {"kind": "predictor", "error": model.error and model.error._asdict()}
    levels = {
        f"layers.{path}.{name}": np.array(tensor, order="C")
        for path, layer in model.quantised.items()
        for name, tensor in layer._asdict().items()
    }
    return State(description, {**tensors, **levels})


def as_packed(state: State) -> PackedModel:
    description, tensors = state.description, dict(state.tensors)
    precision, quantised = choice("precision", description["precision"], PRECISIONS), {}
    if precision == "int8":
        for node in rounded_nodes(architecture_in(description)):
            quantised[node.path] = layer = _take_layer(node, tensors)
            tensors[node.key("weight")] = layer.real_weight()
        description = description | {"precision": "float32"}
    snapshot = as_snapshot(State(description | _TRAINING, tensors))
    model = PackedModel.of(snapshot._replace(precision=precision), quantised)
    return replace(model, error=_rebuild_error(description["error"]))


def _take_layer(node: Node, tensors: dict[str, Numbers]) -> QuantisedDense:
    def take(name: str, dtype: str, shape: tuple[int, ...], least: float) -> Any:
        if (key := node.key(name)) not in tensors:
            raise ValueError(f"the tensor {key!r} is missing")
        check_tensor(key, tensor := tensors.pop(key), np.dtype(dtype), shape)
        if not (np.isfinite(tensor).all() and tensor.min() >= np.float32(least)):
            raise ValueError(f"the tensor {key!r} must hold finite numbers of at least {least:g}")
        return np.array(tensor)

    return QuantisedDense(
        take("weight", "int8", (node.inputs, node.outputs), -TOP_WEIGHT_LEVEL),
        take("weight_scale", "float32", (node.outputs,), LEAST_STEP),
        take("input_low", "float32", (node.inputs,), -np.inf),
        take("input_step", "float32", (node.inputs,), LEAST_STEP),
    )


def _rebuild_error(error: Any) -> MeasuredError | None:
    if error is None:
        return None
    largest, rms, relative = (number(n, error[n], least=0) for n in ("largest", "rms", "relative"))
    agreement = error["agreement"] and number("agreement", error["agreement"], least=0, most=1)
    return MeasuredError(integer("rows", error["rows"]), largest, rms, relative, agreement)
