"""A query packet: sixteen nearby queries walk the tree together, one in each vector lane.

Every lane keeps a list of its nearest sites by a float32 key. Afterwards the first few of each
list are measured. If that proves all other sites too far, the query is settled. Otherwise it is
searched again by itself.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, kernel, record
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    convert,
    load,
    lowest_bit,
    max_lane,
    maximum,
    min_lane,
    minimum,
    reinterpret,
    splat,
    store,
)
from nearspace.search.ids import IdMap
from nearspace.search.kdtree.walk import LEAF, SETTLED, LeafSearch, Leaves, climb

LANES = 16
_SPARE = 3  # places in a list beyond those that are wanted, for near ties
_PLACES = 1024  # the low bits of a key give its site's place in the leaves that were entered
_MOST_TESTED = 128
_ROW = LEAF + 8
_ALL_LANES, _LEAF_LANES = (0,) * LANES, (0,) * LEAF
_EMPTY = np.int32(0x7F800000)  # infinity
_FARTHEST = 1e30
_ROUNDING = 1e-6  # 16 float32 roundings of 6e-8 each; a key of at most 4 axes takes fewer
_STRETCH, _MARGIN = 1.002, 200.0  # a lane looks this far past its k-th site, for the proof's sake
_UNIT, _RADIUS, _ERROR = range(3)
_ENTERED, _TESTED = range(2)


@record
class Packet(NamedTuple):
    """Keys measure from the queries' center, in about the code unit of their own leaf."""

    leaves: Leaves
    id_map: IdMap
    wanted: int
    center: Array
    exact: Array  # the lanes of one axis
    queries: Array  # axis, lane
    limits: Array  # no site with a higher key gets into a lane's list
    lists: Array  # rank, lane
    sites: Array  # axis, site: the leaf that is being entered, then infinity for no site
    entered: Array
    lengths: Array  # the UNIT; the queries' RADIUS; the ERROR of any site that was given a key
    counts: Array  # the leaves ENTERED and TESTED

    def key(self, length: float) -> float:
        key: float = self.leaves.boxes.norm.add(0.0, length, 1.0)
        return key

    def gather(self, search: LeafSearch, first: int, count: int, unit: float) -> None:
        """Take these queries on. The last one fills the lanes that are left."""
        boxes, totals = self.leaves.boxes, splat(0.0, LANES)
        for axis in range(len(boxes.axes)):
            for lane in range(LANES):
                self.exact[lane] = search.placed.values[first + min(lane, count - 1), axis]
            values = load(self.exact, 0, LANES)
            self.center[0, axis] = middle = 0.5 * (min_lane(values) + max_lane(values))
            store(self.queries, axis * LANES, convert((values - middle) * unit, np.float32))
            totals = boxes.norm.add(totals, abs(values - middle) * unit, 1.0)
        for lane in range(LANES):
            query = first + min(lane, count - 1)
            radius = search.placed.outer(query, search.context.base_radius(query)) * unit
            self.limits[lane] = minimum(self.key(radius * _STRETCH + _MARGIN), _FARTHEST)
        for rank in range(len(self.lists)):
            store(self.lists, rank * LANES, splat(_EMPTY, LANES))
        self.lengths[_UNIT], self.lengths[_ERROR] = unit, 0.0
        self.lengths[_RADIUS] = boxes.norm.root(max_lane(totals))
        self.counts[_ENTERED] = self.counts[_TESTED] = 0

    def radius(self) -> float:
        """The pruning radius of all the lanes: from the center, in the frame."""
        longest = self.leaves.boxes.norm.root(float(max_lane(load(self.limits, 0, LANES))))
        radius: float = (self.lengths[_RADIUS] + longest) * (1 + _ROUNDING) / self.lengths[_UNIT]
        return radius

    def offset(self, leaf: int, axis: int) -> float:
        offset = self.leaves.boxes.center(leaf, axis) - at(self.center, axis)
        return offset * at(self.lengths, _UNIT)  # type: ignore[no-any-return]

    def reaching(self, leaf: int) -> int:
        """The lanes whose limit may reach the leaf's box."""
        boxes, totals = self.leaves.boxes, splat(np.float32(0), LANES)
        for axis in range(len(boxes.axes)):
            offset, half = self.offset(leaf, axis), boxes.half(leaf, axis) * self.lengths[_UNIT]
            gaps = abs(load(self.queries, axis * LANES, LANES) - offset)
            gaps = gaps - (half + _ROUNDING * (half + abs(offset)))
            totals = boxes.norm.add(totals, maximum(gaps, 0.0), 1.0)
        return bits(totals > load(self.limits, 0, LANES)) ^ ((1 << LANES) - 1)

    def unpack(self, leaf: int) -> None:
        leaves, width = self.leaves, len(self.leaves.boxes.axes)
        step = self.lengths[_UNIT] / leaves.units[leaf]
        error = step * (leaves.error + _ROUNDING * width * 2**15)
        for axis in range(width):
            codes = convert(load(leaves.codes, (leaf * width + axis) * LEAF, LEAF), np.float32)
            store(self.sites, axis * _ROW, codes * step + self.offset(leaf, axis))
            error += _ROUNDING * abs(self.offset(leaf, axis))
        self.lengths[_ERROR] = maximum(self.lengths[_ERROR], error)

    def keys(self, lane: int, lanes: Any, site: int, sites: Any) -> Vector:
        """From all the lanes to one site, or from one lane to all the sites."""
        boxes = self.leaves.boxes
        totals = splat(np.float32(0), lanes) + splat(np.float32(0), sites)
        for axis in range(len(boxes.axes)):
            ours = load(self.queries, axis * LANES + lane, lanes)
            gaps = abs(ours - load(self.sites, axis * _ROW + site, sites))
            totals = boxes.norm.add(totals, gaps, 1.0)
        return totals

    def hopeful(self, leaf: int, lanes: int) -> int:
        """The leaf's sites that are within the limit of one of these lanes."""
        sites, size = 0, self.id_map.sites() - leaf * LEAF
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            sites |= bits(self.keys(lane, 0.0, 0, _LEAF_LANES) <= at(self.limits, lane))
        if size < LEAF:
            return sites & ((1 << size) - 1)
        return sites & self.id_map.singles(leaf * LEAF)

    def next_keys(self, sites: int, first: int) -> tuple[Vector, int]:
        """The numbered keys of the first of these sites, if there is one, and the others."""
        site = lowest_bit(sites | 1 << LEAF)
        keys = reinterpret(self.keys(0, _ALL_LANES, site, 0.0), np.int32)
        return keys & (2**31 - _PLACES) | (first + site), sites & (sites - 1)

    def admit(self, sites: int, first: int) -> None:
        """Let these sites sink into the lists, four in each pass."""
        while sites:
            a, sites = self.next_keys(sites, first)
            b, sites = self.next_keys(sites, first)
            c, sites = self.next_keys(sites, first)
            d, sites = self.next_keys(sites, first)
            for place in range(0, self.lists.size, LANES):
                held = load(self.lists, place, LANES)
                held, a = minimum(held, a), maximum(held, a)
                held, b = minimum(held, b), maximum(held, b)
                held, c = minimum(held, c), maximum(held, c)
                held, d = minimum(held, d), maximum(held, d)
                store(self.lists, place, held)
        last = reinterpret(load(self.lists, (self.wanted - 1) * LANES, LANES), np.float32)
        limits = last * self.key(_STRETCH) + self.key(_MARGIN)
        store(self.limits, 0, minimum(limits, load(self.limits, 0, LANES)))

    def enter(self, _: int, leaf: int, radius: float) -> float:
        self.counts[_TESTED] += 1
        entered = self.counts[_ENTERED]
        full = entered == len(self.entered) or self.counts[_TESTED] > _MOST_TESTED
        if full or self.lengths[_RADIUS] > _FARTHEST:
            self.lengths[_ERROR] = math.inf  # give up
            return 0.0
        lanes = self.reaching(leaf)
        if not lanes:
            return radius
        self.unpack(leaf)
        sites = self.hopeful(leaf, lanes)
        if not sites:
            return radius
        self.entered[entered], self.counts[_ENTERED] = leaf, entered + 1
        self.admit(sites, entered * LEAF)
        return self.radius()

    def bound(self, search: LeafSearch, query: int) -> float:
        """No site that the query can still take has a higher key."""
        radius = search.placed.outer(query, search.context.base_radius(query)) * self.lengths[_UNIT]
        # A site's place overwrites the low bits of its key, each step of which is 1.2e-7 of it.
        return self.key((radius + self.lengths[_ERROR]) * (1 + _PLACES * 2e-7))

    def settles(self, search: LeafSearch, query: int, lane: int) -> bool:
        """Offer a lane's list. If the lane may have missed a site, take it all back."""
        context = search.context
        prepared, radius = context.kernel.prepare(query), context.collector.worst_distance(query)
        for rank in range(len(self.lists)):
            numbered = at(self.lists, rank * LANES + lane)
            key: Any = minimum(reinterpret(numbered, np.float32), self.limits[lane])
            exhausted = key == self.limits[lane]
            if (exhausted or rank >= self.wanted) and key > self.bound(search, query):
                return True
            if exhausted:
                break
            place = int(numbered) & (_PLACES - 1)
            context.visit(query, prepared, at(self.entered, place // LEAF) * LEAF + place % LEAF)
        context.collector.restart(query, radius)
        return False


def new_packet(leaves: Leaves, id_map: IdMap, wanted: int) -> Packet:
    width = len(leaves.boxes.axes)
    queries, sites = aligned((width + 1, LANES), np.float32), aligned((width, _ROW), np.float32)
    sites.fill(math.inf)
    lists = aligned((wanted + _SPARE, LANES), np.int32)
    origin = np.empty((1, width)), np.empty(LANES)
    state = np.empty(_PLACES // LEAF, np.int64), np.empty(3), np.empty(2, np.int64)
    return Packet(leaves, id_map, wanted, *origin, queries[1:], queries[0], lists, sites, *state)


@kernel
def walk_packets(
    packet: Packet, search: LeafSearch, levels: Array, homes: Array, pending: Array
) -> None:
    """For queries that have found nothing yet. The homes of those it answers become SETTLED."""
    leaves, first, credit = search.leaves, 0, 8 * LANES
    while first < len(homes) and credit > 0:  # ties can defeat most lanes
        home, count, unit = homes[first], 1, leaves.units[homes[first]]
        while count < min(LANES, len(homes) - first) and homes[first + count] >> 1 == home >> 1:
            unit, count = min(leaves.units[homes[first + count]], unit), count + 1
        if count >= LANES // 2:
            packet.gather(search, first, count, unit)
            climb(packet, levels, pending, packet.center, 0, home, packet.radius())
            for query in range(first, first + count):
                settled = packet.settles(search, query, query - first)
                homes[query] = SETTLED if settled else homes[query]
                credit += 3 * settled - 2
        first += count
