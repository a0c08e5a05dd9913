"""What all networks of one stage of a fit share."""

import threading
import time
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.subset import Dataset
from fastmlp._sklearn.tabular.ensemble.basis import Basis
from fastmlp._sklearn.tabular.ensemble.tasks import Task


@dataclass(frozen=True)
class FitContext:
    X: Floats
    basis: Basis
    task: Task
    effort: float
    device: str
    verbose: bool | None
    random: np.random.Generator
    deadline: float  # by `time.monotonic`
    cancelled: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.X, self.task.y.reshape(len(self.X), -1))

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def within(self, fraction: float) -> FitContext:
        """For a stage that may take this fraction of the time that is left."""
        return replace(self, deadline=time.monotonic() + fraction * self.seconds_left)

    def aside(self, fraction: float) -> FitContext:
        """For a small stage, which shows no progress and gains nothing from more effort."""
        return replace(self.within(fraction), effort=min(self.effort, 1), verbose=False)

    def seed(self) -> int:
        return int(self.random.integers(2**31))
