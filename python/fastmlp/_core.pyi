from collections.abc import Callable, Sequence
from typing import Any, type_check_only

import numpy as np
from numpy.typing import NDArray

from fastmlp._base.types import Floats, Inputs, Numbers

ACTIVATIONS: tuple[str, ...]

class Diverged(ArithmeticError): ...

class InvalidCell(ValueError):
    args: tuple[int, int, int]  # the array (X, y, weights), the row and the column

class LayerSpec:
    units: int
    activation: str
    dropout: float
    epsilon: float
    momentum: float
    levels: list[int]
    tabulated: bool
    column_sizes: list[int]
    embedding_width: int
    def __init__(self, kind: str, /) -> None: ...
    @property
    def kind(self) -> str: ...

class NumberColumn:
    def __init__(self, centre: float, spread: float, knots: Sequence[float], /) -> None: ...

class TableEncoder:
    def __init__(self, columns: Sequence[NumberColumn | None], /) -> None: ...
    def encode(self, table: Floats, /) -> Floats: ...

class UpdateRule:
    def __init__(
        self,
        kind: str,
        rate: float,
        beta1: float,
        beta2: float = 0,
        epsilon: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        epsilon_before_correction: bool = False,
    ) -> None: ...

class TrainingOptions:
    def __init__(
        self,
        batch_size: int,
        shuffle: bool,
        rule: UpdateRule,
        warmup_span_floor: tuple[float, float, float],
        clip_norm: float,
        averaging: float,
        layer_rates: Sequence[float],
        layer_decays: Sequence[float],
        /,
    ) -> None: ...
    def set_peers(
        self,
        shard_rows: Sequence[int],
        rank: int,
        sum_gradient: Callable[[memoryview], None],
        sum_number: Callable[[float], float],
        /,
    ) -> None: ...

# The classes below exist once for each precision, in the submodules float32 and float64.

@type_check_only
class Objective: ...

@type_check_only
class Dataset:
    @property
    def rows(self) -> int: ...

@type_check_only
class Lbfgs:
    @property
    def loss(self) -> float: ...
    @property
    def evaluations(self) -> int: ...
    @property
    def gradient(self) -> Floats: ...

@type_check_only
class Engine:
    step: int
    def __init__(
        self, inputs: int, specs: Sequence[LayerSpec], device: str, seed: int, /
    ) -> None: ...
    @property
    def progress(self) -> tuple[int, int]: ...
    def tensors(self) -> list[tuple[int, str, int, int, int, int]]: ...
    def flat(self, name: str, /) -> Floats: ...
    def snapshot(self, names: Sequence[str], /) -> tuple[int, list[list[Floats]]]: ...
    def assign(self, parameters: Floats, /) -> None: ...
    def quick_predictor(self) -> Callable[[object], Floats | None]: ...
    def trace(self, x: Inputs, taps: Sequence[tuple[int, bool, Floats]], /) -> None: ...
    def jacobian(self, x: Numbers, out: Floats, /) -> None: ...
    def jacobian_product(self, x: Numbers, v: Numbers, backward: bool, out: Floats, /) -> None: ...
    def objective(
        self,
        *,
        loss: str,
        knobs: Sequence[float],
        from_logits: bool,
        target_cols: int,
        labels: bool,
        scale: float,
        l2: float,
        l2_over_rows: bool,
        custom: Callable[[Floats, Floats, Floats | None], tuple[float, Floats]] | None,
    ) -> Objective: ...
    def dataset(
        self,
        objective: Objective,
        x: Inputs,
        y: Numbers,
        weights: Numbers | None,
        subset: NDArray[np.int64] | None,
        /,
    ) -> Dataset: ...
    def check(self, data: Dataset, /) -> None: ...
    def mean_loss(self, data: Dataset, /) -> float: ...
    def gradient(
        self, data: Dataset, training: bool, layer_rates: Sequence[float], /
    ) -> tuple[float, Floats]: ...
    def run_passes(
        self,
        data: Dataset,
        options: TrainingOptions,
        key_factor_position_length_continues: tuple[int, float, float, float, bool],
        count: int,
        listener: Callable[[], None] | None,
        /,
    ) -> list[float]: ...
    def lbfgs(self, data: Dataset, layer_rates: Sequence[float], memory: int, /) -> Lbfgs: ...
    def iterate(self, solver: Lbfgs, /) -> bool: ...
    def reset_optimizer(self) -> None: ...

@type_check_only
class _Precision:
    Engine: type[Engine]

float32: _Precision
float64: _Precision

def squeeze(x: Floats, centre: float, spread: float, /) -> Floats: ...
def allow_tf32(allowed: bool, /) -> None: ...
def gpu_ordinal() -> int: ...
def wait_for_default_stream() -> None: ...
def gpu_array(shape: Sequence[int], dtype: np.dtype[Any], /) -> Numbers: ...
def copy_from_gpu(to: Numbers, address: int, /) -> None: ...
def relabel_dlpack(capsule: object, device: tuple[int, int], /) -> None: ...
def build_info() -> dict[str, Any]: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def set_solitary(solitary: bool, /) -> None: ...
