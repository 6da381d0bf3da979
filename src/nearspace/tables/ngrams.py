"""Text as a direction, so that the `tfidf` distance can be one term among a table's columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearspace.metrics.tfidf import plain, rarity, trigram_counts
from nearspace.points.ragged import scrambled
from nearspace.stored import stored
from nearspace.tables.table import Column, folded

# With two coordinates for each trigram, this many find within 0.005 as many true matches of
# product names as the trigrams themselves do.
TEXT_WIDTH = 256
_HASHES = 2
_MOST_TRIGRAMS = 20_000  # the others all count as rare
_BATCH = 20_000
_UNWEIGHTED_WIDTH, _RUNS = 128, (2, 3)


def trigram_holders(column: Column) -> Counter[Any]:
    """The rows that hold each trigram. The count of all rows is under None."""
    counts = trigram_counts(list(map(plain, column.labels)))
    rows = np.bincount(column.values, minlength=len(column.labels))
    trigrams, numbers = np.unique(counts.codes, return_inverse=True)
    holders = np.bincount(numbers, rows[counts.owners]).astype(int)
    return Counter(
        {None: len(column), **dict(zip(trigrams.tolist(), holders.tolist(), strict=True))}
    )


@stored("tables.Rarities")
@dataclass(frozen=True)
class Rarities:
    trigrams: tuple[int, ...]  # ascending
    weights: tuple[float, ...]  # of each, and then of any other

    @classmethod
    def of(cls, holders: Counter[Any]) -> Rarities:
        repeated = [key for key, count in holders.items() if isinstance(key, int) and count > 1]
        kept = sorted(sorted(repeated, key=lambda key: (-holders[key], key))[:_MOST_TRIGRAMS])
        weights = rarity(np.array([*(holders[key] for key in kept), 1]), holders[None])
        return cls(tuple(kept), tuple(weights.tolist()))

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        return np.array([*self.trigrams, -1]), np.array(self.weights)

    def sums(self, texts: Sequence[str]) -> NDArray[np.float64]:
        counts, (known, weights) = trigram_counts(list(map(plain, texts))), self._arrays
        places = known[:-1].searchsorted(counts.codes)
        amounts = counts.amounts * weights[np.where(known[places] == counts.codes, places, -1)]
        hashes, sums = counts.codes.astype(np.uint64), np.zeros((len(texts), TEXT_WIDTH))
        for _ in range(_HASHES):
            hashes = scrambled(hashes)
            _add(sums, counts.owners, hashes, amounts)
        return sums


def text_vectors(texts: Sequence[str], rarities: Rarities | None) -> NDArray[np.float64]:
    """A unit vector for each text: its weighted trigrams, hashed with random signs.

    Unrelated texts are about sqrt(2) apart. An index that was saved by version 0.3.0 has no
    `rarities`, and keeps its unweighted pairs and triples of letters.

    >>> texts = ["Harbor Street 12", "12 harbour street", "Mill Lane 7"]
    >>> a, b, c = text_vectors(texts, Rarities((), (1.0,)))
    >>> bool(np.linalg.norm(a - b) < 0.8 < 1.2 < np.linalg.norm(a - c))
    True
    """
    sums, width = (rarities.sums, TEXT_WIDTH) if rarities else (_unweighted, _UNWEIGHTED_WIDTH)
    vectors = np.zeros((len(texts), width))
    for start in range(0, len(texts), _BATCH):
        vectors[start : start + _BATCH] = sums(texts[start : start + _BATCH])
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    np.divide(vectors, lengths, out=vectors, where=lengths > 0)
    return vectors


def _add(sums: NDArray[np.float64], rows: Any, hashes: NDArray[np.uint64], amounts: Any) -> None:
    slots = rows * sums.shape[1] + (hashes % np.uint64(sums.shape[1])).astype(np.intp)
    np.add.at(sums.reshape(-1), slots, np.where(hashes >> np.uint64(63), -amounts, amounts))


def _unweighted(texts: Sequence[str]) -> NDArray[np.float64]:
    padded = [f" {folded(text)} " for text in texts]
    encoded = "".join(padded).encode("utf-32-le", errors="surrogatepass")
    letters = np.frombuffer(encoded, dtype="<u4").astype(np.uint64)
    owner = np.repeat(np.arange(len(texts)), [len(text) for text in padded])
    sums = np.zeros((len(texts), _UNWEIGHTED_WIDTH))
    for run in _RUNS:
        starts = np.flatnonzero(owner[: 1 - run] == owner[run - 1 :])
        hashes = np.zeros(len(starts), dtype=np.uint64)
        for offset in range(run):
            hashes = _mixed(hashes + letters[starts + offset])
        _add(sums, owner[starts], hashes, 1.0)
    return sums


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Multiply and shift, so that every input bit reaches every output bit on any platform."""
    for _ in range(2):
        bits = bits * np.uint64(0x9E3779B97F4A7C15)
        bits = bits ^ (bits >> np.uint64(29))
    return bits
