"""Tables with mixed columns, and a distance between their rows that is free of units."""

from nearspace.tables.fitting import Recipe, by_columns, metric
from nearspace.tables.frames import as_table, is_table
from nearspace.tables.learning import learn_weights
from nearspace.tables.parsing import Spelling
from nearspace.tables.scaling import Scale
from nearspace.tables.table import Column, Table
from nearspace.tables.terms import shares

__all__ = [
    "Column",
    "Recipe",
    "Scale",
    "Spelling",
    "Table",
    "as_table",
    "by_columns",
    "is_table",
    "learn_weights",
    "metric",
    "shares",
]
