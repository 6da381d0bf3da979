"""The searches that nets need, by whichever method the planner finds best."""

import math
from dataclasses import dataclass

import numpy as np

from nearspace._jit import Array
from nearspace.errors import naming
from nearspace.nets.indexes.greedy_tree import GreedyTree
from nearspace.search import planner, queries
from nearspace.search.batch import Batch
from nearspace.search.method import Method
from nearspace.search.results import Matches, Neighbors
from nearspace.search.segment import Segment, build_segment, distinct
from nearspace.space import Space

_KINDS: tuple[type[Method], ...] = (*planner.METHODS, GreedyTree)
_METHODS = {kind.name: kind for kind in _KINDS}
_SETTING_UP_NANOSECONDS, _MOMENT_NANOSECONDS = 2e6, 1e6


def is_tiny(space: Space) -> bool:
    """Whether all its distances take less time than setting up an index."""
    return len(space) ** 2 * space.metric.cost(space.points) <= _SETTING_UP_NANOSECONDS


def steps_in_a_moment(space: Space, distances: int) -> int:
    """How many steps, each of at most so many distances, are too brief to be worth splitting."""
    return int(_MOMENT_NANOSECONDS / (distances * space.metric.cost(space.points))) + 1


def best_method(space: Space, threads: int) -> type[Method]:
    return _METHODS[planner.best_plan(space, _METHODS.values(), threads).method]


@dataclass(frozen=True, eq=False)
class Lookup:
    """An index of some `rows` of a space, or of all, and at least one. Ids are positions in them.

    A faulty distance names the query and the site by their rows in the user's data.
    """

    segment: Segment
    size: int
    threads: int
    rows: Array | None = None

    @classmethod
    def of(
        cls, space: Space, threads: int, rows: Array | None = None, kind: type[Method] | None = None
    ) -> "Lookup":
        chosen = space if rows is None else space.subset(rows)
        sites, labels = distinct(chosen, np.arange(len(chosen), dtype=np.int32))
        segment = build_segment(kind or best_method(sites, threads), sites, labels, threads)
        return cls(segment, len(chosen), threads, chosen.row_numbers)

    def batch(self, asked: Space | None) -> Batch:
        """These queries, or for None every site with itself left out."""
        if asked is None:
            return Batch.of_sites([self.segment], self.threads)
        return Batch.of_queries([self.segment], asked.points, self.threads)

    def nearest(
        self, asked: Space | None, k: int = 1, radius: Array | float = math.inf
    ) -> Neighbors:
        batch = self.batch(asked)
        with naming(self.rows if asked is None else asked.row_numbers, self.rows):
            return queries.nearest(batch, k, np.broadcast_to(radius, len(batch)), 0.0, self.size)

    def within(self, asked: Space, radii: Array | float) -> Matches:
        each = np.broadcast_to(radii, len(asked))
        with naming(asked.row_numbers, self.rows):
            return queries.within(self.batch(asked), each, self.size)

    def count(self, asked: Space, radii: Array | float) -> Array:
        each = np.broadcast_to(radii, len(asked))
        with naming(asked.row_numbers, self.rows):
            return queries.counts(self.batch(asked), each[:, None])[:, 0]
