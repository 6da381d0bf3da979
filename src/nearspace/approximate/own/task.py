"""The k nearest of every site, and the ways to ask a method for some of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearspace._jit import Array
from nearspace.approximate.method import exact_kind
from nearspace.search.batch import Batch, Source
from nearspace.search.labels import Labels, members_of
from nearspace.search.method import Method
from nearspace.search.queries import nearest
from nearspace.search.results import Neighbors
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
        sites, ids = members_of(self.labels)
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
        return self._answer(Batch([Segment(method, self.labels)], [source], self.threads, ids))

    def exact_index(self, sites: Array | None = None) -> Segment:
        space, labels = self.space, self.labels
        if sites is not None:
            space, labels = space.take(sites), labels._replace(ids=labels.ids[sites])
        return build_segment(exact_kind(space, self.threads), space, labels, self.threads)

    def exactly(self, index: Segment | None = None) -> Neighbors:
        """The neighbors among all sites, or among those of an `exact_index`."""
        return self._answer(Batch.of_sites([index or self.exact_index()], self.threads))

    def _answer(self, batch: Batch) -> Neighbors:
        return nearest(batch, self.k, np.full(len(batch), math.inf), 0.0, len(self.ids))
