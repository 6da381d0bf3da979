"""Distances between sets, however they are written: as bits, Python sets, sparse rows or text."""

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace.metrics.base import METRIC, Axioms, Metric, Ruler
from nearspace.metrics.columnwise import Columnwise
from nearspace.metrics.measured import Measured, measured
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.names import named
from nearspace.metrics.overlap import FORMULAS, BitRuler, SetRuler
from nearspace.metrics.sparse import OnSparse
from nearspace.metrics.strings import Spelling, StringEdits
from nearspace.points.bits import BitRows, read_bits
from nearspace.points.kinds import first_item, is_sparse, kind_of
from nearspace.points.sets import Sets, read_sets, sets_of_columns, sets_of_grams
from nearspace.points.sparse import read_sparse
from nearspace.stored import stored

Weights = Mapping[Hashable, float] | ArrayLike | None

_LONGEST_GRAM = 256
_ON_COUNTS: dict[str, Minkowski | Columnwise] = {
    "tanimoto": Columnwise("weighted_jaccard"),
    "jaccard": Columnwise("weighted_jaccard"),
    "dice": Columnwise("braycurtis"),
    "hamming": Minkowski(1.0),
}


@stored("metrics.OnBits")
@dataclass(frozen=True)
class OnBits(Metric):
    """A formula of overlap. Fitted to other data than bits, it becomes the form for that data."""

    form: str

    @property
    def axioms(self) -> Axioms:
        return METRIC._replace(triangle=self.form != "dice")

    def fit(self, data: Any) -> Metric:
        kind = kind_of(data)
        if kind == "text":
            raise TypeError(f"{self.form} compares sets: for text use qgram, or split it into sets")
        if kind == "counts" or (kind == "sparse" and self.form == "tanimoto"):
            return OnSparse(_ON_COUNTS[self.form])
        if self.form == "tanimoto":
            return OnBits("jaccard").fit(data)
        if kind == "sparse":
            return OnSparseSets(
                self.form, int((data if is_sparse(data) else first_item(data)).shape[-1])
            )
        return OnSets(self.form) if kind == "sets" or _lists_labels(data) else self

    def read(self, data: Any, like: BitRows | None = None) -> BitRows:
        return read_bits(data, like)

    def ruler(self, sites: BitRows, queries: BitRows) -> Ruler:
        return BitRuler(FORMULAS[self.form], sites.words, sites.sizes, queries.words, queries.sizes)

    def cost(self, sites: BitRows) -> float:
        return 3 + 0.4 * sites.words.shape[1]  # type: ignore[no-any-return]


def _lists_labels(data: Any) -> bool:
    rows = () if isinstance(data, np.ndarray) and not data.dtype.hasobject else data
    filled = (row for row in rows if isinstance(row, list | tuple | np.ndarray) and len(row))
    return kind_of(data) == "numbers" and kind_of(next(filled, ())) == "text"


@stored("metrics.OnSets")
@dataclass(frozen=True)
class OnSets(Metric):
    form: str

    @property
    def axioms(self) -> Axioms:
        return OnBits(self.form).axioms

    def read(self, data: Any, like: Sets | None = None) -> Sets:
        return read_sets(data, like is not None)

    def ruler(self, sites: Sets, queries: Sets) -> Ruler:
        marks = np.zeros(sites.width + 1, np.uint8)
        coded = queries.compact_as(sites)
        return SetRuler(FORMULAS[self.form], sites.runs, coded, marks, np.zeros(1, np.int64))

    def cost(self, sites: Sets) -> float:
        return 8 + 0.6 * sites.mean_size


@stored("metrics.OnSparseSets")
@dataclass(frozen=True)
class OnSparseSets(OnSets):
    """A row is the set of its columns that are not zero."""

    columns: int

    def read(self, data: Any, like: Sets | None = None) -> Sets:
        return sets_of_columns(read_sparse(data, self.columns))


@stored("metrics.OnGrams")
@dataclass(frozen=True)
class OnGrams(OnSets):
    q: int
    pad: bool
    spelling: Spelling

    @property
    def axioms(self) -> Axioms:
        return METRIC._replace(isolation=False)

    def read(self, data: Any, like: Sets | None = None) -> Sets:
        return sets_of_grams(self.spelling.read(data, like is not None), self.q, self.pad)


@stored("metrics.Hamming")
@dataclass(frozen=True)
class Hamming(OnBits):
    spelling: Spelling

    def fit(self, data: Any) -> Metric:
        if isinstance(data, list | tuple) and not data:  # the first items added will decide
            return self
        kind = kind_of(data)
        if kind == "text":
            return StringEdits("hamming", self.spelling)
        if kind in ("sparse", "counts"):
            return OnSparse(Columnwise("hamming"))
        return Columnwise("hamming") if kind == "numbers" else OnBits(self.form).fit(data)


@named()
def hamming(*, normalize: str | None = "NFC", casefold: bool = False) -> Hamming:
    """The count of places that differ, in bits, rows of numbers, sets or strings.

    The places beyond the end of the shorter string all differ. The options are `levenshtein`'s.

    >>> import nearspace as ns
    >>> ns.distance("karolin", "kathrin", "hamming"), ns.distance([1, 5], [1, 7], "hamming")
    (3.0, 1.0)
    """
    return Hamming("hamming", Spelling(normalize, casefold))


@named()
def jaccard(weights: Weights = None) -> OnBits | Measured:
    """The share of the union that is not in the intersection. Two empty sets are at 0.

    `weights` measure the elements: a mapping, or a number for each column.

    >>> import nearspace as ns
    >>> ns.distance({"a", "b", "c"}, {"b", "c", "d"})
    0.5
    """
    return OnBits("jaccard") if weights is None else measured("jaccard", weights)


@named()
def tanimoto(weights: Weights = None) -> OnBits | Measured:
    """`jaccard` on bits and sets. On sparse rows the counts matter, as in `weighted_jaccard`.

    >>> import nearspace as ns
    >>> from scipy.sparse import csr_array
    >>> ns.distance(csr_array([[3, 1]]), csr_array([[7, 1]]), "tanimoto")
    0.5
    """
    return OnBits("tanimoto") if weights is None else measured("jaccard", weights)


@named()
def dice(weights: Weights = None) -> OnBits | Measured:
    """The symmetric difference over the sum of the sizes. It has no triangle inequality.

    >>> import nearspace as ns
    >>> ns.distance({1, 2}, {2, 3}, "dice")
    0.5
    """
    return OnBits("dice") if weights is None else measured("dice", weights)


@named()
def symmetric_difference(weights: Weights = None) -> OnBits | Measured:
    """The count, or the total weight, of the elements that only one of two sets has.

    >>> import nearspace as ns
    >>> ns.distance({"a", "b"}, {"b", "c"}, symmetric_difference({"a": 1, "b": 10, "c": 0.5}))
    1.5
    """
    return OnBits("hamming") if weights is None else measured("hamming", weights)


@named()
def qgram(
    q: int = 3, *, pad: bool = True, normalize: str | None = "NFC", casefold: bool = False
) -> OnGrams:
    """`jaccard` between two strings' sets of substrings of length q.

    With `pad`, each end gets q - 1 blanks, so that every character lies in q substrings.

    >>> import nearspace as ns
    >>> ns.distance("abcd", "bcde", qgram(2, pad=False))
    0.5
    """
    if not 1 <= operator.index(q) <= _LONGEST_GRAM:
        raise ValueError(f"q must be from 1 to {_LONGEST_GRAM}, not {q}")
    return OnGrams("jaccard", int(q), bool(pad), Spelling(normalize, casefold))
