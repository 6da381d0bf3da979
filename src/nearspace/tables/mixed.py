"""The default distance between rows of a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import PSEUDOMETRIC, Axioms, Embedding, Metric, Ruler
from nearspace.stored import stored
from nearspace.tables.features import Feature
from nearspace.tables.records import RecordRuler, Records
from nearspace.tables.schema import Schema

MOST_AXES = 32  # for one column of categories
_BLOCK = 1 << 13  # rows that stay in cache while their columns are gathered


@stored("tables.Mixed")
@dataclass(frozen=True)
class Mixed(Metric):
    """The root of the sum of each feature's squared difference."""

    schema: Schema

    def __str__(self) -> str:
        return str(self.schema)

    @property
    def axioms(self) -> Axioms:
        return PSEUDOMETRIC

    @cached_property
    def _stored(self) -> list[Feature]:
        """The features in the order of `Records`."""
        return sorted(self.schema.features, key=lambda feature: feature.role == "category")

    def parts(self, values: Array) -> list[tuple[Feature, Array]]:
        """Each feature with its columns of `Records.values`."""
        stops = np.cumsum([feature.width for feature in self._stored])
        return list(zip(self._stored, np.split(values, stops[:-1], axis=1), strict=True))

    def read(self, data: Any, like: Records | None = None) -> Records:
        table = self.schema.table_of(data)
        parts = [feature.encode(table) for feature in self._stored]
        values = np.empty((len(table), sum(feature.width for feature in self._stored)))
        for start in range(0, len(values), _BLOCK):
            rows = slice(start, start + _BLOCK)
            np.concatenate([part[rows] for part in parts], axis=1, out=values[rows])
        return Records(values)

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array]:
        factors = [feature.factor for feature in self._stored for _ in feature.center]
        centers = [center for feature in self._stored for center in feature.center]
        penalties = [f.penalty * (axis == 0) for f in self._stored for axis in range(f.width)]
        return np.array(factors), np.array(centers), np.array(penalties)

    def ruler(self, sites: Records, queries: Records) -> Ruler:
        return RecordRuler(sites.values, queries.values, *self._terms)

    def cost(self, sites: Records) -> float:
        return 5.0 + int(sites.values.shape[1])

    def embedding(self, sites: Records) -> Embedding:
        own_axes = all(len(feature.levels) <= MOST_AXES for feature in self._stored)
        # There is no upper bound, since a query may hold a category never seen.
        return Embedding(2.0, most=np.inf, noise=1e-15, nearly_equal=own_axes)

    def coordinates(self, points: Records) -> Array:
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
