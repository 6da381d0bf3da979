"""The exact minimum spanning tree, in linear memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.errors import naming
from nearspace.metrics import MetricLike
from nearspace.nets.spanning.boruvka import boruvka
from nearspace.nets.spanning.edges import Edges, in_order
from nearspace.nets.spanning.prim import prim
from nearspace.points.copies import first_copies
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
        return prim(space)
    if (kind := METHODS[plan(work, method).method]) is Scan:
        return prim(space)
    segment = build_segment(kind, work, plain_id_map(np.arange(size)))
    with naming(space.row_numbers, space.row_numbers):
        return boruvka(segment, threads)


def _with_copies(edges: Edges, first: Array) -> Edges:
    """The tree of all rows, from that of their `first` copies."""
    hubs, flat = np.arange(len(first)), edges.distances == 0
    copies = np.flatnonzero(first != hubs)
    np.minimum.at(hubs, edges.ends[flat], edges.others[flat])  # ties go to the lowest row at 0
    np.minimum.at(hubs, edges.others[flat], edges.ends[flat])
    spokes = Edges(hubs[first[copies]], copies, np.zeros(len(copies)))
    return Edges(*map(np.concatenate, zip(edges, spokes, strict=True)))
