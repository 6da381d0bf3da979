"""Edit-distance recurrences that advance 64 cells of a column at once.

The query is cut into stripes of 64 characters. A state holds the bits where the stripe's column
steps up and where it steps down; `match` has the bits whose character is the site's next one; and
`carry` passes from a stripe to the one below. Each formula serves an int64 or a vector of them.
"""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import inline, record
from nearspace._jit.vectors import Vector, popcount

STRIPE = 64


@inline
def _top(word: Vector) -> Vector:
    return (word >> 63) & 1


@inline
def climb(up: int, down: int, rows: int) -> int:
    """How much the column rises over the first `rows` of a stripe: all, if there are more."""
    unused = np.int64(-2) << (min(rows, STRIPE) - 1)
    return popcount(up & ~unused) - popcount(down & ~unused)  # type: ignore[no-any-return]


@inline
def _advance(up: Vector, down: Vector, free: Vector, carry: Vector) -> tuple[Vector, ...]:
    """The new steps and carry, from the cells that equal their upper left neighbor."""
    right_up, right_down = down | ((free | up) ^ -1), free & up
    below = _top(right_up) | (_top(right_down) << 1)
    right_up, right_down = (right_up << 1) | (carry & 1), (right_down << 1) | ((carry >> 1) & 1)
    return right_down | ((free | right_up) ^ -1), right_up & free, below


@inline
def _free(up: Vector, down: Vector, match: Vector, carry: Vector) -> Vector:
    match = match | ((carry >> 1) & 1)
    return (((match & up) + up) ^ up) | match | down


@record
class Edits(NamedTuple):
    """Levenshtein distance, after Myers (1999) and Hyyrö (2003)."""

    unused: int = 0

    def begin(self, zero: Vector) -> Any:
        """The state before the site's first character, and the carry into the first stripe."""
        return (zero - 1, zero), zero + 1

    def step(self, state: Any, match: Vector, carry: Vector) -> Any:
        up, down = state
        up, down, carry = _advance(up, down, _free(up, down, match, carry), carry)
        return (up, down), carry

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        return site_size + rise


@record
class Swaps(NamedTuple):
    """Optimal string alignment. The state also holds the last column's free cells and match."""

    unused: int = 0

    def begin(self, zero: Vector) -> Any:
        return (zero - 1, zero, zero, zero), zero + 1

    def step(self, state: Any, match: Vector, carry: Vector) -> Any:
        up, down, was_free, matched = state
        opening = (was_free ^ -1) & match
        free = _free(up, down, match, carry) | (((opening << 1) | (carry >> 2)) & matched)
        up, down, carry = _advance(up, down, free, carry)
        return (up, down, free, match), carry | (_top(opening) << 2)

    score = Edits.score


@record
class Indels(NamedTuple):
    """Steps up mark the query's characters outside a longest common subsequence."""

    unused: int = 0

    def begin(self, zero: Vector) -> Any:
        return (zero - 1, zero), zero

    def step(self, state: Any, match: Vector, carry: Vector) -> Any:
        up, down = state
        taken = up & match
        total = up + taken + carry
        return (total | (up ^ taken), down), _top(taken | (up & (total ^ -1)))

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        return site_size - query_size + 2 * rise


@record
class Unmatched(NamedTuple):
    """The longer string's characters outside a longest common subsequence.

    No edit or swap removes more than one, so this is a lower bound on every edit distance.
    """

    unused: int = 0

    begin = Indels.begin
    step = Indels.step

    def score(self, rise: int, query_size: int, site_size: int) -> int:
        return rise + max(site_size - query_size, 0)
