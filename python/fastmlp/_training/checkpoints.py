"""Saving a fit as it goes, and going on from what was saved."""

from pathlib import Path

import numpy as np

from fastmlp._engine.engine import Engine
from fastmlp._engine.snapshots import Snapshot
from fastmlp._engine.trainer import Trainer
from fastmlp._io.atomic import PathLike, check_replaceable
from fastmlp._io.files import reading, write
from fastmlp._io.state import as_snapshot, as_state
from fastmlp._losses import UnsavedLoss
from fastmlp._optimizers import Optimizer
from fastmlp._training.loop import Fit, Hook


class Remember(Hook):
    """Keeps the engine's record of the fit current, and saves all to `path` if there is one.

    It runs the caller's `callbacks`, since those may read the file or change the weights.
    """

    def __init__(self, path: PathLike | None, callbacks: Hook) -> None:
        self._path, self._callbacks = path, callbacks

    def after_epoch(self, fit: Fit) -> None:
        fit.remember()
        if self._path is None:
            self._callbacks.after_epoch(fit)
            return
        engine = fit.trainer.engine
        write(self._path, as_state(saved := engine.snapshot()))
        self._callbacks.after_epoch(fit)
        if not all(
            map(
                np.array_equal,
                engine.tensors.values(),
                saved.buffers["parameters"].values(),
                strict=True,
            )
        ):
            write(self._path, as_state(engine.snapshot()))


def open_checkpoint(
    trainer: Trainer, path: PathLike, resumes: bool, optimizer: Optimizer | None
) -> None:
    """Makes sure that it can be written and, if the fit `resumes`, loses none of its work."""
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(f"checkpoint's folder does not exist: {path}")
    if not (check_replaceable(path) and resumes):
        return
    engine = trainer.engine
    with reading(path) as state:
        if state.description["kind"] != "network":
            raise ValueError("it holds no Network to resume")
        saved = as_snapshot(state)

    difference, kind = _difference(engine, saved), saved.counts.kind
    done = engine.epochs_with(kind)
    # A network that was stopped within the file's next epoch goes back to the start of that epoch.
    is_ahead = done > saved.counts.epoch or (
        done and (done, engine.step) == (saved.counts.epoch, saved.counts.step)
    )
    if not difference and is_ahead:
        if engine.seed == saved.seed:
            return  # the network has come from that file, or has written it
        difference = "this one has been trained for as long from another seed"
    if not difference and optimizer and kind not in ("", optimizer.kind):
        difference = f"it was trained with {kind}, and this fit uses {optimizer.kind}"
    if difference:
        raise ValueError(
            f"cannot resume from {path}, which holds another network: {difference}. Open it with "
            "fastmlp.load, choose another checkpoint, or delete it"
        )
    if saved.record.loss in (None, UnsavedLoss()):
        saved.record.loss = engine.record.loss or saved.record.loss
    trainer.restore(saved)


def _difference(engine: Engine, saved: Snapshot) -> str | None:
    ours, theirs = (
        (architecture.inputs, [layer.with_frozen(False) for layer in architecture.layers])
        for architecture in (engine.architecture, saved.architecture)
    )
    if ours != theirs:
        return "its layers differ"
    if engine.dtype != saved.dtype:
        return f"it is {saved.dtype}"
    if engine.seed_was_given and engine.seed != saved.seed:
        return f"its seed is {saved.seed}"
    return None
