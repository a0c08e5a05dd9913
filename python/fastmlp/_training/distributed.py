"""Data-parallel training over an mpi4py communicator.

Ranks meet in two ways: once a step, to sum the gradient, and otherwise in `gather`. A rank that
fails joins whichever comes next and says so there, so that nobody is left waiting.
"""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from fastmlp._base.extras import needs_extra
from fastmlp._engine.engine import Engine
from fastmlp._engine.errors import DivergenceError
from fastmlp._engine.runtime import build_info
from fastmlp._engine.trainer import ProcessSums, Trainer
from fastmlp._losses import CustomLoss, UnsavedLoss
from fastmlp._training.loop import Fit, Hook


class ProcessGroup(Hook):
    """As a hook it comes first, so that the others see the same network on every rank."""

    def __init__(self, comm: Any, engine: Engine) -> None:
        with needs_extra("mpi", "comm="):
            from mpi4py import MPI
            from mpi4py.util import pkl5
        if not isinstance(comm, MPI.Intracomm):
            raise TypeError(f"comm must be a communicator such as MPI.COMM_WORLD, got {comm!r}")
        self._comm, self._in_place, self._engine = pkl5.Intracomm(comm), MPI.IN_PLACE, engine
        self.rank: int = comm.rank
        self._steps_per_epoch = self._steps_left = 0
        self._row_fraction = 0.0
        self._rounds_alike = True
        self._failure_is_known = False

    def gather(self, value: Any) -> list[Any]:
        reports = self._comm.allgather((None, value))
        for rank, (failure, _) in enumerate(reports):
            if failure is not None:
                self._raise_for(rank, *failure)
        return [value for _, value in reports]

    def total(self, value: Any) -> Any:
        return sum(self.gather(value))

    def first(self, value: Any) -> Any:
        """That of the lowest rank that has one."""
        return next(filter(None, self.gather(value)), None)

    def _raise_for(self, rank: int, kind: type[BaseException], message: str) -> NoReturn:
        self._failure_is_known = True
        raise kind(f"rank {rank} failed: {message}")

    def fail(self, error: BaseException) -> None:
        """Tells the other ranks of this one's error."""
        if self._failure_is_known:
            return
        if self._steps_left:
            signal = np.zeros_like(self._engine.parameters)
            signal[-1] = 1
            self._comm.Allreduce(self._in_place, signal)
        kinds = (DivergenceError, ValueError, TypeError, KeyboardInterrupt)
        kind = next((kind for kind in kinds if isinstance(error, kind)), RuntimeError)
        self._comm.allgather(((kind, f"{type(error).__name__}: {error}"), None))

    def agree(self, settings: dict[str, Any]) -> None:
        everyones = self.gather(settings)
        for name in settings:
            values = [theirs[name] for theirs in everyones]
            if any(value != values[0] for value in values):
                raise ValueError(f"{name} must be the same on every rank, got {values}")

    def follow_rank_0(self, trainer: Trainer) -> None:
        """Gives every rank all of rank 0's state."""
        own_loss, snapshot = self._engine.record.loss, None
        if self.rank == 0:
            snapshot = self._engine.snapshot()
            if isinstance(own_loss, CustomLoss):
                snapshot = snapshot._replace(record=replace(snapshot.record, loss=UnsavedLoss()))
        self.gather(None)  # no rank has failed, so all will come to the broadcast
        snapshot = self._comm.bcast(snapshot)
        if self.rank:
            if isinstance(snapshot.record.loss, UnsavedLoss) and isinstance(own_loss, CustomLoss):
                snapshot.record.loss = own_loss
            trainer.restore(snapshot)

    def join_steps(self, rows: int, batch_size: int) -> ProcessSums:
        """What makes this rank's steps part of joint ones."""
        shard_rows = self.gather(rows)
        if not any(shard_rows):
            raise ValueError("X must have at least one row on some rank")
        self._steps_per_epoch = -(-sum(shard_rows) // batch_size)
        self._row_fraction = rows / sum(shard_rows)
        build = build_info()
        arithmetic = (self._engine.device, *map(build.get, ("version", "isa", "compiler")))
        self._rounds_alike = len(set(self.gather(arithmetic))) == 1
        return ProcessSums(shard_rows, self.rank, self._sum_gradient, self.total)

    def _sum_gradient(self, memory: memoryview) -> None:
        # The flat buffer ends in padding, and its last cell carries the signal of a failure.
        gradient = np.frombuffer(memory, self._engine.dtype)
        self._comm.Allreduce(self._in_place, gradient)
        self._steps_left -= 1
        if gradient[-1] != 0:
            gradient[-1] = self._steps_left = 0
            self.gather(None)

    def before_epoch(self, fit: Fit) -> None:
        self.gather(None)  # from here on, a failure knows that a step comes next
        self._steps_left = self._steps_per_epoch

    def after_epoch(self, fit: Fit) -> None:
        self._pool_running_statistics(fit.trainer)
        if not self._rounds_alike:
            self.follow_rank_0(fit.trainer)

    def _pool_running_statistics(self, trainer: Trainer) -> None:
        """They are the one thing that ranks learn apart. Each counts by its rows."""
        engine = self._engine
        keys = [
            node.key(name)
            for node in engine.architecture.nodes
            for name, tensor in node.tensors.items()
            if tensor.role == "running" and not node.is_frozen
        ]
        if not keys:
            return
        buffers = {name: b for name, b in engine.snapshot().buffers.items() if "moment" not in name}
        own = [tensors[key] for tensors in buffers.values() for key in keys]
        everyones = self.gather([self._row_fraction * tensor.astype(np.float64) for tensor in own])
        for tensor, *parts in zip(own, *everyones, strict=True):
            tensor[:] = sum(parts)
        trainer.assign({name: engine.join(tensors) for name, tensors in buffers.items()})


class StopTogether(Hook):
    """It comes last: a reason to stop on any rank stops all."""

    def __init__(self, group: ProcessGroup) -> None:
        self._group = group

    def after_epoch(self, fit: Fit) -> None:
        fit.history.stop_reason = self._group.first(fit.history.stop_reason)
