"""Sorted lists of candidates. An entry packs a distance and a site into one float64."""

import numpy as np

from nearspace._jit import Array, inline
from nearspace._jit.vectors import (
    bits,
    load,
    maximum,
    minimum,
    popcount,
    reinterpret,
    shift_in,
    splat,
    store,
)

LANES = 8  # a list has room up to a multiple of this
ROUNDING = 1.00001  # no distance is more than this many times its entry
_SITE_BITS = 2**32 - 1


@inline
def entry_of(distance: float, site: int) -> float:
    """One number that sorts by distance, to 20 bits, and then by site. Its last bit is free."""
    high = (
        reinterpret(minimum(maximum(np.float64(distance), 1e-300), 1e300), np.int64) & ~_SITE_BITS
    )
    return reinterpret(high | int(site) << 1, np.float64)  # type: ignore[no-any-return]


@inline
def site_of(entry: float) -> int:
    return int((reinterpret(entry, np.int64) & _SITE_BITS) >> 1)


@inline
def distance_of(entry: float) -> float:
    """A free place holds infinity, and stays so."""
    return reinterpret(reinterpret(entry, np.int64) & ~_SITE_BITS, np.float64)  # type: ignore[no-any-return]


@inline
def insert(entries: Array, entry: float, width: int) -> int:
    """Returns the entry's place among the first `width`, or `width` if it was there already."""
    place = 0
    for first in range(0, width, LANES):
        place += popcount(bits(load(entries, first, LANES) < entry))
    held = load(entries, place, 0.0)
    if reinterpret(held, np.int64) >> 1 == reinterpret(entry, np.int64) >> 1:
        return width
    shift(entries, entry, place & -LANES, width)
    return place


@inline
def shift(entries: Array, entry: float, start: int, width: int) -> None:
    """Put a new entry in its place, which is not before `start`, with no branch."""
    below = splat(0.0, LANES)
    for first in range(start, width, LANES):
        held = load(entries, first, LANES)
        store(entries, first, maximum(minimum(held, entry), shift_in(held, below)))
        below = held
