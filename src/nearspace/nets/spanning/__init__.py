"""The exact minimum spanning tree in linear memory, by Boruvka's algorithm or by Prim's."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nearspace._jit import Array, kernel, run_chunks
from nearspace.metrics import MetricLike
from nearspace.metrics.base import DistanceKernel
from nearspace.nets.spanning.boruvka import boruvka
from nearspace.nets.spanning.forest import Edges, edge_name, in_order
from nearspace.nets.triangle import for_kernels, steps_per_millisecond
from nearspace.points.copies import first_copies
from nearspace.search.collectors import precedes
from nearspace.search.context import NOBODY
from nearspace.search.ids import plain_id_map
from nearspace.search.method import Workload
from nearspace.search.planner import METHODS, plan, scan_suffices
from nearspace.search.results import Pairs
from nearspace.search.scan import Scan
from nearspace.search.segment import build_segment
from nearspace.space import Space
from nearspace.tables import Scale

_TOO_FEW_TO_MERGE, _TOO_FEW_TO_SEARCH = 64, 256


def spanning_tree(
    data: Any,
    metric: MetricLike = None,
    *,
    scale: Scale | None = None,
    threads: int | None = None,
    method: str = "auto",
) -> Pairs:
    """The n - 1 edges of the exact minimum spanning tree, shortest first, with `left < right`.

    Equal lengths are ordered by (left, right), which makes the tree unique. Memory is linear. Time
    is near-linear in low intrinsic dimension, and at worst about one distance for each pair.
    `method` finds the near pairs, as it would for an `Index`.

    >>> spanning_tree([0, 10, 1, 4])
    Pairs(left=[0 2 1], right=[2 3 3], distances=[1. 3. 6.])
    """
    space = Space.of(data, metric, scale)
    threads, rows = space.usable(threads), np.arange(len(space))
    merging = space.metric.base.axioms.prunable and len(space) > _TOO_FEW_TO_MERGE
    first = first_copies(space.points) if merging else rows
    if len(different := np.flatnonzero(first == rows)) == len(space):
        return Pairs(*in_order(_edges(space, threads, method)), len(space))
    ends, others, distances = _edges(space.subset(different), threads, method)
    edges = _with_copies(Edges(different[ends], different[others], distances), first)
    return Pairs(*in_order(edges), len(space))


def _edges(space: Space, threads: int, method: str) -> Edges:
    work, size = Workload(space, threads), len(space)
    few = size <= _TOO_FEW_TO_SEARCH or scan_suffices(replace(work, queries=size))
    if size < 2 or not space.metric.axioms.symmetry or (few and method == "auto"):
        return _prim(space)
    if (kind := METHODS[plan(work, method).method]) is Scan:
        return _prim(space)
    segment = build_segment(kind, work, plain_id_map(np.arange(size)))
    return boruvka(space, segment, threads)


def _with_copies(edges: Edges, first: Array) -> Edges:
    """The tree of all rows, from that of their `first` copies."""
    hubs, flat = np.arange(len(first)), edges.distances == 0
    copies = np.flatnonzero(first != hubs)
    np.minimum.at(hubs, edges.ends[flat], edges.others[flat])  # ties go to the lowest row at 0
    np.minimum.at(hubs, edges.others[flat], edges.ends[flat])
    spokes = Edges(hubs[first[copies]], copies, np.zeros(len(copies)))
    return Edges(*map(np.concatenate, zip(edges, spokes, strict=True)))


def _prim(space: Space) -> Edges:
    size, kernel, fault = len(space), space.kernel(), np.full(2, NOBODY)
    edges = Edges(np.arange(size), np.zeros(size, np.int64), np.full(size, math.inf))

    def work(start: int, stop: int) -> None:
        with for_kernels(space, kernel) as usable:
            _grow(usable, edges, start, stop, space.metric.axioms.symmetry, fault)
        if fault[0] != NOBODY:
            raise space.fault(*fault)

    brief = steps_per_millisecond(space, size + 1)
    run_chunks(work, max(size - 1, 0), 1, smallest=brief, label="Linking")
    return Edges(*(part[1:] for part in edges))


@kernel
def _grow(
    kernel: DistanceKernel, edges: Edges, start: int, stop: int, symmetric: bool, fault: Array
) -> None:
    """`edges` lists the points of the tree, then each other point's shortest edge to it."""
    ends, others, distances = edges
    for last in range(start, stop):
        newest = ends[last]
        prepared, best, shortest, first = kernel.prepare(newest), last + 1, math.inf, 2**62
        for place in range(last + 1, len(ends)):
            row = ends[place]
            if not symmetric:  # an edge is as long as the distance from its lower row
                prepared, row = kernel.prepare(min(newest, row)), max(newest, row)
            distance = kernel.distance(prepared, row, distances[place])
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
