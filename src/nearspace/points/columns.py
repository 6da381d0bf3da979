"""Ragged rows turned on their side: for each code, the rows that hold it."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import load, store
from nearspace.points.ragged import Runs, offsets_of


class Columns(NamedTuple):
    rows: Runs  # ascending, for each code
    amounts: Array


def by_column(rows: Runs, amounts: Array, places: Array) -> Columns:
    """Rows of int32 codes, of which `places[code]` are kept: all of that code's, or none."""
    offsets = offsets_of(places)
    kept = Runs(np.empty(offsets[-1], np.int32), offsets), np.empty(offsets[-1], amounts.dtype)
    _distribute(rows, amounts, offsets.copy(), Columns(*kept))
    return Columns(*kept)


@kernel
def _distribute(rows: Runs, amounts: Array, following: Array, columns: Columns) -> None:
    for row in range(len(rows.offsets) - 1):
        for position in range(rows.start(row), rows.start(row + 1)):
            code = rows.at(position)
            place = load(following, code, 0.0)
            if place < columns.rows.start(code + 1):
                store(following, code, place + 1)
                store(columns.rows.codes, place, np.int32(row))
                store(columns.amounts, place, load(amounts, position, 0.0))
