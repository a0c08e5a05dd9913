"""Weights of rows and of classes."""

from collections.abc import Mapping

import numpy as np

from fastmlp._base.arguments import integer, number
from fastmlp._base.types import Floats, Indices, Numbers
from fastmlp._data.dataset import class_numbers_of
from fastmlp._engine.subset import Subset

type ClassWeight = Mapping[int, float] | str | None


def class_weight_table(class_weight: ClassWeight, counts: Indices) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.asarray(counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1)))
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, got {class_weight!r}")
    table = np.ones(len(counts))
    for label, weight in class_weight.items():
        index = integer("a class in class_weight", label, 0, len(counts) - 1)
        table[index] = number(f"class_weight[{label}]", weight, least=0)
    return table


def _classes(subset: Subset) -> Numbers:
    subset.check()
    if (classes := class_numbers_of(subset)) is None:
        raise ValueError(
            "class_weight needs one class per row: a softmax output, or one sigmoid output "
            "with y of 0 and 1"
        )
    return classes


def class_counts(subset: Subset) -> Indices:
    outputs = subset.engine.architecture.outputs
    return np.bincount(subset.chosen(_classes(subset)), minlength=max(outputs, 2))


def weighted_by_class(subset: Subset, table: Floats) -> Subset:
    weights = table.take(_classes(subset), mode="clip")  # only its own rows have been checked
    return subset.but(weights=weights if subset.weights is None else weights * subset.weights[:])


def with_unit_weights(subset: Subset) -> Subset:
    """Weights rescaled to a mean of 1, and the penalty with them, which keeps the optimum."""
    if subset.weights is None:
        return subset
    mean = float(subset.chosen(subset.weights).mean())
    if mean == 0:
        raise ValueError(
            f"the {subset.dataset.label}rows need at least one weight that is not zero"
        )
    objective = subset.objective._replace(l2=subset.objective.l2 / mean)
    return subset.but(weights=subset.weights[:] / mean, objective=objective)
