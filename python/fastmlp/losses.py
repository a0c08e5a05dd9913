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
    """Compute the mean of (prediction - y)².

    Parameters
    ----------
    prediction : array-like of shape (rows, targets) or (rows,)
        The predictions.
    y : array-like of shape (rows, targets) or (rows,)
        The targets.

    Returns
    -------
    float
        The mean loss.
    """
    return _evaluate(_losses.SquaredError(), prediction, y)


def absolute_error(prediction: TableLike, y: TableLike) -> float:
    """Compute the mean of `abs(prediction - y)`.

    Parameters
    ----------
    prediction : array-like of shape (rows, targets) or (rows,)
        The predictions.
    y : array-like of shape (rows, targets) or (rows,)
        The targets.

    Returns
    -------
    float
        The mean loss.
    """
    return _evaluate(_losses.AbsoluteError(), prediction, y)


def huber(prediction: TableLike, y: TableLike, delta: float = 1.0) -> float:
    """Compute half the squared error for small errors, and a linear loss for large ones.

    Parameters
    ----------
    prediction : array-like of shape (rows, targets) or (rows,)
        The predictions.
    y : array-like of shape (rows, targets) or (rows,)
        The targets.
    delta : float, default=1.0
        The error at which the loss turns linear.

    Returns
    -------
    float
        The mean loss.
    """
    return _evaluate(_losses.Huber(delta), prediction, y)


def quantile(prediction: TableLike, y: TableLike, levels: float | Iterable[float] = 0.5) -> float:
    """Compute the pinball loss.

    Parameters
    ----------
    prediction : array-like of shape (rows, targets · levels) or (rows,)
        For each target, a column for each level.
    y : array-like of shape (rows, targets) or (rows,)
        The targets.
    levels : float or list of float, default=0.5
        The quantiles that are predicted.

    Returns
    -------
    float
        The mean loss.
    """
    return _evaluate(_losses.Quantile(levels), prediction, y)


def poisson(rate: TableLike, y: TableLike) -> float:
    """Compute the mean of rate - y·log(rate).

    Parameters
    ----------
    rate : array-like of shape (rows, targets) or (rows,)
        The predicted means.
    y : array-like of shape (rows, targets) or (rows,)
        The counts.

    Returns
    -------
    float
        The mean loss.
    """
    return _evaluate(_losses.Poisson(), _log("rate", rate, np.inf), y)


def gamma(mean: TableLike, y: TableLike) -> float:
    """Compute the mean of log(mean) + y / mean.

    Parameters
    ----------
    mean : array-like of shape (rows, targets) or (rows,)
        The predicted means.
    y : array-like of shape (rows, targets) or (rows,)
        The targets, above zero.

    Returns
    -------
    float
        The mean loss.
    """
    return _evaluate(_losses.Gamma(), _log("mean", mean, np.inf), y)


def tweedie(mean: TableLike, y: TableLike, power: float = 1.5) -> float:
    """Compute the mean of mean²⁻ᵖ / (2 - p) + y · mean¹⁻ᵖ / (p - 1).

    Parameters
    ----------
    mean : array-like of shape (rows, targets) or (rows,)
        The predicted means.
    y : array-like of shape (rows, targets) or (rows,)
        The targets, which are not negative.
    power : float, default=1.5
        p, between 1 and 2.

    Returns
    -------
    float
        The mean loss.
    """
    return _evaluate(_losses.Tweedie(power), _log("mean", mean, np.inf), y)


def gaussian(prediction: TableLike, y: TableLike) -> float:
    """Compute the mean of ½(log variance + (mean - y)² / variance).

    Parameters
    ----------
    prediction : array-like of shape (rows, 2 · targets)
        Each row's means, and then its log-variances.
    y : array-like of shape (rows, targets) or (rows,)
        The targets.

    Returns
    -------
    float
        The mean loss.
    """
    return _evaluate(_losses.Gaussian(), prediction, y)


def binary_cross_entropy(
    prediction: TableLike, y: TableLike, *, from_logits: bool = False
) -> float:
    """Compute the log loss of answers of yes or no.

    Parameters
    ----------
    prediction : array-like of shape (rows, targets) or (rows,)
        The probabilities of 1.
    y : array-like of shape (rows, targets) or (rows,)
        From 0 to 1.
    from_logits : bool, default=False
        Takes `prediction` for what enters the sigmoid.

    Returns
    -------
    float
        The mean loss.
    """
    if not from_logits:
        p = as_numbers("prediction", prediction).astype(np.float64)
        prediction = _log("prediction", p) - _log("prediction", 1 - p)
    return _evaluate(_losses.BinaryCrossEntropy(), prediction, y)


def cross_entropy(prediction: TableLike, y: TableLike, *, from_logits: bool = False) -> float:
    """Compute the log loss of a choice among classes.

    Parameters
    ----------
    prediction : array-like of shape (rows, classes) or (classes,)
        Rows of probabilities.
    y : array-like of shape (rows, targets) or (rows,)
        Class numbers, or rows of probabilities.
    from_logits : bool, default=False
        Takes `prediction` for what enters the softmax.

    Returns
    -------
    float
        The mean loss.
    """
    if not from_logits:
        prediction = _log("prediction", prediction)
        if not np.allclose(np.exp(prediction).sum(axis=-1), 1, atol=0.02):
            raise ValueError("prediction must have rows that sum to 1; or see binary_cross_entropy")
    return _evaluate(_losses.CrossEntropy(), prediction, y)
