"""The scan itself: four queries at a time through a block's codes, then measure what is left."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record
from nearspace._jit.vectors import (
    Vector,
    bits,
    load,
    lowest_bit,
    minimum,
    popcount,
    prefetch,
    splat,
    store,
    tile_zeros,
)
from nearspace.search.filter.itinerary import TURNS, Itinerary
from nearspace.search.filter.tile import Blocks, Tile
from nearspace.search.geometry.boxes import FAN
from nearspace.search.geometry.frame import Placed
from nearspace.search.seeker import Seeker


@record
class Sweep(NamedTuple):
    blocks: Blocks
    placed: Placed
    seeker: Seeker
    tile: Tile
    survivors: Array
    rows: Array  # the bytes that the ruler will read for each site, where that is known

    def limit(self, block: int, slot: int, query: int) -> Any:
        reach = self.placed.outer(query, self.seeker.span(query))
        return self.blocks.coder.limit(block, self.tile.codes, slot, reach)

    def meet(self, block: int, queries: Array, itinerary: Itinerary) -> None:
        """For up to four queries."""
        coder, tile = self.blocks.coder, self.tile
        for slot in range(len(queries)):
            coder.size_up(self.placed.values, queries[slot], block, tile.codes, slot)
        store(tile.limits, 0, splat(np.float32(math.nan), 4))
        for slot in range(len(queries)):
            coder.encode(self.placed.values, queries[slot], block, tile.codes, slot)
            tile.limits[slot] = self.limit(block, slot, queries[slot])
        stripes = self.blocks.fill(block, tile)
        for slot in range(len(queries) if stripes else 0):
            if self.measure(block, stripes, slot, queries[slot]):
                itinerary.narrow(queries[slot], self.seeker.span(queries[slot]))

    def passing(self, stripes: int, slot: int, limits: Vector) -> int:
        keys, count = self.tile.keys, 0
        while stripes:
            place, stripes = lowest_bit(stripes) * len(limits), stripes & (stripes - 1)
            found = bits(load(keys, slot * keys.shape[1] + place, limits) <= limits)
            while found:
                store(self.survivors, count, place + lowest_bit(found))
                found, count = found & (found - 1), count + 1
        return count

    def least(self, stripes: int, slot: int) -> Vector:
        keys, least = self.tile.keys, splat(np.float32(math.inf), tile_zeros())
        while stripes:
            place, stripes = lowest_bit(stripes) * len(least), stripes & (stripes - 1)
            least = minimum(load(keys, slot * keys.shape[1] + place, least), least)
        return least

    def expect(self, site: int) -> None:
        for line in range(0, min(self.rows.shape[1], 2048), 64):
            prefetch(self.rows, site * self.rows.shape[1] + line)

    def measure(self, block: int, stripes: int, slot: int, query: int) -> int:
        """If many sites pass, each lane's best go first, and shorten the reach for the others."""
        keys, seeker, limit = self.tile.keys, self.seeker, self.tile.limits[slot]
        least, first = self.least(stripes, slot), block * self.blocks.size
        hopeful = popcount(bits(least <= limit))
        rounds = min(hopeful, 1) + int(seeker.collector.shrinks() and hopeful == len(least))
        for round_ in range(rounds, 0, -1):
            probe = seeker.ruler.focus(query)
            count = self.passing(stripes, slot, least if round_ == 2 else splat(limit, least))
            for number in range(count):
                place = load(self.survivors, number, 0.0)
                self.expect(first + load(self.survivors, min(number + 1, count - 1), 0.0))
                if keys[slot, place] <= limit:
                    keys[slot, place] = math.nan
                    seeker.visit(query, probe, first + place)
                    limit = self.limit(block, slot, query)
        return rounds


@kernel
def sweep(scan: Sweep, itinerary: Itinerary) -> tuple[int, int]:
    """Returns how many times a query met a block, and how many times a node of boxes."""
    meetings, tests = 0, itinerary.begin()
    for query in range(len(itinerary.homes)):
        itinerary.narrow(query, scan.seeker.span(query))
    for turn in range(TURNS):
        node = -1
        while True:
            node, tested = itinerary.advance(turn, node + 1)
            tests += tested
            if node >= itinerary.nodes():
                break
            for lane in range(FAN):
                visitors = itinerary.visitors[0, lane]
                for first in range(1, visitors[0] + 1, 4):
                    group = visitors[first : min(first + 4, visitors[0] + 1)]
                    scan.meet(node * FAN + lane, group, itinerary)
                meetings += visitors[0]
    return meetings, tests
