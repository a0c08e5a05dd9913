"""Counting the epochs that bring no gain."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass
class Patience:
    """Follows a score where less is better."""

    mark: float = math.inf  # what a score is held against
    waited: int = 0  # epochs since the last gain

    def observe(self, score: float, margin: float, as_sklearn: bool = False) -> None:
        """A gain is a score more than `margin` below the mark, and becomes the new mark.

        In scikit-learn, `margin` itself is enough, and any lower score becomes the mark.
        """
        bar = self.mark - margin
        gained = score <= bar if as_sklearn else score < bar
        self.waited = 0 if gained else self.waited + 1
        if (gained or as_sklearn) and score < self.mark:
            self.mark = score

    def state(self) -> dict[str, Any]:
        return {"mark": self.mark if math.isfinite(self.mark) else None, "waited": self.waited}

    def resume(self, state: dict[str, Any]) -> None:
        self.mark = math.inf if state["mark"] is None else state["mark"]
        self.waited = state["waited"]
