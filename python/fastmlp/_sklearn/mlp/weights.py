"""The fitted engine, and scikit-learn's attributes as a way to read and replace it."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from fastmlp._base.types import Floats
from fastmlp._data.arrays import as_numbers
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._layers import Dense, activation_name
from fastmlp._network import Network, engine_of, network_on
from fastmlp._sklearn.mlp.settings import Settings


class FittedWeights(Settings):
    _network: Network | None = None
    _fitted: Engine | None = None  # that network's
    _output: str  # the output activation that the targets call for, by scikit-learn's name
    _assigned_output: str | None = None  # one that the caller has put in its place
    # Lists that have been assigned, until the engine is next needed. Their shapes may be new, and
    # arrays that were read before the assignment must keep their values.
    _assigned: dict[str, list[Any]] | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return self._network is not None or len(self._assigned or ()) == 2

    def _adopt(self, network: Network) -> None:
        self._network, self._fitted, self._assigned = network, engine_of(network), None
        if (names := self.__dict__.get("feature_names_in_")) is not None:
            fits = len(names) == network.n_inputs
            self._fitted.record.input_names = tuple(map(str, names)) if fits else None

    def _engine(self) -> Engine:
        if self._assigned and self.__sklearn_is_fitted__():
            self._adopt(self._network_holding(self.coefs_, self.intercepts_))
        if self._fitted is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        return self._fitted

    @property
    def network_(self) -> Network:
        """The fitted `Network`: for Jacobians, files and ONNX."""
        self._engine()
        assert self._network is not None
        return self._network

    @property
    def coefs_(self) -> list[Floats]:
        """Each layer's weights, as views like `Network.weights`: `ravel()` gives a copy."""
        return (self._assigned or {}).get("weights") or (self._network or self.network_).weights

    @coefs_.setter
    def coefs_(self, arrays: Iterable[Any]) -> None:
        self._assigned = (self._assigned or {}) | {"weights": list(arrays)}

    @property
    def intercepts_(self) -> list[Floats]:
        """Each layer's biases, as writable views."""
        return (self._assigned or {}).get("biases") or (self._network or self.network_).biases

    @intercepts_.setter
    def intercepts_(self, arrays: Iterable[Any]) -> None:
        self._assigned = (self._assigned or {}) | {"biases": list(arrays)}

    @property
    def out_activation_(self) -> str:
        """The last layer's activation. Predictions follow one that is assigned."""
        return self._assigned_output or self._output

    @out_activation_.setter
    def out_activation_(self, name: str) -> None:
        activation_name("out_activation_", name)
        if self._network is None:
            self._output = name
        else:
            self._assigned_output, self.coefs_ = name, self.coefs_

    def _architecture(self, sizes: list[int]) -> Architecture:
        return Architecture(sizes[0], self._layers(sizes[1:], self.out_activation_))

    def _new_engine(self, architecture: Architecture, dtype: Any, seed: int) -> Engine:
        dtype = np.float32 if self.precision else dtype
        return Engine(architecture, dtype, self.device, seed, self.precision)

    def _start_network(self, inputs: int, outputs: int, dtype: Any) -> None:
        self._assigned_output = None
        random = check_random_state(self.random_state)
        sizes = [inputs, *self._hidden_widths(), outputs]
        architecture = self._architecture(sizes)  # first, since it refuses a huge one
        weights, biases = zip(
            *(self._draw_layer(random, *pair) for pair in pairwise(sizes)), strict=True
        )
        network = network_on(self._new_engine(architecture, dtype, int(random.randint(2**31))))
        network.weights, network.biases = weights, biases
        self._adopt(network)

    def _network_holding(self, weights: list[Any], biases: list[Any]) -> Network:
        """A new network, with the old one's optimizer state if it has the same layers."""
        weights, old = [as_numbers("coefs_", weight) for weight in weights], self._fitted
        if any(weight.ndim != 2 for weight in weights):
            raise ValueError(f"coefs_ must be matrices, got shapes {[w.shape for w in weights]}")
        architecture = self._architecture([len(weights[0]), *(w.shape[1] for w in weights)])
        if old is None:
            dtype = np.float32 if weights[0].dtype == np.float32 else np.float64
            engine = self._new_engine(architecture, dtype, 0)
        elif _form(old.architecture) == _form(architecture):
            engine = Engine.from_snapshot(old.snapshot(), old.device)
        else:
            engine = self._new_engine(architecture, old.dtype, old.seed)
        network = network_on(engine)
        network.weights, network.biases = weights, biases
        return network

    def _follow_settings(self) -> None:
        """Before training on: applies the settings that can change under a fitted network."""
        old = self.network_
        *hidden, last = (layer for layer in old.layers if isinstance(layer, Dense))
        fitted = {
            "hidden_layer_sizes": ([layer.units for layer in hidden], self._hidden_widths()),
            "activation": (
                [layer.activation for layer in hidden[:1]],
                [activation_name("activation", self.activation) for _ in hidden[:1]],
            ),
            "precision": (old.precision, self.precision or old.dtype.name),
            "out_activation_" if self._assigned_output else "loss": (
                last.activation,
                activation_name("output", self._output),
            ),
        }
        for name, (before, now) in fitted.items():
            if before != now:
                raise ValueError(
                    f"{name} cannot change under a fitted model: it calls for {now}, and the model "
                    f"has {before}. Call fit with warm_start=False to start again"
                )
        architecture = self._architecture([old.n_inputs, *self._hidden_widths(), old.n_outputs])
        if _dropouts(old.layers) != _dropouts(architecture.layers):
            network = network_on(self._new_engine(architecture, old.dtype, old.seed))
            network.weights, network.biases = old.weights, old.biases
            engine_of(network).record.target_names = engine_of(old).record.target_names
            self._adopt(network)
        self.network_.to(self.device)


def _form(architecture: Architecture) -> tuple[Any, ...]:
    return architecture.head, [tensor.shape for tensor in architecture.tensors.values()]


def _dropouts(layers: Iterable[Any]) -> list[Any]:
    return [layer for layer in layers if not isinstance(layer, Dense)]
