"""The public face of a model for serving."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastmlp._base.arguments import choice
from fastmlp._base.pickling import PickledByPublicName
from fastmlp._base.types import Floats, TableLike
from fastmlp._data.arrays import as_inputs
from fastmlp._data.frames import text_names
from fastmlp._engine.engine import Engine
from fastmlp._engine.packed import PRECISIONS, MeasuredError, PackedModel, pack
from fastmlp._io.atomic import PathLike
from fastmlp._io.exporting import Exporting
from fastmlp._io.files import write
from fastmlp._io.predictor_state import as_packed, packed_as_state
from fastmlp._io.state import State
from fastmlp._layers import Layer
from fastmlp._network import Network, engine_of, predict_table

if TYPE_CHECKING:
    from fastmlp._io.graph.model import LoweredModel

_MOST_QUIET_ERROR = 0.1  # relative to the deviation of the outputs


class Predictor(Exporting, PickledByPublicName):
    """An immutable copy of a network for serving on a CPU, which any number of threads may share.

    Dropout is left out, batch norms are folded into dense layers, and weights are rounded and
    packed once. A layer with fewer than 16 inputs or units stays in float32.

    Parameters
    ----------
    network : Network
        What to copy. For an MLP estimator, pass its `network_`.
    precision : {"float64", "float32", "bfloat16", "int8"}, optional
        That of the factors of its products. By default, the network's own.
    calibration : array-like of shape (rows, inputs), optional
        Typical rows, such as a thousand from training, on which `error` is measured. int8 needs
        them for the range of each layer's inputs. What later lies beyond a range is not clipped,
        but multiplied in float32.

    Attributes
    ----------
    precision : str
        As it was chosen.
    error : named tuple or None
        How far its outputs were from the network's on the calibration rows.

    Warns
    -----
    RuntimeWarning
        If `error.relative` is above 0.1.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((500, 20))
    >>> net = fm.Network([20, 64, 3], output="softmax", seed=0)
    >>> fast = fm.Predictor(net, precision="int8", calibration=X)
    >>> fast.predict(X).shape, fast.error.relative < 0.05
    ((500, 3), True)
    """

    def __init__(
        self, network: Network, precision: str | None = None, *, calibration: TableLike = None
    ) -> None:
        if not isinstance(network, Network):
            hint = ": pass its network_" if hasattr(type(network), "network_") else ""
            raise TypeError(f"network must be a Network, got {type(network).__name__}{hint}")
        precision = network.precision if precision is None else precision
        precision = choice("precision", precision, PRECISIONS)
        source = Engine.from_snapshot(engine_of(network).snapshot(with_optimizer=False), "cpu")
        if calibration is not None:
            calibration, _ = as_inputs(source, calibration, "calibration")
            if calibration.shape[0] == 0:
                raise ValueError("calibration must have at least one row")
        elif precision == "int8":
            raise ValueError("int8 needs typical rows to find its ranges on: pass calibration=X")
        self._hold(pack(source, precision, calibration))
        if self.error and self.error.relative > _MOST_QUIET_ERROR:
            warnings.warn(
                f"at {precision}, the error on the calibration rows is {self.error.relative:.0%} "
                "of the outputs' deviation. Try a higher precision, or training on scaled inputs",
                RuntimeWarning,
                stacklevel=2,
            )

    def _hold(self, model: PackedModel) -> Self:
        self._model, self._try_predict = model, model.engine.try_predict
        return self

    @property
    def precision(self) -> str:
        """That of the factors of its products."""
        return self._model.engine.precision

    @property
    def error(self) -> MeasuredError | None:
        """How far its outputs were from the network's on the calibration rows, if it had any.

        It has `rows`; the `largest` and the `rms` difference; `relative`, which is `rms` over the
        deviation of the network's outputs; and `agreement`, the fraction of rows that kept their
        class, or None unless the output is a softmax or a sigmoid.
        """
        return self._model.error

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The descriptions of the layers that are left after folding."""
        return self._model.engine.architecture.layers

    @property
    def n_inputs(self) -> int:
        """The number of columns that it takes."""
        return self._model.engine.architecture.inputs

    @property
    def n_outputs(self) -> int:
        """The number of columns that it gives."""
        return self._model.engine.architecture.outputs

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its results: float32, unless its precision is float64."""
        return self._model.engine.dtype

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns that the network was fitted on. All frames are matched by name."""
        return text_names(self._model.engine.record.input_names)

    def predict(self, X: TableLike, out: Floats | None = None) -> Floats:
        """Compute the outputs, after the output activation.

        Parameters
        ----------
        X : array-like of shape (rows, inputs) or (inputs,)
            An array, a data frame or a sparse matrix. One row gives results without that axis.
        out : ndarray, optional
            Where to write the result. It must have its shape, and the predictor's dtype.

        Returns
        -------
        ndarray of shape (rows, outputs) or (outputs,)
            The predictions, or `out`.
        """
        if out is None and (result := self._try_predict(X)) is not None:
            return result
        return predict_table(self._model.engine, X, out)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, atomically. `fastmlp.load` opens it, on any CPU.

        Parameters
        ----------
        path : str or path
            A regular file, which keeps its owner and permissions, or a new one.
        """
        write(path, packed_as_state(self._model))

    def _for_export(self) -> LoweredModel:
        from fastmlp._io.graph.model import describe_network

        return describe_network(self._model.engine, self._model.quantised)

    def __repr__(self) -> str:
        return f"<Predictor {self._model.engine.architecture.sizes}, {self.precision}>"

    def __getstate__(self) -> dict[str, Any]:
        own = {k: v for k, v in vars(self).items() if k not in ("_model", "_try_predict")}
        return packed_as_state(self._model)._asdict() | {"own": own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["own"])
        self._hold(as_packed(State(state["description"], state["tensors"])))


def predictor_on(model: PackedModel) -> Predictor:
    return Predictor.__new__(Predictor)._hold(model)
