"""Whether a fit whose loss has stopped falling has converged, or has failed."""

import numpy as np

from fastmlp._data.scales import sample, unscaled_inputs, unscaled_targets
from fastmlp._engine.subset import Objective, Subset
from fastmlp._losses import CustomLoss, Gaussian
from fastmlp._training.head import Head

_NOTHING = 0.01  # of a constant's loss, explained or left
_FEW_ROWS, _MANY_CELLS = 512, 2**23


def judge_standstill(data: Subset, is_stuck: bool = False) -> tuple[str, str | None]:
    """The reason for stopping and, if that is a failure, a warning.

    `is_stuck` says that a line search gains nothing although the gradient is not zero.
    """
    few = sample(data, _FEW_ROWS)
    if is_stuck and _has_wrong_gradient(few):
        return "line_search_failed", (
            "L-BFGS found no lower loss along the gradient that the loss function returns, and "
            "finite differences of its value disagree with that gradient. Check its sign and scale"
        )
    if data.derivatives:  # the rows alone, often those of a boundary, do not tell
        return "converged", None
    explained = _explained(few)
    if explained < 10 * _NOTHING and data.rows > few.rows:  # a rare class needs a closer look
        architecture = data.engine.architecture
        most_rows = max(_MANY_CELLS // (architecture.inputs + architecture.outputs), _FEW_ROWS)
        explained = _explained(sample(data, most_rows))

    if explained >= (1 - _NOTHING if is_stuck else _NOTHING):
        return "converged", None
    # Unscaled data leaves a valley so narrow that a search stops anywhere along it.
    unscaled = unscaled_inputs(few) or unscaled_targets(few)
    if explained >= _NOTHING and not unscaled:
        return "converged", None
    problem = "while the model was no better than a constant"
    if explained >= _NOTHING:
        problem = "although its gradient is not zero"
    remedy = (
        f"{unscaled} Subtract each column's mean and divide by its standard deviation, as "
        "Network's standardize=True does"
        if unscaled
        else "Try another activation such as relu, a higher learning rate, a smaller penalty or "
        "more patience, unless X says nothing about y"
    )
    return "stalled", f"Training stalled: the loss stopped falling {problem}. {remedy}"


def _explained(data: Subset) -> float:
    """The fraction of the loss of the network's own mean output that its outputs remove."""
    loss, y, weights = data.objective.loss, data.targets(), data.row_weights()
    if (y == y[0]).all():
        return 1.0
    objective = Objective(loss, reports_balanced=True).standardized(data.engine)
    head = Head(data.but(objective=objective))
    if (z := head.raw_outputs()) is None:
        return 0.0
    constant = head.mean_loss(np.broadcast_to(z.mean(axis=0, dtype=np.float64), z.shape))
    floor = np.mean((1 if weights is None else weights[:, None]) * loss.lowest(y.astype(float)))
    # The Gaussian loss has no floor, but it is in nats.
    room = 1.0 if isinstance(loss, Gaussian) else abs(constant - float(floor))
    return (constant - head.mean_loss(z)) / room if room else 1.0


def _has_wrong_gradient(data: Subset) -> bool:
    loss = data.objective.loss
    if not isinstance(loss, CustomLoss):
        return False
    outputs, y = data.predictions().astype(np.float64), data.targets().astype(np.float64)
    weights = data.row_weights()
    weights = None if weights is None else weights.astype(np.float64)
    gradient = loss(outputs, y, weights)[1]
    if not gradient.any():
        return False

    def agrees(step: float) -> bool:
        shift = step * (abs(outputs).max() or 1) / abs(gradient).max() * gradient
        with np.errstate(all="ignore"):
            change = loss(outputs + shift, y, weights)[0] - loss(outputs - shift, y, weights)[0]
        return not np.isfinite(change) or bool(0.5 < change / (2 * np.sum(shift * gradient)) < 2)

    return not any(map(agrees, (1e-3, 1e-7)))  # the long step for noise, the short one for kinks
