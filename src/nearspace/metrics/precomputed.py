"""Distances that are looked up in a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array, record
from nearspace._jit.vectors import at
from nearspace.errors import refuse_cells
from nearspace.metrics.base import Axioms, DistanceKernel, Metric, named
from nearspace.points import Dense, Points
from nearspace.points.base import RowArrays
from nearspace.points.dense import read_ids, unmasked
from nearspace.points.kinds import is_sparse
from nearspace.points.names import require_one_order
from nearspace.stored import stored

_ONLY_QUERIES = "rows of distances can only be queries: the sites are numbers of the matrix's rows"


@record
class LookupKernel(DistanceKernel):
    matrix: Array
    sites: Array
    queries: Array

    def prepare(self, query: int) -> int:
        return int(self.queries[query, 0]) * self.matrix.shape[1]  # type: ignore[no-any-return]

    def distance(self, start: int, site: int, cutoff: float) -> float:
        return at(self.matrix, start + at(self.sites, site))  # type: ignore[no-any-return]


@stored("metrics.Outsiders")
@dataclass(frozen=True, eq=False)
class Outsiders(RowArrays):
    """New items, each known only by its distances to the items of the matrix."""

    distances: Array

    def join(self, others: Sequence[Self]) -> Self:
        raise ValueError(_ONLY_QUERIES)


@stored("metrics.Precomputed")
@dataclass(frozen=True, eq=False)
class Precomputed(Metric):
    matrix: Array | None = None
    known: Axioms = Axioms()  # noqa: RUF009

    @property
    def axioms(self) -> Axioms:
        return self.known

    def fit(self, data: Any) -> Metric:
        if self.matrix is not None:
            return self
        if np.ndim(data) == 1:  # `read` would take its distances for the numbers of items
            raise ValueError(
                "as data, a matrix of distances must be square: pass SciPy's squareform(data)"
            )
        return precomputed(data)

    def read(self, data: Any, like: Dense | None = None) -> Points:
        assert self.matrix is not None
        size = len(self.matrix)
        if np.ndim(data) < 2 or (np.shape(data)[1] == 1 and size > 1):
            return read_ids(data, size)
        rows = _distances(data)
        if like is None and np.array_equal(rows, self.matrix):
            return read_ids(np.arange(size), size)
        if like is None:
            raise ValueError(_ONLY_QUERIES)
        if rows.shape[1] != size:
            raise ValueError(
                f"these rows have {rows.shape[1]} distances but there are {size} items"
            )
        return Outsiders(rows)

    def kernel(self, sites: Dense | Outsiders, queries: Dense | Outsiders) -> DistanceKernel:
        assert self.matrix is not None
        if isinstance(sites, Outsiders):
            raise ValueError(_ONLY_QUERIES)
        if isinstance(queries, Outsiders):
            return LookupKernel(
                queries.distances, sites.values, np.arange(len(queries))[:, None].copy()
            )
        return LookupKernel(self.matrix, sites.values, queries.values)

    def cost(self, sites: Dense) -> float:
        return 2.0


def _distances(values: Any) -> Array:
    if is_sparse(values):
        raise TypeError("a sparse matrix lacks distances: use shortest_path to treat it as a graph")
    matrix = np.array(unmasked(values), np.float64, order="C")
    if matrix.ndim == 1:
        from scipy.spatial.distance import squareform

        matrix = squareform(matrix)
    if matrix.ndim != 2:
        raise ValueError(f"a matrix of distances has two dimensions, not shape {matrix.shape}")
    refuse_cells(matrix, ~(matrix >= 0), "a distance is never negative or NaN")
    return matrix


@named()
def precomputed(matrix: ArrayLike | None = None) -> Precomputed:
    """Distances that are looked up in a square or condensed `matrix`, which is copied.

    The items are the numbers of its rows. With no argument, the data itself is the matrix, as in
    scikit-learn. A query is an item's number, or a row of a 2-D array of distances to all the
    items. The triangle inequality is not assumed.

    >>> import nearspace as ns
    >>> ns.Index([[0, 4, 1], [4, 0, 2], [1, 2, 0]], "precomputed").knn(k=1).indices.ravel()
    array([2, 2, 0])
    """
    if matrix is None:
        return Precomputed()
    require_one_order(matrix)
    square = _distances(matrix)
    if square.shape[0] != square.shape[1]:
        raise ValueError(f"a matrix of distances is square, not of shape {square.shape}")
    identity = not square.diagonal().any()
    apart = np.count_nonzero(square) - np.count_nonzero(square.diagonal())
    isolation = apart == square.size - len(square)
    return Precomputed(square, Axioms(identity, bool(isolation), np.array_equal(square, square.T)))
