"""Each kind of query, written once: how a batch answers it, and how the answers of parts merge.

An index under a memory budget asks its segments in turn, and one on a cluster asks them at once.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearspace._jit import Array, kernel, run_chunks
from nearspace.limits import require_room
from nearspace.points import Points
from nearspace.points.ragged import offsets_of
from nearspace.search.allowed import Allowed
from nearspace.search.batch import Batch, Chunk, Queries
from nearspace.search.collectors import MOST_IN_ORDER, Within, new_counter, new_nearest, new_within
from nearspace.search.context import allow_all
from nearspace.search.ids import spaced
from nearspace.search.joins import joined
from nearspace.search.method import Method
from nearspace.search.ordering import (
    PADDING,
    group_hits,
    merge,
    sort_piles,
    store_hits,
    store_nearest,
)
from nearspace.search.results import Matches, Neighbors

_CHUNK_ENTRIES = 1 << 16  # a chunk's results stay in cache
_FEWER = "ask for fewer queries at a time"
_SMALLER = "use count or pair_counts, a smaller radius, or fewer queries at a time"
_THINNING = 16  # a radius is estimated from one site in this many
_DEVIATIONS = 2.5  # by which that estimate errs on the long side

Part = tuple[Array, Any]  # rows, and one part's answer for them
Keep = Callable[[Array, Within], None]  # takes rows, and the hits of those queries


@dataclass(slots=True)
class Request(ABC):
    """What to collect for each query."""

    sites: int  # one more than the highest id
    allowed: Allowed | None = field(default=None, kw_only=True)

    @property
    def later_only(self) -> bool:
        """Whether a query with an id of its own finds only higher ones."""
        return False

    @abstractmethod
    def run(self, batch: Batch) -> Any: ...

    @abstractmethod
    def merged(self, size: int, parts: Iterable[Part]) -> Any:
        """The answer for `size` queries, from parts that have no site in common."""

    def narrowed(self, queries: Queries, answer: Any) -> Queries:
        """What is left to ask the other parts, given this answer from some."""
        return queries

    def for_ids(self, answer: Any, ids: Array | None) -> Any:
        """The same answer, marked as being for the sites of these ids if there are any."""
        if ids is None or isinstance(answer, np.ndarray):
            return answer
        return replace(answer, query_ids=ids.astype(np.int64, copy=False), own=True)


@dataclass(slots=True)
class FindNearest(Request):
    k: int
    epsilon: float = 0.0
    widening: float = 1.0  # of a search to a recall; infinity makes it exact

    def run(self, batch: Batch) -> Neighbors:
        if self.widening != 1:
            batch = replace(batch, segments=[s.widened(self.widening) for s in batch.segments])
        count, k = len(batch), self.k
        require_room(count * k, 16, _FEWER)
        distances, indices = np.empty((count, k)), np.empty((count, k), np.int64)
        evaluations, certified = np.empty(count, np.int64), np.empty(count, bool)
        if once := batch.without_copies():  # each copy drops itself from one longer answer
            found, shared = replace(self, k=k + 1).run(once[0]), once[1]
            _share(found.distances, found.indices, shared, batch.ids, distances, indices)
            evaluations, certified = found.evaluations[shared], found.certified[shared]
            return Neighbors(
                distances, indices, np.arange(count), evaluations, certified, self.sites
            )
        sample = None if self.epsilon else _thinned(batch, k)

        def search(chunk: Chunk, radii: Array) -> Array:
            found = new_nearest(len(chunk.rows), k, radii, self.epsilon)
            statistics = batch.search(chunk, found)
            if k > MOST_IN_ORDER:
                width = found.ids.shape[1]
                sort_piles(found, *(np.empty(width, kind) for kind in (float, np.int32, int)))
            store_nearest(found, statistics, chunk.rows, distances, indices, evaluations, certified)
            return found.sizes

        def work(chunk: Chunk) -> None:
            radii = batch.radii[chunk.rows]
            if sample is None:
                search(chunk, radii)
                return
            estimates, spent = _estimate_radii(sample, chunk.points, k)
            sizes = search(chunk, np.minimum(estimates, radii))
            if len(short := np.flatnonzero((sizes < k) & (estimates < radii))):
                spent[short] += evaluations[chunk.rows[short]]
                search(chunk.take(short), radii[short])
            evaluations[chunk.rows] += spent

        batch.run(work, max(_CHUNK_ENTRIES // k, min(512, (1 << 22) // k)))
        return Neighbors(distances, indices, np.arange(count), evaluations, certified, self.sites)

    def merged(self, size: int, parts: Iterable[Part]) -> Neighbors:
        k = self.k
        require_room(size * k, 16, _FEWER)
        runs = ((rows, np.arange(0, len(rows) * k + 1, k), found) for rows, found in parts)
        best = merge(np.arange(0, size * k + 1, k), runs)
        rows = best.distances.reshape(size, k), best.ids.reshape(size, k)
        return Neighbors(*rows, np.arange(size), best.evaluations, best.certified, self.sites)

    def narrowed(self, queries: Queries, answer: Neighbors) -> Queries:
        return queries._replace(radii=np.minimum(queries.radii, answer.distances[:, -1]))


@kernel
def _share(
    lengths: Array, ids: Array, shared: Array, own: Any, distances: Array, indices: Array
) -> None:
    for query, row in enumerate(shared):
        place = 0
        for rank in range(indices.shape[1]):
            place += int(ids[row, place] == own[query])
            distances[query, rank], indices[query, rank] = lengths[row, place], ids[row, place]
            place += 1


def _thinned(batch: Batch, k: int) -> Method | None:
    """A structure over some of the sites to estimate radii with, if the batch repays its build.

    A method that meets sites in no good order measures about k (1 + ln(n / k)) of them while its
    radius shrinks. Started at an estimate, it measures little more than k. An estimate that falls
    short costs only time: that query is searched again.
    """
    if k <= MOST_IN_ORDER or not batch.segments:
        return None
    method = batch.segments[0].method
    repaid = 4 * k <= len(method.space) <= len(batch) * k - 16_384
    return method.thinned(_THINNING, batch.threads) if repaid else None


def _estimate_radii(sample: Method, queries: Points, k: int) -> tuple[Array, Array]:
    """About how far each query's k-th neighbor is, and the distances that this measured."""
    rank = int(k / _THINNING + _DEVIATIONS * math.sqrt(k / _THINNING)) + 2
    context = sample.trial_search(queries, rank)
    found = context.collector
    found.distances[np.arange(found.ids.shape[1]) >= found.sizes[:, None]] = math.inf
    return np.partition(found.distances, rank - 1)[:, rank - 1], context.statistics.evaluations


@dataclass(slots=True)
class FindWithin(Request):
    later_only: bool = False

    def run(self, batch: Batch) -> Matches:
        own_pairs = self.later_only and batch.ids is not None and len(batch.segments) == 1
        if own_pairs and batch.segments[0].method.joins():
            return joined(batch, self.sites, _check_room)
        offsets = np.zeros(len(batch) + 1, np.int64)
        parts: list[tuple[Array, Array, Array, Array]] = []

        def keep(rows: Array, found: Within) -> None:
            size, starts = found.size[0], np.empty(len(rows) + 2, np.int64)
            distances, ids = np.empty(size + PADDING), np.empty(size + PADDING, np.int32)
            group_hits(found, starts, distances, ids)
            offsets[1:][rows] = np.diff(starts[:-1])
            parts.append((rows, starts, distances, ids))

        evaluations, certified = _collect_within(batch, self.later_only, keep)
        np.cumsum(offsets, out=offsets)
        distances, indices = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
        while parts:
            store_hits(*parts.pop(), offsets, distances, indices)
        facts = np.arange(len(batch)), evaluations, certified, self.sites
        return Matches(offsets, indices, distances, *facts)

    def merged(self, size: int, parts: Iterable[Part]) -> Matches:
        counts, parts = np.zeros(size, np.int64), list(parts)
        for rows, found in parts:
            counts[rows] += found.counts
        require_room(int(counts.sum()), 28, _SMALLER)
        best = merge(offsets_of(counts), ((rows, found.offsets, found) for rows, found in parts))
        facts = np.arange(size), best.evaluations, best.certified, self.sites
        return Matches(best.offsets, best.ids, best.distances, *facts)


@dataclass(slots=True)
class FindEdges(Request):
    """Each hit as a row of a query and an id, ascending. It spares ordering them by distance."""

    later_only: bool = False

    def run(self, batch: Batch) -> Array:
        parts = [np.empty(0, np.int64)]

        def keep(rows: Array, found: Within) -> None:
            keys = (rows << 32).take(found.queries[: found.size[0]])
            parts.append(np.bitwise_or(keys, found.ids[: found.size[0]], out=keys))

        _collect_within(batch, self.later_only, keep)
        return _sorted_edges(np.concatenate(parts))

    def merged(self, size: int, parts: Iterable[Part]) -> Array:
        keys = [rows[edges[:, 0]] << 32 | edges[:, 1] for rows, edges in parts]
        return _sorted_edges(np.concatenate([np.empty(0, np.int64), *keys]))

    def for_ids(self, answer: Array, ids: Array | None) -> Array:
        if ids is not None and not np.array_equal(ids, np.arange(len(ids))):
            answer[:, 0] = ids[answer[:, 0]]
        return answer


def _sorted_edges(keys: Array) -> Array:
    keys.sort()
    edges = np.empty((len(keys), 2), np.int64)
    np.right_shift(keys, 32, out=edges[:, 0])
    np.bitwise_and(keys, 2**32 - 1, out=edges[:, 1])
    return edges


def _collect_within(batch: Batch, later_only: bool, keep: Keep) -> tuple[Array, Array]:
    """Give `keep` all the hits, some rows at a time. Returns the evaluations and certificates."""
    if not (later_only and (by_position := batch.by_position()) and _has_few_hits(batch)):
        return _search_within(batch, later_only, keep)
    row_of, parts = batch.sources[0].rows.astype(np.int32), []

    def turn(rows: Array, found: Within) -> None:
        """A pair belongs to its earlier row, whichever of the two found it."""
        hits = slice(found.size[0])
        ends = rows.astype(np.int32)[found.queries[hits]], row_of[found.ids[hits]]
        parts.append((np.minimum(*ends), np.maximum(*ends), found.distances[hits].copy()))

    facts = _search_within(by_position, later_only, turn)
    left, right, distances = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    step = -(-len(batch) // min(len(left) // _CHUNK_ENTRIES + 1, 256))
    ranges = (left // step).astype(np.uint8)  # NumPy sorts bytes by radix
    order, starts = ranges.argsort(kind="stable"), offsets_of(np.bincount(ranges, minlength=256))

    def regroup(number: int, _: int) -> None:
        rows = np.arange(number * step, min((number + 1) * step, len(batch)))
        hits = order[starts[number] : starts[number + 1]]
        found = new_within(batch.radii[rows], len(hits) + PADDING)
        found.size[0] = size = len(hits)
        found.queries[:size], found.distances[:size] = left[hits] - rows[0], distances[hits]
        found.ids[:size] = np.asarray(batch.ids)[right[hits]]
        keep(rows, found)

    run_chunks(regroup, -(-len(batch) // step), batch.threads, largest=1)
    return facts


def _check_room(hits: int) -> None:
    require_room(hits, 28, _SMALLER, at_least=True)


def _has_few_hits(batch: Batch) -> bool:
    """To regroup a pair costs as much as to rule out a hundred sites."""
    sample = batch.segments[0].method.space.take(spaced(len(batch), 16))
    found = FindWithin(0).run(
        Batch.of_queries(batch.segments, Queries.of(sample, batch.radii[0]), 1)
    )
    return bool(100 * (found.counts.mean() - 1) < len(batch))


def _search_within(batch: Batch, later_only: bool, keep: Keep) -> tuple[Array, Array]:
    evaluations, certified = np.empty(len(batch), np.int64), np.empty(len(batch), bool)
    lock, queries_done, hits_done = threading.Lock(), 0, 0
    # Too little room costs a second search, so the first chunk gets more where distances are slow:
    # about 200 hits for each query in 3 columns, and 3,500 in 384.
    guess = int(sum(min(s.id_map.sites() / 16, s.distance_cost**2) for s in batch.segments))

    def work(chunk: Chunk) -> None:
        nonlocal queries_done, hits_done
        each = 64 + (2 * hits_done // queries_done if queries_done else guess)
        found = new_within(batch.radii[chunk.rows], min(len(chunk.rows) * each, 1 << 24) + PADDING)
        statistics = batch.search(chunk, found)
        size = int(found.size[0])
        with lock:
            queries_done, hits_done = queries_done + len(chunk.rows), hits_done + size
            _check_room(hits_done)
        if size + PADDING > len(found.ids):
            found = new_within(found.radii, size + PADDING)
            batch.search(chunk, found)
        evaluations[chunk.rows], certified[chunk.rows] = statistics.evaluations, ~statistics.doubts
        keep(chunk.rows, found)

    batch.run(work, later_only=later_only)
    return evaluations, certified


@dataclass(slots=True)
class Count(Request):
    steps: Array | None = None  # radii for every query, in place of its own
    weights: Array | None = None  # what each id counts for, if not 1

    def run(self, batch: Batch) -> Array:
        require_room(len(batch) * self.width, 8, "ask for fewer queries or radii at a time")
        if self.weights is None and (once := batch.without_copies()):
            return np.asarray((self.run(once[0]) - 1).clip(min=0)[once[1]])  # none counts itself
        totals = self.merged(len(batch), [])

        def work(chunk: Chunk) -> None:
            totals[chunk.rows] = self.in_chunk(batch, chunk)

        if self.width:
            batch.run(work, _CHUNK_ENTRIES // self.width)
        return totals

    @property
    def width(self) -> int:
        return 1 if self.steps is None else len(self.steps)

    def in_chunk(self, batch: Batch, chunk: Chunk) -> Array:
        places: Any = 0
        if self.steps is None:
            radii = batch.radii[chunk.rows, None]
        else:
            steps, places = np.unique(self.steps, return_inverse=True)
            radii = np.tile(steps, (len(chunk.rows), 1))
        counter, own = new_counter(radii, self.weights), chunk.allowed.own
        tested = (
            chunk.allowed.later_only or chunk.allowed.tests or (self.allowed and own.max() >= 0)
        )
        in_bulk = self.weights is None and not tested and _counts_in_bulk(batch)
        if in_bulk and own.max() >= 0:  # bulk takes no filter, so a query counts itself, at 0
            for segment in batch.segments:
                counter.counts[:, 0] -= segment.holds(own)
            chunk = chunk._replace(allowed=allow_all(len(own)))
        batch.search(chunk, counter, counting=in_bulk)
        return np.asarray(counter.counts.cumsum(axis=1)[:, places])

    def merged(self, size: int, parts: Iterable[Part]) -> Array:
        shape = (size,) if self.steps is None else (size, self.width)
        totals = np.zeros(shape, np.int64 if self.weights is None else float)
        for rows, counts in parts:
            totals[rows] += counts
        return totals


@dataclass(slots=True)
class CountPairs(Count):
    """The pairs of a query and a site within each step. Two sites of one batch pair up once."""

    steps: Array

    def run(self, batch: Batch) -> Array:
        parts = [self.merged(0, [])]
        twice = batch.ids is not None and _counts_in_bulk(batch)
        batch = batch.by_position() or batch

        def work(chunk: Chunk) -> None:
            parts.append(self.in_chunk(batch, chunk).sum(axis=0))

        if self.width:
            batch.run(work, _CHUNK_ENTRIES // self.width, later_only=not twice)
        return np.asarray(np.sum(parts, axis=0) // (2 if twice else 1))

    def merged(self, size: int, parts: Iterable[Part]) -> Array:
        return sum((counts for _, counts in parts), np.zeros(self.width, np.int64))


def _counts_in_bulk(batch: Batch) -> bool:
    return any(segment.method.counts_in_bulk for segment in batch.segments)
