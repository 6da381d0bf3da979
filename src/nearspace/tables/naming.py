"""The columns by which results refer to a table's rows."""

import numpy as np

from nearspace.tables.ids import is_id, is_stored_index
from nearspace.tables.schema import Schema
from nearspace.tables.table import Column, Table

_NAME_WORDS = ("name", "title")


def naming_columns(table: Table, id: str | None, schema: Schema | None) -> dict[str, str]:
    """The names of the table's "id" and of the "text" that is compared, where it has them."""
    features, used = (schema.features, schema.used) if schema else ((), ())
    texts = [f.name for f in features if f.role in ("text", "molecule") and table.has(f.name)]
    ids = list(filter(table.has, schema.ids)) if schema else []
    if not (id or ids or table.is_matrix or (schema and table.names == schema.names)):
        ids = [c.name for c in table.columns if is_id(c, c is table.columns[0])]
    # A stored index says less than any other name, unless it is text.
    columns = [c for c in map(table.column, ids) if c.name not in used and c.blank.mean() <= 0.5]
    columns.sort(key=lambda column: is_stored_index(table, column) and column.kind != "text")
    named = {"id": id or (columns and columns[0].name), "text": texts and texts[0]}
    return {heading: str(name) for heading, name in named.items() if name}


def readable_name(table: Table) -> Column | None:
    """A column that is called a name or a title, and tells most rows apart."""
    called = [c for c in table.columns if c.kind == "text" and c.name.lower().endswith(_NAME_WORDS)]
    telling = [c for c in called if 2 * len(np.unique(c.values[~c.blank])) > len(c)]
    return min(telling, key=lambda column: column.name.lower() not in _NAME_WORDS, default=None)
