"""One call of `Network.fit`: checks its options, then runs the epochs."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmlp._base.arguments import flag, integer, number
from fastmlp._base.types import TableLike
from fastmlp._data.arrays import column_names
from fastmlp._data.dataset import ClassWeight, Examples, Goal
from fastmlp._data.preparation import FitData
from fastmlp._data.streams import Chunk, Stream, block_shuffled
from fastmlp._engine.engine import Model
from fastmlp._history import History
from fastmlp._losses import LossLike, resolve_loss
from fastmlp._optimizers import LBFGS, Adam, Optimizer, StepOptimizer
from fastmlp._schedules import RateControl, Schedule
from fastmlp._stopping import BestWeights, EarlyStopping, as_early_stopping
from fastmlp._training.progress import Progress
from fastmlp._training.solvers import LbfgsSolver, StepSettings, StepSolver

if TYPE_CHECKING:
    from fastmlp._network import Network
    from fastmlp._training.distributed import Team

Callback = Callable[["Network", History], bool | None]

_DEFAULT_OPTIMIZER = Adam()
_DEFAULT_BATCH_SIZE = 128
_DEFAULT_VALIDATION = 0.1
_BRIEF_COST = 50_000_000  # rows times parameters that take a few milliseconds


@dataclass(slots=True)
class FitOptions:
    """The arguments of `Network.fit`, as they were given."""

    epochs: int
    batch_size: int | str | None
    optimizer: Optimizer | None
    loss: LossLike
    sample_weight: TableLike
    class_weight: ClassWeight
    validation: tuple[TableLike, ...] | float | None
    shuffle: bool | str
    l2: float
    clip_norm: float | None
    averaging: float | None
    schedule: Schedule | Sequence[Schedule] | None
    early_stopping: EarlyStopping | bool | int | None
    callbacks: Callback | Sequence[Callback]
    checkpoint: str | os.PathLike[str] | None
    resume: bool
    verbose: bool | None


def fit(
    network: "Network", model: Model, X: TableLike, y: TableLike, options: FitOptions, comm: Any
) -> History:
    team = None
    if comm is not None:
        from fastmlp._training.distributed import Team

        team = Team(comm, model)
    try:
        with model.exclusive_fit:
            return _Fit(network, model, options, team).run(X, y)
    except BaseException as error:
        if team:
            team.fail(error)
        raise


class _Fit:
    train: Examples | Stream
    validation: Examples | None
    stopping: EarlyStopping | None = None
    best: BestWeights | None = None
    rates: RateControl | None = None

    def __init__(
        self, network: "Network", model: Model, options: FitOptions, team: "Team | None"
    ) -> None:
        self.network, self.model, self.options, self.team = network, model, options, team
        self.epochs = integer("epochs", options.epochs, 0)
        self.goal = Goal(
            resolve_loss(options.loss, model.architecture.head), number("l2", options.l2, least=0)
        )
        self.optimizer = _DEFAULT_OPTIMIZER if options.optimizer is None else options.optimizer
        if options.schedule is not None:
            self.rates = RateControl(options.schedule, self.epochs)
        if options.early_stopping not in (None, False):
            self.stopping = as_early_stopping(options.early_stopping)
            self.best = BestWeights(model, self.stopping.min_delta)
        self.callbacks = [options.callbacks] if callable(options.callbacks) else options.callbacks
        if not isinstance(self.callbacks, list | tuple) or not all(map(callable, self.callbacks)):
            raise TypeError(f"callbacks must be functions, got {options.callbacks!r}")
        if options.checkpoint is not None and not Path(options.checkpoint).parent.is_dir():
            raise FileNotFoundError(f"checkpoint's folder does not exist: {options.checkpoint}")
        self.history = History()

    def run(self, X: TableLike, y: TableLike) -> History:
        if self.team:
            self._agree_with(self.team, streams=y is None)
        self._read_data(X, y)
        solver = self._make_solver()
        if self.team and isinstance(solver, StepSolver) and isinstance(self.train, Examples):
            self.team.start(solver, self.train.rows)
        if self.model.feature_names is None and y is not None and getattr(X, "ndim", 2) == 2:
            self.model.feature_names = column_names(X)

        resumes = self.options.resume and self.model.optimizer_kind == self.optimizer.kind
        verbose = None if self.options.verbose is None else bool(self.options.verbose)
        self.progress = Progress(self.epochs, False if self.team and self.team.rank else verbose)
        try:
            epoch = self.model.epoch if resumes else 0
            while epoch < self.epochs and not self.history.stop_reason:
                losses = self._train(solver, epoch)
                self.history.loss += losses
                epoch += len(losses)
                self._review(epoch)
        finally:
            self.progress.close()
            if self.best:
                self.best.restore()
        if self.team:
            self.team.gather(None)
        return self.history

    def _agree_with(self, team: "Team", streams: bool) -> None:
        if streams or self.options.shuffle == "blocks" or isinstance(self.optimizer, LBFGS):
            raise ValueError("comm does not work with chunks, shuffle='blocks' or L-BFGS")
        model, options = self.model, self.options
        shared = ("epochs", "batch_size", "l2", "clip_norm", "averaging", "schedule", "resume")
        team.agree(
            {name: getattr(options, name) for name in shared}
            | {
                "the network": (model.architecture.inputs, model.architecture.layers, model.dtype),
                "optimizer": self.optimizer,
                "loss": (self.goal.loss.name, self.goal.loss.knobs()),
                "class_weight": options.class_weight,
                "the use of validation": options.validation is not None,
                "early_stopping": self.stopping
                and (self.stopping.patience, not self.stopping.metric),
            }
        )

    def _read_data(self, X: TableLike, y: TableLike) -> None:
        options, data = self.options, FitData(self.model, self.goal, self.team)
        if y is None:
            data.open_stream(X, self.epochs, options.sample_weight, options.class_weight)
        else:
            data.read_arrays(X, y, options.sample_weight, options.class_weight)
        if options.validation is not None:
            data.add_validation(options.validation)
        elif self.stopping:
            data.add_validation(_DEFAULT_VALIDATION)
        self.train, self.validation = data.train, data.validation

    def _make_solver(self) -> StepSolver | LbfgsSolver:
        options, optimizer = self.options, self.optimizer
        if isinstance(optimizer, LBFGS):
            for name in ("batch_size", "schedule", "clip_norm", "averaging"):
                if getattr(options, name) not in (None, "full"):
                    raise ValueError(f"{name} does not apply to L-BFGS, which searches on all rows")
            if not isinstance(self.train, Examples):
                raise ValueError("L-BFGS needs all rows at once, not chunks")
            self.train.check()
            return LbfgsSolver(self.model, optimizer, self.train)
        if not isinstance(optimizer, StepOptimizer):
            raise TypeError(f"optimizer must be one such as fastmlp.Adam(1e-3), got {optimizer!r}")
        batch_size = _DEFAULT_BATCH_SIZE if options.batch_size is None else options.batch_size
        clip_norm, averaging = options.clip_norm, options.averaging
        settings = StepSettings(
            2**40 if batch_size == "full" else integer("batch_size", batch_size, most=2**40),
            options.shuffle == "blocks" or flag("shuffle, unless 'blocks',", options.shuffle),
            optimizer.rule,
            self.rates.curve if self.rates else (0.0, 0.0, 0.0),
            0.0 if clip_norm is None else number("clip_norm", clip_norm, above=0),
            0.0 if averaging is None else number("averaging", averaging, above=0, below=1),
        )
        return StepSolver(self.model, optimizer.kind, settings)

    def _train(self, solver: StepSolver | LbfgsSolver, epoch: int) -> list[float]:
        """The loss of the next epoch, or of several that are too brief to come back here for."""
        if isinstance(solver, LbfgsSolver):
            losses = [solver.iterate()]
            self.history.stop_reason = solver.stop_reason
            return losses
        if epoch + 1 < self.epochs and isinstance(self.train, Examples) and self._is_unwatched():
            cost = (self.train.rows + 16) * (self.model.architecture.n_parameters + 1000)
            if (count := min(_BRIEF_COST // cost, self.epochs - epoch)) > 1:
                return solver.run_epochs(self.train, epoch, count)
        return [self._step_through(solver, epoch)]

    def _is_unwatched(self) -> bool:
        """Whether nothing has to happen between one epoch and the next."""
        options = self.options
        return not (
            self.validation
            or self.callbacks
            or self.team
            or options.checkpoint
            or options.averaging
            or options.shuffle == "blocks"
            or (self.rates and self.rates.changes_between_epochs)
        )

    def _step_through(self, solver: StepSolver, epoch: int) -> float:
        solver.begin_epoch()
        if isinstance(self.train, Examples) and self.options.shuffle != "blocks":
            if self.team:
                self.team.before_pass()
            loss = self._pass_over(Chunk(self.train, 0.0, 1.0), 0, solver, epoch)
        else:
            if isinstance(self.train, Stream):
                chunks = self.train.chunks()
            else:
                chunks = block_shuffled(self.train, solver.settings.batch_size)
            total, rows = 0.0, 0
            with closing(chunks):
                for part, chunk in enumerate(chunks):
                    total += chunk.examples.rows * self._pass_over(chunk, part, solver, epoch)
                    rows += chunk.examples.rows
            loss = total / rows
        solver.end_epoch()
        if self.team:
            self.team.after_epoch()
        return loss

    def _pass_over(self, chunk: Chunk, part: int, solver: StepSolver, epoch: int) -> float:
        examples, start, length = chunk

        def show_progress() -> None:
            done = self.model.engine.progress[1] / max(examples.rows, 1)
            self.progress.show(epoch + start + length * done)

        factor = self.rates.factor(epoch) if self.rates else 1.0
        return solver.run_pass(examples, part, factor, (epoch + start, length), show_progress)

    def _review(self, epochs_done: int) -> None:
        """Validates the epoch, and lets everything that watches the fit have its say."""
        history = self.history
        figures = {"loss": history.loss[-1]}
        if self.validation:
            figures["val_loss"] = self._validation_loss(self.validation)
            history.val_loss.append(figures["val_loss"])
            self._consider_stopping(self.validation)
        if self.rates:
            self.rates.observe((history.val_loss or history.loss)[-1])
        self.progress.show(epochs_done, **figures)
        if self.options.checkpoint is not None and not (self.team and self.team.rank):
            self.network.save(self.options.checkpoint)
        stop = False
        for callback in self.callbacks:
            answer = callback(self.network, history)
            stop |= isinstance(answer, bool | np.bool_) and bool(answer)
        if any(self.team.gather(stop)) if self.team else stop:
            history.stop_reason = "callback"

    def _validation_loss(self, validation: Examples) -> float:
        if not self.team:
            return validation.mean_loss()
        rows = validation.rows
        total, all_rows = self.team.total(np.array([rows and rows * validation.mean_loss(), rows]))
        return float(total / all_rows)

    def _consider_stopping(self, validation: Examples) -> None:
        if not (self.stopping and self.best):
            return
        score = self.history.val_loss[-1]
        if self.stopping.metric:
            pair = [validation.chosen(validation.y), validation.predictions()]
            if self.team:
                pair = list(map(np.concatenate, zip(*self.team.gather(pair), strict=True)))
            # A single column goes as a vector, so that y - prediction cannot broadcast.
            score = float(self.stopping.metric(*(a[:, 0] if a.shape[1] == 1 else a for a in pair)))
            score = self.team.gather(score)[0] if self.team else score
            self.history.val_metric.append(score)
        self.best.observe(-score if self.stopping.maximize else score)
        self.history.best_epoch = self.best.epoch
        if self.best.waited >= self.stopping.patience:
            self.history.stop_reason = "early_stopping"
