"""An answer for every site, which may be too large for one machine."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array
import numpy as np

from nearspace._jit import Array
from nearspace.dask.tasks import Task, in_turn, started, task
from nearspace.search.requests import Count, FindNearest, Request


@dataclass(frozen=True, eq=False, repr=False)
class Lazy:
    """Neighbors or matches that are not computed yet. Rows are in order of id.

    Those of `knn` unpack to two Dask arrays, distances and indices.
    """

    request: Request
    parts: Sequence[Task]  # an ordinary result for each range of ids
    edges: Array

    def __repr__(self) -> str:
        return f"Lazy({self.edges[-1]:,} queries in {len(self.parts)} parts)"

    def __iter__(self) -> Iterator[Any]:
        return iter((self.distances, self.indices))

    def compute(self) -> Any:
        """The `Neighbors` or `Matches` that one machine would give."""
        rows = map(np.arange, self.edges[:-1], self.edges[1:])
        parts = zip(rows, in_turn(started(self.parts)), strict=True)
        ids = np.arange(self.edges[-1])
        return self.request.for_ids(self.request.merged(len(ids), parts), ids)

    def persist(self) -> "Lazy":
        """Start the search now, and keep its result on the workers."""
        return replace(self, parts=started(self.parts))

    @property
    def distances(self) -> Any:
        return self._array(operator.attrgetter("distances"), (self._k,), np.float64)

    @property
    def indices(self) -> Any:
        return self._array(operator.attrgetter("indices"), (self._k,), np.int64)

    def counts(self) -> Any:
        """A Dask array of how many sites each query found."""
        if not isinstance(self.request, Count):
            return self._array(_found, (), np.int64)
        steps = self.request.steps
        return self._array(np.asarray, () if steps is None else (len(steps),), np.int64)

    def to_frame(self) -> Any:
        """A Dask DataFrame of query, rank, neighbor and distance, as for `to_parquet`."""
        import dask.dataframe

        frames = list(map(task(_frame), self.parts))
        return dask.dataframe.from_delayed(frames, _frame(self.request.merged(0, [])))

    @property
    def _k(self) -> int:
        if not isinstance(self.request, FindNearest):
            raise AttributeError("matches have no fixed shape: use to_frame() or compute()")
        return self.request.k

    def _array(self, column: Callable[[Any], Array], width: tuple[int, ...], dtype: type) -> Any:
        blocks = [
            dask.array.from_delayed(task(column)(part), (size, *width), dtype)
            for part, size in zip(self.parts, np.diff(self.edges).tolist(), strict=True)
        ]
        return dask.array.concatenate(blocks)


def _found(answer: Any) -> Array:
    return np.asarray(answer.valid.sum(axis=1) if hasattr(answer, "valid") else answer.counts)


def _frame(answer: Any) -> Any:
    return answer.to_frame()
