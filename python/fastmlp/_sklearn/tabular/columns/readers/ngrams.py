"""Text as a few numbers: its character 3- and 4-grams, hashed and projected.

This is latent semantic analysis (Deerwester and others, 1990) of tf-idf weights, with the hashing
trick (Weinberger and others, 2009) in place of a list of n-grams.
"""

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from fastmlp._base.types import Floats, Indices, Numbers
from fastmlp._sklearn.tabular.columns.readers.column import MIN_ROWS_TO_STORE

HASH_BITS = 18
_MULTIPLIER = np.uint32(0x9E3779B1)  # Knuth's, near 2³² over the golden ratio
_MAX_CHARACTERS = 2000  # of a cell
_MAX_NGRAMS = 8192
_MAX_CHARACTERS_TO_LEARN = 1_000_000
_BLOCK_TEXTS = 2048
# In text of random letters, such as a token, few n-grams come back.
_MIN_COMMON_FRACTION = 0.3
# A telling word is often a small part of the text, which the leading components would miss.
_EMPHASIS = 4
_MIN_STANDARD_ERRORS = 4.5  # which one in 150,000 n-grams reaches by chance


def _hashes(texts: list[str]) -> tuple[Numbers, Indices]:
    """Two hashes for each character, of the n-grams from it on, and where each text's begin."""
    # Three spaces after each text keep its n-grams from reaching the next.
    padded = [
        f" {' '.join(unicodedata.normalize('NFKC', text[:_MAX_CHARACTERS]).casefold().split())}   "
        for text in texts
    ]
    starts = np.cumsum([0, *map(len, padded)])
    joined = "".join([*padded, "   "]).encode("utf-32-le", "surrogatepass")
    characters = np.frombuffer(joined, np.uint32)
    # All digits are alike, so that no number inside a text is stored.
    characters = np.where(characters - np.uint32(ord("0")) < 10, np.uint32(ord("0")), characters)
    hashes = np.empty((starts[-1], 2), np.uint32)
    running = (characters[:-3] * _MULTIPLIER + characters[1:-2]) * _MULTIPLIER
    hashes[:, 0] = (running + characters[2:-1]) * _MULTIPLIER
    hashes[:, 1] = (hashes[:, 0] + characters[3:]) * _MULTIPLIER
    hashes >>= 32 - HASH_BITS
    # Those that start in the padding get a hash of their own, which is never learned.
    hashes[(starts[1:, None] - [1, 2, 3]).ravel()] = 1 << HASH_BITS
    return hashes.ravel().view(np.int32), 2 * starts


def _counts(columns: Numbers, starts: Indices, width: int) -> Any:
    """A sparse row for each text, scaled so that its length does not matter."""
    lengths = np.diff(starts)
    weights = np.repeat((1 / np.sqrt(lengths)).astype(np.float32), lengths)
    return scipy.sparse.csr_matrix((weights, columns, starts), shape=(len(lengths), width))


class Projection(NamedTuple):
    hashes: Indices  # of the n-grams that count
    weights: Floats  # (hashes, components), float16


class Projector:
    def __init__(self, projection: Projection) -> None:
        hashes, weights = projection
        self._rows = np.full((1 << HASH_BITS) + 1, len(hashes), np.int32)
        self._rows[hashes] = np.arange(len(hashes))
        self._weights = np.pad(weights.astype(np.float32), [(0, 1), (0, 0)])

    def project(self, texts: list[str]) -> Floats:
        result = np.empty((len(texts), self._weights.shape[1]), np.float32)
        for first in range(0, len(texts), _BLOCK_TEXTS):
            hashes, starts = _hashes(texts[first : first + _BLOCK_TEXTS])
            counts = _counts(self._rows.take(hashes), starts, len(self._weights))
            result[first : first + _BLOCK_TEXTS] = counts @ self._weights
        return result


def learn_projection(texts: list[str], targets: Floats, components: int) -> Projection | None:
    """From distinct texts, each with a row of `targets`. None if they have little in common."""
    length = sum(min(len(text), _MAX_CHARACTERS) for text in texts)
    step = 1 + length // _MAX_CHARACTERS_TO_LEARN
    texts, targets = texts[::step], targets[::step]
    counts = _counts(*_hashes(texts), (1 << HASH_BITS) + 1)[:, :-1]
    counts.sum_duplicates()
    holders = np.bincount(counts.indices, minlength=1 << HASH_BITS)
    # Among so many n-grams, unrelated ones share a hash this often.
    by_chance = counts.nnz / (1 << HASH_BITS)
    is_common = holders >= MIN_ROWS_TO_STORE + 2 * int(by_chance)
    if holders[is_common].sum() <= _MIN_COMMON_FRACTION * counts.nnz:
        return None
    kept = np.sort(np.argsort(-holders, kind="stable")[: min(is_common.sum(), _MAX_NGRAMS)])
    counts = counts[:, kept]
    weights = 1 + np.log(len(texts) / holders[kept])
    weights[_bear_on_targets(counts.sign(), targets)] *= _EMPHASIS
    weighted = counts @ scipy.sparse.diags(weights.astype(np.float32))
    with threadpool_limits(1):  # the same bits on any thread count
        _, strengths, axes = randomized_svd(
            weighted, min(components, *weighted.shape), n_iter=5, random_state=0
        )
    axes = axes[strengths > 1e-3 * strengths[0]]
    return Projection(kept, (axes * weights).T.astype(np.float16))


def _bear_on_targets(is_held: Any, targets: Floats) -> Numbers:
    """For each n-gram, whether the texts that hold it differ from the rest beyond chance."""
    holders = np.bincount(is_held.indices, minlength=is_held.shape[1])
    sums = is_held.T @ (targets - targets.mean(axis=0))
    variances = np.outer(holders * (1 - holders / len(targets)), targets.var(axis=0))
    is_significant = (sums**2 > _MIN_STANDARD_ERRORS**2 * variances) & (variances > 0)
    return np.asarray(is_significant.any(axis=1))
