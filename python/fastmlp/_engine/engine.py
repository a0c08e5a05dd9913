"""All the state of a network: the engine that holds its parameters, and what training keeps."""

import os
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastmlp import _core
from fastmlp._base.arguments import integer
from fastmlp._base.initialisers import INITIALISERS, default_initialiser
from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture
from fastmlp._layers import Dense


def float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if dtype is not None and np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except TypeError:
        pass
    raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}")


def _fresh_seed() -> int:
    return int.from_bytes(os.urandom(6), "little")


class _OneAtATime:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("the network is being fitted already: train a copy, or wait")

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Model:
    """Its parameters start at zero."""

    def __init__(
        self, architecture: Architecture, dtype: DTypeLike, device: str, seed: int | None
    ) -> None:
        if not isinstance(device, str):
            raise TypeError(f"device must be 'cpu' or 'cuda', got {device!r}")
        self.architecture = architecture
        self.dtype = float_dtype(dtype)
        self.device = device
        self.seed = integer("seed", _fresh_seed() if seed is None else seed, 0, 2**64 - 1)
        precision = _core.float32 if self.dtype == np.float32 else _core.float64
        self.engine = precision.Engine(architecture.inputs, architecture.specs, device, self.seed)
        self.parameters = self.engine.flat("parameters")
        self.tensors = self.split(self.parameters)
        self.layer_rates = architecture.layer_rates()
        self.layer_decays = [1.0] * len(architecture.specs)  # factors on the weight decay
        self.feature_names: tuple[str, ...] | None = None

        self.epoch = 0
        self.optimizer_kind: str | None = None
        # While the parameters hold an average, the weights that training goes on from.
        self.unaveraged: Floats | None = None
        self.exclusive_fit = _OneAtATime()
        self.objectives: dict[object, _core.Objective] = {}

    def split(self, flat: Floats) -> dict[str, Floats]:
        """Views of the tensors in a flat buffer, without its padding."""
        return self._by_key(
            flat[start : start + rows * stride].reshape(rows, stride)[:, :cols]
            for _, _, start, rows, cols, stride in self.engine.tensors()
        )

    def snapshot(self, *buffers: str) -> tuple[int, list[dict[str, Floats]]]:
        """The step count, and copies of these buffers' tensors from between the same two steps."""
        step, copies = self.engine.snapshot(buffers)
        return step, list(map(self._by_key, copies))

    def _by_key(self, matrices: Iterable[Floats]) -> dict[str, Floats]:
        nodes = {node.spec_index: node for node in self.architecture.nodes if node.shapes}
        tensors = {}
        for (spec_index, name, *_), matrix in zip(self.engine.tensors(), matrices, strict=True):
            node = nodes[spec_index]
            tensors[node.key(name)] = matrix if len(node.shapes[name]) == 2 else matrix[0]
        return tensors

    def of_dense(self, tensors: dict[str, Floats], name: str) -> list[Floats]:
        return [tensors[node.key(name)] for node in self.architecture.dense]

    def initialise(self) -> None:
        random = np.random.default_rng(self.seed)
        architecture = self.architecture
        for node in architecture.nodes:
            for name, shape in node.shapes.items():
                tensor = self.tensors[node.key(name)]
                if name == "weight" and isinstance(node.layer, Dense):
                    init = node.layer.init or default_initialiser(
                        architecture.activating(node).activation, node is architecture.dense[0]
                    )
                    tensor[...] = INITIALISERS[init](random, node.inputs, node.outputs)
                    if init == "sine":  # without phases, the network would start out odd
                        self.tensors[node.key("bias")][:] = random.uniform(-np.pi, np.pi, shape[1])
                elif name.startswith("table"):
                    tensor[...] = random.standard_normal(shape, np.float32) / shape[1] ** 0.5
                elif name in ("scale", "variance"):
                    tensor[...] = 1

    def reset_optimizer(self) -> None:
        self.engine.reset_optimizer()
        self.epoch = 0
        self.optimizer_kind = None
        self.unaveraged = None
