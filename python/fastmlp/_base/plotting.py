"""matplotlib, which is imported only when something is drawn."""

from typing import TYPE_CHECKING, Any

from fastmlp._base.extras import needs_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def subplots(*grid: int, **options: Any) -> tuple[Figure, Any]:
    with needs_extra("plot", "plotting"):
        from matplotlib import pyplot
    return pyplot.subplots(*grid, layout="constrained", **options)
