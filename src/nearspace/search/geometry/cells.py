"""A balanced k-d split into full cells, and the bounding boxes around them.

The split needs no pointers: node i has children 2i and 2i + 1. Boxes are held eight to a node. A
key is a float32 that rises with a distance.
"""

import functools
import math
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record, run_chunks, scramble, unrolled
from nearspace._jit.vectors import (
    Vector,
    at,
    convert,
    load,
    lowest_bit,
    maximum,
    minimum,
    popcount,
    reinterpret,
    splat,
    store,
)
from nearspace.stored import stored

_CACHED_NUMBERS = 1 << 18  # a thread splits so many all the way down
_RUN, _IN_STEP = 62, 64


@stored("search.geometry.partition.Cuts")
@record
class Cuts(NamedTuple):
    """Both arrays have a power of two as their length, and so has the row of cells below them."""

    axes: Array
    values: Array  # infinity where a node has no right half

    def child(self, node: int, points: Array, point: int) -> int:
        value = at(points, point * points.shape[1] + at(self.axes, node))
        return 2 * node + int(value >= at(self.values, node))

    def route(self, points: Array, cells: Array) -> None:
        """Find each point's cell. Several descend in step, so that their loads overlap."""
        size = len(self.axes)
        for first in range(0, len(points), _IN_STEP):
            last = min(first + _IN_STEP, len(points))
            for point in range(first, last):
                store(cells, point, 1)
            for _ in range(lowest_bit(size)):
                for point in range(first, last):
                    store(cells, point, self.child(at(cells, point), points, point))
            for point in range(first, last):
                store(cells, point, at(cells, point) - size)


def cells_of(cuts: Cuts, points: Array) -> Array:
    cells = np.empty(len(points), np.int64)
    _route(cuts, points, cells)
    return cells


@kernel
def _route(cuts: Cuts, points: Array, cells: Array) -> None:
    cuts.route(points, cells)


def partition(rows: Array, width: int, cell: int, threads: int) -> Cuts:
    """Reorder `rows`, whose length is a multiple of 4, by their first `width` columns."""
    height = ((len(rows) - 1) // cell).bit_length()
    cuts = Cuts(np.zeros(1 << height, np.int32), np.full(1 << height, math.inf))
    table, level = _Table(rows, unrolled(rows.shape[1] // 4), width), 0
    cached = min(max(rows.size // (4 * threads), _CACHED_NUMBERS // 8), _CACHED_NUMBERS)
    while level < height:
        span = cell << (height - level)
        levels = 1 if span * rows.shape[1] > cached else height - level
        work = functools.partial(_split_nodes, table, cuts, level, levels, span)
        run_chunks(work, -(-len(rows) // span), threads)
        level += levels
    return cuts


@record
class _Table(NamedTuple):
    rows: Array
    quads: Sized  # a row is this many vectors of four
    width: int

    def at(self, position: int, axis: int) -> float:
        value: float = at(self.rows, position * 4 * len(self.quads) + axis)
        return value

    def swap(self, one: int, other: int) -> None:
        stride = 4 * len(self.quads)
        for column in range(0, stride, 4):
            moving = load(self.rows, one * stride + column, 4)
            store(self.rows, one * stride + column, load(self.rows, other * stride + column, 4))
            store(self.rows, other * stride + column, moving)

    def below(self, start: int, count: int, step: int, axis: int, pivot: float) -> int:
        """A bit for each of these rows, with the last one lowest."""
        flags = 0
        for number in range(count):
            flags = 2 * flags + int(self.at(start + step * number, axis) < pivot)
        return flags

    def sift(self, start: int, stop: int, axis: int, pivot: float) -> int:
        """Move the rows below the pivot to the front, and return where they end.

        Runs are read from both ends, and only their misplaced rows change places.
        """
        high = low = 0  # the misplaced rows just before `start`, and from `stop` on
        while start < stop:
            if not high:
                count = min(_RUN, (stop - start + 1) // 2 if not low else stop - start)
                high = self.below(start, count, 1, axis, pivot) ^ ((1 << count) - 1)
                start += count
            if not low:
                count = min(_RUN, stop - start)
                low = self.below(stop - 1, count, -1, axis, pivot)
                stop -= count
            for _ in range(min(popcount(high), popcount(low))):
                self.swap(start - 1 - lowest_bit(high), stop + lowest_bit(low))
                high, low = high & (high - 1), low & (low - 1)
        end = start
        while high:
            end -= 1
            self.swap(start - 1 - lowest_bit(high), end)
            high &= high - 1
        while low:
            self.swap(stop + lowest_bit(low), end)
            end, low = end + 1, low & (low - 1)
        return end

    def widest(self, start: int, stop: int) -> tuple[int, float, float]:
        """The axis of most variance in a sample, with its mean and its deviation."""
        size, stride = stop - start, 4 * len(self.quads)
        step = (size // min(24 + size // 32, 256)) | 1
        share, best = 1 / ((size - 1) // step + 1), (0, 0.0, -1.0)
        for column in range(0, self.width, 4):
            origin = load(self.rows, start * stride + column, 4)
            sums = squares = splat(0.0, 4)
            for position in range(start, stop, step):
                offset = load(self.rows, position * stride + column, 4) - origin
                sums, squares = sums + offset, squares + offset * offset
            means = sums * share
            variances = squares * share - means * means
            for lane in range(min(4, self.width - column)):
                if variances[lane] > best[2]:
                    best = column + lane, origin[lane] + means[lane], variances[lane]
        return best[0], best[1], math.sqrt(abs(best[2]))

    def select(self, start: int, middle: int, stop: int) -> tuple[int, float]:
        """Bring the rows that are least on some axis before `middle`. Returns the axis and cut."""
        axis, mean, deviation = self.widest(start, stop)
        low, high, guesses = mean - 1.8 * deviation, mean + 1.8 * deviation, 6
        while True:
            guesses -= 1
            if guesses >= 0 and low < high:  # interpolate, and aim a little past the nearer end
                pivot = low + (high - low) * (0.04 + 0.92 * (middle - start) / (stop - start))
            else:
                pivot = self.at(start + scramble(stop - guesses) % (stop - start), axis)
            end = self.sift(start, stop, axis, pivot)
            if end == start and guesses < 0:  # the pivot is the least value: step over its ties
                end = min(self.sift(start, stop, axis, np.nextafter(pivot, math.inf)), middle)
            if end == middle:
                return axis, pivot
            if end < middle:
                start, low = end, pivot
            else:
                stop, high = end, pivot


@kernel
def _split_nodes(
    table: _Table, cuts: Cuts, level: int, levels: int, span: int, first: int, last: int
) -> None:
    for root in range(first, last):
        for depth in range(levels):
            size = span >> depth
            for node in range(root << depth, (root + 1) << depth):
                middle, stop = node * size + size // 2, min((node + 1) * size, len(table.rows))
                if middle < stop:
                    slot = (1 << (level + depth)) + node
                    cuts.axes[slot], cuts.values[slot] = table.select(node * size, middle, stop)


FAN = 8
NEAREST, FARTHEST = -1.0, 1.0
_SUM_ERROR = 1e-12  # 32 float64 terms, each rounded a few times by 1.1e-16, lose under 2e-14


@inline
def wrapped(gap: Vector, periods: Array | None, axis: int, unit: float) -> Vector:
    if periods is None:
        return gap
    return minimum(abs(at(periods, axis) * unit - gap), gap)


@inline
def _key(total: Vector) -> Vector:
    """The leading bits, which keep the order over all of float64's range. NaN comes last."""
    return reinterpret(convert(reinterpret(total, np.int64) >> 33, np.int32), np.float32)


@record
class Boxes(NamedTuple):
    """Box b is lane b % 8 of node b // 8."""

    nodes: Array  # node, axis, center or half-width, lane; NaN where a lane is unused
    axes: Sized
    norm: Any
    periods: Array | None

    def keys(self, node: int, points: Array, query: int, side: float) -> Vector:
        """From a query to the NEAREST or FARTHEST point of each of the node's boxes."""
        return _key(self.totals(node, points, query, side))

    def totals(self, node: int, points: Array, query: int, side: float) -> Vector:
        """The norm's sums, of which the keys are the leading bits."""
        width, total = len(self.axes), splat(0.0, FAN)
        for axis in range(width):
            offset = (node * width + axis) * 2 * FAN
            gap = abs(load(self.nodes, offset, FAN) - at(points, query * width + axis))
            gap = wrapped(gap, self.periods, axis, 1.0) + load(self.nodes, offset + FAN, FAN) * side
            total = self.norm.add(total, maximum(splat(0.0, FAN), gap), 1.0)
        return total

    def place(self, box: int, axis: int) -> int:
        return ((box >> 3) * len(self.axes) + axis) * 2 * FAN + (box & 7)

    def center(self, box: int, axis: int) -> float:
        center: float = at(self.nodes, self.place(box, axis))
        return center

    def half(self, box: int, axis: int) -> float:
        half: float = at(self.nodes, self.place(box, axis) + FAN)
        return half

    def above(self, length: Vector) -> Any:
        """No key of anything within this length is higher."""
        return _key(self.total_above(length))

    def total_above(self, length: Vector) -> Any:
        return self.norm.add(0.0, length, 1.0) * (1 + _SUM_ERROR) + 1e-300

    def below(self, length: float) -> Any:
        """Every lower key belongs to something within this length."""
        total = self.norm.add(0.0, max(length, 0.0), 1.0)
        return _key(max(min(total, 1e300) * (1 - _SUM_ERROR) - 1e-300, 0.0))


def nested_boxes(rows: Array, width: int, cell: int, threads: int) -> tuple[Array, Array]:
    """Nodes for the boxes of the cells, then for the boxes of those nodes, and so on to one.

    Also returns where each of these levels begins.
    """
    counts = [-(-len(rows) // cell)]
    while len(counts) == 1 or counts[-1] > 1:
        counts.append(-(-counts[-1] // FAN))
    levels = np.cumsum([0, *counts[1:]])
    nodes = np.full((levels[-1], width, 2, FAN), math.nan)

    def work(start: int, stop: int) -> None:
        _enclose_cells(rows, cell, nodes, start, stop)

    run_chunks(work, counts[0], threads, smallest=32768 // cell)
    _enclose_nodes(nodes, levels)
    return nodes, levels[:-1]


@inline
def _set_box(nodes: Array, box: int, axis: int, low: float, high: float) -> None:
    nodes[box >> 3, axis, 0, box & 7] = center = 0.5 * (low + high)
    # The subtraction is rounded once, so the half-width is rounded outward.
    nodes[box >> 3, axis, 1, box & 7] = maximum(high - center, center - low) * (1 + 1e-14)


@kernel
def _enclose_cells(rows: Array, cell: int, nodes: Array, start: int, stop: int) -> None:
    width, stride = nodes.shape[1], rows.shape[1]
    for box in range(start, stop):
        for column in range(0, width, 4):
            low = high = load(rows, box * cell * stride + column, 4)
            for site in range(box * cell, min((box + 1) * cell, len(rows))):
                values = load(rows, site * stride + column, 4)
                low, high = minimum(values, low), maximum(values, high)
            for lane in range(min(4, width - column)):
                _set_box(nodes, box, column + lane, low[lane], high[lane])


@kernel
def _enclose_nodes(nodes: Array, levels: Array) -> None:
    for level in range(len(levels) - 2):
        for node in range(levels[level], levels[level + 1]):
            for axis in range(nodes.shape[1]):
                low, high = math.inf, -math.inf
                for lane in range(FAN):
                    center, half = nodes[node, axis, 0, lane], nodes[node, axis, 1, lane]
                    half += 3e-16 * (half + abs(center))  # each sum below is off by 1.1e-16 of this
                    low, high = minimum(center - half, low), maximum(center + half, high)
                _set_box(nodes, FAN * levels[level + 1] + node - levels[level], axis, low, high)
