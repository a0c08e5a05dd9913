"""What the solvers that search on all rows at once share."""

from fastmlp._engine.subset import Subset
from fastmlp._training.loop import Solver


class SearchSolver(Solver):
    """An epoch is one iteration. If it stops short of a solution, `failure` says why."""

    method: str  # its name in messages
    failure: str | None = None

    def __init__(self, data: Subset) -> None:
        if layer := data.engine.architecture.noisy_layer:
            raise ValueError(
                f"{self.method} needs a loss that stays put, so it cannot train {layer}"
            )
        data.check()
        self.data = self.balanced = data  # a search compares the values of what it minimises
        if len(set(data.objective.output_scales)) > 1:
            self.balanced = data.but(objective=data.objective._replace(reports_balanced=True))

    def in_callers_units(self, loss: float) -> float:
        """From the core's loss on `balanced`, at the present weights."""
        loss *= self.data.objective.unit
        if self.balanced is self.data:
            return loss
        return self.data.mean_loss() + max(loss - self.balanced.mean_loss(), 0)
