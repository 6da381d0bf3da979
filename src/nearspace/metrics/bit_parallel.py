"""Edit distances by recurrences that advance 64 cells of a column at once.

The query is cut into stripes of 64 characters. A state holds the bits where the stripe's column
steps up and where it steps down; `match` has the bits whose character is the site's next one; and
`carry` passes from a stripe to the one below. Each may be one word, or a vector with a stripe in
each lane. With no match and no carry, a step leaves the first state as it is.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from nearspace._jit import Array, Family, aligned, inline, kernel, record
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
from nearspace.metrics.base import DistanceKernel, Filler, Tile
from nearspace.points.ragged import Ragged, Runs

STRIPE = 64
WAVE = 8  # stripes that advance together
_LONG = 3 * WAVE * STRIPE  # characters, beyond which a narrow band is worth a try
_NARROW = 128  # edits
_PLACES = 32  # that are compared at once
_LANES = 8  # queries that advance together
_LONGEST_IN_LANE = 4096  # a longer query is left to `distance`, which tries a narrow band first


class Recurrence(Family, Protocol):
    @property
    def substitutes(self) -> bool: ...

    def begin(self, zero: Any) -> Any:
        """The state before the site's first character, and the carry into the first stripe."""

    def step(self, state: Any, match: int, carry: int) -> Any:
        """The state after one more character, and the carry into the next stripe."""

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        """The distance, from how much the last column rises."""
        return site_size + rise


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
class Edits(Recurrence):
    """Levenshtein distance, after Myers (1999) and Hyyrö (2003)."""

    substitutes: bool = True

    def begin(self, zero: Any) -> Any:
        return (zero - 1, zero), 1

    def step(self, state: Any, match: int, carry: int) -> Any:
        up, down = state
        up, down, carry = _advance(up, down, _free(up, down, match, carry), carry)
        return (up, down), carry


@record
class Swaps(Recurrence):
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


@record
class Indels(Recurrence):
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
class GappedSwaps(Recurrence):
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


@inline
def _run_stripe(kernel: AlignmentKernel, site: int, stripe: int, places: Any, known: int) -> Any:
    """Every query's state at the end of these places. The carries are `known` up to that place."""
    pattern, start = kernel.pattern, kernel.sites.start(site)
    state, edge = kernel.rule.begin(splat(np.int64(0), _LANES))
    for place in range(known, places[1]):
        store(kernel.carries, place * _LANES, splat(np.int64(edge), _LANES))
    for place in range(*places):
        row = pattern.row(kernel.sites.at(start + place))
        match = load(pattern.masks, row + stripe * _LANES, _LANES)
        state, carry = kernel.rule.step(state, match, load(kernel.carries, place * _LANES, _LANES))
        store(kernel.carries, place * _LANES, carry)
    return state


@inline
def _align(kernel: AlignmentKernel, site: int, sizes: Array, rises: Array) -> None:
    """For queries of these ascending sizes, how much the last column rises."""
    length, longest, known = kernel.sites.size(site), sizes[_LANES - 1], 0
    low = diagonals(longest, length, farthest(kernel.rule, longest, length))[0]
    high = diagonals(sizes[0], length, farthest(kernel.rule, sizes[0], length))[1]
    store(rises, 0, splat(np.int64(0), _LANES))
    for top in range(0, longest, STRIPE):
        places = max(top + low, 0), min(top + STRIPE + high, length)
        state, known = _run_stripe(kernel, site, top // STRIPE, places, known), places[1]
        for lane in range(_LANES):
            rows = sizes[lane] - top
            rises[lane] += climb(state[0][lane], state[1][lane], rows) if rows > 0 else 0


@kernel
def _fill_lanes(
    kernel: AlignmentKernel, order: Array, tile: Tile, scratch: Array, out: Array
) -> None:
    pattern, sizes, rises = kernel.pattern, scratch[0], scratch[1]
    for first in range(0, len(order), _LANES):
        pattern.release()
        for lane in range(_LANES):
            pattern.held[lane] = order[min(first + lane, len(order) - 1)]
            sizes[lane] = pattern.queries.size(pattern.held[lane])
        pattern.mark()
        for site in range(tile.left, tile.right):
            _align(kernel, site, sizes, rises)
            for lane in range(_LANES):
                distance = kernel.rule.score(rises[lane], sizes[lane], kernel.sites.size(site))
                store(out, pattern.held[lane] * out.shape[1] + site, float(distance))


def lane_cost(sites: Ragged, queries: Ragged) -> float:
    """The nanoseconds that all the pairs take."""
    each = 40 + 4.3 * sites.mean_size * (queries.mean_size // STRIPE + 1)
    return 2e4 + 5 * len(queries.codes) + -(-len(queries) // _LANES) * len(sites) * each


def lane_filler(kernel: AlignmentKernel, sites: Ragged, queries: Ragged) -> Filler:
    """Measure from a few queries to one site at a time, with each query in its own lane."""
    sizes = queries.sizes

    def fill(tile: Tile, distances: Array) -> bool:
        order = tile.top + sizes[tile.top : tile.bottom].argsort()  # all lanes wait for the longest
        short = np.count_nonzero(sizes[order] <= _LONGEST_IN_LANE)
        distances[order[short:], tile.left : tile.right] = np.nan
        pattern = new_pattern(sites, queries.runs, min(queries.longest, _LONGEST_IN_LANE), _LANES)
        carries = aligned((sites.longest, _LANES), np.int64)
        packet = kernel._replace(pattern=pattern, carries=carries)  # type: ignore[attr-defined]
        _fill_lanes(packet, order[:short], tile, np.empty((2, _LANES), np.int64), distances)
        return bool(short < len(order))

    pairs = 5e6 * len(sites) * len(queries) / lane_cost(sites, queries)
    side = (int(pairs**0.5) // _LANES + 1) * _LANES
    return Filler(fill, side, side, mirrors=True)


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
