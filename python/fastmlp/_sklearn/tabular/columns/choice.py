"""Decides, from the whole of a column, how it is to be read."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Indices
from fastmlp._sklearn.tabular.columns.raw import RawColumn
from fastmlp._sklearn.tabular.columns.readers.bands import try_bands
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn, learn_categories
from fastmlp._sklearn.tabular.columns.readers.codes import (
    is_spelled_as_codes,
    judge_order,
    learn_codes,
)
from fastmlp._sklearn.tabular.columns.readers.column import MANY_CELLS, Column
from fastmlp._sklearn.tabular.columns.readers.dates import parsed_dates, try_dates
from fastmlp._sklearn.tabular.columns.readers.durations import DurationColumn, try_durations
from fastmlp._sklearn.tabular.columns.readers.numbers import (
    NumberColumn,
    refuse_mixed_quantities,
    try_plain_numbers,
    try_quantities,
)
from fastmlp._sklearn.tabular.columns.readers.survey import Survey, Trial
from fastmlp._sklearn.tabular.columns.readers.targets import Targets
from fastmlp._sklearn.tabular.columns.readers.text import with_ngrams
from fastmlp._sklearn.tabular.columns.readers.vectors import held_vectors, try_vectors

# The first that reads every cell is chosen.
_TRIALS: tuple[Callable[[Survey], Trial[Any] | None], ...] = (
    try_durations,
    try_plain_numbers,
    try_bands,
    try_quantities,
    try_dates,
    try_vectors,
)


class Choice(NamedTuple):
    column: Column
    numbers: Floats  # (rows, views)


def choose_reading(name: str, raw: RawColumn, is_category: bool, targets: Targets) -> Choice:
    is_category |= raw.is_declared_category
    column = None if is_category else _by_type(name, raw)
    if column is None:
        cells, codes = raw.distinct(name)
        survey = Survey(name, cells, codes)
        trial = _as_categories(survey) if is_category else _by_content(survey, targets)
        choice = _for_rows(trial, codes)
    else:
        choice = Choice(column, column.read(raw))
    return _as_codes(choice, raw, targets) or choice


def _for_rows(trial: Trial[Column], codes: Indices) -> Choice:
    return Choice(trial.column, trial.numbers.take(codes, axis=0))


def _by_type(name: str, raw: RawColumn) -> Column | None:
    if vectors := held_vectors(name, raw):
        return vectors
    if raw.values.dtype.kind == "M":
        return parsed_dates(name, raw)
    if raw.is_duration:
        return DurationColumn(name)
    return None if raw.values.dtype.kind == "O" else NumberColumn(name)


def _by_content(survey: Survey, targets: Targets) -> Trial[Column]:
    if len(survey.sample) <= 1 and any(isinstance(cell, str) for cell in survey.cells):
        # Text such as "none" and "unknown" may be all that a column says.
        return _as_categories(survey)
    if not survey.sample:
        return survey.read(NumberColumn(survey.name))
    near_misses: list[Trial[Column]] = []
    for attempt in _TRIALS:
        if (trial := attempt(survey)) is None:
            continue
        if attempt is try_plain_numbers and is_spelled_as_codes(survey):
            return survey.read(learn_codes(survey, are_unordered=True))
        # Infinity is an error that the caller reports, with its row.
        if all(_is_infinity(survey.cells[i]) for i in trial.strays):
            return trial
        near_misses.append(trial)
    if not survey.has_few_values:
        _refuse_near_misses(survey, near_misses)
    return _as_categories(survey, targets)


def _is_infinity(cell: object) -> bool:
    return str(cell).strip().lower().lstrip("+-") in ("inf", "infinity")


def _refuse_near_misses(survey: Survey, trials: list[Trial[Column]]) -> None:
    """Numbers and dates that cannot be read for certain must not pass for categories."""
    best = min(trials, key=lambda trial: len(trial.strays), default=None)
    strays = [] if best is None else [survey.cells[i] for i in best.strays[:MANY_CELLS]]
    refuse_mixed_quantities(survey, strays)
    if best is not None:
        raise survey.refusal(
            f"{best.column.phrase()}, and also other text",
            strays[0],
            "Replace that with missing values",
        )


def _as_categories(survey: Survey, targets: Targets | None = None) -> Trial[Column]:
    """Given the `targets`, their spelling may count too."""
    fields = learn_categories(survey)
    if targets and (text := with_ngrams(survey, fields, targets)):
        return survey.read(text)
    column = CategoryColumn(**fields)
    if not column.categories:  # an identifier, which may have millions of cells to look up
        return Trial(column, np.zeros((len(survey.cells), 1)))
    return survey.read(column)


def _as_codes(choice: Choice, raw: RawColumn, targets: Targets) -> Choice | None:
    column, values = choice.column, choice.numbers[:, 0]
    if not isinstance(column, NumberColumn) or not column.is_plain or np.isinf(values).any():
        return None
    are_unordered = _are_long_identifiers(column.name, raw, values) or judge_order(values, targets)
    if are_unordered is None:
        return None
    cells, codes = raw.distinct(column.name)
    survey = Survey(column.name, cells, codes)
    return _for_rows(survey.read(learn_codes(survey, are_unordered)), codes)


def _are_long_identifiers(name: str, raw: RawColumn, values: Floats) -> bool:
    """Whether many of them would run together as floats."""
    if raw.values.dtype.kind == "f" or not (abs(values) > 2**53).any():
        return False
    codes = raw.distinct(name)[1][~np.isnan(values)]
    return len(np.unique(values.astype(np.float64))) < 0.9 * len(np.unique(codes))
