"""Leaves of 32 sites, as 16-bit offsets from the center of their box."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record, run_chunks
from nearspace._jit.vectors import Vector, convert, load, rounded, splat, store
from nearspace.search.geometry.boxes import Boxes, wrapped

LEAF = 32
_LARGEST_CODE = 32_000
_ROUNDING = 2e-5  # covers float32 sums of 32 terms, and low bits that are used to number lanes


@inline
def _nearest_image(offset: float, periods: Array | None, axis: int) -> float:
    if periods is None:
        return offset
    period = load(periods, axis, 0.0)
    return offset - math.copysign(period, offset) if abs(offset) > 0.5 * period else offset


@record
class Leaves(NamedTuple):
    boxes: Boxes
    codes: Array  # leaf, axis, site
    units: Array  # each leaf's codes per unit of length
    blur: float  # how far a site can be from its code

    def keys(self, leaf: int, points: Array, query: int) -> Vector:
        """From a query to each site, in the leaf's own unit."""
        boxes, unit = self.boxes, load(self.units, leaf, 0.0)
        width, total = len(boxes.axes), splat(np.float32(0), LEAF)
        for axis in range(width):
            offset = load(points, query * width + axis, 0.0) - boxes.center(leaf, axis)
            offset = np.float32(_nearest_image(offset, boxes.periods, axis) * unit)
            codes = convert(load(self.codes, (leaf * width + axis) * LEAF, LEAF), np.float32)
            gap = wrapped(abs(codes - offset), boxes.periods, axis, unit)
            total = boxes.norm.add_roughly(total, gap)
        return convert(total, np.float32)

    def above(self, leaf: int, length: Vector) -> Any:
        total = self.boxes.norm.add(0.0, length * load(self.units, leaf, 0.0) + self.blur, 1.0)
        return convert(total * (1 + _ROUNDING), np.float32)

    def below(self, leaf: int, length: float) -> Any:
        codes = max(length * load(self.units, leaf, 0.0) - self.blur, 0.0)
        return np.float32(min(self.boxes.norm.add(0.0, codes, 1.0) * (1 - _ROUNDING), 1e37))


def encode_leaves(rows: Array, nodes: Array, threads: int) -> tuple[Array, Array]:
    count = -(-len(rows) // LEAF)
    codes, units = np.zeros((count, nodes.shape[1], LEAF), np.int16), np.empty(count)

    def work(start: int, stop: int) -> None:
        _encode(rows, nodes, codes, units, start, stop)

    run_chunks(work, count, threads, smallest=1024)
    return codes, units


@kernel
def _encode(rows: Array, nodes: Array, codes: Array, units: Array, start: int, stop: int) -> None:
    width, stride = codes.shape[1], rows.shape[1]
    for leaf in range(start, stop):
        widest = 1e-140
        for axis in range(width):
            widest = max(widest, nodes[leaf >> 3, axis, 1, leaf & 7])
        units[leaf] = unit = _LARGEST_CODE / widest
        for axis in range(width):
            center = nodes[leaf >> 3, axis, 0, leaf & 7]
            for lane in range(min(LEAF, len(rows) - leaf * LEAF)):
                offset = load(rows, (leaf * LEAF + lane) * stride + axis, 0.0) - center
                store(codes, (leaf * width + axis) * LEAF + lane, np.int16(rounded(offset * unit)))
