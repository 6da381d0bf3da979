"""A growing forest, and the shortest edge known to leave each of its trees."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import load
from nearspace.nets.spanning.edges import Edges, edge_name


class Forest(NamedTuple):
    trees: Array  # by site: the number of its tree
    ids: Array  # by site
    sites: Array  # by id


@record
class Exits(NamedTuple):
    """By tree: the best edge so far, from one of its sites to another tree's."""

    distances: Array
    ends: Array
    others: Array

    def consider(self, forest: Forest, site: int, other: int, distance: float) -> None:
        tree, ids = forest.trees[site], forest.ids
        if distance > self.distances[tree]:
            return
        if distance == self.distances[tree] and self.ends[tree] >= 0:
            held = edge_name(ids[self.ends[tree]], ids[self.others[tree]])
            if held <= edge_name(ids[site], ids[other]):
                return
        self.distances[tree], self.ends[tree], self.others[tree] = distance, site, other


def new_exits(trees: int) -> Exits:
    return Exits(np.full(trees, math.inf), *np.full((2, trees), -1, np.int32))


@record
class Strangers(NamedTuple):
    """A collector that takes only sites of other trees, as exits from the query's tree."""

    forest: Forest
    exits: Exits
    askers: Array  # by query: its site
    trees: Array  # by query

    def reach(self, query: int) -> float:
        reach: float = load(self.exits.distances, load(self.trees, query, 0.0), 0.0)
        return reach

    horizon = reach

    def shrinks(self) -> bool:
        return True

    def take(self, query: int, label: int, distance: float) -> bool:
        other = self.forest.sites[label]
        if self.forest.trees[other] != self.trees[query]:
            self.exits.consider(self.forest, self.askers[query], other, distance)
        return True


@kernel
def pool_exits(forest: Forest, exits: Exits, more: Exits) -> None:
    for tree, site in enumerate(more.ends):
        if site >= 0:
            exits.consider(forest, site, more.others[tree], more.distances[tree])


@inline
def _root(parents: Array, tree: int) -> int:
    while parents[tree] != tree:
        parents[tree] = parents[parents[tree]]
        tree = parents[tree]
    return tree


@kernel
def join_trees(forest: Forest, exits: Exits, edges: Edges, parents: Array, numbers: Array) -> int:
    """Add each exit to the edges, number the trees afresh, and count them."""
    trees, count = forest.trees, 0
    edge = len(trees) - len(parents)
    for tree, site in enumerate(exits.ends):
        if site >= 0:
            other = exits.others[tree]
            ours, theirs = _root(parents, tree), _root(parents, trees[other])
            if ours != theirs:
                parents[max(ours, theirs)] = min(ours, theirs)
                edges.ends[edge], edges.others[edge] = forest.ids[site], forest.ids[other]
                edges.distances[edge], edge = exits.distances[tree], edge + 1
    for tree, parent in enumerate(parents):  # a parent has the lower number, so it is done first
        numbers[tree] = count if parent == tree else numbers[parent]
        count += int(parent == tree)
    for site, tree in enumerate(trees):
        trees[site] = numbers[tree]
    return count
