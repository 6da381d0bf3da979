"""Farthest-first in a metric: each waiting point lies in the cell of its nearest pick.

A new pick can take a point only from a cell whose center is within twice that point's distance.
The greedy tree of the picks so far finds those cells, so the work is near-linear in low dimension.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace.metrics.base import DistanceKernel
from nearspace.nets.farthest.picks import NOTHING, Assignment, Picks
from nearspace.nets.triangle import for_kernels, in_lengths, widened
from nearspace.space import Space

ROOT = 1


@inline
def _outranks(distance: float, row: int, other: float, other_row: int) -> bool:
    """The one order of candidates: the farther, then the lower row."""
    return (distance > other) | ((distance == other) & (row < other_row))


@record
class GrowingTree(NamedTuple):
    """The greedy tree as it grows: each pick splits the leaf of its predecessor in two.

    Pick j makes node 2j, which keeps its predecessor as center, and node 2j + 1, around itself.
    The nodes are also a tournament: each knows the farthest waiting point in the cells below it.
    """

    centers: Array  # by node: a pick
    splitters: Array  # the pick that split it, or 0 for a leaf
    radii: Array  # from its center to the farthest pick below it
    farthest: Array  # a row
    maxima: Array  # that row's distance to its own center, or NOTHING
    leaves: Array  # by pick: the node that holds its cell
    parents: Array  # the node that it split
    inner: Array  # the least and greatest distance from its predecessor to the picks at or below it
    outer: Array

    def split(self, predecessor: int, pick: int) -> None:
        leaf, kept = self.leaves[predecessor], 2 * pick
        self.splitters[leaf], self.parents[pick] = pick, leaf
        self.centers[kept], self.centers[kept + 1] = predecessor, pick
        self.leaves[predecessor], self.leaves[pick] = kept, kept + 1
        self.farthest[kept], self.maxima[kept] = self.farthest[leaf], self.maxima[leaf]

    def report(self, pick: int, row: int, largest: float) -> None:
        """Set the farthest point of a cell, and replay the tournament as far up as it changes."""
        node = self.leaves[pick]
        while row != self.farthest[node] or largest != self.maxima[node]:
            self.farthest[node], self.maxima[node] = row, largest
            if node == ROOT:
                return
            rival, rival_distance = self.farthest[node ^ 1], self.maxima[node ^ 1]
            if _outranks(rival_distance, rival, largest, row):
                row, largest = rival, rival_distance
            node = self.parents[node >> 1]


def _new_tree(picks: int) -> GrowingTree:
    centers, splitters, farthest = np.zeros((3, 2 * picks), np.int32)
    radii, maxima = np.zeros(2 * picks), np.full(2 * picks, NOTHING)
    leaves, parents = np.full((2, picks), ROOT, np.int32)
    inner, outer = np.full(picks, math.inf), np.zeros(picks)
    return GrowingTree(centers, splitters, radii, farthest, maxima, leaves, parents, inner, outer)


@record
class CellMembers(NamedTuple):
    """The cells' members in order of pick. A cell only shrinks, and a new one goes at the end."""

    rows: Array
    distances: Array
    starts: Array  # by pick
    stops: Array
    labels: Array  # by row: the pick whose cell it is in

    def open_cell(self, pick: int) -> None:
        """Start an empty cell with room for every point, closing up the others if need be."""
        end = self.stops[pick - 1]
        if end + len(self.labels) > len(self.rows):
            end = 0
            for cell in range(pick):
                start, self.starts[cell] = self.starts[cell], end
                for place in range(start, self.stops[cell]):
                    self.rows[end], self.distances[end] = self.rows[place], self.distances[place]
                    end += 1
                self.stops[cell] = end
        self.starts[pick] = self.stops[pick] = end


@record
class Kernels(NamedTuple):
    own: DistanceKernel  # decides the picks
    pruning: DistanceKernel  # gives lengths: distances that obey the triangle inequality
    same: bool

    def safe_length(self, distance: float) -> float:
        """A new pick beyond this length from a center takes no point within `distance` of it."""
        return 2 * (distance if self.same else self.own.to_base(distance))


class Stack(NamedTuple):
    nodes: Array
    lengths: Array  # from the new pick to the center of each node's parent


class VoronoiTraversal:
    def __init__(self, space: Space, picks: Picks) -> None:
        size, most = len(space), len(picks.rows)
        self.space, self.picks = space, picks
        self.tree = _new_tree(most)
        self.stack = Stack(np.empty(most + 2, np.int32), np.empty(most + 2))
        room = np.empty(3 * size, np.int32), np.empty(3 * size)
        starts, stops = np.zeros((2, most), np.int64)
        self.members = CellMembers(*room, starts, stops, np.zeros(size, np.int32))
        self._fill_first_cell()

    def _fill_first_cell(self) -> None:
        first, size = self.picks.rows[0], len(self.space) - 1
        rows = np.delete(np.arange(size + 1), first)
        distances = self.space.between(np.full(size, first), rows, 1)
        self.members.rows[:size], self.members.distances[:size] = rows, distances
        self.members.stops[0] = size
        if size:
            self.tree.report(0, rows[distances.argmax()], distances.max())
        self.picks.state[0] = 1

    def advance(self, stop: int) -> None:
        space, pruning = self.space, in_lengths(self.space)
        with (
            for_kernels(space, space.kernel()) as own,
            for_kernels(pruning, pruning.kernel()) as base,
        ):
            kernels = Kernels(own, base, pruning is space)
            _pick(kernels, self.picks, self.tree, self.members, self.stack, stop)

    def cells(self) -> Assignment:
        members, size = self.members, self.picks.size()
        counts = (members.stops - members.starts)[:size]
        places = np.arange(counts.sum()) + np.repeat(members.stops[:size] - counts.cumsum(), counts)
        distances = np.zeros(len(self.space))
        distances[members.rows[places]] = members.distances[places]
        return Assignment(members.labels, distances)


@inline
def _reassign(
    kernels: Kernels,
    picks: Picks,
    tree: GrowingTree,
    members: CellMembers,
    prepared: Any,
    cell: int,
    length: float,
) -> None:
    """Move to the newest pick the points of this cell that are nearer to it."""
    pick, rows, distances = picks.size() - 1, members.rows, members.distances
    newest, kept, end = picks.rows[pick], members.starts[cell], members.stops[pick]
    farthest, largest = 0, NOTHING
    for place in range(members.starts[cell], members.stops[cell]):
        row, held = rows[place], distances[place]
        if row == newest:
            continue
        if length <= widened(kernels.safe_length(held)):
            distance = kernels.own.distance(prepared, row, held)
            if not distance >= held:
                rows[end], distances[end] = row, picks.checked(distance, newest, row)
                members.labels[row], end = pick, end + 1
                continue
        rows[kept], distances[kept], kept = row, held, kept + 1
        if held >= largest and _outranks(held, row, largest, farthest):
            farthest, largest = row, held
    members.stops[cell], members.stops[pick] = kept, end
    tree.report(cell, farthest, largest)


@inline
def _insert(
    kernels: Kernels, picks: Picks, tree: GrowingTree, members: CellMembers, stack: Stack
) -> None:
    """Climb from the newest pick to the root, searching each node's other branch on the way."""
    pick, (nodes, lengths) = picks.size() - 1, stack
    newest, node, climbed = picks.rows[pick], 2 * pick + 1, 0.0
    prepared, in_base = kernels.own.prepare(newest), kernels.pruning.prepare(newest)
    while node != ROOT:
        fork = node >> 1
        if node & 1:
            row = picks.rows[tree.centers[node ^ 1]]
            climbed = kernels.pruning.distance(in_base, row, math.inf)
            tree.inner[fork] = min(tree.inner[fork], picks.checked(climbed, newest, row))
            tree.outer[fork] = max(tree.outer[fork], climbed)
        nodes[0], lengths[0], depth = node ^ 1, climbed, 1
        while depth:
            depth -= 1
            branch, length = nodes[depth], lengths[depth]
            if tree.maxima[branch] <= 0 and branch != 2 * pick:
                continue
            safe_length = kernels.safe_length(tree.maxima[branch])
            limit = widened(tree.radii[branch] + safe_length)
            if branch & 1:
                inner, outer = tree.inner[branch >> 1], tree.outer[branch >> 1]
                if length > widened(outer + safe_length) or inner > widened(length + safe_length):
                    continue
                row = picks.rows[branch >> 1]
                length = kernels.pruning.distance(in_base, row, limit)
                picks.checked(length, newest, row)
            if length > limit:
                continue
            splitter = tree.splitters[branch]
            if splitter:
                nodes[depth], nodes[depth + 1] = 2 * splitter, 2 * splitter + 1
                lengths[depth] = lengths[depth + 1] = length
                depth += 2
            else:
                _reassign(kernels, picks, tree, members, prepared, tree.centers[branch], length)
        node = tree.parents[fork]
        tree.radii[node] = max(tree.radii[node], climbed)


@kernel
def _pick(
    kernels: Kernels, picks: Picks, tree: GrowingTree, members: CellMembers, stack: Stack, stop: int
) -> None:
    while picks.wanted(stop):
        pick, row = picks.size(), tree.farthest[ROOT]
        if picks.propose(row, tree.maxima[ROOT], members.labels[row]):
            tree.split(members.labels[picks.rows[pick]], pick)
            members.open_cell(pick)
            _insert(kernels, picks, tree, members, stack)
            farthest, largest = 0, NOTHING
            for place in range(members.starts[pick], members.stops[pick]):
                if _outranks(members.distances[place], members.rows[place], largest, farthest):
                    farthest, largest = members.rows[place], members.distances[place]
            tree.report(pick, farthest, largest)
