"""The exact distances between strings."""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import load, store
from nearspace.metrics.bit_parallel import STRIPE, climb
from nearspace.points.ragged import Ragged, Runs


@record
class Pattern(NamedTuple):
    """For each character, the bits of the places where one query has it."""

    queries: Runs
    slots: Array  # each character's column of `masks`; 0, which is empty, if the query lacks it
    masks: Array  # a row for each stripe
    held: Array  # one number: the query, or -1

    def hold(self, query: int) -> None:
        last = self.held[0]
        if last == query:
            return
        self.held[0], beyond = query, len(self.slots) - 1  # no site has the last character
        if last >= 0:
            for position in range(self.queries.start(last), self.queries.start(last + 1)):
                store(self.slots, min(self.queries.at(position), beyond), np.int32(0))
        start, size, used = self.queries.start(query), self.queries.size(query), 0
        for place in range(size):
            code = min(self.queries.at(start + place), beyond)
            if load(self.slots, code, 0.0) == 0:
                used += 1
                store(self.slots, code, np.int32(used))
                for stripe in range((size + STRIPE - 1) >> 6):
                    store(self.masks, stripe * self.masks.shape[1] + used, np.int64(0))
            cell = (place >> 6) * self.masks.shape[1] + load(self.slots, code, 0.0)
            store(self.masks, cell, load(self.masks, cell, 0.0) | np.int64(1) << (place & 63))

    def match(self, stripe: int, code: int) -> int:
        slot = load(self.slots, code, 0.0)
        return load(self.masks, stripe * self.masks.shape[1] + slot, 0.0)  # type: ignore[no-any-return]


def new_pattern(sites: Ragged, queries: Ragged) -> Pattern:
    slots = np.zeros(sites.code_limit + 1, np.int32)
    shape = queries.longest // STRIPE + 1, min(queries.longest, len(slots)) + 1
    return Pattern(queries.runs, slots, np.zeros(shape, np.int64), np.full(1, -1))


@record
class AlignmentRuler(NamedTuple):
    rule: Any  # a recurrence from `bit_parallel`
    sites: Runs
    pattern: Pattern
    carries: Array  # one for each character of a site

    def focus(self, query: int) -> int:
        self.pattern.hold(query)
        return self.pattern.queries.size(query)

    def span(self, distance: float) -> float:
        return distance

    def distance(self, size: int, site: int, cutoff: float) -> float:
        start, length = self.sites.start(site), self.sites.size(site)
        if size == 0 or abs(size - length) > cutoff:
            return float(abs(size - length))
        fresh, edge = self.rule.begin()
        if size <= STRIPE:
            state = fresh
            for position in range(start, start + length):
                match = self.pattern.match(0, self.sites.at(position))
                state = self.rule.step(state, match, edge)[0]
            return float(self.rule.score(climb(state[0], state[1], size), size, length))
        rise = 0
        for stripe in range((size + STRIPE - 1) >> 6):
            state = fresh
            for place in range(length):
                match = self.pattern.match(stripe, self.sites.at(start + place))
                carry = load(self.carries, place, 0.0) if stripe else edge
                state, carry = self.rule.step(state, match, carry)
                store(self.carries, place, carry)
            rise += climb(state[0], state[1], size - stripe * STRIPE)
        return float(self.rule.score(rise, size, length))


@record
class MismatchRuler(NamedTuple):
    sites: Runs
    queries: Runs

    def focus(self, query: int) -> int:
        return query

    def span(self, distance: float) -> float:
        return distance

    def distance(self, query: int, site: int, cutoff: float) -> float:
        size, length = self.queries.size(query), self.sites.size(site)
        ours, theirs, same = self.queries.start(query), self.sites.start(site), 0
        for place in range(min(size, length)):
            same += self.queries.at(ours + place) == self.sites.at(theirs + place)
        return float(max(size, length) - same)
