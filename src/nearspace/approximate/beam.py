"""The best sites so far, and the beam search that improves them by following their links.

A list of candidates is sorted, and each entry packs a distance and a site into one float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, record
from nearspace._jit.vectors import (
    at,
    bits,
    load,
    maximum,
    minimum,
    popcount,
    prefetch,
    reinterpret,
    shift_in,
    splat,
    store,
)
from nearspace.approximate.guides import Guide
from nearspace.stored import stored

LIST_LANES = 8  # a list has room up to a multiple of this
ROUNDING = 1.00001  # an entry keeps 20 bits of its distance, and so loses at most 1e-6 of it
_SITE_BITS = 2**32 - 1


@inline
def entry_of(distance: float, site: int) -> float:
    """One number that sorts by distance, to 20 bits, and then by site. Its last bit is free."""
    high = (
        reinterpret(minimum(maximum(np.float64(distance), 1e-300), 1e300), np.int64) & ~_SITE_BITS
    )
    return reinterpret(high | int(site) << 1, np.float64)  # type: ignore[no-any-return]


@inline
def site_of(entry: float) -> int:
    return int((reinterpret(entry, np.int64) & _SITE_BITS) >> 1)


@inline
def distance_of(entry: float) -> float:
    """A free place holds infinity, and stays so."""
    return reinterpret(reinterpret(entry, np.int64) & ~_SITE_BITS, np.float64)  # type: ignore[no-any-return]


@inline
def insert(entries: Array, entry: float, width: int) -> int:
    """Returns the entry's place among the first `width`, or `width` if it was there already."""
    place = 0
    for first in range(0, width, LIST_LANES):
        place += popcount(bits(load(entries, first, LIST_LANES) < entry))
    held = at(entries, place)
    if reinterpret(held, np.int64) >> 1 == reinterpret(entry, np.int64) >> 1:
        return width
    shift(entries, entry, place & -LIST_LANES, width)
    return place


@inline
def shift(entries: Array, entry: float, start: int, width: int) -> None:
    """Put a new entry in its place, which is not before `start`, with no branch."""
    below = splat(0.0, LIST_LANES)
    for first in range(start, width, LIST_LANES):
        held = load(entries, first, LIST_LANES)
        store(entries, first, maximum(minimum(held, entry), shift_in(held, below)))
        below = held


DEGREE = 32  # the most links from a site
THINNING = 5  # level l holds the sites whose position is a multiple of 2 ** (THINNING * l)


@stored("approximate.beam.Links")
@record
class Links(NamedTuple):
    """A row of linked sites for each site of each level, filled up with the site itself."""

    rows: Array
    levels: Array  # the row at which each begins

    def row(self, level: int, site: int) -> int:
        return int(at(self.levels, level) + (site >> THINNING * level))


def new_links(count: int) -> Links:
    strides = [1]
    while strides[-1] * DEGREE < count:
        strides.append(strides[-1] << THINNING)
    owners = [np.arange(0, count, stride, dtype=np.int32) for stride in strides]
    starts = np.cumsum([0, *map(len, owners)])
    rows = aligned((int(starts[-1]), DEGREE), np.int32)
    rows[:] = np.concatenate(owners)[:, None]
    return Links(rows, starts[:-1])


@record
class Beam(NamedTuple):
    entries: Array  # ascending; the last bit says that the site's links have been followed
    seen: Array  # a cache of sites met in this pass: forgetting one costs only time
    passes: Array  # one number
    fresh: Array
    offers: Array

    def site(self, place: int) -> int:
        return site_of(at(self.entries, place))

    def distance(self, place: int) -> float:
        """Infinity for a free place."""
        return distance_of(at(self.entries, place))

    def keep(self, count: int, width: int) -> None:
        """Free all but the first `count` places, and let those sites' links be followed again."""
        for place in range(count):
            word = reinterpret(at(self.entries, place), np.int64) & -2
            store(self.entries, place, reinterpret(word, np.float64))
        for place in range(count, width + LIST_LANES):
            store(self.entries, place, math.inf)

    def unseen(self, links: Links, row: int) -> int:
        """List as `fresh` the sites of this row that this pass has not met, and count them."""
        mask, count = len(self.seen) - 1, 0
        number = self.passes[0] & mask
        for slot in range(DEGREE):
            site = at(links.rows, row * DEGREE + slot)
            mark = np.int32(site & ~mask | number)
            store(self.fresh, count, site)
            count += int(at(self.seen, site & mask) != mark)
            store(self.seen, site & mask, mark)
        return count

    def explore(self, guide: Guide, prepared: Any, links: Links, level: int, width: int) -> int:
        """Follow links until the best `width` sites have none left. Counts the distances."""
        self.passes[0] += 1
        if self.passes[0] & (len(self.seen) - 1) == 0:
            for slot in range(len(self.seen)):
                store(self.seen, slot, np.int32(0))
            self.passes[0] += 1
        place = steps = 0
        while place < width and at(self.entries, place) < math.inf:
            word = reinterpret(at(self.entries, place), np.int64)
            place += 1
            if word & 1:
                continue
            store(self.entries, place - 1, reinterpret(word | 1, np.float64))
            count = self.unseen(links, links.row(level, self.site(place - 1)))
            for number in range(count):
                guide.approach(at(self.fresh, number))
            worst, offers = at(self.entries, width - 1), 0
            for number in range(count):
                site = at(self.fresh, number)
                entry = entry_of(guide.kernel.distance(prepared, site, worst * ROUNDING), site)
                store(self.offers, offers, entry)
                offers += int(entry < worst)
            for number in range(offers):
                entry = at(self.offers, number)
                site = site_of(entry)
                prefetch(links.rows, links.row(level, site) * DEGREE)
                prefetch(links.rows, links.row(level, site) * DEGREE + DEGREE // 2)
                place = min(place, insert(self.entries, entry, width))
            steps += count
        return steps

    def search(self, guide: Guide, prepared: Any, links: Links, lowest: int, width: int) -> int:
        """Fill `width` places with near sites of level `lowest`, coming down from the top."""
        self.entries[0] = entry_of(guide.kernel.distance(prepared, 0, math.inf), 0)
        kept = steps = 1
        for level in range(len(links.levels) - 1, lowest - 1, -1):
            wanted = width if level == lowest else 1 + width // 16
            self.keep(min(kept, wanted), wanted)
            steps += self.explore(guide, prepared, links, level, wanted)
            kept = wanted
        return steps


def new_beam(width: int, room: int) -> Beam:
    """For searches of about this width, and of at most `room`."""
    seen = np.zeros(1 << max(48 * width, 1024).bit_length(), np.int32)
    lists = np.empty(DEGREE, np.int32), np.empty(DEGREE)
    return Beam(
        np.empty(max(room, DEGREE + 1) + 2 * LIST_LANES), seen, np.zeros(1, np.int64), *lists
    )
