"""Files in, tables out."""

from nearspace.io.reading import read

__all__ = ["read"]
