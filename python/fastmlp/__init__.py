"""Fast multilayer perceptrons."""

import importlib.util
from typing import TYPE_CHECKING, Any

from . import activations, losses
from ._files import load
from ._history import History
from ._layers import Activation, BatchNorm, Dense, Dropout, Embedding, LayerNorm, Residual
from ._losses import (
    AbsoluteError,
    BinaryCrossEntropy,
    CrossEntropy,
    Gaussian,
    Huber,
    Poisson,
    Quantile,
    SquaredError,
)
from ._network import Network
from ._optimizers import LBFGS, SGD, Adam, AdamW
from ._runtime import allow_tf32, build_info, get_num_threads, set_num_threads
from ._schedules import Cosine, Plateau, StepDecay, WarmUp
from ._solvers import DivergenceError
from ._stopping import EarlyStopping

if TYPE_CHECKING:
    from ._mlp import MLPClassifier as MLPClassifier
    from ._mlp import MLPRegressor as MLPRegressor
    from ._tabular import TabularClassifier as TabularClassifier
    from ._tabular import TabularRegressor as TabularRegressor

if importlib.util.find_spec("threadpoolctl"):
    from . import _threadpoolctl  # noqa: F401

__version__ = "0.1.0"

__all__ = [
    "LBFGS",
    "SGD",
    "AbsoluteError",
    "Activation",
    "Adam",
    "AdamW",
    "BatchNorm",
    "BinaryCrossEntropy",
    "Cosine",
    "CrossEntropy",
    "Dense",
    "DivergenceError",
    "Dropout",
    "EarlyStopping",
    "Embedding",
    "Gaussian",
    "History",
    "Huber",
    "LayerNorm",
    "Network",
    "Plateau",
    "Poisson",
    "Quantile",
    "Residual",
    "SquaredError",
    "StepDecay",
    "WarmUp",
    "activations",
    "allow_tf32",
    "build_info",
    "get_num_threads",
    "load",
    "losses",
    "set_num_threads",
]

# These need scikit-learn, so they load on first use and `import *` leaves them out.
_ESTIMATORS = {
    "MLPClassifier": "._mlp",
    "MLPRegressor": "._mlp",
    "TabularClassifier": "._tabular",
    "TabularRegressor": "._tabular",
}


def __getattr__(name: str) -> Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module 'fastmlp' has no attribute {name!r}")
    return getattr(importlib.import_module(_ESTIMATORS[name], __name__), name)
