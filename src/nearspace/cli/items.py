"""A file's items, and what to call them in a result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.io.options import Contents
from nearspace.metrics import Metric
from nearspace.space import Space
from nearspace.tables import Table
from nearspace.tables.schema import Schema
from nearspace.tables.table import LARGEST_EXACT_INTEGER, Column, distinct_names


@dataclass(frozen=True)
class Items:
    data: Any
    space: Space
    labels: Array | None = None  # a string for each item
    label: str = "id"  # what the labels are: "id", or "text" for the items themselves

    @classmethod
    def of(cls, contents: Contents, space: Space, id: str | None) -> "Items":
        """Items named by the column `id`, or else by the first column that can name them."""
        data, schema = contents.data, schema_of(space.metric)
        if isinstance(data, list):
            return cls(data, space, np.array(data, dtype=object), "text")
        if contents.labels is not None:
            return cls(data, space, np.array(contents.labels, dtype=object))
        if id:
            table = data if isinstance(data, Table) else Table.of_array(data)
            return cls(data, space, table.column(id).as_text().to_numpy())
        if schema and isinstance(data, Table):
            wording = [feature.name for feature in schema.features if feature.role == "text"]
            for name in filter(data.has, [*schema.ids, *wording]):
                labels = data.column(name).as_text().to_numpy()
                return cls(data, space, labels, "text" if name in wording else "id")
        return cls(data, space)

    def named(self, rows: Array, prefix: str = "") -> dict[str, Array]:
        """The column of these rows' labels, if there are any."""
        return {} if self.labels is None else {prefix + self.label: self.labels[rows]}

    def beside(self, columns: dict[str, Array], rows: Array) -> dict[str, Array]:
        """`columns`, followed by the file's own for these rows."""
        if not isinstance(self.data, Table | np.ndarray):
            return columns
        table = self.data[rows] if isinstance(self.data, Table) else Table.of_array(self.data[rows])
        own = [column for column in table.columns if column.kind != "vector"]
        columns = {name: values for name, values in columns.items() if name != self.label}
        names = distinct_names([*columns, *(column.name for column in own)])
        return dict(zip(names, [*columns.values(), *map(_cells, own)], strict=True))


def _cells(column: Column) -> Array:
    """A column as it is written out, with whole numbers still whole."""
    if column.kind != "number":
        return np.ma.array(column.as_text().to_numpy(), mask=column.blank)
    values = np.where(column.blank, 0, column.values)
    whole = np.all((values == values.round()) & (np.abs(values) < LARGEST_EXACT_INTEGER))
    return np.ma.array(values.astype(np.int64) if whole else values, mask=column.blank)


def schema_of(metric: Metric) -> Schema | None:
    """What a metric decided about the columns of a table, if it was fitted to one."""
    return getattr(metric, "schema", None)
