"""Sites sorted by size and stored by feature, and queries as lists of those features.

A walk through the bitmap's blocks finds the sites that share enough features with a query.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, aligned, kernel, record
from nearspace._jit.vectors import Vector, at, bits, load, lowest_bit, prefetch, store
from nearspace.metrics.bulk.counters import BLOCK, LANES, STEP, Counts, is_empty, new_counts
from nearspace.search.context import SearchContext
from nearspace.search.ids import IdMap
from nearspace.search.method import Method, Step, run
from nearspace.stored import stored


@stored("search.discrete.bitmap.Bitmap")
@record
class Bitmap(NamedTuple):
    """Each block has a line for each feature, then an empty one, then one of its real sites."""

    lines: Array
    sizes: Array
    smallest: Array  # for each block, the least and the greatest size of a site
    largest: Array
    homes: Array  # for each size, the block in the middle of those with such sites

    @property
    def features(self) -> int:
        return int(self.lines.shape[1]) - 2

    def home(self, size: int) -> int:
        return self.homes[min(size, len(self.homes) - 1)]  # type: ignore[no-any-return]


def by_size(sizes: Array) -> Array:
    """A stable order. In a narrow type NumPy sorts by radix."""
    return np.argsort(sizes.astype(np.min_scalar_type(sizes.max())), kind="stable")


def empty_bitmap(sizes: Array, features: int) -> Bitmap:
    """For sites of these ascending sizes, with no feature set yet."""
    starts = np.arange(0, len(sizes), BLOCK)
    lines = aligned((len(starts), features + 2, LANES), np.int64)
    last = np.packbits(np.arange(BLOCK) < len(sizes) - starts[-1], bitorder="little")
    lines[:-1, -1], lines[-1, -1] = -1, last.view("<i8")
    smallest = sizes[starts].astype(np.int64)
    largest = sizes[np.minimum(starts + BLOCK, len(sizes)) - 1].astype(np.int64)
    each = np.arange(smallest[-1] + 2)
    homes = (largest.searchsorted(each) + smallest.searchsorted(each, "right")) // 2
    return Bitmap(lines, sizes.astype(np.int32), smallest, largest, homes.clip(max=len(lines) - 1))


@record
class Terms(NamedTuple):
    """The features of each query."""

    lines: Array  # a row of offsets within a block
    counts: Array
    sizes: Array
    unchecked: Array  # features that have no line, which any site may have
    padding: int  # the offset of the empty line

    def close(self, row: int, count: int, size: int, unchecked: int) -> None:
        self.counts[row], self.sizes[row], self.unchecked[row] = count, size, unchecked
        for place in range(count, count + -count % STEP):
            self.lines[row, place] = self.padding


def empty_terms(sizes: Array, features: int) -> Terms:
    """Room for queries of up to these sizes."""
    width = -(-min(int(sizes.max(initial=0)), features) // STEP) * STEP
    lines, (counts, sizes, unchecked) = (
        np.empty((len(sizes), width), np.int32),
        np.empty((3, len(sizes)), np.int64),
    )
    return Terms(lines, counts, sizes, unchecked, features * LANES)


_SMALLER, _LARGER = 1, 2  # the directions in which a query may still find sites
_NANOSECONDS_A_LINE = 1.5
_ROUNDING = 1e-6  # far more than an overlap's formula can be off


@record
class Walk(NamedTuple):
    """A pass takes the sites whose lower bound is above its floor and at most its ceiling.

    `judge.needed(a, b, radius)` is the overlap that sizes a and b need, and `judge.least(common, a,
    b)` the lower bound, which may be `exact()`. `judge.refine` may replace a block's counts by
    what each distance lacks of some total: it returns the digits used, or 0, and that total.
    `judge.below(distance)` bounds all the smaller distances, and `judge.group_end` says which
    queries walk together.
    """

    bitmap: Bitmap
    terms: Terms
    judge: Any
    plain: bool  # whether the metric is its own base, so that a known distance is final
    lowest: Array  # for each block, no id in it is lower
    highest: Array  # or higher
    counts: Counts
    found: Array  # a line
    finished: Array  # for each block, the last query that has no more use for it

    def needed(self, query: int, block: int, radius: float) -> int:
        """The checked features that a site of this block must share to be within `radius`."""
        size = float(at(self.terms.sizes, query))
        overlap = self.judge.needed(size, float(at(self.bitmap.smallest, block)), radius)
        return math.ceil(max(overlap - _ROUNDING - at(self.terms.unchecked, query), 0.0))

    def may_reach(self, query: int, block: int, radius: float) -> bool:
        """Whether sizes alone leave room for a site of this block within `radius`."""
        size, bitmap = at(self.terms.sizes, query), self.bitmap
        other = min(max(size, at(bitmap.smallest, block)), at(bitmap.largest, block))
        return self.judge.needed(float(size), float(other), radius) - _ROUNDING <= min(size, other)  # type: ignore[no-any-return]

    def radius(self, context: SearchContext, query: int, block: int) -> float:
        """How far to look in this block: less, if all of its sites would lose a tie."""
        radius = context.base_radius(query)
        if self.plain and at(self.lowest, block) > context.collector.latest(query):
            return min(radius, self.judge.below(context.collector.worst_distance(query)))
        return radius

    def search(
        self, context: SearchContext, query: int, block: int, floor: float, ceiling: float
    ) -> int:
        """Offer this block's candidates, best first. Returns the directions that remain open."""
        terms, counts = self.terms, self.counts
        if not self.may_reach(query, block, min(context.base_radius(query), ceiling)):
            too_large = at(self.bitmap.smallest, block) > at(terms.sizes, query)
            return _SMALLER if too_large else _LARGER
        radius, lowest = self.radius(context, query, block), context.allowed.floor(query)
        earlier = lowest >= 0 and self.highest[block] <= lowest
        if earlier or at(self.finished, block) == query or not self.may_reach(query, block, radius):
            return _SMALLER | _LARGER
        lines, count = self.bitmap.lines, at(terms.counts, query)
        start, stride = block * lines.shape[1] * LANES, lines.shape[1] * LANES
        used = counts.add_up(lines, start, terms.lines, query * terms.lines.shape[1], count)
        context.statistics.work[0] += (count + STEP) * _NANOSECONDS_A_LINE
        fresh = load(lines, start + stride - LANES, LANES)
        sites = counts.at_least(fresh, used, self.needed(query, block, min(radius, ceiling)))
        if is_empty(sites):
            return _SMALLER | _LARGER
        if floor >= 0 and self.may_reach(query, block, floor):
            fresh = fresh ^ counts.at_least(fresh, used, self.needed(query, block, floor))
        sites = sites & fresh
        refined, total = self.judge.refine(counts, query, block, sites, radius)
        if refined:
            sites = counts.at_least(fresh, refined, math.ceil(max(total - radius, 0.0)))
            self.finished[block] = query
        while not is_empty(sites):
            best, shared = counts.highest(sites, refined or used)
            radius = min(radius, context.base_radius(query))
            if shared < (total - radius if refined else self.needed(query, block, radius)):
                break
            self.offer(context, query, block, best, shared, total)
            sites = sites ^ best
        return _SMALLER | _LARGER

    def fetch(self, query: int, block: int) -> None:
        """Hint at the lines that this query will soon read. The block need not exist."""
        terms, start = self.terms, block * self.bitmap.lines.shape[1] * LANES
        for term in range(at(terms.counts, query)):
            line = at(terms.lines, query * terms.lines.shape[1] + term)
            prefetch(self.bitmap.lines, start + line)

    def offer(
        self, context: SearchContext, query: int, block: int, sites: Vector, shared: int, total: int
    ) -> None:
        """Sites with one count: of shared features, or else of what a distance lacks of `total`."""
        store(self.found, 0, sites)
        lanes, size = bits(sites != 0), at(self.terms.sizes, query)
        common = shared + at(self.terms.unchecked, query)
        known = self.plain and (total > 0 or self.judge.exact())
        while lanes:
            lane = lowest_bit(lanes)
            word, lanes = at(self.found, lane), lanes & (lanes - 1)
            while word:
                site, word = block * BLOCK + 64 * lane + lowest_bit(word), word & (word - 1)
                other = np.int64(at(self.bitmap.sizes, site))
                least = float(total - shared) if total else self.judge.least(common, size, other)
                if context.wants(query, site, least if self.plain else 0.0):
                    if known:
                        context.statistics.evaluations[query] += 1
                    else:
                        worst = context.collector.worst_distance(query)
                        least = context.measure(query, context.kernel.prepare(query), site, worst)
                    context.offer(query, site, least)


@kernel
def walk_outward(context: SearchContext, walk: Walk, ceilings: Array) -> None:
    """Each group of queries goes through the blocks from its middle query's home.

    A query by itself makes a pass for each ceiling. A group makes only the last, which has none.
    """
    blocks = len(walk.bitmap.lines)
    for block in range(blocks):
        walk.finished[block] = -1
    last = 0
    while last < context.size():
        first, last, floor = last, walk.judge.group_end(walk.terms.sizes, last), -1.0
        home = walk.bitmap.home(walk.terms.sizes[(first + last) // 2])
        for number in range(0 if last == first + 1 else len(ceilings) - 1, len(ceilings)):
            ceiling = ceilings[number]
            above, below, side = home, home - 1, _LARGER
            while below >= 0 or above < blocks:
                side = _LARGER if below < 0 else _SMALLER if above >= blocks else side
                block, ahead = above if side == _LARGER else below, 0
                if last == first + 1 and walk.judge.exact():  # other walks skip too many blocks
                    walk.fetch(first, block + 1 if side == _LARGER else block - 1)
                for query in range(first, last):
                    ahead |= walk.search(context, query, block, floor, ceiling)
                if side == _LARGER:
                    above = above + 1 if ahead & side else blocks
                else:
                    below = below - 1 if ahead & side else -1
                side ^= _SMALLER | _LARGER
            floor = ceiling
            if context.base_radius(first) < floor + 0.5:
                break


def _id_ranges(id_map: IdMap) -> tuple[Array, Array]:
    return id_map.lowest(BLOCK), id_map.highest(BLOCK)


@dataclass(frozen=True, eq=False)
class BitmapMethod(Method):
    """A method whose sites are in a bitmap, and whose queries have `sizes`."""

    bitmap: Bitmap

    def homes(self, queries: Any) -> Array:
        return np.asarray(self.bitmap.homes.take(queries.sizes, mode="clip") * BLOCK)

    def thinned(self, factor: int, threads: int) -> Self:
        return self.build(self.space.take(np.arange(0, len(self.space), factor)), threads)[0]

    def walk(self, context: SearchContext, terms: Terms, judge: Any, plain: bool) -> Walk:
        lowest, highest = self.derived(context.id_map, _id_ranges)
        scratch = new_counts(), np.empty(LANES, np.int64), np.empty(len(highest), np.int64)
        return Walk(self.bitmap, terms, judge, plain, lowest, highest, *scratch)

    def search(self, context: SearchContext, queries: Any) -> None:
        run(self.steps(context, queries, False))

    @abstractmethod
    def steps(self, context: SearchContext, queries: Any, counting: bool) -> list[Step]: ...
