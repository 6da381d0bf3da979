"""Ragged rows turned on their side: for each code, the rows that hold it."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record
from nearspace._jit.vectors import load, prefetch, store
from nearspace.points.ragged import Runs, occurrences, offsets_of

_AHEAD = 16  # positions: the writes are scattered, so their places are fetched early


@record
class Columns(NamedTuple):
    """An entry is two integers that share a line of the cache: a row, and its amount's bits."""

    entries: Array  # by column, then by row
    offsets: Array

    def start(self, column: int) -> int:
        return load(self.offsets, column, 0.0)  # type: ignore[no-any-return]

    def row(self, place: int) -> int:
        return load(self.entries, 2 * place, 0.0)  # type: ignore[no-any-return]

    def bits(self, place: int) -> int:
        return load(self.entries, 2 * place + 1, 0.0)  # type: ignore[no-any-return]


def by_column(rows: Runs, amounts: Array, columns: int) -> Columns:
    offsets = offsets_of(occurrences(rows.codes, columns))
    bits = amounts.view(f"i{amounts.itemsize}")
    entries = np.empty((len(bits), 2), bits.dtype)
    _distribute(rows, bits, offsets.copy(), entries)
    return Columns(entries, offsets)


@kernel
def _distribute(rows: Runs, bits: Array, following: Array, entries: Array) -> None:
    last = len(rows.codes) - 1
    for row in range(len(rows.offsets) - 1):
        for position in range(rows.start(row), rows.start(row + 1)):
            prefetch(following, rows.at(min(position + 2 * _AHEAD, last)))
            prefetch(entries, 2 * load(following, rows.at(min(position + _AHEAD, last)), 0.0))
            place = load(following, rows.at(position), 0.0)
            store(following, rows.at(position), place + 1)
            entries[place, 0], entries[place, 1] = row, load(bits, position, 0.0)
