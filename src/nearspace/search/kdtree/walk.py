"""Search from the query's own leaf upward, always into the nearest box that is left."""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import (
    Vector,
    bits,
    lane_numbers,
    load,
    lowest_bit,
    min_lane,
    reinterpret,
    store,
    where,
)
from nearspace.search.geometry.boxes import FAN, NEAREST
from nearspace.search.geometry.frame import Placed
from nearspace.search.geometry.partition import Cuts
from nearspace.search.kdtree.leaves import LEAF, Leaves
from nearspace.search.seeker import Seeker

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
    leaves: Leaves, placed: Placed, seeker: Seeker, query: int, leaf: int, reach: float
) -> float:
    """Offer the leaf's sites that may be within `reach`, and return the reach after that."""
    probe, keys = seeker.ruler.focus(query), leaves.keys(leaf, placed.values, query)
    waiting, order = bits(keys <= leaves.above(leaf, reach)), _numbered(keys)
    floor = seeker.allowed.floor(query)
    if floor >= 0 and (leaf + 1) * LEAF <= seeker.labels.sites():
        waiting &= seeker.labels.may_exceed(leaf * LEAF, floor)
    while True:
        if seeker.collector.shrinks():
            best = min_lane(order)
            if best > _as_limit(leaves.above(leaf, reach)):
                return reach
            lane: Any = np.int64(best & (LEAF - 1))
            order = where(order == best, _DONE, order)
        elif waiting:
            lane, waiting = lowest_bit(waiting), waiting & (waiting - 1)
        else:
            return reach
        if leaf * LEAF + lane < seeker.labels.sites():
            seeker.visit(query, probe, leaf * LEAF + lane)
            if seeker.collector.shrinks():
                reach = placed.outer(query, seeker.span(query))


@inline
def climb(
    guest: Any, levels: Array, pending: Array, points: Array, query: int, home: int, reach: float
) -> int:
    """Let the guest `enter` every leaf within reach of a point. Returns the steps taken.

    `pending` holds, for each level on the path, the keys of the boxes not yet entered.
    """
    boxes = guest.leaves.boxes
    limit, steps = _as_limit(boxes.above(reach)), 0
    level, highest, node, known, fresh = 0, 0, home >> 3, FAN, True
    while level < len(levels):
        if fresh:
            steps += 1
            keys = boxes.keys(load(levels, level, 0.0) + node, points, query, NEAREST)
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
            reach = guest.enter(query, child, reach)
            limit = _as_limit(boxes.above(reach))
    return steps


@record
class Walker(NamedTuple):
    leaves: Leaves
    placed: Placed
    seeker: Seeker

    def enter(self, query: int, leaf: int, reach: float) -> float:
        return search_leaf(self.leaves, self.placed, self.seeker, query, leaf, reach)


@kernel
def walk(
    walker: Walker, cuts: Cuts, levels: Array, homes: Array, routed: bool, pending: Array
) -> None:
    """If the queries are `routed` already, those whose home is SETTLED are left out."""
    points, boxes, seeker, steps = walker.placed.values, walker.leaves.boxes, walker.seeker, 0
    if not routed:
        cuts.route(points, homes)
    for query in range(len(homes)):
        if homes[query] != SETTLED:
            reach = walker.placed.outer(query, seeker.span(query))
            steps += climb(walker, levels, pending, points, query, homes[query], reach)
    seeker.tally.work[0] += steps * (22 + 3 * len(boxes.axes))
