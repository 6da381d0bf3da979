"""The greedy order, nets, spanning trees, and the search structures built on them."""

from nearspace.search.method import Method

METHODS: tuple[type[Method], ...] = ()
