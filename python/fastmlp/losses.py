"""The losses, as functions of predictions and targets. Each returns the mean, as training does."""

from collections.abc import Iterable

import numpy as np

from fastmlp import _losses
from fastmlp._base.types import Floats, TableLike
from fastmlp._data.arrays import as_numbers
from fastmlp._layers import Activation
from fastmlp._network import Network


def _evaluate(loss: _losses.Loss, z: TableLike, y: TableLike) -> float:
    z = as_numbers("prediction", z)
    if z.ndim < 2:
        is_row = isinstance(loss, _losses.CrossEntropy)
        z = z.reshape(1, -1) if is_row else z.reshape(-1, 1)
        y = as_numbers("y", y).reshape(1, -1) if is_row else y
    layers = [Activation(loss.needs_output or "linear")]
    return Network.from_layers(z.shape[-1], layers, dtype="float64").loss(z, y, loss)


def _log(name: str, values: TableLike, most: float = 1.0) -> Floats:
    """Zero is taken as the smallest float, so a certain mistake costs 708 and not infinity."""
    values = as_numbers(name, values).astype(np.float64)
    if (wrong := values[~((values >= 0) & (values <= most))]).size:
        raise ValueError(f"{name} must lie between 0 and {most:g}, got {wrong[0]}")
    return np.asarray(np.log(np.maximum(values, np.finfo(np.float64).tiny)))


def squared_error(prediction: TableLike, y: TableLike) -> float:
    return _evaluate(_losses.SquaredError(), prediction, y)


def absolute_error(prediction: TableLike, y: TableLike) -> float:
    return _evaluate(_losses.AbsoluteError(), prediction, y)


def huber(prediction: TableLike, y: TableLike, delta: float = 1.0) -> float:
    return _evaluate(_losses.Huber(delta), prediction, y)


def quantile(prediction: TableLike, y: TableLike, levels: float | Iterable[float] = 0.5) -> float:
    return _evaluate(_losses.Quantile(levels), prediction, y)


def poisson(rate: TableLike, y: TableLike) -> float:
    return _evaluate(_losses.Poisson(), _log("rate", rate, np.inf), y)


def gaussian(prediction: TableLike, y: TableLike) -> float:
    """`prediction` holds each row's means and then its log-variances."""
    return _evaluate(_losses.Gaussian(), prediction, y)


def binary_cross_entropy(
    prediction: TableLike, y: TableLike, *, from_logits: bool = False
) -> float:
    """`prediction` holds the probabilities of 1."""
    if not from_logits:
        p = as_numbers("prediction", prediction).astype(np.float64)
        prediction = _log("prediction", p) - _log("prediction", 1 - p)
    return _evaluate(_losses.BinaryCrossEntropy(), prediction, y)


def cross_entropy(prediction: TableLike, y: TableLike, *, from_logits: bool = False) -> float:
    """`prediction` holds rows of probabilities, and `y` class numbers or such rows."""
    if not from_logits:
        prediction = _log("prediction", prediction)
        if not np.allclose(np.exp(prediction).sum(axis=-1), 1, atol=0.02):
            raise ValueError("prediction must have rows that sum to 1; or see binary_cross_entropy")
    return _evaluate(_losses.CrossEntropy(), prediction, y)
