"""All that an engine holds, as plain values: what copies, files and MPI's ranks pass on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Names
from fastmlp._engine.architecture import Architecture
from fastmlp._losses import Loss
from fastmlp._optimizers import Optimizer

type Tensors = dict[str, Floats]  # by keys such as "layers.0.weight"


class OptimizerCounts(NamedTuple):
    kind: str  # empty before any training
    step: int
    epoch: int
    layer_steps: list[int]  # for each core layer, which takes none while it is frozen
    shows_average: bool

    @property
    def buffers(self) -> list[str]:
        """The names of those that the optimizer has beside the parameters."""
        moments = {"sgd": 1, "adam": 2, "adamw": 2}.get(self.kind, 0)
        averages = ["average", "unaveraged"] if self.shows_average else []
        return ["moment1", "moment2"][:moments] + averages


UNTRAINED = OptimizerCounts("", 0, 0, [], False)


class FitState(NamedTuple):
    """What the last fit's hooks need in order to go on, by "<hook>.<name>"."""

    epoch: int
    values: dict[str, Any]  # numbers and text
    vectors: dict[str, Tensors]  # each is shaped like the parameters, and is never written to


@dataclass(slots=True)
class TrainingRecord:
    """What a network remembers of how it was trained."""

    input_names: Names | None = None
    target_names: Names | None = None
    loss: Loss | None = None
    optimizer: Optimizer | None = None
    fit: FitState | None = None


class Snapshot(NamedTuple):
    architecture: Architecture
    dtype: np.dtype[Any]
    seed: int
    counts: OptimizerCounts
    buffers: dict[str, Tensors]  # "parameters", and those that `counts` names
    record: TrainingRecord
    precision: str


def check_parameters(parameters: Tensors) -> None:
    for key, tensor in parameters.items():
        if not np.isfinite(tensor).all():
            raise ValueError(f"the tensor {key!r} holds NaN or infinity")
        if key.endswith(".variance") and tensor.min() < 0:
            raise ValueError(f"the tensor {key!r} holds a negative variance")
