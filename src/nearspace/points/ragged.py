"""Rows of integer codes that differ in length, stored end to end."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearspace._jit import Array, kernel, map_slabs, record
from nearspace._jit.vectors import at, prefetch, store
from nearspace.points.base import Points
from nearspace.stored import stored

GOLDEN, _MIXER = np.int64(0x9E3779B97F4A7C15 - 2**64), np.int64(0x3F58476D1CE4E5B9)
_WORTH_COMPILING = 5000  # rows
_AHEAD = 16


@record
class Runs(NamedTuple):
    """Ragged rows as a kernel reads them."""

    codes: Array
    offsets: Array

    def start(self, row: int) -> int:
        return at(self.offsets, row)  # type: ignore[no-any-return]

    def size(self, row: int) -> int:
        return self.start(row + 1) - self.start(row)

    def at(self, position: int) -> int:
        return np.int64(at(self.codes, position))  # type: ignore[return-value]


@stored("points.Ragged")
@dataclass(frozen=True, eq=False)
class Ragged(Points):
    """Row i is `codes[offsets[i]:offsets[i + 1]]`. The readers always make new arrays."""

    codes: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def runs(self) -> Runs:
        return Runs(self.codes, self.offsets)

    @property
    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def mean_size(self) -> float:
        return len(self.codes) / max(len(self), 1)

    @property
    def owners(self) -> Array:
        """The row of each code."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def longest(self) -> int:
        return int(self.sizes.max(initial=0))

    @cached_property
    def code_limit(self) -> int:
        """One more than the largest code."""
        return int(self.codes.max(initial=0)) + 1

    @cached_property
    def frequencies(self) -> Array:
        """How often each code occurs, up to and including `code_limit`."""
        return occurrences(self.codes, self.code_limit + 1)

    def take(self, rows: Array) -> Self:
        codes, offsets = take_runs(self.codes, self.offsets, rows)
        return replace(self, codes=codes, offsets=offsets)

    def part(self, start: int, stop: int) -> Self:
        offsets = self.offsets[start : stop + 1]
        return replace(
            self, codes=self.codes[offsets[0] : offsets[-1]], offsets=offsets - offsets[0]
        )

    def owned(self) -> Self:
        return self

    def join(self, others: Sequence[Self]) -> Self:
        parts = (self, *others)
        offsets = offsets_of(np.concatenate([part.sizes for part in parts]))
        return replace(self, codes=np.concatenate([part.codes for part in parts]), offsets=offsets)

    def coded_like(self, sites: Self) -> Self:
        """The same rows, in codes that mean what those of `sites` do."""
        return self

    def keys(self) -> Array:
        return row_keys(self.runs, ordered=True)

    def equal(self, other: Self) -> Array:
        same = self.sizes == other.sizes
        rows = np.flatnonzero(same)
        ours, theirs = self.take(rows), other.take(rows)
        same[rows[ours.owners[ours.differs(theirs)]]] = False
        return np.asarray(same)

    def differs(self, other: Self) -> Array:
        """For each position, whether `other`, whose rows are as long, holds something else."""
        return np.asarray(self.codes != other.coded_like(self).codes)


def occurrences(codes: Array, limit: int) -> Array:
    """`np.bincount`, without its wider copy of the codes."""

    def count(slab: slice) -> Array:
        _count(codes[slab], counts := np.zeros(limit, np.int64))
        return counts

    if limit > 1024:  # the counts of all slabs would take too much room
        return count(slice(None))
    return np.sum(map_slabs(count, len(codes)), axis=0)  # type: ignore[no-any-return]


@kernel
def _count(codes: Array, counts: Array) -> None:
    for code in codes:
        store(counts, code, at(counts, code) + 1)


def row_keys(rows: Runs, *, ordered: bool) -> Array:
    """A uint64 for each row that equal rows share. Unless `ordered`, so do rearranged ones."""
    keys = np.empty(len(rows.offsets) - 1, np.int64)
    _hash_rows(rows, int(_MIXER) * ordered, keys)
    return keys.view(np.uint64)


@kernel
def _hash_rows(rows: Runs, step: int, keys: Array) -> None:
    for row in range(len(keys)):
        key = salt = np.int64(1)
        for position in range(rows.start(row), rows.start(row + 1)):
            word, salt = (rows.at(position) + salt) * GOLDEN, salt + step
            word = (word ^ (word >> 32)) * _MIXER
            key += word ^ (word >> 29)
        keys[row] = key


def scrambled(words: Array) -> Array:
    """Each uint64 mixed, so that all of its bits affect all bits of the result."""
    words = (words ^ (words >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> 29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(words ^ (words >> 32))


def offsets_of(sizes: Array) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def offsets_for(items: Iterable[Sized]) -> Array:
    return offsets_of(np.fromiter(map(len, items), np.int64))


def select_runs(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """The positions that these rows cover, and the rows' offsets among those positions."""
    starts = offsets[:-1][rows]
    sizes = offsets[1:][rows] - starts
    chosen = offsets_of(sizes)
    return np.repeat(starts - chosen[:-1], sizes) + np.arange(chosen[-1]), chosen


def take_runs(values: Array, offsets: Array, rows: Array) -> tuple[Array, Array]:
    """The values of these rows, and the rows' offsets among them."""
    if len(rows) < _WORTH_COMPILING:
        positions, chosen = select_runs(offsets, rows)
        return values.take(positions), chosen
    starts = offsets[:-1][rows]
    chosen = offsets_of(offsets[1:][rows] - starts)
    taken = np.empty(chosen[-1], values.dtype)

    def copy(slab: slice) -> None:
        _copy_runs(values, starts[slab], Runs(taken, chosen[slab.start :]))

    map_slabs(copy, len(rows), len(taken) // len(rows) // 4)
    return taken, chosen


@kernel
def _copy_runs(values: Array, starts: Array, taken: Runs) -> None:
    for row, start in enumerate(starts):
        first = taken.start(row)
        soon = min(row + _AHEAD, len(starts) - 1)
        prefetch(values, starts[soon])
        prefetch(values, starts[soon] + taken.size(soon))
        for place in range(taken.size(row)):
            store(taken.codes, first + place, at(values, start + place))


def rows_at(offsets: Array, positions: Array) -> Array:
    """The row that holds each of these positions."""
    return np.searchsorted(offsets, positions, "right") - 1


@record
class Numbering(NamedTuple):
    """Small consecutive numbers for codes that are few but spread widely, found with no sorting.

    Key `keys[n]` has the number n. Keys are numbered in order of their first appearance.
    """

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
        known = np.int64(at(numbering.table, place))
        store(numbering.keys, count, np.int64(key))  # it stays if it is new: no branch need guess
        count += int(known == 0)
        known += count * int(known == 0)
        store(numbering.table, place, np.int32(known))
        store(numbers, position, np.int32(known - 1))
    return count


@kernel
def _look_up(numbering: Numbering, keys: Array, numbers: Array) -> None:
    for position, key in enumerate(keys):
        known = at(numbering.table, numbering.place(key))
        store(numbers, position, np.int32(known - 1 if known else len(numbering.keys)))
