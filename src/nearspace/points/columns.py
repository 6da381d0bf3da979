"""Ragged rows turned on their side: for each code, the rows that hold it."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import load, prefetch, store
from nearspace.points.ragged import Runs, offsets_of

_AHEAD = 16  # positions: the writes are scattered, so their places are fetched early


class Columns(NamedTuple):
    rows: Runs  # ascending, for each code
    amounts: Array


def by_column(rows: Runs, amounts: Array, places: Array) -> Columns:
    """Rows of int32 codes, of which `places[code]` are kept: all of that code's, or none."""
    offsets = offsets_of(places)
    spare = int(offsets[-1])  # one more place takes all that is not kept
    owners, kept = np.empty(spare + 1, np.int32), np.empty(spare + 1, amounts.dtype)
    _distribute(rows, amounts, np.where(places > 0, offsets[:-1], spare), owners, kept)
    return Columns(Runs(owners[:-1], offsets), kept[:-1])


@kernel
def _distribute(rows: Runs, amounts: Array, following: Array, owners: Array, kept: Array) -> None:
    spare, last = len(owners) - 1, len(rows.codes) - 1
    for row in range(len(rows.offsets) - 1):
        for position in range(rows.start(row), rows.start(row + 1)):
            prefetch(following, rows.at(min(position + 2 * _AHEAD, last)))
            soon = load(following, rows.at(min(position + _AHEAD, last)), 0.0)
            prefetch(owners, soon)
            prefetch(kept, soon)
            place = load(following, rows.at(position), 0.0)
            store(following, rows.at(position), min(place + 1, spare))
            store(owners, place, np.int32(row))
            store(kept, place, load(amounts, position, 0.0))
