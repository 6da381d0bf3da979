"""For few sites: a scan of float32 copies, which takes next to no building."""

from nearspace.search.stripes.method import Stripes

__all__ = ["Stripes"]
