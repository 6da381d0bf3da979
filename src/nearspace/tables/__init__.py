"""Tables with mixed columns, and a distance between their rows that is free of units."""

from nearspace.tables.applied import Applied
from nearspace.tables.fitting import Recipe, by_columns, metric
from nearspace.tables.frames import as_table, is_table
from nearspace.tables.ids import first_equal_rows, own_ids
from nearspace.tables.learning import learn_weights
from nearspace.tables.mixed import Mixed
from nearspace.tables.naming import readable_name
from nearspace.tables.parsing import Spelling, as_measure
from nearspace.tables.roles import item_kinds
from nearspace.tables.scaling import Scale
from nearspace.tables.schema import Schema, schema_of
from nearspace.tables.table import Column, Table, distinct_names
from nearspace.tables.terms import shares

__all__ = [
    "Applied",
    "Column",
    "Mixed",
    "Recipe",
    "Scale",
    "Schema",
    "Spelling",
    "Table",
    "as_measure",
    "as_table",
    "by_columns",
    "distinct_names",
    "first_equal_rows",
    "is_table",
    "item_kinds",
    "learn_weights",
    "metric",
    "own_ids",
    "readable_name",
    "schema_of",
    "shares",
]
