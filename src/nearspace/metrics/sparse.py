"""Distances between sparse rows, by merging their columns. Nothing is ever densified."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import load
from nearspace.metrics.base import Axioms, Metric, Ruler
from nearspace.metrics.columnwise import FORMULAS, Columnwise
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.norms import (
    LARGEST_SAFE,
    NORMS,
    SMALLEST_SAFE,
    Length,
    Powers,
    Square,
    Squares,
)
from nearspace.metrics.sphere import CURVES, Angle
from nearspace.points.ragged import Runs
from nearspace.points.sparse import Sparse, read_sparse


@record
class Merge(NamedTuple):
    sites: Runs
    site_amounts: Array
    queries: Runs
    query_amounts: Array

    def fold(self, query: int, site: int, folder: Any) -> tuple[float, float]:
        """Two totals, which `folder.add` updates for each column that either row uses."""
        ours, our_end = self.queries.start(query), self.queries.start(query + 1)
        theirs, their_end = self.sites.start(site), self.sites.start(site + 1)
        totals = 0.0, 0.0
        while ours < our_end and theirs < their_end:
            left, right = self.queries.at(ours), self.sites.at(theirs)
            we_have, they_have = np.int64(left <= right), np.int64(right <= left)  # no branch
            a, b = load(self.query_amounts, ours, 0.0), load(self.site_amounts, theirs, 0.0)
            totals = folder.add(totals, a * we_have, b * they_have)
            ours, theirs = ours + we_have, theirs + they_have  # type: ignore[assignment]
        for position in range(ours, our_end):
            totals = folder.add(totals, load(self.query_amounts, position, 0.0), 0.0)
        for position in range(theirs, their_end):
            totals = folder.add(totals, 0.0, load(self.site_amounts, position, 0.0))
        return totals


@record
class _Gaps(NamedTuple):
    """Totals a norm in some unit, and finds the largest gap."""

    norm: Any
    unit: float

    def add(self, totals: Any, a: float, b: float) -> tuple[float, float]:
        gap = abs(a - b)
        return self.norm.add(totals[0], gap / self.unit, 1.0), max(totals[1], gap)


@record
class SparseNormRuler(NamedTuple):
    rows: Merge
    norm: Any
    curve: Any

    def focus(self, query: int) -> int:
        return query

    def span(self, distance: float) -> float:
        return self.curve.span(distance)  # type: ignore[no-any-return]

    def distance(self, query: int, site: int, cutoff: float) -> float:
        total, largest = self.rows.fold(query, site, _Gaps(self.norm, 1.0))
        unit = 1.0
        if largest > 0 and not SMALLEST_SAFE < total < LARGEST_SAFE:
            exact = self.norm.p <= 2 and largest < math.inf  # a power of two divides exactly
            unit = math.ldexp(0.5, math.frexp(largest)[1]) if exact else largest
            total = self.rows.fold(query, site, _Gaps(self.norm, unit))[0]
        distance = self.curve.value(total * unit * unit, self.norm.root(total) * unit)
        return distance if distance < math.inf and largest < math.inf else math.nan


@record
class SparseColumnRuler(NamedTuple):
    rows: Merge
    formula: Any

    def focus(self, query: int) -> int:
        return query

    def span(self, distance: float) -> float:
        return distance

    def add(self, totals: Any, a: float, b: float) -> tuple[float, float]:
        top, bottom = self.formula.terms(a, b)
        return totals[0] + top, totals[1] + bottom

    def distance(self, query: int, site: int, cutoff: float) -> float:
        top, bottom = self.rows.fold(query, site, self)
        return self.formula.value(top, bottom)  # type: ignore[no-any-return]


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
        if isinstance(dense, Angle):
            return SparseNormRuler(rows, Squares(), CURVES[dense.form])
        curve = Square(1.0, math.nan) if dense.squared else Length()
        return SparseNormRuler(rows, NORMS.get(dense.p) or Powers(dense.p), curve)

    def cost(self, sites: Sparse) -> float:
        return 15 + 5 * sites.mean_size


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
