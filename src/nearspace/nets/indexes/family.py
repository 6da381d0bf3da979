"""The greedy tree: a cell's farthest point becomes a child, and takes the points nearer to itself.

A child takes points only from its parent's cell. Taking them from the cells around as well would
follow the global greedy order, but builds far more slowly and gives wider branches.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, record, report_progress
from nearspace.metrics.base import Ruler
from nearspace.nets.triangle import for_kernels, widened
from nearspace.search.seeker import NOBODY
from nearspace.space import Space
from nearspace.stored import stored

_PATIENCE = 128  # distances for each point of a cell, after which splitting it is given up
_STEP_NANOSECONDS = 1e7

Cursor = tuple[int, int, int, int, int]  # a site, and what `_open_cell` returns, as it is by now


@stored("nets.indexes.family.Family")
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
    family.radii[0] = waiting.distances[1:].max(initial=0)
    farthest = 1 + int(waiting.distances[1:].argmax()) if size > 1 else 1
    at: Cursor = 0, 1, size, farthest, _PATIENCE * (size - 1)
    work = int(_STEP_NANOSECONDS / space.metric.cost(space.points)) + 1
    while at[0] < size:  # the first cell alone may take a minute, so a step can end within one
        with for_kernels(space, ruler) as usable:
            at = _split_cells(usable, family, waiting, at, work)
        if waiting.fault[0] != NOBODY:
            raise space.fault(*waiting.fault)
        report_progress("Indexing", at[0], size)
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


@inline
def _open_cell(family: Family, distances: Array, site: int) -> tuple[int, int, int, int]:
    """Its first child's place, its end, its farthest point, and the patience that it is due."""
    first, end = int(family.firsts[site]), int(family.ends[site])
    farthest = first
    for place in range(first, end):
        if distances[place] > distances[farthest]:
            farthest = place
    family.radii[site] = distances[farthest] if first < end else 0.0
    return first, end, farthest, _PATIENCE * (end - first)


@kernel
def _split_cells(ruler: Ruler, family: Family, waiting: Waiting, at: Cursor, work: int) -> Cursor:
    """Go on for about `work` distances. Parents come first, so each site finds its cell waiting."""
    (rows, distances, _), (site, child, end, farthest, patience) = waiting, at
    while work > 0 and site < len(rows):
        if child < end and distances[farthest] > 0 and patience > 0:
            rows[child], rows[farthest] = rows[farthest], rows[child]
            distances[child], distances[farthest] = distances[farthest], distances[child]
            farthest, measured = _take_branch(ruler, family, waiting, child, end)
            child, end = child + 1, int(family.firsts[child])
            patience, work = patience - measured, work - measured
            continue
        for leaf in range(child, end):  # copies of the site, or points that no child draws away
            family.inner[leaf], family.outer[leaf] = distances[leaf], distances[farthest]
        family.stops[site], site = end, site + 1
        if site < len(rows):
            child, end, farthest, patience = _open_cell(family, distances, site)
    return site, child, end, farthest, patience
