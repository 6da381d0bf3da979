"""Files in, tables out."""

from nearspace.io.options import Contents, ReadOptions
from nearspace.io.reading import FORMATS, format_of, read, read_contents
from nearspace.io.text import name_of
from nearspace.io.writing import check_destination

__all__ = [
    "FORMATS",
    "Contents",
    "ReadOptions",
    "check_destination",
    "format_of",
    "name_of",
    "read",
    "read_contents",
]
