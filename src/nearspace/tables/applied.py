"""A metric that the user named, applied to the columns of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.limits import require_room
from nearspace.metrics.base import Axioms, Embedding, Metric, Ruler
from nearspace.points import Points
from nearspace.tables.features import SECONDS_IN, Feature
from nearspace.tables.schema import Schema
from nearspace.tables.table import Table


@dataclass(frozen=True, eq=False)
class Applied(Metric):
    """`inner`, on the items that `items_of` makes of each row."""

    schema: Schema
    inner: Metric

    def __str__(self) -> str:
        return str(self.schema)

    @property
    def fault(self) -> str:  # type: ignore[override]
        return self.inner.fault

    @property
    def axioms(self) -> Axioms:
        return self.inner.axioms._replace(isolation=False)

    @property
    def base(self) -> Metric:
        return self.inner.base

    def read(self, data: Any, like: Any = None) -> Points:
        return self.inner.read(items_of(self.schema, self.schema.table_of(data), self.inner), like)

    def ruler(self, sites: Any, queries: Any) -> Ruler:
        return self.inner.ruler(sites, queries)

    def cost(self, sites: Any) -> float:
        return self.inner.cost(sites)

    def embedding(self, sites: Any) -> Embedding | None:
        return self.inner.embedding(sites)

    def coordinates(self, points: Any) -> Array:
        return self.inner.coordinates(points)


def items_of(schema: Schema, table: Table, inner: Metric) -> Any:
    """The strings of a lone column of text, the degrees of a lone place, or else rows of numbers."""
    first, *others = schema.features
    if first.role == "text" and not others:
        return table.column(first.name).as_text().to_numpy().tolist()
    if first.role == "place" and not others:
        _require_values(first, first.encode(table))
        return np.column_stack([table[name] for name in first.columns])
    return np.concatenate(numbers_of(schema, table, getattr(inner, "p", 2.0)), axis=1)


def numbers_of(schema: Schema, table: Table, p: float) -> list[Array]:
    """A block of columns for each feature, such that a weight multiplies its terms in an Lp norm."""
    width = sum(map(block_width, schema.features))
    require_room(len(table) * width, 8, "ignore the columns with many categories")
    return [_block(feature, feature.encode(table), schema, p) for feature in schema.features]


def block_width(feature: Feature) -> int:
    return len(feature.levels) + 1 if feature.levels else feature.width + bool(feature.blanks)


def _block(feature: Feature, encoded: Array, schema: Schema, p: float) -> Array:
    stretch, step = feature.weight ** (1 / min(p, 1e9)), feature.mismatch**0.5
    if feature.role == "category":  # an axis for each, and one that unseen categories share
        axes = np.maximum(encoded, -1) == np.arange(-1, len(feature.levels))
        return np.asarray(axes * (stretch * step / 2 ** (1 / p)))
    origin = 0.0 if schema.scale == "none" and feature.role not in SECONDS_IN else feature.center
    measures = (feature.filled(encoded) - origin) / feature.unit
    if feature.blanks:
        return np.asarray(np.hstack([measures, np.isnan(encoded[:, :1]) * step]) * stretch)
    _require_values(feature, encoded)
    return np.asarray(measures * stretch)


def _require_values(feature: Feature, encoded: Array) -> None:
    if len(rows := np.flatnonzero(np.isnan(encoded[:, 0]))):
        raise ValueError(
            f"row {rows[0]} of column {feature.name!r} is blank, which this metric cannot measure: "
            "fill it, or use a scale and no metric"
        )
