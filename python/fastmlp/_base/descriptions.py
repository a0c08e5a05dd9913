"""Frozen settings as JSON: a `type`, and the arguments of the class that it names."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from fastmlp._base.arguments import choice


def describe(settings: object, types: Mapping[str, Any]) -> dict[str, Any]:
    """A subclass is described as the nearest of `types` that it derives from."""
    names = {kind: name for name, kind in types.items()}
    kind = next(kind for kind in type(settings).__mro__ if kind in names)
    return {"type": names[kind]} | {f.name: getattr(settings, f.name) for f in fields(kind)}


def rebuild[T](what: str, description: Mapping[str, Any], types: Mapping[str, type[T]]) -> T:
    arguments = dict(description)
    return types[choice(f"{what}'s type", arguments.pop("type"), types)](**arguments)
