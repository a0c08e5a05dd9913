"""A network's output activation and loss alone, so that one forward pass serves several figures."""

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import logits, predict
from fastmlp._engine.subset import Dataset, Subset
from fastmlp._layers import Activation


class Head:
    """It scores raw outputs for the rows of `data`: those that the loss is computed from."""

    def __init__(self, data: Subset) -> None:
        self._data, self._activation = data, data.objective.loss.needs_output
        self._y, self._weights = data.targets(), data.row_weights()
        layers = [Activation(self._activation or "linear")]
        architecture = Architecture(data.engine.architecture.outputs, layers)
        self._engine = Engine(architecture, data.dtype, "cpu", 0)

    def raw_outputs(self) -> Floats | None:
        """The network's own, or None if they have overflowed."""
        data = self._data
        data.check()
        z = np.asarray(
            logits(data.engine, data.inputs()) if self._activation else data.predictions()
        )
        return z if np.isfinite(z).all() else None

    def predictions(self, z: Floats) -> Floats:
        return predict(self._engine, z) if self._activation else z

    def mean_loss(self, z: Floats) -> float:
        dataset = Dataset(z, self._y)
        return Subset(self._engine, self._data.objective, dataset, self._weights).mean_loss()
