"""Merging sorted rows of matches, by distance and then by id."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import load, store
from nearspace.search.collectors import precedes


class Merged(NamedTuple):
    """Row i has the matches from `offsets[i]` to `offsets[i + 1]`."""

    offsets: Array
    distances: Array
    ids: Array
    evaluations: Array
    certified: Array


def merge(offsets: Array, runs: Iterable[tuple[Array, Array, Any]]) -> Merged:
    """Each row keeps the best that fit, and is padded with -1 at infinity.

    A run is some rows, the offsets of their matches, and the result that holds those.
    """
    size, total = len(offsets) - 1, offsets[-1]
    filled, evaluations = np.zeros(size, np.int64), np.zeros(size, np.int64)
    best = Merged(
        offsets, np.empty(total), np.empty(total, np.int64), evaluations, np.ones(size, bool)
    )
    for rows, starts, found in runs:
        matches = found.distances.ravel(), found.indices.ravel()
        _merge_run(best, filled, rows, Merged(starts, *matches, found.evaluations, found.certified))
    _pad(best, filled)
    return best


@kernel
def _merge_run(best: Merged, filled: Array, rows: Array, new: Merged) -> None:
    for query, row in enumerate(rows):
        best.evaluations[row] += new.evaluations[query]
        best.certified[row] &= new.certified[query]
        first, last = new.offsets[query], new.offsets[query + 1] - 1
        while last >= first and load(new.ids, last, 0.0) < 0:
            last -= 1
        start, end, held = best.offsets[row], best.offsets[row + 1], filled[row]
        filled[row] = min(held + last - first + 1, end - start)
        if held:
            _interleave(best, start, start + held - 1, end, new, first, last)
            continue
        for rank in range(filled[row]):
            store(best.distances, start + rank, load(new.distances, first + rank, 0.0))
            store(best.ids, start + rank, np.int64(load(new.ids, first + rank, 0.0)))


@inline
def _interleave(
    best: Merged, start: int, ours: int, end: int, new: Merged, first: int, theirs: int
) -> None:
    """Merge from the last of ours and of theirs, in place. What lands past `end` is dropped."""
    place = ours + theirs - first + 1
    while theirs >= first:
        distance, label = new.distances[theirs], new.ids[theirs]
        if ours >= start and precedes(distance, label, best.distances[ours], best.ids[ours]):
            distance, label, ours = best.distances[ours], best.ids[ours], ours - 1
        else:
            theirs -= 1
        if place < end:
            best.distances[place], best.ids[place] = distance, label
        place -= 1


@kernel
def _pad(best: Merged, filled: Array) -> None:
    for row in range(len(filled)):
        for place in range(best.offsets[row] + filled[row], best.offsets[row + 1]):
            best.distances[place], best.ids[place] = math.inf, -1
