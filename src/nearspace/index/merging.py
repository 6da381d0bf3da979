"""Merging sorted rows of matches, by distance and then by id."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.search.collectors import precedes


def merge(offsets: Array, runs: Sequence[tuple[Array, Array, Any]]) -> tuple[Array, ...]:
    """Distances, ids, evaluations and certificates, where each row keeps the best that fit.

    A run is some rows, the offsets of their matches, and the result that holds those.
    """
    size = len(offsets) - 1
    distances, ids = np.full(offsets[-1], math.inf), np.full(offsets[-1], -1)
    filled, evaluations = np.zeros(size, np.int64), np.zeros(size, np.int64)
    certified = np.ones(size, bool)
    for rows, starts, found in runs:
        new = _Rows(starts, found.distances.ravel(), found.indices.ravel())
        _merge_rows(_Rows(offsets, distances, ids), filled, rows, new)
        evaluations[rows] += found.evaluations
        certified[rows] &= found.certified
    return distances, ids, evaluations, certified


class _Rows(NamedTuple):
    offsets: Array
    distances: Array
    ids: Array


@kernel
def _merge_rows(best: _Rows, filled: Array, rows: Array, new: _Rows) -> None:
    """Merge from the back, in place. What lands past the end of a row is dropped."""
    for query, row in enumerate(rows):
        first, theirs = new.offsets[query], new.offsets[query + 1] - 1
        while theirs >= first and new.ids[theirs] < 0:
            theirs -= 1
        start, end = best.offsets[row], best.offsets[row + 1]
        ours = start + filled[row] - 1
        place = ours + theirs - first + 1
        filled[row] = min(place + 1, end) - start
        while theirs >= first:
            distance, label = new.distances[theirs], new.ids[theirs]
            if ours >= start and precedes(distance, label, best.distances[ours], best.ids[ours]):
                distance, label, ours = best.distances[ours], best.ids[ours], ours - 1
            else:
                theirs -= 1
            if place < end:
                best.distances[place], best.ids[place] = distance, label
            place -= 1
