"""Distances between probability distributions. Each row is divided by its sum."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import Vector, convert, maximum, reinterpret, where
from nearspace.errors import InvalidRowsError, refuse_cells
from nearspace.metrics.base import (
    FEW_ROUNDINGS,
    PSEUDOMETRIC,
    Axioms,
    DistanceKernel,
    Embedding,
    Filler,
    Metric,
    named,
)
from nearspace.metrics.bulk.panels import formula_filler
from nearspace.metrics.columnwise import ColumnKernel
from nearspace.metrics.norms import LARGEST_TERM, Formula, Rows
from nearspace.metrics.sphere import OnUnitVectors
from nearspace.metrics.transforms import CurveKernel, Scale
from nearspace.points import Dense
from nearspace.points.dense import read_vectors
from nearspace.stored import stored

_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_LOG_2 = math.log(2)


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

    def terms(self, a: Vector, b: Vector) -> tuple[Vector, Vector]:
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

    scans_in_tiles = True

    @property
    def axioms(self) -> Axioms:
        return PSEUDOMETRIC

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        return Dense(_shares(data, like))

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        return ColumnKernel(Divergence(0.25 / self.unit), Rows(sites.values), Rows(queries.values))

    def filler(self, kernel: ColumnKernel, sites: Dense, queries: Dense) -> Filler | None:
        return formula_filler(kernel.formula, kernel.sites, kernel.queries)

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
