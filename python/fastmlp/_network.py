"""The public face of a network."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastmlp._base.arguments import integer, number
from fastmlp._base.types import Floats, TableLike
from fastmlp._data.arrays import as_inputs, as_output
from fastmlp._data.dataset import ClassWeight, Examples, Goal, make_examples
from fastmlp._engine import inference as _inference
from fastmlp._engine.architecture import MAX_LAYERS, Architecture
from fastmlp._engine.engine import Model
from fastmlp._history import History
from fastmlp._inspect.summary import Summary, summarise
from fastmlp._inspect.views import Gradients, LayerTrace, ParameterList
from fastmlp._io import state as _state
from fastmlp._layers import Dense, Layer, activation_name, with_frozen
from fastmlp._losses import LossLike, resolve_loss
from fastmlp._optimizers import Optimizer
from fastmlp._schedules import Schedule
from fastmlp._stopping import EarlyStopping
from fastmlp._training.fit import Callback, FitOptions, fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastmlp._inspect.diagnosis import Diagnosis


class Network:
    """A multilayer perceptron. Rows are examples: each dense layer computes `X @ W + b`.

    `sizes` lists the widths from the input to the output. `activation` follows each hidden layer
    and `output` the last one, where it also picks the default loss. One `seed` gives the same
    weights, shuffles and dropout on any number of threads.
    """

    __module__ = "fastmlp"  # what pickles refer to

    def __init__(
        self,
        sizes: Iterable[int],
        activation: str = "relu",
        output: str = "linear",
        *,
        init: str | None = None,
        dtype: DTypeLike = "float32",
        device: str = "cpu",
        seed: int | None = None,
    ) -> None:
        widths = list(islice(sizes, MAX_LAYERS + 2)) if isinstance(sizes, Iterable) else []
        if not 2 <= len(widths) <= MAX_LAYERS + 1:
            raise ValueError(
                f"sizes must list the input's width and those of 1 to {MAX_LAYERS:,} layers, "
                f"got {sizes!r:.80}"
            )
        if any(isinstance(width, Layer) for width in widths):
            raise TypeError(
                "sizes lists widths; for layers, use Network.from_layers(inputs, layers)"
            )
        inputs, *hidden, outputs = (integer(f"sizes[{i}]", w) for i, w in enumerate(widths))
        activation = activation_name("activation", activation)
        layers = [Dense(units, activation, init=init) for units in hidden]
        last_init = None if init == "sine" else init
        layers.append(Dense(outputs, activation_name("output", output), init=last_init))
        self._adopt(Model(Architecture(inputs, layers), dtype, device, seed))
        self._model.initialise()

    def _adopt(self, model: Model) -> None:
        self._model = model
        self._try_predict = model.engine.quick_predictor()

    @classmethod
    def _around(cls, model: Model) -> Self:
        network = cls.__new__(cls)
        network._adopt(model)
        return network

    @classmethod
    def from_layers(
        cls,
        inputs: int,
        layers: Iterable[Layer],
        *,
        dtype: DTypeLike = "float32",
        device: str = "cpu",
        seed: int | None = None,
    ) -> Self:
        """A network of any layers, for `inputs` columns."""
        model = Model(Architecture(inputs, layers), dtype, device, seed)
        model.initialise()
        return cls._around(model)

    @classmethod
    def from_torch(cls, module: Any, *, device: str = "cpu") -> Self:
        """A copy of a `torch.nn.Sequential` that predicts as it does in `eval` mode."""
        from fastmlp._io.importers import model_from_torch

        return cls._around(model_from_torch(module, device))

    @classmethod
    def from_sklearn(cls, estimator: Any, *, device: str = "cpu") -> Self:
        """A copy of a fitted `MLPRegressor`, or of an `MLPClassifier`'s probabilities."""
        from fastmlp._io.importers import model_from_sklearn

        return cls._around(model_from_sklearn(estimator, device))

    # Structure

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self._model.architecture.layers

    @property
    def n_inputs(self) -> int:
        return self._model.architecture.inputs

    @property
    def n_outputs(self) -> int:
        return self._model.architecture.outputs

    @property
    def n_layers(self) -> int:
        """The number of dense layers. The input is not one."""
        return len(self._model.architecture.dense)

    @property
    def n_parameters(self) -> int:
        return self._model.architecture.n_parameters

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._model.dtype

    @property
    def device(self) -> str:
        return self._model.device

    @property
    def seed(self) -> int:
        return self._model.seed

    @property
    def epoch(self) -> int:
        """Epochs completed with the current kind of optimizer."""
        return self._model.epoch

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns of the first data frame that was fitted. Later frames are matched by name."""
        return self._model.feature_names

    @property
    def weights(self) -> list[Floats]:
        """Each dense layer's (inputs, units) matrix, as a writable view."""
        return ParameterList("weights", self._model.of_dense(self._model.tensors, "weight"))

    @weights.setter
    def weights(self, values: Sequence[TableLike]) -> None:
        self.weights[:] = values

    @property
    def biases(self) -> list[Floats]:
        """Each dense layer's (units,) vector, as a writable view."""
        return ParameterList("biases", self._model.of_dense(self._model.tensors, "bias"))

    @biases.setter
    def biases(self, values: Sequence[TableLike]) -> None:
        self.biases[:] = values

    @property
    def parameters(self) -> Mapping[str, Floats]:
        """Every layer's tensors, as writable views, by names such as "layers.0.weight"."""
        return MappingProxyType(self._model.tensors)

    def freeze(self, *layers: int) -> None:
        """Stops these layers (positions in `layers`; all by default) from learning."""
        self._set_frozen(layers, True)

    def unfreeze(self, *layers: int) -> None:
        """Lets these layers (all by default) learn again."""
        self._set_frozen(layers, False)

    def _set_frozen(self, positions: Sequence[int], frozen: bool) -> None:
        layers = list(self.layers)
        for i in [self._position(i) for i in positions] or range(len(layers)):
            layers[i] = with_frozen(layers[i], frozen)
        with self._model.exclusive_fit:
            self._model.architecture = Architecture(self.n_inputs, layers)
            self._model.layer_rates = self._model.architecture.layer_rates()

    def _position(self, layer: int) -> int:
        return integer("layer", layer, -len(self.layers), len(self.layers) - 1)

    def summary(self) -> Summary:
        """A table of the layers, with their shapes and counts."""
        return summarise(self._model)

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draws a diagram of the network."""
        from fastmlp._inspect.plots import plot_network

        return plot_network(self._model, axes)

    def __repr__(self) -> str:
        sizes = "-".join(
            map(str, [self.n_inputs, *(n.outputs for n in self._model.architecture.dense)])
        )
        return f"<Network {sizes}, {self.n_parameters:,} parameters, {self.dtype} on {self.device}>"

    # Inference

    def predict(self, X: TableLike, out: Floats | None = None) -> Floats:
        """The (rows, outputs) result after the output activation; a 1-D row gives (outputs,)."""
        if out is None and (result := self._try_predict(X)) is not None:
            return result
        X, one_row = as_inputs(self._model, X)
        if out is None:
            result = self._try_predict(X)
            result = _inference.predict(self._model, X) if result is None else result
            return _inference.delivered(result, one_row)
        shape = (self.n_outputs,) if one_row else (X.shape[0], self.n_outputs)
        _inference.predict(self._model, X, as_output(self._model, out, shape))
        return out

    def trace(self, X: TableLike) -> list[LayerTrace]:
        """For each of `layers`, its values before the activation (`z`) and after it (`a`)."""
        X, one_row = as_inputs(self._model, X)
        taps = [(tap, n.outputs) for n in self._model.architecture.top for tap in (n.z, n.a)]
        values = [
            _inference.delivered(v, one_row) for v in _inference.tap_values(self._model, X, taps)
        ]
        return list(map(LayerTrace, values[::2], values[1::2]))

    def features(self, X: TableLike, layer: int = -2) -> Floats:
        """The output of one of `layers`: by default, the last hidden one."""
        X, one_row = as_inputs(self._model, X)
        node = self._model.architecture.top[self._position(layer)]
        (values,) = _inference.tap_values(self._model, X, [(node.a, node.outputs)])
        return _inference.delivered(values, one_row)

    def jacobian(self, X: TableLike) -> Floats:
        """The derivatives of the outputs by the inputs, as (rows, outputs, inputs)."""
        return _inference.jacobian(self._model, X)

    def jvp(self, X: TableLike, v: TableLike) -> Floats:
        """`jacobian @ v` for each row, for a `v` of shape (rows, inputs) or (inputs,)."""
        return _inference.jacobian_product(self._model, X, v, backward=False)

    def vjp(self, X: TableLike, v: TableLike) -> Floats:
        """`v @ jacobian` for each row, for a `v` of shape (rows, outputs) or (outputs,)."""
        return _inference.jacobian_product(self._model, X, v, backward=True)

    # Training

    def fit(
        self,
        X: TableLike,
        y: TableLike = None,
        epochs: int = 20,
        batch_size: int | str | None = None,
        optimizer: Optimizer | None = None,
        *,
        loss: LossLike = None,
        sample_weight: TableLike = None,
        class_weight: ClassWeight = None,
        validation: tuple[TableLike, ...] | float | None = None,
        shuffle: bool | str = True,
        l2: float = 0.0,
        clip_norm: float | None = None,
        averaging: float | None = None,
        schedule: Schedule | Sequence[Schedule] | None = None,
        early_stopping: EarlyStopping | bool | int | None = None,
        callbacks: Callback | Sequence[Callback] = (),
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        comm: Any = None,
        verbose: bool | None = None,
    ) -> History:
        """Trains on from the current weights and optimizer state.

        Args:
            X: (rows, inputs), dense, sparse or memory-mapped. Without `y`, (X, y) chunks.
            y: (rows, outputs), or (rows,) for one output or for class numbers.
            batch_size: Rows per step: 128 by default, or "full".
            optimizer: `Adam(1e-3)` by default.
            loss: A name, a loss object, or a function that returns a batch's loss and gradient.
            sample_weight: A batch's loss is Σ weight · loss / rows.
            class_weight: "balanced", or a weight for each class number.
            validation: (X, y), (X, y, sample_weight), or the share of rows to hold out.
            shuffle: True, False, or "blocks" for data on a slow disk.
            l2: Adds l2/2 · Σ weight² to the loss. Biases and norms are exempt.
            clip_norm: Scales each batch's gradient down to at most this norm.
            averaging: Keeps a moving average of the weights, with this decay per step.
            schedule: One or several of `WarmUp`, `Cosine`, `StepDecay` and `Plateau`.
            early_stopping: An `EarlyStopping`, its patience, or True.
            callbacks: `function(network, history)`, called after each epoch. True ends the fit.
            checkpoint: A file that the network is saved to after each epoch.
            resume: Counts the epochs already done towards `epochs` and the schedule.
            comm: An MPI communicator. Ranks pass their own rows; `batch_size` is global.
            verbose: Shows a progress bar. None does so on a terminal after two seconds.
        """
        options = FitOptions(
            epochs, batch_size, optimizer, loss, sample_weight, class_weight, validation, shuffle,
            l2, clip_norm, averaging, schedule, early_stopping, callbacks, checkpoint, resume,
            verbose,
        )  # fmt: skip
        return fit(self, self._model, X, y, options, comm)

    def _examples(
        self, X: TableLike, y: TableLike, loss: LossLike, weights: TableLike, l2: float
    ) -> Examples:
        goal = Goal(resolve_loss(loss, self._model.architecture.head), number("l2", l2, least=0))
        return make_examples(self._model, goal, X, y, weights)

    def loss(
        self, X: TableLike, y: TableLike, loss: LossLike = None, *, sample_weight: TableLike = None
    ) -> float:
        """The mean loss of the predictions."""
        return self._examples(X, y, loss, sample_weight, 0.0).mean_loss()

    def gradients(
        self,
        X: TableLike,
        y: TableLike,
        loss: LossLike = None,
        *,
        sample_weight: TableLike = None,
        l2: float = 0.0,
        training: bool = False,
    ) -> Gradients:
        """The gradient of `loss(X, y)`, shaped like the parameters.

        With `training`, it is that of the next step instead: with dropout and batch statistics.
        """
        value, flat = self._examples(X, y, loss, sample_weight, l2).loss_and_gradient(training)
        model, tensors = self._model, self._model.split(flat)
        return Gradients(
            value, model.of_dense(tensors, "weight"), model.of_dense(tensors, "bias"), tensors
        )

    def reset_optimizer(self) -> None:
        """Forgets the optimizer's moments and the counts of steps and epochs."""
        with self._model.exclusive_fit:
            self._model.reset_optimizer()

    def diagnose(self, X: TableLike, y: TableLike, loss: LossLike = None) -> "Diagnosis":
        """Measures each dense layer on these rows, and names what would hamper training."""
        from fastmlp._inspect.diagnosis import diagnose

        return diagnose(self._examples(X, y, loss, None, 0.0))

    # Files and copies

    def save(self, path: str | os.PathLike[str], *, optimizer: bool = True) -> None:
        """Writes one safetensors file, atomically. With `optimizer`, training resumes exactly."""
        from fastmlp._io.files import write

        write(path, _state.capture(self._model, optimizer))

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes the prediction as an ONNX model, with the input "X" and the output "Y"."""
        from fastmlp._io.onnx import export

        export(self._model, path)

    def to(self, device: str) -> Self:
        """Moves the network to `device`, and returns it. Earlier views no longer reach it."""
        if device != self.device:
            with self._model.exclusive_fit:
                self._adopt(_state.restore(_state.capture(self._model, True), device))
        return self

    def __getstate__(self) -> dict[str, Any]:
        description, tensors = _state.capture(self._model, True)
        own = {k: v for k, v in vars(self).items() if k not in ("_model", "_try_predict")}
        return {"description": description, "tensors": tensors, "device": self.device, "own": own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["own"])
        self._adopt(
            _state.restore(_state.State(state["description"], state["tensors"]), state["device"])
        )
