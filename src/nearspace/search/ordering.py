"""Sorting, storing and merging hits by distance, then id, with few branches that depend on them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace._jit.vectors import at, bits, load, maximum, minimum, popcount, prefetch, store
from nearspace.search.collectors import Nearest, Within, precedes
from nearspace.search.context import Statistics

PADDING = 8  # the arrays must reach this far past the part being sorted
_RUN = 32


@inline
def _rank_run(
    distances: Array, ids: Array, start: int, stop: int, to_distances: Array, to_ids: Array
) -> None:
    """Move each hit to the place given by how many precede it."""
    for hit in range(start, stop):
        distance, id_, place = at(distances, hit), at(ids, hit), start
        for offset in range(start, stop, 8):
            others, lanes = load(distances, offset, 8), (1 << min(stop - offset, 8)) - 1
            tied = bits(others == distance) & bits(load(ids, offset, 8) < id_)
            place += popcount((bits(others < distance) | tied) & lanes)
        store(to_distances, place, distance)
        store(to_ids, place, id_)


@inline
def _merge(
    distances: Array,
    ids: Array,
    start: int,
    middle: int,
    stop: int,
    to_distances: Array,
    to_ids: Array,
) -> None:
    left, right = start, middle
    for place in range(start, stop):
        first = precedes(at(distances, left), at(ids, left), at(distances, right), at(ids, right))
        from_left = int((right >= stop) | ((left < middle) & first))
        hit = right + (left - right) * from_left
        store(to_distances, place, at(distances, hit))
        store(to_ids, place, at(ids, hit))
        left, right = left + from_left, right + 1 - from_left


@inline
def sort_hits(
    distances: Array, ids: Array, start: int, stop: int, spare: Array, spare_ids: Array
) -> None:
    """Sort this range in place. The same range of the spare arrays is overwritten."""
    for first in range(start, stop, _RUN):
        _rank_run(distances, ids, first, min(first + _RUN, stop), spare, spare_ids)
    source, source_ids, target, target_ids = spare, spare_ids, distances, ids
    run, settled = _RUN, False
    while run < stop - start:
        for first in range(start, stop, 2 * run):
            middle, last = min(first + run, stop), min(first + 2 * run, stop)
            _merge(source, source_ids, first, middle, last, target, target_ids)
        source, source_ids, target, target_ids = target, target_ids, source, source_ids
        run, settled = 2 * run, not settled
    for hit in range(start, start if settled else stop):
        store(distances, hit, at(spare, hit))
        store(ids, hit, at(spare_ids, hit))


@inline
def _bin(excess: float, scale: float, bins: int) -> int:
    return int(minimum(excess * scale, bins - 1.0))  # an infinite distance goes last


@inline
def sort_many(
    distances: Array, ids: Array, start: int, stop: int, spare: Array, spare_ids: Array, ends: Array
) -> None:
    """`sort_hits`, after dealing the hits into as many bins of distance as `ends` has room for."""
    bins, low, high = min((stop - start) // 2, len(ends) - 1), math.inf, -math.inf
    if stop - start <= _RUN:
        sort_hits(distances, ids, start, stop, spare, spare_ids)
        return
    ascending = True
    for hit in range(start, stop):
        distance = at(distances, hit)
        low, high = minimum(distance, low), maximum(distance, high)
        ascending &= at(ids, max(hit - 1, start)) <= at(ids, hit)
    if low == high and ascending:  # the copies of one site
        return
    scale = (bins - 1) / (high - low + 1e-290)
    ends[: bins + 1] = 0
    for hit in range(start, stop):
        ends[_bin(distances[hit] - low, scale, bins) + 1] += 1
    ends[0] = start
    for bin_ in range(bins):
        ends[bin_ + 1] += ends[bin_]
    for hit in range(start, stop):
        bin_ = _bin(distances[hit] - low, scale, bins)
        place, ends[bin_] = ends[bin_], ends[bin_] + 1
        store(spare, place, at(distances, hit))
        store(spare_ids, place, at(ids, hit))
    for bin_ in range(bins):
        if bin_ + 1 < bins and ends[bin_ + 1] - start <= 8:
            continue
        if ends[bin_] - start <= _RUN:
            _rank_run(spare, spare_ids, start, ends[bin_], distances, ids)
        else:
            for hit in range(start, ends[bin_]):
                distances[hit], ids[hit] = spare[hit], spare_ids[hit]
            sort_hits(distances, ids, start, ends[bin_], spare, spare_ids)
        start = ends[bin_]


@kernel
def sort_piles(found: Nearest, spare: Array, spare_ids: Array, ends: Array) -> None:
    for query, size in enumerate(found.sizes):
        sort_many(found.distances[query], found.ids[query], 0, size, spare, spare_ids, ends)


@kernel
def store_nearest(
    found: Nearest,
    statistics: Statistics,
    rows: Array,
    distances: Array,
    indices: Array,
    evaluations: Array,
    certified: Array,
) -> None:
    k, width = found.k, found.ids.shape[1]
    for query, row in enumerate(rows):
        soon = rows[min(query + 8, len(rows) - 1)] * k  # rows are scattered
        for offset in (soon, soon + k - 1):
            prefetch(distances, offset)
            prefetch(indices, offset)
        evaluations[row] = statistics.evaluations[query]
        certified[row] = not statistics.doubts[query]
        size = min(int(found.sizes[query]), k)
        for rank in range(k):
            distance, id_ = found.at(query * width + rank)
            store(indices, row * k + rank, np.int64(id_ if rank < size else -1))
            store(distances, row * k + rank, distance if rank < size else math.inf)


@kernel
def group_hits(found: Within, starts: Array, distances: Array, ids: Array) -> None:
    """A counting sort by query, after which `starts[query]` is where its hits begin."""
    for place in range(len(starts)):
        store(starts, place, np.int64(0))
    for hit in range(found.size[0]):
        place = at(found.queries, hit) + 2
        store(starts, place, at(starts, place) + 1)
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    for hit in range(found.size[0]):
        query = at(found.queries, hit)
        place = at(starts, query + 1)
        store(starts, query + 1, place + 1)
        store(distances, place, at(found.distances, hit))
        store(ids, place, at(found.ids, hit))
    for query in range(len(starts) - 2):
        start, stop = starts[query], starts[query + 1]
        sort_many(distances, ids, start, stop, found.distances, found.ids, found.queries)


@kernel
def store_hits(
    rows: Array,
    starts: Array,
    found: Array,
    ids: Array,
    offsets: Array,
    distances: Array,
    indices: Array,
) -> None:
    for query, row in enumerate(rows):
        shift = offsets[row] - starts[query]
        for hit in range(starts[query], starts[query + 1]):
            store(distances, shift + hit, at(found, hit))
            store(indices, shift + hit, np.int64(at(ids, hit)))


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
    padding = np.full(total, math.inf), np.full(total, -1, np.int64)
    best = Merged(offsets, *padding, evaluations, np.ones(size, bool))
    for rows, starts, found in runs:
        matches = found.distances.ravel(), found.indices.ravel()
        _merge_run(best, filled, rows, Merged(starts, *matches, found.evaluations, found.certified))
    return best


@kernel
def _merge_run(best: Merged, filled: Array, rows: Array, new: Merged) -> None:
    for query, row in enumerate(rows):
        best.evaluations[row] += new.evaluations[query]
        best.certified[row] &= new.certified[query]
        first, last = new.offsets[query], new.offsets[query + 1] - 1
        while last >= first and at(new.ids, last) < 0:
            last -= 1
        start, end, held = best.offsets[row], best.offsets[row + 1], filled[row]
        filled[row] = min(held + last - first + 1, end - start)
        if held:
            _interleave(best, start, start + held - 1, end, new, first, last)
            continue
        for rank in range(filled[row]):
            store(best.distances, start + rank, at(new.distances, first + rank))
            store(best.ids, start + rank, np.int64(at(new.ids, first + rank)))


@inline
def _interleave(
    best: Merged, start: int, ours: int, end: int, new: Merged, first: int, theirs: int
) -> None:
    """Merge from the last of ours and of theirs, in place. What lands past `end` is dropped."""
    place = ours + theirs - first + 1
    while theirs >= first:
        distance, id_ = new.distances[theirs], new.ids[theirs]
        if ours >= start and precedes(distance, id_, best.distances[ours], best.ids[ours]):
            distance, id_, ours = best.distances[ours], best.ids[ours], ours - 1
        else:
            theirs -= 1
        if place < end:
            best.distances[place], best.ids[place] = distance, id_
        place -= 1
