"""The greedy tree: a cell's farthest point becomes a child, and takes the points nearer to itself.

A child takes points only from its parent's cell. Taking them from the cells around as well would
follow the global greedy order, but builds far more slowly and gives wider branches.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record, run_chunks
from nearspace.metrics.base import Ruler
from nearspace.nets.triangle import for_kernels, widened
from nearspace.search.seeker import NOBODY
from nearspace.space import Space

_PATIENCE = 128  # distances for each point of a cell, after which splitting it is given up


@record
class Family(NamedTuple):
    """Site 0 is the root. The children of site s are the sites `firsts[s]:stops[s]`, eldest first,
    and all its descendants are `firsts[s]:ends[s]`. A site's branch is itself and its descendants.

    A branch lies nearer to its own site than to any ancestor, or to any elder sibling (its own or
    an ancestor's) that has children.
    """

    firsts: Array
    stops: Array
    ends: Array
    radii: Array  # from the site to its farthest descendant
    inner: Array  # bounds on the distance from its parent to its branch
    outer: Array  # this one holds for the younger siblings too


class Waiting(NamedTuple):
    """By site: a row, and until the site is settled, its distance to the center of its cell."""

    rows: Array
    distances: Array
    fault: Array


def grow_family(space: Space) -> tuple[Family, Array]:
    """The tree, and the row that each of its sites comes from. The metric must be prunable."""
    size, ruler = len(space), space.ruler()
    rows = np.arange(size)
    waiting = Waiting(rows, space.between(np.zeros_like(rows), rows, 1), np.full(2, NOBODY))
    family = Family(*np.zeros((3, size), np.int32), *np.zeros((3, size)))
    family.firsts[0], family.ends[0] = 1, size

    def work(start: int, stop: int) -> None:
        with for_kernels(space, ruler) as usable:
            _split_cells(usable, family, waiting, start, stop)
        if waiting.fault[0] != NOBODY:
            raise space.fault(*waiting.fault)

    run_chunks(work, size, 1, label="Indexing")
    return family, rows


@inline
def _take_branch(
    ruler: Ruler, family: Family, waiting: Waiting, child: int, end: int
) -> tuple[int, int]:
    """Move the points up to `end` that are nearer to the child to the back, as its descendants.

    Returns the place of the farthest point that stays, and how many distances were measured.
    """
    rows, distances, fault = waiting
    probe, gap = ruler.focus(rows[child]), distances[child]
    place, first, inner, farthest, reach, measured = child + 1, end, gap, 0, -1.0, 0
    while place < first:
        row, held, distance = rows[place], distances[place], math.inf
        if gap <= widened(2 * held):
            distance, measured = ruler.distance(probe, row, held), measured + 1
        if distance < held:
            first, inner = first - 1, min(inner, held)
            rows[place], distances[place] = rows[first], distances[first]
            rows[first], distances[first] = row, distance
            continue
        if distance != distance:
            fault[0], fault[1] = rows[child], row
        if held > reach:
            farthest, reach = place, held
        place += 1
    family.firsts[child], family.ends[child] = first, end
    family.inner[child], family.outer[child] = inner, gap
    return farthest, measured


@kernel
def _split_cells(ruler: Ruler, family: Family, waiting: Waiting, start: int, stop: int) -> None:
    """Parents come before their children, so each site finds its cell waiting for it."""
    rows, distances, _ = waiting
    for site in range(start, stop):
        child, end = family.firsts[site], family.ends[site]
        farthest, patience = child, _PATIENCE * (int(end) - int(child))
        for place in range(child, end):
            if distances[place] > distances[farthest]:
                farthest = place
        family.radii[site] = distances[farthest] if child < end else 0.0
        while child < end and distances[farthest] > 0 and patience > 0:
            rows[child], rows[farthest] = rows[farthest], rows[child]
            distances[child], distances[farthest] = distances[farthest], distances[child]
            farthest, measured = _take_branch(ruler, family, waiting, child, end)
            child, end, patience = child + 1, family.firsts[child], patience - measured
        for leaf in range(child, end):  # copies of the site, or points that no child draws away
            family.inner[leaf], family.outer[leaf] = distances[leaf], distances[farthest]
        family.stops[site] = end
