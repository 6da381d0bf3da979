"""Edges, and the one order among them."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline


class Edges(NamedTuple):
    ends: Array
    others: Array
    distances: Array


@inline
def edge_name(end: int, other: int) -> int:
    """A number that orders edges of equal length by their lower end, then their higher."""
    return int(min(end, other)) * 2**31 + int(max(end, other))


def in_order(edges: Edges) -> Edges:
    """The same edges, each with its lower end first, by length and then by name."""
    order = np.argsort(edges.distances)
    ends, others, distances = (part.take(order) for part in edges)
    left, right = np.minimum(ends, others, dtype=np.int64), np.maximum(ends, others, dtype=np.int64)
    same = distances[1:] == distances[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))[: len(order)]
    settled = tied[np.lexsort((right[tied], left[tied], distances[tied]))]
    left[tied], right[tied] = left[settled], right[settled]
    return Edges(left, right, distances)
