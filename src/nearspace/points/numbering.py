"""Small consecutive numbers for integers that are few but spread widely, with no sorting."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record
from nearspace._jit.vectors import load, store
from nearspace.points.ragged import GOLDEN


@record
class Numbering(NamedTuple):
    """Key `keys[n]` has the number n. Keys are numbered in order of their first appearance."""

    keys: Array
    table: Array  # 1 + the number of a key, or 0
    shift: int  # that cuts a hash to the table's size; 0 if a key is its own place there

    def place(self, key: int) -> int:
        """Where the table has this key, or would have it."""
        if not self.shift:
            return key
        mask = len(self.table) - 1
        place = (key * GOLDEN >> self.shift) & mask
        while self.table[place] and self.keys[self.table[place] - 1] != key:
            place = (place + 1) & mask
        return place  # type: ignore[return-value]


def numbered(keys: Array, limit: int) -> tuple[Numbering, Array]:
    """The numbering of these integer keys, from 0 up to `limit`, and the int32 number of each."""
    digits = (2 * len(keys) + 1).bit_length()
    size, shift = (limit, 0) if limit <= 8 << digits else (1 << digits, 64 - digits)
    room = Numbering(np.empty(min(len(keys), limit + 1), np.int64), np.zeros(size, np.int32), shift)
    numbers = np.empty(len(keys), np.int32)
    count = _number(room, keys, numbers)
    return room._replace(keys=room.keys[:count].copy()), numbers


def numbers_in(numbering: Numbering, keys: Array) -> Array:
    """The number of each key. All that the numbering lacks get one past its last."""
    numbers = np.empty(len(keys), np.int32)
    _look_up(numbering, keys, numbers)
    return numbers


@kernel
def _number(numbering: Numbering, keys: Array, numbers: Array) -> int:
    count = 0
    for position, key in enumerate(keys):
        place = numbering.place(key)
        known = np.int64(load(numbering.table, place, 0.0))
        store(numbering.keys, count, np.int64(key))  # it stays if it is new: no branch need guess
        count += int(known == 0)
        known += count * int(known == 0)
        store(numbering.table, place, np.int32(known))
        store(numbers, position, np.int32(known - 1))
    return count


@kernel
def _look_up(numbering: Numbering, keys: Array, numbers: Array) -> None:
    for position, key in enumerate(keys):
        known = load(numbering.table, numbering.place(key), 0.0)
        store(numbers, position, np.int32(known - 1 if known else len(numbering.keys)))
