"""A growing forest, its edges, and the shortest edge known to leave each of its trees."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace._jit.vectors import at
from nearspace.search.collectors import Collector
from nearspace.search.context import NOBODY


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


@record
class Forest(NamedTuple):
    trees: Array  # by site: the number of its tree
    ids: Array  # by site
    sites: Array  # by id
    sizes: Array  # by tree

    def tree_of(self, site: int) -> int:
        tree: int = at(self.trees, site)
        return tree


@record
class Outgoing(NamedTuple):
    """For each tree, or for each of some sites: the best edge so far from it to another tree."""

    distances: Array
    ends: Array
    others: Array

    def consider(self, ids: Array, place: int, site: int, other: int, distance: float) -> None:
        if distance > self.distances[place]:
            return
        if distance == self.distances[place] and self.ends[place] >= 0:
            held = edge_name(ids[self.ends[place]], ids[self.others[place]])
            if held <= edge_name(ids[site], ids[other]):
                return
        self.distances[place], self.ends[place], self.others[place] = distance, site, other


def new_outgoing(limits: Array) -> Outgoing:
    """None yet, and none wanted beyond these distances."""
    return Outgoing(limits, *np.full((2, len(limits)), NOBODY, np.int32))


@record
class NearestForeign(Collector):
    """A collector that finds the nearest site in another tree than the query's."""

    forest: Forest
    outgoing: Outgoing  # by query, like the rest
    query_sites: Array
    trees: Array

    def worst_distance(self, query: int) -> float:
        worst: float = at(self.outgoing.distances, query)
        return worst

    def shrinks(self) -> bool:
        return True

    def take(self, query: int, id_: int, distance: float) -> bool:
        other = self.forest.sites[id_]
        if self.forest.trees[other] != self.trees[query]:
            self.outgoing.consider(self.forest.ids, query, self.query_sites[query], other, distance)
        return True


@kernel
def pool_outgoing(forest: Forest, outgoing: Outgoing, found: Outgoing) -> None:
    """Give the trees the best of their sites' edges."""
    for place, site in enumerate(found.ends):
        if site >= 0:
            other, distance = found.others[place], found.distances[place]
            outgoing.consider(forest.ids, forest.trees[site], site, other, distance)


@inline
def _root(parents: Array, tree: int) -> int:
    while parents[tree] != tree:
        parents[tree] = parents[parents[tree]]
        tree = parents[tree]
    return tree


@kernel
def join_trees(forest: Forest, outgoing: Outgoing, edges: Edges, parents: Array) -> int:
    """Add each tree's edge to the others, number the trees afresh, and count them."""
    (trees, ids, _, sizes), count = forest, 0
    edge = len(trees) - len(parents)
    for tree, site in enumerate(outgoing.ends):
        if site >= 0:
            other = at(outgoing.others, tree)
            ours, theirs = _root(parents, tree), _root(parents, forest.tree_of(other))
            if ours != theirs:
                parents[max(ours, theirs)] = min(ours, theirs)
                edges.ends[edge], edges.others[edge] = ids[site], ids[other]
                edges.distances[edge], edge = outgoing.distances[tree], edge + 1
    for tree, parent in enumerate(parents):  # a parent is lower, so it holds its new number by now
        parents[tree] = number = count if parent == tree else parents[parent]
        sizes[number] = sizes[tree] + (0 if parent == tree else sizes[number])
        count += int(parent == tree)
    for site, tree in enumerate(trees):
        trees[site] = at(parents, tree)
    return count
