"""The methods of `Network` that lead to and from other libraries and languages."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from fastmlp._engine.engine import Engine
from fastmlp._io.atomic import PathLike
from fastmlp._io.exporting import Exporting

if TYPE_CHECKING:
    from fastmlp._io.graph.model import LoweredModel


class NetworkExchange(Exporting):
    _engine: Engine

    @classmethod
    def _on(cls, engine: Engine) -> Self:
        network = cls.__new__(cls)
        network._engine = engine
        return network

    def _for_export(self) -> LoweredModel:
        from fastmlp._io.graph.model import describe_network

        return describe_network(self._engine)

    @classmethod
    def from_torch(
        cls,
        module: Any,
        output: str | None = None,
        *,
        input_shape: int | Iterable[int] | None = None,
        device: str = "cpu",
    ) -> Self:
        """Copy a PyTorch model. It is refused unless the copy agrees with it on probe rows.

        Parameters
        ----------
        module : torch.nn.Module
            Any whose `forward` takes one tensor through a stack of our layers, however it spells
            them. Layers that are frozen stay so. A final `LogSoftmax` becomes a softmax.
        output : str, optional
            An activation to add at the end, such as "softmax" for a model that ends in logits.
        input_shape : int or tuple of int, optional
            The shape of one row, if its layers do not show it. The copy takes rows flattened.
        device : {"cpu", "cuda", "cuda:N"}, default="cpu"
            Where the copy is to run.

        Returns
        -------
        Network
            One that predicts as the module does in `eval` mode.

        Examples
        --------
        >>> from torch import nn
        >>> module = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 3))
        >>> [layer.activation for layer in fm.Network.from_torch(module, "softmax").layers]
        ['gelu', 'softmax']
        """
        from fastmlp._io.torch.reader import engine_from_torch

        return cls._on(engine_from_torch(module, output, input_shape, device))

    @classmethod
    def from_onnx(cls, path: PathLike, output: str | None = None, *, device: str = "cpu") -> Self:
        """Copy the MLP in an ONNX file. It is refused unless the copy agrees on probe rows.

        Parameters
        ----------
        path : str or path
            A file with one input, such as PyTorch, Keras, skl2onnx and `to_onnx` write.
        output : str, optional
            An activation to add at the end, such as "softmax" for a model that ends in logits.
        device : {"cpu", "cuda", "cuda:N"}, default="cpu"
            Where the copy is to run.

        Returns
        -------
        Network
            One that gives the file's output. For a classifier, that is its probabilities: if one
            sigmoid decides between two classes, the second one's.

        Examples
        --------
        >>> fm.Network([3, 8, 1], "silu").to_onnx("net.onnx")
        >>> fm.Network.from_onnx("net.onnx")
        <Network 3-8-1, 41 parameters, float32 on cpu>
        """
        from fastmlp._io.onnx.reader import engine_from_onnx

        return cls._on(engine_from_onnx(path, output, device))

    @classmethod
    def from_sklearn(cls, estimator: Any, *, device: str = "cpu") -> Self:
        """Copy a scikit-learn MLP. It is refused unless the copy agrees with it on probe rows.

        Parameters
        ----------
        estimator : MLPRegressor or MLPClassifier
            A fitted one.
        device : {"cpu", "cuda", "cuda:N"}, default="cpu"
            Where the copy is to run.

        Returns
        -------
        Network
            One that gives its predictions or probabilities: for two classes, the second one's.
        """
        from fastmlp._io.scikit_learn import engine_from_sklearn

        return cls._on(engine_from_sklearn(estimator, device))

    def to_torch(self) -> Any:
        """Copy the network into PyTorch's own modules, which need nothing of fastmlp.

        Returns
        -------
        torch.nn.Module
            On the CPU and in `eval` mode. It is a `Sequential` if PyTorch has a module for each
            layer, and otherwise a `torch.fx.GraphModule`. Layers that are frozen stay so.

        Examples
        --------
        >>> [type(part).__name__ for part in fm.Network([3, 8, 1]).to_torch()]
        ['Linear', 'ReLU', 'Linear']
        """
        from fastmlp._io.torch.writer import as_module

        return as_module(self._for_export())
