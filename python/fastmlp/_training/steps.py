"""The solver for SGD, Adam and AdamW."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

from fastmlp._data.chunks import Chunk, block_shuffled
from fastmlp._data.streams import Stream
from fastmlp._engine.subset import Subset
from fastmlp._engine.trainer import StepSettings
from fastmlp._training.loop import Fit, Solver

_BRIEF_COST = 50_000_000  # rows times parameters that take a few milliseconds
_GPU_SPEED_UP, _MOST_GPU_EPOCHS = 500, 1000


class StepSolver(Solver):
    """An epoch is one pass over `data`, which a hook may replace between epochs."""

    def __init__(self, data: Subset, settings: StepSettings) -> None:
        self.data, self.settings = data, settings

    def train(self, fit: Fit) -> list[float]:
        data, count = self.data, 1
        if fit.epochs - fit.epoch > 1:
            cost = (data.rows + 16) * (data.engine.architecture.n_parameters + 1000)
            brief = _BRIEF_COST // cost
            if data.engine.gpu is not None:
                brief = min(_GPU_SPEED_UP * _BRIEF_COST // cost, _MOST_GPU_EPOCHS)
            count = max(min(brief, fit.most_at_once()), 1)
        start, length = fit.span or (fit.epoch, 1.0)
        place = (0, fit.rate_factor, start, length, bool(fit.history.loss))
        listener = partial(_show, fit, data, 0.0, 1.0) if fit.show and count == 1 else None
        return fit.trainer.train_epochs(data, self.settings, place, count, listener)


def _show(fit: Fit, data: Subset, start: float, length: float) -> None:
    if fit.show:
        fit.show(fit.epoch + start + length * fit.trainer.rows_done / max(data.rows, 1))


class ChunkSolver(Solver):
    """An epoch is one pass over each chunk of a stream, or of rows that are shuffled in blocks."""

    key = "chunks"

    def __init__(self, source: Stream | Subset, settings: StepSettings) -> None:
        self._source, self._settings = source, settings
        self._cancelled = threading.Event()

    def train(self, fit: Fit) -> list[float]:
        source = self._source
        if isinstance(source, Subset):
            chunks = block_shuffled(source, self._settings.batch_size)
        else:
            chunks = source.chunks()
        if isinstance(source, Stream) and not source.is_in_memory:
            results = self._while_reading(fit, chunks)
        else:
            results = (self._train_on(fit, *item) for item in enumerate(chunks))
        total, rows = 0.0, 0
        for loss, count in results:
            total, rows = total + loss * count, rows + count
        fit.trainer.end_epoch()
        return [total / rows]

    def _train_on(self, fit: Fit, index: int, chunk: Chunk) -> tuple[float, int]:
        data, start, length = chunk

        def listener() -> None:
            if self._cancelled.is_set():
                raise KeyboardInterrupt
            _show(fit, data, start, length)

        continues = bool(index or fit.history.loss)
        place = (index, fit.rate_factor, fit.epoch + start, length, continues)
        return fit.trainer.train_chunk(data, self._settings, place, listener), data.rows

    def _while_reading(self, fit: Fit, chunks: Iterator[Chunk]) -> Iterator[tuple[float, int]]:
        """Trains on another thread while this one reads the next chunk.

        It is the training that moves, because a source may be tied to its thread, as a database's
        connection is, or may wait for ever, and only this thread hears Ctrl-C.
        """
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as worker:
            try:
                training = None
                for index, chunk in enumerate(chunks):
                    if training:
                        yield training.result()
                    training = worker.submit(self._train_on, fit, index, chunk)
                if training:
                    yield training.result()
            except KeyboardInterrupt:
                self._cancelled.set()
                raise
            except Exception:
                if training:
                    training.result()  # an error of the chunk before came first
                raise

    def state(self) -> dict[str, Any]:
        return {"rows": self._source.rows} if isinstance(self._source, Stream) else {}

    def resume(self, fit: Fit, state: dict[str, Any]) -> None:
        if isinstance(self._source, Stream):
            self._source.rows = state["rows"]
