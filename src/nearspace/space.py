"""Points with a metric: what every search, net and estimate starts from."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nearspace._jit import Array, compiles, kernel, run_chunks, thread_count
from nearspace.metrics.base import DistanceKernel, Embedding, Metric
from nearspace.metrics.choice import MetricLike, choose, require_unsigned
from nearspace.metrics.matrix import distance_matrix, fault
from nearspace.points import Points
from nearspace.points.kinds import gathered
from nearspace.stored import stored
from nearspace.tables import Scale, Table, as_table, by_columns
from nearspace.tables.frames import has_names, is_table


@stored("space.Space")
@dataclass(frozen=True, eq=False)
class Space:
    """Checked points and a fitted metric. It may share memory with the data it was made from."""

    points: Points
    metric: Metric
    # Of a subset, each point's row in the user's data. It serves errors only, and is never saved.
    row_numbers: Array | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(
        cls, data: Any, metric: MetricLike = None, scale: Scale | None = None, signed: bool = False
    ) -> "Space":
        """A metric with negative distances is refused, unless the caller can use `signed` ones."""
        if isinstance(data, Space):
            if scale is not None or (metric is not None and metric is not data.metric):
                raise ValueError("a Space has its metric already, so pass no other")
            if not signed:
                require_unsigned(data.metric)
            return data
        data, metric = by_columns(gathered(data), metric, scale)
        fitted = choose(metric, data, signed)
        return cls(fitted.read(data), fitted)

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: Array) -> "Space":
        """These points as new data, numbered from 0."""
        return Space(self.points.take(rows), self.metric)

    def subset(self, rows: Array) -> "Space":
        """These points, which errors still name by their rows in the user's data."""
        return self.take(rows)._numbered(self.row_of(rows))

    def with_metric(self, metric: Metric) -> "Space":
        return Space(self.points, metric)._numbered(self.row_numbers)

    def _numbered(self, row_numbers: Array | None) -> "Space":
        object.__setattr__(self, "row_numbers", row_numbers)
        return self

    def row_of(self, positions: Any) -> Any:
        """The row in the user's data of one point, or of an array of them."""
        return positions if self.row_numbers is None else self.row_numbers[positions]

    def sample(self, size: int, seed: int = 0) -> "Space":
        """At most `size` of the points, drawn without replacement and kept in order."""
        return self if size >= len(self) else self.subset(self.sample_rows(size, seed))

    def sample_rows(self, size: int, seed: int = 0) -> Array:
        return np.sort(np.random.default_rng(seed).choice(len(self), min(size, len(self)), False))

    def read(self, queries: Any) -> Points:
        """Other items, or one, in the form of these points."""
        if isinstance(queries, Space):
            return queries.points
        return self.metric.read(gathered(queries), self.points)

    def kernel(self, queries: Points | None = None) -> DistanceKernel:
        """A fresh distance kernel to these points, from `queries` or from themselves."""
        return self.metric.kernel(self.points, self.points if queries is None else queries)

    @property
    def compiled(self) -> bool:
        return compiles(self.kernel())

    @cached_property
    def embedding(self) -> Embedding | None:
        return self.metric.embedding(self.points)

    def fault(self, query: int, site: int) -> ValueError:
        return fault(self.metric, self.row_of(query), self.row_of(site))

    def between(self, left: Array, right: Array, threads: int | None = None) -> Array:
        """The distance from point `left[i]` to point `right[i]`, for each i."""
        left, right = (np.ascontiguousarray(rows, dtype=np.int64) for rows in (left, right))
        distances = np.empty(len(left))

        def work(start: int, stop: int) -> None:
            _fill_pairs(self.kernel(), left[start:stop], right[start:stop], distances[start:stop])

        run_chunks(work, len(left), self.usable(threads), smallest=256)
        if len(faults := np.flatnonzero(np.isnan(distances))):
            raise self.fault(left[faults[0]], right[faults[0]])
        return distances

    def matrix(self, queries: "Points | Space", threads: int | None = None) -> Array:
        """The distance from each query (rows) to each point (columns)."""
        if isinstance(queries, Points):
            queries = self if queries is self.points else Space(queries, self.metric)
        rows = queries.row_of, self.row_of
        return distance_matrix(self.metric, self.points, queries.points, threads, rows)

    def usable(self, threads: int | None) -> int:
        """The threads to run: one for a metric in Python, which holds the interpreter."""
        count = thread_count(threads)
        return count if count == 1 or self.compiled else 1


@kernel
def _fill_pairs(kernel: DistanceKernel, left: Array, right: Array, distances: Array) -> None:
    for pair in range(len(left)):
        distances[pair] = kernel.distance(kernel.prepare(left[pair]), right[pair], math.inf)


def pairwise(
    x: Any, y: Any = None, metric: MetricLike = None, *, threads: int | None = None
) -> Array:
    """The matrix of distances from each item of `x` to each item of `y`, or of `x` itself.

    A metric that learns from data learns from `y`, as an index of `y` would.

    >>> pairwise([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    space = Space.of(x if y is None else y, metric, signed=True)
    return space.matrix(space.points if y is None else space.read(x), threads)


def distance(a: Any, b: Any, metric: MetricLike = None) -> float:
    """The distance from one item to another. Every search returns exactly this number.

    >>> distance([10, 20], [40, 60]), distance([10, 20], [40, 60], "manhattan")
    (50.0, 70.0)
    """
    if metric is None and has_names([a, b]):
        _require_numbers(as_table([a, b]))
    rows = isinstance(metric, str) and all(is_table(x) and len(as_table(x)) == 1 for x in (a, b))
    return float(pairwise(a if rows else [a], b if rows else [b], metric, threads=1)[0, 0])


def _require_numbers(rows: Table) -> None:
    """From a lone row, a table's metric would learn that every other kind of column is constant."""
    for column in rows.columns:
        if column.kind not in ("number", "vector"):
            raise ValueError(
                f"two rows cannot show how to weigh column {column.name!r}: "
                "pass the metric of their table, as in distance(a, b, Index(table).metric)"
            )


def cosine_similarity(x: Any, y: Any = None, *, threads: int | None = None) -> Array:
    """The matrix of cosines between rows: 1 minus their cosine distance.

    >>> cosine_similarity([[1, 0], [-2, 0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    distances = pairwise(x, y, "cosine", threads=threads)
    return np.subtract(1, distances, out=distances).clip(-1, out=distances)
