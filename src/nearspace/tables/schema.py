"""What was decided about each column of the indexed data, and how queries are matched to it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import Metric
from nearspace.stored import stored
from nearspace.tables.choices import AN_ID, FREE_TEXT, Choices
from nearspace.tables.features import SECONDS_IN, WRITTEN, Feature, learn_feature
from nearspace.tables.frames import as_table, asks_by_name, is_named_series
from nearspace.tables.ids import blank_rows
from nearspace.tables.pairing import letters_of, paired
from nearspace.tables.parsing import Spelling, settled
from nearspace.tables.roles import Use
from nearspace.tables.scaling import Scale, likely_missing_code
from nearspace.tables.table import Table, distinct_names
from nearspace.text import counted, listed

_SCALED_BY = {
    "standard": "scaled by standard deviation",
    "robust": "scaled by interquartile range",
    "range": "scaled by range",
    "none": "not scaled",
}
_TREATMENTS = {
    "category": "categories, matched",
    "text": "text, compared by spelling",
    "molecule": "molecules, compared by Morgan fingerprint",
    "hash": "hashes, compared bit by bit",
}
_PLURALS = {"rank": "ordered categories", "point": "coordinates"}
_UNIT_NAMES = {"date": " days", "time": " hours", "place": " km"}


@stored("tables.Schema")
@dataclass(frozen=True)
class Schema:
    """The features learned from a table. It prints as the list of decisions."""

    names: tuple[str, ...]  # every column of the data, used or not
    features: tuple[Feature, ...]
    scale: Scale
    left_out: tuple[tuple[str, str], ...] = ()  # each with its reason
    spelling: Spelling = field(default_factory=Spelling)
    notes: tuple[str, ...] = ()
    pair: tuple[tuple[str, str], ...] = ()  # names that mean one column

    @property
    def used(self) -> tuple[str, ...]:
        """The columns that count."""
        return tuple(name for feature in self.features for name in feature.columns)

    @property
    def text(self) -> tuple[str, ...]:
        """The columns that are compared as they are written, under each of their names."""
        own = [f.name for f in self.features if f.role in WRITTEN or f.role == "rank"]
        return (*own, *(name for pair in self.pair if set(pair) & set(own) for name in pair))

    @property
    def ids(self) -> tuple[str, ...]:
        """The columns that were left out because they name the rows."""
        return tuple(name for name, why in self.left_out if why in (AN_ID, FREE_TEXT))

    def table_of(self, data: Any) -> Table:
        """Rows under this schema's names. Columns match by name, or by position if unnamed."""
        if asks_by_name(data) and not self._is_column(data):
            table = as_table(data, self.spelling, self.text)
        elif [feature.role for feature in self.features] == ["vector"]:
            rows = data.tolist() if getattr(data, "dtype", None) == np.dtype(object) else data
            table = as_table({self.used[0]: np.atleast_2d(np.asarray(rows, np.float64))})
        else:
            table = table_of_rows(data, single=len(self.used) > 1)
        table = self.paired(table) if table.has_header else self._named(table)
        if absent := [name for name in self.used if not table.has(name)]:
            raise ValueError(
                f"these rows have no column {listed([repr(name) for name in absent])}, but "
                f"{listed(table.names)}; pair each as in --pair {absent[0]}=NAME (pair= in "
                "Python), or choose the --columns to compare"
            )
        return settled(table, self.spelling, self.text)

    def _is_column(self, data: Any) -> bool:
        """Whether a series with a text index holds values of the one column, and is not a row."""
        if len(self.used) > 1 or not is_named_series(data):
            return False
        known = {letters_of(name) for names in (self.names, *self.pair) for name in names}
        mixed = len({isinstance(cell, str) for cell in data.dropna()}) > 1
        return data.name in self.used or not (mixed or known & set(map(letters_of, data.index)))

    def paired(self, table: Table) -> Table:
        """The table with this schema's names for the columns that it calls otherwise."""
        if not self.pair and all(map(table.has, self.used)):
            return table
        uses = [Use(feature.role, feature.columns) for feature in self.features]
        names = paired(self.names, uses, self.pair, table)
        if names:
            pairs = [f"{ours} with {theirs}" for theirs, ours in names.items()]
            logging.getLogger("nearspace").warning("paired %s", listed(pairs))
        return table.renamed(names)

    def blank_rows(self, table: Table) -> Array:
        """Which rows, under this schema's names, have nothing to compare."""
        return blank_rows(map(table.column, self.used))

    def _named(self, table: Table) -> Table:
        for names in (self.names, tuple(name for name in self.names if name in self.used)):
            if len(names) == len(table.columns):
                pairs = zip(table.columns, names, strict=True)
                return Table(tuple(replace(column, name=name) for column, name in pairs))
        raise ValueError(
            f"these rows have {counted(len(table.columns), 'unnamed column')}, but the data has "
            f"{len(self.names)}: give them names ({listed(self.used)})"
        )

    def __str__(self) -> str:
        groups: dict[str, list[str]] = {}
        for feature in self.features:
            groups.setdefault(self._treatment(feature), []).append(_described(feature))
        for name, why in self.left_out:
            groups.setdefault(f"left out ({why})", []).append(name)
        lines = [f"{heading}: {listed(names, 40)}" for heading, names in groups.items()]
        return "\n".join([*lines, *self.notes])

    def _treatment(self, feature: Feature) -> str:
        how = "in your units" if feature.own_unit else _SCALED_BY[self.scale]
        plural = _PLURALS.get(feature.role, f"{feature.role}s")
        return _TREATMENTS.get(feature.role, f"{plural}, {how}")


def _described(feature: Feature) -> str:
    details = []
    if feature.role not in WRITTEN and feature.unit != SECONDS_IN.get(feature.role, 1):
        unit = feature.unit / SECONDS_IN.get(feature.role, 1.0)
        details.append(f"1 = {unit:.4g}{_UNIT_NAMES.get(feature.role, '')}")
    if feature.weight != 1:
        details.append(f"weight {feature.weight:.3g}")
    if feature.blanks:
        details.append(f"{feature.blanks:,} blank")
    return f"{feature.name} ({', '.join(details)})" if details else feature.name


def table_of_rows(data: Any, single: bool = False) -> Table:
    """Unnamed rows as a table. A flat list is one row if `single`, and otherwise one column."""
    values = np.asarray(data, dtype=None if hasattr(data, "__array__") else object)
    if values.ndim > 2:
        raise ValueError(f"expected one item a row, but the data has shape {values.shape}")
    if values.ndim < 2:
        values = values.reshape((1, -1) if single else (-1, 1))
    names = distinct_names([""] * values.shape[1])
    return replace(as_table(dict(zip(names, values.T, strict=True))), has_header=False)


def learn_schema(
    table: Table, uses: Sequence[Use], left_out: dict[str, str], choices: Choices, scale: Scale
) -> Schema:
    weights, units = (
        {table.column(name).name: value for name, value in given}
        for given in (choices.weights, choices.units)
    )
    features = []
    for use in uses:
        weight = next((weights[name] for name in use.columns if name in weights), use.weight)
        unit = next((units[name] for name in use.columns if name in units), None)
        features.append(learn_feature(table, use, scale, weight, unit))
    notes = tuple(_suspected_codes(table, features))
    spelling = Spelling(None, None, choices.missing, table.decimal, table.dates)
    reasons = tuple(left_out.items())
    return Schema(table.names, tuple(features), scale, reasons, spelling, notes, choices.pair)


def _suspected_codes(table: Table, features: Sequence[Feature]) -> Iterator[str]:
    found: dict[float, list[str]] = {}
    for feature in features:
        column = table.column(feature.columns[0])
        if feature.role == column.kind == "number":
            code = likely_missing_code(column.values[~column.blank])
            if code is not None:
                found.setdefault(code, []).append(column.name)
    for code, names in found.items():
        yield (
            f"{code:g} looks like a code for a missing value in {listed(names)}; "
            f"if it is, declare it with --missing {code:g} (missing= in Python)"
        )


def schema_of(metric: Metric) -> Schema | None:
    """What a metric decided about the columns of a table, if it was fitted to one."""
    return getattr(metric, "schema", None)
