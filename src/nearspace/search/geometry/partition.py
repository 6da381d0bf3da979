"""A balanced k-d split into full cells. It needs no pointers: node i has children 2i and 2i + 1."""

import functools
import math
from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record, run_chunks, scramble, unrolled
from nearspace._jit.vectors import load, splat, store

_CACHED_ROWS = 8192


@record
class Cuts(NamedTuple):
    """Both arrays have a power of two as their length, and so has the row of cells below them."""

    axes: Array
    values: Array  # infinity where a node has no right half

    def route(self, points: Array, cells: Array) -> None:
        """Find each point's cell. Many descend in step, so that their loads overlap."""
        size, width = len(self.axes), points.shape[1]
        for first in range(0, len(points), 64):
            last = min(first + 64, len(points))
            for point in range(first, last):
                cells[point] = 1
            while cells[first] < size:
                for point in range(first, last):
                    node = load(cells, point, 0.0)
                    value = load(points, point * width + load(self.axes, node, 0.0), 0.0)
                    store(cells, point, 2 * node + int(value >= load(self.values, node, 0.0)))
            for point in range(first, last):
                cells[point] -= size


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

    def sift(self, start: int, stop: int, axis: int, pivot: float) -> int:
        """Move the rows below the pivot to the front, with no branch, and return where they end."""
        stride, middle = 4 * len(self.quads), start
        for position in range(start, stop):
            below = self.at(position, axis) < pivot
            for column in range(0, stride, 4):
                ours, theirs = position * stride + column, middle * stride + column
                moving = load(self.rows, ours, 4)
                store(self.rows, ours, load(self.rows, theirs, 4))
                store(self.rows, theirs, moving)
            middle += int(below)
        return middle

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
