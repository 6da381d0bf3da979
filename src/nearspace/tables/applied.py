"""A metric that the user named, applied to the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nearspace._jit import Array
from nearspace.errors import InvalidRowsError
from nearspace.limits import require_room
from nearspace.metrics.base import Axioms, Metric
from nearspace.metrics.function import Function
from nearspace.metrics.labels import ByLabel
from nearspace.metrics.precomputed import Precomputed
from nearspace.metrics.sets import Hamming
from nearspace.metrics.transforms import SameDistance
from nearspace.points import Bits, Points
from nearspace.stored import stored
from nearspace.tables.features import SECONDS_IN, Feature
from nearspace.tables.frames import asks_by_name
from nearspace.tables.molecules import fingerprints
from nearspace.tables.parsing import as_measure
from nearspace.tables.roles import holds, item_kinds
from nearspace.tables.schema import Schema
from nearspace.tables.table import Column, Table, joined_texts

Form = Literal["numbers", "text", "place", "codes", "rows", "molecule", "hash"]

_BLANK_CODE = -1e300  # equal to another blank, and to no value


@stored("tables.Applied")
@dataclass(frozen=True, eq=False)
class Applied(SameDistance):
    """`inner`, on each row in the `form` that it can measure."""

    schema: Schema
    inner: Metric
    form: Form = "numbers"

    def __str__(self) -> str:
        return str(self.schema)

    @property
    def axioms(self) -> Axioms:
        return self.inner.axioms._replace(isolation=False)

    def read(self, data: Any, like: Any = None) -> Points:
        if isinstance(data, Bits) or (
            isinstance(self.inner, Precomputed) and not asks_by_name(data)
        ):
            return self.inner.read(data, like)  # they are in the inner metric's form already
        return self.inner.read(self.items(self.schema.table_of(data)), like)

    def items(self, table: Table) -> Any:
        features = self.schema.features
        if self.form == "text":
            return joined_texts(table.column(feature.name) for feature in features)
        if self.form in ("molecule", "hash"):
            return _bits(features[0], table.column(features[0].name).as_text())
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
    if isinstance(inner, ByLabel) and not table.is_matrix:
        places = inner.places_among([feature.name for feature in schema.features])
        schema = replace(schema, features=tuple(schema.features[place] for place in places))
    inner = inner.inner if isinstance(inner, ByLabel) else inner
    unfitted = Applied(schema, inner, _form(schema, inner))
    if unfitted.form == "molecule":  # a metric on bits learns nothing from them, and they are slow
        return replace(unfitted, inner=inner.fit(fingerprints(["C"])[0]))
    return replace(unfitted, inner=inner.fit(unfitted.items(table)))


def _form(schema: Schema, inner: Metric) -> Form:
    roles = [feature.role for feature in schema.features]
    match roles:
        case ["text" | "place" | "molecule" | "hash" as role]:
            return role
    if set(roles) == {"text"} and item_kinds(inner) == {"text"}:
        return "text"
    if isinstance(inner, Hamming):
        return "codes"
    return "rows" if holds(inner, Function) and set(roles) - {"number", "vector"} else "numbers"


def _bits(feature: Feature, column: Column) -> Bits:
    """The fingerprint or the hash in each row. Each distinct cell is converted once."""
    if feature.role == "molecule":
        bits, problems = fingerprints(column.labels)
    else:
        bits, problems = _hashes(column.labels, feature.hex_digits)
    if len(rows := np.flatnonzero(np.isin(column.values, list(problems)))):
        problem = problems[int(column.values[rows[0]])]
        raise InvalidRowsError(rows, f"of column {column.name!r}: {problem}")
    return bits[column.values]


def _hashes(labels: Sequence[str], hex_digits: int) -> tuple[Bits, dict[int, str]]:
    size, base = ((hex_digits + 1) // 2, 16) if hex_digits else (8, 10)
    packed, problems = bytearray(), {}
    for code, label in enumerate(labels):
        try:
            number = int(label, base)
            packed += number.to_bytes(size, "little", signed=number < 0)
        except (ValueError, OverflowError):
            packed += bytes(size)
            problems[code] = f"{label[:80]!r} is not a hash of {8 * size} bits"
    return Bits(np.frombuffer(packed, np.uint8).reshape(-1, size)), problems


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
