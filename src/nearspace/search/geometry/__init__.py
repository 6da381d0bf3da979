"""What is the same for every method that works in a metric's coordinates."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearspace._jit import Array, inline, map_slabs, unrolled
from nearspace._jit.vectors import prefetch
from nearspace.points import Dense, Points
from nearspace.search.context import SearchContext
from nearspace.search.geometry.cells import Boxes, Cuts, cells_of, nested_boxes, partition
from nearspace.search.geometry.frame import Frame, Placed
from nearspace.search.method import Method, Step, Workload, run
from nearspace.space import Space
from nearspace.stored import stored


@stored("search.geometry.method.Cells")
@dataclass(frozen=True, eq=False)
class BoxedCells:
    """Cell c holds the sites from c * size to (c + 1) * size."""

    size: int
    frame: Frame
    cuts: Cuts
    nodes: Array
    levels: Array

    @cached_property
    def boxes(self) -> Boxes:
        return Boxes(self.nodes, unrolled(self.nodes.shape[1]), self.frame.norm, self.frame.periods)


def arrange(space: Space, frame: Frame, size: int, threads: int) -> tuple[BoxedCells, Array, Array]:
    """Cells of this size, the order of the sites in them, and their coordinates in that order."""
    rows, width = frame.numbered_rows(space, threads)
    cuts = partition(rows, width, size, threads)
    cells = BoxedCells(size, frame, cuts, *nested_boxes(rows, width, size, threads))
    order = np.empty(len(rows), np.int32)
    map_slabs(lambda slab: np.copyto(order[slab], rows[slab, -1], "unsafe"), len(rows))
    return cells, order, rows


def row_bytes(points: Points) -> Array:
    """A row for each point to prefetch, or none if it is not known what a distance kernel reads."""
    return points.values.view(np.int8) if isinstance(points, Dense) else np.zeros((0, 0), np.int8)


@inline
def prefetch_row(rows: Array, site: int) -> None:
    """Of the `row_bytes`. The processor finds the rest of a long row by itself."""
    for line in range(0, min(rows.shape[1], 2048), 64):
        prefetch(rows, site * rows.shape[1] + line)


def refreshing(space: Space, values: Array, queries: Points) -> list[Step]:
    """The calls that keep `values` the coordinates of queries that change in place."""
    if isinstance(queries, Dense) and values is queries.values:
        return []
    return [lambda: np.copyto(values, space.metric.coordinates(queries))]


@dataclass(frozen=True, eq=False)
class FramedMethod(Method):
    """One that searches in a metric's coordinates."""

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return None if space.embedding else "the metric has no coordinates"

    @abstractmethod
    def steps_from(self, values: Array, context: SearchContext, counting: bool) -> list[Step]:
        """The calls that search or count from these coordinates of the queries."""

    def steps(self, context: SearchContext, queries: Points, counting: bool) -> list[Step]:
        values = self.space.metric.coordinates(queries)
        steps = self.steps_from(values, context, counting)
        return [*refreshing(self.space, values, queries), *steps]

    def search(self, context: SearchContext, queries: Points) -> None:
        run(self.steps_from(self.space.metric.coordinates(queries), context, False))

    def count(self, context: SearchContext, queries: Points) -> None:
        run(self.steps_from(self.space.metric.coordinates(queries), context, True))


@dataclass(frozen=True, eq=False)
class VectorMethod(FramedMethod):
    """One that splits them into boxed cells."""

    cells: BoxedCells

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        return cls.build_for(space, Workload(space, threads), **options)

    def place(self, queries: Points) -> Placed:
        return self.cells.frame.place(self.space, queries)

    def homes(self, queries: Points) -> Array:
        return cells_of(self.cells.cuts, self.place(queries).values) * self.cells.size
