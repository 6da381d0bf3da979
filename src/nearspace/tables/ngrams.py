"""Text as a direction, so that strings which share most of their letter runs lie close."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearspace.tables.table import folded

TEXT_WIDTH = 128

_RUNS = (2, 3)
_BATCH = 20_000


def text_vectors(texts: Sequence[str]) -> NDArray[np.float64]:
    """A unit vector for each text: its pairs and triples of letters, hashed with random signs.

    Unrelated texts are about sqrt(2) apart. Case and the order of words hardly matter.

    >>> a, b, c = text_vectors(["Harbor Street 12", "12 harbour street", "Mill Lane 7"])
    >>> bool(np.linalg.norm(a - b) < 0.8 < 1.2 < np.linalg.norm(a - c))
    True
    """
    vectors = np.zeros((len(texts), TEXT_WIDTH))
    for start in range(0, len(texts), _BATCH):
        vectors[start : start + _BATCH] = _counts(texts[start : start + _BATCH])
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    np.divide(vectors, lengths, out=vectors, where=lengths > 0)
    return vectors


def _counts(texts: Sequence[str]) -> NDArray[np.float64]:
    padded = [f" {folded(text)} " for text in texts]
    encoded = "".join(padded).encode("utf-32-le", errors="surrogatepass")
    letters = np.frombuffer(encoded, dtype="<u4").astype(np.uint64)
    owner = np.repeat(np.arange(len(texts)), [len(text) for text in padded])
    counts = np.zeros(len(texts) * TEXT_WIDTH)
    for run in _RUNS:
        starts = np.flatnonzero(owner[: 1 - run] == owner[run - 1 :])
        hashes = np.zeros(len(starts), dtype=np.uint64)
        for offset in range(run):
            hashes = _mixed(hashes + letters[starts + offset])
        slots = owner[starts] * TEXT_WIDTH + (hashes % np.uint64(TEXT_WIDTH)).astype(np.intp)
        signs = np.where(hashes >> np.uint64(63), -1.0, 1.0)
        counts += np.bincount(slots, signs, len(counts))
    return counts.reshape(len(texts), TEXT_WIDTH)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Multiply and shift, so that every input bit reaches every output bit on any platform."""
    for _ in range(2):
        bits = bits * np.uint64(0x9E3779B97F4A7C15)
        bits = bits ^ (bits >> np.uint64(29))
    return bits
