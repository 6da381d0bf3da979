"""Each site's best candidates so far. Any thread may add to any list.

A list ends as the least entries that were offered, in whatever order, so threads change nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, record
from nearspace._jit.vectors import bits, exchange, load, minimum, prefetch, row, where
from nearspace.approximate.entries import LANES, ROUNDING, shift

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
        for place in range(0, len(entries), LANES):
            known |= bits(load(entries, place, LANES) == entry)
        shift(entries, where(known == 0, entry, math.inf), 0, len(entries))

    def lock(self, owner: int) -> None:
        while exchange(self.limits, owner, np.float32(_LOCKED)) == _LOCKED:
            continue

    def release(self, owner: int) -> None:
        worst = load(self.entries, (owner + 1) * self.entries.shape[1] - 1, 0.0)
        exchange(self.limits, owner, np.float32(minimum(worst * ROUNDING, _OPEN)))

    def file(self, owners: Array, entries: Array, count: int) -> None:
        """Add the first `count` entries, each to its owner's list."""
        width = self.entries.shape[1]
        for number in range(count):
            soon = load(owners, min(number + 8, count - 1), 0.0)
            for place in range(0, width, LANES):
                prefetch(self.entries, soon * width + place)
            owner, entry = load(owners, number, 0.0), load(entries, number, 0.0)
            self.lock(owner)
            self.add(owner, entry)
            self.release(owner)


def new_shortlists(sites: int, width: int) -> Shortlists:
    """`width` is a multiple of 8. Each list must be cleared first, and released when started."""
    return Shortlists(aligned((sites, width), np.float64), np.empty(sites, np.float32))
