"""The engine: a network's parameters and training state in the core, and the way to reach them."""

import math
import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastmlp import _core
from fastmlp._base.arguments import choice, integer
from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.snapshots import OptimizerCounts, Snapshot, Tensors, TrainingRecord
from fastmlp._layers import Site


def float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if dtype is not None and np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except TypeError:
        pass
    raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}")


def gpu_number(device: str) -> int | None:
    """None for the CPU. "cuda" is the GPU that is current when this is first asked."""
    if not isinstance(device, str):
        raise TypeError(f"device must be 'cpu' or 'cuda', got {device!r}")
    return None if device == "cpu" else _core.find_gpu(device)


def network_precision(precision: str | None, dtype: DTypeLike) -> str:
    dtype = float_dtype(dtype)
    if precision is None:
        return dtype.name
    if precision == "int8":
        raise ValueError("int8 is for prediction alone: use Predictor(network, 'int8', ...)")
    allowed = ("float32", "bfloat16") if dtype == np.float32 else ("float64",)
    return choice(f"precision, with {dtype} parameters,", precision, allowed)


class Engine:
    """What `Network` and the estimators all stand on.

    Any thread may read an engine or predict with it at any time. Whatever changes its training
    state goes through a `Trainer`, of which it has one at a time. A new engine's parameters are
    zero until `initialise` draws them.
    """

    def __init__(
        self,
        architecture: Architecture,
        dtype: DTypeLike,
        device: str,
        seed: int | None,
        precision: str | None = None,
    ) -> None:
        self.gpu = gpu_number(device)
        self.architecture = architecture
        self.dtype = float_dtype(dtype)
        self.precision = precision or self.dtype.name
        self.device = device
        self.seed_was_given = seed is not None
        seed = int.from_bytes(os.urandom(6), "little") if seed is None else seed
        self.seed = integer("seed", seed, 0, 2**64 - 1)
        core = _core.float32 if self.dtype == np.float32 else _core.float64
        specs = [tuple(vars(spec).values()) for spec in architecture.specs]
        self.native = core.Engine(architecture.inputs, specs, device, self.seed, self.precision)
        # For a plain array. It gives None for anything that needs converting or explaining.
        self.try_predict = self.native.quick_predictor()
        # A GPU's parameters are copied to the host for as long as any view of them is kept.
        self._views = self._new_views() if device == "cpu" else None
        self.record = TrainingRecord()
        self.right_to_train = threading.Lock()
        # Loops call `fit` again and again with the same settings, so the core's forms are kept.
        self.objectives: dict[object, _core.Objective] = {}
        self.training_options: tuple[object, _core.TrainingOptions] | None = None

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, device: str) -> Self:
        engine = cls(
            snapshot.architecture, snapshot.dtype, device, snapshot.seed, snapshot.precision
        )
        buffers = dict(snapshot.buffers)
        engine.write(buffers.pop("parameters"))  # nobody else has it yet
        flats = {name: engine.join(tensors) for name, tensors in buffers.items()}
        engine.native.assign(flats, (snapshot.seed, snapshot.counts))
        engine.record = replace(snapshot.record)
        return engine

    @property
    def parameters(self) -> Floats:
        """A writable view of them all: flat, with padding."""
        return self._views[0] if self._views else self.native.parameters()

    @property
    def tensors(self) -> Tensors:
        """Writable views, by key."""
        return (self._views or self._new_views())[1]

    def _new_views(self) -> tuple[Floats, Tensors]:
        flat = self.native.parameters()
        return flat, self.split(flat)

    @property
    def epoch(self) -> int:
        return self.native.epoch

    @property
    def step(self) -> int:
        return self.native.step

    def require_cpu(self, feature: str) -> None:
        if self.device != "cpu":
            raise ValueError(
                f"the CUDA back end cannot run {feature}: move the network with to('cpu')"
            )

    def epochs_with(self, optimizer_kind: str) -> int:
        """The epochs that count for that kind of optimizer: another kind starts afresh."""
        return self.native.epoch if self.native.optimizer_kind == optimizer_kind else 0

    def initialise(self) -> Self:
        architecture, random = self.architecture, np.random.default_rng(self.seed)
        views = self.tensors
        for node in architecture.nodes:
            tensors = {name: views[node.key(name)] for name in node.tensors}
            for name, tensor in node.tensors.items():
                if tensor.fill:
                    tensors[name][...] = tensor.fill
            is_first = bool(architecture.dense) and node is architecture.dense[0]
            if tensors:
                site = Site(random, architecture.activating(node).activation, is_first)
                node.layer.draw(tensors, site)
        return self

    def split(self, flat: Floats) -> Tensors:
        """Views of the tensors in a flat buffer, without its padding."""
        tensors = {}
        for (key, tensor), (start, rows, cols, stride) in zip(
            self.architecture.tensors.items(), self.native.tensors(), strict=True
        ):
            matrix = flat[start : start + rows * stride].reshape(rows, stride)[:, :cols]
            tensors[key] = matrix if len(tensor.shape) == 2 else matrix[0]
        return tensors

    def join(self, tensors: Mapping[str, Floats]) -> Floats:
        """A new flat buffer that holds these tensors."""
        flat = np.zeros(self.native.flat_size, self.dtype)
        for key, view in self.split(flat).items():
            view[...] = tensors[key]
        return flat

    def write(self, tensors: Mapping[str, Any]) -> Self:
        """Copies values into some of the parameters, as a caller does through their views."""
        views = self.tensors
        for key, values in tensors.items():
            views[key][...] = values
        return self

    def of_dense(self, tensors: Tensors, name: str) -> list[Floats]:
        return [tensors[node.key(name)] for node in self.architecture.dense]

    def snapshot(self, with_optimizer: bool = True) -> Snapshot:
        """A copy, taken between two steps if another thread is training."""
        counts, packed = self.native.snapshot(with_optimizer)
        buffers = {name: self._unpack(cells) for name, cells in packed.items()}
        record = replace(self.record)
        if not with_optimizer:
            record.optimizer = record.fit = None
        return Snapshot(
            self.architecture,
            self.dtype,
            self.seed,
            OptimizerCounts(*counts),
            buffers,
            record,
            self.precision,
        )

    def _unpack(self, cells: Floats) -> Tensors:
        tensors, start = {}, 0
        for key, tensor in self.architecture.tensors.items():
            size = math.prod(tensor.shape)
            tensors[key] = cells[start : start + size].reshape(tensor.shape)
            start += size
        return tensors

    def part(self, layers: range) -> Engine:
        """A copy of a run of the layers with their parameters, and with no optimizer state."""
        whole, snapshot = self.architecture, self.snapshot(with_optimizer=False)
        architecture = Architecture(
            whole.top[layers.start].inputs, whole.layers[layers.start : layers.stop]
        )
        values = [
            tensor
            for key, tensor in snapshot.buffers["parameters"].items()
            if int(key.split(".")[1]) in layers
        ]
        part = Engine(architecture, self.dtype, self.device, self.seed, self.precision)
        part.write(dict(zip(architecture.tensors, values, strict=True)))
        if layers.start == 0:
            part.record.input_names = self.record.input_names
        if layers.stop == len(whole.layers):
            part.record.target_names, part.record.loss = self.record.target_names, self.record.loss
        return part
