"""Filtered scans for strings, bits, sets and sparse rows."""

from nearspace.search.method import Method

METHODS: tuple[type[Method], ...] = ()
