"""Distances between rows of numbers that are a sum over columns, or a ratio of two such sums.

Those between probability distributions come last. They first divide each row by its sum.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import Vector, convert, maximum, reinterpret, splat, sum_lanes, where
from nearspace.errors import InvalidRowsError, refuse_cells
from nearspace.metrics.base import (
    FEW_ROUNDINGS,
    METRIC,
    PSEUDOMETRIC,
    Axioms,
    DistanceKernel,
    Embedding,
    Filler,
    Metric,
    named,
)
from nearspace.metrics.bulk.panels import panel_filler
from nearspace.metrics.norms import LANES, LARGEST_TERM, Formula, Rows, Totals
from nearspace.metrics.sparse import Sparsable, SparseColumnKernel, merge_of
from nearspace.metrics.sphere import OnUnitVectors
from nearspace.metrics.transforms import CurveKernel, Scale
from nearspace.points.dense import Dense, read_dense, read_vectors
from nearspace.points.sparse import Sparse
from nearspace.stored import stored

_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_LOG_2 = math.log(2)


class Ratio(Formula):
    def value(self, top: float, bottom: float) -> float:
        """0 for 0 / 0, and a fault where the ratio is otherwise undefined."""
        quotient = top / bottom if (bottom > 0) & (bottom < math.inf) else math.nan
        return 0.0 if top == 0 else quotient

    def divides(self) -> bool:
        return True


@record
class Mismatches(Formula):
    def terms(self, a: Vector, b: Vector) -> Totals:
        return where(a == b, abs(a) * 0.0, 1.0), a


@record
class Canberra(Formula):
    def terms(self, a: Vector, b: Vector) -> Totals:
        return abs(a - b) / maximum(abs(a) + abs(b), 5e-324), a


@record
class BrayCurtis(Ratio):
    def terms(self, a: Vector, b: Vector) -> Totals:
        return abs(a - b), abs(a + b)


@record
class WeightedJaccard(Ratio):
    def terms(self, a: Vector, b: Vector) -> Totals:
        return abs(a - b), maximum(a, b)


FORMULAS: dict[str, Formula] = {
    "hamming": Mismatches(),
    "canberra": Canberra(),
    "braycurtis": BrayCurtis(),
    "weighted_jaccard": WeightedJaccard(),
}


@record
class ColumnKernel(DistanceKernel):
    formula: Formula
    sites: Rows
    queries: Rows

    def terms(self, query: int, site: int, column: int, lanes: Any) -> Totals:
        width = self.sites.values.shape[1]
        ours = self.queries.at(query, query * width + column, lanes)
        return self.formula.terms(ours, self.sites.at(site, site * width + column, lanes))

    def distance(self, query: int, site: int, cutoff: float) -> float:
        width = self.sites.values.shape[1]
        whole = width - width % LANES
        top = bottom = 0.0
        if whole:
            tops = bottoms = splat(0.0, LANES)
            for column in range(0, whole, LANES):
                above, below = self.terms(query, site, column, tops)
                tops, bottoms = tops + above, bottoms + below
            top, bottom = sum_lanes(tops), sum_lanes(bottoms)
        for column in range(whole, width):
            more, also = self.terms(query, site, column, 0.0)
            top, bottom = top + more, bottom + also
        return self.formula.value(top, bottom)


@stored("metrics.Columnwise")
@dataclass(frozen=True)
class Columnwise(Sparsable):
    form: str

    fault = "is undefined: the rows' sum is zero"
    scans_in_tiles = True

    @property
    def axioms(self) -> Axioms:
        return METRIC._replace(triangle=self.form != "braycurtis")

    @property
    def similarity_at_zero(self) -> float | None:
        return 1.0 if self.form in ("weighted_jaccard", "braycurtis") else None

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        points = read_dense(data, like)
        values = points.values
        wide = self.form != "hamming" and values.dtype == np.float64
        if wide and max(values.max(initial=0), -values.min(initial=0)) > LARGEST_TERM:
            refuse_cells(values, np.abs(values) > LARGEST_TERM, "rescale the data")
        if self.form == "weighted_jaccard":
            refuse_cells(values, values < 0, "amounts cannot be negative")
        return points

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        return ColumnKernel(FORMULAS[self.form], Rows(sites.values), Rows(queries.values))

    def filler(self, kernel: ColumnKernel, sites: Dense, queries: Dense) -> Filler | None:
        return panel_filler(kernel.formula, kernel.sites, kernel.queries)

    def cost(self, sites: Dense) -> float:
        return 5 + sites.columns * (0.4 if self.form == "canberra" else 0.2)

    def prepare_sparse(self, rows: Sparse) -> None:
        if self.form == "canberra":  # a term whose divisor overflows would count as 0
            rows.refuse(np.abs(rows.amounts) > LARGEST_TERM, "rescale the data")
        if self.form == "weighted_jaccard":
            rows.refuse(rows.amounts < 0, "amounts cannot be negative")

    def sparse_kernel(self, sites: Sparse, queries: Sparse) -> DistanceKernel:
        return SparseColumnKernel(merge_of(sites, queries), FORMULAS[self.form])


@named()
def canberra() -> Columnwise:
    """The sum of |a - b| / (|a| + |b|), where 0 / 0 is 0.

    >>> import nearspace as ns
    >>> ns.distance([1, 0, 0], [3, 0, 5], "canberra")
    1.5
    """
    return Columnwise("canberra")


@named()
def braycurtis() -> Columnwise:
    """The sum of |a - b| over the sum of |a + b|. It has no triangle inequality.

    >>> import nearspace as ns
    >>> ns.distance([1, 0], [2, 1], "braycurtis")
    0.5
    """
    return Columnwise("braycurtis")


@named("ruzicka")
def weighted_jaccard() -> Columnwise:
    """1 minus the sum of the columns' minima over the sum of their maxima.

    It compares dense or sparse rows of amounts, which cannot be negative. It is a metric.

    >>> import nearspace as ns
    >>> ns.distance([1, 2, 0], [1, 1, 1], "weighted_jaccard")
    0.5
    """
    return Columnwise("weighted_jaccard")


@inline
def _atanh_series(square: Vector) -> Vector:
    """atanh(t) / t, from t squared, to full precision while t is under 0.172."""
    total = square * (1 / 21) + 1 / 19
    for odd in range(17, 0, -2):
        total = total * square + 1 / odd
    return total


@inline
def _log(x: Vector) -> Vector:
    """Of numbers from 1e-307 to 2. The system's log takes one at a time, and varies by machine."""
    word = reinterpret(x, np.int64)
    exponent = (word - _ROOT_HALF_BITS) >> 52
    mantissa = reinterpret(word - (exponent << 52), np.float64)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    twos = convert(convert(exponent, np.int32), np.float64)
    return twos * _LOG_2 + 2.0 * t * _atanh_series(t * t)


@record
class Divergence(Formula):
    """The sum of (a + b) f(t), with t = |a - b| / (a + b), f = (1+t) log(1+t) + (1-t) log(1-t)."""

    factor: float

    def terms(self, a: Vector, b: Vector) -> Totals:
        total = maximum(a + b, 5e-324)
        t = abs(a - b) / total
        low = maximum(1.0 - t, 1e-300)
        far = (1.0 + t) * _log(1.0 + t) + low * _log(low)
        square = t * t  # the logarithms cancel for small t, so there f is summed as a series
        near = square * (1 / 190) + 1 / 153
        for k in range(8, 0, -1):
            near = near * square + 1 / (k * (2 * k - 1))
        return total * where(t < 0.17, near * square, far), a

    def value(self, top: float, bottom: float) -> float:
        return math.sqrt(top * self.factor)


def _shares(data: Any, like: Dense | None) -> Array:
    """Probability distributions: each row divided by its sum."""
    values = read_vectors(data, like).values.astype(np.float64, copy=False)
    if values.min(initial=0) < 0:
        refuse_cells(values, values < 0, "a distribution has no negative share")
    if values.max(initial=0) > LARGEST_TERM:  # a power of two divides without rounding
        values = np.ldexp(values, -np.frexp(values.max(axis=1, keepdims=True))[1])
    totals = values.sum(axis=1, keepdims=True)
    if len(rows := np.flatnonzero(totals == 0)):
        raise InvalidRowsError(rows, "is all zeros, so it is not a distribution")
    return np.asarray(values / totals)


@stored("metrics.Hellinger")
@dataclass(frozen=True)
class Hellinger(OnUnitVectors):
    """Rows are stored as the roots of their shares."""

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        return Dense(np.sqrt(_shares(data, like)))

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        return CurveKernel(self.base.kernel(sites, queries), Scale(math.sqrt(0.5)))

    def cost(self, sites: Dense) -> float:
        return self.base.cost(sites) + 2


@stored("metrics.JensenShannon")
@dataclass(frozen=True)
class JensenShannon(Metric):
    unit: float = 1.0  # the natural logarithm of the base

    axioms = PSEUDOMETRIC
    scans_in_tiles = True

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        return Dense(_shares(data, like))

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        return ColumnKernel(Divergence(0.25 / self.unit), Rows(sites.values), Rows(queries.values))

    def filler(self, kernel: ColumnKernel, sites: Dense, queries: Dense) -> Filler | None:
        return panel_filler(kernel.formula, kernel.sites, kernel.queries)

    def cost(self, sites: Dense) -> float:
        return 10 + 3.0 * sites.columns

    def embedding(self, sites: Dense) -> Embedding:
        """Term by term, the divergence is from log 2 to 1 times the squared Hellinger distance."""
        most = math.sqrt(0.5 / self.unit)
        return Embedding(2.0, most * math.sqrt(_LOG_2), most, FEW_ROUNDINGS)

    def coordinates(self, points: Dense) -> Array:
        return np.asarray(np.sqrt(points.values))


@named()
def hellinger() -> Hellinger:
    """The Hellinger distance between two distributions, which runs from 0 to 1.

    Each row is divided by its sum. The result is the Euclidean distance between the square roots of
    those shares, divided by the square root of 2.

    >>> import nearspace as ns
    >>> round(ns.distance([1, 0], [0, 7], "hellinger"), 12)
    1.0
    """
    return Hellinger()


@named()
def jensenshannon(base: float = math.e) -> JensenShannon:
    """The square root of the Jensen-Shannon divergence, as in SciPy.

    Each row is first divided by its sum. With logarithms in `base` 2, the result is at most 1.

    >>> import nearspace as ns
    >>> round(ns.distance([1, 0], [0, 7], jensenshannon(base=2)), 12)
    1.0
    """
    if not 1 < base < math.inf:
        raise ValueError(f"the base of the logarithm must be finite and above 1, not {base}")
    return JensenShannon(math.log(base))
