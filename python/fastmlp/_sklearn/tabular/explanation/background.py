"""Made-up rows that stand for a fit's rows, since a model stores none of those."""

import numpy as np

from fastmlp._base.types import Floats
from fastmlp._sklearn.tabular.columns.features import Feature
from fastmlp._sklearn.tabular.explanation.shapley import Model

ROWS = 128
_NEIGHBOURS, _CANDIDATES = 10, 4
_POOL_ROWS, _POOL_CELLS = 2000, 400_000


def evenly_by_output(outputs: Floats, count: int) -> np.ndarray:
    """Positions of up to `count` rows, whose mean output is near to that of all."""
    order = np.lexsort([outputs.max(axis=1), outputs.argmax(axis=1)])
    count = min(count, len(order))
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(np.int64)]


def made_up_background(model: Model, X: Floats, weights: Floats, features: list[Feature]) -> Floats:
    """Each row takes each cell from another of ten similar rows, and then forgets all but its bin.

    So the columns keep their distributions and much of their dependence on each other. Of
    several times as many such rows, those are kept whose outputs are most like the real ones.
    """
    random = np.random.default_rng(0)
    count = min(_POOL_ROWS, max(_POOL_CELLS // X.shape[1], 4 * ROWS))
    cumulative = np.cumsum(weights)
    places = (np.arange(count) + random.random(count)) * cumulative[-1] / count
    chosen = cumulative.searchsorted(places).clip(max=len(X) - 1)
    rows, position = np.unique(chosen, return_inverse=True)
    pool, sizes = X[rows], np.array([feature.size for feature in features])
    outputs, is_number = model(pool), sizes > 0

    # A category is as far from any other as half of a number's range.
    unit, farthest = np.where(is_number, sizes, 1), np.where(is_number, 1, 0.5)
    scaled, background = (pool / unit).astype(np.float32), []
    centres = position[evenly_by_output(outputs[position], ROWS)]
    for centre in centres:
        distances = np.square(np.minimum(abs(scaled - scaled[centre]), farthest)).sum(axis=1)
        neighbours = np.argsort(distances, kind="stable")[:_NEIGHBOURS]
        donors = random.choice(neighbours, (_CANDIDATES, len(sizes)))
        background.append(pool[donors, np.arange(len(sizes))])

    cells = np.concatenate(background)
    blurred = np.floor(cells) + random.random(cells.shape, np.float32)
    blurred = np.where(sizes > 2, blurred.clip(1, sizes - 1), blurred)  # the end bins are vast
    candidates = np.where(cells == np.floor(cells), cells, blurred).astype(np.float32)
    theirs, kept = model(candidates), list[int]()
    for output in outputs[centres]:
        misses = np.square(theirs - output).sum(axis=1)
        misses[kept] = np.inf
        kept.append(int(misses.argmin()))
    return candidates[kept]
