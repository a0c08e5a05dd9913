"""What another library did to some rows, one operation after another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._engine.parts import Part

TRACED_ROWS = 97  # a prime, so that no reshaping of another axis gives it by accident
NO_SUCH_LAYER = "fastmlp has no layer that computes this"
MIXES_ROWS = "it mixes the rows, or moves them to another axis"
NEEDS_FLAT_ROWS = "it must act on whole rows: flatten them first"
VARYING_WEIGHTS = "its weights must not depend on the input"


class Refused(ValueError):
    """With the reason alone. Whoever catches it knows the place."""


@dataclass(eq=False)
class Step:
    """It has a `part` if the library names a layer, or else can `compute`, or else a `refusal`.

    Whatever their shape there, a step's cells are one row here.
    """

    place: str  # in the source, for messages
    inputs: Sequence[Step]
    width: int
    part: Part | None = None
    compute: Callable[..., Floats] | None = None  # in float64, on as many rows as were traced
    refusal: str = ""
    is_sum: bool = False
    table: Floats | None = None  # if it looks up rows by its input
    constants: list[Floats] = field(default_factory=list)
    learns: bool | None = None  # whether any of its constants does, if the library says

    def error(self, reason: str) -> ValueError:
        return ValueError(f"cannot carry over {self.place}: {reason}")


@dataclass(frozen=True)
class Trace:
    rows: int
    steps: Sequence[Step]  # in order, from the input
    output: Step
    notices: list[str] = field(
        default_factory=list
    )  # of ways in which a copy would train otherwise

    def between(self, start: Step, end: Step) -> list[Step]:
        """The steps after `start` that `end` needs, with itself."""
        needed, waiting = {start}, [end]
        while waiting:
            if (step := waiting.pop()) not in needed:
                needed.add(step)
                waiting += step.inputs
        return [step for step in self.steps if step in needed and step is not start]

    def evaluate(self, steps: Sequence[Step], known: Mapping[Step, Floats]) -> dict[Step, Floats]:
        """The cells of all of them, for any number of rows."""
        cells = dict(known)
        count = len(next(iter(cells.values())))
        batches = np.arange(-(-count // self.rows) * self.rows).reshape(-1, self.rows) % count
        for step in steps:
            if step.compute is None:
                raise step.error(NO_SUCH_LAYER)
            with np.errstate(all="ignore"):
                results = [step.compute(*(cells[x][rows] for x in step.inputs)) for rows in batches]
            cells[step] = np.reshape(results, (-1, step.width))[:count].astype(np.float64)
        return cells
