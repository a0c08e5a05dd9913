"""The rows that a fit learns from: encoded, with copies merged, and grouped for the folds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices, Numbers, TableLike
from fastmlp._sklearn.tabular.columns.encoder import Encoder
from fastmlp._sklearn.tabular.grouping.copies import find_copies
from fastmlp._sklearn.tabular.grouping.partitions import by_value, intersect, join

_MAX_UNNOTICED_COPIES = 0.1  # the fraction of the rows beyond which columns are read afresh


class Part(NamedTuple):
    """The training rows or the validation rows, as they were given."""

    X: TableLike
    y: Numbers
    weights: Floats


@dataclass(frozen=True)
class Rows:
    """The training rows, followed by any validation rows."""

    encoder: Encoder
    X: Floats
    y: Numbers
    weights: Floats
    train: Indices
    validation: Indices
    groups: Indices  # a partition that no fold may split
    has_given_groups: bool
    given: int  # how many training rows there were
    places: Indices  # where each row that was given has gone, or -1
    copies: int  # how many of the training rows repeat an earlier one's inputs


def read_groups(groups: TableLike, rows: int) -> Indices:
    labels = np.asarray(groups)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"groups must have shape ({rows},), got {labels.shape}")
    labels = labels.ravel()
    # As text, so that labels of several types can be sorted. Missing ones are one group.
    return by_value(labels.astype(str) if labels.dtype.kind == "O" else labels)


def prepare_rows(
    train: Part,
    validation: Part | None,
    groups: Indices | None,
    categorical: Any,
    owner: str,
    find_wild: Callable[[Floats, Numbers, Indices, int], Indices],
) -> Rows:
    """`train.X` is a RawTable. `find_wild(X, y, their numbers, given)` picks rows to leave out."""
    count, y, weights = len(train.y), train.y, train.weights
    if validation:
        y = np.concatenate([y, validation.y])
        factor = weights[weights > 0].mean() / validation.weights[validation.weights > 0].mean()
        weights = np.concatenate([weights, validation.weights * factor])

    def encode(rows: Indices) -> tuple[Encoder, Floats]:
        fitted = rows[rows < count]
        if len(fitted) < 2:
            raise ValueError(f"fit needs at least 2 rows, got {len(fitted)} sample(s)")
        encoder, X = Encoder.fit(train.X, categorical, fitted, y[fitted])
        if validation:
            more = encoder.transform(validation.X, owner)
            if len(more) != len(validation.y):
                raise ValueError(
                    f"y_val must have X_val's {len(more)} rows, got shape {validation.y.shape}"
                )
            X = np.concatenate([X, more[rows[len(fitted) :] - count]])
        return encoder, X

    rows = np.flatnonzero(weights)
    encoder, X = encode(rows)
    if len(wild := find_wild(X, y[rows], rows, count)):
        rows = np.delete(rows, wild)
        encoder, X = encode(rows)

    is_train = rows < count
    parts, mergeable = find_copies(X, y[rows], encoder.features)
    copies = int(is_train.sum()) - len(np.unique(parts[is_train]))
    # A validation row that copies a training row says nothing of new rows.
    is_leaked = ~is_train & np.isin(mergeable, mergeable[is_train])
    is_held = ~is_train & (~is_leaked | is_leaked[~is_train].all())
    if groups is not None:
        given = np.r_[groups[rows[is_train]], groups.max() + 1 + np.arange(np.sum(~is_train))]
        if len(np.unique(given[is_train])) < 2:
            raise ValueError("groups must name at least 2 groups, so that one can be held out")
        # Unless copies chain the groups together, which would leave too few to hold out.
        linked = join(given, parts)
        parts = linked if np.bincount(linked).max() <= 0.5 * len(rows) else given

    mergeable = intersect(mergeable, is_train.astype(np.int64))
    if len(np.unique(mergeable[is_train])) < 2:
        mergeable = np.arange(len(rows))
    first_of = np.unique(mergeable, return_index=True)[1][mergeable]
    kept = np.flatnonzero((first_of == np.arange(len(rows))) & (is_train | is_held))
    places = np.full(len(y), -1)
    places[rows] = np.where(is_train | is_held, kept.searchsorted(first_of), -1)
    if len(kept) < (1 - _MAX_UNNOTICED_COPIES) * len(rows):
        encoder, X = encode(rows[kept])
    elif len(kept) < len(rows):
        X = X[kept]
    return Rows(
        encoder,
        X,
        y[rows[kept]],
        np.asarray(np.bincount(first_of, weights[rows]), np.float64)[kept],
        np.flatnonzero(is_train[kept]),
        np.flatnonzero(~is_train[kept]),
        by_value(parts[kept]),
        groups is not None,
        count,
        places,
        copies,
    )
