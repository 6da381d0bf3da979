"""A balanced k-d split into full cells. It needs no pointers: node i has children 2i and 2i + 1."""

import functools
import math
from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record, run_chunks, scramble, unrolled
from nearspace._jit.vectors import load, lowest_bit, popcount, splat, store
from nearspace.stored import stored

_CACHED_ROWS = 8192
_RUN, _IN_STEP = 62, 64


@stored("search.geometry.partition.Cuts")
@record
class Cuts(NamedTuple):
    """Both arrays have a power of two as their length, and so has the row of cells below them."""

    axes: Array
    values: Array  # infinity where a node has no right half

    def child(self, node: int, points: Array, point: int) -> int:
        value = load(points, point * points.shape[1] + load(self.axes, node, 0.0), 0.0)
        return 2 * node + int(value >= load(self.values, node, 0.0))

    def route(self, points: Array, cells: Array) -> None:
        """Find each point's cell. Several descend in step, so that their loads overlap."""
        size = len(self.axes)
        for first in range(0, len(points), _IN_STEP):
            last = min(first + _IN_STEP, len(points))
            for point in range(first, last):
                store(cells, point, 1)
            for _ in range(lowest_bit(size)):
                for point in range(first, last):
                    store(cells, point, self.child(load(cells, point, 0.0), points, point))
            for point in range(first, last):
                store(cells, point, load(cells, point, 0.0) - size)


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
    while level < height:
        span = cell << (height - level)
        levels = 1 if span > _CACHED_ROWS else height - level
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
        value: float = load(self.rows, position * 4 * len(self.quads) + axis, 0.0)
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
