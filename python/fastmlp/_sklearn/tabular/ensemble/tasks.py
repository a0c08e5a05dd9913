"""What is being learned: the loss, and how held-out outputs are judged and blended."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from fastmlp._base.types import Floats, Indices, Numbers
from fastmlp._losses import CrossEntropy, Loss, Poisson, SquaredError


@dataclass(frozen=True)
class Task:
    y: Numbers
    weights: Floats  # with a mean of 1
    outputs: int
    head: ClassVar[str]
    temperature: ClassVar[float] = 1.0  # what the raw outputs are to be multiplied by

    def loss(self, label_smoothing: float) -> Loss:
        raise NotImplementedError

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        """The mean loss of the raw outputs `z` for these rows, and its gradient."""
        raise NotImplementedError

    def judge(self, z: Floats, rows: Indices) -> float:
        return self.error(z, rows)[0]

    def imitation(self, z: Floats) -> "Task":
        """The task of giving the raw outputs `z`."""
        raise NotImplementedError

    def losses(self, z: Floats, rows: Indices) -> Floats:
        """The mean loss for each target."""
        return np.array([self.error(z, rows)[0]])

    def excess_losses(self, z: Floats, truth: Floats) -> Floats:
        """What `z` adds to `losses` where `truth` are the best raw outputs."""
        raise NotImplementedError

    def blend(self, candidates: Floats, rows: Indices) -> Floats:
        """The weights, none negative, of the best sum of the candidates' outputs."""
        even = np.full(len(candidates), 1 / len(candidates))
        unit = abs(self.error(np.tensordot(even, candidates, 1), rows)[0]) + 1e-9
        # With few rows, the weights stay near to even ones that sum to 1.
        pull = 2 / len(rows)

        def objective(weights: Floats) -> tuple[float, Floats]:
            value, gradient = self.error(np.tensordot(weights, candidates, 1), rows)
            slopes = np.tensordot(candidates, gradient, 2)
            away = weights - even
            return value / unit + pull * away @ away, slopes / unit + 2 * pull * away

        return np.asarray(minimize(objective, even, jac=True, bounds=[(0, 4)] * len(even)).x)

    def _shares(self, rows: Indices) -> Floats:
        return np.asarray(self.weights[rows, None] / (self.weights[rows].sum() or 1))


class Classification(Task):
    head = "softmax"

    def loss(self, label_smoothing: float) -> Loss:
        return CrossEntropy(label_smoothing)

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        shares, true = self._shares(rows), (np.arange(len(rows)), self.y[rows])
        z = z - z.max(axis=1, keepdims=True)
        chances = np.exp(z)
        sums = chances.sum(axis=1)
        chances /= sums[:, None]
        chances[true] -= 1
        return float(shares[:, 0] @ (np.log(sums) - z[true])), shares * chances

    def judge(self, z: Floats, rows: Indices) -> float:
        """At the best of a few temperatures, since the blend will set one anyway."""
        return min(self.error(z * factor, rows)[0] for factor in (0.55, 0.75, 1.0, 1.3, 1.7))

    def imitation(self, z: Floats) -> Task:
        return _Imitation(
            softmax(z / _Imitation.temperature, axis=1), np.ones(len(z)), self.outputs
        )

    def excess_losses(self, z: Floats, truth: Floats) -> Floats:
        logs = log_softmax(truth.astype(np.float64), axis=1)
        return np.array([np.sum(np.exp(logs) * (logs - log_softmax(z, axis=1))) / len(z)])


class _Imitation(Classification):
    """y holds rows of probabilities, softened so that the unlikely classes count too."""

    temperature = 2.0

    def judge(self, z: Floats, rows: Indices) -> float:
        return float(-np.sum(self.y[rows] * log_softmax(z, axis=1)) / len(z))


class Regression(Task):
    head = "linear"

    def loss(self, label_smoothing: float) -> Loss:
        return SquaredError()

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        miss = z - self.y[rows]
        weighted = self._shares(rows) * miss
        return float((weighted * miss).sum()), 2 * weighted

    def imitation(self, z: Floats) -> Task:
        return Regression(z, np.ones(len(z)), self.outputs)

    def losses(self, z: Floats, rows: Indices) -> Floats:
        return np.asarray((self._shares(rows) * (z - self.y[rows]) ** 2).sum(axis=0))

    def excess_losses(self, z: Floats, truth: Floats) -> Floats:
        return np.asarray(((z - truth) ** 2).mean(axis=0))


class Spread(Task):
    """y holds sizes of errors, and the outputs are the logarithms of their means."""

    head = "exp"

    def loss(self, label_smoothing: float) -> Loss:
        return Poisson()

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        shares, y = self._shares(rows), self.y[rows]
        return float((shares * (np.exp(z) - y * z)).sum()), shares * (np.exp(z) - y)
