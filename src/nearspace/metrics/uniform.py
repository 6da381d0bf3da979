"""The uniform metric, which only tells items apart."""

from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace.metrics.base import Metric
from nearspace.metrics.names import named
from nearspace.metrics.sets import OnSets
from nearspace.points import Bits
from nearspace.points.kinds import depth_of, items_of
from nearspace.points.sets import Sets, as_sets


@dataclass(frozen=True)
class Uniform(OnSets):
    """Each item is a set of one element, so that Jaccard distance is 0 or 1."""

    depth: int = 0  # of an item: it tells a lone query from a batch

    def fit(self, data: Any) -> Metric:
        return replace(self, depth=max(depth_of(items_of(data)) - 1, self.depth))

    def read(self, data: Any, like: Sets | None = None) -> Sets:
        items = items_of(data, None if like is None else self.depth)
        return as_sets([(_frozen(item, row),) for row, item in enumerate(items)])


def _frozen(item: Any, row: int) -> Hashable:
    if isinstance(item, np.ndarray | np.number | np.bool_ | np.str_):
        item = item.tolist()
    if isinstance(item, list | tuple):
        return tuple(_frozen(member, row) for member in item)
    if isinstance(item, Set | Mapping):
        return frozenset(_frozen(list(item.items() if isinstance(item, Mapping) else item), row))  # type: ignore[call-overload, no-any-return]
    if isinstance(item, Bits):
        return bytes(item.packed.tobytes())
    if not isinstance(item, Hashable):
        raise TypeError(f"row {row} holds {item!r:.40}, which is not hashable")
    if isinstance(item, float) and item != item:
        raise ValueError(f"row {row} holds NaN, which equals nothing: drop it or fill it")
    return item


@named("discrete")
def uniform() -> Uniform:
    """0 between equal items and 1 between any others: labels, rows, or anything hashable.

    >>> import nearspace as ns
    >>> ns.distance("red", "rod", "uniform"), ns.distance([1, 2], [1, 2], "uniform")
    (1.0, 0.0)
    """
    return Uniform("jaccard")
