"""One call of `Network.fit`: turns its arguments into data, a solver and hooks, and runs them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._base.arguments import flag, integer, number
from fastmlp._base.types import TableLike
from fastmlp._data.derivatives import Equations, blame_equations, with_derivatives
from fastmlp._data.preparation import FitData, learn_names
from fastmlp._data.standardization import lacks_scales, measure_scales
from fastmlp._data.weights import ClassWeight
from fastmlp._engine.engine import Engine
from fastmlp._engine.errors import DivergenceError
from fastmlp._engine.snapshots import Tensors
from fastmlp._engine.subset import Objective, Subset
from fastmlp._engine.trainer import StepSettings, Trainer
from fastmlp._history import History
from fastmlp._io.atomic import PathLike
from fastmlp._losses import CustomLoss, Loss, LossLike, resolve_loss
from fastmlp._optimizers import LBFGS, Adam, LevenbergMarquardt, Optimizer, StepOptimizer
from fastmlp._schedules import Schedule
from fastmlp._stopping import EarlyStopping
from fastmlp._training.checkpoints import Remember, open_checkpoint
from fastmlp._training.distributed import ProcessGroup, StopTogether
from fastmlp._training.lbfgs import LbfgsSolver
from fastmlp._training.levenberg_marquardt import LevenbergMarquardtSolver
from fastmlp._training.loop import Fit, Hook, Solver
from fastmlp._training.progress import ShowProgress
from fastmlp._training.rates import Rates
from fastmlp._training.search import SearchSolver
from fastmlp._training.steps import ChunkSolver, StepSolver
from fastmlp._training.stopping import Callbacks, KeepBest, StopEarly, Validate

Callback = Callable[[Any, History], bool | None]

_DEFAULT_OPTIMIZER = Adam()
_DEFAULT_BATCH_SIZE = 128
_FULL_BATCH = 2**40
_DEFAULT_VALIDATION = 0.1
_NOT_WITH_COMM = "comm does not work with chunks, shuffle='blocks', L-BFGS or Levenberg–Marquardt"


@dataclass(slots=True)
class FitOptions:
    """The arguments of `Network.fit`, as they were given."""

    epochs: int
    batch_size: int | str | None
    optimizer: Optimizer | None
    loss: LossLike
    sample_weight: TableLike
    class_weight: ClassWeight
    jacobian: TableLike
    equations: Equations
    validation: tuple[TableLike, ...] | float | None
    shuffle: bool | str
    l2: float
    clip_norm: float | None
    averaging: float | None
    schedule: Schedule | Sequence[Schedule] | None
    early_stopping: EarlyStopping | bool | int | None
    callbacks: Callback | Sequence[Callback]
    checkpoint: PathLike | None
    resume: bool
    verbose: bool | None


def fit_network(
    owner: Any, engine: Engine, X: TableLike, y: TableLike, options: FitOptions, comm: Any
) -> History:
    """`owner` is what callbacks are given."""
    group = None if comm is None else ProcessGroup(comm, engine)
    try:
        with Trainer(engine) as trainer:
            return _NetworkFit(trainer, options, group).run(owner, X, y)
    except BaseException as error:
        if group:
            group.fail(error)
        raise


class _NetworkFit:
    stopping: EarlyStopping | None = None
    rates: Rates | None = None
    unscaled: Tensors | None = None  # what learning the scales has overwritten

    def __init__(self, trainer: Trainer, options: FitOptions, group: ProcessGroup | None) -> None:
        self.trainer, self.engine, self.options, self.group = (
            trainer,
            trainer.engine,
            options,
            group,
        )
        self.epochs = integer("epochs", options.epochs, 0)
        self.resumes = options.resume is not False and flag("resume", options.resume)
        self.is_leader = not (group and group.rank)
        if not (options.optimizer is None or isinstance(options.optimizer, _OPTIMIZERS)):
            raise TypeError(
                f"optimizer must be one such as fastmlp.Adam(1e-3), got {options.optimizer!r}"
            )
        if options.shuffle is not True and options.shuffle != "blocks":
            flag("shuffle, unless 'blocks',", options.shuffle)
        if options.schedule is not None:
            self.rates = Rates(options.schedule, self.epochs)
        if options.early_stopping is not None:
            self.stopping = _as_early_stopping(options.early_stopping)
        callbacks = options.callbacks
        self.callbacks = [callbacks] if callable(callbacks) else callbacks
        if callbacks != () and not (
            isinstance(self.callbacks, list | tuple) and all(map(callable, self.callbacks))
        ):
            raise TypeError(f"callbacks must be functions, got {callbacks!r}")

    def run(self, owner: Any, X: TableLike, y: TableLike) -> History:
        engine, options, group = self.engine, self.options, self.group
        if group:
            self._agree_on_options(group, streams=y is None)
        if options.checkpoint is not None and self.is_leader:
            open_checkpoint(self.trainer, options.checkpoint, self.resumes, options.optimizer)
        if group:
            group.follow_rank_0(self.trainer)

        record = engine.record
        optimizer = options.optimizer or record.optimizer or _DEFAULT_OPTIMIZER
        loss = resolve_loss(options.loss, engine.architecture.head, record.loss)
        names, settings = (record.input_names, record.target_names), (record.loss, record.optimizer)
        step = engine.step
        try:
            objective = Objective(loss, number("l2", options.l2, least=0))
            if group:
                self._agree_on_data(group, optimizer, objective, X, y)
            data = self._read_data(objective, X, y)
            self._standardize(data, loss)
            solver = self._make_solver(data, optimizer)
            fit = Fit(self.trainer, solver, self.epochs, self._make_hooks(data, owner))
        except BaseException:  # what is refused leaves no trace
            record.input_names, record.target_names = names
            if self.unscaled:
                self.trainer.write(self.unscaled)
            raise
        if self.resumes:
            fit.resume(engine.epochs_with(optimizer.kind))

        record.loss, record.optimizer = loss, optimizer
        try:
            fit.run()
        except BaseException as error:
            if isinstance(error, DivergenceError) or (engine.step == step and not fit.history.loss):
                engine.record.loss, engine.record.optimizer = settings
            if isinstance(error, DivergenceError) and options.equations:
                error.args = (blame_equations(data.rows) or str(error),)
            raise
        finally:
            fit.remember()
        if group:
            self._end_together(group)
        if isinstance(solver, SearchSolver) and solver.failure:
            warnings.warn(solver.failure, RuntimeWarning, stacklevel=4)
        return fit.history

    def _read_data(self, objective: Objective, X: TableLike, y: TableLike) -> FitData:
        options, group = self.options, self.group
        data = FitData(self.engine, objective, group.total if group else None)
        if y is not None:
            data.read_arrays(X, y, options.sample_weight)
        else:
            data.open_stream(X, self.epochs, options.sample_weight, options.class_weight)
        if options.validation is None:
            if self.stopping:
                data.hold_out(_DEFAULT_VALIDATION)
        elif isinstance(options.validation, tuple | list):
            data.read_validation(tuple(options.validation))
        else:
            data.hold_out(options.validation)
        if options.class_weight is not None:
            data.weigh_classes(options.class_weight)
        if options.jacobian is not None or options.equations:
            if y is None or group:
                raise ValueError("jacobian= and equations= do not work with chunks or comm")
            data.train = with_derivatives(data.rows, options.jacobian, options.equations)
        return data

    def _standardize(self, data: FitData, loss: Loss) -> None:
        engine, group = self.engine, self.group
        if lacks_scales(engine):
            scales = measure_scales(engine, loss, data.passes(), group.gather if group else None)
            self.unscaled = {key: engine.tensors[key].copy() for key in scales}
            self.trainer.write(scales)
        data.standardize_objective()

    def _make_solver(self, data: FitData, optimizer: Optimizer) -> Solver:
        options, train = self.options, data.train
        if not isinstance(optimizer, StepOptimizer):
            return self._make_search(train, optimizer)
        batch_size = _DEFAULT_BATCH_SIZE if options.batch_size is None else options.batch_size
        clip_norm, averaging = options.clip_norm, options.averaging
        settings = StepSettings(
            optimizer,
            _FULL_BATCH
            if batch_size == "full"
            else integer("batch_size", batch_size, most=_FULL_BATCH),
            bool(options.shuffle),
            self.rates.curve if self.rates else (0.0, 0.0, 0.0),
            0.0 if clip_norm is None else number("clip_norm", clip_norm, above=0),
            0.0 if averaging is None else number("averaging", averaging, above=0, below=1),
        )
        if not isinstance(train, Subset) or options.shuffle == "blocks":
            return ChunkSolver(train, settings)
        if self.group:
            settings = settings._replace(
                sums=self.group.join_steps(train.rows, settings.batch_size)
            )
        return StepSolver(train, settings)

    def _make_search(self, train: object, optimizer: Any) -> Solver:
        options = self.options
        kind = LbfgsSolver if isinstance(optimizer, LBFGS) else LevenbergMarquardtSolver
        given = {
            "batch_size": options.batch_size not in (None, "full"),
            "shuffle='blocks'": options.shuffle == "blocks",
            "schedule": options.schedule is not None,
            "clip_norm": options.clip_norm is not None,
            "averaging": options.averaging is not None,
        }
        if name := next(filter(given.get, given), None):
            origin = "" if options.optimizer else ". The network last trained with it"
            raise ValueError(
                f"{name} does not apply to {kind.method}, which searches on all rows{origin}"
            )
        if not isinstance(train, Subset):
            raise ValueError(f"{kind.method} needs all rows at once, not chunks")
        return kind(self.trainer, train, optimizer)

    def _make_hooks(self, data: FitData, owner: Any) -> list[Hook]:
        options, group = self.options, self.group
        hooks: list[Hook] = [group] if group else []
        if data.validation:
            hooks.append(Validate(data.validation, self.stopping, group))
        if self.stopping:
            hooks += [KeepBest(), StopEarly(self.stopping)]
        if self.rates:
            hooks.append(self.rates)
        verbose = None if options.verbose is None else bool(options.verbose)
        if verbose is not False and self.is_leader:
            hooks.append(ShowProgress(self.epochs, verbose))
        if self.callbacks or options.checkpoint is not None:  # a callback may save the network
            path = options.checkpoint if self.is_leader else None
            hooks.append(Remember(path, Callbacks(self.callbacks, owner)))
        if group:
            hooks.append(StopTogether(group))
        return hooks

    # With other processes

    def _agree_on_options(self, group: ProcessGroup, streams: bool) -> None:
        options, architecture, stopping = self.options, self.engine.architecture, self.stopping
        if streams or options.shuffle == "blocks":
            raise ValueError(_NOT_WITH_COMM)
        names = ("epochs", "batch_size", "l2", "clip_norm", "averaging", "schedule", "resume")
        validation = options.validation
        group.agree(
            {name: getattr(options, name) for name in (*names, "class_weight", "shuffle")}
            | {
                "the network": (architecture.inputs, architecture.layers, self.engine.dtype),
                "validation": "rows" if isinstance(validation, tuple | list) else validation,
                "early_stopping": stopping and vars(stopping) | {"metric": bool(stopping.metric)},
            }
        )

    def _agree_on_data(
        self,
        group: ProcessGroup,
        optimizer: Optimizer,
        objective: Objective,
        X: TableLike,
        y: TableLike,
    ) -> None:
        if not isinstance(optimizer, StepOptimizer):
            raise ValueError(_NOT_WITH_COMM)
        loss = objective.loss
        group.agree(
            {"optimizer": optimizer, "loss": loss.name if isinstance(loss, CustomLoss) else loss}
        )
        learn_names(self.engine, X, y)
        record = self.engine.record
        record.input_names = group.first(record.input_names)
        record.target_names = group.first(record.target_names)

    def _end_together(self, group: ProcessGroup) -> None:
        if group.first(bool(self.callbacks)):  # they may have written to one rank's weights
            group.follow_rank_0(self.trainer)


_OPTIMIZERS = (StepOptimizer, LBFGS, LevenbergMarquardt)


def _as_early_stopping(value: EarlyStopping | bool | int) -> EarlyStopping | None:
    if isinstance(value, bool | np.bool_):
        return EarlyStopping() if value else None
    if isinstance(value, EarlyStopping):
        return value
    return EarlyStopping(integer("early_stopping", value))
