"""The searches that nets need, by whichever method the planner finds best."""

import math
from dataclasses import dataclass

import numpy as np

from nearspace._jit import Array
from nearspace.nets.indexes.greedy_tree import GreedyTree
from nearspace.points import Points
from nearspace.search import planner, queries
from nearspace.search.batch import Batch
from nearspace.search.method import Method
from nearspace.search.results import Matches, Neighbors
from nearspace.search.segment import Segment, build_segment, distinct
from nearspace.space import Space

_KINDS: tuple[type[Method], ...] = (*planner.METHODS, GreedyTree)
_METHODS = {kind.name: kind for kind in _KINDS}


def best_method(space: Space, threads: int) -> type[Method]:
    return _METHODS[planner.best_plan(space, _METHODS.values(), threads).method]


@dataclass(frozen=True, eq=False)
class Lookup:
    """An index of a space that is not empty. Ids are row numbers."""

    segment: Segment
    size: int
    threads: int

    @classmethod
    def of(cls, space: Space, threads: int, kind: type[Method] | None = None) -> "Lookup":
        sites, labels = distinct(space, np.arange(len(space), dtype=np.int32))
        kind = kind or best_method(sites, threads)
        return cls(build_segment(kind, sites, labels, threads), len(space), threads)

    def batch(self, points: Points | None) -> Batch:
        """These queries, or for None every site with itself left out."""
        if points is None:
            return Batch.of_sites([self.segment], self.threads)
        return Batch.of_queries([self.segment], points, self.threads)

    def nearest(
        self, points: Points | None, k: int = 1, radius: Array | float = math.inf
    ) -> Neighbors:
        batch = self.batch(points)
        return queries.nearest(batch, k, np.broadcast_to(radius, len(batch)), 0.0, self.size)

    def within(self, points: Points, radii: Array | float) -> Matches:
        return queries.within(self.batch(points), np.broadcast_to(radii, len(points)), self.size)

    def count(self, points: Points, radii: Array | float) -> Array:
        each = np.broadcast_to(radii, len(points))
        return queries.counts(self.batch(points), each[:, None])[:, 0]
