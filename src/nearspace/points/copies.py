"""Which items are identical."""

import numpy as np

from nearspace._jit import Array
from nearspace.points.base import Points

_SLAB = 8192  # items that are compared at a time, in cache


def first_copies(points: Points) -> Array:
    """For each row, the first row that is identical to it. Items with no keys are all different."""
    first, keys = np.arange(len(points)), points.keys()
    if keys is None:
        return first
    rows = first.copy()
    while len(rows) > 1:
        members, sizes = grouped(keys[rows], rows, len(points))
        if len(sizes) == len(rows):
            break
        first[members] = np.repeat(members[sizes.cumsum() - sizes], sizes)
        rows = rows[first[rows] != rows]
        slabs = np.split(rows, range(_SLAB, len(rows), _SLAB))
        same = [points.take(slab).equal(points.take(first[slab])) for slab in slabs]
        rows = rows[~np.concatenate(same)]  # keys that collide
        first[rows] = rows
    return first


def grouped(keys: Array, rows: Array, limit: int) -> tuple[Array, Array]:
    """Rows below `limit` in order of their keys' high bits, and how many share each such key.

    With its row in its low bits, a key sorts many times faster than by an indirect sort.
    """
    low = np.uint64(2 ** limit.bit_length() - 1)
    ordered = keys & ~low | rows.view(np.uint64)
    ordered.sort()
    ends = np.flatnonzero(np.append(ordered[1:] ^ ordered[:-1] > low, True))
    return (ordered & low).view(np.int64), np.diff(ends, prepend=-1)
