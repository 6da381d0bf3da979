"""The scan itself: four queries at a time through a block's codes, then measure what is left."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import (
    Vector,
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
from nearspace.search.filter.tile import Blocks, Tile
from nearspace.search.geometry.boxes import FAN, NEAREST, Boxes
from nearspace.search.geometry.frame import Placed
from nearspace.search.geometry.partition import Cuts
from nearspace.search.seeker import Seeker

TURNS = 3  # the query's own block, the blocks nearest to it, the rest
_CORE = -0.4  # this part of a box says best how near its sites are


@kernel
def schedule(
    cuts: Cuts, boxes: Boxes, points: Array, homes: Array, bounds: Array, turns: Array
) -> None:
    """For each node, query and lane: the key to that block's box, and when to visit it."""
    cuts.route(points, homes)
    turns.fill(TURNS - 1)
    for query in range(len(points)):
        nearest, nodes = splat(np.float32(math.inf), FAN), splat(np.int32(0), FAN)
        for node in range(len(bounds)):
            store(
                bounds, (node * len(points) + query) * FAN, boxes.keys(node, points, query, NEAREST)
            )
            keys = boxes.keys(node, points, query, _CORE)
            nearest, nodes = minimum(keys, nearest), where(keys < nearest, node, nodes)
        for lane in range(FAN):
            turns[nodes[lane], query, lane] = 1
        turns[homes[query] >> 3, query, homes[query] & 7] = 0


class Scratch(NamedTuple):
    tile: Tile
    visitors: Array  # for each block of a node: a count, then that many queries
    survivors: Array


@inline
def _survivors(scratch: Scratch, slot: int, limits: Vector) -> int:
    keys, count = scratch.tile.keys, 0
    for place in range(0, keys.shape[1], len(limits)):
        passing = bits(load(keys, slot * keys.shape[1] + place, limits) <= limits)
        while passing:
            store(scratch.survivors, count, place + lowest_bit(passing))
            passing, count = passing & (passing - 1), count + 1
    return count


@inline
def _measure(
    blocks: Blocks,
    placed: Placed,
    seeker: Seeker,
    scratch: Scratch,
    block: int,
    slot: int,
    query: int,
) -> None:
    """If many sites pass, each lane's best go first, and shorten the reach for the others."""
    coder, keys = blocks.coder, scratch.tile.keys
    least = load(scratch.tile.least, slot * len(tile_zeros()), tile_zeros())
    limit = coder.limit(block, scratch.tile.codes, slot, placed.outer(query, seeker.span(query)))
    passing = popcount(bits(least <= limit))
    rounds = min(passing, 1) + int(seeker.collector.shrinks() and passing == len(least))
    for round_ in range(rounds, 0, -1):
        probe = seeker.ruler.focus(query)
        count = _survivors(scratch, slot, least if round_ == 2 else splat(limit, least))
        for number in range(count):
            place = load(scratch.survivors, number, 0.0)
            if keys[slot, place] <= limit:
                keys[slot, place] = math.nan
                seeker.visit(query, probe, block * blocks.size + place)
                limit = coder.limit(
                    block, scratch.tile.codes, slot, placed.outer(query, seeker.span(query))
                )


@inline
def _find_visitors(
    boxes: Boxes,
    narrow: Placed,
    bounds: Array,
    turns: Array,
    seeker: Seeker,
    turn: int,
    node: int,
    visitors: Array,
) -> None:
    for lane in range(FAN):
        visitors[lane, 0] = 0
    for query in range(len(narrow.values)):
        entry = (node * len(narrow.values) + query) * FAN
        limit = boxes.above(narrow.outer(query, seeker.span(query)))
        lanes = bits(load(turns, entry, FAN) == turn) & bits(load(bounds, entry, FAN) <= limit)
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            visitors[lane, 0] += 1
            visitors[lane, visitors[lane, 0]] = query


@kernel
def sweep(
    blocks: Blocks,
    boxes: Boxes,
    narrow: Placed,
    wide: Placed,
    bounds: Array,
    turns: Array,
    seeker: Seeker,
    scratch: Scratch,
) -> int:
    """Returns how many times a query met a block."""
    visitors, meetings = scratch.visitors, 0
    for turn in range(TURNS):
        for node in range(len(bounds)):
            _find_visitors(boxes, narrow, bounds, turns, seeker, turn, node, visitors)
            for lane in range(FAN):
                block, count = node * FAN + lane, visitors[lane, 0]
                for first in range(1, count + 1, 4):
                    group = min(4, count + 1 - first)
                    for slot in range(group):
                        query = visitors[lane, first + slot]
                        blocks.coder.encode(wide.values, query, block, scratch.tile.codes, slot)
                    blocks.fill(block, scratch.tile)
                    for slot in range(group):
                        query = visitors[lane, first + slot]
                        _measure(blocks, wide, seeker, scratch, block, slot, query)
                meetings += count
    return meetings
