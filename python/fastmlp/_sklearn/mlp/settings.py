"""The estimators' parameters: their defaults, their checks, and what they mean for the engine."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastmlp._base.arguments import choice, flag, integer, number
from fastmlp._layers import Dense, Dropout, Layer, activation_name
from fastmlp._optimizers import SGD, Adam, StepOptimizer


class ParameterError(ValueError, TypeError):
    """Both, as scikit-learn's own is."""


class _SklearnAdam(Adam):
    def core_settings(self) -> dict[str, Any]:
        return super().core_settings() | {"epsilon_before_correction": True}


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    hidden_layer_sizes: int | Iterable[int] = (100,)
    activation: str = "relu"
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    stopping_metric: Any = "loss"
    device: str = "cpu"
    precision: str | None = None
    _solvers: ClassVar[tuple[str, ...]] = ("adam", "sgd", "lbfgs")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"precision": None} | state)  # type: ignore[misc]  # 0.1.0 had none

    def _check_settings(self) -> None:
        self._hidden_widths()
        activation_name("activation", self.activation)
        choice("solver", self.solver, self._solvers)
        choice("learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive"))
        if self.precision is not None:
            choice("precision, unless None,", self.precision, ("float32", "bfloat16"))
        for name in ("alpha", "power_t", "tol"):
            number(name, getattr(self, name), least=0)
        for name in ("learning_rate_init", "epsilon"):
            number(name, getattr(self, name), above=0)
        for name in ("validation_fraction", "beta_1", "beta_2", "dropout"):
            number(name, getattr(self, name), least=0, below=1)
        number("momentum", self.momentum, least=0, most=1)
        for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping"):
            flag(name, getattr(self, name))
        integer("max_iter", self.max_iter, most=2**1000)
        integer("max_fun", self.max_fun, most=2**1000)
        if self.batch_size != "auto":
            integer("batch_size, unless 'auto',", self.batch_size)
        if self.n_iter_no_change != math.inf:
            integer("n_iter_no_change, unless infinite,", self.n_iter_no_change)
        if self._searches and self.dropout:
            raise ValueError(f"dropout needs the solver 'adam' or 'sgd', got {self.solver!r}")

    @property
    def _searches(self) -> bool:
        """Whether the solver works on all rows at once."""
        return self.solver in ("lbfgs", "lm")

    def _hidden_widths(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        listed = sizes if isinstance(sizes, Iterable) else [sizes]
        return [integer("hidden_layer_sizes", width) for width in listed]

    def _layers(self, widths: list[int], output: str) -> list[Layer]:
        layers: list[Layer] = []
        for width in widths[:-1]:
            layers += [Dense(width, self.activation), *[Dropout(self.dropout)] * bool(self.dropout)]
        return [*layers, Dense(widths[-1], output)]

    def _step_optimizer(self) -> StepOptimizer:
        if self.solver == "sgd":
            nesterov = bool(self.nesterovs_momentum and self.momentum)
            return SGD(self.learning_rate_init, self.momentum, nesterov)
        betas = (self.beta_1, self.beta_2)
        return _SklearnAdam(self.learning_rate_init, betas, max(self.epsilon, 1e-30))

    def _draw_layer(
        self, random: np.random.RandomState, inputs: int, units: int
    ) -> tuple[Any, Any]:
        """Weights and then biases, from the distribution that scikit-learn draws them from."""
        is_sigmoid = activation_name("activation", self.activation) == "sigmoid"
        bound = math.sqrt((2 if is_sigmoid else 6) / (inputs + units))
        return random.uniform(-bound, bound, (inputs, units)), random.uniform(-bound, bound, units)
