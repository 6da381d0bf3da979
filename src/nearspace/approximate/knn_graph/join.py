"""Fill each site's shortlist from the pairs that meet in clusters. A pair serves both of its sites.

Any thread may add to any list. A list ends as the least entries that were offered, in whatever
order, so threads change nothing.
"""

import itertools
import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, kernel, record, run_chunks
from nearspace._jit.vectors import (
    at,
    bits,
    exchange,
    load,
    lowest_bit,
    max_lane,
    maximum,
    min_lane,
    minimum,
    popcount,
    prefetch,
    row,
    splat,
    store,
    where,
)
from nearspace.approximate.beam import LIST_LANES, ROUNDING, entry_of, shift
from nearspace.approximate.knn_graph.clusters import Groups
from nearspace.approximate.knn_graph.codes import LANES, SLOTS, Coded, Panel, new_panel

_OPEN = 3e38  # the limit of a list that is not full
_LOCKED = math.inf


@record
class Shortlists(NamedTuple):
    entries: Array  # a sorted row for each site, which has the site itself too
    limits: Array  # no key above this can enter the row; a stale limit is only higher

    def clear(self, owner: int) -> None:
        row(self.entries, owner).fill(math.inf)

    def add(self, owner: int, entry: float) -> None:
        """By the only thread that has this list."""
        entries, known = row(self.entries, owner), 0
        for place in range(0, len(entries), LIST_LANES):
            known |= bits(load(entries, place, LIST_LANES) == entry)
        shift(entries, where(known == 0, entry, math.inf), 0, len(entries))

    def lock(self, owner: int) -> None:
        while exchange(self.limits, owner, np.float32(_LOCKED)) == _LOCKED:
            continue

    def release(self, owner: int) -> None:
        worst = at(self.entries, (owner + 1) * self.entries.shape[1] - 1)
        exchange(self.limits, owner, np.float32(minimum(worst * ROUNDING, _OPEN)))

    def file(self, owners: Array, entries: Array, count: int) -> None:
        """Add the first `count` entries, each to its owner's list."""
        width = self.entries.shape[1]
        for number in range(count):
            soon = at(owners, min(number + 8, count - 1))
            for place in range(0, width, LIST_LANES):
                prefetch(self.entries, soon * width + place)
            owner, entry = at(owners, number), at(entries, number)
            self.lock(owner)
            self.add(owner, entry)
            self.release(owner)


def new_shortlists(sites: int, width: int) -> Shortlists:
    """`width` is a multiple of 8. Each list must be cleared first, and released when started."""
    return Shortlists(aligned((sites, width), np.float64), np.empty(sites, np.float32))


_OFFERS = 256  # that are filed together, so that their lists can be fetched ahead
_MOST_CODES = 1 << 35  # multiplied in one call of a kernel, which takes under a second


class _Offers(NamedTuple):
    owners: Array
    entries: Array
    limits: Array  # of the members


def join(coded: Coded, members: Groups, waves: Iterable[Groups], width: int, threads: int) -> Array:
    """A row of `width` entries for each site. Free places hold infinity."""
    lists, largest = new_shortlists(len(coded.words), width), int(np.diff(members.starts).max())

    def work(visitors: Groups, start: int, stop: int) -> None:
        panel = new_panel(coded, largest)
        room = panel.keys.shape[1]
        size = _OFFERS + 2 * SLOTS * room + 1
        offers = _Offers(np.empty(size, np.int32), np.empty(size), np.zeros(room, np.float32))
        span = visitors._replace(starts=visitors.starts.clip(start, stop))
        _join(panel, coded, members, span, visitors is members, lists, offers)

    most = _MOST_CODES // (largest * (coded.width + 64)) + 1
    for visitors in itertools.chain([members], waves):
        limits = {"smallest": min(most, 1024), "largest": most}
        run_chunks(partial(work, visitors), len(visitors.sites), threads, label="Joining", **limits)
    return lists.entries


@kernel
def _join(
    panel: Panel,
    coded: Coded,
    members: Groups,
    visitors: Groups,
    at_home: bool,
    lists: Shortlists,
    offers: _Offers,
) -> None:
    for cluster in range(len(members.starts) - 2):
        own = members.sites[members.starts[cluster] : members.starts[cluster + 1]]
        others = visitors.sites[visitors.starts[cluster] : visitors.starts[cluster + 1]]
        if len(own) and len(others):
            panel.hold(coded, own)
            if at_home:
                _start_lists(panel, coded, others, lists)
            else:
                _receive(panel, coded, own, others, lists, offers)


@inline
def _start_lists(panel: Panel, coded: Coded, sites: Array, lists: Shortlists) -> None:
    for first in range(0, len(sites), SLOTS):
        for slot in range(panel.meet(coded, sites, first)):
            site, keys = sites[first + slot], row(panel.keys, slot)[: panel.room()]
            lists.clear(site)
            limit = _bound(keys, lists.entries.shape[1])
            for start in range(0, len(keys), LANES):
                passing = bits(load(keys, start, LANES) <= limit)
                while passing:
                    place, passing = start + lowest_bit(passing), passing & (passing - 1)
                    member = at(panel.members, place)
                    lists.add(site, entry_of(at(keys, place), member))
            lists.release(site)


@inline
def _bound(keys: Array, count: int) -> Any:
    """A limit that the least `count` keys pass, and not many more."""
    lows, highs = splat(np.float32(math.inf), LANES), splat(np.float32(0), LANES)
    for start in range(0, len(keys), LANES):
        lows = minimum(load(keys, start, LANES), lows)
        highs = maximum(load(keys, start, LANES), highs)
    low, high = maximum(min_lane(lows), np.float32(0)), max_lane(highs)
    for _ in range(8):
        middle, below = (low + high) * np.float32(0.5), 0
        for start in range(0, len(keys), LANES):
            below += popcount(bits(load(keys, start, LANES) <= middle))
        low, high = where(below < count, middle, low), where(below < count, high, middle)
    return high * np.float32(ROUNDING)


@inline
def _receive(
    panel: Panel, coded: Coded, members: Array, visitors: Array, lists: Shortlists, offers: _Offers
) -> None:
    made = 0
    for first in range(0, len(visitors), SLOTS):
        if made >= _OFFERS or first == 0:
            lists.file(offers.owners, offers.entries, made)
            made = 0
            for place, member in enumerate(members):
                store(offers.limits, place, at(lists.limits, member))
        for visitor in visitors[first : first + SLOTS]:
            prefetch(lists.limits, visitor)
        for slot in range(panel.meet(coded, visitors, first)):
            visitor = visitors[first + slot]
            made = _offer(panel, slot, visitor, at(lists.limits, visitor), offers, made)
    lists.file(offers.owners, offers.entries, made)


@inline
def _offer(panel: Panel, slot: int, visitor: int, limit: float, offers: _Offers, made: int) -> int:
    """Add the pairs that either site's limit lets pass to the `made` offers, and count anew."""
    keys = row(panel.keys, slot)
    for start in range(0, panel.room(), LANES):
        limits = maximum(load(offers.limits, start, LANES), limit)
        passing = bits(load(keys, start, LANES) <= limits)
        while passing:
            place, passing = start + lowest_bit(passing), passing & (passing - 1)
            key, member = at(keys, place), at(panel.members, place)
            store(offers.owners, made, visitor)
            store(offers.entries, made, entry_of(key, member))
            made += int(key <= limit)
            store(offers.owners, made, member)
            store(offers.entries, made, entry_of(key, visitor))
            made += int(key <= at(offers.limits, place))
    return made
