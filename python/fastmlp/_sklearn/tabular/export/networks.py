"""A tabular model's networks, entities and trend as a graph: from encoded rows to raw outputs."""

from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from fastmlp._io.graph.layers import lower_network
from fastmlp._io.graph.values import (
    Function,
    Value,
    apply,
    concatenate,
    find_keys,
    interpolate,
    lookup,
    where,
)
from fastmlp._sklearn.tabular.columns.features import LIMIT
from fastmlp._sklearn.tabular.crosses import RADIX, Crosses
from fastmlp._sklearn.tabular.ensemble.bagging import Ensemble
from fastmlp._sklearn.tabular.grouping.effects import (
    FACTORS,
    MODULUS,
    STEPS_IN_A_BIN,
    EntityEffects,
)
from fastmlp._sklearn.tabular.model import Model
from fastmlp._sklearn.tabular.regression.trend import Clock, Trend

_LOWERED = {"members", "crosses", "entities", "members_weight", "known"}


def ensemble_outputs(ensemble: Ensemble, name: str, X: Value) -> Value:
    snapshots = (network.snapshot(with_optimizer=False) for network in ensemble.networks)
    functions = (Function.of(name, partial(lower_network, s), x=X) for s in snapshots)
    first, *others = (function(X).named(name) for function in functions)
    return sum(others, first)


def raw_outputs(model: Model, trend: Trend | None, X: Value) -> Value:
    """In float64."""
    if others := [
        f.name for f in fields(model) if f.name not in _LOWERED and getattr(model, f.name)
    ]:
        raise ValueError(f"cannot export a model that has {' and '.join(others)}")
    seen = before_the_end(trend, X)
    if model.crosses:
        seen = concatenate([seen, _cross_codes(model.crosses, seen)]).named("crossed")
    z = ensemble_outputs(model.members, "network", seen)
    if model.entities:
        entity = find_entity(model.entities, X)
        effect = lookup(model.entities.effects, apply("maximum", entity, 0), "effects")
        known = effect + model.members_weight * z
        if model.known:
            known += ensemble_outputs(model.known, "known_network", seen)
        z = where(entity < 0, z, known)
    z = z.cast("float64")
    if trend and trend.is_sloped:
        z += times(trend.clock, X[trend.clock.index]) * trend.slopes
    return z


def _cross_codes(crosses: Crosses, X: Value) -> Value:
    """What `Crosses.append_to` appends."""
    first, second = (X[features].cast("float64") for features in crosses.pairs.T)
    cells = ((first + np.arange(first.width) * RADIX) * RADIX + second).named("cells")
    places = find_keys(crosses.keys, cells).named("places")
    return where(places < 0, 0, places + (1 - crosses.starts[:-1])).cast(X.dtype)


def find_entity(entities: EntityEffects, X: Value) -> Value:
    """The row's place among the entities, or -1. In two halves, the hash is exact in float64."""
    steps = apply("rint", X[entities.features] * STEPS_IN_A_BIN).cast("float64")
    high, low = ((steps * half).reduce("sum") for half in divmod(FACTORS[: steps.width], 2**16))
    return find_keys(entities.fingerprints, (high % MODULUS * 2**16 + low) % MODULUS).named(
        "entity"
    )


def before_the_end(trend: Trend | None, X: Value) -> Value:
    """As `Trend.inputs`."""
    if not trend:
        return X
    anchors, is_frozen = np.zeros(X.width), np.isin(range(X.width), trend.frozen)
    anchors[trend.frozen] = trend.anchors
    return where((X[trend.clock.index] > trend.end) & is_frozen, anchors, X)


def times(clock: Clock, position: Value) -> Value:
    """As `Clock.times`."""
    knots: Any = clock.feature.knots
    clipped = interpolate(position.cast("float64"), np.arange(-1, len(knots)), [0, *knots])
    return clipped / apply("sqrt", 1 + 1e-9 - clipped * clipped / LIMIT**2)
