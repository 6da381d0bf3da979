"""What to call the rows of a file, and its table as items that have no columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.io.options import Contents
from nearspace.metrics import Metric
from nearspace.tables import Schema, Table, as_measure, item_kinds
from nearspace.tables.ids import is_id, is_stored_index
from nearspace.tables.molecules import fingerprints
from nearspace.tables.pairing import candidates
from nearspace.text import listed


@dataclass(frozen=True)
class RowNames:
    """What to call each row of a file: its id, or the text that is compared, or both."""

    columns: dict[str, Any]  # "id" or "text", with a string for each row

    @classmethod
    def of(cls, contents: Contents, id: str | None, schema: Schema | None = None) -> "RowNames":
        data = contents.data
        columns = {} if contents.labels is None else {"id": np.array(contents.labels, object)}
        if isinstance(data, list):
            return cls(columns | {"text": np.array(data, dtype=object)})
        if id or isinstance(data, Table):
            table = data if isinstance(data, Table) else Table.of_array(data)
            for heading, name in _naming_columns(table, id, schema).items():
                columns[heading] = table.column(name).as_text().to_numpy()
        return cls(columns)

    def at(self, rows: Array, prefix: str = "") -> dict[str, Array]:
        """The names of these rows, by their heading after `prefix`."""
        return {prefix + heading: names[rows] for heading, names in self.columns.items()}

    @property
    def first(self) -> tuple[str, Array] | None:
        """The heading and the strings that name the rows best."""
        return next(iter(self.columns.items()), None)


def _naming_columns(table: Table, id: str | None, schema: Schema | None) -> dict[str, str]:
    features, used = (schema.features, schema.used) if schema else ((), ())
    texts = [f.name for f in features if f.role in ("text", "molecule") and table.has(f.name)]
    ids = list(filter(table.has, schema.ids)) if schema else []
    if not (id or ids or table.is_matrix or (schema and table.names == schema.names)):
        ids = [c.name for c in table.columns if is_id(c, c is table.columns[0])]
    # A stored index says less than any other name, unless it is text.
    columns = [table.column(name) for name in ids if name not in used]
    columns.sort(key=lambda column: is_stored_index(table, column) and column.kind != "text")
    named = {"id": id or (columns and columns[0].name), "text": texts and texts[0]}
    return {heading: str(name) for heading, name in named.items() if name}


def as_items(
    contents: Contents,
    metric: Metric,
    columns: Sequence[str],
    id: str | None = None,
    choose: bool = True,
) -> Contents:
    """A table as the strings, molecules or vectors that go with data that has no columns.

    They are taken from these `columns`. With `choose`, a column of free text comes first.
    """
    table, kinds = contents.data, item_kinds(metric)
    offered = [c for c in map(table.column, columns) if not is_stored_index(table, c)]
    names = RowNames.of(contents, id).first
    contents = replace(contents, labels=list(names[1]) if names else None)
    if "bits" in kinds and len(found := candidates("molecule", offered, True)) == 1:
        bits, invalid = fingerprints(table[found[0][0]].tolist())
        reasons = {row: f"row {row}: {reason}" for row, reason in invalid.items()}
        return replace(contents, data=bits, invalid=reasons)
    if "numbers" in kinds and len(found := candidates("vector", offered, True)) == 1:
        return replace(contents, data=table[found[0][0]])
    if "text" in kinds:
        found = candidates("text", offered, True) if choose else []
        if len(found) == 1 or len(offered) == 1:
            column = table.column(found[0][0]) if found else offered[0]
            strings = column.as_text().to_numpy().tolist()
            blank = {row: f"row {row} is blank" for row in np.flatnonzero(column.blank).tolist()}
            labels = None if contents.labels == strings else contents.labels
            return replace(contents, data=strings, labels=labels, invalid=blank)
    if "numbers" not in kinds or any(c.kind != "number" and not c.doubt for c in offered):
        raise ValueError(
            f"the data has no columns to match {listed(table.names)} with: "
            "say which to compare with --columns"
        )
    return replace(contents, data=np.asarray(Table(tuple(map(as_measure, offered)))))
