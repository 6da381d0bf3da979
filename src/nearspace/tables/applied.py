"""A metric that the user named, applied to the columns of a table."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nearspace._jit import Array
from nearspace.errors import InvalidRowsError
from nearspace.limits import require_room
from nearspace.metrics.base import Axioms, Embedding, Filler, Metric, Ruler
from nearspace.metrics.function import Function
from nearspace.metrics.precomputed import Precomputed
from nearspace.metrics.sets import Hamming
from nearspace.points import Points
from nearspace.stored import stored
from nearspace.tables.features import SECONDS_IN, Feature
from nearspace.tables.frames import has_names
from nearspace.tables.parsing import as_measure
from nearspace.tables.schema import Schema
from nearspace.tables.table import Table

Form = Literal["numbers", "text", "place", "codes", "rows"]

_BLANK_CODE = -1e300  # equal to another blank, and to no value


@stored("tables.Applied")
@dataclass(frozen=True, eq=False)
class Applied(Metric):
    """`inner`, on each row in the `form` that it can measure."""

    schema: Schema
    inner: Metric
    form: Form = "numbers"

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
        if isinstance(self.inner, Precomputed) and not has_names(data):
            return self.inner.read(data, like)  # the numbers of items, or unnamed distances
        return self.inner.read(self.items(self.schema.table_of(data)), like)

    def ruler(self, sites: Any, queries: Any) -> Ruler:
        return self.inner.ruler(sites, queries)

    def filler(self, ruler: Ruler, sites: Any, queries: Any) -> Filler | None:
        return self.inner.filler(ruler, sites, queries)

    @property
    def scans_in_tiles(self) -> bool:
        return self.inner.scans_in_tiles

    def cost(self, sites: Any) -> float:
        return self.inner.cost(sites)

    def embedding(self, sites: Any) -> Embedding | None:
        return self.inner.embedding(sites)

    def coordinates(self, points: Any) -> Array:
        return self.inner.coordinates(points)

    def items(self, table: Table) -> Any:
        features = self.schema.features
        if self.form == "text":
            return table.column(features[0].name).as_text().to_numpy().tolist()
        if self.form == "place":
            _require_values(features[0], features[0].encode(table))
            return np.column_stack(
                [as_measure(table.column(c)).values for c in features[0].columns]
            )
        if self.form == "codes":
            return np.nan_to_num(np.hstack([f.encode(table) for f in features]), nan=_BLANK_CODE)
        if self.form == "rows":
            rows = zip(*(table[name].tolist() for name in self.schema.used), strict=True)
            return [dict(zip(self.schema.used, row, strict=True)) for row in rows]
        width, p = sum(map(block_width, features)), getattr(self.inner, "p", 2.0)
        require_room(len(table) * width, 8, "ignore the columns with many categories")
        return np.hstack([_block(f, f.encode(table), self.schema, p) for f in features])


def applied(schema: Schema, inner: Metric, table: Table) -> Applied:
    """`inner` on the columns of `schema`, fitted to the table that they were learned from."""
    unfitted = Applied(schema, inner, _form(schema, inner))
    return replace(unfitted, inner=inner.fit(unfitted.items(table)))


def _form(schema: Schema, inner: Metric) -> Form:
    roles = [feature.role for feature in schema.features]
    if roles in (["text"], ["place"]):
        return "text" if roles == ["text"] else "place"
    if isinstance(inner, Hamming):
        return "codes"
    return "rows" if holds(inner, Function) and set(roles) - {"number", "vector"} else "numbers"


def holds(metric: Any, kind: Any) -> bool:
    """Whether a metric is of this kind, or is built on one that is."""
    if isinstance(metric, tuple):
        return any(holds(part, kind) for part in metric)
    if not isinstance(metric, Metric):
        return False
    return isinstance(metric, kind) or holds(tuple(vars(metric).values()), kind)


def block_width(feature: Feature) -> int:
    return len(feature.levels) + 1 if feature.levels else feature.width + bool(feature.blanks)


def _block(feature: Feature, encoded: Array, schema: Schema, p: float) -> Array:
    """A feature's coordinates, such that its weight multiplies its terms in an Lp norm."""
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
        raise InvalidRowsError(
            rows,
            f"of column {feature.name!r} is blank, which this metric cannot measure: "
            "fill it, or use a scale and no metric",
        )
