"""The query API, and the engine that answers it from segments in memory."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.search.arguments import checked_epsilon, checked_k, checked_radii, radius_for_each
from nearspace.search.batch import Batch, Queries
from nearspace.search.method import Workload
from nearspace.search.planner import METHODS, Plan, plan
from nearspace.search.requests import Count, CountPairs, FindNearest, FindWithin, Request
from nearspace.search.results import Matches, Neighbors, Pairs
from nearspace.search.segment import Members, Segment, build_segment, distinct
from nearspace.space import Space


class Sites(Protocol):
    """All the sites at one moment."""

    @property
    def size(self) -> int: ...

    @property
    def next_id(self) -> int: ...


class Searchable(ABC):
    """Every kind of query, wherever the sites are held: in memory, on disk or on a cluster."""

    @abstractmethod
    def _sites(self) -> Sites: ...

    @abstractmethod
    def _answer(self, sites: Any, request: Request, queries: Any, radius: Any) -> Any:
        """`queries` and `radius` are as the user gave them. With no queries, the sites ask."""

    def __len__(self) -> int:
        return self._sites().size

    def knn(
        self,
        queries: Any = None,
        *,
        k: int = 10,
        radius: ArrayLike | None = None,
        epsilon: float = 0.0,
    ) -> Neighbors:
        """The k nearest items to each query, or to each item with itself left out.

        With a `radius`, rows are padded with -1 and infinity. With `epsilon`, the i-th distance is
        at most 1 + epsilon times the true i-th, and the search may be faster.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).knn(k=1).indices.ravel()
        array([1, 0, 1])
        """
        sites, own = self._sites(), queries is None or type(queries) is Members
        k = checked_k(k, sites.size - own if radius is None else math.inf, own)
        request = FindNearest(sites.next_id, k, checked_epsilon(epsilon) if epsilon != 0 else 0.0)
        return self._answer(sites, request, queries, math.inf if radius is None else radius)  # type: ignore[no-any-return]

    def within(self, queries: Any = None, radius: ArrayLike | None = None) -> Matches:
        """Every item within a closed radius of each query. `radius` is one number, or one each.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).within([0.75], 1)[0]
        (array([0.25, 0.75]), array([1, 0]))
        """
        sites = self._sites()
        return self._answer(sites, FindWithin(sites.next_id), queries, radius)  # type: ignore[no-any-return]

    def count(self, queries: Any = None, radius: ArrayLike | None = None) -> Array:
        """How many items `within` would return for each query, without listing them.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).count(radius=4)
        array([1, 2, 1])
        """
        sites = self._sites()
        return self._answer(sites, Count(sites.next_id), queries, radius)  # type: ignore[no-any-return]

    def count_curves(self, queries: Any = None, radii: ArrayLike | None = None) -> Array:
        """`count` at each of several radii, in one pass: a row for each query.

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).count_curves([0], [0.5, 1, 9])
        array([[1, 2, 3]])
        """
        return self._counts(Count, queries, radii)

    def pairs(self, radius: float) -> Pairs:
        """Every pair of items within a closed radius, ordered by (left, distance, right).

        >>> from nearspace import Index
        >>> Index([0, 1, 5]).pairs(4)
        Pairs(left=[0 1], right=[1 2], distances=[1. 4.])
        """
        sites = self._sites()
        found = self._answer(sites, FindWithin(sites.next_id, later_only=True), None, float(radius))
        return Pairs.of(found if isinstance(found, Matches) else found.compute())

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
        sites, steps = self._sites(), checked_radii(radii).ravel()
        request = kind(sites.next_id, steps, weights)
        return self._answer(sites, request, queries, float(steps.max(initial=0)))  # type: ignore[no-any-return]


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


def read_items(prototype: Space, items: Any) -> Space:
    if isinstance(items, Space):
        return items.with_metric(prototype.metric)
    return Space(prototype.read(items), prototype.metric)


@dataclass(frozen=True, eq=False)
class Searcher(Searchable):
    """Segments in memory. `Index`, nets, the join, and the parts of a large index all ask one."""

    prototype: Space  # it reads the queries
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
            queries = read_queries(partial(read_items, self.prototype), queries, radius)
        return self.ask(request, queries, radius)

    def ask(self, request: Request, queries: Queries | None, radius: Any = math.inf) -> Any:
        """With no queries the sites ask, in order of id, and `radius` is theirs."""
        if queries is not None:
            return request.for_ids(self.answer(request, queries), queries.own)
        batch = Batch.of_sites(self.segments, radius_for_each(radius, self.size), self.threads)
        if self.rows is not None:
            batch = replace(batch, query_rows=self.rows, site_rows=self.rows)
        return request.for_ids(request.run(batch), batch.ids)

    def answer(self, request: Request, queries: Queries) -> Any:
        """An answer by position, which can be merged with those of other parts."""
        batch = Batch.of_queries(self.segments, queries, self.threads)
        return request.run(replace(batch, site_rows=self.rows))
