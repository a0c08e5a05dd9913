"""What a network hands out: views of its parameters, and results with named parts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._data.arrays import as_numbers


class ParameterList(list[Floats]):
    """Writable views. Assigning to an item copies into the view, so the network sees it."""

    def __init__(self, name: str, views: Iterable[Floats]) -> None:
        super().__init__(views)
        self._name = name

    def __setitem__(self, index: Any, value: Any) -> None:
        positions = range(len(self))[index]
        if isinstance(positions, int):
            positions, value = range(positions, positions + 1), [value]
        value = list(value)
        if len(value) != len(positions):
            raise ValueError(f"{self._name} must have {len(positions)} arrays, got {len(value)}")
        arrays = [self._checked(i, item) for i, item in zip(positions, value, strict=True)]
        for i, array in zip(positions, arrays, strict=True):
            self[i][...] = array

    def _checked(self, index: int, value: Any) -> Floats:
        name, view = f"{self._name}[{index}]", self[index]
        with np.errstate(over="ignore"):
            array = as_numbers(name, value).astype(view.dtype)
        if array.shape != view.shape:
            raise ValueError(f"{name} must have shape {view.shape}, got {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} must hold numbers that are finite in {view.dtype}")
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class LayerTrace(NamedTuple):
    """A layer's values, from `Network.trace`.

    Attributes
    ----------
    z, a : ndarray of shape (rows, width)
        Before its activation, and after it.
    """

    z: Floats
    a: Floats


@dataclass(frozen=True)
class Gradients:
    """A loss and its gradient, from `Network.gradients`.

    Attributes
    ----------
    loss : float
        The mean loss, with the penalty.
    weights, biases : list of ndarray
        Shaped like the network's.
    parameters : dict of str to ndarray
        Named as in `Network.parameters`. Frozen layers and running statistics have zeros.
    """

    loss: float
    weights: list[Floats]
    biases: list[Floats]
    parameters: dict[str, Floats]
