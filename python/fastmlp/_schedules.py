"""Learning-rate schedules. Each gives a factor on the optimizer's rate, over one fit."""

from dataclasses import dataclass

from fastmlp._base.arguments import integer, number, settle


class Schedule:
    """The base of all schedules."""


@dataclass(frozen=True)
class WarmUp(Schedule):
    """A schedule that raises the rate from zero, step by step.

    Parameters
    ----------
    epochs : float, default=1.0
        How long that takes. It may be a fraction.
    """

    epochs: float = 1.0

    def __post_init__(self) -> None:
        settle(self, epochs=number("epochs", self.epochs, least=0))


@dataclass(frozen=True)
class Cosine(Schedule):
    """A schedule that lowers the rate along half a cosine, step by step, until the last epoch.

    Parameters
    ----------
    floor : float, default=0.0
        The fraction of the rate that is left at the end.
    """

    floor: float = 0.0

    def __post_init__(self) -> None:
        settle(self, floor=number("floor", self.floor, least=0, most=1))


@dataclass(frozen=True)
class StepDecay(Schedule):
    """A schedule that cuts the rate at regular intervals.

    Parameters
    ----------
    every : int
        The epochs between two cuts.
    factor : float, default=0.1
        What each cut multiplies the rate by.
    """

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        settle(
            self,
            every=integer("every", self.every),
            factor=number("factor", self.factor, above=0, most=1),
        )


@dataclass(frozen=True)
class Plateau(Schedule):
    """A schedule that cuts the rate when the loss stops falling.

    It watches the validation loss if there is one. After a cut, the latest loss is the one to beat.

    Parameters
    ----------
    patience : int, default=10
        The epochs in a row without a better loss that bring a cut.
    factor : float, default=0.1
        What each cut multiplies the rate by.
    threshold : float, default=1e-4
        The fraction by which a loss must be lower in order to count as better.
    """

    patience: int = 10
    factor: float = 0.1
    threshold: float = 1e-4

    def __post_init__(self) -> None:
        settle(
            self,
            patience=integer("patience", self.patience),
            factor=number("factor", self.factor, above=0, below=1),
            threshold=number("threshold", self.threshold, least=0, below=1),
        )
