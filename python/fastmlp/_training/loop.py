"""The one loop over epochs. All else about a fit is a solver or a hook."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastmlp._engine.snapshots import FitState
from fastmlp._engine.trainer import Trainer
from fastmlp._history import History


class Hook:
    """Something that watches or steers a fit. Hooks are called in the order of their list."""

    key = ""  # the name of its state, if it has any
    needs_every_epoch = True  # if no hook does, brief epochs share one call of the core

    def before_epoch(self, fit: Fit) -> None:
        pass

    def after_epoch(self, fit: Fit) -> None:
        pass

    def finish(self, fit: Fit) -> None:
        """However the fit ends."""

    def state(self) -> dict[str, Any]:
        """All that `resume` needs: None, finite numbers, text, and copies of flat buffers."""
        return {}

    def resume(self, fit: Fit, state: dict[str, Any]) -> None:
        pass


class Solver(Hook):
    def train(self, fit: Fit) -> list[float]:
        """Trains the next epoch or, if `fit.most_at_once` allows, several. Returns their losses."""
        raise NotImplementedError


class Fit:
    epoch = 0  # how many are done
    show: Callable[[float], None] | None = None  # is told the epochs done, during a long one
    # For the coming epoch, which hooks may set before it.
    rate_factor = 1.0
    span: tuple[float, float] | None = None  # its start and length in the schedule
    # What stopping goes by, where less is better. A hook that validates sets it.
    score = 0.0

    def __init__(
        self, trainer: Trainer, solver: Solver, epochs: int, hooks: Sequence[Hook]
    ) -> None:
        self.trainer = trainer
        self.solver = solver
        self.epochs = epochs
        self.hooks = hooks
        self.history = History([], [], [])

    def run(self) -> History:
        history, hooks = self.history, self.hooks
        try:
            while self.epoch < self.epochs and not history.stop_reason:
                for hook in hooks:
                    hook.before_epoch(self)
                losses = self.solver.train(self)
                history.loss += losses
                self.epoch += len(losses)
                self.score = losses[-1]
                for hook in hooks:
                    hook.after_epoch(self)
        finally:
            for hook in hooks:
                hook.finish(self)
        return history

    def most_at_once(self) -> int:
        """How many epochs may pass before the hooks are next called."""
        if any(hook.needs_every_epoch for hook in self.hooks):
            return 1
        return self.epochs - self.epoch

    def remember(self) -> None:
        """Leaves the state of the solver and the hooks with the engine, which saves it."""
        engine, values, vectors = self.trainer.engine, {}, {}
        for hook in (self.solver, *self.hooks):
            if not hook.key:
                continue
            for name, value in hook.state().items():
                if isinstance(value, np.ndarray):
                    vectors[f"{hook.key}.{name}"] = engine.split(value)
                else:
                    values[f"{hook.key}.{name}"] = value
        engine.record.fit = FitState(engine.epoch, values, vectors) if values or vectors else None

    def resume(self, epoch: int) -> None:
        """Counts that many epochs as done, and takes up the state that was remembered then."""
        engine, self.epoch = self.trainer.engine, epoch
        known = engine.record.fit
        if not (epoch and known and known.epoch == epoch):
            return
        saved = known.values | {name: engine.join(v) for name, v in known.vectors.items()}
        for hook in (self.solver, *self.hooks):
            prefix = f"{hook.key}."
            if state := {
                k.removeprefix(prefix): v for k, v in saved.items() if k.startswith(prefix)
            }:
                hook.resume(self, state)
