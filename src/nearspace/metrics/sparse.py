"""Distances between sparse rows. Nothing is ever densified."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import load, store
from nearspace.metrics.base import Axioms, Metric, Ruler
from nearspace.metrics.columnwise import FORMULAS, Columnwise
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.norms import NORMS, Length, Powers, Square, Squares
from nearspace.metrics.sparse_rulers import Merge, ProductRuler, SparseColumnRuler, SparseNormRuler
from nearspace.metrics.sphere import CURVES, Angle
from nearspace.points.directions import no_direction
from nearspace.points.ragged import Runs
from nearspace.points.sparse import Sparse, read_sparse
from nearspace.stored import stored


@stored("metrics.OnSparse")
@dataclass(frozen=True)
class OnSparse(Metric):
    """A metric on rows of numbers, for sparse rows. Under an `Angle` they are stored as units."""

    dense: Minkowski | Angle | Columnwise

    @property
    def axioms(self) -> Axioms:
        return self.dense.axioms

    @property
    def base(self) -> Metric:
        return replace(self, dense=self.dense.base)  # type: ignore[arg-type]

    def read(self, data: Any, like: Sparse | None = None) -> Sparse:
        points = read_sparse(data, None if like is None else like.columns)
        if isinstance(self.dense, Angle):
            if len(empty := np.flatnonzero(points.sizes == 0)):
                raise no_direction(empty, False, self.dense.form)
            _make_units(points.runs, points.amounts)
        if self.dense == Columnwise("weighted_jaccard"):
            points.refuse(points.amounts < 0, "amounts cannot be negative")
        return points

    def ruler(self, sites: Sparse, queries: Sparse) -> Ruler:
        rows, dense = Merge(sites.runs, sites.amounts, queries.runs, queries.amounts), self.dense
        if isinstance(dense, Columnwise):
            return SparseColumnRuler(rows, FORMULAS[dense.form])
        if isinstance(dense, Angle):  # with lengths of exactly 1, unrelated rows tie exactly
            direct = SparseNormRuler(rows, Squares(), CURVES[dense.form])
            squares = sites.ones, queries.ones
        else:
            curve = Square(1.0, math.nan) if dense.squared else Length()
            direct = SparseNormRuler(rows, NORMS.get(dense.p) or Powers(dense.p), curve)
            if dense.p != 2:
                return direct
            squares = sites.squares, queries.squares
        scratch = np.zeros(sites.width + 1), np.zeros(1, np.int64)
        compact = sites.compact_as(sites), queries.compact_as(sites)
        return ProductRuler(direct, *compact, *squares, *scratch)

    def cost(self, sites: Sparse) -> float:
        by_product = isinstance(self.dense, Angle) or getattr(self.dense, "p", 0) == 2
        return 15 + (1 if by_product else 5) * sites.mean_size


@kernel
def _make_units(rows: Runs, amounts: Array) -> None:
    """Divide each row by its length, in place."""
    for row in range(len(rows.offsets) - 1):
        positions = range(rows.start(row), rows.start(row + 1))
        largest = total = 0.0
        for position in positions:
            amount = abs(load(amounts, position, 0.0))
            largest, total = max(largest, amount), total + amount * amount
        if not 1e-100 < largest < 1e100:  # a power of two divides without rounding
            unit, total = math.ldexp(0.5, math.frexp(largest)[1]), 0.0
            for position in positions:
                amounts[position] /= unit
                total += amounts[position] * amounts[position]
        length = math.sqrt(total)
        for position in positions:
            store(amounts, position, load(amounts, position, 0.0) / length)


def sparse_form(metric: Metric) -> Metric:
    """The form of a vector metric that reads sparse rows. Other metrics are returned unchanged."""
    if isinstance(metric, Minkowski) and (metric.weights or metric.box):
        raise ValueError("sparse rows take no weights or box: scale the columns instead")
    if isinstance(metric, Angle) and metric.centered:
        raise ValueError("correlation would fill in the zeros of sparse rows: use cosine")
    return OnSparse(metric) if isinstance(metric, Minkowski | Angle | Columnwise) else metric
