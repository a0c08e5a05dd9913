"""A tabular model as a description and tensors: what files and pickles hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmlp._base.arguments import integer, number
from fastmlp._base.descriptions import describe, rebuild
from fastmlp._base.types import Floats, Numbers
from fastmlp._engine.engine import Engine
from fastmlp._io.state import State, as_snapshot, as_state
from fastmlp._losses import LOSS_TYPES, Loss
from fastmlp._sklearn.tabular.crosses import Crosses
from fastmlp._sklearn.tabular.ensemble.bagging import Ensemble
from fastmlp._sklearn.tabular.grouping.effects import EntityEffects
from fastmlp._sklearn.tabular.model import Model

Ensembles = dict[str, Ensemble]  # by their role


def describe_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _as_json(value) for name, value in settings.items()}


def _as_json(value: Any) -> Any:
    """A dict becomes pairs, which keeps its keys' types. A RandomState becomes None."""
    if isinstance(value, Loss):
        return describe(value, LOSS_TYPES)
    if isinstance(value, dict):
        value = list(value.items())
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set | range):
        return [_as_json(item) for item in value]
    return value if isinstance(value, str | int | float) else None


def rebuild_settings(description: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(description)
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(settings["class_weight"])
    if isinstance(settings.get("loss"), dict):
        settings["loss"] = rebuild("the loss", settings["loss"], LOSS_TYPES)
    return settings


def finite_array(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    """A length of -1 in `shape` stands for any but zero."""
    array = np.array(values, np.float64)
    fits = array.ndim == len(shape) and all(
        wanted in (-1, length) and length for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not (fits and np.isfinite(array).all()):
        raise ValueError(f"{name} must be finite numbers of shape {shape}, got shape {array.shape}")
    return array


def feature_positions(name: str, values: Any, features: int) -> list[int]:
    return [integer(f"each of {name}", value, 0, features - 1) for value in values]


def capture_model(model: Model, others: Ensembles) -> State:
    ensembles = {"members": model.members, "known": model.known} | others
    networks: dict[str, list[dict[str, Any]]] = {}
    tensors: dict[str, Numbers] = {}
    for role, ensemble in ensembles.items():
        for i, network in enumerate(ensemble.networks if ensemble else ()):
            state = as_state(network.snapshot(with_optimizer=False))
            networks.setdefault(role, []).append(state.description)
            tensors |= {f"{role}.{i}/{key}": tensor for key, tensor in state.tensors.items()}
    entities = None
    if known := model.entities:
        entities = {"features": known.features, "members_weight": model.members_weight}
        tensors["entities/fingerprints"] = known.fingerprints
        tensors["entities/effects"] = np.ascontiguousarray(known.effects)
    if crosses := model.crosses:
        tensors |= {"crosses/pairs": crosses.pairs, "crosses/keys": crosses.keys}
    return State({"networks": networks, "entities": entities}, tensors)


def restore_model(
    state: State, features: int, outputs: int, device: str
) -> tuple[Model, Ensembles]:
    """The model, and the ensembles of other roles."""
    owned: dict[str, dict[str, Numbers]] = {}
    for key, tensor in state.tensors.items():
        owner, _, name = key.partition("/")
        owned.setdefault(owner, {})[name] = tensor

    crosses = Crosses.rebuild(features, **owned.pop("crosses")) if "crosses" in owned else None

    def restore(role: str, networks: list[dict[str, Any]]) -> Ensemble:
        snapshots = [
            as_snapshot(State(network, owned.pop(f"{role}.{i}", {})))
            for i, network in enumerate(networks)
        ]
        shapes = {(s.architecture.inputs, s.architecture.outputs) for s in snapshots}
        added = len(crosses.pairs) if crosses and role in ("members", "known") else 0
        if shapes != {(features + added, outputs)}:
            raise ValueError(f"the {role} networks do not fit the columns and the targets")
        return Ensemble([Engine.from_snapshot(snapshot, device) for snapshot in snapshots])

    ensembles = {role: restore(role, n) for role, n in state.description["networks"].items()}
    model = Model(ensembles.pop("members"), crosses)
    if entities := state.description["entities"]:
        tensors = owned.pop("entities")
        hashes = np.array(tensors["fingerprints"], np.int64).ravel()
        effects = finite_array("the entities' effects", tensors["effects"], (len(hashes), outputs))
        positions = feature_positions("the entities' features", entities["features"], features)
        model = Model(
            model.members,
            crosses,
            EntityEffects(positions, hashes, effects.astype(np.float32)),
            number("members_weight", entities["members_weight"]),
            ensembles.pop("known", None),
        )
    if owned:
        raise ValueError(f"the tensors of {min(owned)!r} do not belong to the model")
    return model, ensembles


def from_version_1(state: State) -> State:
    """It has no entities, and no record of the fit."""
    fit = {"copies": 0, "entity_columns": []}
    description: dict[str, Any] = state.description | {"entities": None, "fit": fit}
    if "spread" not in description["networks"]:
        return State(description, state.tensors)
    networks, targets = dict(description["networks"]), description["targets"]
    networks["scale"] = networks.pop("spread")
    tensors = {key.replace("spread.", "scale.", 1): t for key, t in state.tensors.items()}
    description |= {"networks": networks, "targets": _targets_from_version_1(targets)}
    return State(description, tensors)


def _targets_from_version_1(targets: dict[str, Any]) -> dict[str, Any]:
    """Its intervals are symmetric, from quantiles of the errors' sizes, and never infinite."""
    sizes, rows = np.array(targets["relative_errors"]), integer("held_rows", targets["held_rows"])
    coverages = np.r_[np.linspace(0, rows / (rows + 1), len(sizes)), 1]
    levels, sizes = (1 + np.r_[-coverages[::-1], coverages]) / 2, np.r_[sizes, sizes[-1:]]
    errors = [
        {"levels": levels, "values": np.r_[-column[::-1], column], "hurdle": None}
        for column in sizes.T
    ]
    return {
        "loss": {"type": "squared_error"},
        "is_flat": np.ndim(targets["centre"]) == 0,
        "link": "identity",
        "centre": np.ravel(targets["centre"]),
        "scale": np.ravel(targets["spread"]),
        "signs": np.zeros(len(errors)),
        "trend": None,
        "seldom_blank": [],
        "errors": {"scale": errors},
    }
