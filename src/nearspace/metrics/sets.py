"""Distances between sets, however they are written: as bits, Python sets, sparse rows or text."""

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array, Family, record
from nearspace._jit.vectors import Vector, at, popcount, store
from nearspace.errors import InvalidRowsError
from nearspace.metrics.base import METRIC, PSEUDOMETRIC, Axioms, DistanceKernel, Metric, named
from nearspace.metrics.columnwise import Columnwise
from nearspace.metrics.labels import ByLabel, labels_of
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.slots import BitSlot
from nearspace.metrics.sparse import OnSparse
from nearspace.metrics.strings import Spelling, StringEdits
from nearspace.metrics.transforms import SameDistance
from nearspace.points.bits import BitRows, read_bits
from nearspace.points.kinds import first_item, holds_sparse_rows, is_sparse, kind_of
from nearspace.points.ragged import Runs, rows_at
from nearspace.points.sets import Sets, Vocabulary, read_sets, sets_of_columns, sets_of_grams
from nearspace.points.sparse import Sparse, read_sparse
from nearspace.stored import stored

Weights = Mapping[Hashable, float] | ArrayLike | None

_LONGEST_GRAM = 256
_ON_COUNTS: dict[str, Minkowski | Columnwise] = {
    "tanimoto": Columnwise("weighted_jaccard"),
    "jaccard": Columnwise("weighted_jaccard"),
    "dice": Columnwise("braycurtis"),
    "hamming": Minkowski(1.0),
}


class Overlap(Family, Protocol):
    """A distance that depends only on two sizes and on how much the items have in common."""

    def value(self, common: int, sizes: int) -> float:
        """From the size of the intersection, and the sum of the two sizes."""

    def needed(self, a: float, b: Vector, radius: float) -> Vector:
        """The least overlap that puts items of these sizes within `radius`. It grows with b."""


@record
class Difference(Overlap):
    """What either item has and the other lacks."""

    def value(self, common: int, sizes: int) -> float:
        return float(sizes - 2 * common)

    def needed(self, a: float, b: Vector, radius: float) -> Vector:
        return (b + (a - radius)) * 0.5


@record
class Jaccard(Overlap):
    def value(self, common: int, sizes: int) -> float:
        return (sizes - 2 * common) / max(sizes - common, 1)

    def needed(self, a: float, b: Vector, radius: float) -> Vector:
        similarity = max(1 - radius, 0.0)
        return (b + a) * (similarity / (1 + similarity))


@record
class Dice(Overlap):
    def value(self, common: int, sizes: int) -> float:
        return (sizes - 2 * common) / max(sizes, 1)

    def needed(self, a: float, b: Vector, radius: float) -> Vector:
        return (b + a) * (0.5 * max(1 - radius, 0.0))


FORMULAS: dict[str, Overlap] = {"hamming": Difference(), "jaccard": Jaccard(), "dice": Dice()}


@record
class BitKernel(DistanceKernel):
    formula: Overlap
    sites: Array
    site_sizes: Array
    queries: Array
    query_sizes: Array

    def distance(self, query: int, site: int, cutoff: float) -> float:
        width, common = self.sites.shape[1], 0
        for word in range(width):
            ours = at(self.queries, query * width + word)
            common += popcount(ours & at(self.sites, site * width + word))
        sizes = np.int64(at(self.query_sizes, query)) + at(self.site_sizes, site)
        return self.formula.value(common, sizes)


@record
class SetKernel(DistanceKernel):
    formula: Overlap
    sites: Runs
    queries: Runs
    marks: Array  # 1 for each element of the query
    held: Array  # one number: that query

    def mark(self, query: int, value: int) -> None:
        for position in range(self.queries.start(query), self.queries.start(query + 1)):
            store(self.marks, self.queries.at(position), np.uint8(value))

    def prepare(self, query: int) -> int:
        self.mark(self.held[0], 0)
        self.mark(query, 1)
        self.held[0] = query
        return self.queries.size(query)

    def distance(self, size: int, site: int, cutoff: float) -> float:
        common = np.int64(0)
        for position in range(self.sites.start(site), self.sites.start(site + 1)):
            common += np.int64(at(self.marks, self.sites.at(position)))
        return self.formula.value(int(common), size + self.sites.size(site))


@dataclass(frozen=True)
class ByOverlap(Metric):
    """One of the `FORMULAS`, however the sets are written."""

    form: str

    @property
    def axioms(self) -> Axioms:
        return METRIC._replace(triangle=self.form != "dice")

    @property
    def similarity_at_zero(self) -> float | None:
        return 1.0 if self.form != "hamming" else None


@stored("metrics.OnBits")
@dataclass(frozen=True)
class OnBits(ByOverlap):
    """Fitted to other data than bits, it becomes the form for that data."""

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

    def kernel(self, sites: BitRows, queries: BitRows) -> DistanceKernel:
        return BitKernel(
            FORMULAS[self.form], sites.words, sites.sizes, queries.words, queries.sizes
        )

    def slot(self, sites: BitRows) -> BitSlot:
        return BitSlot(self, sites)

    def cost(self, sites: BitRows) -> float:
        return 3 + 0.4 * sites.words.shape[1]  # type: ignore[no-any-return]


def _lists_labels(data: Any) -> bool:
    rows = () if isinstance(data, np.ndarray) and not data.dtype.hasobject else data
    filled = (row for row in rows if isinstance(row, list | tuple | np.ndarray) and len(row))
    return kind_of(data) == "numbers" and kind_of(next(filled, ())) == "text"


@stored("metrics.OnSets")
@dataclass(frozen=True)
class OnSets(ByOverlap):
    def read(self, data: Any, like: Sets | None = None) -> Sets:
        return read_sets(data, like)

    def kernel(self, sites: Sets, queries: Sets) -> DistanceKernel:
        marks = np.zeros(sites.width + 1, np.uint8)
        coded = queries.compact_as(sites)
        return SetKernel(FORMULAS[self.form], sites.runs, coded, marks, np.zeros(1, np.int64))

    def cost(self, sites: Sets) -> float:
        return 8 + 0.6 * sites.mean_size


@stored("metrics.OnSparseSets")
@dataclass(frozen=True)
class OnSparseSets(OnSets):
    """A row is the set of its columns that are not zero."""

    columns: int

    def read(self, data: Any, like: Sets | None = None) -> Sets:
        return sets_of_columns(read_sparse(data, columns=self.columns))


@stored("metrics.OnGrams")
@dataclass(frozen=True)
class OnGrams(OnSets):
    q: int
    pad: bool
    spelling: Spelling

    axioms = PSEUDOMETRIC

    def describe(self) -> str:
        return f"qgram({self.q})"

    def read(self, data: Any, like: Sets | None = None) -> Sets:
        return sets_of_grams(self.spelling.read(data, like), self.q, self.pad)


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
        return (OnBits(self.form) if kind in ("bits", "sets") else Columnwise(self.form)).fit(data)


@stored("metrics.Measured")
@dataclass(frozen=True, eq=False)
class Measured(SameDistance):
    """Sets whose elements have weights. A set becomes the sparse row that holds them."""

    form: str
    vocabulary: Vocabulary
    weights: Array
    of_sets: bool = False  # whether the items list their elements, or have a column for each

    @property
    def axioms(self) -> Axioms:
        return self.inner.axioms._replace(isolation=bool(self.weights.all()))

    @property
    def inner(self) -> Metric:  # type: ignore[override]
        return OnSparse(_ON_COUNTS[self.form])

    def fit(self, data: Any) -> Metric:
        return replace(self, of_sets=True) if kind_of(data) == "sets" else self

    def read(self, data: Any, like: Sparse | None = None) -> Sparse:
        rows = self._listed(data, like) if self.of_sets else self._flagged(data)
        return replace(rows, amounts=self.weights[rows.codes])

    def _listed(self, data: Any, like: Sparse | None) -> Sparse:
        sets = read_sets(data, like)
        coded = sets.coded_by(self.vocabulary)
        if len(unknown := np.flatnonzero(coded.codes == len(self.weights))):
            element = sets.vocabulary.elements[sets.codes[unknown[0]]]
            rows = rows_at(sets.offsets, unknown)
            raise InvalidRowsError(rows, f"holds {element!r:.40}, which has no weight")
        return Sparse(coded.ascending(), sets.offsets, np.empty(0), len(self.weights))

    def _flagged(self, data: Any) -> Sparse:
        columns = len(self.weights)
        if holds_sparse_rows(data):
            return read_sparse(data, columns=columns)
        blank = BitRows(np.empty((0, 0), np.uint64), np.empty(0, np.int32), columns)
        flags = read_bits(data, blank).flags()
        if flags[:, columns:].any():
            raise ValueError(f"these rows have bits beyond the {columns} that have weights")
        owners, codes = np.nonzero(flags)
        offsets = np.searchsorted(owners, np.arange(len(flags) + 1))
        return Sparse(np.ascontiguousarray(codes), offsets, np.empty(0), columns)


def measured(form: str, weights: Any) -> Measured | ByLabel:
    named = isinstance(weights, Mapping)
    amounts = np.array(list(weights.values()) if named else weights, np.float64)
    if amounts.ndim != 1 or not ((amounts >= 0).all() and 0 < amounts.sum() < 1e300):
        raise ValueError("weights must be finite numbers, none negative and at least one positive")
    labels = labels_of(weights)
    elements = labels or tuple(weights if named else range(len(amounts)))
    metric = Measured(form, Vocabulary(elements), amounts, of_sets=named)
    return ByLabel(metric, labels) if labels else metric


@named()
def hamming(*, normalize: str | None = "NFC", casefold: bool = False) -> Hamming:
    """The number of places that differ, in bits, rows of numbers, sets or strings.

    Strings are compared by character, and every place beyond the end of the shorter one differs. To
    count the bits of hexadecimal hashes instead, wrap them in `Bits`. The options are those of
    `levenshtein`.

    >>> import nearspace as ns
    >>> ns.distance("karolin", "kathrin", "hamming"), ns.distance([1, 5], [1, 7], "hamming")
    (3.0, 1.0)
    """
    return Hamming("hamming", Spelling(normalize, casefold))


@named()
def jaccard(weights: Weights = None) -> OnBits | Measured | ByLabel:
    """The share of two sets' elements that only one of them has. Two empty sets are at 0.

    `weights` makes some elements count for more. It maps each element to its weight, or has a
    number for each column. A sparse row stands for the set of its columns that are not zero.

    >>> import nearspace as ns
    >>> ns.distance({"a", "b", "c"}, {"b", "c", "d"})
    0.5
    """
    return OnBits("jaccard") if weights is None else measured("jaccard", weights)


@named()
def tanimoto(weights: Weights = None) -> OnBits | Measured | ByLabel:
    """`jaccard` on bits and sets. On sparse rows the counts matter, as in `weighted_jaccard`.

    >>> import nearspace as ns
    >>> from scipy.sparse import csr_array
    >>> ns.distance(csr_array([[3, 1]]), csr_array([[7, 1]]), "tanimoto")
    0.5
    """
    return OnBits("tanimoto") if weights is None else measured("jaccard", weights)


@named()
def dice(weights: Weights = None) -> OnBits | Measured | ByLabel:
    """The number of elements that only one of two sets has, over the sum of their sizes.

    It has no triangle inequality. `weights` is as for `jaccard`.

    >>> import nearspace as ns
    >>> ns.distance({1, 2}, {2, 3}, "dice")
    0.5
    """
    return OnBits("dice") if weights is None else measured("dice", weights)


@named()
def symmetric_difference(weights: Weights = None) -> OnBits | Measured | ByLabel:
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
    """The `jaccard` distance between two strings' sets of substrings of length q.

    With `pad`, each end of a string gets q - 1 blanks, so that every character lies in q
    substrings. The other options are those of `levenshtein`.

    >>> import nearspace as ns
    >>> ns.distance("abcd", "bcde", qgram(2, pad=False))
    0.5
    """
    if not 1 <= operator.index(q) <= _LONGEST_GRAM:
        raise ValueError(f"q must be from 1 to {_LONGEST_GRAM}, not {q}")
    return OnGrams("jaccard", int(q), bool(pad), Spelling(normalize, casefold))
