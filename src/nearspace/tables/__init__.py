"""Tables with mixed columns, and a distance between their rows that is free of units."""

from nearspace.tables.frames import as_table, is_table
from nearspace.tables.table import Column, Table

__all__ = ["Column", "Table", "as_table", "is_table"]
