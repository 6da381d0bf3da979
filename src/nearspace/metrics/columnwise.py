"""Distances between rows of numbers that are a sum over columns, or a ratio of two such sums."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import record
from nearspace._jit.vectors import Vector, maximum, splat, sum_lanes, where
from nearspace.errors import refuse_cells
from nearspace.metrics.base import METRIC, Axioms, DistanceKernel, Filler, named
from nearspace.metrics.bulk.panels import formula_filler
from nearspace.metrics.norms import LANES, LARGEST_TERM, Formula, Rows
from nearspace.metrics.sparse import Sparsable, SparseColumnKernel, merge_of
from nearspace.points import Dense, read_dense
from nearspace.points.sparse import Sparse
from nearspace.stored import stored


class Ratio(Formula):
    def value(self, top: float, bottom: float) -> float:
        """0 for 0 / 0, and a fault where the ratio is otherwise undefined."""
        quotient = top / bottom if (bottom > 0) & (bottom < math.inf) else math.nan
        return 0.0 if top == 0 else quotient

    def divides(self) -> bool:
        return True


@record
class Mismatches(Formula):
    def terms(self, a: Vector, b: Vector) -> tuple[Vector, Vector]:
        return where(a == b, abs(a) * 0.0, 1.0), a


@record
class Canberra(Formula):
    def terms(self, a: Vector, b: Vector) -> tuple[Vector, Vector]:
        return abs(a - b) / maximum(abs(a) + abs(b), 5e-324), a


@record
class BrayCurtis(Ratio):
    def terms(self, a: Vector, b: Vector) -> tuple[Vector, Vector]:
        return abs(a - b), abs(a + b)


@record
class WeightedJaccard(Ratio):
    def terms(self, a: Vector, b: Vector) -> tuple[Vector, Vector]:
        return abs(a - b), maximum(a, b)


FORMULAS: dict[str, Formula] = {
    "hamming": Mismatches(),
    "canberra": Canberra(),
    "braycurtis": BrayCurtis(),
    "weighted_jaccard": WeightedJaccard(),
}


@record
class ColumnKernel(DistanceKernel):
    formula: Formula
    sites: Rows
    queries: Rows

    def terms(self, query: int, site: int, column: int, lanes: Any) -> tuple[Vector, Vector]:
        width = self.sites.values.shape[1]
        ours = self.queries.at(query, query * width + column, lanes)
        return self.formula.terms(ours, self.sites.at(site, site * width + column, lanes))

    def distance(self, query: int, site: int, cutoff: float) -> float:
        width = self.sites.values.shape[1]
        whole = width - width % LANES
        top = bottom = 0.0
        if whole:
            tops = bottoms = splat(0.0, LANES)
            for column in range(0, whole, LANES):
                above, below = self.terms(query, site, column, tops)
                tops, bottoms = tops + above, bottoms + below
            top, bottom = sum_lanes(tops), sum_lanes(bottoms)
        for column in range(whole, width):
            more, also = self.terms(query, site, column, 0.0)
            top, bottom = top + more, bottom + also
        return self.formula.value(top, bottom)


@stored("metrics.Columnwise")
@dataclass(frozen=True)
class Columnwise(Sparsable):
    form: str

    fault = "is undefined: the rows' sum is zero"
    scans_in_tiles = True

    @property
    def axioms(self) -> Axioms:
        return METRIC._replace(triangle=self.form != "braycurtis")

    @property
    def similarity_at_zero(self) -> float | None:
        return 1.0 if self.form in ("weighted_jaccard", "braycurtis") else None

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        points = read_dense(data, like)
        values = points.values
        wide = self.form != "hamming" and values.dtype == np.float64
        if wide and max(values.max(initial=0), -values.min(initial=0)) > LARGEST_TERM:
            refuse_cells(values, np.abs(values) > LARGEST_TERM, "rescale the data")
        if self.form == "weighted_jaccard":
            refuse_cells(values, values < 0, "amounts cannot be negative")
        return points

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        return ColumnKernel(FORMULAS[self.form], Rows(sites.values), Rows(queries.values))

    def filler(self, kernel: ColumnKernel, sites: Dense, queries: Dense) -> Filler | None:
        return formula_filler(kernel.formula, kernel.sites, kernel.queries)

    def cost(self, sites: Dense) -> float:
        return 5 + sites.columns * (0.4 if self.form == "canberra" else 0.2)

    def prepare_sparse(self, rows: Sparse) -> None:
        if self.form == "weighted_jaccard":
            rows.refuse(rows.amounts < 0, "amounts cannot be negative")

    def sparse_kernel(self, sites: Sparse, queries: Sparse) -> DistanceKernel:
        return SparseColumnKernel(merge_of(sites, queries), FORMULAS[self.form])


@named()
def canberra() -> Columnwise:
    """The sum of |a - b| / (|a| + |b|), where 0 / 0 is 0.

    >>> import nearspace as ns
    >>> ns.distance([1, 0, 0], [3, 0, 5], "canberra")
    1.5
    """
    return Columnwise("canberra")


@named()
def braycurtis() -> Columnwise:
    """The sum of |a - b| over the sum of |a + b|. It has no triangle inequality.

    >>> import nearspace as ns
    >>> ns.distance([1, 0], [2, 1], "braycurtis")
    0.5
    """
    return Columnwise("braycurtis")


@named("ruzicka")
def weighted_jaccard() -> Columnwise:
    """1 minus the sum of the columns' minima over the sum of their maxima.

    It compares dense or sparse rows of amounts, which cannot be negative. It is a metric.

    >>> import nearspace as ns
    >>> ns.distance([1, 2, 0], [1, 1, 1], "weighted_jaccard")
    0.5
    """
    return Columnwise("weighted_jaccard")
