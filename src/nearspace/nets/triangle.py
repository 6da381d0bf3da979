"""When the triangle inequality may rule something out, and in which metric."""

from typing import Any, TypeVar

import numpy as np

from nearspace._jit import inline
from nearspace.space import Space

Record = TypeVar("Record", bound=tuple[Any, ...])

# Wider than the rounding of arcs, and of a user's function that computes in float32.
_SLACK = 1 + 1e-6


@inline
def widened(bound: float) -> float:
    """A sum of distances, rounded up: whatever is above this is truly above the sum."""
    return bound * _SLACK + 1e-307


def pruning_space(space: Space) -> Space | None:
    """The same points in the metric to prune with: the base if it can, else their own, else none."""
    base = space.metric.base
    if base is not space.metric and base.axioms.prunable:
        return Space(space.points, base)
    return space if space.metric.axioms.prunable else None


def suited(record: Record, space: Space) -> Record:
    """The record, with its arrays as memoryviews if Python will run the kernel: it indexes those,
    and computes with their plain numbers, several times faster."""
    if space.compiled:
        return record
    return type(record)(*(part.data if isinstance(part, np.ndarray) else part for part in record))
