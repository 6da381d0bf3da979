"""The queries that a search is tuned on, and their true neighbors."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.approximate.recall import Recall, queries_needed
from nearspace.points import Dense, Points
from nearspace.search.ids import IdMap, plain_id_map
from nearspace.search.method import Method
from nearspace.search.results import Matches, Neighbors
from nearspace.search.searcher import Searcher
from nearspace.search.segment import Segment
from nearspace.space import Space

LARGEST_K, REPORTED_K = 100, 10
HELD_BACK = 1000
_MOST_QUERIES, _AT_A_LARGE_K = 2000, 250  # a query's recall varies less at a larger k
_OF_A_KIND = 200  # queries that are made from sites
_EARLY = 2000  # sites


@dataclass(frozen=True, eq=False)
class ValidationSet:
    """Queries whose true neighbors are known."""

    exact: Method
    queries: Points
    id_map: IdMap  # positions as ids, but for the sites that are held back
    threads: int
    order: Array | None = None  # of the sites in the user's data, unless the user gave the queries
    _truths: dict[int, Neighbors] = field(default_factory=dict, init=False)

    @classmethod
    def for_target(
        cls, exact: Method, order: Array, threads: int, target: float, sample: Points | None
    ) -> Self | None:
        """None if the sites or the queries are too few to show this recall."""
        if len(exact.space) < 3 * LARGEST_K:
            return None
        if sample is None:
            found = replace(cls.held_back(exact, threads), order=order)
        else:
            found = cls.of(exact, sample, threads)
        return found if len(found.queries) >= queries_needed(target) else None

    @classmethod
    def of(cls, exact: Method, queries: Points, threads: int, held: ArrayLike = ()) -> Self:
        id_map = plain_id_map(np.arange(len(exact.space))).without(np.asarray(held, np.int64))[0]
        queries = queries.take(np.random.default_rng(0).permutation(len(queries)))
        return cls(exact, queries, id_map, threads)

    @classmethod
    def held_back(cls, exact: Method, threads: int) -> Self:
        """Random sites as queries. Their copies are held back too: they would give the way away."""
        points, most = exact.space.points, len(exact.space) // 8
        rows = np.random.default_rng(0).choice(len(points) - 1, min(most, HELD_BACK), False) + 1
        everything = _searcher(exact, plain_id_map(np.arange(len(points))), threads)
        if np.mean(_copies(everything, exact.space.take(rows[:100])).counts > 1) < 0.1:
            return cls.of(exact, points.take(rows), threads, rows)
        copies = _copies(everything, exact.space.take(rows))
        count = max(int(np.searchsorted(copies.offsets, most, "right")) - 1, 0)
        held = np.union1d(rows[:count], copies.indices[: copies.offsets[count]])
        return cls.of(exact, points.take(rows[:count]), threads, held[held > 0])

    @cached_property
    def other_kinds(self) -> list[Self]:
        """A set for each further kind of query that vectors get, unless the user gave these."""
        space, sites = self.exact.space, np.flatnonzero(self.id_map.sizes())
        vectors = space.metric.signed or space.embedding
        if self.order is None or not (vectors and isinstance(space.points, Dense)):
            return []
        random = np.random.default_rng(0)
        # A vocabulary begins with its commonest words, which are asked for most, and are harder.
        early = sites[self.order[sites] < min(_EARLY, len(space) // 8)]
        early = random.permutation(early)[: min(len(early) // 4, 2 * _OF_A_KIND)]
        rest = self.id_map.without(early)[0]
        sets = [replace(self, queries=space.points.take(early), id_map=rest)] if len(early) else []
        rows = space.points.take(random.choice(sites, 8 * _OF_A_KIND)).floats
        with np.errstate(all="ignore"):
            for values in _derived(rows.reshape(8, _OF_A_KIND, -1), random):
                with suppress(ValueError):  # no one can ask for rows that the metric refuses
                    sets.append(replace(self, queries=space.read(values.astype(rows.dtype))))
        return sets

    @cached_property
    def few(self) -> Self:
        return replace(self, queries=self.queries.part(0, min(len(self.queries), 64)))

    def _knn(self, method: Method, k: int) -> Neighbors:
        most = _MOST_QUERIES if k <= REPORTED_K else _AT_A_LARGE_K
        queries = self.queries.take(np.arange(min(len(self.queries), most)))
        asked = Space(queries, method.space.metric)
        return _searcher(method, self.id_map, self.threads).knn(asked, k=k, radius=math.inf)

    def truth(self, k: int) -> Neighbors:
        """At least k neighbors."""
        if (k := max(k, REPORTED_K)) not in self._truths:
            self._truths[k] = self._knn(self.exact, k)
        return self._truths[k]

    def with_neighbors(self, k: int) -> tuple[Points, Array]:
        """Some of the queries, and the positions of their nearest sites, from the truth at k."""
        near = self.truth(k).indices[:96, :64]
        return self.queries.take(np.arange(len(near))), near

    def cost(self, method: Method, k: int) -> float:
        return method.cost_of(self.few.queries, k, id_map=self.id_map)

    def recall(self, method: Method, k: int) -> Recall:
        return Recall.of(self._knn(method, k).distances, self.truth(k).distances[:, :k])

    def lowest_recall(self, method: Method, k: int) -> float:
        """At k, or at any k up to ten, since those get no less effort than ten."""
        found, true = self._knn(method, k).distances, self.truth(k).distances
        ranks = range(1 if k == REPORTED_K else k, k + 1)
        return min(Recall.of(found[:, :rank], true[:, :rank]).value for rank in ranks)


def _derived(rows: Array, random: np.random.Generator) -> Iterator[Array]:
    """What people make of vectors: means, sums, differences, analogies and damaged copies."""
    rows = rows * np.linspace(0.99, 1.01, 8, dtype=np.float32)[:, None, None]  # so that none cancel
    for count in 2, 3, 4, 6, 8:
        yield rows[:count].mean(axis=0)
    a, b, c = rows[:3]
    yield from ((3 * a + b) / 4, a + b, a - b, a - b + c)
    yield np.where(random.random(a.shape) < 0.5, a, 0.01 * b)
    yield a + 2 * b.std(axis=0) * random.standard_normal(a.shape, np.float32)


def _copies(everything: Searcher, sites: Space) -> Matches:
    """Each site's near copies, which end at a wide gap in its distances."""
    near, signed = everything.knn(sites, k=64), sites.metric.signed
    before, after = near.distances[:, :48], near.distances[:, 1:49]
    with np.errstate(invalid="ignore"):
        wide = (after - before > near.distances[:, -1:] - after) & (signed | (after > 2 * before))
    radii = np.where(wide, before, -1e300 if signed else 0).max(axis=1)
    if (after[:, -1] <= radii).any():  # more exact copies than were listed
        return everything.within(sites, radii)
    return replace(
        near, indices=np.where(near.distances <= radii[:, None], near.indices, -1)
    ).to_matches()


def _searcher(method: Method, id_map: IdMap, threads: int) -> Searcher:
    return Searcher.over(Segment(method, id_map), id_map.sites(), threads)
