"""Count, for 512 sites at once, how many of a query's features each one has.

A line holds one bit for each site of a block. The counts are kept in binary, one line for each
digit, so that adding a feature to all 512 counts takes a few vector operations.
"""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, inline, record
from nearspace._jit.vectors import Vector, bits, load, splat, store

LANES = 8  # words in a line
BLOCK = 64 * LANES
STEP = 8  # features that are added together
_DIGITS = 32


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
    digits: Array  # a line for each, lowest first

    def add_two(self, total: Vector, lines: Array, start: int, terms: Array, at: int) -> Vector:
        first = load(lines, start + load(terms, at, 0.0), LANES)
        return _add(first, load(lines, start + load(terms, at + 1, 0.0), LANES), total)

    def tally(self, lines: Array, start: int, terms: Array, first: int, count: int) -> int:
        """Sum the lines that lie `terms[first:first + count]` past `start`; count the digits."""
        ones = twos = fours = splat(np.int64(0), LANES)
        used = 3
        for at in range(first, first + count, STEP):
            ones, a = self.add_two(ones, lines, start, terms, at)
            ones, b = self.add_two(ones, lines, start, terms, at + 2)
            twos, c = _add(a, b, twos)
            ones, a = self.add_two(ones, lines, start, terms, at + 4)
            ones, b = self.add_two(ones, lines, start, terms, at + 6)
            twos, d = _add(a, b, twos)
            fours, carry = _add(c, d, fours)
            for digit in range(3, used):
                held = load(self.digits, digit * LANES, LANES)
                store(self.digits, digit * LANES, held ^ carry)
                carry = held & carry
            if min(at - first + STEP, count) >> used:
                store(self.digits, used * LANES, carry)
                used += 1
        store(self.digits, 0, ones)
        store(self.digits, LANES, twos)
        store(self.digits, 2 * LANES, fours)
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
    return Counts(aligned((_DIGITS, LANES), np.int64))
