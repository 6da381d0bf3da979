"""Byte codes of coordinates, and the proven bounds that sums over them give.

A coder turns a block's sites, and each query that visits the block, into `Codes`: it does
`size_up` for several and then `encode`, so that their divisions and roots overlap. From a total
over two rows of codes it makes a key, and no site within a length has a key above `limit`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import (
    Vector,
    add_products,
    at,
    convert,
    lane_numbers,
    load,
    max_lane,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    rounded,
    splat,
    store,
    sum_lanes,
    tallied,
    where,
)
from nearspace.stored import stored

SAMPLED = 64  # sites of a block
_LEAST_EXTENT = 1e-140
_SHRINKING, _MOST_SHRINKS = 0.8, 200


@inline
def _median(a: Vector, b: Vector, c: Vector) -> Vector:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@inline
def _holding_most(lengths: Array, outliers: float) -> float:
    """A length that at most this share of them exceed. Copies of the center have no say."""
    length, away = 0.0, 0
    for each in lengths:
        length, away = maximum(each, length), away + int(each > 0)
    if not away:
        return math.inf
    for _ in range(_MOST_SHRINKS):
        outside = 0
        for place in range(len(lengths)):
            outside += int(at(lengths, place) > _SHRINKING * length)
        if outside > outliers * away:
            break
        length *= _SHRINKING
    return length


@stored("search.filter.origins.Origins")
@record
class Origins(NamedTuple):
    """Widths are multiples of 8."""

    centers: Array
    units: Array

    def offsets(self, points: Array, point: int, block: int, column: int) -> Vector:
        width = self.centers.shape[1]
        center = load(self.centers, block * width + column, 8)
        return (load(points, point * width + column, 8) - center) * at(self.units, block)

    def typical_radius(self, points: Array, block: int, outliers: float, spare: Array) -> float:
        """Center on a usual point, and say how far all but the `outliers` lie from it on any axis.

        That is judged from as many of them as `spare` has places.
        """
        (size, width), self.units[block] = points.shape, 1.0
        for column in range(0, width, 8):
            a, b, c = column, size // 3 * width + column, 2 * size // 3 * width + column
            middle = _median(load(points, a, 8), load(points, b, 8), load(points, c, 8))
            store(self.centers, block * width + column, middle)
        for pick in range(len(spare)):
            peaks, point = splat(0.0, 8), pick * size // len(spare)
            for column in range(0, width, 8):
                peaks = maximum(abs(self.offsets(points, point, block, column)), peaks)
            spare[pick] = max_lane(peaks)
        return _holding_most(spare, outliers)

    def settle(self, points: Array, block: int, top: float, outliers: float, spare: Array) -> None:
        """Put most offsets from 0 to `top`; or, if that is 0, all within 1 of most points' mean."""
        (size, width), extent = points.shape, splat(_LEAST_EXTENT, 8)
        radius = self.typical_radius(points, block, outliers, spare)
        for column in range(0, width, 8):
            low = high = middle = load(self.centers, block * width + column, 8)
            floor, ceiling, total = middle - radius, middle + radius, splat(0.0, 8)
            for point in range(size):
                values = load(points, point * width + column, 8)
                low, high = minimum(values, low), maximum(values, high)
                total = total + minimum(maximum(values, floor), ceiling)
            if top:
                low, high = maximum(floor, low), minimum(ceiling, high)
            center = low if top else total / size
            store(self.centers, block * width + column, center)
            extent = maximum(maximum(high - center, center - low), extent)
        self.units[block] = max(top, 1.0) / max_lane(extent)


SECTION = 192  # coordinates in one accumulator
_ROUNDING = 4e-6  # 64 float32 roundings of 6e-8 each; a key and its limit take about ten
_TOP = 126.0  # the sum or difference of two codes in a range this long fits a signed byte
_FEW_OUTLIERS, _MANY_OUTLIERS = 0.15, 0.4
_ONES = np.int32(0x01010101)

Pair = tuple[Vector, Vector]  # two words of codes


class Codes(NamedTuple):
    words: Array  # a row for each point, four bytes to an int32
    terms: Array  # up to four numbers for each point, whose meaning is the coder's


def new_codes(points: int, width: int) -> Codes:
    return Codes(np.zeros((points, width // 4), np.int32), np.zeros((points, 4)))


@inline
def _store_bytes(codes: Codes, slot: int, column: int, values: Vector) -> None:
    words = reinterpret(convert(convert(values, np.int32), np.int8), np.int32)
    store(codes.words, slot * codes.words.shape[1] + column // 4, words)


@stored("search.filter.coders.Products", stored_as={"errors": "blurs"})
@record
class Products(NamedTuple):
    """For Euclidean length: |q - x|^2 = |q|^2 + |x|^2 - 2 q.x, with q.x known to within an error.

    Every vector has its own step, so neither an outlier nor a far query coarsens the others.
    """

    origins: Origins
    sites: Array  # a row of lengths and a row of steps
    errors: Array  # for each block, the largest error of a site's code, counted in its own steps
    largest: int  # of a code; sites' codes are stored with it added
    longest: float  # of half a section of codes, before rounding
    euclidean: bool = True  # or else a key is minus the product q.x alone

    def top(self) -> float:
        return 0.0

    def outliers(self) -> float:
        """The share of a block's sites that may lie too far out to set its origin and unit."""
        return _FEW_OUTLIERS

    def size_up(self, points: Array, point: int, block: int, codes: Codes, slot: int) -> None:
        """The terms are the step, the length, the error that `encode` finds, and 1 / step.

        By Cauchy-Schwarz, the products of a section's halves cannot overflow if their lengths fit.
        """
        width, origins = points.shape[1], self.origins
        peaks, square, half_square = splat(0.0, 8), 0.0, 0.0
        for first in range(0, width, SECTION):
            squares = splat(0.0, 8)
            for column in range(first, min(first + SECTION, width), 8):
                offsets = origins.offsets(points, point, block, column)
                peaks = maximum(abs(offsets), peaks)
                squares = multiply_add(offsets, offsets, squares)
            low = sum_lanes(where(lane_numbers(8) & 2 == 0, squares, 0.0))
            both = sum_lanes(squares)
            square, half_square = square + both, max(half_square, low, both - low)
        step = max(max_lane(peaks) / self.largest, math.sqrt(half_square) / self.longest, 1e-18)
        codes.terms[slot, 0], codes.terms[slot, 3] = step, 1 / step
        codes.terms[slot, 1] = math.sqrt(square) if square < 1e34 else math.nan  # beyond float32

    def encode(self, points: Array, point: int, block: int, codes: Codes, slot: int) -> None:
        step, errors = codes.terms[slot, 0], splat(0.0, 8)
        for column in range(0, points.shape[1], 8):
            exact = self.origins.offsets(points, point, block, column) * codes.terms[slot, 3]
            errors = multiply_add(exact - rounded(exact), exact - rounded(exact), errors)
            _store_bytes(codes, slot, column, rounded(exact))
        codes.terms[slot, 2] = step * math.sqrt(sum_lanes(errors))

    def keep(self, codes: Codes, blocks: slice, sites: slice) -> Array:
        """Note the terms of some blocks' sites, and return their words as they are to be stored."""
        steps, lengths, errors = codes.terms.T[:3]
        self.sites[:, sites] = lengths * (1 - _ROUNDING), steps
        self.errors[blocks] = (errors / steps).reshape(blocks.stop - blocks.start, -1).max(axis=1)
        return (codes.words.view(np.uint8) + np.uint8(self.largest)).view(np.int32)

    def aim(self, block: int, codes: Codes, slot: int) -> tuple[Any, Any, Any]:
        """The factors of a site's squared length, length and step in `keys`.

        The product of two codes differs from q.x by at most the query's error times the site's
        length, plus the site's error times the length of the query's code. A key takes off both.
        Its unit is the query's step, or twice that for a squared distance.
        """
        length, error, scale = codes.terms[slot, 1], codes.terms[slot, 2], codes.terms[slot, 3]
        if length != length:
            return np.float32(0), np.float32(0), np.float32(0)
        ours = 1.0001 * scale * (error + _ROUNDING * (length + error))
        theirs = 1.0001 * scale * self.errors[block] * (length + error)
        return np.float32(0.5 * scale * self.euclidean), np.float32(-ours), np.float32(-theirs)

    def add(self, accumulator: Vector, sites: Pair, query: Pair) -> Vector:
        return add_products(add_products(accumulator, sites[0], query[0]), sites[1], query[1])

    def carry(self, total: Vector, accumulator: Vector, baseline: int) -> Vector:
        """Add a section's accumulator, given what it would be for a site at the origin."""
        return total + tallied(accumulator, splat(baseline, accumulator))

    def keys(self, total: Vector, site: int, aim: tuple[float, float, float]) -> Vector:
        lengths = load(self.sites, site, total)
        steps = load(self.sites, self.sites.shape[1] + site, total)
        products = splat(aim[2], total) - convert(total, np.float32)
        return multiply_add(products, steps, lengths * multiply_add(lengths, aim[0], aim[1]))

    def limit(self, block: int, codes: Codes, slot: int, radius: float) -> Any:
        length, radius = at(codes.terms, 4 * slot + 1), radius * self.origins.units[block]
        excess = radius * radius * (1 + _ROUNDING) - length * length * (1 - _ROUNDING)
        highest = 0.5 * excess if self.euclidean else radius
        scale = at(codes.terms, 4 * slot + 3)
        return np.float32(minimum((highest + 1e-11 * length + 1e-24) * scale, math.inf))


@inline
def _encode_in_cube(
    origins: Origins, norm: Any, points: Array, point: int, block: int, codes: Codes, slot: int
) -> None:
    """A point is first moved into the block's cube, which brings no two farther apart.

    The terms are the error, the sum of those moves, and the sum of the codes.
    """
    errors = outside = totals = splat(0.0, 8)
    for column in range(0, points.shape[1], 8):
        offsets = origins.offsets(points, point, block, column)
        inside = maximum(minimum(offsets, _TOP), 0.0)
        errors = norm.add(errors, abs(inside - rounded(inside)), 1.0)
        outside, centered = outside + abs(offsets - inside), rounded(inside) - _TOP / 2
        totals = totals + centered
        _store_bytes(codes, slot, column, centered)
    codes.terms[slot, 0] = norm.join(errors) + 1e-6
    codes.terms[slot, 1] = np.floor(minimum(sum_lanes(outside), 1e30))
    codes.terms[slot, 2] = sum_lanes(totals)


@inline
def _bytes(words: Vector) -> Vector:
    return reinterpret(words, np.int8)


@stored("search.filter.coders.Gaps")
@record
class Gaps(NamedTuple):
    """For the Chebyshev norm: the gap between two codes is off by their rounding errors."""

    origins: Origins
    sites: Array  # one row, which `keys` adds
    norm: Any

    def top(self) -> float:
        return _TOP

    def outliers(self) -> float:
        return _FEW_OUTLIERS

    def size_up(self, points: Array, point: int, block: int, codes: Codes, slot: int) -> None:
        """The block's one step serves all."""

    def encode(self, points: Array, point: int, block: int, codes: Codes, slot: int) -> None:
        _encode_in_cube(self.origins, self.norm, points, point, block, codes, slot)

    def keep(self, codes: Codes, blocks: slice, sites: slice) -> Array:
        self.sites[0, sites] = -codes.terms[:, 0] * (1 + _ROUNDING)
        return codes.words

    def aim(self, block: int, codes: Codes, slot: int) -> Any:
        return np.float32(0)

    def add(self, accumulator: Vector, sites: Pair, query: Pair) -> Vector:
        first, second = _bytes(sites[0]) - _bytes(query[0]), _bytes(sites[1]) - _bytes(query[1])
        return reinterpret(maximum(maximum(abs(first), abs(second)), _bytes(accumulator)), np.int32)

    def carry(self, total: Vector, accumulator: Vector, baseline: int) -> Vector:
        low, high = (
            maximum(accumulator & 255, accumulator >> 8 & 255),
            maximum(accumulator >> 16 & 255, accumulator >> 24),
        )
        return maximum(total, maximum(low, high))

    def keys(self, total: Vector, site: int, aim: float) -> Vector:
        return convert(total, np.float32) + load(self.sites, site, total)

    def limit(self, block: int, codes: Codes, slot: int, radius: float) -> Any:
        radius = radius * self.origins.units[block] + at(codes.terms, 4 * slot)
        return np.float32(minimum(radius * (1 + _ROUNDING), math.inf))


@stored("search.filter.coders.SummedGaps")
@record
class SummedGaps(NamedTuple):
    """For the Manhattan norm: |a - b| = a + b - 2 min(a, b), and only the minima need both.

    Two points are as far apart as they are in the cube, plus as their moves into it are. Keys are
    whole numbers, which float32 holds exactly unless a move was long.
    """

    origins: Origins
    sites: Array  # a row for the sum of each site's codes less its error, and one for its move
    norm: Any

    top, size_up, encode = Gaps.top, Gaps.size_up, Gaps.encode  # type: ignore[misc]

    def outliers(self) -> float:
        """Many, since what is cut off them still counts in a key."""
        return _MANY_OUTLIERS

    def keep(self, codes: Codes, blocks: slice, sites: slice) -> Array:
        errors, moves, totals = codes.terms.T[:3]
        self.sites[:, sites] = totals - np.ceil(errors + _ROUNDING * (errors + moves)), moves
        return codes.words

    def aim(self, block: int, codes: Codes, slot: int) -> Any:
        return np.float32(codes.terms[slot, 1])

    def add(self, accumulator: Vector, sites: Pair, query: Pair) -> Vector:
        first = minimum(_bytes(sites[0]), _bytes(query[0]))
        both = first + minimum(_bytes(sites[1]), _bytes(query[1]))
        return add_products(accumulator, splat(_ONES, accumulator), reinterpret(both, np.int32))

    def carry(self, total: Vector, accumulator: Vector, baseline: int) -> Vector:
        return total + tallied(accumulator, splat(np.int32(0), accumulator))

    def keys(self, total: Vector, site: int, move: float) -> Vector:
        inside = multiply_add(convert(total, np.float32), -2.0, load(self.sites, site, total))
        return inside + abs(load(self.sites, self.sites.shape[1] + site, total) - move)

    def limit(self, block: int, codes: Codes, slot: int, radius: float) -> Any:
        radius = radius * self.origins.units[block] + at(codes.terms, 4 * slot)
        slack = _ROUNDING * (radius + at(codes.terms, 4 * slot + 1)) + 2  # moves were floored
        return np.float32(minimum(radius + slack - at(codes.terms, 4 * slot + 2), math.inf))
