"""Prim's tree: each pair is measured once. It needs no axiom."""

import math

import numpy as np

from nearspace._jit import Array, kernel, run_chunks
from nearspace.metrics.base import Ruler
from nearspace.nets.spanning.edges import Edges, edge_name
from nearspace.nets.triangle import for_kernels, steps_in_a_moment
from nearspace.search.collectors import precedes
from nearspace.search.seeker import NOBODY
from nearspace.space import Space


def prim(space: Space) -> Edges:
    size, ruler, fault = len(space), space.ruler(), np.full(2, NOBODY)
    edges = Edges(np.arange(size), np.zeros(size, np.int64), np.full(size, math.inf))

    def work(start: int, stop: int) -> None:
        with for_kernels(space, ruler) as usable:
            _grow(usable, edges, start, stop, space.metric.axioms.symmetry, fault)
        if fault[0] != NOBODY:
            raise space.fault(*fault)

    brief = steps_in_a_moment(space, size + 1)
    run_chunks(work, max(size - 1, 0), 1, smallest=brief, label="Linking")
    return Edges(*(part[1:] for part in edges))


@kernel
def _grow(ruler: Ruler, edges: Edges, start: int, stop: int, symmetric: bool, fault: Array) -> None:
    """`edges` lists the points of the tree, then each other point's shortest edge to it."""
    ends, others, distances = edges
    for last in range(start, stop):
        newest = ends[last]
        probe, best, shortest, first = ruler.focus(newest), last + 1, math.inf, 2**62
        for place in range(last + 1, len(ends)):
            row = ends[place]
            if not symmetric:  # an edge is as long as the distance from its lower row
                probe, row = ruler.focus(min(newest, row)), max(newest, row)
            distance = ruler.distance(probe, row, distances[place])
            if not distance > distances[place]:
                if distance != distance:
                    fault[0], fault[1] = newest + ends[place] - row, row
                elif precedes(distance, newest, distances[place], others[place]):
                    distances[place], others[place] = distance, newest
            if distances[place] <= shortest:
                name = edge_name(ends[place], others[place])
                if precedes(distances[place], name, shortest, first):
                    best, shortest, first = place, distances[place], name
        ends[best], ends[last + 1] = ends[last + 1], ends[best]
        others[best], others[last + 1] = others[last + 1], others[best]
        distances[best], distances[last + 1] = distances[last + 1], distances[best]
