"""Bounding boxes, eight to a node. A key is a float32 that rises with a distance."""

import math
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record, run_chunks
from nearspace._jit.vectors import Vector, convert, load, maximum, minimum, reinterpret, splat

FAN = 8
NEAREST, FARTHEST = -1.0, 1.0
_ROUNDING = 1e-12


@inline
def wrapped(gap: Vector, periods: Array | None, axis: int, unit: float) -> Vector:
    if periods is None:
        return gap
    return minimum(abs(load(periods, axis, 0.0) * unit - gap), gap)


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
            gap = abs(load(self.nodes, offset, FAN) - load(points, query * width + axis, 0.0))
            gap = wrapped(gap, self.periods, axis, 1.0) + load(self.nodes, offset + FAN, FAN) * side
            total = self.norm.add(total, maximum(splat(0.0, FAN), gap), 1.0)
        return total

    def place(self, box: int, axis: int) -> int:
        return ((box >> 3) * len(self.axes) + axis) * 2 * FAN + (box & 7)

    def center(self, box: int, axis: int) -> float:
        center: float = load(self.nodes, self.place(box, axis), 0.0)
        return center

    def half(self, box: int, axis: int) -> float:
        half: float = load(self.nodes, self.place(box, axis) + FAN, 0.0)
        return half

    def above(self, length: Vector) -> Any:
        """No key of anything within this length is higher."""
        return _key(self.total_above(length))

    def total_above(self, length: Vector) -> Any:
        return self.norm.add(0.0, length, 1.0) * (1 + _ROUNDING) + 1e-300

    def below(self, length: float) -> Any:
        """Every lower key belongs to something within this length."""
        total = self.norm.add(0.0, max(length, 0.0), 1.0)
        return _key(max(min(total, 1e300) * (1 - _ROUNDING) - 1e-300, 0.0))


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
                    half += 3e-16 * (half + abs(center))
                    low, high = minimum(center - half, low), maximum(center + half, high)
                _set_box(nodes, FAN * levels[level + 1] + node - levels[level], axis, low, high)
