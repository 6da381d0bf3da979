"""The exact distance between rows of numbers: float64, direct differences, one order of sums."""

import math
from collections.abc import Sized
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearspace._jit import Array, Family, inline, record
from nearspace._jit.vectors import (
    Vector,
    at,
    convert,
    load,
    max_lane,
    maximum,
    minimum,
    multiply_add,
    power,
    splat,
    sum_lanes,
    where,
)
from nearspace.metrics.base import DistanceKernel
from nearspace.stored import stored

LANES = 8
_STRETCH = 32
SMALLEST_SAFE, LARGEST_SAFE = 1e-280, 1e300  # sums between these lost nothing to range
LARGEST_TERM = 1e290  # no array holds enough smaller numbers for their sum to overflow

Totals = tuple[Vector, Vector]  # the top and the bottom of a ratio


class RowReader(Protocol):
    """Reads as many numbers as `lanes` has, from an offset into the flattened `values`."""

    @property
    def values(self) -> Array: ...

    def at(self, row: int, offset: int, lanes: Any) -> Vector: ...

    def roughly(self, row: int, offset: int, lanes: Any) -> Vector:
        """The same in float32."""

    def roughness(self, row: int, width: int) -> float:
        """How far `roughly` can move a row of float32 values, in the Euclidean norm."""


class Norm(Family, Protocol):
    """An Lp norm, as a running total of the gaps in each lane."""

    @property
    def p(self) -> float: ...

    def add(self, total: Vector, gap: Vector, weight: Vector) -> Vector: ...

    def merge(self, a: Vector, b: Vector) -> Vector:
        """Two totals as one, lane by lane."""
        return a + b

    def join(self, totals: Vector) -> float:
        """The total of all the lanes."""
        return float(sum_lanes(totals))

    def root(self, total: float) -> float:
        return total


class Curve(Protocol):
    """A distance as a function of a norm."""

    def value(self, total: float, length: float) -> float:
        """From the norm's total, and from its root `length`."""

    def to_base(self, distance: float) -> float:
        """The length that gives this distance."""


class Formula(Family, Protocol):
    """A distance that is a sum over the columns, or a ratio of two such sums."""

    def terms(self, a: Vector, b: Vector) -> Totals: ...

    def add(self, totals: Totals, a: Vector, b: Vector, column: int) -> Totals:
        return self.merge(totals, self.terms(a, b))

    def merge(self, a: Totals, b: Totals) -> Totals:
        return a[0] + b[0], a[1] + b[1] if self.divides() else a[1]

    def value(self, top: float, bottom: float) -> float:
        return top

    def divides(self) -> bool:
        """Whether the second sum is used."""
        return False


@record
class Rows(NamedTuple):
    values: Array

    def at(self, row: int, offset: int, lanes: Any) -> Vector:
        return convert(load(self.values, offset, lanes), np.float64)

    def roughly(self, row: int, offset: int, lanes: Any) -> Vector:
        return convert(load(self.values, offset, lanes), np.float32)

    def roughness(self, row: int, width: int) -> float:
        return 0.0


@record
class UnitRows(NamedTuple):
    """Rows that are shifted and scaled as they are read, so that no second copy is kept."""

    values: Array
    shapes: Array  # each row's shift and factor

    def at(self, row: int, offset: int, lanes: Any) -> Vector:
        values = convert(load(self.values, offset, lanes), np.float64)
        return (values - at(self.shapes, 2 * row)) * at(self.shapes, 2 * row + 1)

    def roughly(self, row: int, offset: int, lanes: Any) -> Vector:
        shift, factor = at(self.shapes, 2 * row), at(self.shapes, 2 * row + 1)
        values = convert(load(self.values, offset, lanes), np.float32)
        return multiply_add(values, np.float32(factor), np.float32(-shift * factor))

    def roughness(self, row: int, width: int) -> float:
        """The factor, the shift and the result are each rounded by u = 6e-8. That moves a unit row
        by at most 2 u (1 + |shift| factor sqrt(width)), if the factor is a normal float32.
        """
        shift, factor = at(self.shapes, 2 * row), at(self.shapes, 2 * row + 1)
        return 3e-7 * (1 + abs(shift) * factor * width) if factor > 1e-37 else math.inf


@stored("metrics.Sums")
@record
class Sums(Norm):
    p: float = 1.0

    def add(self, total: Vector, gap: Vector, weight: Vector) -> Vector:
        return total + gap * weight

    def add_roughly(self, total: Vector, gap: Vector) -> Vector:
        """For filters, where the last bit does not matter. The gap may be negative."""
        return total + abs(gap)


@record
class Squares(Norm):
    p: float = 2.0

    def add(self, total: Vector, gap: Vector, weight: Vector) -> Vector:
        return total + gap * weight * gap

    def add_roughly(self, total: Vector, gap: Vector) -> Vector:
        return multiply_add(gap, gap, total)

    def root(self, total: float) -> float:
        return math.sqrt(total)


@record
class Powers(Norm):
    p: float

    def add(self, total: Vector, gap: Vector, weight: Vector) -> Vector:
        if self.p > 8 or 2 * self.p != int(2 * self.p):
            return total + power(gap, self.p) * weight
        term = (gap if self.p == int(self.p) else power(gap, 0.5)) * weight  # a square root
        for _ in range(int(self.p - 0.5)):
            term = term * gap
        return total + term

    def root(self, total: float) -> float:
        return power(total, 1 / self.p)  # type: ignore[no-any-return]


@stored("metrics.Maxima")
@record
class Maxima(Norm):
    p: float = math.inf

    def add(self, total: Vector, gap: Vector, weight: Vector) -> Vector:
        return maximum(total, where(weight > 0, gap, 0.0))

    def add_roughly(self, total: Vector, gap: Vector) -> Vector:
        return maximum(total, abs(gap))

    def join(self, totals: Vector) -> float:
        return max_lane(totals)  # type: ignore[no-any-return]

    def merge(self, a: Vector, b: Vector) -> Vector:
        return maximum(a, b)


NORMS: dict[float, Any] = {1.0: Sums(), 2.0: Squares(), math.inf: Maxima()}


@record
class Length(NamedTuple):
    """The norm itself."""

    unused: int = 0

    def value(self, total: float, length: float) -> float:
        return length

    def to_base(self, distance: float) -> float:
        return distance


@record
class Square(NamedTuple):
    """`factor` times the squared norm, or `lost` where that underflows."""

    factor: float
    lost: float

    def value(self, total: float, length: float) -> float:
        return self.lost if total < 1e-307 and length > 0 else self.factor * total

    def to_base(self, distance: float) -> float:
        return math.sqrt(distance / self.factor) + 1e-153  # the root of what `value` may lose


@record
class Arc(NamedTuple):
    """The arc over a chord of the unit sphere, on a sphere of this diameter."""

    diameter: float

    def value(self, total: float, length: float) -> float:
        return self.diameter * math.asin(min(0.5 * length, 1.0))

    def to_base(self, distance: float) -> float:
        half_angle = distance / self.diameter
        if half_angle < 1e-2:  # the series is good to 1e-15 here, and much quicker
            square = half_angle * half_angle
            return 2 * half_angle * (1 - square * (1 / 6 - square * (1 / 120)))
        return 2 * math.sin(half_angle) if half_angle < math.pi / 2 else math.inf


@inline
def unit_for(largest: float, p: float) -> float:
    """A unit in which the p-th powers of gaps up to `largest` are in range.

    A power of two divides without rounding, but leaves gaps up to 2, which a large p overflows.
    """
    return math.ldexp(0.5, math.frexp(largest)[1]) if p <= 2 and largest < math.inf else largest


@inline
def weight_of(weights: Array | None, column: int, lanes: Any) -> Vector:
    if weights is None:
        return splat(1.0, lanes)
    return load(weights, column, lanes)


@inline
def _plain(weights: Array | None, box: Array | None) -> bool:
    return weights is None and box is None


@inline
def _around(gap: Vector, box: Array | None, column: int, lanes: Any) -> Vector:
    if box is None:
        return gap
    return minimum(load(box, column, lanes) - gap, gap)


@record
class NormKernel(DistanceKernel):
    sites: RowReader
    queries: RowReader
    columns: Sized
    norm: Norm
    curve: Curve
    weights: Array | None = None
    box: Array | None = None

    def to_base(self, distance: float) -> float:
        return self.curve.to_base(distance)

    def gap(self, query: int, site: int, column: int, lanes: Any) -> Vector:
        width = len(self.columns)
        ours = self.queries.at(query, query * width + column, lanes)
        theirs = self.sites.at(site, site * width + column, lanes)
        return _around(abs(ours - theirs), self.box, column, lanes)

    def distance(self, query: int, site: int, cutoff: float) -> float:
        width = len(self.columns)
        if width >= 2 * _STRETCH and cutoff < math.inf and self.surely_beyond(query, site, cutoff):
            return math.inf
        total, whole = 0.0, width - width % LANES
        if whole:
            totals = splat(0.0, LANES)
            for column in range(0, whole, LANES):
                gaps = self.gap(query, site, column, totals)
                totals = self.norm.add(totals, gaps, weight_of(self.weights, column, totals))
            total = self.norm.join(totals)
        for column in range(whole, width):
            gap = self.gap(query, site, column, 0.0)
            total = self.norm.add(total, gap, weight_of(self.weights, column, 0.0))
        if SMALLEST_SAFE < total < LARGEST_SAFE:
            return self.curve.value(total, self.norm.root(total))
        return self.rescaled(query, site)

    def surely_beyond(self, query: int, site: int, cutoff: float) -> bool:
        """A look in float32, four times as quick."""
        if self.norm.p != 2 or not _plain(self.weights, self.box):
            return False
        if self.sites.values.itemsize + self.queries.values.itemsize > 8:
            return False
        width, totals = len(self.columns), splat(np.float32(0), _STRETCH)
        radius = self.to_base(cutoff) + self.queries.roughness(query, width)
        radius += self.sites.roughness(site, width)
        # Each float32 operation errs by 6e-8. A lane adds width / 32 squares, and under ten more
        # roundings come from the gaps and from joining the lanes. The last term covers underflow.
        limit = radius * radius * (1 + 1e-6 + 4e-9 * width) + 1e-30
        for column in range(0, width - _STRETCH + 1, _STRETCH):
            gaps = self.queries.roughly(query, query * width + column, totals)
            gaps = gaps - self.sites.roughly(site, site * width + column, totals)
            totals = multiply_add(gaps, gaps, totals)
        return bool(limit < sum_lanes(totals) < math.inf)

    def weighted_gap(self, query: int, site: int, column: int) -> float:
        weight, gap = weight_of(self.weights, column, 0.0), self.gap(query, site, column, 0.0)
        if weight == 0:
            return 0.0
        return gap if weight == 1 else gap * power(weight, 1 / self.norm.p)  # type: ignore[no-any-return]

    def rescaled(self, query: int, site: int) -> float:
        """The distance in units of the largest gap, where powers would leave float64's range."""
        largest = total = 0.0
        for column in range(len(self.columns)):
            largest = max(largest, self.weighted_gap(query, site, column))
        if largest == 0:
            return 0.0
        largest = unit_for(largest, self.norm.p)
        for column in range(len(self.columns)):
            total = self.norm.add(total, self.weighted_gap(query, site, column) / largest, 1.0)
        length = self.norm.root(total) * largest
        distance = self.curve.value(total * largest * largest, length)
        return distance if distance < math.inf and largest < math.inf else math.nan
