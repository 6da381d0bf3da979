"""Sites sorted by size and stored by feature, and the walk that finds those with enough overlap."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record
from nearspace._jit.vectors import Vector, bits, load, lowest_bit, store
from nearspace.metrics.bulk.counters import (
    BLOCK,
    LANES,
    STEP,
    Counts,
    aligned_empty,
    is_empty,
    new_counts,
)
from nearspace.search.seeker import Seeker

_SMALLER, _LARGER = 1, 2  # the directions in which a query may still find sites
_NANOSECONDS_A_LINE = 1.5
_ROUNDING = 1e-6  # far more than an overlap's formula can be off


class Bitmap(NamedTuple):
    """Each block has a line for each feature, then an empty one, then one of its real sites."""

    lines: Array
    smallest: Array  # for each block, the least and the greatest size of a site
    largest: Array

    @property
    def features(self) -> int:
        return int(self.lines.shape[1]) - 2

    def homes(self, sizes: Array) -> Array:
        """The block in the middle of those with sites of each size."""
        low, high = self.largest.searchsorted(sizes), self.smallest.searchsorted(sizes, "right")
        return np.asarray(np.minimum((low + high) // 2, len(self.lines) - 1))


def empty_bitmap(sizes: Array, features: int) -> Bitmap:
    """For sites of these ascending sizes, with no feature set yet."""
    starts = np.arange(0, len(sizes), BLOCK)
    lines = aligned_empty((len(starts), features + 2, LANES))
    lines[:] = 0
    real = np.packbits(np.arange(len(starts) * BLOCK) < len(sizes), bitorder="little")
    lines[:, -1] = real.view("<i8").reshape(-1, LANES)
    ends = np.minimum(starts + BLOCK, len(sizes)) - 1
    return Bitmap(lines, sizes[starts].astype(np.int64), sizes[ends].astype(np.int64))


class Terms(NamedTuple):
    """The features of each query."""

    lines: Array  # a row of offsets within a block, padded with that of the empty line
    counts: Array
    sizes: Array
    unchecked: Array  # features that have no line, which any site may have


def empty_terms(sizes: Array, features: int) -> Terms:
    width = -(-min(int(sizes.max(initial=0)), features) // STEP) * STEP
    lines = np.full((len(sizes), width), features * LANES, np.int32)
    counts, unchecked = np.zeros((2, len(sizes)), np.int64)
    return Terms(lines, counts, sizes.astype(np.int64), unchecked)


@record
class Unrefined(NamedTuple):
    """The shared features are all that is known of a candidate before it is measured."""

    unused: int = 0

    def refine(self, counts: Counts, query: int, block: int, sites: Vector, span: float) -> Any:
        """If it pays, count a site's distance as what its count lacks of some total.

        Returns the digits used, or 0 if the counts are as they were, and that total.
        """
        return 0, 0


@record
class Walk(NamedTuple):
    """One pass, over the sites whose lower bound is above `floor` and at most `ceiling`."""

    bitmap: Bitmap
    terms: Terms
    formula: Any  # says how much overlap a distance needs
    refiner: Any
    counts: Counts
    found: Array  # a line
    floor: float
    ceiling: float

    def needed(self, query: int, block: int, span: float) -> int:
        """The checked features that a site of this block must share to be within `span`."""
        size = float(load(self.terms.sizes, query, 0.0))
        overlap = self.formula.needed(size, float(load(self.bitmap.smallest, block, 0.0)), span)
        return math.ceil(max(overlap - _ROUNDING - load(self.terms.unchecked, query, 0.0), 0.0))  # type: ignore[no-any-return]

    def may_reach(self, query: int, block: int, span: float) -> bool:
        """Whether sizes alone leave room for a site of this block within `span`."""
        size = load(self.terms.sizes, query, 0.0)
        other = min(
            max(size, load(self.bitmap.smallest, block, 0.0)), load(self.bitmap.largest, block, 0.0)
        )
        return self.formula.needed(float(size), float(other), span) - _ROUNDING <= min(size, other)  # type: ignore[no-any-return]

    def search(self, seeker: Seeker, query: int, block: int) -> int:
        """Offer this block's candidates, best first. Returns the directions that remain open."""
        span, terms = min(seeker.span(query), self.ceiling), self.terms
        if not self.may_reach(query, block, span):
            too_large = load(self.bitmap.smallest, block, 0.0) > load(terms.sizes, query, 0.0)
            return _SMALLER if too_large else _LARGER
        needed = self.needed(query, block, span)
        lines, count = self.bitmap.lines, load(terms.counts, query, 0.0)
        start, stride = block * lines.shape[1] * LANES, lines.shape[1] * LANES
        used = self.counts.tally(lines, start, terms.lines, query * terms.lines.shape[1], count)
        sites = self.counts.at_least(load(lines, start + stride - LANES, LANES), used, needed)
        seeker.tally.work[0] += (count + STEP) * _NANOSECONDS_A_LINE
        if self.floor >= 0 and not is_empty(sites) and self.may_reach(query, block, self.floor):
            sites = sites ^ self.counts.at_least(sites, used, self.needed(query, block, self.floor))
        if is_empty(sites):
            return _SMALLER | _LARGER
        refined, total = self.refiner.refine(self.counts, query, block, sites, seeker.span(query))
        while not is_empty(sites):
            best, shared = self.counts.highest(sites, refined or used)
            span = seeker.span(query)
            if shared < (total - span if refined else self.needed(query, block, span)):
                break
            self.offer(seeker, query, block, best)
            sites = sites ^ best
        return _SMALLER | _LARGER

    def offer(self, seeker: Seeker, query: int, block: int, sites: Vector) -> None:
        store(self.found, 0, sites)
        lanes, own = bits(sites != 0), load(seeker.own, query, 0.0)
        lowest, probe = -1 if seeker.later_only else own, seeker.ruler.focus(query)
        while lanes:
            lane = lowest_bit(lanes)
            word, lanes = load(self.found, lane, 0.0), lanes & (lanes - 1)
            while word:
                site, word = block * BLOCK + 64 * lane + lowest_bit(word), word & (word - 1)
                if own < 0 or not lowest <= load(seeker.labels.ids, site, 0.0) <= own:
                    seeker.visit(query, probe, site)


def new_walk(bitmap: Bitmap, terms: Terms, formula: Any, refiner: Any) -> Walk:
    found = np.empty(LANES, np.int64)
    return Walk(bitmap, terms, formula, refiner, new_counts(), found, -1.0, math.inf)


@kernel
def walk_outward(seeker: Seeker, walk: Walk, homes: Array, together: int) -> None:
    """Each group of `together` queries goes through the blocks from its middle query's home."""
    for first in range(0, len(homes), together):
        last = min(first + together, len(homes))
        if seeker.span(first) < walk.floor + 0.5 and together == 1:
            continue
        above = homes[(first + last) // 2]
        below, side = above - 1, _LARGER
        while below >= 0 or above < len(walk.bitmap.lines):
            side = _LARGER if below < 0 else _SMALLER if above >= len(walk.bitmap.lines) else side
            block, ahead = above if side == _LARGER else below, 0
            for query in range(first, last):
                ahead |= walk.search(seeker, query, block)
            if side == _LARGER:
                above = above + 1 if ahead & side else len(walk.bitmap.lines)
            else:
                below = below - 1 if ahead & side else -1
            side ^= _SMALLER | _LARGER
