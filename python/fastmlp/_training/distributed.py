"""Data-parallel training over an mpi4py communicator.

Ranks meet in two ways: once a step, to sum the gradient, and otherwise in `gather`. A rank that
fails joins whichever comes next and says so there, so that nobody is left waiting.
"""

from typing import Any, NoReturn

import numpy as np

from fastmlp._base.extras import needs_extra
from fastmlp._engine.architecture import RUNNING_STATISTICS
from fastmlp._engine.engine import Model
from fastmlp._training.solvers import DivergenceError, StepSolver


class Team:
    def __init__(self, comm: Any, model: Model) -> None:
        with needs_extra("mpi", "comm="):
            from mpi4py import MPI
        if not isinstance(comm, MPI.Intracomm):
            raise TypeError(f"comm must be a communicator such as MPI.COMM_WORLD, got {comm!r}")
        self._comm, self._in_place, self._model = comm, MPI.IN_PLACE, model
        self.rank: int = comm.rank
        self._steps_per_pass = self._steps_left = 0
        self._failure_is_known = False

    def gather(self, value: Any) -> list[Any]:
        reports = self._comm.allgather((None, value))
        for rank, (failure, _) in enumerate(reports):
            if failure is not None:
                self._raise_for(rank, *failure)
        return [value for _, value in reports]

    def total(self, value: Any) -> Any:
        return sum(self.gather(value))

    def _raise_for(self, rank: int, kind: type[BaseException], message: str) -> NoReturn:
        self._failure_is_known = True
        raise kind(f"rank {rank} failed: {message}")

    def fail(self, error: BaseException) -> None:
        """Tells the other ranks of this one's error."""
        if self._failure_is_known:
            return
        if self._steps_left:
            signal = np.zeros_like(self._model.parameters)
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

    def start(self, solver: StepSolver, rows: int) -> None:
        """Gives every rank the state of rank 0, and makes the solver's steps joint ones."""
        model = self._model
        shard_rows = self.gather(rows)
        if not any(shard_rows):
            raise ValueError("X must have at least one row on some rank")
        self._steps_per_pass = -(-sum(shard_rows) // solver.settings.batch_size)
        solver.options.set_peers(shard_rows, self.rank, self._sum_gradient, self.total)

        state = (model.optimizer_kind, model.epoch, model.engine.step, model.unaveraged)
        state = self.gather(state if self.rank == 0 else None)[0]
        model.optimizer_kind, model.epoch, model.engine.step, model.unaveraged = state
        weights = model.parameters.copy()
        self._comm.Bcast(weights)
        model.engine.assign(weights)
        for name in ("moment1", "moment2") * bool(model.optimizer_kind):
            self._comm.Bcast(model.engine.flat(name))
        if model.unaveraged is not None:
            self._comm.Bcast(model.engine.flat("average"))

    def before_pass(self) -> None:
        self.gather(None)  # from here on, a failure knows that a step comes next
        self._steps_left = self._steps_per_pass

    def after_epoch(self) -> None:
        """Batch norm's running statistics are the one thing that the ranks learn apart."""
        for key, tensor in self._model.tensors.items():
            if key.endswith(RUNNING_STATISTICS):
                tensor[:] = self.total(tensor) / self._comm.size

    def _sum_gradient(self, memory: memoryview) -> None:
        # The flat buffer ends in padding, and its last cell carries the signal of a failure.
        gradient = np.frombuffer(memory, self._model.dtype)
        self._comm.Allreduce(self._in_place, gradient)
        self._steps_left -= 1
        if gradient[-1] != 0:
            gradient[-1] = self._steps_left = 0
            self.gather(None)
