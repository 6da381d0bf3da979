"""Count, for 512 sites at once, how many of a query's features each one has.

A line holds one bit for each site of a block. The counts are kept in binary, one line for each
digit, so that adding a feature to all 512 counts takes a few vector operations.
"""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, record
from nearspace._jit.vectors import Vector, at, bits, load, splat, store

LANES = 8  # words in a line
BLOCK = 64 * LANES
HALF = 32  # of a word: the sites whose bits one comparison of vectors yields
STEP = 8  # features that are added together
_DIGITS = 32
_WAITING = _DIGITS * LANES


@inline
def _add(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector]:
    """The low and the high digit of three bits' sum."""
    either = a ^ b
    return either ^ c, (a & b) | (either & c)


@inline
def is_empty(line: Vector) -> bool:
    return bits(line != 0) == 0


@record
class Counts(NamedTuple):
    digits: Array  # a line for each, lowest first; then, at _WAITING, one for each one's carry

    def add_two(self, total: Vector, lines: Array, start: int, terms: Array, offset: int) -> Vector:
        first = load(lines, start + at(terms, offset), LANES)
        return _add(first, load(lines, start + at(terms, offset + 1), LANES), total)

    def add_up(self, lines: Array, start: int, terms: Array, first: int, count: int) -> int:
        """Sum the lines that lie `terms[first:first + count]` past `start`; count the digits."""
        ones = twos = fours = splat(np.int64(0), LANES)
        steps = 0
        for offset in range(first, first + count, STEP):
            ones, a = self.add_two(ones, lines, start, terms, offset)
            ones, b = self.add_two(ones, lines, start, terms, offset + 2)
            twos, c = _add(a, b, twos)
            ones, a = self.add_two(ones, lines, start, terms, offset + 4)
            ones, b = self.add_two(ones, lines, start, terms, offset + 6)
            twos, d = _add(a, b, twos)
            fours, carry = _add(c, d, fours)
            self.add_eights(carry, steps)
            steps += 1
        store(self.digits, 0, ones)
        store(self.digits, LANES, twos)
        store(self.digits, 2 * LANES, fours)
        return self.settle(steps, count)

    def add_eights(self, carry: Vector, earlier: int) -> None:
        """A carry waits beside its digit for a second one, so that a step adds one on average."""
        offset = 3 * LANES
        while earlier & 1:
            held = load(self.digits, offset, LANES) & -np.int64(earlier > 1)
            held, carry = _add(held, load(self.digits, offset + _WAITING, LANES), carry)
            store(self.digits, offset, held)
            offset, earlier = offset + LANES, earlier >> 1
        store(self.digits, offset + _WAITING, carry)

    def settle(self, steps: int, count: int) -> int:
        """Add the carries that still wait, and count the digits."""
        used, carry = 3, splat(np.int64(0), LANES)
        while count >> used:
            held = load(self.digits, used * LANES, LANES) & -np.int64(steps > 1)
            waiting = load(self.digits, used * LANES + _WAITING, LANES) & -np.int64(steps & 1)
            held, carry = _add(held, waiting, carry)
            store(self.digits, used * LANES, held)
            used, steps = used + 1, steps >> 1
        return used

    def at_least(self, sites: Vector, used: int, count: int) -> Vector:
        """Those of the sites whose count is at least this, which is not negative."""
        passing = sites & -np.int64(count >> used == 0)
        enough = passing
        for digit in range(used):
            line, optional = load(self.digits, digit * LANES, LANES), ((count >> digit) & 1) - 1
            enough = (enough & line) | ((enough | line) & optional)
        return passing & enough

    def highest(self, sites: Vector, used: int) -> tuple[Vector, int]:
        """Those of the sites with the highest count, and that count."""
        count = 0
        for digit in range(used - 1, -1, -1):
            having = sites & load(self.digits, digit * LANES, LANES)
            lacking = -np.int64(is_empty(having))
            sites, count = having | (sites & lacking), 2 * count + 1 + lacking  # type: ignore[assignment]
        return sites, count


def new_counts() -> Counts:
    return Counts(aligned((2 * _DIGITS, LANES), np.int64))
