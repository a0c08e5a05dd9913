"""A shrunken effect for each entity, as the random intercepts of a mixed model are."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.grouping.partitions import by_value, sums_by

STEPS_IN_A_BIN = 1024  # so that a number is mostly recognised after rounding to float32
_MIN_CORRELATION = 0.05  # between the residuals of two rows of one entity
MODULUS = 2**31 - 1
FACTORS = np.array([pow(48271, 100 * i, MODULUS) for i in range(1, 9)])


class VarianceComponents(NamedTuple):
    """How residuals divide between and within entities, for each output."""

    prior: Floats  # the information that shrinks an effect towards zero
    design_effect: float  # by which entities inflate the variance of a mean (Kish, 1965)
    standard_errors: float  # by which it exceeds 1

    @classmethod
    def estimate(cls, entities: Indices, score: Floats, information: Floats) -> VarianceComponents:
        """By the method of moments, from the products of pairs of rows."""
        entities = by_value(entities)

        def pairs(cells: Floats) -> Floats:
            count = int(entities.max()) + 1
            sums, squares = (sums_by(entities, terms, count) for terms in (cells, cells**2))
            return np.asarray(sums**2 - squares)

        tiny, products = 1e-30, pairs(score)
        between = np.maximum(products.sum(axis=0) / (pairs(information).sum(axis=0) + tiny), tiny)
        total = (score**2).sum(axis=0) + tiny
        correlation = np.clip(between * (information**2).sum(axis=0) / total, 1e-6, 0.999)
        within = (1 - correlation) * total / (information.sum(axis=0) + tiny)
        evidence = products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + tiny)
        inflation = products.sum(axis=0) / total
        design_effect = 1 + np.max(inflation * (correlation > _MIN_CORRELATION))
        return cls(within / between, float(design_effect), float(evidence.max()))

    @property
    def matter(self) -> bool:
        return self.standard_errors > 2.5 and self.design_effect > 1.3


def fingerprints(X: Floats, features: list[int]) -> Indices:
    """A 31-bit hash of each row's key."""
    steps = np.rint(X.take(features, axis=1) * STEPS_IN_A_BIN).astype(np.int64)
    return np.asarray(steps @ FACTORS[: len(features)] % MODULUS)


@dataclass(frozen=True)
class EntityEffects:
    features: list[int]
    fingerprints: Indices  # ascending
    effects: Floats  # (entities, outputs)

    @cached_property
    def _padded(self) -> Indices:
        return np.concatenate([self.fingerprints, [MODULUS]])

    def find(self, X: Floats) -> tuple[Indices, Indices]:
        """The rows that are of known entities, and those entities."""
        wanted = fingerprints(X, self.features)
        places = self._padded.searchsorted(wanted)
        (rows,) = (self._padded[places] == wanted).nonzero()
        return rows, places[rows]
