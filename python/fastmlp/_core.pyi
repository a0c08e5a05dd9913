from collections.abc import Callable, Mapping, Sequence
from typing import Any, type_check_only

import numpy as np
from numpy.typing import NDArray

from fastmlp._base.types import Floats, Inputs, Numbers

ACTIVATIONS: tuple[str, ...]
LEAST_ROUNDED_SIDE: int
type _Counts = tuple[str, int, int, list[int], bool]
type _Place = tuple[int, float, float, float, bool]
type _Listener = Callable[[], None] | None

class Diverged(ArithmeticError): ...

class InvalidCell(ValueError):
    args: tuple[int, int, int]  # the array (X, y, weights), the row and the column

class NumberColumn:
    def __init__(self, centre: float, scale: float, knots: Sequence[float], /) -> None: ...

class TableEncoder:
    def __init__(self, columns: Sequence[NumberColumn | None], /) -> None: ...
    def encode(self, table: Floats, /) -> Floats: ...

class UpdateRule:
    def __init__(
        self,
        kind: str,
        *,
        learning_rate: float,
        momentum: float = 0,
        beta1: float = 0,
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
    def set_soap(self, inputs: int, units: int, /) -> None: ...
    def set_group(
        self,
        shard_rows: Sequence[int],
        rank: int,
        sum_gradient: Callable[[memoryview], None],
        sum_number: Callable[[float], float],
        /,
    ) -> None: ...

class Term: ...
class LevenbergMarquardt: ...

type _Entries = Sequence[tuple[int, Sequence[int]]]
type _Partials = Sequence[tuple[int, int]]

def misfits(
    points: Numbers,
    entries: _Entries,
    targets: tuple[Numbers, ...],
    columns_and_factors: Sequence[tuple[int, float]],
    row_weights: Numbers | None,
    /,
) -> Term: ...
def expression(
    points: Floats,
    weight: float,
    count: int,
    entries: _Entries,
    partials: _Partials,
    instructions: Sequence[tuple[str, int, int, float]],
    columns: Floats,
    results: Sequence[int],
    /,
) -> Term: ...
def callback(
    points: Floats,
    weight: float,
    count: int,
    entries: _Entries,
    partials: _Partials,
    function: Callable[[Floats, bool], Floats],
    /,
) -> Term: ...

# The classes below exist once for each dtype, in the submodules float32 and float64.

@type_check_only
class Objective: ...

@type_check_only
class Dataset: ...

@type_check_only
class Subset: ...

@type_check_only
class Lbfgs:
    @property
    def loss(self) -> float: ...
    @property
    def evaluations(self) -> int: ...

@type_check_only
class Engine:
    def __init__(
        self,
        inputs: int,
        specs: Sequence[tuple[Any, ...]],
        device: str,
        seed: int,
        precision: str,
        /,
    ) -> None: ...
    @property
    def epoch(self) -> int: ...
    @property
    def step(self) -> int: ...
    @property
    def optimizer_kind(self) -> str: ...
    @property
    def rows_done(self) -> int: ...
    def tensors(self) -> list[tuple[int, int, int, int]]: ...
    def parameters(self) -> Floats: ...
    @property
    def flat_size(self) -> int: ...
    def lbfgs_gradient(self, solver: Lbfgs, /) -> Floats: ...
    def snapshot(self, with_optimizer: bool, /) -> tuple[_Counts, dict[str, Floats]]: ...
    def assign(
        self, buffers: Mapping[str, Floats], seed_and_counts: tuple[int, _Counts] | None, /
    ) -> None: ...
    def pack(self, grids: Mapping[int, tuple[Floats, Floats, Floats]], /) -> None: ...
    def quick_predictor(self) -> Callable[[object], Floats | None]: ...
    def trace(self, x: Inputs, taps: Sequence[tuple[int, bool, Floats]], /) -> None: ...
    def jacobian(self, x: Numbers, out: Floats, /) -> None: ...
    def jacobian_product(self, x: Numbers, v: Numbers, backward: bool, out: Floats, /) -> None: ...
    def objective(
        self,
        *,
        loss: str,
        settings: Mapping[str, Sequence[float]],
        from_logits: bool,
        target_cols: int,
        labels: bool,
        factors: Sequence[float],
        shares: Sequence[float],
        scale: float,
        l2: float,
        l2_over_rows: bool,
        custom: Callable[[Floats, Floats, Floats | None], tuple[float, Floats]] | None,
    ) -> Objective: ...
    def dataset(self, x: Inputs, y: Numbers, /) -> Dataset: ...
    def subset(
        self,
        objective: Objective,
        dataset: Dataset,
        rows: NDArray[np.int64] | None,
        weights: Numbers | None,
        checked: bool,
        /,
    ) -> Subset: ...
    def check(self, data: Subset, /) -> None: ...
    def mean_loss(self, data: Subset, /) -> float: ...
    def gradient(
        self, data: Subset, training: bool, layer_rates: Sequence[float], /
    ) -> tuple[float, Floats]: ...
    def train_chunk(
        self, data: Subset, options: TrainingOptions, place: _Place, listener: _Listener, /
    ) -> float: ...
    def train_epochs(
        self,
        data: Subset,
        options: TrainingOptions,
        first: _Place,
        count: int,
        listener: _Listener,
        /,
    ) -> list[float]: ...
    def end_epoch(self) -> None: ...
    def lbfgs(self, data: Subset, layer_rates: Sequence[float], memory: int, /) -> Lbfgs: ...
    def iterate(self, solver: Lbfgs, /) -> bool: ...
    def lbfgs_history(self, solver: Lbfgs, /) -> list[Floats]: ...
    def resume_lbfgs(
        self, solver: Lbfgs, history: Sequence[Floats], evaluations: int, /
    ) -> None: ...
    def hessian(self, x: Numbers, out: Floats, /) -> None: ...
    @staticmethod
    def set_terms(data: Subset, terms: tuple[Term, ...], cover_objective: bool, /) -> None: ...
    def levenberg_marquardt(
        self,
        data: Subset,
        terms: tuple[Term, ...],
        layer_rates: Sequence[float],
        l2: float,
        first_damping: float,
        /,
    ) -> LevenbergMarquardt: ...
    def iterate_damped(
        self, solver: LevenbergMarquardt, damping: float, ends_epoch: bool, /
    ) -> tuple[bool, float, float]: ...
    def reset_optimizer(self) -> None: ...
    def clear_moments(self) -> None: ...
    def scale_velocity(self, factor: float, /) -> None: ...

@type_check_only
class _Precision:
    Engine: type[Engine]

float32: _Precision
float64: _Precision

def soft_clip(x: Floats, centre: float, scale: float, /) -> Floats: ...
def allow_tf32(allowed: bool, /) -> None: ...
def find_gpu(device: str, /) -> int: ...
def wait_for_default_stream(gpu: int, /) -> None: ...
def gpu_array(shape: Sequence[int], dtype: np.dtype[Any], gpu: int, /) -> Numbers: ...
def copy_from_gpu(to: Numbers, address: int, gpu: int, /) -> None: ...
def relabel_dlpack(capsule: object, device: tuple[int, int], /) -> None: ...
def build_info() -> dict[str, Any]: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def set_single_threaded(alone: bool, /) -> None: ...
