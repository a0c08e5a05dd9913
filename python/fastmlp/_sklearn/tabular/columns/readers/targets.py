"""The targets, for the two tests of significance that bear on a column's reading.

No value computed from them enters a feature. They give only verdicts, at levels that chance next
to never reaches, so rows that are held out later are not learned by way of the reading.
"""

from functools import cached_property

import numpy as np

from fastmlp._base.types import Floats, Numbers

_MAX_SERIES = 16  # of targets, and of a target's classes


class Targets:
    def __init__(self, y: Numbers) -> None:
        self._y = y

    @cached_property
    def centred(self) -> Floats:
        """(targets or classes, rows). Ranks stand for numbers, which may be wild."""
        series = []
        for target in self._y.reshape(len(self._y), -1).T[:_MAX_SERIES]:
            sortable = target.astype(str) if target.dtype.kind == "O" else target
            _, codes, counts = np.unique(sortable, return_inverse=True, return_counts=True)
            if target.dtype.kind == "f":
                series.append((np.cumsum(counts) - counts / 2)[codes] / len(target))
            else:
                series += [codes == common for common in np.argsort(-counts)[:_MAX_SERIES]]
        values = np.array(series, np.float64)
        return np.asarray(values - values.mean(axis=1, keepdims=True))
