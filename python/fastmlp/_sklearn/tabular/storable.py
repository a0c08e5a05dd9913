"""Keeps what a few rows hold out of what a model stores."""

import numpy as np

from fastmlp._base.types import Floats


def coarse(values: Floats) -> Floats:
    """Rounded to four significant bits."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.trunc(fractions * 16) / 16, exponents))


def on_grid(values: Floats, scale: Floats) -> Floats:
    """Rounded to about an eighth of `scale`, where that is not zero."""
    step = coarse(scale) / 8
    return np.where(step, np.round(values / np.where(step, step, 1)) * step, values)


def run_means(values: Floats, runs: int) -> Floats:
    """The means of that many runs of consecutive values, of nearly equal lengths."""
    edges = np.arange(runs + 1) * len(values) // runs
    return np.asarray(np.add.reduceat(values, edges[:-1], dtype=np.float64) / np.diff(edges))
