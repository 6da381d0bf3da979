"""The greedy tree as it grows: each pick splits the leaf of its predecessor in two."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace.nets.farthest.picks import NOTHING, outranks

ROOT = 1


@record
class Splits(NamedTuple):
    """Pick j makes node 2j, which keeps its predecessor as center, and node 2j + 1, around itself.

    The nodes are also a tournament: each knows the farthest waiting point in the cells below it.
    """

    centers: Array  # by node: a pick
    splitters: Array  # the pick that split it, or 0 for a leaf
    radii: Array  # from its center to the farthest pick below it
    farthest: Array  # a row
    reaches: Array  # that row's distance to its own center, or NOTHING
    leaves: Array  # by pick: the node that holds its cell
    parents: Array  # the node that it split
    inner: Array  # the least and greatest distance from its predecessor to the picks at or below it
    outer: Array

    def split(self, predecessor: int, pick: int) -> None:
        leaf, kept = self.leaves[predecessor], 2 * pick
        self.splitters[leaf], self.parents[pick] = pick, leaf
        self.centers[kept], self.centers[kept + 1] = predecessor, pick
        self.leaves[predecessor], self.leaves[pick] = kept, kept + 1
        self.farthest[kept], self.reaches[kept] = self.farthest[leaf], self.reaches[leaf]

    def report(self, pick: int, row: int, reach: float) -> None:
        """Set the farthest point of a cell, and replay the tournament as far up as it changes."""
        node = self.leaves[pick]
        while row != self.farthest[node] or reach != self.reaches[node]:
            self.farthest[node], self.reaches[node] = row, reach
            if node == ROOT:
                return
            rival, rival_reach = self.farthest[node ^ 1], self.reaches[node ^ 1]
            if outranks(rival_reach, rival, reach, row):
                row, reach = rival, rival_reach
            node = self.parents[node >> 1]


def new_splits(picks: int) -> Splits:
    centers, splitters, farthest = np.zeros((3, 2 * picks), np.int32)
    radii, reaches = np.zeros(2 * picks), np.full(2 * picks, NOTHING)
    leaves, parents = np.full((2, picks), ROOT, np.int32)
    inner, outer = np.full(picks, math.inf), np.zeros(picks)
    return Splits(centers, splitters, radii, farthest, reaches, leaves, parents, inner, outer)
