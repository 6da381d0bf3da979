"""Filter, then measure: a scan over byte codes, for data of high dimension."""

from nearspace.search.filter.method import FilterScan

__all__ = ["FilterScan"]
