"""Which stripes each query meets, and the shortlist of sites that it keeps from them.

A query of length P at an angle a from a site of length X gives the key X (X - 2 P cos a). It
assumes that no site of a cell is nearer in angle than the cell's direction, less an allowance, and
meets the stripes whose lengths could then beat its k-th key. So a query whose neighbors are far
away looks further.

The queries that want a cell meet it together. Each query still meets its stripes in one order, and
decides by its own finds alone, so its answer does not depend on the others.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    load,
    lowest_bit,
    max_lane,
    maximum,
    minimum,
    power,
    prefetch,
    reinterpret,
    shift_in,
    splat,
    store,
    sum_lanes,
    where,
)
from nearspace.approximate.ivf.cells import Cells
from nearspace.approximate.ivf.codes import LANES, SLOTS, Codes, new_tallies, padded
from nearspace.approximate.ivf.encoder import Errors
from nearspace.search.context import IdFilter, SearchContext
from nearspace.search.ids import IdMap

_TURNS = 3  # the best cell, a few good ones, and the rest: early finds spare most of the rest
_LOST = -1  # in place of a count
_FLOAT32_NOISE = 1e-6  # of a squared length


@record
class Shortlists(NamedTuple):
    """For each query, the sites whose keys are within the codes' error of its k-th key."""

    best: Array  # the least keys, ascending
    entries: Array  # a key's bits and a slot, for each site
    counts: Array
    reaches: Array  # the k-th key
    limits: Array  # the highest key that is kept
    squares: Array  # of the queries' lengths
    whole_squares: Array  # with their tails
    errors: Errors
    deviations: float
    k: int

    def start(self, query: int) -> None:
        for rank in range(0, self.best.shape[1], LANES):
            store(self.best, query * self.best.shape[1] + rank, splat(np.float32(math.inf), LANES))
        store(self.counts, query, 0)
        self.narrow(query, 3e38, 3e38)
        if not at(self.whole_squares, query) < 1e24:
            self.lose(query)

    def narrow(self, query: int, reach: float, limit: float) -> None:
        store(self.reaches, query, np.float32(reach))
        store(self.limits, query, np.float32(limit))

    def lose(self, query: int) -> None:
        """The codes cannot rank its neighbors."""
        store(self.counts, query, _LOST)
        self.narrow(query, -math.inf, -math.inf)

    def margin(self, query: int, reach: float) -> float:
        errors, square = self.errors, at(self.squares, query)
        tail = max(at(self.whole_squares, query) - square, 0.0)
        exposed, far = tail * errors.longest_tail, errors.site_square
        if not far:
            exposed, far = min(tail * tail, exposed), abs(reach + square) + _FLOAT32_NOISE * square
        variance = (
            far * (errors.rounding * square + errors.norm * far) + errors.projection * exposed
        )
        return self.deviations * math.sqrt(variance)

    def add(self, query: int, key: float, slot: int) -> None:
        count, room = at(self.counts, query), self.entries.shape[1]
        if count == room:
            count = self.prune(query)
            if 4 * count > 3 * room:
                self.lose(query)
                return
        store(self.entries, 2 * (query * room + count), reinterpret(key, np.int32))
        store(self.entries, 2 * (query * room + count) + 1, np.int32(slot))
        store(self.counts, query, count + 1)
        start, below = query * self.best.shape[1], splat(np.float32(-math.inf), LANES)
        for rank in range(start, start + self.best.shape[1], LANES):
            held = load(self.best, rank, LANES)
            store(self.best, rank, maximum(minimum(held, key), shift_in(held, below)))
            below = held

    def settle(self, query: int) -> None:
        reach = at(self.best, query * self.best.shape[1] + self.k - 1)
        if reach < at(self.reaches, query):
            self.narrow(query, reach, reach + self.margin(query, reach))

    def prune(self, query: int) -> int:
        """Drop what is beyond the limit by now, and count the rest."""
        start, kept = 2 * query * self.entries.shape[1], 0
        for place in range(start, start + 2 * at(self.counts, query), 2):
            entry = load(self.entries, place, 2)
            store(self.entries, start + 2 * kept, entry)
            kept += int(reinterpret(entry[0], np.float32) <= at(self.limits, query))
        return kept


def new_shortlists(codes: Codes, whole: Array, errors: Errors, z: float, k: int) -> Shortlists:
    count = len(whole)
    best, entries = (
        np.empty((count, padded(k)), np.float32),
        np.empty((count, 200 + 5 * k, 2), np.int32),
    )
    reaches, limits = np.empty((2, count), np.float32)
    return Shortlists(
        best, entries, np.empty(count, int), reaches, limits, codes.squares, whole, errors, z, k
    )


@record
class Schedule(NamedTuple):
    slopes: Array  # query, cell: first the product with its direction, then P cos a, then NaN
    allowances: Array  # a row of their cosines, and one of their sines
    floors: Array  # query, turn: the least slope that has its turn by then
    wanted: Array  # a bit for each query, in a row for each cell
    visitors: Array  # of one cell
    visitor_slopes: Array
    due: Array  # those of them that meet one stripe
    tallies: Array
    keys: Array
    euclidean: bool

    def aim(self, query: int, square: float) -> None:
        cells, length = self.slopes.shape[1], np.float32(math.sqrt(square))
        highest = splat(-length, LANES)
        for cell in range(0, cells, LANES):
            along, cosines = (
                load(self.slopes, query * cells + cell, LANES),
                load(self.allowances, cell, LANES),
            )
            across = power(abs(square - along * along), 0.5)
            slopes = along * cosines + across * load(self.allowances, cells + cell, LANES)
            slopes = where(along > cosines * length, length, slopes)
            store(self.slopes, query * cells + cell, slopes)
            highest = maximum(slopes, highest)
        store(self.floors, query * _TURNS, max_lane(highest))
        store(self.floors, query * _TURNS + 1, np.float32(sum_lanes(highest) / LANES))
        store(self.floors, query * _TURNS + 2, np.float32(-math.inf))

    def least_key(self, slope: Vector, shortest: Vector, longest: Vector) -> Vector:
        if self.euclidean:
            length = minimum(maximum(slope, shortest), longest)
            return length * (length - slope - slope)
        return minimum(slope * shortest * np.float32(-2), slope * longest * np.float32(-2))

    def mark(self, cells: Cells, turn: int, query: int, reach: float) -> None:
        count, floor = self.slopes.shape[1], at(self.floors, query * _TURNS + turn)
        for first in range(0, count, LANES):
            slopes = load(self.slopes, query * count + first, LANES)
            shortest, longest = (
                load(cells.cell_lengths, first, LANES),
                load(cells.cell_lengths, count + first, LANES),
            )
            due = bits((slopes >= floor) & (self.least_key(slopes, shortest, longest) <= reach))
            while due:
                place = (first + lowest_bit(due)) * self.wanted.shape[1] + (query >> 5)
                store(self.wanted, place, at(self.wanted, place) | 1 << (query & 31))
                due &= due - 1

    def gather(self, cell: int) -> int:
        """List and count the queries that have marked this cell."""
        count, words = 0, self.wanted.shape[1]
        for word in range(words):
            marks = at(self.wanted, cell * words + word)
            store(self.wanted, cell * words + word, 0)
            while marks:
                query, marks = 32 * word + lowest_bit(marks), marks & (marks - 1)
                place = query * self.slopes.shape[1] + cell
                store(self.visitors, count, query)
                store(self.visitor_slopes, count, at(self.slopes, place))
                store(self.slopes, place, np.float32(math.nan))
                count += 1
        return count

    def select(self, cells: Cells, stripe: int, visitors: int, reaches: Array) -> int:
        """List and count the visitors that this stripe may serve."""
        shortest, longest = (
            at(cells.stripe_lengths, 2 * stripe),
            at(cells.stripe_lengths, 2 * stripe + 1),
        )
        count = 0
        for number in range(visitors):
            query, slope = at(self.visitors, number), at(self.visitor_slopes, number)
            store(self.due, count, query)
            count += int(self.least_key(slope, shortest, longest) <= at(reaches, query))
        return count


def new_schedule(queries: int, angles: Array, euclidean: bool) -> Schedule:
    """`angles` are the allowances of the cells."""
    return Schedule(
        np.empty((queries, len(angles)), np.float32),
        np.stack([np.cos(angles), np.sin(angles)]),
        np.empty((queries, _TURNS), np.float32),
        np.zeros((len(angles), -(-queries // 32)), int),
        np.empty(queries, int),
        np.empty(queries, np.float32),
        np.empty(queries, int),
        new_tallies(),
        np.empty(LANES, np.float32),
        euclidean,
    )


@inline
def _may_find(id_map: IdMap, allowed: IdFilter, query: int, slot: int) -> bool:
    id_, (place, last) = id_map.sole(slot), id_map.group(slot)
    while id_ < 0 or not allowed.allows(query, id_):
        if place == last:
            return False
        id_, place = at(id_map.duplicates, place), place + 1
    return True


@kernel
def scan(
    cells: Cells,
    codes: Codes,
    schedule: Schedule,
    lists: Shortlists,
    id_map: IdMap,
    allowed: IdFilter,
) -> int:
    """Fill the shortlists, and count how often a query met a stripe. `id_map` goes by slot."""
    meetings, queries = 0, len(lists.counts)
    for turn in range(_TURNS):
        for query in range(queries):
            if turn == 0:
                lists.start(query)
                schedule.aim(query, at(codes.squares, query))
            schedule.mark(cells, turn, query, at(lists.reaches, query))
        for cell in range(len(cells.radii)):
            visitors = schedule.gather(cell)
            for stripe in range(at(cells.starts, cell), at(cells.starts, cell + int(visitors > 0))):
                due = schedule.select(cells, stripe, visitors, lists.reaches)
                meetings += due
                for first in range(0, due, SLOTS):
                    count = min(SLOTS, due - first)
                    cells.stripes.multiply(
                        stripe, codes, schedule.due, first, count, schedule.tallies
                    )
                    for number in range(count):
                        query = at(schedule.due, first + number)
                        tally = load(schedule.tallies, number * LANES, LANES)
                        products = cells.stripes.product(stripe, codes, query, tally)
                        keys = load(cells.sizes, stripe * LANES, LANES) - products - products
                        passing = bits(keys <= at(lists.limits, query))
                        if passing:
                            store(schedule.keys, 0, keys)
                            _keep(schedule.keys, passing, stripe, query, lists, id_map, allowed)
    for query in range(queries):
        if at(lists.counts, query) != _LOST:
            store(lists.counts, query, lists.prune(query))
    return meetings


@inline
def _keep(
    keys: Array,
    passing: int,
    stripe: int,
    query: int,
    lists: Shortlists,
    id_map: IdMap,
    allowed: IdFilter,
) -> None:
    while passing and at(lists.counts, query) != _LOST:
        lane, passing = lowest_bit(passing), passing & (passing - 1)
        if _may_find(id_map, allowed, query, stripe * LANES + lane):
            lists.add(query, at(keys, lane), stripe * LANES + lane)
    lists.settle(query)


@kernel
def rerank(
    entries: Array, counts: Array, sites: Array, rows: Array, context: SearchContext, lost: Array
) -> int:
    """Measure the shortlists. The queries that have none are listed as `lost`, and counted."""
    missing, width = 0, rows.shape[1]
    for query in range(len(counts)):
        start, count = 2 * query * entries.shape[1] + 1, at(counts, query)
        store(lost, missing, query)
        missing += int(count == _LOST)
        context.statistics.doubts[query] |= count != _LOST
        prepared = context.ruler.focus(query)
        for number in range(count):
            site = at(sites, at(entries, start + 2 * number))
            store(entries, start + 2 * number, site)
            prefetch(rows, site * width)
            prefetch(context.id_map.ids, site)
        for number in range(count):
            site, soon = (
                at(entries, start + 2 * number),
                at(entries, start + 2 * min(number + 1, count - 1)),
            )
            for offset in range(0, width, 64):
                prefetch(rows, soon * width + offset)
            context.offer(query, site, context.measure(query, prepared, site, math.inf))
    return missing
