"""The leaves of the tree, and the two walks that reach them.

A leaf holds 32 sites, as 16-bit offsets from the center of their box. A search starts at the
query's own leaf and goes upward, always into the nearest box that is left. A count goes from the
root down, and takes whole any box that lies between two of the radii.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record, run_chunks
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    convert,
    lane_numbers,
    load,
    lowest_bit,
    min_lane,
    popcount,
    reinterpret,
    rounded,
    splat,
    store,
    where,
)
from nearspace.metrics.base import SLACK
from nearspace.search.context import SearchContext
from nearspace.search.geometry.cells import FAN, FARTHEST, NEAREST, Boxes, Cuts, wrapped
from nearspace.search.geometry.frame import Placed

LEAF = 32
_LARGEST_CODE = 32_000
# A float32 key has up to 32 terms, each rounded three times by 6e-8: 6e-6 in all. The lane number
# then overwrites its five low bits: 32 * 1.2e-7 more.
_KEY_ERROR = 2e-5


@inline
def _nearest_image(offset: float, periods: Array | None, axis: int) -> float:
    if periods is None:
        return offset
    period = at(periods, axis)
    return offset - math.copysign(period, offset) if abs(offset) > 0.5 * period else offset


@record
class Leaves(NamedTuple):
    boxes: Boxes
    codes: Array  # leaf, axis, site
    units: Array  # each leaf's codes per unit of length
    error: float  # the quantization error: how far a site can be from its code

    def keys(self, leaf: int, points: Array, query: int) -> Vector:
        """From a query to each site, in the leaf's own unit."""
        boxes, unit = self.boxes, at(self.units, leaf)
        width, total = len(boxes.axes), splat(np.float32(0), LEAF)
        for axis in range(width):
            offset = at(points, query * width + axis) - boxes.center(leaf, axis)
            offset = np.float32(_nearest_image(offset, boxes.periods, axis) * unit)
            codes = convert(load(self.codes, (leaf * width + axis) * LEAF, LEAF), np.float32)
            gap = wrapped(abs(codes - offset), boxes.periods, axis, unit)
            total = boxes.norm.add_roughly(total, gap)
        return convert(total, np.float32)

    def above(self, leaf: int, length: Vector) -> Any:
        total = self.boxes.norm.add(0.0, length * at(self.units, leaf) + self.error, 1.0)
        return convert(total * (1 + _KEY_ERROR), np.float32)

    def below(self, leaf: int, length: float) -> Any:
        codes = max(length * at(self.units, leaf) - self.error, 0.0)
        return np.float32(min(self.boxes.norm.add(0.0, codes, 1.0) * (1 - _KEY_ERROR), 1e37))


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
                offset = at(rows, (leaf * LEAF + lane) * stride + axis) - center
                store(codes, (leaf * width + axis) * LEAF + lane, np.int16(rounded(offset * unit)))


SETTLED = -1
_DONE = np.uint32(2**32 - 1)


@inline
def _numbered(keys: Vector) -> Vector:
    """Keys as integers in the same order, each with its lane in the low bits. NaN comes last."""
    lanes = reinterpret(lane_numbers(keys), np.uint32)
    return reinterpret(keys, np.uint32) & np.uint32(2**32 - len(keys)) | lanes


@inline
def _as_limit(key: float) -> int:
    """Comparable with numbered keys."""
    limit: int = reinterpret(key, np.uint32) | (LEAF - 1)
    return limit


@inline
def search_leaf(
    leaves: Leaves, placed: Placed, context: SearchContext, query: int, leaf: int, radius: float
) -> float:
    """Offer the leaf's sites that may be within `radius`, and return the radius after that."""
    prepared, keys = context.kernel.prepare(query), leaves.keys(leaf, placed.values, query)
    waiting, order = bits(keys <= leaves.above(leaf, radius)), _numbered(keys)
    floor = context.allowed.floor(query)
    if floor >= 0 and (leaf + 1) * LEAF <= context.id_map.sites():
        waiting &= context.id_map.may_exceed(leaf * LEAF, floor)
    while True:
        if context.collector.shrinks():
            best = min_lane(order)
            if best > _as_limit(leaves.above(leaf, radius)):
                return radius
            lane: Any = np.int64(best & (LEAF - 1))
            order = where(order == best, _DONE, order)
        elif waiting:
            lane, waiting = lowest_bit(waiting), waiting & (waiting - 1)
        else:
            return radius
        if leaf * LEAF + lane < context.id_map.sites():
            context.visit(query, prepared, leaf * LEAF + lane)
            if context.collector.shrinks():
                radius = placed.outer(query, context.base_radius(query))


@inline
def climb(
    visitor: Any, levels: Array, pending: Array, points: Array, query: int, home: int, radius: float
) -> int:
    """Let the visitor `enter` every leaf within `radius` of a point. Returns the steps taken.

    `pending` holds, for each level on the path, the keys of the boxes not yet entered.
    """
    boxes = visitor.leaves.boxes
    limit, steps = _as_limit(boxes.above(radius)), 0
    level, highest, node, known, fresh = 0, 0, home >> 3, FAN, True
    while level < len(levels):
        if fresh:
            steps += 1
            keys = boxes.keys(at(levels, level) + node, points, query, NEAREST)
            order = where(lane_numbers(FAN) == known, _DONE, _numbered(keys))
        else:
            order = load(pending, level * FAN, FAN)
        best = min_lane(order)
        if best > limit:
            level, node, known = level + 1, node >> 3, node & 7
            highest, fresh = max(highest, level), level > highest
            continue
        store(pending, level * FAN, where(order == best, _DONE, order))
        child, fresh = node * FAN + int(np.int64(best & 7)), level > 0
        if fresh:
            level, node, known = level - 1, child, FAN
        else:
            steps += 1
            radius = visitor.enter(query, child, radius)
            limit = _as_limit(boxes.above(radius))
    return steps


@record
class LeafSearch(NamedTuple):
    leaves: Leaves
    placed: Placed
    context: SearchContext

    def enter(self, query: int, leaf: int, radius: float) -> float:
        return search_leaf(self.leaves, self.placed, self.context, query, leaf, radius)


@kernel
def walk(
    search: LeafSearch, cuts: Cuts, levels: Array, homes: Array, routed: bool, pending: Array
) -> None:
    """If the queries are `routed` already, those whose home is SETTLED are left out."""
    points, boxes, context, steps = search.placed.values, search.leaves.boxes, search.context, 0
    if not routed:
        cuts.route(points, homes)
    for query in range(len(homes)):
        if homes[query] != SETTLED:
            radius = search.placed.outer(query, context.base_radius(query))
            steps += climb(search, levels, pending, points, query, homes[query], radius)
    context.statistics.work[0] += steps * (22 + 3 * len(boxes.axes))


@record
class Shells(NamedTuple):
    """One query's radii in the frame. A site is surely in below `inner`, and out above `outer`."""

    inner: Array
    outer: Array
    inner_keys: Array
    outer_keys: Array  # padded with NaN

    def first_reaching(self, key: float) -> int:
        first = 0
        for offset in range(0, len(self.inner), 8):
            first += popcount(bits(load(self.outer_keys, offset, 8) < key))
        return first


def new_shells(radii: int) -> Shells:
    keys = np.full((2, radii + 8), np.nan, np.float32)
    return Shells(np.empty(radii), np.empty(radii), keys[0], keys[1])


@inline
def _count_leaf(
    leaves: Leaves,
    placed: Placed,
    context: SearchContext,
    shells: Shells,
    query: int,
    leaf: int,
    shell: int,
) -> None:
    first, id_map = leaf * LEAF, context.id_map
    keys, size = leaves.keys(leaf, placed.values, query), min(LEAF, id_map.sites() - first)
    plain = id_map.singles(first) if size == LEAF else 0
    waiting, doubtful = (1 << size) - 1, 0
    while waiting and shell < len(shells.inner):
        reached = waiting & bits(keys <= leaves.above(leaf, at(shells.outer, shell)))
        sure = reached & plain & bits(keys < leaves.below(leaf, at(shells.inner, shell)))
        context.collector.take_many(query, shell, popcount(sure))
        waiting, doubtful, shell = waiting ^ reached, doubtful | reached ^ sure, shell + 1
    while doubtful:
        context.visit(query, context.kernel.prepare(query), first + lowest_bit(doubtful))
        doubtful &= doubtful - 1


@kernel
def count(
    leaves: Leaves,
    levels: Array,
    placed: Placed,
    context: SearchContext,
    shells: Shells,
    before: Array,
    stack: Array,
) -> None:
    """`before[leaf]` is the number of ids in all earlier leaves."""
    boxes, radii, last = leaves.boxes, context.collector.radii, len(before) - 1
    for query in range(len(radii)):
        for shell in range(radii.shape[1]):
            length = context.kernel.to_base(radii[query, shell])
            shells.inner[shell] = inner = placed.inner(query, length)
            shells.outer[shell] = outer = placed.outer(query, length * SLACK + 1e-307)
            shells.inner_keys[shell] = boxes.below(inner)
            shells.outer_keys[shell] = boxes.above(outer)
        radius = shells.outer_keys[radii.shape[1] - 1]
        stack[0, 0], stack[0, 1], depth = len(levels) - 1, 0, 1
        while depth:
            depth -= 1
            level, node = stack[depth, 0], stack[depth, 1]
            near = boxes.keys(levels[level] + node, placed.values, query, NEAREST)
            far = boxes.keys(levels[level] + node, placed.values, query, FARTHEST)
            waiting = bits(near <= radius)
            while waiting:
                lane, waiting = lowest_bit(waiting), waiting & (waiting - 1)
                child, shell = node * FAN + lane, shells.first_reaching(near[lane])
                if far[lane] < at(shells.inner_keys, shell):
                    start, stop = child << 3 * level, min((child + 1) << 3 * level, last)
                    context.collector.take_many(query, shell, before[stop] - before[start])
                elif level:
                    stack[depth, 0], stack[depth, 1] = level - 1, child
                    depth += 1
                else:
                    _count_leaf(leaves, placed, context, shells, query, child, shell)
