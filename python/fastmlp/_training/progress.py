"""The progress bar."""

import sys
import time
from typing import Any

from fastmlp._training.loop import Fit, Hook

_QUIET_SECONDS = 2.0


def _someone_watches() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """With `verbose=None`, it appears in a terminal or notebook after two seconds."""

    def __init__(self, total: float, verbose: bool | None, unit: str = "epochs") -> None:
        self._total, self._unit, self._verbose = total, unit, verbose
        self._due = time.monotonic() + (0 if verbose else _QUIET_SECONDS)
        self._bar: Any = None

    def show(self, done: float, **figures: float) -> None:
        if self._bar is None:
            if self._verbose is False or time.monotonic() < self._due:
                return
            if not (self._verbose or _someone_watches()):
                self._verbose = False
                return
            from tqdm.auto import tqdm

            layout = "{l_bar}{bar}| {n:.1f}/{total:.0f} {unit} [{elapsed}<{remaining}{postfix}]"
            self._bar = tqdm(total=self._total, initial=done, unit=self._unit, bar_format=layout)
        if figures:
            self._bar.set_postfix(figures, refresh=False)
        self._bar.update(min(done, self._total) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class ShowProgress(Progress, Hook):
    """A bar over a fit's epochs."""

    needs_every_epoch = False

    def before_epoch(self, fit: Fit) -> None:
        fit.show = self.show

    def after_epoch(self, fit: Fit) -> None:
        history = fit.history
        if history.val_loss:
            self.show(fit.epoch, loss=history.loss[-1], val_loss=history.val_loss[-1])
        else:
            self.show(fit.epoch, loss=history.loss[-1])

    def finish(self, fit: Fit) -> None:
        self.close()
