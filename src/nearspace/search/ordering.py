"""Sorting hits by distance, then id, with no branch that depends on them."""

import math

from nearspace._jit import Array, inline
from nearspace._jit.vectors import bits, load, maximum, minimum, popcount, store
from nearspace.search.collectors import precedes

PADDING = 8  # the arrays must reach this far past the part being sorted
_RUN = 32


@inline
def _rank_run(
    distances: Array, ids: Array, start: int, stop: int, to_distances: Array, to_ids: Array
) -> None:
    """Move each hit to the place given by how many precede it."""
    for hit in range(start, stop):
        distance, label, place = load(distances, hit, 0.0), load(ids, hit, 0.0), start
        for offset in range(start, stop, 8):
            others, lanes = load(distances, offset, 8), (1 << min(stop - offset, 8)) - 1
            tied = bits(others == distance) & bits(load(ids, offset, 8) < label)
            place += popcount((bits(others < distance) | tied) & lanes)
        store(to_distances, place, distance)
        store(to_ids, place, label)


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
        first = precedes(
            load(distances, left, 0.0),
            load(ids, left, 0.0),
            load(distances, right, 0.0),
            load(ids, right, 0.0),
        )
        from_left = int((right >= stop) | ((left < middle) & first))
        hit = right + (left - right) * from_left
        store(to_distances, place, load(distances, hit, 0.0))
        store(to_ids, place, load(ids, hit, 0.0))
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
        store(distances, hit, load(spare, hit, 0.0))
        store(ids, hit, load(spare_ids, hit, 0.0))


@inline
def _bin(excess: float, scale: float, bins: int) -> int:
    return int(minimum(excess * scale, bins - 1.0))  # an infinite distance goes last


@inline
def sort_many(
    distances: Array, ids: Array, start: int, stop: int, spare: Array, spare_ids: Array, ends: Array
) -> None:
    """`sort_hits`, after dealing the hits into as many bins of distance as `ends` has room for."""
    bins, low, high = min((stop - start) // 2, len(ends) - 1), math.inf, 0.0
    if stop - start <= _RUN:
        sort_hits(distances, ids, start, stop, spare, spare_ids)
        return
    ascending = True
    for hit in range(start, stop):
        distance = load(distances, hit, 0.0)
        low, high = minimum(distance, low), maximum(distance, high)
        ascending &= load(ids, max(hit - 1, start), 0.0) <= load(ids, hit, 0.0)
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
        store(spare, place, load(distances, hit, 0.0))
        store(spare_ids, place, load(ids, hit, 0.0))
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
