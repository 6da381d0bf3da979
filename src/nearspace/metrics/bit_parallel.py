"""Edit distances by recurrences that advance 64 cells of a column at once.

The query is cut into stripes of 64 characters. A state holds the bits where the stripe's column
steps up and where it steps down; `match` has the bits whose character is the site's next one; and
`carry` passes from a stripe to the one below. Each may be one word, or a vector with a stripe in
each lane. With no match and no carry, a step leaves the first state as it is.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from nearspace._jit import Array, aligned, inline, record
from nearspace._jit.vectors import (
    Vector,
    at,
    bits,
    lane_numbers,
    load,
    popcount,
    shift_in,
    splat,
    store,
    where,
)
from nearspace.metrics.base import DistanceKernel
from nearspace.points.ragged import Ragged, Runs

STRIPE = 64
WAVE = 8  # stripes that advance together
_LONG = 3 * WAVE * STRIPE  # characters, beyond which a narrow band is worth a try
_NARROW = 128  # edits
_PLACES = 32  # that are compared at once


class Recurrence(Protocol):
    @property
    def substitutes(self) -> bool: ...

    def begin(self, zero: Any) -> Any:
        """The state before the site's first character, and the carry into the first stripe."""

    def step(self, state: Any, match: int, carry: int) -> Any:
        """The state after one more character, and the carry into the next stripe."""

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        """The distance, from how much the last column rises."""


@inline
def _not(word: int) -> int:
    return word ^ -1


@inline
def _top(word: int) -> int:
    return (word >> 63) & 1


@inline
def climb(up: int, down: int, rows: int) -> int:
    """How much the column rises over the first `rows` of a stripe: all, if there are more."""
    unused = np.int64(-2) << (min(rows, STRIPE) - 1)
    return popcount(up & ~unused) - popcount(down & ~unused)  # type: ignore[no-any-return]


@inline
def diagonals(size: int, length: int, edits: int) -> tuple[int, int]:
    """The least and most that a site's place can lead a query's, within so many edits."""
    return ((length - size - edits) >> 1) - 2, ((length - size + edits) >> 1) + 2


@inline
def farthest(rule: Recurrence, size: int, length: int) -> int:
    """The most edits between strings of these sizes."""
    return max(size, length) if rule.substitutes else size + length


@inline
def _advance(up: int, down: int, free: int, carry: int) -> tuple[int, ...]:
    """The new steps and carry, from the cells that equal their upper left neighbor."""
    no_rise, fall = _not(down) & (free | up), free & up
    below = (_top(no_rise) ^ 1) | (_top(fall) << 1)
    no_rise, fall = (no_rise << 1) | (_not(carry) & 1), (fall << 1) | ((carry >> 1) & 1)
    return fall | (_not(free) & no_rise), _not(no_rise) & free, below


@inline
def _free(up: int, down: int, match: int, carry: int) -> int:
    match = match | ((carry >> 1) & 1)
    return (((match & up) + up) ^ up) | match | down


@record
class Edits(NamedTuple):
    """Levenshtein distance, after Myers (1999) and Hyyrö (2003)."""

    substitutes: bool = True

    def begin(self, zero: Any) -> Any:
        return (zero - 1, zero), 1

    def step(self, state: Any, match: int, carry: int) -> Any:
        up, down = state
        up, down, carry = _advance(up, down, _free(up, down, match, carry), carry)
        return (up, down), carry

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        return site_size + rise


@record
class Swaps(NamedTuple):
    """Optimal string alignment. The state also holds the last column's free cells and match."""

    substitutes: bool = True

    def begin(self, zero: Any) -> Any:
        return (zero - 1, zero, zero, zero), 1

    def step(self, state: Any, match: int, carry: int) -> Any:
        up, down, was_free, matched = state
        opening = _not(was_free) & match
        free = _free(up, down, match, carry) | (((opening << 1) | (carry >> 2)) & matched)
        up, down, carry = _advance(up, down, free, carry)
        return (up, down, free, match), carry | (_top(opening) << 2)

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        return site_size + rise


@record
class Indels(NamedTuple):
    """Steps up mark the query's characters outside a longest common subsequence."""

    substitutes: bool = False

    def begin(self, zero: Any) -> Any:
        return (zero - 1, zero), 0

    def step(self, state: Any, match: int, carry: int) -> Any:
        up, down = state
        taken = up & match
        total = up + taken + carry
        return (total | (up ^ taken), down), _top(taken | (up & _not(total)))

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        return site_size - query_size + 2 * rise


@record
class GappedSwaps(NamedTuple):
    """Damerau distance. A best swap has a gap on one side only, and saves an edit only if the
    distance rises all along that gap. The state adds the swaps that are open along each row.
    """

    substitutes: bool = True

    def begin(self, zero: Any) -> Any:
        return (zero - 1, zero, zero, zero, zero), 1

    def step(self, state: Any, match: int, carry: int) -> Any:
        up, down, was_free, matched, along = state
        opening = _not(was_free) & match
        downward = ((opening | up) + opening + ((carry >> 2) & 1)) ^ (up & _not(opening))
        closed = (downward & matched) | (along & ((match << 1) | ((carry >> 3) & 1)))
        free = _free(up, down, match | closed, carry)
        rose = ((down | _not(free | up)) << 1) | (carry & 1)
        along = (match & _not((free << 1) | (carry >> 4))) | (along & rose)
        passed = _top(opening | (up & downward)) << 2 | _top(match) << 3 | _top(free) << 4
        up, down, carry = _advance(up, down, free, carry)
        return (up, down, free, match, along), carry | passed

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        return site_size + rise


@inline
def pair_cost(aligns: bool, size: float, length: float) -> float:
    """The nanoseconds from a query of this size to a site of this length, with no cutoff."""
    if not aligns:
        return 8 + 0.08 * length
    return 8 + length * (2.5 if size <= STRIPE else 9.0 * (size // (WAVE * STRIPE) + 1))


@record
class Pattern(NamedTuple):
    """For each character, the bits of the places where a query has it. Each query has a lane."""

    queries: Runs
    slots: Array  # each character's row of `masks`; 0, which is empty, if the queries lack it
    masks: Array  # a column for each stripe and lane
    held: Array  # for each lane its query, or -1

    def hold(self, query: int) -> None:
        if self.held[0] != query:
            self.release()
            self.held[0] = query
            self.mark()

    def slot(self, position: int) -> int:
        return min(self.queries.at(position), len(self.slots) - 1)  # no site has the last character

    def release(self) -> None:
        """Leave every slot and mask empty."""
        lanes = len(self.held)
        for lane, query in enumerate(self.held):
            for place in range(self.queries.size(query) if query >= 0 else 0):
                row = self.row(self.slot(self.queries.start(query) + place))
                store(self.masks, row + (place >> 6) * lanes + lane, np.int64(0))
        for query in self.held:
            for place in range(self.queries.size(query) if query >= 0 else 0):
                store(self.slots, self.slot(self.queries.start(query) + place), np.int32(0))

    def mark(self) -> None:
        """Set the bits of the held queries."""
        lanes, used = len(self.held), 0
        for lane, query in enumerate(self.held):
            for place in range(self.queries.size(query)):
                code = self.slot(self.queries.start(query) + place)
                slot = np.int64(at(self.slots, code))
                used += int(slot == 0)
                slot += used * int(slot == 0)
                store(self.slots, code, np.int32(slot))
                cell = slot * self.masks.shape[1] + (place >> 6) * lanes + lane
                store(self.masks, cell, at(self.masks, cell) | np.int64(1) << (place & 63))

    def row(self, code: int) -> int:
        return at(self.slots, code) * self.masks.shape[1]  # type: ignore[no-any-return]

    def staggered(self, rows: tuple[int, ...], first: int) -> Vector:
        """In lane i, the match of stripe `first + i` from the row of that lane."""
        match = splat(np.int64(0), WAVE)
        for lane in range(WAVE):
            match = where(
                lane_numbers(WAVE) == lane, load(self.masks, rows[lane] + first, WAVE), match
            )
        return match


def new_pattern(sites: Ragged, queries: Runs, longest: int, lanes: int = 1) -> Pattern:
    slots, columns = np.zeros(sites.code_limit + 1, np.int32), (longest // STRIPE + 1) * lanes
    shape = min(longest * lanes, len(slots)) + 1, columns + -columns % WAVE
    return Pattern(queries, slots, aligned(shape, np.int64), np.full(lanes, -1))


@record
class AlignmentKernel(DistanceKernel):
    rule: Recurrence
    sites: Runs
    pattern: Pattern
    carries: Array  # one for each character of a site, after WAVE spare ones

    def prepare(self, query: int) -> int:
        self.pattern.hold(query)
        return self.pattern.queries.size(query)

    def distance(self, size: int, site: int, cutoff: float) -> float:
        start, length = self.sites.start(site), self.sites.size(site)
        if size == 0 or length == 0 or abs(size - length) > cutoff:
            return float(abs(size - length))
        if size <= STRIPE:
            state, edge = self.rule.begin(np.int64(0))
            for position in range(start, start + length):
                match = at(self.pattern.masks, self.pattern.row(self.sites.at(position)))
                state = self.rule.step(state, match, edge)[0]
            return float(self.rule.score(climb(state[0], state[1], size), size, length))
        most = int(min(cutoff, farthest(self.rule, size, length)))
        edits = min(most, abs(size - length) + _NARROW) if size > _LONG else most
        while True:
            found = self.in_band(size, site, edits)
            if found <= edits or edits == most:
                return float(found)
            edits = most = min(most, found)

    def in_band(self, size: int, site: int, edits: int) -> int:
        """The distance if it is at most `edits`, and otherwise no less than the distance."""
        length, rise, known = self.sites.size(site), 0, 0
        low, high = diagonals(size, length, edits)
        for top in range(0, size, WAVE * STRIPE):
            left, right = max(top + low, 0), min(top + WAVE * STRIPE + high, length)
            rise += self.wave(size, self.sites.start(site), top, (left, right), known)
            known = right
        return self.rule.score(rise, size, length)

    def wave(self, size: int, start: int, top: int, places: tuple[int, int], known: int) -> int:
        """How much the last of these columns rises in the stripes from row `top` on.

        Each stripe runs one place behind the one above, whose carry it needs. The carries into
        the first are `known` up to that place.
        """
        (left, right), carry = places, splat(np.int64(0), WAVE)
        state, edge = self.rule.begin(carry)
        rise, rows = 0, (0, 0, 0, 0, 0, 0, 0, 0)
        for place in range(left, right + min(WAVE - 1, (size - top - 1) >> 6)):
            row = self.pattern.row(self.sites.at(start + place)) if place < right else 0
            rows = (row,) + rows[:-1]  # noqa: RUF005
            entering = at(self.carries, place + WAVE) if place < known else edge
            carry = shift_in(carry, splat(np.int64(entering), WAVE))
            state, carry = self.rule.step(state, self.pattern.staggered(rows, top >> 6), carry)
            store(self.carries, place + 1, carry[WAVE - 1])
            done = place + 1 - right
            if done >= 0:
                rise += climb(state[0][done], state[1][done], size - top - done * STRIPE)
        return rise


@record
class MismatchKernel(DistanceKernel):
    sites: Runs
    queries: Runs

    def distance(self, query: int, site: int, cutoff: float) -> float:
        size, length = self.queries.size(query), self.sites.size(site)
        ours, theirs, same = self.queries.start(query), self.sites.start(site), 0
        shared = min(size, length)
        for place in range(0, shared - _PLACES + 1, _PLACES):
            letters = load(self.queries.codes, ours + place, _PLACES)
            same += popcount(bits(letters == load(self.sites.codes, theirs + place, _PLACES)))
        for place in range(shared - shared % _PLACES, shared):
            same += self.queries.at(ours + place) == self.sites.at(theirs + place)
        return float(max(size, length) - same)
