"""The default distance between rows of a table, and the form in which kernels see the rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import at
from nearspace.metrics.base import PSEUDOMETRIC, Axioms, DistanceKernel, Embedding, Metric
from nearspace.metrics.norms import LARGEST_SAFE, SMALLEST_SAFE
from nearspace.points import Dense
from nearspace.points.base import RowArrays
from nearspace.stored import stored
from nearspace.tables.features import Feature
from nearspace.tables.schema import Schema

MOST_AXES = 32  # for one column of categories
_BLOCK = 1 << 13  # rows that stay in cache while their columns are gathered
_BOOST = 2.0**600


@stored("tables.Records")
@dataclass(frozen=True, eq=False)
class EncodedRows(RowArrays):
    """Each row's measures in their own units, NaN where blank, then a code for each category."""

    values: Array

    def keys(self) -> Array:
        return Dense(self.values).keys()

    def equal(self, other: Self) -> Array:
        return np.asarray((self.values.view(np.uint64) == other.values.view(np.uint64)).all(axis=1))


@record
class RecordKernel(DistanceKernel):
    """Values are subtracted before they are scaled, so equal differences tie exactly."""

    sites: Array
    queries: Array
    factors: Array  # for each measure
    centers: Array  # for each measure: where a blank stands
    penalties: Array  # for each column: what a lone blank or another category adds to the square

    def prepare(self, query: int) -> int:
        return query * len(self.penalties)

    def square(self, ours: int, theirs: int, boost: float) -> float:
        total = penalty = 0.0
        for column in range(len(self.factors)):
            a, b = at(self.queries, ours + column), at(self.sites, theirs + column)
            gap = a - b
            if gap != gap:
                gap = 0.0
                if a == a or b == b:
                    gap = (a if a == a else b) - at(self.centers, column)
                    penalty += at(self.penalties, column)
            gap = gap * at(self.factors, column) * boost
            total += gap * gap
        for column in range(len(self.factors), len(self.penalties)):
            a, b = at(self.queries, ours + column), at(self.sites, theirs + column)
            penalty += at(self.penalties, column) * (a != b)
        return total + penalty * boost * boost

    def distance(self, prepared: int, site: int, cutoff: float) -> float:
        boost = 1.0
        while True:  # twice where the square leaves float64's range
            total = self.square(prepared, site * len(self.penalties), boost)
            if SMALLEST_SAFE < total < LARGEST_SAFE or boost != 1.0:
                distance = math.sqrt(total) / boost
                return distance if distance < math.inf else math.nan
            boost = _BOOST if total < 1 else 1 / _BOOST


@stored("tables.Mixed")
@dataclass(frozen=True)
class Mixed(Metric):
    """The root of the sum of each feature's squared difference."""

    schema: Schema

    def __str__(self) -> str:
        return str(self.schema)

    def describe(self) -> str:
        return "mixed-column"

    @property
    def axioms(self) -> Axioms:
        return PSEUDOMETRIC

    @cached_property
    def in_record_order(self) -> list[Feature]:
        """The features in the order of `EncodedRows`."""
        return sorted(self.schema.features, key=lambda feature: feature.role == "category")

    def parts(self, values: Array) -> list[tuple[Feature, Array]]:
        """Each feature with its columns of `EncodedRows.values`."""
        stops = np.cumsum([feature.width for feature in self.in_record_order])
        return list(zip(self.in_record_order, np.split(values, stops[:-1], axis=1), strict=True))

    def read(self, data: Any, like: EncodedRows | None = None) -> EncodedRows:
        table = self.schema.table_of(data)
        parts = [feature.encode(table) for feature in self.in_record_order]
        values = np.empty((len(table), sum(feature.width for feature in self.in_record_order)))
        for start in range(0, len(values), _BLOCK):
            rows = slice(start, start + _BLOCK)
            np.concatenate([part[rows] for part in parts], axis=1, out=values[rows])
        return EncodedRows(values)

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array]:
        factors = [feature.factor for feature in self.in_record_order for _ in feature.center]
        centers = [center for feature in self.in_record_order for center in feature.center]
        penalties = [
            f.penalty * (axis == 0) for f in self.in_record_order for axis in range(f.width)
        ]
        return np.array(factors), np.array(centers), np.array(penalties)

    def kernel(self, sites: EncodedRows, queries: EncodedRows) -> DistanceKernel:
        return RecordKernel(sites.values, queries.values, *self._terms)

    def cost(self, sites: EncodedRows) -> float:
        return 5.0 + int(sites.values.shape[1])

    def embedding(self, sites: EncodedRows) -> Embedding:
        own_axes = all(len(feature.levels) <= MOST_AXES for feature in self.in_record_order)
        # There is no upper bound, since a query may hold a category never seen.
        return Embedding(2.0, most=np.inf, noise=1e-15, nearly_equal=own_axes)

    def coordinates(self, points: EncodedRows) -> Array:
        coordinates = np.empty((len(points), self._axis_count))
        for start in range(0, len(points), _BLOCK):
            coordinates[start : start + _BLOCK] = self._axes(points.values[start : start + _BLOCK])
        return coordinates

    @cached_property
    def _axis_count(self) -> int:
        return int(self._axes(np.zeros((0, len(self._terms[2])))).shape[1])

    def _axes(self, values: Array) -> Array:
        with np.errstate(over="ignore"):  # NumPy is quickest along whole columns
            parts = self.parts(np.asfortranarray(values))
            columns = [axes.T for feature, part in parts for axes in feature.axes(part, MOST_AXES)]
        return np.concatenate(columns).T
