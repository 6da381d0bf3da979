"""Searches in which a query does not see the parts of an index that lie wholly in its own tree."""

import math
from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, kernel, record
from nearspace._jit.vectors import Vector, load, where
from nearspace.nets.indexes.family import Family
from nearspace.nets.indexes.greedy_tree import GreedyTree
from nearspace.points import Points
from nearspace.search.geometry.boxes import FAN, Boxes
from nearspace.search.kdtree import KDTree
from nearspace.search.kdtree.leaves import LEAF, Leaves
from nearspace.search.method import Method
from nearspace.search.seeker import Seeker

Search = Callable[[Seeker, Points], None]
_MIXED = -1  # the owner of a part with sites of several trees


def list_length(method: Method) -> int:
    """How many neighbors to list: more where a second search would have to scan again."""
    return 4 if isinstance(method, KDTree | GreedyTree) else 24


def hiding_own_tree(method: Method, trees: Array) -> Search:
    """The method's search for a `Strangers` collector, given each site's tree."""
    if isinstance(method, KDTree):
        return _hiding_boxes(method, trees)
    if isinstance(method, GreedyTree):
        owners = trees.copy()
        _own_branches(method.family, owners)
        return lambda seeker, queries: method.walk(
            seeker, queries, OwnBranches(owners, seeker.collector.trees)
        )
    return method.search


@record
class OwnBranches(NamedTuple):
    owners: Array  # by site: the tree of its whole branch
    trees: Array  # by query

    def ignores(self, query: int, site: int) -> bool:
        return bool(self.owners[site] == self.trees[query])

    def absorbs(self, collector: Any, family: Family, query: int, site: int, length: float) -> bool:
        return False


@kernel
def _own_branches(family: Family, owners: Array) -> None:
    for site in range(len(owners) - 1, -1, -1):
        for child in range(family.firsts[site], family.stops[site]):
            if owners[child] != owners[site]:
                owners[site] = _MIXED


@record
class StrangeBoxes(NamedTuple):
    """`Boxes` whose keys are NaN, as for no box, where they belong to the query's tree."""

    boxes: Boxes
    axes: Sized
    owners: Array  # by box
    trees: Array  # by query

    def keys(self, node: int, points: Array, query: int, side: float) -> Vector:
        own = load(self.owners, node * FAN, FAN) == load(self.trees, query, 0.0)
        return where(own, math.nan, self.boxes.keys(node, points, query, side))

    def above(self, length: float) -> Any:
        return self.boxes.above(length)


@record
class StrangeLeaves(NamedTuple):
    leaves: Leaves
    boxes: StrangeBoxes
    owners: Array  # by site

    def keys(self, leaf: int, points: Array, query: int) -> Vector:
        own = load(self.owners, leaf * LEAF, LEAF) == load(self.boxes.trees, query, 0.0)
        return where(own, math.nan, self.leaves.keys(leaf, points, query))

    def above(self, leaf: int, length: float) -> Any:
        return self.leaves.above(leaf, length)


@dataclass(frozen=True, eq=False)
class _Viewed(KDTree):
    view: Any

    @property
    def leaves(self) -> Any:
        return self.view


def _hiding_boxes(method: KDTree, trees: Array) -> Search:
    leaves, sites = method.leaves, _padded(trees, LEAF)
    levels = [_padded(_common(sites, LEAF), FAN)]
    while len(levels[-1]) > FAN:
        levels.append(_padded(_common(levels[-1], FAN), FAN))
    owners = np.concatenate(levels)

    def search(seeker: Seeker, queries: Points) -> None:
        boxes = StrangeBoxes(leaves.boxes, leaves.boxes.axes, owners, seeker.collector.trees)
        view = StrangeLeaves(leaves, boxes, sites)
        _Viewed(method.space, method.cells, method.codes, method.units, view).search(
            seeker, queries
        )

    return search


def _padded(owners: Array, group: int) -> Array:
    return np.append(owners, np.full(-len(owners) % group, owners[-1]))


def _common(owners: Array, group: int) -> Array:
    starts = np.arange(0, len(owners), group)
    lowest, highest = np.minimum.reduceat(owners, starts), np.maximum.reduceat(owners, starts)
    return np.where(lowest == highest, lowest, _MIXED)
