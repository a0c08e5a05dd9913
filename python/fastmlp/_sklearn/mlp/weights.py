"""The fitted network, and `coefs_` and `intercepts_` as a way to read and replace it."""

import copy
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from fastmlp._base.types import Floats
from fastmlp._data.arrays import as_numbers
from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Model
from fastmlp._layers import Dense, activation_name
from fastmlp._network import Network
from fastmlp._sklearn.mlp.settings import Settings


class FittedWeights(Settings):
    out_activation_: str
    _network: Network | None = None
    # Lists that have been assigned, until the network is next needed. Their shapes may be new, and
    # arrays that were read before the assignment must keep their values.
    _assigned: dict[str, list[Any]] | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return self._network is not None or len(self._assigned or ()) == 2

    @property
    def network_(self) -> Network:
        """The fitted `Network`: for Jacobians, files and ONNX."""
        if self._assigned and self.__sklearn_is_fitted__():
            self._network = self._network_holding(self.coefs_, self.intercepts_)
            self._assigned = None
        if self._network is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        return self._network

    @property
    def coefs_(self) -> list[Floats]:
        return (self._assigned or {}).get("weights") or self._held().weights

    @coefs_.setter
    def coefs_(self, arrays: Iterable[Any]) -> None:
        self._assigned = (self._assigned or {}) | {"weights": list(arrays)}

    @property
    def intercepts_(self) -> list[Floats]:
        return (self._assigned or {}).get("biases") or self._held().biases

    @intercepts_.setter
    def intercepts_(self, arrays: Iterable[Any]) -> None:
        self._assigned = (self._assigned or {}) | {"biases": list(arrays)}

    def _held(self) -> Network:
        return self._network or self.network_

    def _blank_network(self, sizes: list[int], dtype: Any, seed: int | None) -> Network:
        architecture = Architecture(sizes[0], self._layers(sizes[1:], self.out_activation_))
        return Network._around(Model(architecture, dtype, self.device, seed))

    def _start_network(self, inputs: int, outputs: int, dtype: Any) -> None:
        random, sizes = (
            check_random_state(self.random_state),
            [inputs, *self._hidden_widths(), outputs],
        )
        Architecture(inputs, self._layers(sizes[1:], self.out_activation_))  # refuses a huge one
        weights, biases = zip(
            *(self._draw_layer(random, *pair) for pair in pairwise(sizes)), strict=True
        )
        network = self._blank_network(sizes, dtype, int(random.randint(2**31)))
        network.weights, network.biases = weights, biases
        self._network, self._assigned = network, None

    def _network_holding(self, weights: list[Any], biases: list[Any]) -> Network:
        """A new network, with the old one's optimizer state if it has the same shapes."""
        weights, old = [as_numbers("coefs_", weight) for weight in weights], self._network
        if any(weight.ndim != 2 for weight in weights):
            raise ValueError(f"coefs_ must be matrices, got shapes {[w.shape for w in weights]}")
        if old and [w.shape for w in old.weights] == [w.shape for w in weights]:
            network = copy.copy(old)
        else:
            dtype = (
                old.dtype if old else np.float32 if weights[0].dtype == np.float32 else np.float64
            )
            sizes = [len(weights[0]), *(weight.shape[1] for weight in weights)]
            network = self._blank_network(sizes, dtype, old.seed if old else 0)
        network.weights, network.biases = weights, biases
        return network

    def _follow_settings(self) -> None:
        """Before training on: applies the settings that can change under a fitted network."""
        network = self.network_
        *hidden, last = (layer for layer in network.layers if isinstance(layer, Dense))
        fitted = {
            "hidden_layer_sizes": ([layer.units for layer in hidden], self._hidden_widths()),
            "activation": (
                [layer.activation for layer in hidden[:1]],
                [activation_name("activation", self.activation) for _ in hidden[:1]],
            ),
            "loss": (last.activation, activation_name("output", self.out_activation_)),
        }
        for name, (before, now) in fitted.items():
            if before != now:
                raise ValueError(
                    f"{name} cannot change under a fitted model: it calls for {now}, and the model "
                    f"has {before}. Call fit with warm_start=False to start again"
                )
        sizes = [network.n_inputs, *self._hidden_widths(), network.n_outputs]
        dropouts = [layer for layer in network.layers if not isinstance(layer, Dense)]
        if dropouts != [x for x in self._layers(sizes[1:], "linear") if not isinstance(x, Dense)]:
            self._network = self._blank_network(sizes, network.dtype, network.seed)
            self._network.weights, self._network.biases = network.weights, network.biases
        self.network_.to(self.device)
