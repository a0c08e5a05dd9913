"""The methods of `Network` that lead to and from other libraries and languages."""

from typing import Any, Self

from fastmlp._engine.engine import Engine
from fastmlp._io.atomic import PathLike


class NetworkExchange:
    _engine: Engine

    @classmethod
    def _on(cls, engine: Engine) -> Self:
        network = cls.__new__(cls)
        network._engine = engine
        return network

    @classmethod
    def from_torch(cls, module: Any, *, device: str = "cpu") -> Self:
        """Copy a PyTorch model. It is refused unless the copy agrees with it on probe rows.

        Parameters
        ----------
        module : torch.nn.Sequential
            Of `Linear`, `LayerNorm`, `BatchNorm1d`, `Dropout`, `Flatten`, `Identity` and
            fastmlp's activations.
        device : {"cpu", "cuda"}, default="cpu"
            Where the copy is to run.

        Returns
        -------
        Network
            One that predicts as the module does in `eval` mode.
        """
        from fastmlp._io.importers import engine_from_torch

        return cls._on(engine_from_torch(module, device))

    @classmethod
    def from_sklearn(cls, estimator: Any, *, device: str = "cpu") -> Self:
        """Copy a scikit-learn MLP. It is refused unless the copy agrees with it on probe rows.

        Parameters
        ----------
        estimator : MLPRegressor or MLPClassifier
            A fitted one.
        device : {"cpu", "cuda"}, default="cpu"
            Where the copy is to run.

        Returns
        -------
        Network
            One that gives its predictions or probabilities: for two classes, the second one's.
        """
        from fastmlp._io.importers import engine_from_sklearn

        return cls._on(engine_from_sklearn(estimator, device))

    def to_onnx(self, path: PathLike) -> None:
        """Write the prediction as an ONNX model, with the input "X" and the output "Y".

        A row that `predict` would refuse gives NaN there.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from fastmlp._io.onnx import export

        export(self._engine, path)
