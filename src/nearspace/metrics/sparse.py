"""Distances between sparse rows. Nothing is ever densified."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace.metrics.base import Axioms, Metric, Ruler
from nearspace.metrics.columnwise import FORMULAS, Columnwise
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.norms import NORMS, Length, Powers, Square, Squares
from nearspace.metrics.sparse_rulers import Merge, ProductRuler, SparseColumnRuler, SparseNormRuler
from nearspace.metrics.sphere import CURVES, Angle
from nearspace.points.sparse import Sparse, read_sparse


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
            return _unit_rows(points, self.dense.form)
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
        scratch = np.zeros(len(sites.used)), np.zeros(1, np.int64)
        return ProductRuler(direct, sites.compact, queries.compact_as(sites), *squares, *scratch)

    def cost(self, sites: Sparse) -> float:
        by_product = isinstance(self.dense, Angle) or getattr(self.dense, "p", 0) == 2
        return 15 + (1 if by_product else 5) * sites.mean_size


def _unit_rows(points: Sparse, metric: str) -> Sparse:
    sizes = points.sizes
    if not sizes.all():
        raise ValueError(
            f"row {sizes.argmin()} is all zeros, so its {metric} distance is undefined"
        )
    exponents = np.frexp(np.maximum.reduceat(np.abs(points.amounts), points.offsets[:-1]))[1]
    amounts = np.ldexp(points.amounts, -np.repeat(exponents, sizes))
    lengths = np.sqrt(points.totals(amounts * amounts))
    return replace(points, amounts=amounts / np.repeat(lengths, sizes))


def sparse_form(metric: Metric) -> Metric:
    """The form of a vector metric that reads sparse rows. Other metrics are returned unchanged."""
    if isinstance(metric, Minkowski) and (metric.weights or metric.box):
        raise ValueError("sparse rows take no weights or box: scale the columns instead")
    if isinstance(metric, Angle) and metric.centered:
        raise ValueError("correlation would fill in the zeros of sparse rows: use cosine")
    return OnSparse(metric) if isinstance(metric, Minkowski | Angle | Columnwise) else metric
