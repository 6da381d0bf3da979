"""The k nearest of every site, and the ways to ask a method for some of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearspace._jit import Array
from nearspace.search.batch import Batch, Source
from nearspace.search.labels import Labels
from nearspace.search.method import Method, Workload
from nearspace.search.planner import best_method
from nearspace.search.requests import FindNearest
from nearspace.search.results import Neighbors
from nearspace.search.searcher import Searcher
from nearspace.search.segment import Segment, build_segment
from nearspace.space import Space


@dataclass(frozen=True, eq=False)
class Task:
    """The ids count from 0 with no gap, so that an id is also a row of the answer."""

    space: Space
    labels: Labels
    k: int
    threads: int

    @cached_property
    def site_by_id(self) -> Array:
        sites, ids = self.labels.members()
        table = np.empty(len(ids), np.int32)
        table[ids] = sites
        return table

    @cached_property
    def ids(self) -> Array:
        return np.arange(len(self.site_by_id), dtype=np.int32)

    def ask(self, method: Method, ids: Array, order: Array | None = None) -> Neighbors:
        """A row for each of these ids. `order` is the one to search them in."""
        rows = np.arange(len(ids)) if order is None else order
        source = Source(self.space.points, self.site_by_id[ids[rows]], rows, ids[rows])
        radii = np.broadcast_to(math.inf, len(ids))
        batch = Batch([Segment(method, self.labels)], [source], radii, self.threads, query_rows=ids)
        request = FindNearest(len(self.ids), self.k)
        return request.for_ids(request.run(batch), ids)  # type: ignore[no-any-return]

    def exact_index(self, sites: Array | None = None) -> Searcher:
        """Of all sites, or of these."""
        space, labels = self.space, self.labels
        if sites is not None:
            space, labels = space.subset(sites), labels.take(sites)
        work = Workload(space, self.threads)
        segment = build_segment(best_method(work), work, labels)
        return Searcher(space, [segment], labels.total(), len(self.ids), self.threads)

    def exactly(self, index: Searcher | None = None) -> Neighbors:
        """The neighbors among all sites, or among those of an `exact_index`."""
        return (index or self.exact_index()).knn(k=self.k, radius=math.inf)
