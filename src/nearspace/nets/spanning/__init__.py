"""The exact minimum spanning tree, in linear memory."""

from typing import Any

import numpy as np

from nearspace.metrics import MetricLike
from nearspace.nets.spanning.prim import prim
from nearspace.search.results import Pairs
from nearspace.space import Space
from nearspace.tables import Scale


def spanning_tree(
    data: Any, metric: MetricLike = None, *, scale: Scale | None = None, threads: int | None = None
) -> Pairs:
    """The n - 1 edges of the exact minimum spanning tree, shortest first, with `left < right`.

    Equal lengths are ordered by (left, right), which makes the tree unique. Memory is linear. Time
    is near-linear in low intrinsic dimension, and at worst about one distance for each pair.

    >>> spanning_tree([0, 10, 1, 4])
    Pairs(left=[0 2 1], right=[2 3 3], distances=[1. 3. 6.])
    """
    space = Space.of(data, metric, scale)
    space.usable(threads)
    ends, others, distances = prim(space)
    left, right = np.minimum(ends, others), np.maximum(ends, others)
    order = np.lexsort((right, left, distances))
    return Pairs(left[order], right[order], distances[order], len(space))
