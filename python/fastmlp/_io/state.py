"""A snapshot as a JSON description and named tensors: what files and pickles hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.arguments import choice, flag, integer
from fastmlp._base.descriptions import describe, rebuild
from fastmlp._base.types import Names, Numbers
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import float_dtype, network_precision
from fastmlp._engine.snapshots import (
    UNTRAINED,
    FitState,
    OptimizerCounts,
    Snapshot,
    Tensors,
    TrainingRecord,
    check_parameters,
)
from fastmlp._layers import rebuild_layer
from fastmlp._losses import LOSS_TYPES, CustomLoss, UnsavedLoss
from fastmlp._optimizers import OPTIMIZER_TYPES

FORMAT_VERSION = 2


class State(NamedTuple):
    description: dict[str, Any]
    tensors: Mapping[str, Numbers]


def _prefix(buffer: str) -> str:
    return "" if buffer == "parameters" else f"{buffer}."


def as_state(snapshot: Snapshot) -> State:
    architecture, dtype, seed, counts, buffers, record, precision = snapshot
    check_parameters(buffers["parameters"])
    loss, fit = UnsavedLoss() if isinstance(record.loss, CustomLoss) else record.loss, record.fit
    description = {
        "version": FORMAT_VERSION,
        "kind": "network",
        "inputs": architecture.inputs,
        "layers": [layer.describe() for layer in architecture.layers],
        "dtype": dtype.name,
        "precision": precision,
        "seed": seed,
        "feature_names": record.input_names,
        "target_names": record.target_names,
        "last_loss": loss and describe(loss, LOSS_TYPES),
        "last_optimizer": record.optimizer and describe(record.optimizer, OPTIMIZER_TYPES),
        "optimizer": _describe_counts(architecture, counts) if counts.kind else None,
        "fit": fit and {"epoch": fit.epoch, "values": fit.values, "vectors": list(fit.vectors)},
    }
    if fit:
        buffers = buffers | {f"fit.{name}": vector for name, vector in fit.vectors.items()}
    tensors = {
        _prefix(buffer) + key: np.ascontiguousarray(tensor)
        for buffer, held in buffers.items()
        for key, tensor in held.items()
    }
    return State(description, tensors)


def _describe_counts(architecture: Architecture, counts: OptimizerCounts) -> dict[str, Any]:
    return {
        "kind": counts.kind,
        "step": counts.step,
        "epoch": counts.epoch,
        "averaged": counts.shows_average,
        "layer_steps": {
            node.path: counts.layer_steps[node.spec_index]
            for node in architecture.nodes
            if node.tensors
        },
    }


def check_version(description: dict[str, Any]) -> None:
    if integer("the format version", description["version"]) > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {description['version']}, and this fastmlp reads up to "
            f"{FORMAT_VERSION}: upgrade fastmlp"
        )


def architecture_in(description: dict[str, Any]) -> Architecture:
    check_version(description)
    return Architecture(description["inputs"], map(rebuild_layer, description["layers"]))


def as_snapshot(state: State) -> Snapshot:
    """Checks the description against the tensors, before any network is allocated."""
    architecture = architecture_in(state.description)
    if state.description["version"] == 1:
        state = _from_version_1(state, architecture)
    description, tensors = state
    dtype = float_dtype(choice("dtype", description["dtype"], ("float32", "float64")))
    counts, fit = _rebuild_counts(architecture, description["optimizer"]), description["fit"]

    vectors = {name: f"fit.{name}" for name in (fit["vectors"] if fit else ())}
    names = ["parameters", *counts.buffers]
    stored = _sorted_into([*names, *vectors.values()], tensors, architecture, dtype)
    check_parameters(stored["parameters"])

    loss, optimizer = description["last_loss"], description["last_optimizer"]
    record = TrainingRecord(
        _names("feature_names", description["feature_names"], architecture.inputs),
        _names("target_names", description["target_names"]),
        rebuild("the loss", loss, LOSS_TYPES) if loss else None,
        rebuild("the optimizer", optimizer, OPTIMIZER_TYPES) if optimizer else None,
    )
    if fit:
        held = {name: stored[buffer] for name, buffer in vectors.items()}
        record.fit = FitState(integer("epoch", fit["epoch"], 0), dict(fit["values"]), held)
    seed = integer("seed", description["seed"], 0, 2**64 - 1)
    precision = network_precision(description.get("precision"), dtype)
    buffers = {name: stored[name] for name in names}
    return Snapshot(architecture, dtype, seed, counts, buffers, record, precision)


def _rebuild_counts(architecture: Architecture, optimizer: Any) -> OptimizerCounts:
    if optimizer is None:
        return UNTRAINED
    step, layer_steps = integer("step", optimizer["step"], 0), [0] * len(architecture.specs)
    for node in architecture.nodes:
        if node.tensors:
            taken = optimizer["layer_steps"][node.path]
            layer_steps[node.spec_index] = integer("a layer's steps", taken, 0, step)
    return OptimizerCounts(
        choice("the optimizer's kind", optimizer["kind"], OPTIMIZER_TYPES),
        step,
        integer("epoch", optimizer["epoch"], 0),
        layer_steps,
        flag("averaged", optimizer["averaged"]),
    )


def _names(what: str, names: Any, count: int | None = None) -> Names | None:
    if names is None:
        return None
    if count not in (None, len(names)) or not {*map(type, names)} <= {str, int}:
        raise ValueError(f"{what} must be one name for each column")
    return tuple(names)


def _sorted_into(
    buffers: list[str], tensors: Mapping[str, Numbers], architecture: Architecture, dtype: Any
) -> dict[str, Tensors]:
    shapes = {_prefix(b) + key: t.shape for b in buffers for key, t in architecture.tensors.items()}
    if missing := shapes.keys() - tensors.keys():
        raise ValueError(f"the tensor {min(missing)!r} is missing")
    if extra := tensors.keys() - shapes.keys():
        raise ValueError(f"the tensor {min(extra)!r} does not belong to the model")
    for key, tensor in tensors.items():
        check_tensor(key, tensor, dtype, shapes[key])
    return {b: {key: tensors[_prefix(b) + key] for key in architecture.tensors} for b in buffers}


def check_tensor(key: str, tensor: Numbers, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if tensor.shape != shape or tensor.dtype != dtype:
        raise ValueError(
            f"the tensor {key!r} must be {dtype} of shape {shape}, "
            f"got {tensor.dtype} of shape {tensor.shape}"
        )


def _from_version_1(state: State, architecture: Architecture) -> State:
    """It has one count of steps, no record of training, and an average only as the parameters."""
    new_keys = dict.fromkeys(("target_names", "last_loss", "last_optimizer", "fit"))
    description, tensors = state.description | new_keys, dict(state.tensors)
    if optimizer := description["optimizer"]:

        def steps(keys: list[str]) -> int:
            """A layer whose second moments are all zero has never been trained."""
            squares = [tensors.get(f"moment2.{key}") for key in keys]
            return optimizer["step"] if any(s is None or s.any() for s in squares) else 0

        layer_steps = {n.path: steps(list(map(n.key, n.tensors))) for n in architecture.nodes}
        description["optimizer"] = optimizer | {"layer_steps": layer_steps}
        if optimizer["averaged"]:
            shown = architecture.tensors.keys() & tensors.keys()
            tensors |= {f"average.{key}": tensors[key] for key in shown}
    return State(description, tensors)
