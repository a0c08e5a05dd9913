"""The public face of a network."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastmlp._base.arguments import flag, integer, number
from fastmlp._base.pickling import PickledByPublicName
from fastmlp._base.types import Floats, TableLike
from fastmlp._data.arrays import as_dense_inputs, as_inputs, as_output, as_vectors
from fastmlp._data.dataset import read_rows
from fastmlp._data.derivatives import Equations, with_derivatives
from fastmlp._data.frames import text_names
from fastmlp._data.standardization import lacks_scales
from fastmlp._data.weights import ClassWeight
from fastmlp._engine import inference
from fastmlp._engine.architecture import MAX_LAYERS, Architecture
from fastmlp._engine.engine import Engine, network_precision
from fastmlp._engine.inference import delivered
from fastmlp._engine.subset import Objective, Subset
from fastmlp._engine.trainer import Trainer
from fastmlp._history import History
from fastmlp._inspect.summary import Summary, summarise
from fastmlp._inspect.views import Gradients, LayerTrace, ParameterList
from fastmlp._io.atomic import PathLike
from fastmlp._io.files import write
from fastmlp._io.state import State, as_snapshot, as_state
from fastmlp._layers import Dense, Layer, Standardize, Unstandardize, activation_name, standardized
from fastmlp._losses import LossLike, resolve_loss
from fastmlp._network_exchange import NetworkExchange
from fastmlp._optimizers import Optimizer
from fastmlp._schedules import Schedule
from fastmlp._stopping import EarlyStopping
from fastmlp._training.network_fit import Callback, FitOptions, fit_network

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastmlp._inspect.diagnosis import Diagnosis


class Network(NetworkExchange, PickledByPublicName):
    """A multilayer perceptron. Rows are examples: each dense layer computes `X @ W + b`.

    Parameters
    ----------
    sizes : list of int
        The widths, from the input's to the output's. For other layers, see `from_layers`.
    activation : str, default="relu"
        What follows each hidden layer: any that `Dense` takes.
    output : str, default="linear"
        What follows the last layer. It picks the first loss: cross-entropy for "softmax" and
        "sigmoid", Poisson for "exp", and otherwise the squared error.
    init : str, optional
        How the weights are drawn: see `Dense`.
    standardize : bool, default=False
        Lets X and y be in any units. The first fit learns each input's mean and scale, and each
        target's unless the output is a probability. They go into a layer at either end of
        `layers`, so predictions, derivatives, losses, files and exports keep the data's units.
    dtype : {"float32", "float64"}, default="float32"
        The type of the parameters, and of all sums and results.
    precision : {"float32", "bfloat16", "float64"}, optional
        By default, the dtype. With float32, "bfloat16" rounds the factors of matrix products, in
        training and in prediction, on a CPU that has instructions for it: see `build_info`.
    device : {"cpu", "cuda", "cuda:N"}, default="cpu"
        Where the network lives and runs.
    seed : int, optional
        Decides the first weights, the shuffles and dropout, on any number of threads.

    Attributes
    ----------
    weights, biases : list of ndarray
        Writable views of the dense layers' parameters.
    parameters : dict of str to ndarray
        Writable views of all tensors.
    layers : tuple of layers
        Their descriptions. `net[2:]` is a network of some of them, with their parameters.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> net = fm.Network([2, 8, 1], "tanh", output="sigmoid", seed=0)
    >>> history = net.fit(X, y, epochs=500, optimizer=fm.Adam(0.05))
    >>> net.predict(X).round().ravel()
    array([0., 1., 1., 0.], dtype=float32)
    """

    def __init__(
        self,
        sizes: Iterable[int],
        activation: str = "relu",
        output: str = "linear",
        *,
        init: str | None = None,
        standardize: bool = False,
        dtype: DTypeLike = "float32",
        precision: str | None = None,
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
        self._engine = _new_engine(inputs, layers, standardize, dtype, precision, device, seed)

    @classmethod
    def from_layers(
        cls,
        inputs: int,
        layers: Iterable[Layer],
        *,
        standardize: bool = False,
        dtype: DTypeLike = "float32",
        precision: str | None = None,
        device: str = "cpu",
        seed: int | None = None,
    ) -> Self:
        """Build a network of any layers, with new random weights.

        Layers hold no weights, even those of a trained network. To keep what it has learned, use
        `net.copy()` or `net[start:stop]`.

        Parameters
        ----------
        inputs : int
            The number of columns that it takes.
        layers : list of layers
            `Dense`, `Activation`, `Dropout`, `LayerNorm`, `BatchNorm`, `Residual` or `Embedding`.
        standardize : bool, default=False
            Lets X and y be in any units. The first fit learns each input's mean and scale, and each
            target's unless the output is a probability. They go into a layer at either end of
            `layers`, so predictions, derivatives, losses, files and exports keep the data's units.
        dtype : {"float32", "float64"}, default="float32"
            The type of the parameters, and of all sums and results.
        precision : {"float32", "bfloat16", "float64"}, optional
            By default, the dtype. With float32, "bfloat16" rounds the factors of matrix products,
            in training and in prediction, on a CPU that has instructions for it: see `build_info`.
        device : {"cpu", "cuda", "cuda:N"}, default="cpu"
            Where the network lives and runs.
        seed : int, optional
            Decides the first weights, the shuffles and dropout, on any number of threads.

        Returns
        -------
        Network
            An untrained one.

        Examples
        --------
        >>> fm.Network.from_layers(4, [fm.Dense(16, "gelu"), fm.Dropout(0.1), fm.Dense(1)])
        <Network 4-16-1, 97 parameters, float32 on cpu>
        """
        return cls._on(_new_engine(inputs, layers, standardize, dtype, precision, device, seed))

    # Structure

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The descriptions of the layers, which hold no weights."""
        return self._engine.architecture.layers

    @property
    def n_inputs(self) -> int:
        """The number of columns that it takes."""
        return self._engine.architecture.inputs

    @property
    def n_outputs(self) -> int:
        """The number of columns that it gives."""
        return self._engine.architecture.outputs

    @property
    def n_layers(self) -> int:
        """The number of dense layers. The input is not one."""
        return len(self._engine.architecture.dense)

    @property
    def n_parameters(self) -> int:
        """How many numbers it can learn."""
        return self._engine.architecture.n_parameters

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its parameters and results."""
        return self._engine.dtype

    @property
    def precision(self) -> str:
        """That of the factors of its matrix products: its dtype's name, or "bfloat16"."""
        return self._engine.precision

    @property
    def device(self) -> str:
        """Where it runs: "cpu", "cuda", or one GPU such as "cuda:1"."""
        return self._engine.device

    @property
    def seed(self) -> int:
        """The seed that it was given, or that was drawn for it."""
        return self._engine.seed

    @property
    def epoch(self) -> int:
        """The epochs completed with the current kind of optimizer."""
        return self._engine.epoch

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns of the first data frame that was fitted. All frames are matched by name."""
        return text_names(self._engine.record.input_names)

    @property
    def weights(self) -> list[Floats]:
        """Each dense layer's (inputs, units) matrix, as a writable view.

        Rows are padded in memory, so `w.ravel()` and `w.reshape(-1)` give copies, and writing to
        those changes nothing. Write to `w[...]` or `w.flat[...]`, or assign `net.weights[i] = w`.
        """
        return ParameterList("weights", self._engine.of_dense(self._engine.tensors, "weight"))

    @weights.setter
    def weights(self, values: Sequence[TableLike]) -> None:
        self.weights[:] = values

    @property
    def biases(self) -> list[Floats]:
        """Each dense layer's (units,) vector, as a writable view."""
        return ParameterList("biases", self._engine.of_dense(self._engine.tensors, "bias"))

    @biases.setter
    def biases(self, values: Sequence[TableLike]) -> None:
        self.biases[:] = values

    @property
    def parameters(self) -> Mapping[str, Floats]:
        """Every layer's tensors, by names such as "layers.0.weight", as views like `weights`."""
        return MappingProxyType(self._engine.tensors)

    def freeze(self, *layers: int) -> None:
        """Stop layers from learning.

        Parameters
        ----------
        *layers : int
            Positions in `layers`. By default, all.
        """
        self._set_frozen(layers, True)

    def unfreeze(self, *layers: int) -> None:
        """Let layers learn again.

        Parameters
        ----------
        *layers : int
            Positions in `layers`. By default, all.
        """
        self._set_frozen(layers, False)

    def _set_frozen(self, positions: Sequence[int], frozen: bool) -> None:
        with Trainer(self._engine) as trainer:
            layers = list(self.layers)
            for i in [self._position(i) for i in positions] or range(len(layers)):
                if positions and isinstance(layers[i], Standardize | Unstandardize):
                    raise ValueError(
                        f"layer {i} is {layers[i].title()}, which standardize=True added and "
                        "which only the first fit sets: see summary() for the positions"
                    )
                layers[i] = layers[i].with_frozen(frozen)
            trainer.refreeze(layers)

    def _position(self, layer: int) -> int:
        return integer("layer", layer, -len(self.layers), len(self.layers) - 1)

    def summary(self) -> Summary:
        """List the layers, with their shapes and counts.

        Returns
        -------
        str
            A table, which shows as itself at a prompt and in a notebook.
        """
        return summarise(self._engine)

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw a diagram of the network, with a key.

        The input, dense layers and embeddings are columns of up to ten units. Other layers are
        boxes, in the order in which they act.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastmlp._inspect.diagram import plot_network

        return plot_network(self._engine, axes)

    def __repr__(self) -> str:
        sizes, count = self._engine.architecture.sizes, self.n_parameters
        return f"<Network {sizes}, {count:,} parameters, {self.precision} on {self.device}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    # Inference

    def predict(self, X: TableLike, out: Floats | None = None) -> Floats:
        """Compute the outputs, after the output activation.

        Parameters
        ----------
        X : array-like of shape (rows, inputs) or (inputs,)
            An array, a data frame or a sparse matrix. One row gives results without that axis.
        out : ndarray, optional
            Where to write the result. It must have its shape, and the network's dtype.

        Returns
        -------
        ndarray of shape (rows, outputs) or (outputs,)
            The predictions, or `out`.

        Examples
        --------
        >>> net = fm.Network([2, 1])
        >>> net.weights, net.biases = [[[1], [2]]], [[0.5]]
        >>> net.predict([[1, 1], [0, 3]])
        array([[3.5],
               [6.5]], dtype=float32)
        """
        try_predict = self._engine.try_predict  # called as a method, it would be looked up slowly
        if out is None and (result := try_predict(X)) is not None:
            return result
        return predict_table(self._engine, X, out)

    def trace(self, X: TableLike) -> list[LayerTrace]:
        """Compute what every layer gives.

        Parameters
        ----------
        X : array-like of shape (rows, inputs) or (inputs,)
            An array, a data frame or a sparse matrix. One row gives results without that axis.

        Returns
        -------
        list of named tuples
            For each of `layers`, its values before the activation (`z`) and after it (`a`).
        """
        X, one_row = as_inputs(self._engine, X)
        taps = [(tap, n.outputs) for n in self._engine.architecture.top for tap in (n.z, n.a)]
        values = [delivered(v, one_row) for v in inference.tap_values(self._engine, X, taps)]
        return list(map(LayerTrace, values[::2], values[1::2], strict=True))

    def features(self, X: TableLike, layer: int | None = None) -> Floats:
        """Compute what one layer gives.

        Parameters
        ----------
        X : array-like of shape (rows, inputs) or (inputs,)
            An array, a data frame or a sparse matrix. One row gives results without that axis.
        layer : int, optional
            A position in `layers`. By default, the last hidden one.

        Returns
        -------
        ndarray of shape (rows, width)
            Its output, after its activation.
        """
        X, one_row = as_inputs(self._engine, X)
        architecture = self._engine.architecture
        last_hidden = -3 if architecture.output_scaler else -2
        node = architecture.top[self._position(last_hidden if layer is None else layer)]
        (values,) = inference.tap_values(self._engine, X, [(node.a, node.outputs)])
        return delivered(values, one_row)

    def jacobian(self, X: TableLike) -> Floats:
        """Compute the exact derivatives of the outputs by the inputs.

        Parameters
        ----------
        X : array-like of shape (rows, inputs) or (inputs,)
            Dense rows. One row gives a result without that axis.

        Returns
        -------
        ndarray of shape (rows, outputs, inputs)
            Each row's Jacobian. A frame's columns come in the order of `feature_names`.

        Examples
        --------
        >>> net = fm.Network([2, 1])
        >>> net.weights = [[[1], [2]]]
        >>> net.jacobian([5, 5])
        array([[1., 2.]], dtype=float32)
        """
        X, one_row = as_dense_inputs(self._engine, X, "jacobian")
        return delivered(inference.jacobian(self._engine, X), one_row)

    def hessian(self, X: TableLike) -> Floats:
        """Compute the exact second derivatives of the outputs by the inputs.

        Parameters
        ----------
        X : array-like of shape (rows, inputs) or (inputs,)
            Dense rows. One row gives a result without that axis.

        Returns
        -------
        ndarray of shape (rows, outputs, inputs, inputs)
            Each output's Hessian in each row, with the inputs in the order that `jacobian` has.

        Examples
        --------
        >>> net = fm.Network([2, 1], output="exp")
        >>> net.weights = [[[1], [2]]]
        >>> net.hessian([0, 0])[0]
        array([[1., 2.],
               [2., 4.]], dtype=float32)
        """
        X, one_row = as_dense_inputs(self._engine, X, "hessian")
        return delivered(inference.hessian(self._engine, X), one_row)

    def jvp(self, X: TableLike, v: TableLike) -> Floats:
        """Compute `jacobian @ v` for each row, without forming the Jacobian.

        Parameters
        ----------
        X : array-like of shape (rows, inputs) or (inputs,)
            Dense rows. One row gives a result without that axis.
        v : array-like of shape (rows, inputs) or (inputs,)
            A direction for each row, or one for all.

        Returns
        -------
        ndarray of shape (rows, outputs)
            How fast the outputs change in that direction.
        """
        engine = self._engine
        X, one_row = as_dense_inputs(engine, X, "jvp")
        v = as_vectors(engine, v, (len(X), self.n_inputs), engine.record.input_names)
        return delivered(inference.jacobian_product(engine, X, v, backward=False), one_row)

    def vjp(self, X: TableLike, v: TableLike) -> Floats:
        """Compute `v @ jacobian` for each row, without forming the Jacobian.

        Parameters
        ----------
        X : array-like of shape (rows, inputs) or (inputs,)
            Dense rows. One row gives a result without that axis.
        v : array-like of shape (rows, outputs) or (outputs,)
            Factors on the outputs for each row, or the same for all.

        Returns
        -------
        ndarray of shape (rows, inputs)
            The gradient of `v · outputs` by the inputs.
        """
        engine = self._engine
        X, one_row = as_dense_inputs(engine, X, "vjp")
        v = as_vectors(engine, v, (len(X), self.n_outputs), engine.record.target_names)
        return delivered(inference.jacobian_product(engine, X, v, backward=True), one_row)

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
        jacobian: TableLike = None,
        equations: Equations = (),
        validation: tuple[TableLike, ...] | float | None = None,
        shuffle: bool | str = True,
        l2: float = 0.0,
        clip_norm: float | None = None,
        averaging: float | None = None,
        schedule: Schedule | Sequence[Schedule] | None = None,
        early_stopping: EarlyStopping | bool | int | None = None,
        callbacks: Callback | Sequence[Callback] = (),
        checkpoint: PathLike | None = None,
        resume: bool = False,
        comm: Any = None,
        verbose: bool | None = None,
    ) -> History:
        """Train on from the current weights and optimizer state.

        Parameters
        ----------
        X : array-like of shape (rows, inputs), or a source of chunks
            An array, a memmap, a data frame or a sparse matrix. Without `y`: a list, an iterable
            or a function that gives (X, y) or (X, y, sample_weight) chunks.
        y : array-like of shape (rows, targets) or (rows,), optional
            The targets. For a softmax output, class numbers or rows of probabilities.
        epochs : int, default=20
            Passes over the rows or, for L-BFGS and Levenberg–Marquardt, iterations.
        batch_size : int or "full", default=128
            The rows of one step.
        optimizer : SGD, Adam, AdamW, LBFGS or LevenbergMarquardt, optional
            By default, the one that the network last trained with, or else `Adam(1e-3)`.
        loss : str, loss or callable, optional
            A name, an object such as `Huber(0.5)`, or a function of predictions and targets that
            returns their mean loss and its gradient. By default, the one that the network last
            trained with, or else the one that its output activation calls for.
        sample_weight : array-like of shape (rows,), optional
            A batch's loss is Σ weight · loss / rows.
        class_weight : "balanced" or dict of int to float, optional
            A further weight for each class number. It applies to validation too.
        jacobian : array-like of shape (rows, outputs, inputs), optional
            Known slopes of the outputs, with NaN for the others. Their mean squared error is added
            to the loss. Axes of length 1 may be left out.
        equations : Equation or list of them, default=()
            Conditions on the outputs and their derivatives, at points of their own.
        validation : tuple or float, optional
            (X, y), (X, y, sample_weight), or the fraction of each class's rows to hold out. The
            network's seed decides which.
        shuffle : bool or "blocks", default=True
            "blocks" reads runs of rows, for a file that is larger than memory.
        l2 : float, default=0.0
            Adds l2/2 · Σ weight² to the loss, over dense weights and embedding tables. Biases and
            norms are exempt.
        clip_norm : float, optional
            Scales each batch's gradient down to at most this norm.
        averaging : float, optional
            The decay per step of a moving average of the weights, which validation sees and the
            network ends with. At step t, the decay is at most t / (t + 9).
        schedule : schedule or list of them, optional
            `WarmUp`, `Cosine`, `StepDecay` or `Plateau`.
        early_stopping : EarlyStopping, int or bool, optional
            The rule, its patience, or True for 10. Without `validation`, a tenth is held out. The
            best weights come back however the fit ends.
        callbacks : callable or list of them, default=()
            `function(network, history)` is called after each epoch. True ends the fit.
        checkpoint : str or path, optional
            A file that the network and the state of the fit are saved to after each epoch.
        resume : bool, default=False
            Goes on with an earlier fit as if it had never been broken: from `checkpoint` if that
            exists. The epochs already done count towards `epochs`.
        comm : mpi4py.MPI.Intracomm, optional
            Trains across its ranks. Each passes its own rows, and `batch_size` is global.
        verbose : bool, optional
            Shows a progress bar. By default, in a terminal or a notebook after two seconds.

        Returns
        -------
        History
            The losses of this call's epochs, and why it stopped.

        Raises
        ------
        DivergenceError
            If training overflows.
        RuntimeError
            If another thread is fitting the network.

        Examples
        --------
        >>> X = np.random.default_rng(0).uniform(-2, 2, (1000, 2))
        >>> net = fm.Network([2, 32, 1], "silu", seed=0)
        >>> history = net.fit(X, X[:, 0] * X[:, 1], 100, optimizer=fm.Adam(0.02), validation=0.2)
        >>> len(history.loss), history.val_loss[-1] < 0.01
        (100, True)
        """
        options = FitOptions(
            epochs, batch_size, optimizer, loss, sample_weight, class_weight, jacobian, equations,
            validation, shuffle, l2, clip_norm, averaging, schedule, early_stopping, callbacks,
            checkpoint, resume, verbose,
        )  # fmt: skip
        return fit_network(self, self._engine, X, y, options, comm)

    def _rows(
        self, X: TableLike, y: TableLike, loss: LossLike, weights: TableLike, l2: float
    ) -> Subset:
        engine = self._engine
        loss = resolve_loss(loss, engine.architecture.head, engine.record.loss)
        return read_rows(engine, Objective(loss, number("l2", l2, least=0)), X, y, weights)

    def loss(
        self, X: TableLike, y: TableLike, loss: LossLike = None, *, sample_weight: TableLike = None
    ) -> float:
        """Score the predictions.

        Parameters
        ----------
        X : array-like of shape (rows, inputs)
            The inputs.
        y : array-like of shape (rows, targets) or (rows,)
            The targets, as `fit` takes them.
        loss : str, loss or callable, optional
            As for `fit`: by default, the one that the network last trained with.
        sample_weight : array-like of shape (rows,), optional
            A factor on each row's loss.

        Returns
        -------
        float
            The mean loss, without dropout or a penalty.
        """
        return self._rows(X, y, loss, sample_weight, 0.0).standardized().mean_loss()

    def gradients(
        self,
        X: TableLike,
        y: TableLike,
        loss: LossLike = None,
        *,
        sample_weight: TableLike = None,
        jacobian: TableLike = None,
        equations: Equations = (),
        l2: float = 0.0,
        training: bool = False,
    ) -> Gradients:
        """Compute the gradient of the loss by the parameters, and change nothing.

        Parameters
        ----------
        X : array-like of shape (rows, inputs)
            The inputs.
        y : array-like of shape (rows, targets) or (rows,)
            The targets, as `fit` takes them.
        loss : str, loss or callable, optional
            As for `fit`: by default, the one that the network last trained with.
        sample_weight : array-like of shape (rows,), optional
            A factor on each row's loss.
        jacobian : array-like of shape (rows, outputs, inputs), optional
            Known slopes, as `fit` takes them.
        equations : Equation or list of them, default=()
            As `fit` takes them.
        l2 : float, default=0.0
            Adds l2/2 · Σ weight² to the loss.
        training : bool, default=False
            Uses the next step's dropout, and the batch's statistics.

        Returns
        -------
        Gradients
            The `loss`, and `weights`, `biases` and `parameters` shaped like the network's.

        Examples
        --------
        >>> net = fm.Network([1, 1], init="zeros")
        >>> net.gradients([3], [1]).weights  # of (3 w + b - 1)²
        [array([[-6.]], dtype=float32)]
        """
        data = with_derivatives(self._rows(X, y, loss, sample_weight, l2), jacobian, equations)
        value, flat = data.loss_and_gradient(training)
        engine, tensors = self._engine, self._engine.split(flat)
        return Gradients(
            value, engine.of_dense(tensors, "weight"), engine.of_dense(tensors, "bias"), tensors
        )

    def reset_optimizer(self) -> None:
        """Forget the optimizer's moments and average, and the counts of steps and epochs."""
        with Trainer(self._engine) as trainer:
            trainer.reset_optimizer()

    def diagnose(self, X: TableLike, y: TableLike, loss: LossLike = None) -> "Diagnosis":
        """Measure each dense layer on up to 4,096 rows, and name what would hamper training.

        Before the first fit with `standardize=True`, it measures with the scales of these rows.

        Parameters
        ----------
        X : array-like of shape (rows, inputs)
            The inputs.
        y : array-like of shape (rows, targets) or (rows,)
            The targets, as `fit` takes them.
        loss : str, loss or callable, optional
            As for `fit`: by default, the one that the network last trained with.

        Returns
        -------
        Diagnosis
            Figures for its `layers`, `findings` with their remedies, and a `plot()`.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(500, 100, (50, 3))
        >>> fm.Network([3, 8, 1], seed=0).diagnose(X, X[:, 0]).findings[0].kind
        'unscaled_inputs'
        """
        from fastmlp._inspect.diagnosis import diagnose

        network = self
        if lacks_scales(self._engine):  # training will start from the scales, not from raw numbers
            network = self.copy()
            network.fit(X, y, epochs=0, loss=loss, verbose=False)
        return diagnose(network._rows(X, y, loss, None, 0.0).standardized())

    # Files and copies

    def copy(self) -> Self:
        """Copy the network, with its weights and all that it needs in order to train on.

        Returns
        -------
        Network
            One that shares nothing with this one. If another thread is training, it is from
            between two steps.
        """
        twin = self._on(Engine.from_snapshot(self._engine.snapshot(), self.device))
        vars(twin).update(self._own_attributes())
        return twin

    def __getitem__(self, layers: slice) -> Network:
        """Copy a run of `layers` with their weights, such as an encoder or a decoder.

        Parameters
        ----------
        layers : slice
            Positions in `layers`, without a step.

        Returns
        -------
        Network
            One that takes what enters the first of them, and has a fresh optimizer.

        Examples
        --------
        >>> autoencoder = fm.Network([8, 16, 2, 16, 8], "tanh")
        >>> encoder, decoder = autoencoder[:2], autoencoder[2:]
        >>> X = np.ones((5, 8))
        >>> np.allclose(decoder.predict(encoder.predict(X)), autoencoder.predict(X))
        True
        """
        if not isinstance(layers, slice):
            raise TypeError(
                f"a network takes a slice, such as net[2:], got {layers!r}. For a layer's "
                "description, use net.layers"
            )
        chosen = range(len(self.layers))[layers]
        if chosen.step != 1 or not chosen:
            raise ValueError(
                f"the slice must be a run of at least one of the {len(self.layers)} layers, "
                f"got {layers}"
            )
        return Network._on(self._engine.part(chosen))

    __iter__ = None  # or Python would take `__getitem__` for a way to iterate

    def save(self, path: PathLike, *, optimizer: bool = True) -> None:
        """Write one safetensors file, atomically. `fastmlp.load` opens it.

        Parameters
        ----------
        path : str or path
            A regular file, which keeps its owner and permissions, or a new one.
        optimizer : bool, default=True
            Also saves all that training needs in order to go on exactly. Without it, the file is
            several times smaller.
        """
        write(path, as_state(self._engine.snapshot(optimizer)))

    def to(self, device: str) -> Self:
        """Move the network. Earlier views of its parameters no longer reach it.

        Parameters
        ----------
        device : {"cpu", "cuda", "cuda:N"}
            Where it is to run.

        Returns
        -------
        Network
            The network itself.
        """
        if device != self.device:
            with Trainer(self._engine) as trainer:
                trainer.move_to(device)
        return self

    def _own_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_engine"}

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.copy()
        vars(twin).update(deepcopy(self._own_attributes(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = as_state(self._engine.snapshot())._asdict()
        return state | {"device": self.device, "own": self._own_attributes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["own"])
        snapshot = as_snapshot(State(state["description"], state["tensors"]))
        self._engine = Engine.from_snapshot(snapshot, state["device"])


def _new_engine(
    inputs: int,
    layers: Iterable[Layer],
    standardize: bool,
    dtype: DTypeLike,
    precision: str | None,
    device: str,
    seed: int | None,
) -> Engine:
    if flag("standardize", standardize):
        layers = standardized(layers)
    architecture = Architecture(inputs, layers)
    return Engine(
        architecture, dtype, device, seed, network_precision(precision, dtype)
    ).initialise()


def predict_table(engine: Engine, X: TableLike, out: Floats | None) -> Floats:
    """`predict`, for all that the core does not take as it comes."""
    X, one_row = as_inputs(engine, X)
    if out is None:
        result = engine.try_predict(X)
        return delivered(inference.predict(engine, X) if result is None else result, one_row)
    outputs = engine.architecture.outputs
    shape = (outputs,) if one_row else (X.shape[0], outputs)
    inference.predict(engine, X, as_output(engine, out, shape))
    return out


def network_on(engine: Engine) -> Network:
    """The public face of an engine that was made elsewhere. They share all state."""
    return Network._on(engine)


def engine_of(network: Network) -> Engine:
    return network._engine
