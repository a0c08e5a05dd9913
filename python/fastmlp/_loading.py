"""Opens a model file, whatever kind of model it holds."""

from typing import Any

from fastmlp._engine.engine import Engine
from fastmlp._io.atomic import PathLike
from fastmlp._io.files import reading
from fastmlp._io.predictor_state import as_packed
from fastmlp._io.state import as_snapshot
from fastmlp._network import network_on
from fastmlp._predictor import predictor_on


def load(path: PathLike, *, device: str = "cpu") -> Any:
    """Open a file that a model's `save` wrote. Loading runs no code.

    Parameters
    ----------
    path : str or path
        A file from this release or from an earlier one.
    device : {"cpu", "cuda", "cuda:N"}, default="cpu"
        Where the model is to run. A `Predictor` runs on the CPU alone.

    Returns
    -------
    Network, Predictor, TabularClassifier or TabularRegressor
        The model that was saved.

    Examples
    --------
    >>> fm.Network([3, 8, 1]).save("net.safetensors")
    >>> fm.load("net.safetensors")
    <Network 3-8-1, 41 parameters, float32 on cpu>
    """
    with reading(path) as state:
        kind = state.description["kind"]
        if kind == "network":
            return network_on(Engine.from_snapshot(as_snapshot(state), device))
        if kind == "predictor":
            if device != "cpu":
                raise ValueError(f"a Predictor runs on the CPU alone, got device={device!r}")
            return predictor_on(as_packed(state))
        if kind in ("tabular_classifier", "tabular_regressor"):
            from fastmlp._sklearn.tabular import TabularClassifier, TabularRegressor

            estimator = TabularClassifier if kind == TabularClassifier._kind else TabularRegressor
            return estimator._load(state, device)
        raise ValueError(f"it holds an unknown kind of model, {kind!r:.60}")
