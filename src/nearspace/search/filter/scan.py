"""Which queries visit which blocks, and the scan that measures the sites whose codes pass.

Blocks are passed three times: for each query's own, for those nearest to it, and for the rest. Near
sites thus shorten the radius early, while all the queries that want a block still meet it together.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    load,
    lowest_bit,
    minimum,
    popcount,
    splat,
    store,
    tile_zeros,
    where,
)
from nearspace.points import Points
from nearspace.search.context import SearchContext
from nearspace.search.filter.blocks import Blocks, Tile, new_tile
from nearspace.search.geometry import BoxedCells, prefetch_row, row_bytes
from nearspace.search.geometry.axes import NANOSECONDS_PER_CODE
from nearspace.search.geometry.cells import FAN, NEAREST, Boxes, Cuts
from nearspace.search.geometry.frame import Placed

TURNS = 3
_CORE = -0.4  # this part of a box says best how near its sites are
_NEARBY_LEVELS = 2  # the nearest blocks are sought this far up from the query's own
_LEAD = 16
_ALL = (1 << FAN) - 1


@record
class BlockSchedule(NamedTuple):
    cuts: Cuts
    boxes: Boxes
    levels: Array
    placed: Placed
    homes: Array
    nearest: Array  # for each query and lane, the node whose block in that lane is nearest
    limits: Array  # the highest key of a box that each query can reach
    visitors: Array  # level, lane: a count, then the queries that can reach that box

    def nodes(self) -> int:
        """How many there are on the lowest level."""
        return int(self.levels[1]) if len(self.levels) > 1 else 1

    def begin(self) -> int:
        """Returns how many times it tested a query on a node, as `spread` does."""
        points, everyone = self.placed.values, self.visitors[len(self.levels), 0]
        self.cuts.route(points, self.homes)
        everyone[0], nearby = len(points), 1 << 3 * _NEARBY_LEVELS
        for query in range(len(points)):
            least, nodes = splat(np.float32(math.inf), FAN), splat(np.int32(-1), FAN)
            first = self.homes[query] >> 3 & -nearby
            for node in range(first, min(first + nearby, self.nodes())):
                keys = self.boxes.keys(node, points, query, _CORE)
                least, nodes = minimum(keys, least), where(keys < least, node, nodes)
            store(self.nearest, query * FAN, nodes)
            everyone[query + 1] = query
        return len(points) * min(nearby, self.nodes())

    def narrow(self, query: int, length: float) -> None:
        self.limits[query] = self.boxes.above(self.placed.outer(query, length))

    def due(self, turn: int, level: int, node: int, query: int) -> int:
        """The lanes of a node that may hold a block for this turn."""
        home = at(self.homes, query) >> 3 * level
        own: int = (home >> 3 == node) << (home & 7)
        if turn == 0 or (turn == 1 and level > _NEARBY_LEVELS):
            return own
        if level:
            return _ALL
        near = bits(load(self.nearest, query * FAN, FAN) == node)
        return (near if turn == 1 else _ALL ^ near) & ~own

    def spread(self, turn: int, level: int, node: int) -> int:
        """Pass a node's visitors on to its boxes."""
        coming, going, tested = self.visitors[level + 1, node & 7], self.visitors[level], 0
        for lane in range(FAN):
            going[lane, 0] = 0
        for number in range(coming[0]):
            query = at(coming, number + 1)
            lanes = self.due(turn, level, node, query)
            if lanes:
                keys = self.boxes.keys(
                    self.levels[level] + node, self.placed.values, query, NEAREST
                )
                lanes, tested = lanes & bits(keys <= at(self.limits, query)), tested + 1
                for lane in range(FAN):
                    place = lane * going.shape[1]
                    count = at(going, place)
                    store(going, place + count + 1, query)
                    store(going, place, count + (lanes >> lane & 1))
        return tested

    def advance(self, turn: int, node: int) -> tuple[int, int]:
        """The first node from here on that has visitors, and the tests that it took to find it."""
        tested = 0
        while node < self.nodes():
            level = min(lowest_bit(node | 1 << 60) // 3, len(self.levels) - 1)
            while level >= 0 and self.visitors[level + 1, node >> 3 * level & 7, 0]:
                tested += self.spread(turn, level, node >> 3 * level)
                level -= 1
            if level < 0:
                break
            node += 1 << 3 * level
        return node, tested


def new_schedule(cells: BoxedCells, placed: Placed) -> BlockSchedule:
    count = len(placed.values)
    homes, nearest = np.empty(count, np.int64), np.empty((count, FAN), np.int32)
    visitors = np.empty((len(cells.levels) + 1, FAN, count + 1), np.int64)
    limits = np.empty(count, np.float32)
    return BlockSchedule(
        cells.cuts, cells.boxes, cells.levels, placed, homes, nearest, limits, visitors
    )


@record
class BlockScan(NamedTuple):
    blocks: Blocks
    placed: Placed
    context: SearchContext
    tile: Tile
    survivors: Array
    rows: Array  # the bytes that the distance kernel will read for each site, where that is known
    lead: Array  # one number: by how many the sites that were kept have lately outnumbered the rest
    highest: Array  # no id in a block is higher. It is empty unless only later ids are wanted

    def limit(self, block: int, slot: int, query: int) -> Any:
        radius = self.placed.outer(query, self.context.base_radius(query))
        return self.blocks.coder.limit(block, self.tile.codes, self.tile.rows[slot], radius)

    def meet(self, block: int, queries: Array, schedule: Any) -> None:
        """For up to four queries. The schedule is told of each shorter radius."""
        tile, wanted = self.tile, len(self.highest) == 0
        for slot in range(0 if wanted else len(queries)):
            wanted |= self.highest[block] > self.context.allowed.floor(queries[slot])
        if not wanted:
            return
        self.blocks.hold(block, self.placed.values, queries, tile)
        store(tile.limits, 0, splat(np.float32(math.nan), 4))
        for slot in range(len(queries)):
            tile.limits[slot] = self.limit(block, slot, queries[slot])
        stripes = self.blocks.fill(block, tile)
        for slot in range(len(queries) if stripes else 0):
            if self.measure(block, stripes, slot, queries[slot]):
                schedule.narrow(queries[slot], self.context.base_radius(queries[slot]))

    def passing(self, stripes: int, slot: int, limits: Vector, query: int, first: int) -> int:
        keys, count = self.tile.keys, 0
        while stripes:
            place, stripes = lowest_bit(stripes) * len(limits), stripes & (stripes - 1)
            found = bits(load(keys, slot * keys.shape[1] + place, limits) <= limits)
            while found:
                survivor, found = place + lowest_bit(found), found & (found - 1)
                store(self.survivors, count, survivor)
                count += int(self.context.passes(query, first + survivor))
        return count

    def least(self, stripes: int, slot: int) -> Vector:
        keys, least = self.tile.keys, splat(np.float32(math.inf), tile_zeros())
        while stripes:
            place, stripes = lowest_bit(stripes) * len(least), stripes & (stripes - 1)
            least = minimum(load(keys, slot * keys.shape[1] + place, least), least)
        return least

    def measure(self, block: int, stripes: int, slot: int, query: int) -> int:
        """If many sites pass, each lane's best go first, and shorten the radius for the others."""
        keys, context, limit = self.tile.keys, self.context, self.tile.limits[slot]
        least, first = self.least(stripes, slot), block * self.blocks.size
        hopeful = popcount(bits(least <= limit))
        rounds = min(hopeful, 1) + int(context.collector.shrinks() and hopeful == len(least))
        for round_ in range(rounds, 0, -1):
            prepared = context.kernel.prepare(query)
            limits = least if round_ == 2 else splat(limit, least)
            count = self.passing(stripes, slot, limits, query, first)
            for number in range(count):
                place = at(self.survivors, number)
                prefetch_row(self.rows, first + at(self.survivors, min(number + 1, count - 1)))
                if keys[slot, place] <= limit:
                    keys[slot, place] = math.nan
                    if self.visit(query, prepared, first + place):
                        limit = self.limit(block, slot, query)
        return rounds

    def visit(self, query: int, prepared: Any, site: int) -> bool:
        """Measure a site and offer it. Returns False if the radius has surely not changed.

        With a cutoff, a rough look comes first, which is wasted where most sites are kept.
        """
        context, worst = self.context, self.context.collector.worst_distance(query)
        distance = context.measure(query, prepared, site, worst if self.lead[0] < 0 else math.inf)
        self.lead[0] = max(min(self.lead[0] + (1 if distance <= worst else -1), _LEAD), -_LEAD)
        context.offer(query, site, distance)
        return bool(context.collector.pruning_radius(query) != worst)


def new_scan(blocks: Blocks, placed: Placed, context: SearchContext, sites: Points) -> BlockScan:
    tile, survivors = new_tile(blocks, len(placed.values)), np.empty(blocks.size, np.int64)
    highest = np.zeros(0, np.uint32)
    if context.allowed.later_only:
        highest = context.id_map.highest(blocks.size)
    rows, lead = row_bytes(sites), np.zeros(1, int)
    return BlockScan(blocks, placed, context, tile, survivors, rows, lead, highest)


def meeting_cost(blocks: Blocks) -> float:
    """The modelled nanoseconds for one query to meet one block."""
    width = 4 * blocks.words.shape[1]
    return float(90 + 0.7 * width + blocks.size * (0.3 + width * NANOSECONDS_PER_CODE))


@kernel
def scan_blocks(scan: BlockScan, schedule: BlockSchedule) -> tuple[int, int]:
    """Returns how many times a query met a block, and how many times a node of boxes."""
    meetings, tests = 0, schedule.begin()
    for query in range(len(schedule.homes)):
        schedule.narrow(query, scan.context.base_radius(query))
    for turn in range(TURNS):
        node = -1
        while True:
            node, tested = schedule.advance(turn, node + 1)
            tests += tested
            if node >= schedule.nodes():
                break
            for lane in range(FAN):
                visitors = schedule.visitors[0, lane]
                for first in range(1, visitors[0] + 1, 4):
                    group = visitors[first : min(first + 4, visitors[0] + 1)]
                    scan.meet(node * FAN + lane, group, schedule)
                meetings += visitors[0]
    return meetings, tests
