"""Edit-distance recurrences that advance 64 cells of a column at once.

The query is cut into stripes of 64 characters. A state holds the bits where the stripe's column
steps up and where it steps down; `match` has the bits whose character is the site's next one; and
`carry` passes from a stripe to the one below. Each may be one word, or a vector with a stripe in
each lane. With no match and no carry, a step leaves the first state as it is.
"""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import inline, record
from nearspace._jit.vectors import popcount

STRIPE = 64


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
def farthest(rule: Any, size: int, length: int) -> int:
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
        """The state before the site's first character, and the carry into the first stripe."""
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
