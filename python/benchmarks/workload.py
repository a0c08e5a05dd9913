"""A network, data and starting weights that every contender is given."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastmlp as fm

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    sizes: tuple[int, ...]
    batch: int
    activation: str = "relu"
    dtype: str = "float32"
    full_batch: bool = False
    regression: bool = False  # even with several outputs
    device: str = "cpu"
    precision: str | None = None  # of the products; by default, the dtype

    def __str__(self) -> str:
        notes = [self.activation] * (self.activation != "relu")
        notes += [self.dtype] * (self.dtype != "float32")
        notes += [str(self.precision)] * (self.precision is not None and self.device != "cpu")
        rows = f"{'full batch' if self.full_batch else 'batch'} {self.batch:,}"
        return ", ".join(["-".join(map(str, self.sizes)), *notes, rows])

    @property
    def classifies(self) -> bool:
        return self.sizes[-1] > 1 and not self.regression

    @property
    def steps(self) -> int:
        """Enough to hide the cost of a call, and few enough to be quick."""
        if self.device != "cpu":
            return max(8, min(200, 10**8 // (self.batch * self.sizes[0])))
        weights = sum(a * b for a, b in pairwise(self.sizes))
        wanted = 2e9 / (3 * weights * (self.batch + 16) + 300 * self.batch * len(self.sizes))
        most = 600 if self.full_batch else 3e7 / (self.batch * self.sizes[0])
        return max(4, int(min(wanted, most, 600)))

    def network(self) -> fm.Network:
        output = "softmax" if self.classifies else "linear"
        return fm.Network(
            self.sizes,
            self.activation,
            output,
            dtype=self.dtype,
            precision=self.precision,
            device=self.device,
            seed=0,
        )

    @cached_property
    def start(self) -> list[tuple[Array, Array]]:
        network = self.network()
        return [(w.copy(), b.copy()) for w, b in zip(network.weights, network.biases, strict=True)]

    def inputs(self, rows: int, seed: int = 0) -> Array:
        random = np.random.default_rng(seed)
        return random.standard_normal((rows, self.sizes[0]), np.dtype(self.dtype))

    @cached_property
    def data(self) -> tuple[Array, Array]:
        X = self.inputs(self.batch * (1 if self.full_batch else self.steps))
        teacher = np.random.default_rng(1).standard_normal((self.sizes[0], self.sizes[-1]))
        y = np.sin(X @ (teacher / self.sizes[0] ** 0.5).astype(self.dtype))
        return X, y.argmax(axis=1) if self.classifies else y

    def batches(self, shuffle: bool) -> Array:
        rows = len(self.data[0])
        order = np.random.default_rng().permutation(rows) if shuffle else np.arange(rows)
        return order.reshape(-1, self.batch)
