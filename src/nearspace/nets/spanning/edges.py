"""Edges, and the one order among them."""

from typing import NamedTuple

from nearspace._jit import Array, inline


class Edges(NamedTuple):
    ends: Array
    others: Array
    distances: Array


@inline
def edge_name(end: int, other: int) -> int:
    """A number that orders edges of equal length by their lower end, then their higher."""
    return min(end, other) * 2**31 + max(end, other)
