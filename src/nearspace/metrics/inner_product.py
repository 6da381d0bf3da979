"""Minus the inner product of two rows, so that the best match is still the least distance."""

from dataclasses import dataclass
from typing import Any

from nearspace._jit import record
from nearspace._jit.vectors import Vector, splat, sum_lanes
from nearspace.metrics.base import Axioms, DistanceKernel, named
from nearspace.metrics.norms import LANES, Rows
from nearspace.metrics.slots import RowSlot
from nearspace.metrics.sparse import Sparsable, SparseInnerKernel, spread_rows
from nearspace.points.dense import Dense, read_vectors
from nearspace.points.sparse import Sparse
from nearspace.stored import stored

_STRETCH = 4 * LANES  # four running totals, so that no addition waits for the one before


@record
class InnerKernel(DistanceKernel):
    """Products in float64, with one order of sums."""

    sites: Rows
    queries: Rows

    def products(self, query: int, site: int, column: int, lanes: Any) -> Vector:
        width = self.sites.values.shape[1]
        ours = self.queries.at(query, query * width + column, lanes)
        return ours * self.sites.at(site, site * width + column, lanes)

    def distance(self, query: int, site: int, cutoff: float) -> float:
        width, totals = self.sites.values.shape[1], splat(0.0, _STRETCH)
        whole = width - width % _STRETCH
        for column in range(0, whole, _STRETCH):
            totals = totals + self.products(query, site, column, totals)
        total = float(sum_lanes(totals))
        for column in range(whole, width):
            total += self.products(query, site, column, 0.0)
        return (total - total) - total  # NaN if it overflowed, and never -0


@stored("metrics.InnerProduct")
@dataclass(frozen=True)
class InnerProduct(Sparsable):
    axioms = Axioms(symmetry=True)
    signed = True
    similarity_at_zero = 0.0
    exactly_symmetric = True
    by_product = True

    def describe(self) -> str:
        return "inner_product"

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        return read_vectors(data, like)

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        return InnerKernel(Rows(sites.values), Rows(queries.values))

    def cost(self, sites: Dense) -> float:
        return 4 + 0.08 * sites.columns

    def slot(self, sites: Dense) -> RowSlot:
        return RowSlot(self, sites)

    def sparse_kernel(self, sites: Sparse, queries: Sparse) -> DistanceKernel:
        return SparseInnerKernel(spread_rows(sites, queries))


@named("dot")
def inner_product() -> InnerProduct:
    """Minus the sum of the products of two rows' columns, so the largest product is the nearest.

    A result's `similarities` are the products themselves. This is not a metric: it can be
    negative, and a row need not be its own best match. So nets, dimensions and profiles refuse it.

    >>> import nearspace as ns
    >>> found = ns.Index([[1, 0], [3, 1], [-1, 2]], "inner_product").knn([1, 0], k=2)
    >>> found.indices, found.similarities
    (array([[1, 0]]), array([[3., 1.]]))
    """
    return InnerProduct()
