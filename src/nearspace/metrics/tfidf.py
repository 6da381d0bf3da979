"""The cosine distance between texts, on runs of three letters that are weighted by their rarity."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import named
from nearspace.metrics.sparse import OnSparse, make_units
from nearspace.metrics.sphere import cosine
from nearspace.metrics.transforms import SameDistance
from nearspace.points.ragged import (
    Numbering,
    numbered,
    numbers_in,
    occurrences,
    offsets_for,
    offsets_of,
)
from nearspace.points.sparse import Sparse
from nearspace.points.strings import code_points, read_strings
from nearspace.stored import stored

_LETTER_BITS = 21  # hold any code point, so the code of a trigram is its three letters
_CODES = 2**63 - 1
_BATCH = 20_000  # texts
_SPACE = ord(" ")

# Letters that Unicode does not split into a plain letter and an accent, and marks inside a word.
_RESPELLED = dict(zip("øłđðħıŧ", "olddhit", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
_RESPELLED |= {"−": "-", "♯": "#", "+": "+", "-": "-", "#": "#"}
_RESPELLED |= dict.fromkeys("'’‘ʼʻʾʿ`´™®©\u0640", "")
# The accents of Latin, Greek and Cyrillic, the optional vowels of Hebrew and Arabic, and variation
# selectors. In other scripts a mark is part of the spelling.
_ACCENTS = (0x300, 0x36F), (0x591, 0x5C7), (0x64B, 0x670), (0xFE00, 0xFE0F)
# A sign is part of the word that it ends, as in C++, C# and AA-. Elsewhere it is punctuation, and
# so is a hyphen after a word of more than three letters.
_LOOSE_SIGNS = re.compile(r"[-+#](?:(?<![\w+].)\+*|(?=\+*[\w#-])|(?<=[\d+]-)|(?<=\w{4}-))")


class _Folding(dict[int, str]):
    """A table for `str.translate` that fills in as characters come up."""

    def __missing__(self, code: int) -> str:
        parts = _RESPELLED.get(chr(code)) or chr(code) * (chr(code) not in _RESPELLED)
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", parts).casefold())
        self[code] = "".join(map(_folded_letter, parts))
        return self[code]


def _folded_letter(letter: str) -> str:
    kind = unicodedata.category(letter)
    if kind == "Cf" or (kind == "Mn" and any(a <= ord(letter) <= b for a, b in _ACCENTS)):
        return ""
    if unicodedata.name(letter, "").startswith("CJK"):  # each is a word, with no space around it
        return f" {letter} "
    return _RESPELLED.get(letter, letter if kind[0] in "LMN" or kind == "So" else " ")


_FOLDING = _Folding()


def plain(text: str) -> str:
    """The words of a text, with no case, accents or punctuation.

    >>> plain("Éva O'Lind-Sørensen, Jr.")
    'eva olind sorensen jr'
    >>> plain("C++ for type A- (x-ray #2)")
    'c++ for type a- x ray 2'
    """
    return " ".join(_LOOSE_SIGNS.sub(" ", text.translate(_FOLDING)).split())


def trigram_counts(texts: Sequence[str]) -> Sparse:
    """How often each trigram occurs in the words of each `plain` text, with a space on each side.

    A text with no words has one trigram, which only such texts share.
    """
    starts = range(0, max(len(texts), 1), _BATCH)
    first, *rest = (_trigram_counts(texts[start : start + _BATCH]) for start in starts)
    return first.join(rest) if rest else first


def _trigram_counts(texts: Sequence[str]) -> Sparse:
    texts = [text or "\0" for text in texts]
    letters = code_points(f" {' '.join(texts)} ").astype(np.int64)
    codes = (letters[:-2] << _LETTER_BITS | letters[1:-1]) << _LETTER_BITS | letters[2:]
    inside = letters[1:-1] != _SPACE
    ends = np.minimum(offsets_for(texts) + np.arange(len(texts) + 1), len(inside))
    return tallied(codes[inside], offsets_of(inside)[ends])


def tallied(codes: Array, offsets: Array) -> Sparse:
    """Rows of codes, as how often each row has each. The arrays are used up."""
    from scipy import sparse

    shape = len(offsets) - 1, _CODES
    counts = sparse.csr_array((np.ones(len(codes), np.int32), codes, offsets), shape)
    counts.sum_duplicates()
    return Sparse(counts.indices, counts.indptr, counts.data, _CODES)


def rarity(holders: Array, texts: int) -> Array:
    """The inverse document frequency of what this many of the texts hold."""
    return np.asarray(1 + np.log((1 + texts) / (1 + holders)))


def unit_rows(counts: Sparse) -> Sparse:
    """What `tfidf` makes of these counts when it learns from them, in consecutive columns."""
    numbering, numbers = numbered(counts.codes, _CODES)
    amounts = rarity(occurrences(numbers, len(numbering.keys)), len(counts))[numbers]
    amounts *= counts.amounts
    ranks = numbering.keys.argsort().argsort().astype(np.int32)  # so that columns still ascend
    make_units(counts.runs, amounts)
    return Sparse(ranks[numbers], counts.offsets, amounts, len(ranks))


@stored("metrics.TfIdf")
@dataclass(frozen=True, eq=False)
class TfIdf(SameDistance):
    trigrams: Array | None = None  # those of the data, once it is fitted
    weights: Array | None = None  # of each, and then of any other

    inner = OnSparse(cosine())
    similarity_at_zero = None

    def describe(self) -> str:
        return "tfidf"

    def fit(self, data: Any) -> "TfIdf":
        if self.trigrams is not None:
            return self
        counts = trigram_counts(_plain_texts(data, None))
        numbering, numbers = numbered(counts.codes, _CODES)
        holders = occurrences(numbers, len(numbering.keys) + 1)
        return TfIdf(numbering.keys, rarity(holders, len(counts)))

    @cached_property
    def _numbering(self) -> Numbering:
        return numbered(np.array(self.trigrams), _CODES)[0]

    def read(self, data: Any, like: Sparse | None = None) -> Sparse:
        counts = trigram_counts(_plain_texts(data, like))
        amounts = counts.amounts.astype(np.float64)
        if self.weights is not None:
            amounts *= self.weights[numbers_in(self._numbering, counts.codes)]
        make_units(counts.runs, amounts)
        return replace(counts, amounts=amounts)


def _plain_texts(data: Any, like: Sparse | None) -> list[str]:
    return list(map(plain, read_strings(data, like, None).texts()))


@named()
def tfidf() -> TfIdf:
    """1 minus the cosine between two texts' runs of three letters, weighted by their rarity.

    Case, accents, punctuation and the order of words do not count, in any script. Rarity is learned
    from the indexed texts, so that "Ltd" counts for little in a list of firms.

    >>> import nearspace as ns
    >>> ns.Index(["Eva Lund", "Eva Lind"], "tfidf").knn("Lind Éva", k=1).indices
    array([[1]])
    >>> ns.distance("Lind, Éva", "eva lind", "tfidf")
    0.0
    """
    return TfIdf()
