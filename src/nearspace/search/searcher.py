"""The query API, and the engine that answers it from segments in memory."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.points.names import Names, own_index_of
from nearspace.search import subsets
from nearspace.search.allowed import Allowed
from nearspace.search.arguments import (
    checked_epsilon,
    checked_k,
    checked_radii,
    radius_for_each,
    radius_of_similarity,
)
from nearspace.search.batch import Batch, Queries
from nearspace.search.method import Workload
from nearspace.search.planner import METHODS, Plan, plan
from nearspace.search.requests import Count, CountPairs, FindNearest, FindWithin, Part, Request
from nearspace.search.results import Matches, Neighbors, Pairs, with_similarity
from nearspace.search.segment import Members, Segment, all_members, build_segment, distinct
from nearspace.search.tags import Tag, unknown_tag
from nearspace.space import Space


class Sites:
    """All the sites at one moment."""

    prototype: Space  # it reads the queries
    size: int
    next_id: int
    names: Names | None = None
    tags: Mapping[str, Tag] = MappingProxyType({})
    widening: float = 1.0  # that its parts need to reach a recall target together

    @property
    def ids(self) -> Array:
        """Ascending."""
        return np.arange(self.size)

    def read(self, items: Any) -> Space:
        """Items or queries, in the form of the sites."""
        if isinstance(items, Space):
            return items.with_metric(self.prototype.metric)
        return Space(self.prototype.read(items), self.prototype.metric)

    def tag(self, name: str) -> Tag:
        if name not in self.tags:
            raise unknown_tag(name, self.tags)
        return self.tags[name]


class Searchable(ABC):
    """Every kind of query, wherever the sites are held: in memory, on disk or on a cluster."""

    @abstractmethod
    def _sites(self) -> Sites: ...

    @abstractmethod
    def _answer(self, sites: Any, request: Request, queries: Any, radius: Any) -> Any:
        """`queries` and `radius` are as the user gave them. With no queries, the sites ask."""

    def _ask(
        self,
        sites: Sites,
        request: Request,
        queries: Any,
        radius: Any,
        among: Any,
        same: Any,
        different: Any,
    ) -> Any:
        asked = queries
        if not (among is None and same is None and different is None):
            allowed = Allowed.of(sites, queries, among, same, different)
            request.allowed = allowed if allowed.among or allowed.rules else None
            if counts := allowed.counts():
                if queries is not None:
                    asked = read_queries(sites.read, queries, radius)
                count = sites.size if queries is None else len(asked.rows)
                for wrong in counts - {count}:
                    raise ValueError(f"there are {wrong:,} tag values for {count:,} queries")
        found = self._answer(sites, request, asked, radius)
        if type(found) is np.ndarray:
            return found
        if type(found) is Neighbors or type(found) is Matches:  # it is new, and no one else has it
            facts = vars(found)
            facts["similarity_at_zero"] = sites.prototype.metric.similarity_at_zero
            facts["item_names"] = sites.names
            # The index of a lone row holds the names of its columns.
            if hasattr(queries, "iloc") and len(queries) == len(found.query_ids):
                facts["query_index"] = own_index_of(queries)
            return found
        return with_similarity(found, sites.prototype.metric.similarity_at_zero)

    def __len__(self) -> int:
        return self._sites().size

    def _radius(self, radius: ArrayLike | None, min_similarity: ArrayLike | None = None) -> Any:
        """The checked radius, whichever way it was given."""
        if min_similarity is None and isinstance(radius, float | int) and radius >= 0:
            return radius
        metric = self._sites().prototype.metric
        if min_similarity is None:
            return checked_radii(radius, metric.signed)
        if radius is not None:
            raise TypeError("min_similarity takes the place of a radius, so give only one")
        return radius_of_similarity(min_similarity, metric.similarity_at_zero)

    def knn(
        self,
        queries: Any = None,
        *,
        k: int = 10,
        radius: ArrayLike | None = None,
        min_similarity: ArrayLike | None = None,
        epsilon: float = 0.0,
        among: Any = None,
        same: Any = None,
        different: Any = None,
    ) -> Neighbors:
        """The k nearest items to each query, or to each item with itself left out.

        With a `radius` or a `min_similarity`, rows are padded with -1 and infinity. With `epsilon`,
        the i-th distance is at most 1 + epsilon times the true i-th, and the search may be faster.

        `among` is the ids that may be found, or a flag for each id. `same` and `different` map the
        name of a tag to a value for each query, or to one for all. A bare name takes the values
        from the queries themselves. Too few allowed items pad the row, as a radius does.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).knn(k=1).indices.ravel()
        array([1, 0, 1])
        >>> index = Index([0, 1, 5], tags={"doc": ["a", "a", "b"]})
        >>> index.knn(k=1, different="doc").indices.ravel()
        array([2, 2, 1])
        """
        if radius is not None or min_similarity is not None:
            radius = self._radius(radius, min_similarity)
        sites, own = self._sites(), queries is None or type(queries) is Members
        full = radius is None and among is None and same is None and different is None
        k = checked_k(k, sites.size - own if full else math.inf, own)
        epsilon = checked_epsilon(epsilon) if epsilon != 0 else 0.0
        request = FindNearest(sites.next_id, k, epsilon, sites.widening)
        radius = math.inf if radius is None else radius
        return self._ask(sites, request, queries, radius, among, same, different)  # type: ignore[no-any-return]

    def within(
        self,
        queries: Any = None,
        radius: ArrayLike | None = None,
        *,
        min_similarity: ArrayLike | None = None,
        among: Any = None,
        same: Any = None,
        different: Any = None,
    ) -> Matches:
        """Every item within a closed radius of each query. `radius` is one number, or one each.

        Where the metric has a similarity, as cosine has, `min_similarity` can take its place.
        `among`, `same` and `different` are as for `knn`.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).within([0.75], 1)[0]
        (array([0.25, 0.75]), array([1, 0]))
        """
        sites, radius = self._sites(), self._radius(radius, min_similarity)
        return self._ask(sites, FindWithin(sites.next_id), queries, radius, among, same, different)  # type: ignore[no-any-return]

    def count(
        self,
        queries: Any = None,
        radius: ArrayLike | None = None,
        *,
        min_similarity: ArrayLike | None = None,
        among: Any = None,
        same: Any = None,
        different: Any = None,
    ) -> Array:
        """How many items `within` would return for each query, without listing them.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).count(radius=4)
        array([1, 2, 1])
        """
        sites, radius = self._sites(), self._radius(radius, min_similarity)
        return self._ask(sites, Count(sites.next_id), queries, radius, among, same, different)  # type: ignore[no-any-return]

    def count_curves(self, queries: Any = None, radii: ArrayLike | None = None) -> Array:
        """`count` at each of several radii, in one pass: a row for each query.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).count_curves([0], [0.5, 1, 9])
        array([[1, 2, 3]])
        """
        return self._counts(Count, queries, radii)

    def pairs(
        self,
        radius: float | None = None,
        *,
        min_similarity: float | None = None,
        among: Any = None,
        same: Any = None,
        different: Any = None,
    ) -> Pairs:
        """Every pair of items within a closed radius, ordered by (left, distance, right).

        `among`, `same` and `different` are as for `knn`, and hold for both items of a pair.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).pairs(4)
        Pairs(left=[0 1], right=[1 2], distances=[1. 4.])
        """
        sites, radius = self._sites(), self._radius(radius, min_similarity)
        request = FindWithin(sites.next_id, later_only=True)
        found = self._ask(sites, request, None, float(radius), among, same, different)
        pairs = Pairs.of(found if isinstance(found, Matches) else found.compute())
        return pairs.take(request.allowed.for_all(pairs.left)) if request.allowed else pairs

    def pair_counts(self, radii: ArrayLike) -> Array:
        """How many `pairs` there are at each radius, in one pass and in linear memory.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).pair_counts([1, 4, 5])
        array([1, 2, 3])
        """
        return self._counts(CountPairs, None, radii)

    def _counts(
        self, kind: type[Count], queries: Any, radii: ArrayLike | None, weights: Array | None = None
    ) -> Array:
        sites, steps = self._sites(), np.ravel(self._radius(radii)).astype(float)
        request = kind(sites.next_id, steps, weights)
        return self._answer(sites, request, queries, float(steps.max(initial=0)))  # type: ignore[no-any-return]


def _in_order(parts: Sequence[Part]) -> bool:
    return len(parts) == 1 and bool((np.diff(parts[0][0]) > 0).all())


def read_queries(read: Callable[[Any], Space], queries: Any, radius: ArrayLike | None) -> Queries:
    """Queries as the user gave them, which `read` puts in the form of the sites."""
    if isinstance(queries, Queries):
        return queries
    if isinstance(queries, Members):
        space, own = queries
    else:
        queries = queries.compute() if hasattr(queries, "__dask_graph__") else queries
        space, own = read(queries), None
    return Queries.of(space, radius_for_each(radius, len(space)), own)


@dataclass(frozen=True, eq=False)
class Searcher(Searchable, Sites):
    """Segments in memory. `Index`, nets, the join, and the parts of a large index all ask one."""

    prototype: Space
    segments: Sequence[Segment]
    size: int
    next_id: int
    threads: int
    rows: Array | None = None  # what an error calls each id

    @classmethod
    def build(
        cls, space: Space, threads: int, method: str | Plan = "auto", queries: float = math.inf
    ) -> Self:
        """Plan and build for this many queries. An id is a position in `space`, which has some."""
        sites, id_map = distinct(space)
        work = Workload(sites, threads, queries)
        segment = build_segment(METHODS[plan(work, method).method], work, id_map)
        return replace(cls.over(segment, len(space), threads), rows=space.row_numbers)

    @classmethod
    def over(cls, segment: Segment, size: int, threads: int) -> Self:
        """For one segment with this many ids, which count from 0."""
        return cls(segment.method.space, [segment], size, size, threads)

    def _sites(self) -> Self:
        return self

    def _answer(self, sites: Self, request: Request, queries: Any, radius: Any) -> Any:
        if queries is not None:
            queries = read_queries(self.read, queries, radius)
        return self.ask(request, queries, radius)

    def ask(self, request: Request, queries: Queries | None, radius: Any = math.inf) -> Any:
        """With no queries the sites ask, in order of id, and `radius` is theirs."""
        if queries is not None:
            return request.for_ids(self.answer(request, queries), queries.own)
        if request.allowed and self.segments:
            space, ids = all_members([part.members() for part in self.segments]).in_order()
            return self.ask(request, Queries.of(space, radius_for_each(radius, self.size), ids))
        batch = Batch.of_sites(self.segments, radius_for_each(radius, self.size), self.threads)
        if self.rows is not None:
            batch = replace(batch, query_rows=self.rows, site_rows=self.rows)
        return request.for_ids(request.run(batch), batch.ids)

    def answer(self, request: Request, queries: Queries) -> Any:
        """An answer by position, which can be merged with those of other parts."""
        if request.allowed:
            batches = subsets.batches(self.segments, request.allowed, queries, self.threads)
            parts = [(rows, request.run(batch)) for rows, batch in batches]
            return parts[0][1] if _in_order(parts) else request.merged(len(queries.rows), parts)
        batch = Batch.of_queries(self.segments, queries, self.threads)
        return request.run(replace(batch, site_rows=self.rows))
