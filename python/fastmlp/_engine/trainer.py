"""The right to train an engine, and all that only its holder may do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from fastmlp import _core
from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._engine.errors import call_core
from fastmlp._engine.snapshots import Snapshot
from fastmlp._engine.subset import Subset
from fastmlp._layers import Layer
from fastmlp._optimizers import StepOptimizer

Listener = Callable[[], None] | None  # is called every 40 ms or so, and cancels by raising
# A chunk's index in its epoch, the factor on the rate, the chunk's position and length in the
# schedule, and whether the chunk before it was of the same fit.
Place = tuple[int, float, float, float, bool]


class ProcessSums(NamedTuple):
    """How the steps of a data-parallel fit reach the other processes."""

    shard_rows: list[int]
    rank: int
    sum_gradient: Callable[[memoryview], None]
    sum_number: Callable[[float], float]


class StepSettings(NamedTuple):
    optimizer: StepOptimizer
    batch_size: int
    shuffle: bool = True
    curve: tuple[float, float, float] = (0.0, 0.0, 0.0)  # warm-up, the cosine's end, its floor
    clip_norm: float = 0.0  # 0 for none
    averaging: float = 0.0  # 0 for none
    first_layer_decay: float = 1.0  # a factor on its weight decay
    sums: ProcessSums | None = None
    # The most inputs and units of a layer that Adam is to see in an eigenbasis: see soap.hpp.
    soap: tuple[int, int] | None = None


class Trainer:
    """A context manager that holds the engine's right to train, or raises if it is taken."""

    __slots__ = ("engine",)

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def __enter__(self) -> Self:
        if not self.engine.right_to_train.acquire(False):
            raise RuntimeError("the network is being fitted already: train a copy, or wait")
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.right_to_train.release()

    def train_epochs(
        self, data: Subset, settings: StepSettings, place: Place, count: int, listener: Listener
    ) -> list[float]:
        train, options = self.engine.native.train_epochs, self._options(settings)
        losses = call_core(data, train, data.native(), options, place, count, listener)
        unit = data.objective.unit
        return losses if unit == 1 else [unit * loss for loss in losses]

    def train_chunk(
        self, data: Subset, settings: StepSettings, place: Place, listener: Listener
    ) -> float:
        """Part of an epoch. `end_epoch` follows the last one."""
        train, options = self.engine.native.train_chunk, self._options(settings)
        return data.objective.unit * call_core(data, train, data.native(), options, place, listener)

    def end_epoch(self) -> None:
        self.engine.native.end_epoch()

    @property
    def rows_done(self) -> int:
        """Of the chunk or epoch that is being trained on."""
        return self.engine.native.rows_done

    def _options(self, settings: StepSettings) -> _core.TrainingOptions:
        engine = self.engine
        if (known := engine.training_options) and (known[0] is settings or known[0] == settings):
            return known[1]
        rates = engine.architecture.layer_rates
        options = _core.TrainingOptions(
            settings.batch_size,
            settings.shuffle,
            _core.UpdateRule(settings.optimizer.kind, **settings.optimizer.core_settings()),
            settings.curve,
            settings.clip_norm,
            settings.averaging,
            rates,
            [settings.first_layer_decay, *[1.0] * (len(rates) - 1)],
        )
        if settings.soap:
            options.set_soap(*settings.soap)
        if settings.sums:
            options.set_group(*settings.sums)
        else:
            engine.training_options = settings, options
        return options

    def assign(self, flats: Mapping[str, Floats]) -> None:
        """Replaces whole buffers, such as "parameters", so that no reader sees half of it."""
        self.engine.native.assign(flats, None)

    def write(self, tensors: Mapping[str, Floats]) -> None:
        """The same for some of the parameters."""
        self.assign({"parameters": self.engine.join(self.engine.tensors | dict(tensors))})

    def restore(self, snapshot: Snapshot) -> None:
        """Takes over all of the state of an engine with the same layers."""
        engine = self.engine
        flats = {name: engine.join(tensors) for name, tensors in snapshot.buffers.items()}
        engine.native.assign(flats, (snapshot.seed, snapshot.counts))
        engine.seed, engine.record = snapshot.seed, replace(snapshot.record)

    def reset_optimizer(self) -> None:
        self.engine.native.reset_optimizer()
        self.engine.record.fit = None

    def clear_moments(self) -> None:
        """Leaves the count of epochs, so that the shuffles do not start over."""
        self.engine.native.clear_moments()

    def scale_velocity(self, factor: float) -> None:
        self.engine.native.scale_velocity(factor)

    def refreeze(self, layers: Iterable[Layer]) -> None:
        """`layers` are the engine's own, but for which of them are frozen."""
        self.engine.architecture = Architecture(self.engine.architecture.inputs, layers)
        self.engine.training_options = None

    def move_to(self, device: str) -> None:
        engine = self.engine
        moved = Engine.from_snapshot(engine.snapshot(), device)
        moved.right_to_train, moved.seed_was_given = engine.right_to_train, engine.seed_was_given
        vars(engine).update(vars(moved))


class LbfgsSearch:
    """The core's L-BFGS on one subset."""

    def __init__(self, trainer: Trainer, data: Subset, history_size: int) -> None:
        self._engine, self._data = trainer.engine.native, data
        rates = trainer.engine.architecture.layer_rates
        self._native = self._engine.lbfgs(data.native(), rates, history_size)

    def iterate(self) -> bool:
        """Moves to a lower loss. Returns False, and stays put, if there is none to be found."""
        return call_core(self._data, self._engine.iterate, self._native)

    @property
    def loss(self) -> float:
        return self._native.loss

    @property
    def evaluations(self) -> int:
        return self._native.evaluations

    @property
    def largest_gradient(self) -> float:
        gradient = self._engine.lbfgs_gradient(self._native)
        return float(max(gradient.max(), -gradient.min()))

    def history(self) -> list[Floats]:
        """Copies of the flat buffers that it estimates the curvature from."""
        return self._engine.lbfgs_history(self._native)

    def resume(self, history: list[Floats], evaluations: int) -> None:
        self._engine.resume_lbfgs(self._native, history, evaluations)
