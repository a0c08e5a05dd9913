"""What is being learned: the loss, and how held-out outputs are judged and blended."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from fastmlp._base.types import Floats, Indices, Numbers
from fastmlp._losses import CrossEntropy, Gamma, Loss, Poisson, Quantile, SquaredError, Tweedie

MAX_LOG = 60.0  # of a mean under the log link, so that its exponential stays finite


@dataclass(frozen=True)
class Task:
    y: Numbers
    weights: Floats  # with a mean of 1
    outputs: int
    head: ClassVar[str]
    temperature: ClassVar[float] = 1.0  # what the raw outputs are to be multiplied by
    loss_degree: ClassVar[int] = 2  # `losses` go with this power of the error that people quote

    @property
    def strata(self) -> Numbers:
        """What folds should hold a fair sample of."""
        return self.y.reshape(len(self.y), -1)[:, 0]

    def loss(self, label_smoothing: float) -> Loss:
        raise NotImplementedError

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        """The mean loss of the raw outputs `z` for these rows, and its gradient."""
        raise NotImplementedError

    def judge(self, z: Floats, rows: Indices) -> Floats:
        """The mean loss under each of a few adjustments that the blend could make anyway."""
        return np.array([self.error(z, rows)[0]])

    def intercept(self, z: Floats, rows: Indices) -> Floats:
        """What to add to each output, where training leaves a bias."""
        return np.zeros(self.outputs)

    def constant(self, rows: Indices) -> Floats:
        """The best raw outputs for these rows that ignore the inputs."""
        return self.intercept(np.zeros((len(rows), self.outputs)), rows)

    def first_outputs(self, rows: Indices) -> Floats:
        """What a network gives before it has learned. A bias would take many steps to get there."""
        return self.constant(rows)

    def residuals(self, z: Floats, rows: Indices) -> tuple[Floats, Floats]:
        """Each cell's score and information: their ratio is a Newton step on its output."""
        raise NotImplementedError

    def effect(self, step: Floats) -> Floats:
        """The change of the raw outputs that a Newton step stands for."""
        return step

    def imitation(self, z: Floats, rows: Indices, lean: float) -> Task:
        """The task of giving the raw outputs `z`, of which the first are those of `rows`.

        These go the fraction `lean` of the way from there to their targets.
        """
        raise NotImplementedError

    def _leaning(
        self, taught: Floats, truth: Floats, rows: Indices, lean: float
    ) -> tuple[Floats, Floats, int]:
        """The fields of an imitation."""
        y, weights = taught.astype(np.float32), np.ones(len(taught))
        y[: len(rows)] += lean * (truth - y[: len(rows)])
        weights[: len(rows)] = self.weights[rows]
        return y, weights, self.outputs

    def losses(self, z: Floats, rows: Indices) -> Floats:
        """The mean loss for each target."""
        return np.array([self.error(z, rows)[0]])

    def blend(self, candidates: Floats, rows: Indices) -> Floats:
        """The weights, none negative, of the best sum of the candidates' outputs."""
        even = np.full(len(candidates), 1 / len(candidates))
        unit = abs(self.error(np.tensordot(even, candidates, 1), rows)[0]) + 1e-9
        # With few rows, the weights stay near to even ones that sum to 1.
        penalty = 2 / len(rows)

        def objective(weights: Floats) -> tuple[float, Floats]:
            value, gradient = self.error(np.tensordot(weights, candidates, 1), rows)
            gradient = np.tensordot(candidates, gradient, 2)
            away = weights - even
            return value / unit + penalty * away @ away, gradient / unit + 2 * penalty * away

        # L-BFGS-B stalls far from the optimum when candidates are this much alike.
        best = minimize(objective, even, method="SLSQP", jac=True, bounds=[(0, 4)] * len(even))
        return np.asarray(best.x if best.fun <= 1 else even)

    def fractions(self, rows: Indices) -> Floats:
        """Each row's part of their total weight, as a column."""
        return np.asarray(self.weights[rows, None] / (self.weights[rows].sum() or 1))


class Classification(Task):
    head = "softmax"
    loss_degree = 1

    def loss(self, label_smoothing: float) -> Loss:
        return CrossEntropy(label_smoothing)

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        fractions, true = self.fractions(rows), (np.arange(len(rows)), self.y[rows])
        z = z - z.max(axis=1, keepdims=True)
        chances = np.exp(z)
        sums = chances.sum(axis=1)
        chances /= sums[:, None]
        chances[true] -= 1
        chances *= fractions
        return float(fractions[:, 0] @ (np.log(sums) - z[true])), chances

    def judge(self, z: Floats, rows: Indices) -> Floats:
        z = z - z.max(axis=1, keepdims=True)
        true = z[np.arange(len(rows)), self.y[rows]]
        losses = [np.log(np.exp(z * f).sum(axis=1)) - true * f for f in (0.55, 0.75, 1, 1.3, 1.7)]
        return np.asarray(losses @ self.fractions(rows)[:, 0])

    def constant(self, rows: Indices) -> Floats:
        totals = np.bincount(self.y[rows], self.weights[rows], self.outputs)
        return np.asarray(np.log(totals + 1e-9))

    def first_outputs(self, rows: Indices) -> Floats:
        return np.zeros(self.outputs)  # a rare class would start too far down

    def residuals(self, z: Floats, rows: Indices) -> tuple[Floats, Floats]:
        chances = softmax(z, axis=1)
        return (self.y[rows, None] == np.arange(self.outputs)) - chances, chances * (1 - chances)

    def imitation(self, z: Floats, rows: Indices, lean: float) -> Task:
        truth = np.equal(self.y[rows, None], np.arange(self.outputs)).astype(z.dtype)
        taught = softmax(z / _Imitation.temperature, axis=1)
        return _Imitation(*self._leaning(taught, truth, rows, lean))


class _Imitation(Classification):
    """y holds rows of probabilities, softened so that the unlikely classes count too."""

    temperature = 2.0

    def judge(self, z: Floats, rows: Indices) -> Floats:
        return np.array([-np.sum(self.y[rows] * log_softmax(z, axis=1)) / len(z)])


class Regression(Task):
    head = "linear"

    def loss(self, label_smoothing: float) -> Loss:
        return SquaredError()

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        miss = z - self.y[rows]
        weighted = self.fractions(rows) * miss
        return float((weighted * miss).sum()), 2 * weighted

    def constant(self, rows: Indices) -> Floats:
        return np.asarray((self.fractions(rows) * self.y[rows]).sum(axis=0))

    def residuals(self, z: Floats, rows: Indices) -> tuple[Floats, Floats]:
        return self.y[rows] - z, np.ones_like(z)

    def imitation(self, z: Floats, rows: Indices, lean: float) -> Task:
        return Regression(*self._leaning(z, self.y[rows], rows, lean))

    def losses(self, z: Floats, rows: Indices) -> Floats:
        return np.asarray((self.fractions(rows) * (z - self.y[rows]) ** 2).sum(axis=0))


@dataclass(frozen=True)
class QuantileRegression(Regression):
    level: float
    loss_degree = 1

    def loss(self, label_smoothing: float) -> Loss:
        return Quantile(self.level)

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        miss = z - self.y[rows]
        gradient = self.fractions(rows) * ((miss > 0) - self.level)
        return float((gradient * miss).sum()), gradient

    def intercept(self, z: Floats, rows: Indices) -> Floats:
        misses = self.y[rows] - z
        order = misses.argsort(axis=0)
        below = (self.fractions(rows)[order, 0].cumsum(axis=0) < self.level).sum(axis=0)
        # Five neighbours are averaged, so that no one row's target is kept.
        near = np.clip(below - 2, 0, max(len(rows) - 5, 0)) + np.arange(min(len(rows), 5))[:, None]
        return np.asarray(np.take_along_axis(np.sort(misses, axis=0), near, 0).mean(axis=0))

    def constant(self, rows: Indices) -> Floats:
        return Task.constant(self, rows)

    def residuals(self, z: Floats, rows: Indices) -> tuple[Floats, Floats]:
        misses = self.y[rows] - z
        return misses - misses.mean(axis=0), np.ones_like(z)

    def losses(self, z: Floats, rows: Indices) -> Floats:
        miss = z - self.y[rows]
        return np.asarray((self.fractions(rows) * ((miss > 0) - self.level) * miss).sum(axis=0))

    def imitation(self, z: Floats, rows: Indices, lean: float) -> Task:
        """The targets would pull towards their mean, so the student keeps to its teachers."""
        return super().imitation(z, rows, 0)


@dataclass(frozen=True)
class LogLinkRegression(Task):
    """The outputs are logarithms of means, and the variance grows as mean ** `power`."""

    power: float
    head = "exp"

    def loss(self, label_smoothing: float) -> Loss:
        return {1.0: Poisson(), 2.0: Gamma()}.get(self.power) or Tweedie(self.power)

    def _half_deviance(self, z: Floats, y: Floats) -> Floats:
        p, z, y = self.power, _bounded(z), y.astype(np.float64)
        if p == 1:
            return np.asarray(np.exp(z) - y + y * (np.log(np.where(y > 0, y, 1)) - z))
        if p == 2:
            return np.asarray(y * np.exp(-z) - 1 - np.log(y) + z)
        loss = np.exp((2 - p) * z) / (2 - p) + y * np.exp((1 - p) * z) / (p - 1)
        return np.asarray(loss - Tweedie(p).lowest(y))

    def error(self, z: Floats, rows: Indices) -> tuple[float, Floats]:
        return float(self.losses(z, rows).sum()), -self.fractions(rows) * self.residuals(z, rows)[0]

    def intercept(self, z: Floats, rows: Indices) -> Floats:
        score, information = (
            (self.fractions(rows) * cells).sum(axis=0) for cells in self.residuals(z, rows)
        )
        return self.effect(score / information)

    def residuals(self, z: Floats, rows: Indices) -> tuple[Floats, Floats]:
        information = np.exp((2 - self.power) * (z := _bounded(z)))
        return self.y[rows] * np.exp((1 - self.power) * z) - information, information

    def effect(self, step: Floats) -> Floats:
        return np.asarray(np.log1p(np.maximum(step, -0.999)))

    def imitation(self, z: Floats, rows: Indices, lean: float) -> Task:
        fields = self._leaning(np.exp(_bounded(z)), self.y[rows], rows, lean)
        return LogLinkRegression(*fields, self.power)

    def losses(self, z: Floats, rows: Indices) -> Floats:
        return np.asarray((self.fractions(rows) * self._half_deviance(z, self.y[rows])).sum(axis=0))


def _bounded(z: Floats) -> Floats:
    return np.asarray(np.clip(z, -MAX_LOG, MAX_LOG), np.float64)
