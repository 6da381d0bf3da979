"""What a reader can be told, what it gives back, and what to call the rows of that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics import Metric
from nearspace.tables import Schema, Table, as_measure, item_kinds
from nearspace.tables.ids import is_stored_index
from nearspace.tables.molecules import fingerprints
from nearspace.tables.naming import naming_columns
from nearspace.tables.pairing import candidates
from nearspace.tables.parsing import Spelling
from nearspace.tables.table import folded
from nearspace.text import listed

Written = Callable[[Array], dict[str, Array]]


@dataclass(frozen=True)
class ReadOptions:
    """The options of `ns.read`. What is left unset is worked out from the file."""

    format: str | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    part: str | None = None
    text: tuple[str, ...] = ()
    spelling: Spelling = field(default_factory=Spelling)
    keep_written: bool = False  # whether `Contents.written` is wanted

    def keeps_as_text(self, name: str) -> bool:
        return folded(name) in map(folded, self.text)


@dataclass(frozen=True)
class Contents:
    """The data of a file, a name for each item if the data has none, and what was assumed."""

    data: Any
    labels: list[str] | None = None
    notes: tuple[str, ...] = ()
    # The cells of some rows as the file has them, by the name of their column.
    written: Written | None = None
    # Why some rows could not be read. Their places in `data` hold placeholders.
    invalid: Mapping[int, str] = field(default_factory=dict)
    # What each item was derived from: equal only where the items are really the same.
    originals: list[str] | None = None


def written_from(columns: Mapping[str, Array]) -> Written:
    """`Contents.written` for cells that are held in arrays."""
    return lambda rows: {name: _one_for_each_row(cells[rows]) for name, cells in columns.items()}


def _one_for_each_row(cells: Array) -> Array:
    """A vector is one cell, as in Parquet, so that it can be left empty as a whole."""
    return np.fromiter(cells.tolist(), object, len(cells)) if cells.ndim > 1 else cells


def part_of(
    written: Written | None, sources: Mapping[str, str], rows: Array | None = None
) -> Written | None:
    """`Contents.written` for some of the rows, and for the columns in `sources` by new names."""
    if written is None:
        return None

    def at(wanted: Array) -> dict[str, Array]:
        cells = written(wanted if rows is None else rows[wanted])
        return {name: cells[source] for name, source in sources.items()}

    return at


def chosen_part(names: Sequence[str], wanted: str | None, noun: str) -> str:
    """The part of a file that was asked for, or else its only one."""
    if not names:
        raise ValueError("the file is empty")
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    problem = f"there is no {noun} {wanted!r}" if wanted else f"there are {len(names)} {noun}s"
    raise ValueError(f"{problem}; choose one of {listed(names)} with --part (part= in ns.read)")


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
            for heading, name in naming_columns(table, id, schema).items():
                columns[heading] = table.column(name).as_text().to_numpy()
        return cls(columns)

    def at(self, rows: Array, prefix: str = "") -> dict[str, Array]:
        """The names of these rows, by their heading after `prefix`."""
        return {prefix + heading: names[rows] for heading, names in self.columns.items()}

    @property
    def first(self) -> tuple[str, Array] | None:
        """The heading and the strings that name the rows best."""
        return next(iter(self.columns.items()), None)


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
