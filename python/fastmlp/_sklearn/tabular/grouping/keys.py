"""Finds the features that tell whose a row is: an identifier, or numbers that repeat together."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.columns.encoder import Encoder
from fastmlp._sklearn.tabular.ensemble.folds import evenly_spaced
from fastmlp._sklearn.tabular.grouping.partitions import (
    by_value,
    intersect,
    isolate,
    sizes_of,
    sums_by,
)

_MIN_ENTITIES = 20  # that have several rows
_MIN_REPEATED_FRACTION = 0.3  # of the rows, that belong to those
_MAX_CHANCE = 0.2  # that two rows agree on a feature, for it to count as many-valued
_MIN_AGREEMENT = 0.9  # among an entity's rows, for a feature to count as fixed
_MAX_SEEDS, _MAX_KEY_FEATURES, _MAX_PAIRS = 8, 8, 3000


class Key(NamedTuple):
    features: list[int]
    entities: Indices  # a partition of the rows
    identifier: list[int]  # the one feature, if it is a category that names the entity
    evidence: int  # how many columns are fixed for an entity, with a bonus for an identifier


def find_key(X: Floats, targets: Floats, encoder: Encoder) -> Key | None:
    """The likeliest key. `targets` is (rows, any), and tells rough effects from smooth ones."""
    search = _Search(X, targets, encoder)
    keys = filter(None, map(search.grow, search.seeds()))
    return max(keys, key=lambda key: (key.evidence, key.entities.max()), default=None)


@dataclass
class _Search:
    X: Floats
    targets: Floats
    encoder: Encoder

    @cached_property
    def _counts(self) -> Floats:
        """For each feature, the chance that two rows agree, and the fraction that repeat."""
        figures, rows = [], len(self.X)
        for feature, values in zip(self.encoder.features, self.X.T, strict=True):
            counts = np.unique(values, return_counts=True)[1]
            is_date = self.encoder.columns[feature.column].kind == "date"
            chance = 1 if is_date else (counts / rows) @ (counts - 1) / (rows - 1)
            figures.append((chance, counts[counts > 1].sum() / rows))
        return np.array(figures).T

    def seeds(self) -> list[int]:
        chance, repeated = self._counts
        usable = np.flatnonzero((chance < _MAX_CHANCE) & (repeated >= _MIN_REPEATED_FRACTION))
        return list(map(int, usable[np.argsort(chance[usable], kind="stable")][:_MAX_SEEDS]))

    def grow(self, seed: int) -> Key | None:
        """Adds the features that agree most often with the seed, until others are fixed by them."""
        chance, features = self._counts[0], self.encoder.features
        key, entities = [seed], self._partition([seed])
        alone = self._accepted(key, entities, [])
        while len(key) <= 4 and _repeats(entities):
            agreement = self._agreement(entities)
            is_other = ~np.isin([f.column for f in features], [features[i].column for i in key])
            agreement[~is_other | (chance >= _MAX_CHANCE)] = 0
            if fixed := np.flatnonzero(agreement >= _MIN_AGREEMENT).tolist():
                if key == [seed] and features[seed].categories:
                    return self._accepted(key, entities, fixed)
                key = [*key, *sorted(fixed, key=lambda i: chance[i])][:_MAX_KEY_FEATURES]
                return self._accepted(key, self._partition(key), []) or alone
            excess = agreement - 1.5 * chance
            if excess.max() < 0.01:
                break
            key = [*key, int(excess.argmax())]
            entities = self._partition(key)
        return alone

    def _partition(self, key: list[int]) -> Indices:
        entities = by_value(self.X[:, key[0]])
        for i in key[1:]:
            entities = intersect(entities, by_value(self.X[:, i]))
        # Missing numbers, rare categories and very frequent values name nobody.
        blanks = [0 if self.encoder.features[i].categories else -1 for i in key]
        is_blank = (self.X[:, key] == blanks).all(axis=1)
        return isolate(entities, is_blank | (sizes_of(entities) > len(entities) / 8))

    def _agreement(self, entities: Indices) -> Floats:
        """For each feature, how often two rows of one entity agree on it."""
        order = np.random.default_rng(0).permutation(len(entities))
        order = order[np.argsort(entities[order], kind="stable")]
        pairs = np.flatnonzero(np.diff(entities[order]) == 0)
        pairs = pairs[evenly_spaced(len(pairs), _MAX_PAIRS)]
        return np.asarray((self.X[order[pairs]] == self.X[order[pairs + 1]]).mean(axis=0))

    def _accepted(self, key: list[int], entities: Indices, fixed: list[int]) -> Key | None:
        if not _repeats(entities):
            return None
        features, counts = self.encoder.features, np.bincount(entities)
        columns = len({features[i].column for i in key + fixed})
        several = counts[counts > 1]
        # Other categories are few and frequent: new rows are of the same ones.
        are_many = len(several) >= 100 or several.mean() <= 20
        if len(key) == 1 and features[key[0]].categories:
            return Key(key, entities, key, columns + 1) if are_many or columns >= 3 else None
        is_key = columns >= 3 or (are_many and self._is_rough(entities))
        return Key(key, entities, [], columns) if is_key else None

    def _is_rough(self, entities: Indices) -> bool:
        """Whether neighbouring values have unlike targets, as in von Neumann's test (1941)."""
        counts = np.bincount(entities)
        means = sums_by(entities, self.targets, len(counts)) / counts[:, None]
        squares = np.bincount(entities, ((self.targets - means[entities]) ** 2).sum(axis=1))
        means, squares, counts = means[counts > 1], squares[counts > 1], counts[counts > 1]
        noise = squares / (counts - 1) / counts
        jumps = ((np.diff(means, axis=0) ** 2).sum(axis=1) - noise[1:] - noise[:-1]) / 2
        error = jumps.std() * np.sqrt(1.5 / len(jumps))
        return bool(jumps.mean() > max(3 * error, 0.03 * self.targets.var(axis=0).sum()))


def _repeats(entities: Indices) -> bool:
    counts = np.bincount(entities)
    several = counts[counts > 1]
    return len(several) >= _MIN_ENTITIES and int(several.sum()) >= _MIN_REPEATED_FRACTION * len(
        entities
    )
