"""The record of a farthest-first traversal, which every way of computing it fills in."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace.search.context import NOBODY

NOTHING = -1.0  # stands for the distance of a point that is not waiting


@record
class Picks(NamedTuple):
    """The picks so far, and in the place after them the first candidate that was turned down."""

    rows: Array
    radii: Array
    predecessors: Array  # positions in `rows`
    given: int  # how many of the first rows the caller chose
    floor: float  # the covering radius that is good enough
    state: Array  # the number of picks, and whether they are complete
    fault: Array  # two rows whose distance is NaN, or NOBODY

    def size(self) -> int:
        return int(self.state[0])

    def complete(self) -> bool:
        return bool(self.state[1])

    def wanted(self, stop: int) -> bool:
        """Whether to propose another, when pausing at `stop` picks."""
        return bool(self.state[0] < stop and not self.state[1])

    def propose(self, row: int, radius: float, predecessor: int) -> bool:
        """Note the farthest waiting point, and say whether there is a new pick: it, or a start."""
        place = self.state[0]
        if place >= self.given:
            self.rows[place], self.radii[place] = row, max(radius, 0.0)
            self.predecessors[place] = predecessor
            if place == len(self.rows) - 1 or radius <= self.floor:
                self.state[1] = 1
                return False
        self.state[0] = place + 1
        return True

    def checked(self, distance: float, row: int, other: int) -> float:
        if distance != distance:
            self.fault[0], self.fault[1] = row, other
            self.state[1] = 1
        return distance


def new_picks(starts: Array, most: int, floor: float) -> Picks:
    rows = np.zeros(most + 1, np.int64)
    rows[: len(starts)] = starts
    radii, predecessors = np.full(most + 1, math.inf), np.full(most + 1, NOBODY)
    state, fault = np.zeros(2, np.int64), np.full(2, NOBODY)
    return Picks(rows, radii, predecessors, len(starts), floor, state, fault)


class Assignment(NamedTuple):
    """For each point, the position of its nearest pick and the distance to it."""

    labels: Array
    distances: Array
    rows: Array | slice = slice(None)  # the points' order, by default that of the data


def add_copies(picks: Picks, labels: Array, size: int) -> None:
    """Fill the order up to `size`, once all that is left are copies of picks, tied at 0."""
    first, waiting = picks.size(), np.ones(len(labels), bool)
    waiting[picks.rows[:first]] = False
    copies = np.flatnonzero(waiting)[: size - first]
    picks.rows[first:size], picks.predecessors[first:size] = copies, labels[copies]
    picks.radii[first:], picks.state[0] = 0.0, size
