"""Checks of scalar arguments. Each error names the argument, what was expected and what came."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def integer(name: str, value: Any, least: int = 1, most: int = 2**62) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if (result := int(value)) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if result > most:
        raise ValueError(f"{name} must be at most {most:,}, got {value:,}")
    return result


def number(
    name: str,
    value: Any,
    *,
    least: float = -math.inf,
    above: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
) -> float:
    """`value` as a finite float within the bounds that are given."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (least <= (result := float(value)) <= most and above < result < below):
        bounds = {"at least": least, "above": above, "below": below, "at most": most}
        wanted = [f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound)]
        raise ValueError(f"{name} must be {' and '.join(['finite', *wanted])}, got {value}")
    return result


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return str(value)


def settle(settings: object, **fields: Any) -> None:
    """Stores checked values in a frozen dataclass."""
    settings.__dict__.update(fields)


def place(index: Collection[Any]) -> str:
    """A cell's index in words."""
    names = ("row", "column") if len(index) <= 2 else ("index",) * len(index)
    return (
        ", ".join(f"{name} {i}" for name, i in zip(names, index, strict=False)) or "its only cell"
    )
