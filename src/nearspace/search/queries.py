"""Each kind of query, written once for every method: make a collector, search, store its finds."""

import math
import threading
from collections.abc import Callable

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import load, prefetch, store
from nearspace.limits import require_room
from nearspace.search.batch import Batch, Chunk
from nearspace.search.collectors import (
    MOST_IN_ORDER,
    Nearest,
    Within,
    new_counter,
    new_nearest,
    new_within,
)
from nearspace.search.ordering import PADDING, sort_many
from nearspace.search.results import Matches, Neighbors
from nearspace.search.scout import scout_for
from nearspace.search.seeker import NOBODY, Tally

_CHUNK_ENTRIES = 1 << 16  # a chunk's results stay in cache
_SMALLER = "use count or pair_counts, a smaller radius, or fewer queries at a time"


def _query_ids(batch: Batch) -> Array:
    return np.arange(len(batch)) if batch.ids is None else batch.ids


def nearest(batch: Batch, k: int, radii: Array, epsilon: float, sites: int) -> Neighbors:
    count = len(batch)
    require_room(count * k, 16, "ask for fewer queries at a time")
    distances, indices = np.empty((count, k)), np.empty((count, k), np.int64)
    evaluations, certified = np.empty(count, np.int64), np.empty(count, bool)

    scout = None if epsilon else scout_for(batch, k)

    def search(chunk: Chunk, reach: Array) -> Array:
        found = new_nearest(len(chunk.rows), k, reach, epsilon)
        tally = batch.search(chunk, found)
        if k > MOST_IN_ORDER:
            _sort_piles(found, *(np.empty(found.ids.shape[1], t) for t in (float, np.int32, int)))
        store_nearest(found, tally, chunk.rows, distances, indices, evaluations, certified)
        return found.sizes

    def work(chunk: Chunk) -> None:
        reach = radii[chunk.rows]
        if scout is None:
            search(chunk, reach)
            return
        guess, spent = scout.guess(chunk.points)
        sizes = search(chunk, np.minimum(guess, reach))
        if len(short := np.flatnonzero((sizes < k) & (guess < reach))):
            spent[short] += evaluations[chunk.rows[short]]
            search(chunk.take(short), reach[short])
        evaluations[chunk.rows] += spent

    batch.run(work, max(_CHUNK_ENTRIES // k, min(256, (1 << 22) // k)))
    own = batch.ids is not None
    return Neighbors(distances, indices, _query_ids(batch), evaluations, certified, sites, own)


@kernel
def _sort_piles(found: Nearest, spare: Array, spare_ids: Array, ends: Array) -> None:
    for query, size in enumerate(found.sizes):
        sort_many(found.distances[query], found.ids[query], 0, size, spare, spare_ids, ends)


@kernel
def store_nearest(
    found: Nearest,
    tally: Tally,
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
        evaluations[row], certified[row] = tally.evaluations[query], not tally.doubts[query]
        size = min(int(found.sizes[query]), k)
        for rank in range(k):
            distance, label = found.at(query * width + rank)
            store(indices, row * k + rank, np.int64(label if rank < size else -1))
            store(distances, row * k + rank, distance if rank < size else math.inf)


def _find_within(
    batch: Batch, radii: Array, later_only: bool, keep: Callable[[Chunk, Within, Tally], None]
) -> None:
    lock, queries_done, hits_done = threading.Lock(), 0, 0

    def work(chunk: Chunk) -> None:
        nonlocal queries_done, hits_done
        expected = len(chunk.rows) * (2 * hits_done // (queries_done + 1) + 64)
        found = new_within(radii[chunk.rows], min(expected, 1 << 24) + PADDING)
        tally = batch.search(chunk, found, later_only=later_only)
        size = int(found.size[0])
        with lock:
            queries_done, hits_done = queries_done + len(chunk.rows), hits_done + size
            require_room(hits_done, 28, _SMALLER, at_least=True)
        if size + PADDING > len(found.ids):
            found = new_within(found.radii, size + PADDING)
            batch.search(chunk, found, later_only=later_only)
        keep(chunk, found, tally)

    batch.run(work)


def links(batch: Batch, radii: Array, later_only: bool = False) -> Array:
    """Each hit of `within` as `row << 32 | id`, ascending. It spares ordering them by distance."""
    parts = [np.empty(0, np.int64)]

    def keep(chunk: Chunk, found: Within, _: Tally) -> None:
        keys = (chunk.rows << 32).take(found.queries[: found.size[0]])
        parts.append(np.bitwise_or(keys, found.ids[: found.size[0]], out=keys))

    _find_within(batch, radii, later_only, keep)
    keys = np.concatenate(parts)
    keys.sort()
    return keys


def within(batch: Batch, radii: Array, sites: int, later_only: bool = False) -> Matches:
    offsets, evaluations = np.zeros(len(batch) + 1, np.int64), np.empty(len(batch), np.int64)
    certified = np.empty(len(batch), bool)
    parts: list[tuple[Array, Array, Array, Array]] = []

    def keep(chunk: Chunk, found: Within, tally: Tally) -> None:
        size, starts = found.size[0], np.empty(len(chunk.rows) + 2, np.int64)
        distances, ids = np.empty(size + PADDING), np.empty(size + PADDING, np.int32)
        group_hits(found, starts, distances, ids)
        offsets[1:][chunk.rows] = np.diff(starts[:-1])
        evaluations[chunk.rows], certified[chunk.rows] = tally.evaluations, ~tally.doubts
        parts.append((chunk.rows, starts, distances, ids))

    _find_within(batch, radii, later_only, keep)
    np.cumsum(offsets, out=offsets)
    distances, indices = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
    while parts:
        _store_hits(*parts.pop(), offsets, distances, indices)
    facts = _query_ids(batch), evaluations, certified, sites, batch.ids is not None
    return Matches(offsets, indices, distances, *facts)


@kernel
def group_hits(found: Within, starts: Array, distances: Array, ids: Array) -> None:
    """A counting sort by query, after which `starts[query]` is where its hits begin."""
    starts.fill(0)
    for hit in range(found.size[0]):
        place = load(found.queries, hit, 0.0) + 2
        store(starts, place, load(starts, place, 0.0) + 1)
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    for hit in range(found.size[0]):
        query = load(found.queries, hit, 0.0)
        place = load(starts, query + 1, 0.0)
        store(starts, query + 1, place + 1)
        store(distances, place, load(found.distances, hit, 0.0))
        store(ids, place, load(found.ids, hit, 0.0))
    for query in range(len(starts) - 2):
        start, stop = starts[query], starts[query + 1]
        sort_many(distances, ids, start, stop, found.distances, found.ids, found.queries)


@kernel
def _store_hits(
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
            store(distances, shift + hit, load(found, hit, 0.0))
            store(indices, shift + hit, np.int64(load(ids, hit, 0.0)))


def _in_bulk(batch: Batch) -> bool:
    return any(segment.method.counts_in_bulk for segment in batch.segments)


def _count_chunk(batch: Batch, chunk: Chunk, radii: Array, later_only: bool = False) -> Array:
    counter = new_counter(np.ascontiguousarray(radii))
    if batch.ids is not None and _in_bulk(batch):  # it finds itself, at 0
        chunk = chunk._replace(own=np.full_like(chunk.own, NOBODY))
        counter.counts[:, 0] = -1
    batch.search(chunk, counter, counting=True, later_only=later_only)
    return counter.counts.cumsum(axis=1)


def counts(batch: Batch, radii: Array) -> Array:
    """The sites within each radius, given an ascending row of them for each query."""
    require_room(radii.size, 8, "ask for fewer queries or radii at a time")
    totals = np.empty(radii.shape, np.int64)

    def work(chunk: Chunk) -> None:
        totals[chunk.rows] = _count_chunk(batch, chunk, radii[chunk.rows])

    batch.run(work, _CHUNK_ENTRIES // radii.shape[1])
    return totals


def weighted_counts(batch: Batch, radii: Array, weights: Array) -> Array:
    """For each query, the total weight of the ids within each of these ascending radii."""
    totals = np.empty((len(batch), len(radii)))

    def work(chunk: Chunk) -> None:
        counter = new_counter(np.tile(radii, (len(chunk.rows), 1)), weights)
        batch.search(chunk, counter)
        totals[chunk.rows] = counter.counts.cumsum(axis=1)

    batch.run(work, _CHUNK_ENTRIES // len(radii))
    return totals


def pair_counts(batch: Batch, radii: Array) -> Array:
    """The pairs of sites within each of these ascending radii."""
    twice, parts = _in_bulk(batch), [np.zeros(len(radii), np.int64)]

    def work(chunk: Chunk) -> None:
        rows = np.broadcast_to(radii, (len(chunk.rows), len(radii)))
        parts.append(_count_chunk(batch, chunk, rows, later_only=not twice).sum(axis=0))

    batch.run(work, _CHUNK_ENTRIES // len(radii))
    return np.asarray(np.sum(parts, axis=0) // (2 if twice else 1))
