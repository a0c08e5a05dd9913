"""Fast multilayer perceptrons.

`Network` is for layers of your own choosing, `MLPClassifier` and `MLPRegressor` stand in for
scikit-learn's, and `TabularClassifier` and `TabularRegressor` take a raw table. `Predictor`
serves a trained network.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from fastmlp import activations, losses
from fastmlp._base.version import __version__ as __version__
from fastmlp._engine.errors import DivergenceError
from fastmlp._engine.runtime import (
    allow_tf32,
    build_info,
    get_num_threads,
    register_with_threadpoolctl,
    set_num_threads,
)
from fastmlp._equations import Equation
from fastmlp._history import History
from fastmlp._layers import Activation, BatchNorm, Dense, Dropout, Embedding, LayerNorm, Residual
from fastmlp._loading import load
from fastmlp._losses import (
    AbsoluteError,
    BinaryCrossEntropy,
    CrossEntropy,
    Gamma,
    Gaussian,
    Huber,
    Poisson,
    Quantile,
    SquaredError,
    Tweedie,
)
from fastmlp._network import Network
from fastmlp._optimizers import LBFGS, SGD, Adam, AdamW, LevenbergMarquardt
from fastmlp._predictor import Predictor
from fastmlp._schedules import Cosine, Plateau, StepDecay, WarmUp
from fastmlp._stopping import EarlyStopping

if TYPE_CHECKING:
    from fastmlp._sklearn.mlp import MLPClassifier as MLPClassifier
    from fastmlp._sklearn.mlp import MLPRegressor as MLPRegressor
    from fastmlp._sklearn.tabular import TabularClassifier as TabularClassifier
    from fastmlp._sklearn.tabular import TabularRegressor as TabularRegressor

register_with_threadpoolctl()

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
    "Equation",
    "Gamma",
    "Gaussian",
    "History",
    "Huber",
    "LayerNorm",
    "LevenbergMarquardt",
    "Network",
    "Plateau",
    "Poisson",
    "Predictor",
    "Quantile",
    "Residual",
    "SquaredError",
    "StepDecay",
    "Tweedie",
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
    "MLPClassifier": "._sklearn.mlp",
    "MLPRegressor": "._sklearn.mlp",
    "TabularClassifier": "._sklearn.tabular",
    "TabularRegressor": "._sklearn.tabular",
}


def __getattr__(name: str) -> Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module 'fastmlp' has no attribute {name!r}")
    return getattr(importlib.import_module(_ESTIMATORS[name], __name__), name)


def __dir__() -> list[str]:
    has_sklearn = importlib.util.find_spec("sklearn") is not None
    return [*__all__, *(_ESTIMATORS if has_sklearn else ()), "__version__"]
