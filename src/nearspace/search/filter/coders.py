"""Byte codes of coordinates, and the proven bounds that sums over them give.

A coder turns a block's sites, and each query that visits the block, into `Codes`. From a total
over two rows of codes it makes a key, and no site within a length has a key above `limit`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace._jit.vectors import (
    Vector,
    add_products,
    convert,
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
)

_ROUNDING = 4e-6  # of a few float32 operations
_TOP = 126.0  # two codes up to this have a difference that fits a signed byte
_ONES = np.int32(0x01010101)


class Codes(NamedTuple):
    words: Array  # a row for each point, four bytes to an int32
    terms: Array  # four numbers for each point, whose meaning is the coder's


def new_codes(points: int, width: int) -> Codes:
    return Codes(np.zeros((points, width // 4), np.int32), np.zeros((points, 4)))


@record
class Origins(NamedTuple):
    """Each block has its own origin and unit. Widths are multiples of 8."""

    centers: Array
    units: Array

    def offsets(self, points: Array, point: int, block: int, column: int) -> Vector:
        width = self.centers.shape[1]
        center = load(self.centers, block * width + column, 8)
        return (load(points, point * width + column, 8) - center) * load(self.units, block, 0.0)


@inline
def _store_bytes(codes: Codes, slot: int, column: int, values: Vector) -> None:
    words = reinterpret(convert(convert(values, np.int32), np.int8), np.int32)
    store(codes.words, slot * codes.words.shape[1] + column // 4, words)


@record
class Products(NamedTuple):
    """For Euclidean length: |q - x|^2 = |q|^2 + |x|^2 - 2 q.x, with q.x known to within an error.

    Every vector has its own step, so neither an outlier nor a far query coarsens the others.
    """

    origins: Origins
    sites: Array  # a row of lengths and a row of steps
    blurs: Array  # for each block, the largest error of a site's code relative to its length
    largest: int  # of a code; sites' codes are stored with it added

    @staticmethod
    def origin_of(points: Array) -> tuple[Array, float]:
        center = points.mean(axis=0)
        radius = max((points.max(axis=0) - center).max(), (center - points.min(axis=0)).max())
        return center, 1 / max(radius, 1e-140)

    def encode(self, points: Array, point: int, block: int, codes: Codes, slot: int) -> None:
        """The terms are the step, the length, the error, and the sum of the codes."""
        width, origins = points.shape[1], self.origins
        peaks = squares = errors = sums = splat(0.0, 8)
        for column in range(0, width, 8):
            offsets = origins.offsets(points, point, block, column)
            peaks, squares = maximum(abs(offsets), peaks), multiply_add(offsets, offsets, squares)
        step = max(max_lane(peaks), 1e-16) / self.largest
        for column in range(0, width, 8):
            exact = origins.offsets(points, point, block, column) * (1 / step)
            whole = rounded(exact)
            errors, sums = multiply_add(exact - whole, exact - whole, errors), sums + whole
            _store_bytes(codes, slot, column, whole)
        length, error = math.sqrt(sum_lanes(squares)), step * math.sqrt(sum_lanes(errors))
        if not length < 1e17:  # too far for float32: every key must pass
            step = length = error = math.nan
        codes.terms[slot, 0], codes.terms[slot, 1] = step, length
        codes.terms[slot, 2], codes.terms[slot, 3] = error, sum_lanes(sums)

    def keep(self, codes: Codes, block: int, first: int) -> Array:
        """Note the terms of a block's sites, and return their words as they are to be stored."""
        steps, lengths, errors = codes.terms.T[:3]
        self.sites[:, first : first + len(steps)] = lengths * (1 - _ROUNDING), steps
        self.blurs[block] = (errors / (lengths + 1e-12)).max()
        return (codes.words.view(np.uint8) + np.uint8(self.largest)).view(np.int32)

    def aim(self, block: int, codes: Codes, slot: int) -> tuple[Any, Any, Any]:
        """The first total, and two numbers for `keys`."""
        step, length, error = codes.terms[slot, 0], codes.terms[slot, 1], codes.terms[slot, 2]
        start = np.int32(-self.largest * codes.terms[slot, 3])
        if length != length:
            return start, np.float32(0), np.float32(0)
        doubt = (self.blurs[block] + _ROUNDING) * (length + error) + error  # per site's length
        return start, np.float32(-2 * step), np.float32(2.0001 * doubt)

    def add(self, total: Vector, a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
        return add_products(total, a, b, c, d)

    def keys(self, total: Vector, site: int, factor: float, doubt: float) -> Vector:
        lengths = load(self.sites, site, total)
        steps = load(self.sites, self.sites.shape[1] + site, total)
        return multiply_add(convert(total, np.float32), steps * factor, lengths * (lengths - doubt))

    def limit(self, block: int, codes: Codes, slot: int, reach: float) -> Any:
        length, reach = load(codes.terms, 4 * slot + 1, 0.0), reach * self.origins.units[block]
        excess = reach * reach * (1 + _ROUNDING) - length * length * (1 - _ROUNDING)
        return np.float32(minimum(excess + 1e-11 * length + 1e-24, math.inf))


@record
class Gaps(NamedTuple):
    """For the sum or the largest of the gaps: the codes' gaps are off by their rounding errors.

    A query is first moved into the block's cube, which brings it no farther from any site.
    """

    origins: Origins
    sites: Array  # one row of errors
    norm: Any

    @staticmethod
    def origin_of(points: Array) -> tuple[Array, float]:
        corner = points.min(axis=0)
        return corner, _TOP / max((points.max(axis=0) - corner).max(), 1e-140)

    def encode(self, points: Array, point: int, block: int, codes: Codes, slot: int) -> None:
        """The terms are the error, and how far the point lies outside the cube."""
        errors = outside = splat(0.0, 8)
        for column in range(0, points.shape[1], 8):
            offsets = self.origins.offsets(points, point, block, column)
            inside = maximum(minimum(offsets, _TOP), 0.0)
            errors = self.norm.add(errors, abs(inside - rounded(inside)), 1.0)
            outside = outside + abs(offsets - inside)
            _store_bytes(codes, slot, column, rounded(inside))
        codes.terms[slot, 0] = self.norm.join(errors) + 1e-6
        codes.terms[slot, 1] = sum_lanes(outside) * (1 - _ROUNDING) if self.norm.sums() else 0.0

    def keep(self, codes: Codes, block: int, first: int) -> Array:
        self.sites[0, first : first + len(codes.terms)] = codes.terms[:, 0] * (1 + _ROUNDING)
        return codes.words

    def aim(self, block: int, codes: Codes, slot: int) -> tuple[Any, Any, Any]:
        return np.int32(0), np.float32(0), np.float32(0)

    def add(self, total: Vector, a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
        first = abs(reinterpret(a, np.int8) - reinterpret(b, np.int8))
        second = abs(reinterpret(c, np.int8) - reinterpret(d, np.int8))
        if self.norm.sums():
            gaps, zeros = reinterpret(first + second, np.int32), splat(np.int32(0), total)
            return add_products(total, gaps, splat(_ONES, total), zeros, zeros)
        return reinterpret(maximum(maximum(first, second), reinterpret(total, np.int8)), np.int32)

    def keys(self, total: Vector, site: int, factor: float, doubt: float) -> Vector:
        if not self.norm.sums():
            total = maximum(
                maximum(total & 255, total >> 8 & 255), maximum(total >> 16 & 255, total >> 24)
            )
        return convert(total, np.float32) - load(self.sites, site, total)

    def limit(self, block: int, codes: Codes, slot: int, reach: float) -> Any:
        reach = reach * self.origins.units[block] + load(codes.terms, 4 * slot, 0.0)
        return np.float32(
            minimum(reach * (1 + _ROUNDING) - load(codes.terms, 4 * slot + 1, 0.0), math.inf)
        )
