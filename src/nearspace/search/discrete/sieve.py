"""Bound the edit distance of several candidates at once, one in each lane of a vector."""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import load, prefetch, splat, store
from nearspace.metrics.bit_parallel import STRIPE, climb
from nearspace.metrics.string_rulers import Pattern, new_pattern
from nearspace.points.ragged import Ragged, Runs
from nearspace.search.seeker import Seeker

LANES = 8


@record
class Sieve(NamedTuple):
    rule: Any  # a recurrence from `bit_parallel`
    sites: Runs
    pattern: Pattern
    waiting: Array  # the candidates, then their number
    matches: Array  # a vector for each character of a site
    carries: Array
    ends: Array  # the two vectors of the last state
    rises: Array

    def take(self, seeker: Seeker, query: int, site: int) -> None:
        count = self.waiting[LANES]
        store(self.waiting, count, site)
        prefetch(self.sites.codes, self.sites.start(site))
        self.waiting[LANES] = count + 1
        if count + 1 == LANES:
            self.flush(seeker, query)

    def flush(self, seeker: Seeker, query: int) -> None:
        count, size = self.waiting[LANES], self.pattern.queries.size(query)
        self.waiting[LANES], length = 0, 0
        self.pattern.hold(query)
        for lane in range(count):
            length, self.rises[lane] = max(length, self.sites.size(self.waiting[lane])), 0
        for stripe in range((size + STRIPE - 1) >> 6):
            for lane in range(count):
                self.look_up(stripe, lane, length)
            self.sweep(stripe, length, size <= STRIPE)
            for lane in range(count):
                self.rises[lane] += climb(
                    self.ends[0, lane], self.ends[1, lane], size - stripe * STRIPE
                )
        seeker.tally.work[0] += count * length * (size // STRIPE + 1)
        for lane in range(count):
            site = self.waiting[lane]
            padding = length - self.sites.size(site)  # each added character is one edit at most
            if self.rule.score(self.rises[lane], size, length) - padding <= seeker.span(query):
                seeker.visit(query, seeker.ruler.focus(query), site)

    def look_up(self, stripe: int, lane: int, length: int) -> None:
        site = load(self.waiting, lane, 0.0)
        start, size = self.sites.start(site), self.sites.size(site)
        for place in range(size):
            match = self.pattern.match(stripe, self.sites.at(start + place))
            store(self.matches, place * LANES + lane, match)
        for place in range(size, length):
            store(self.matches, place * LANES + lane, np.int64(0))

    def sweep(self, stripe: int, length: int, alone: bool) -> None:
        state, edge = self.rule.begin(splat(np.int64(0), LANES))
        if alone:
            for at in range(0, length * LANES, LANES):
                state = self.rule.step(state, load(self.matches, at, LANES), edge)[0]
        else:
            for at in range(0, length * LANES, LANES):
                carry = load(self.carries, at, LANES) if stripe else edge
                state, carry = self.rule.step(state, load(self.matches, at, LANES), carry)
                store(self.carries, at, carry)
        store(self.ends, 0, state[0])
        store(self.ends, LANES, state[1])


def new_sieve(rule: Any, sites: Ragged, queries: Ragged) -> Sieve:
    matches, carries = np.zeros((2, sites.longest * LANES), np.int64)
    scratch = matches, carries, np.empty((2, LANES), np.int64), np.empty(LANES, np.int64)
    return Sieve(
        rule, sites.runs, new_pattern(sites, queries), np.zeros(LANES + 1, np.int64), *scratch
    )
