"""Up to 16 characters of a string in one word, as digits of four bits, the last character lowest.

Characters may share a digit, so signatures are never more edits apart than what they stand for.
"""

import numpy as np

from nearspace._jit import Array, inline
from nearspace._jit.vectors import Vector, bits, popcount

MOST_EDITS = 2
WIDTH = 16 - MOST_EDITS  # of a site's signature, so that a longer query's fits as well
_LOW, _HIGH = np.int64(0x7777777777777777), np.int64(~0x7777777777777777)


def digits_for(frequencies: Array) -> Array:
    """A digit for each code, dealt back and forth so that all are about equally common."""
    ranks = np.argsort(np.argsort(-frequencies, kind="stable"))
    return np.asarray(np.where(ranks & 16, ranks, ~ranks) & 15, np.uint8)


@inline
def lowest_digits(word: int, count: int) -> int:
    return word & ~(np.int64(-1) << 2 * count << 2 * count)  # type: ignore[return-value]


@inline
def _moved(word: int, diagonal: int) -> int:
    """The signature whose digit i is digit `i + diagonal` of this one."""
    if diagonal > 0:
        return lowest_digits(word >> 4 * diagonal, 16 - diagonal)
    return word << -4 * diagonal


@inline
def _nonzero(digits: Vector) -> Vector:
    """The top bit of each digit that is not 0."""
    return (((digits & _LOW) + _LOW) | digits) & _HIGH


@inline
def _after_edit(mismatches: Vector, turn: int) -> Vector:
    """The digits left to compare after an edit at the first mismatch changes the diagonal."""
    onward = mismatches | ((mismatches ^ -1) + 1)
    return onward >> 3 if turn == 1 else onward << 1 if -1 <= turn <= 0 else onward | -1


@inline
def near(sites: Vector, query: int, excess: int, edits: int, aligns: bool) -> int:
    """A bit for each site that may be within `edits` of a query that is `excess` longer.

    This follows each diagonal of the table of edits as far as it matches (Ukkonen, 1985).
    """
    final = sites ^ _moved(query, excess)  # on this diagonal the strings begin together
    if not aligns:
        return bits(popcount(_nonzero(final)) <= edits - max(excess, 0))
    first = _nonzero(sites ^ query)
    if edits < 2:
        return bits(final & _after_edit(first, excess) == 0)
    for diagonal in range(-1, 2):
        second = _nonzero(sites ^ _moved(query, diagonal)) & _after_edit(first, diagonal)
        final = final & _after_edit(second, excess - diagonal)
    return bits(final == 0)
