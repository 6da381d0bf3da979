"""Which stripes each query meets, and the shortlist of sites that it keeps from them.

A query of length P at an angle a from a site of length X gives the key X (X - 2 P cos a). It
assumes that no site of a cell is nearer in angle than the cell's direction, less an allowance, and
meets the stripes whose lengths could then beat its k-th key. So a query whose neighbors are far
away looks further. A query between unlike sites breaks that assumption, so it may be dropped for
the query's nearest few cells.

The queries that want a cell meet it together. Each query still meets its stripes in one order, and
decides by its own finds alone, so its answer does not depend on the others.
"""

import math
from typing import Any, NamedTuple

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
    popcount,
    power,
    prefetch,
    shift_in,
    splat,
    store,
    sum_lanes,
    where,
)
from nearspace.approximate.ivf.cells import Cells
from nearspace.approximate.ivf.codes import LANES, SLOTS, Codes, new_tallies, padded
from nearspace.approximate.ivf.encoder import Errors, exposure
from nearspace.search.context import IdFilter
from nearspace.search.ids import IdMap
from nearspace.stored import stored

LOST = -1  # in place of a count
# A tuning sees 64 neighbors. It says little of a query that must pass over half as many.
_MOST_REFUSED = 32
_NO_KEY = np.float32(3e38)
_FLOAT32_NOISE = 1e-6  # of a squared length


@inline
def _insert(least: Array, query: int, key: float) -> None:
    """Into a sorted row. A site may be met in both of its cells, so equal keys count once.

    No branch here depends on the key, since a processor could not predict it.
    """
    below, width = splat(np.float32(-math.inf), LANES), least.shape[1]
    for rank in range(query * width, (query + 1) * width, LANES):
        held = load(least, rank, LANES)
        key = where(bits(held == key) != 0, _NO_KEY, key)
        store(least, rank, maximum(minimum(held, key), shift_in(held, below)))
        below = held


@record
class Shortlists(NamedTuple):
    """For each query, the sites whose keys are within the codes' error of its k-th key."""

    best: Array  # the least different keys, ascending
    refused: Array  # the same, of the sites that the query may not find
    keys: Array
    sites: Array  # with a spare row, which a vector may reach into
    counts: Array
    kth_keys: Array
    limits: Array  # the highest key that is kept
    squares: Array  # of the queries' lengths
    whole_squares: Array  # with their tails
    errors: Errors
    deviations: float
    k: int

    def start(self, query: int) -> None:
        for rank in range(0, self.best.shape[1], LANES):
            store(self.best, query * self.best.shape[1] + rank, splat(_NO_KEY, LANES))
        for rank in range(0, _MOST_REFUSED, LANES):
            store(self.refused, query * _MOST_REFUSED + rank, splat(_NO_KEY, LANES))
        store(self.counts, query, 0)
        self.narrow(query, float(_NO_KEY), float(_NO_KEY))
        if not at(self.whole_squares, query) < 1e24:
            self.lose(query)

    def narrow(self, query: int, kth: float, limit: float) -> None:
        store(self.kth_keys, query, np.float32(kth))
        store(self.limits, query, np.float32(limit))

    def lose(self, query: int) -> None:
        """The codes cannot rank its neighbors."""
        store(self.counts, query, LOST)
        self.narrow(query, math.nan, math.nan)

    def margin(self, query: int, kth: float) -> float:
        errors, square = self.errors, at(self.squares, query)
        tail = max(at(self.whole_squares, query) - square, 0.0)
        far = errors.site_square or abs(kth + square) + _FLOAT32_NOISE * square
        exposed = exposure(errors, tail, square, far)
        variance = (
            far * (errors.rounding * square + errors.norm * far) + errors.projection * exposed
        )
        return self.deviations * math.sqrt(variance)

    def add(self, query: int, key: float, site: int) -> None:
        count, room = at(self.counts, query), self.sites.shape[1]
        store(self.keys, query * room + count, key)
        store(self.sites, query * room + count, site)
        store(self.counts, query, count + 1)
        _insert(self.best, query, key)

    def close(self, query: int) -> None:
        self.prune(query)
        if at(self.refused, (query + 1) * _MOST_REFUSED - 1) < at(self.kth_keys, query):
            self.lose(query)

    def settle(self, query: int) -> None:
        """After the sites of a stripe are added: lower the limit, and make room for the next."""
        kth = at(self.best, query * self.best.shape[1] + self.k - 1)
        self.narrow(query, kth, kth + self.margin(query, kth))
        if at(self.counts, query) + LANES > self.sites.shape[1]:
            self.prune(query)

    def prune(self, query: int) -> None:
        """Drop repeats and what is beyond the limit, and give up if that frees too little room."""
        start, near = query * self.sites.shape[1], 0
        for place in range(start, start + at(self.counts, query)):
            self.move(place, start + near)
            near += int(at(self.keys, place) <= at(self.limits, query))
        kept = 0
        for number in range(near):
            site, again = at(self.sites, start + number), 0
            for later in range(number + 1, near, LANES):
                same = bits(load(self.sites, start + later, LANES) == site)
                again |= same & (1 << min(near - later, LANES)) - 1
            self.move(start + number, start + kept)
            kept += int(again == 0)
        store(self.counts, query, min(kept, at(self.counts, query)))
        if 4 * kept > 3 * self.sites.shape[1]:
            self.lose(query)

    def move(self, source: int, target: int) -> None:
        store(self.keys, target, at(self.keys, source))
        store(self.sites, target, at(self.sites, source))


def new_shortlists(codes: Codes, whole: Array, errors: Errors, z: float, k: int) -> Shortlists:
    count, room = len(whole), padded(190 + 5 * k)
    best, keys = np.empty((count, padded(k)), np.float32), np.empty((count, room), np.float32)
    sites, counts = np.empty((count + 1, room), np.int32), np.empty(count, np.int64)
    kth_keys, limits = np.empty((2, count), np.float32)
    refused = np.empty((count, _MOST_REFUSED), np.float32)
    return Shortlists(
        best, refused, keys, sites, counts, kth_keys, limits, codes.squares, whole, errors, z, k
    )


@stored("approximate.ivf.Caution")
class Caution(NamedTuple):
    """How much further a query looks than the allowances alone would have it."""

    usual_angle: float  # to the nearest cell. What a query exceeds it by is added to its allowances
    least_square: float  # of the usual queries' lengths
    greatest_square: float
    unusual_allowance: float = 0.0  # is added for a query of any other length
    probes: int = 0  # cells that a query meets, however near its neighbors seem to be


@record
class Schedule(NamedTuple):
    slopes: Array  # query, cell: first the product with its direction, then P cos a, then NaN
    allowances: Array  # a row of their cosines, and one of their sines
    wanted: Array  # a bit for each query, in a row for each cell
    busy: Array  # a bit for each cell that a query wants
    visitors: Array  # of one cell
    visitor_slopes: Array
    due: Array  # those of them that meet one stripe
    tallies: Array
    keys: Array
    caution: Caution
    euclidean: bool

    def aim(self, query: int, square: float) -> None:
        """Find its slopes, and mark the few cells where they are highest."""
        cells, length = self.slopes.shape[1], np.float32(math.sqrt(square))
        highest = splat(-length, LANES)
        for cell in range(0, cells, LANES):
            highest = maximum(load(self.slopes, query * cells + cell, LANES), highest)
        # The neighbors of a query that is far from every cell are spread over more of them.
        home, caution = max_lane(highest), self.caution
        angle = math.acos(min(max(home / (length + 1e-30), -1.0), 1.0))
        unusual = not caution.least_square <= square <= caution.greatest_square
        extra = min(max(angle - caution.usual_angle, 0) + unusual * caution.unusual_allowance, 1.5)
        cosine, sine = np.float32(math.cos(extra)), np.float32(math.sin(extra))
        for cell in range(0, cells, LANES):
            a, b = load(self.allowances, cell, LANES), load(self.allowances, cells + cell, LANES)
            cosines, sines = a * cosine - b * sine, b * cosine + a * sine
            along = load(self.slopes, query * cells + cell, LANES)
            slopes = along * cosines + power(abs(square - along * along), 0.5) * sines
            inside = (along >= minimum(cosines * length, home)) | (sines < 0)
            slopes = where(inside, length, slopes)
            store(self.slopes, query * cells + cell, slopes)
            highest = maximum(slopes, highest)
        good = np.float32((max_lane(highest) + sum_lanes(highest) / LANES) / 2)
        for first in range(0, cells, LANES):
            self.mark(query, first, bits(load(self.slopes, query * cells + first, LANES) >= good))
        if caution.probes:
            self.probe_best_cells(query, length)

    def probe_best_cells(self, query: int, length: Any) -> None:
        """Let the sites of its `probes` best cells lie at any angle."""
        cells, low, high = self.slopes.shape[1], -length, length
        for _ in range(10):
            middle, count = (low + high) * np.float32(0.5), 0
            for place in range(query * cells, (query + 1) * cells, LANES):
                count += popcount(bits(load(self.slopes, place, LANES) >= middle))
            low, high = (middle, high) if count >= self.caution.probes else (low, middle)
        for place in range(query * cells, (query + 1) * cells, LANES):
            slopes = load(self.slopes, place, LANES)
            store(self.slopes, place, where(slopes >= low, length, slopes))

    def mark(self, query: int, first: int, lanes: int) -> None:
        store(self.busy, first // LANES, at(self.busy, first // LANES) | lanes)
        while lanes:
            place = (first + lowest_bit(lanes)) * self.wanted.shape[1] + (query >> 5)
            store(self.wanted, place, at(self.wanted, place) | 1 << (query & 31))
            lanes &= lanes - 1

    def next_cell(self, cell: int) -> int:
        """Take the first busy one from here on. It is past the last cell if there is none."""
        for group in range(cell // LANES, len(self.busy)):
            lanes = at(self.busy, group)
            if lanes:
                store(self.busy, group, lanes & (lanes - 1))
                return group * LANES + lowest_bit(lanes)
        return len(self.busy) * LANES

    def least_key(self, slope: Vector, shortest: Vector, longest: Vector) -> Vector:
        if self.euclidean:
            length = minimum(maximum(slope, shortest), longest)
            return length * (length - slope - slope)
        return minimum(slope * shortest * np.float32(-2), slope * longest * np.float32(-2))

    def mark_the_rest(self, cells: Cells, query: int, kth: float) -> None:
        count = self.slopes.shape[1]
        for first in range(0, count, LANES):
            slopes = load(self.slopes, query * count + first, LANES)
            shortest, longest = (
                load(cells.cell_lengths, first, LANES),
                load(cells.cell_lengths, count + first, LANES),
            )
            self.mark(query, first, bits(self.least_key(slopes, shortest, longest) <= kth))

    def gather(self, cell: int) -> int:
        """List and count the queries that have marked this cell."""
        count, words, cells = 0, self.wanted.shape[1], self.slopes.shape[1]
        for word in range(words):
            marks = at(self.wanted, cell * words + word)
            store(self.wanted, cell * words + word, 0)
            while marks:
                query, marks = 32 * word + lowest_bit(marks), marks & (marks - 1)
                prefetch(self.slopes, query * cells + cell)
                store(self.visitors, count, query)
                count += 1
        for number in range(count):
            place = at(self.visitors, number) * cells + cell
            store(self.visitor_slopes, number, at(self.slopes, place))
            store(self.slopes, place, np.float32(math.nan))
        return count

    def select(self, cells: Cells, stripe: int, visitors: int, kth_keys: Array) -> int:
        """List and count the visitors that this stripe may serve."""
        shortest, longest = (
            at(cells.stripe_lengths, 2 * stripe),
            at(cells.stripe_lengths, 2 * stripe + 1),
        )
        count = 0
        for number in range(visitors):
            query, slope = at(self.visitors, number), at(self.visitor_slopes, number)
            store(self.due, count, query)
            count += int(self.least_key(slope, shortest, longest) <= at(kth_keys, query))
        return count


def new_schedule(queries: int, angles: Array, caution: Caution, euclidean: bool) -> Schedule:
    """`angles` are the allowances of the cells."""
    return Schedule(
        np.empty((queries, len(angles)), np.float32),
        np.stack([np.cos(angles), np.sin(angles)]),
        np.zeros((len(angles), -(-queries // 32)), int),
        np.zeros(len(angles) // LANES, int),
        np.empty(queries, int),
        np.empty(queries, np.float32),
        np.empty(queries, int),
        new_tallies(),
        np.empty(LANES, np.float32),
        caution,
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


@inline
def _approach(cells: Cells, stripe: int) -> None:
    prefetch(cells.stripe_lengths, 2 * stripe)
    prefetch(cells.stripes.words, stripe * cells.stripes.words.shape[1] * LANES)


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
    for turn in range(2):  # what a query finds in its best cells spares it most of the rest
        for query in range(queries):
            if turn == 0:
                lists.start(query)
                schedule.aim(query, at(codes.squares, query))
            else:
                schedule.mark_the_rest(cells, query, at(lists.kth_keys, query))
        cell = schedule.next_cell(0)
        while cell < len(cells.radii):
            visitors, following = schedule.gather(cell), schedule.next_cell(cell)
            _approach(cells, at(cells.starts, following))
            for stripe in range(at(cells.starts, cell), at(cells.starts, cell + 1)):
                due = schedule.select(cells, stripe, visitors, lists.kth_keys)
                if due:
                    _meet(cells, stripe, codes, schedule, due, lists, id_map, allowed)
                meetings += due
            cell = following
    for query in range(queries):
        lists.close(query)
    return meetings


@inline
def _meet(
    cells: Cells,
    stripe: int,
    codes: Codes,
    schedule: Schedule,
    due: int,
    lists: Shortlists,
    id_map: IdMap,
    allowed: IdFilter,
) -> None:
    start = stripe * LANES
    prefetch(cells.sizes, start)
    prefetch(cells.sites, start)
    prefetch(id_map.ids, start)
    for first in range(0, due, SLOTS):
        count = min(SLOTS, due - first)
        cells.stripes.multiply(stripe, codes, schedule.due, first, count, schedule.tallies)
        for number in range(count):
            query, tally = (
                at(schedule.due, first + number),
                load(schedule.tallies, number * LANES, LANES),
            )
            products = cells.stripes.product(stripe, codes, query, tally)
            keys = load(cells.sizes, start, LANES) - products - products
            passing = bits(keys <= at(lists.limits, query))
            if not passing:
                continue
            store(schedule.keys, 0, keys)
            while passing:
                lane, passing = lowest_bit(passing), passing & (passing - 1)
                if _may_find(id_map, allowed, query, start + lane):
                    lists.add(query, at(schedule.keys, lane), at(cells.sites, start + lane))
                else:
                    _insert(lists.refused, query, at(schedule.keys, lane))
            lists.settle(query)
