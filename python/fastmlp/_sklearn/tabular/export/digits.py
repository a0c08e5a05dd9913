"""Whether float32 has enough digits for what goes into a tabular model, and comes out."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastmlp._base.types import Floats
from fastmlp._sklearn.tabular.columns.cells import as_number
from fastmlp._sklearn.tabular.columns.features import Feature
from fastmlp._sklearn.tabular.export.encoding import Encoding
from fastmlp._sklearn.tabular.export.inputs import unclipped

_LEAST_ROUNDINGS_IN_A_BIN = 1000
_LEAST_ROUNDINGS_IN_A_DEVIATION = 100_000  # of a target
_USUAL_SIZES = (1e-25, 1e25)


def needs_doubles(estimator: Any) -> bool:
    estimator._check_fitted()
    encoder, entities = estimator._encoder, estimator._model.entities
    places = Encoding(encoder, "float64").columns
    for i, feature in enumerate(encoder.features):
        column = encoder.columns[feature.column]
        if places[feature.column].is_text or column.unused:
            continue
        if feature.categories:
            codes = np.unique([as_number(category) for category in column.categories])
            if not _are_apart(codes[np.isfinite(codes)], roundings=2, most_gap=1):
                return True
        # An entity is recognised by the exact places of its numbers.
        elif (
            column.kind == "date"
            or (entities and i in entities.features)
            or _has_narrow_bins(feature)
        ):
            return True
    if is_classifier(estimator):
        return False
    scaling = estimator._targets.scaling
    return not all(
        _are_apart(np.array([centre, centre + scale]), _LEAST_ROUNDINGS_IN_A_DEVIATION)
        for centre, scale in zip(scaling.centre, scaling.scale, strict=True)
        if scale
    )


def _has_narrow_bins(feature: Feature) -> bool:
    points = unclipped(feature, np.array(feature.knots[1:-1] or (0, 1)))
    return not _are_apart(points, _LEAST_ROUNDINGS_IN_A_BIN)


def _are_apart(points: Floats, roundings: float, most_gap: float = np.inf) -> bool:
    """Whether so many float32 numbers lie between each point and the next."""
    sizes = abs(points)
    if len(points) and sizes.max() and not _USUAL_SIZES[0] < sizes.max() < _USUAL_SIZES[1]:
        return False
    gaps = np.minimum(abs(np.diff(points)), most_gap)
    return bool((gaps >= roundings * 2.0**-24 * np.maximum(sizes[:-1], sizes[1:])).all())
