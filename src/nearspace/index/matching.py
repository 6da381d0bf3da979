"""A search as a stream of matches, so that no result has to fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from nearspace._jit import Array, on_progress, report_progress
from nearspace.index.assignment import least_total
from nearspace.index.index import Index
from nearspace.limits import require_room
from nearspace.search.arguments import (
    checked_epsilon,
    checked_k,
    radius_of_similarity,
    similarities_of,
)
from nearspace.search.results import Neighbors
from nearspace.search.segment import Members, all_members
from nearspace.space import Space

NOTHING = -1  # the neighbor of a query that found none
_ENTRIES, _WRITTEN = 1 << 21, 1 << 19  # matches that are found at a time, and written
_ENTRIES_A_SITE = 2
_ENTRIES_AT_ONCE = 1 << 27
_BYTES_AN_ENTRY = 800  # of a budget: writing a match takes several copies, and the index its share
_BYTES_A_PAIR = 200  # while the closest are sorted out from their rivals
_FEWEST_CANDIDATES = 32
_FIRST_ROWS = 256
_PAIR = np.dtype([("distance", float), ("query", np.int64), ("neighbor", np.int64)])


class Found(NamedTuple):
    """A match at each position. `rows` are positions among the queries."""

    rows: Array
    ranks: Array
    neighbors: Array
    distances: Array
    tied: Array  # whether a site that was left out is just as near

    def take(self, chosen: Array | slice) -> "Found":
        return Found(*(column[chosen] for column in self))


@dataclass(frozen=True)
class MatchStream:
    """The matches of some queries, in batches that fit the index's memory budget if it has one.

    The queries go by `ids`, which ascend. If they are the index's `own` items, none finds itself.
    `note` is told how a recall target was met. `limits` are arguments of `knn` that say what may
    be found, such as `among` as ids. Any that is a mapping has a value for each query.

    >>> index = Index([0, 1, 5, 7])
    >>> [items] = index.members()
    >>> best = MatchStream(index, *items, own=True).closest(2)
    >>> best.rows, best.neighbors, best.distances
    (array([0, 2]), array([1, 3]), array([1., 2.]))
    """

    index: Any  # an `Index`, here or on a cluster
    queries: Space
    ids: Array
    own: bool
    epsilon: float = 0.0
    note: Callable[[str], object] | None = None
    limits: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checked_epsilon(self.epsilon)

    def _limits(self, rows: Array) -> dict[str, Any]:
        return {
            key: {name: x[rows] for name, x in limit.items()}
            if isinstance(limit, Mapping)
            else limit
            for key, limit in self.limits.items()
        }

    @property
    def _memory(self) -> int | None:
        return self.index.memory if isinstance(self.index, Index) else None

    @property
    def _entries(self) -> int:
        return min(_ENTRIES, (self._memory or 2**62) // _BYTES_AN_ENTRY)

    @property
    def _approximate(self) -> bool:
        return isinstance(self.index, Index) and self.index.recall_target is not None

    @property
    def available(self) -> int:
        """How many items a query could find."""
        return len(self.index) - self.own

    def radius_for(self, min_similarity: float) -> float:
        """The radius that holds the items with at least this similarity."""
        return float(radius_of_similarity(min_similarity, self.index.metric.similarity_at_zero))

    def similarities(self, found: Found) -> Array:
        """The similarity of each match, if the metric has one."""
        return similarities_of(found.distances, self.index.metric.similarity_at_zero)

    def _asked(self, rows: Array) -> Members | Space:
        members = Members(self.queries, self.ids).take(rows)
        return members if self.own else members.space

    def _knn(self, rows: Array, k: int, radius: float = math.inf) -> Neighbors:
        whole = len(rows) == len(self.queries) and bool(np.all(rows[1:] > rows[:-1]))
        options = {"k": k, "radius": radius, "epsilon": self.epsilon, **self._limits(rows)}
        if self.own and whole and isinstance(self.index, Index) and not self._memory:
            found = self.index.knn(**options)
            if self._approximate and self.note:
                self.note(_assurance(self.index, found))
            return found
        asked = self.queries if whole and not self.own else self._asked(rows)
        found = cast(Neighbors, self.index.knn(asked, **options))
        if found.recall and self.note and rows[0] == 0:
            self.note(f"a check of some of {len(rows):,} queries measured {found.recall}")
        return found

    def _blocks(self, k: int, radius: float) -> Iterator[tuple[Array, Array, Array]]:
        """Rows with their neighbors. Under a recall target, own neighbors are found all at once."""
        count, start = len(self.queries), 0
        step, written = (max(min(self._entries, most) // k, 1) for most in (_ENTRIES, _WRITTEN))
        # Queries that are a fixed share of the sites find as much in the cache at any size.
        longest = step if self._memory else max(step, _ENTRIES_A_SITE * len(self.index) // k)
        if self.own and self._approximate and not self._memory and count * k <= _ENTRIES_AT_ONCE:
            step = count
        while start < count:
            rows = np.arange(start, min(start + step, count))
            with self._progress(rows):
                distances, ids = self._knn(rows, k, radius)
            for part in (slice(first, first + written) for first in range(0, len(rows), written)):
                yield rows[part], distances[part], ids[part]
            start, step = start + step, longest

    def nearest(self, k: int, radius: float | None = None) -> Iterator[Found]:
        """Each query's k nearest. With a radius there may be fewer, or a match with NOTHING."""
        k = checked_k(k if radius is None else min(k, self.available), self.available, self.own)
        for rows, distances, ids in self._blocks(k + 1, math.inf if radius is None else radius):
            tied = (distances[:, :k] == distances[:, k:]) & (ids[:, k:] != NOTHING)
            ranks = np.tile(np.arange(1, k + 1), len(rows))
            columns = (column[:, :k].ravel() for column in (ids, distances, tied))
            found = Found(np.repeat(rows, k), ranks, *columns)
            listed = (found.neighbors != NOTHING) | (ranks == 1)
            yield found if listed.all() else found.take(listed)

    def within(self, radius: float) -> Iterator[Found]:
        """All within the radius of each query. One with none has a match with NOTHING."""
        start, step = 0, min(_FIRST_ROWS, self._entries * 16 // len(self.index) + 1)
        while start < len(self.queries):
            rows = np.arange(start, min(start + step, len(self.queries)))
            with self._progress(rows):
                matches = self.index.within(self._asked(rows), radius, **self._limits(rows))
            owners = np.repeat(rows, matches.counts)
            yield _ranked(rows, owners, matches.indices, matches.distances)
            start += step
            step = min(4 * step, step * self._entries // (len(owners) + step) + 1, 1 << 16)

    def counts(self, radius: float) -> Array:
        """How many items are within the radius of each query."""
        rows = np.arange(len(self.queries))
        return np.asarray(self.index.count(self._asked(rows), radius, **self._limits(rows)))

    def one_to_one(self, radius: float = math.inf) -> Found:
        """At most one item for each query, and none twice, at the least total distance.

        As many queries as possible get one. Among m queries none needs more than its m nearest, so
        the answer is the best of all up to about 1,400 queries. More have fewer candidates each.
        """
        rows = np.arange(len(self.queries))
        k = min(len(rows), self.available, max(self._entries // len(rows), _FEWEST_CANDIDATES))
        distances, ids = self._knn(rows, k, radius)
        owners, ranks = np.nonzero(ids != NOTHING)
        chosen = least_total(owners, ids[owners, ranks], distances[owners, ranks])
        owners, ranks = owners[chosen], ranks[chosen]
        found = _ranked(rows, owners, ids[owners, ranks], distances[owners, ranks])
        found.ranks[owners] = ranks + 1
        return found

    def closest(self, count: int) -> Found:
        """The nearest pairs of all, ordered by (distance, query, neighbor).

        They lie among the first 2 * count queries in order of their nearest neighbor. Those are
        asked for ever more neighbors, until each one's last falls outside the best pairs.
        """
        possible = len(self.queries) * self.available // (1 + self.own)
        require_room(min(count, possible), _BYTES_A_PAIR, "ask for fewer pairs")
        rows = self.best_matched(count)
        best, k = self._pairs(rows[:0], np.zeros((0, 1)), np.zeros((0, 1), int)).ravel(), 2
        while len(rows):
            radius = best["distance"][count] if len(best) > count else math.inf
            pairs = self._pairs(rows, *self._knn(rows, k, radius))
            best = np.union1d(best, pairs[pairs["distance"] < math.inf])[: count + 1]
            rows, k = rows[np.isin(pairs[:, -1], best)], 4 * k
        beyond, best = best["distance"][count:], best[:count]
        ranks, tied = np.arange(1, len(best) + 1), np.isin(best["distance"], beyond)
        rows = np.searchsorted(self.ids, best["query"])
        return Found(rows, ranks, best["neighbor"], best["distance"], tied)

    def best_matched(self, count: int) -> Array:
        """The rows among which the `count` closest pairs lie."""
        rows = np.arange(len(self.queries))
        if self.own and (among := self.limits.get("among")) is not None:  # it holds for both items
            rows = rows[np.isin(self.ids, among)]
        nearest = self._knn(rows, 1)[0][:, 0]
        return rows[np.argsort(nearest, kind="stable")[: 2 * count + 2]]

    def _pairs(self, rows: Array, distances: Array, ids: Array) -> Array:
        left = np.broadcast_to(self.ids[rows, None], ids.shape)
        ends = (np.minimum(left, ids), np.maximum(left, ids)) if self.own else (left, ids)
        return np.rec.fromarrays([distances, *ends], _PAIR)

    def _progress(self, rows: Array) -> AbstractContextManager[None]:
        """The progress of these rows, reported as that of all the queries."""
        outside, count = copy_context(), len(self.queries)

        def advance(label: str, done: int, total: int) -> None:
            outside.run(report_progress, label, int(rows[0]) + len(rows) * done // total, count)

        return on_progress(advance)


def _assurance(index: Index, found: Neighbors) -> str:
    if found.recall:
        return f"on these rows it measured {found.recall}"
    return (
        "the neighbors are exact, as that is as fast" if found.certified.all() else str(index.plan)
    )


def likeliest(streams: Iterable[MatchStream], count: int) -> MatchStream:
    """One stream of those of all their queries that can be in the `count` closest pairs."""
    parts = []
    for stream in streams:
        rows = np.sort(stream.best_matched(count))
        parts.append(Members(stream.queries, stream.ids).take(rows))
    queries, ids = all_members(parts)
    # There are several streams only of own items, which share their limits.
    return replace(stream, queries=queries, ids=ids, limits=stream._limits(rows))


def _ranked(rows: Array, owners: Array, neighbors: Array, distances: Array) -> Found:
    """Matches in order of their owner, with an empty one for each of `rows` that owns none."""
    lonely = rows[np.bincount(owners - rows[0], minlength=len(rows)) == 0]
    places = np.searchsorted(owners, lonely)
    owners = np.insert(owners, places, lonely)
    ranks = np.arange(1, len(owners) + 1) - np.searchsorted(owners, owners)
    filled = np.insert(neighbors, places, NOTHING), np.insert(distances, places, math.inf)
    return Found(owners, ranks, *filled, np.zeros(len(owners), bool))
