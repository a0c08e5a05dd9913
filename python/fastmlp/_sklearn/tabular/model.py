"""The networks and entity effects that turn an encoded table into raw outputs."""

from dataclasses import dataclass

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.crosses import Crosses
from fastmlp._sklearn.tabular.ensemble.bagging import Ensemble
from fastmlp._sklearn.tabular.grouping.effects import EntityEffects


@dataclass(frozen=True)
class Model:
    """`members` serve any row.

    A row of a known entity gets `members_weight` times their output, plus that of the `known`
    networks, plus the entity's effect.
    """

    members: Ensemble
    crosses: Crosses | None = None  # which all its networks read beside the encoded features
    entities: EntityEffects | None = None
    members_weight: float = 1.0
    known: Ensemble | None = None

    def outputs(self, X: Floats, keys: Floats | None = None) -> Floats:
        """Entities are looked up in `keys`, where the networks are to see altered rows."""
        X = self.crosses.append_to(X) if self.crosses else X
        z = self.members.outputs(X)
        if self.entities:
            rows, entities = self.entities.find(X if keys is None else keys)
            if len(rows) == len(X):  # one row, above all, is quicker without the selection
                return self._for_known(X, z, self.entities.effects[entities])
            if len(rows):
                z[rows] = self._for_known(X[rows], z[rows], self.entities.effects[entities])
        return z

    def _for_known(self, X: Floats, z: Floats, effects: Floats) -> Floats:
        effects += self.members_weight * z
        if self.known:
            effects += self.known.outputs(X)
        return effects

    def known_rows(self, X: Floats) -> Indices:
        return self.entities.find(X)[0] if self.entities else np.arange(0)
