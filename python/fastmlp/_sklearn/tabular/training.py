"""The stages of a fit: an ensemble for new rows and, where rows have entities, one for known."""

from dataclasses import dataclass, replace

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._data.splits import Fold
from fastmlp._sklearn.tabular.columns.readers.column import MIN_ROWS_TO_STORE
from fastmlp._sklearn.tabular.crosses import Crosses
from fastmlp._sklearn.tabular.crossing import crosses_that_help, with_crosses
from fastmlp._sklearn.tabular.ensemble.bagging import Trained, blend, race, train_ensemble
from fastmlp._sklearn.tabular.ensemble.context import FitContext
from fastmlp._sklearn.tabular.ensemble.folds import FOLDS, make_folds
from fastmlp._sklearn.tabular.ensemble.recipes import PROBE
from fastmlp._sklearn.tabular.ensemble.student import distil
from fastmlp._sklearn.tabular.ensemble.tasks import Classification, Task
from fastmlp._sklearn.tabular.grouping.effects import (
    EntityEffects,
    VarianceComponents,
    fingerprints,
)
from fastmlp._sklearn.tabular.grouping.keys import Key, find_key
from fastmlp._sklearn.tabular.grouping.partitions import distinct_within, join, sums_by
from fastmlp._sklearn.tabular.model import Model
from fastmlp._sklearn.tabular.rows import Rows
from fastmlp._sklearn.tabular.storable import on_grid

_MIN_VALIDATION_ROWS = 20  # of new or of known entities, to stand in for folds
_MIN_KNOWN_FRACTION = 0.2  # of the rows, for known entities to be worth an ensemble


@dataclass(frozen=True)
class Known:
    """What was learned for further rows of the entities that were fitted."""

    prior: Floats
    trained: Trained
    held_outputs: Floats  # of the whole blend, for the rows that `trained` held out
    weights: Floats  # of its networks, of the members with the effects, and of the members alone


@dataclass(frozen=True)
class Training:
    context: FitContext  # its rows include the crosses
    rows: Rows
    crosses: Crosses | None
    groups: Indices  # the partition that the members' folds kept to
    members: Trained
    key: Key | None = None
    known: Known | None = None

    def model(self, compact: bool) -> Model:
        context, key, known, members = self.context, self.key, self.known, self.members.ensemble
        if compact:
            for_new = _for_new_entities(context, key, self.crosses) if key else context
            members = distil(for_new.within(0.4 if known else 0.8), self.members)
        if not (key and known):
            return Model(members, self.crosses)
        networks = None
        if known.weights[0]:
            networks = (
                distil(context.within(0.8), known.trained) if compact else known.trained.ensemble
            )
            networks.rescale(known.weights[0])
        # From the final members' residuals, since they have learned a part of each effect.
        effects = self._effects(key, known, members.outputs(context.X[self.rows.train]))
        return Model(members, self.crosses, effects, float(known.weights[1:].sum()), networks)

    def _effects(self, key: Key, known: Known, z: Floats) -> EntityEffects:
        task, train, features = self.context.task, self.rows.train, key.features
        entities = key.entities[train]
        score, information = (
            sums_by(entities, cells, int(entities.max()) + 1) for cells in task.residuals(z, train)
        )
        names, first, counts = np.unique(entities, return_index=True, return_counts=True)
        stored = counts >= _min_rows(self.rows, key)
        effects = known.weights[1] * task.effect(score / (information + known.prior))[names[stored]]
        hashes, order = np.unique(
            fingerprints(self.context.X[train[first[stored]]], features), return_index=True
        )
        effects = on_grid(effects, effects.std(axis=0))[order].astype(np.float32)
        return EntityEffects(features, hashes, effects)


def train(context: FitContext, rows: Rows, key: Key | None) -> Training:
    """Leaves a part of the time for what follows."""
    crosses = crosses_that_help(context.aside(0.1), rows)
    context = with_crosses(context, crosses) if crosses else context
    if not key:
        members = race(context.within(0.8), _folds(context, rows, rows.groups, rows.validation))
        return Training(context, rows, crosses, rows.groups, members)

    counts = np.bincount(key.entities[rows.train], minlength=key.entities.max() + 1)[key.entities]
    new, old = (
        held if len(held) >= min(_MIN_VALIDATION_ROWS, len(rows.validation) / 2) else held[:0]
        for held in (rows.validation[(counts[rows.validation] > 0) == seen] for seen in (0, 1))
    )
    groups = join(rows.groups, key.entities)
    for_new = _for_new_entities(context.within(0.4), key, crosses)
    members = race(for_new, _folds(context, rows, groups, new))
    training = Training(context, rows, crosses, groups, members, key)

    is_stored = counts >= _min_rows(rows, key)
    if is_stored.mean() < _MIN_KNOWN_FRACTION or is_stored.sum() < _MIN_VALIDATION_ROWS:
        return training
    folds = _folds(context, rows, np.arange(len(groups)), old[is_stored[old]])
    # Rows that will pass for new are better trained on than judged.
    folds = [
        Fold(np.union1d(fold.train, fold.held[~is_stored[fold.held]]), held)
        for fold in folds
        if len(held := fold.held[is_stored[fold.held]])
    ]
    by_row = race(context.within(0.67), folds)
    return replace(training, known=_blend_for_known(training, key, by_row))


def _folds(context: FitContext, rows: Rows, groups: Indices, held: Indices) -> list[Fold]:
    return (
        [Fold(rows.train, held)] * FOLDS if len(held) else make_folds(context, rows.train, groups)
    )


def _for_new_entities(context: FitContext, key: Key, crosses: Crosses | None = None) -> FitContext:
    """An identifier says nothing of a new entity, alone or in a cross."""
    silent = list(key.identifier)
    if crosses:
        has_identifier = np.isin(crosses.pairs, key.identifier).any(axis=1)
        silent += list(context.X.shape[1] - len(crosses.pairs) + np.flatnonzero(has_identifier))
    return replace(context, basis=context.basis.without(silent))


def _min_rows(rows: Rows, key: Key) -> int:
    """For an entity to be stored. One or two numbers could be found from their fingerprint."""
    features = [rows.encoder.features[i] for i in key.features]
    numbers = {f.column for f in features if rows.encoder.columns[f.column].kind == "number"}
    return MIN_ROWS_TO_STORE if len(numbers) in (1, 2) else 2


def _as_numbers(task: Task) -> Floats:
    """The targets, with the commonest classes as flags."""
    if not isinstance(task, Classification):
        return task.y
    return np.asarray(task.y[:, None] == np.argsort(-np.bincount(task.y))[:10], np.float32)


def key_that_matters(context: FitContext, rows: Rows) -> Key | None:
    """A key whose entities, when held out whole, have errors in common."""
    key = find_key(rows.X, _as_numbers(context.task), rows.encoder)
    if key is None:
        return None
    groups, train = join(rows.groups, key.entities), rows.train
    if rows.has_given_groups and distinct_within(key.entities[train], rows.groups[train]).max() > 1:
        return None
    folds = make_folds(context, train, groups, 3)
    _, held, z, _ = train_ensemble(_for_new_entities(context.aside(0.1), key), [PROBE], folds)
    components = VarianceComponents.estimate(key.entities[held], *context.task.residuals(z, held))
    return key if components.matter else None


def _blend_for_known(training: Training, key: Key, by_row: Trained) -> Known:
    context, train, held = training.context, training.rows.train, by_row.held
    task, entities = context.task, key.entities
    z = training.members.ensemble.outputs(context.X)
    z[training.members.held] = training.members.held_outputs
    score, information = task.residuals(z, np.arange(len(z)))
    prior = VarianceComponents.estimate(entities[train], score[train], information[train]).prior

    def of_other_rows(cells: Floats) -> Floats:
        sums = sums_by(entities[train], cells[train], int(entities.max()) + 1)[entities[held]]
        return np.asarray(sums - (held < len(train))[:, None] * cells[held])

    effects = task.effect(of_other_rows(score) / (of_other_rows(information) + prior))
    candidates = [by_row.held_outputs, z[held] + effects, z[held]]
    weights = blend(task, candidates, held)
    return Known(prior, by_row, np.tensordot(weights, candidates, 1), weights)
