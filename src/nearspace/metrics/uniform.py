"""The uniform metric, which only tells items apart."""

from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace.errors import InvalidRowsError, RowTypeError, convert_each
from nearspace.metrics.base import Metric, named
from nearspace.metrics.sets import OnSets
from nearspace.metrics.strings import EditCount
from nearspace.points import Bits
from nearspace.points.dense import unmasked
from nearspace.points.kinds import depth_of, items_of
from nearspace.points.records import read_members
from nearspace.points.sets import PLAIN, Sets, Tokens, coded
from nearspace.stored import stored


@stored("metrics.Uniform")
@dataclass(frozen=True)
class Uniform(OnSets):
    """Each item is a set of one element, so that Jaccard distance is 0 or 1."""

    depth: int = 0  # of an item: it tells a single query from a batch

    def fit(self, data: Any) -> Metric:
        return replace(self, depth=_depth(data, self.depth))

    def read(self, data: Any, like: Sets | None = None) -> Sets:
        return _labels(items_of(unmasked(data), None if like is None else self.depth))


@stored("metrics.TokenEdits")
@dataclass(frozen=True)
class TokenEdits(EditCount):
    """`edit` with uniform members and a gap of 1, which is Levenshtein distance."""

    depth: int = 0  # of an item

    def fit(self, data: Any) -> Metric:
        return replace(self, depth=_depth(data, self.depth))

    def read(self, data: Any, like: Tokens | None = None) -> Tokens:
        items = items_of(unmasked(data), None if like is None else self.depth)
        labels, offsets = read_members(items, _labels)
        return Tokens(labels.codes.view(np.uint32), offsets, labels.vocabulary)


def _depth(data: Any, known: int) -> int:
    return max(depth_of(items_of(data)) - 1, known)


def _labels(items: Any) -> Sets:
    items = items.tolist() if isinstance(items, np.ndarray) and items.dtype.kind in "iuU" else items
    if not set(map(type, items)) <= PLAIN:
        items = convert_each(_frozen, items)
    return coded(items, np.arange(len(items) + 1))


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
        raise RowTypeError(row, f"holds {item!r:.40}, which is not hashable")
    if isinstance(item, float) and item != item:
        raise InvalidRowsError(row, "holds NaN, which equals nothing: drop it or fill it")
    return item


@named("discrete")
def uniform() -> Uniform:
    """0 between equal items and 1 between any others: labels, rows, or anything hashable.

    >>> import nearspace as ns
    >>> ns.distance("red", "rod", "uniform"), ns.distance([1, 2], [1, 2], "uniform")
    (1.0, 0.0)
    """
    return Uniform("jaccard")
