"""Names and free text: categories where they repeat, and n-grams for what they say."""

import base64
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastmlp._base.arguments import integer
from fastmlp._base.types import Floats, Numbers
from fastmlp._sklearn.tabular.columns.readers.categories import CategoryColumn, as_category
from fastmlp._sklearn.tabular.columns.readers.ngrams import (
    HASH_BITS,
    Projection,
    Projector,
    learn_projection,
)
from fastmlp._sklearn.tabular.columns.readers.survey import Survey
from fastmlp._sklearn.tabular.columns.readers.targets import Targets

_WORD = re.compile(r"[^\W\d_]{3}")
_HEXADECIMAL = re.compile(r"[-\da-fA-F]{8,}")
# N-grams help where categories cannot: if this fraction of the rows hold a value that is scarce.
_MIN_SCARCE_FRACTION, _SCARCE_ROWS = 0.05, 10
_SENTENCE_WORDS, _SENTENCE_LENGTH = 5, 40
_NAME_COMPONENTS, _SENTENCE_COMPONENTS = 24, 64
_MIN_TEXTS_PER_COMPONENT = 8


def _packed(array: Numbers, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


@dataclass(eq=False)
class NameColumn(CategoryColumn):
    """Short text, such as a job's title."""

    components: int = 1
    hashes: str = field(default="", repr=False)  # base64 of uint32
    weights: str = field(default="", repr=False)  # base64 of float16, (hashes, components)

    reader = "names"

    def __post_init__(self) -> None:
        super().__post_init__()
        hashes = np.frombuffer(base64.b64decode(self.hashes), "<u4").astype(np.int64)
        weights = np.frombuffer(base64.b64decode(self.weights), "<f2")
        shape = integer("a column's n-grams", len(hashes)), integer("components", self.components)
        if hashes.max() >> HASH_BITS or not np.isfinite(weights).all():
            raise ValueError(f"the n-grams of column {self.name!r} are damaged")
        self._projector = Projector(Projection(hashes, weights.reshape(shape)))

    @property
    def views(self) -> tuple[str, ...]:
        return "value", *(f"component {i}" for i in range(self.components))

    def phrase(self) -> str:
        return f"{super().phrase()} and their spelling" if self.categories else "short text"

    def _project(self, cells: list[Any]) -> Floats:
        texts = [cell if type(cell) is str else as_category(cell) or "" for cell in cells]
        return self._projector.project(texts)

    @cached_property
    def _of_categories(self) -> Floats:
        """A row for each code, which spares the text that is known from being projected again."""
        return self._project([None, *self.categories])

    def parse(self, cell: Any) -> tuple[float, ...]:
        code = self.code(cell)
        is_known = 0 < code <= len(self.categories)
        components = self._of_categories[int(code)] if is_known else self._project([cell])[0]
        return code, *components.tolist()

    def parse_all(self, cells: list[Any]) -> Floats:
        numbers = np.empty((len(cells), 1 + self.components), np.float32)
        numbers[:, 0] = codes = np.array([self.code(cell) for cell in cells])
        numbers[:, 1:] = self._of_categories[np.nan_to_num(codes, posinf=0).astype(int)]
        unknown = np.flatnonzero(codes == 0)
        numbers[unknown, 1:] = self._project([cells[i] for i in unknown.tolist()])
        return numbers


@dataclass(eq=False)
class TextColumn(NameColumn):
    """Sentences, most of which come once."""

    reader = kind = "text"

    def phrase(self) -> str:
        return "free text"


def with_ngrams(survey: Survey, fields: dict[str, Any], targets: Targets) -> NameColumn | None:
    """None for identifiers and for frequent categories. `fields` are a `CategoryColumn`'s."""
    texts, counts = survey.texts, survey.counts
    wordy = [text for text in texts if _WORD.search(text) and not _HEXADECIMAL.fullmatch(text)]
    if (
        survey.has_few_values
        or len(wordy) <= len(survey.sample) / 2
        or len({re.sub(r"\d+", "", text) for text in wordy}) == 1  # "shop 1", "shop 2", ...
        or counts[counts < _SCARCE_ROWS].sum() < _MIN_SCARCE_FRACTION * counts.sum()
    ):
        return None
    words = np.mean([len(text.split()) for text in texts])
    are_long = (
        words >= _SENTENCE_WORDS or np.mean([len(text) for text in texts]) >= _SENTENCE_LENGTH
    )
    chosen = [i for i, cell in enumerate(survey.cells) if isinstance(cell, str)]
    means = np.array([np.bincount(survey.codes, series) for series in targets.centred]) / counts
    projection = learn_projection(
        [survey.cells[i] for i in chosen],
        means[:, chosen].T,
        min(
            _SENTENCE_COMPONENTS if are_long else _NAME_COMPONENTS,
            1 + len(chosen) // _MIN_TEXTS_PER_COMPONENT,
        ),
    )
    if projection is None:
        return None
    is_free_text = are_long and fields["rare_fraction"] > 0.5
    return (TextColumn if is_free_text else NameColumn)(
        **fields,
        components=projection.weights.shape[1],
        hashes=_packed(projection.hashes, "<u4"),
        weights=_packed(projection.weights, "<f2"),
    )
