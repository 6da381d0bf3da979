"""Files in, tables out. `nearspace.read` is enough for most uses; the commands use the rest."""

from nearspace.io.contents import Contents, ReadOptions, RowNames, as_items
from nearspace.io.large import build, rows_in
from nearspace.io.reading import FORMATS, format_of, read, read_contents
from nearspace.io.text import STANDARD_INPUT, name_of
from nearspace.io.writing import Batch, check_destination, output_format, write_rows

__all__ = [
    "FORMATS",
    "STANDARD_INPUT",
    "Batch",
    "Contents",
    "ReadOptions",
    "RowNames",
    "as_items",
    "build",
    "check_destination",
    "format_of",
    "name_of",
    "output_format",
    "read",
    "read_contents",
    "rows_in",
    "write_rows",
]
