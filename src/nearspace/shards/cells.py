"""The Voronoi cells of a net, grouped into shards, and the shards that a query can reach."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.index import Index
from nearspace.metrics.base import DistanceKernel
from nearspace.nets import greedy
from nearspace.nets.triangle import in_lengths, objection, widened
from nearspace.search.batch import Queries
from nearspace.search.context import in_base_metric
from nearspace.search.ids import spaced
from nearspace.space import Space

CELLS_A_SHARD = 16
_ENTRIES = 1 << 17  # pairs of a query and a shard held at a time
_TRIALS = 512
_NARROW = 16  # coordinates
_MOST_UNEVEN = 3  # the largest shard against the mean


@dataclass(frozen=True, eq=False)
class VoronoiCells:
    """A site is in the cell of its nearest center. Lengths are in the metric to prune with."""

    centers: Space
    finder: Index  # of the centers
    shards: Array  # of each cell
    radii: Array  # no site of a cell is farther from its center

    def locate(self, space: Space) -> tuple[Array, Array]:
        """The cell of each point, and its length from the center."""
        lengths, cells = self.finder.knn(space, k=1)
        return cells[:, 0], lengths[:, 0]

    def radii_of(self, cells: Array, lengths: Array) -> Array:
        radii = np.zeros(len(self.shards))
        np.maximum.at(radii, cells, lengths)
        return radii

    def reached(self, queries: Queries, cells: Array) -> tuple[Array, Array]:
        """Pairs of a query's position and a shard, not its cell's, that may hold a match for it."""
        used = np.bincount(cells, minlength=len(self.shards)) > 0
        homes, rows_of_homes = np.flatnonzero(used), (used.cumsum() - 1)[cells]
        gaps = self.centers.matrix(self.centers.points.take(homes), threads=1)
        gaps[self.shards[homes, None] == self.shards] = np.nan  # sorted last, and never near
        around = _Around(homes, np.argsort(gaps), np.sort(gaps), self.shards, self.radii)
        own = in_lengths(queries.space) is queries.space
        radii = np.array(queries.radii) if own else in_base_metric(queries.space, queries.radii)
        count, pairs = int(self.shards.max()) + 1, [np.zeros(0, np.int64)]
        for start in range(0, len(radii), step := _ENTRIES // count + 1):
            rows = slice(start, min(start + step, len(radii)))
            kernel = self.centers.kernel(queries.space.points.part(rows.start, rows.stop))
            reached = np.zeros((rows.stop - rows.start, count), bool)
            _reach(kernel, around, rows_of_homes[rows], radii[rows], reached)
            pairs.append(rows.start * count + np.flatnonzero(reached))
        return np.divmod(np.concatenate(pairs), count)


class _Around(NamedTuple):
    """For some cells, a row of the cells of other shards, nearest first."""

    homes: Array
    cells: Array
    gaps: Array  # between the centers
    shards: Array  # of every cell
    radii: Array


@kernel
def _reach(
    kernel: DistanceKernel, around: _Around, rows: Array, radii: Array, reached: Array
) -> None:
    """A match within s is in a cell whose ball comes within s. It is also nearer to that cell's
    center than to the query's, so that center is at most 2s farther from the query."""
    for query, row in enumerate(rows):
        prepared = kernel.prepare(query)
        length = kernel.distance(prepared, around.homes[row], math.inf)
        farthest = widened(length + 2 * radii[query])
        for rank in range(len(around.shards)):
            if not around.gaps[row, rank] <= widened(length + farthest):
                break
            cell = around.cells[row, rank]
            if not reached[query, around.shards[cell]]:
                limit = min(farthest, widened(around.radii[cell] + radii[query]))
                reached[query, around.shards[cell]] = (
                    not kernel.distance(prepared, cell, limit) > limit
                )


def cells_for(sample: Space, shards: int, insist: bool) -> tuple[VoronoiCells | None, str]:
    """Cells learned from a sample of the data, unless they would not prune; and the reason."""
    if why := objection(sample):
        if insist:
            raise ValueError(f"cannot partition by cells: {why}")
        return None, why
    lengths, count = in_lengths(sample), min(CELLS_A_SHARD * shards, len(sample))
    # Half of the centers follow the mass, to even out the shards; the rest reach the outskirts.
    picks = greedy(lengths, count, start=spaced(len(sample), (count + 1) // 2)).indices
    centers, unset = lengths.take(picks), np.zeros(count, np.int64)
    cells = VoronoiCells(centers, Index(centers, threads=1), unset, unset)
    homes, offsets = cells.locate(sample)
    grouped = _grouped(centers, np.bincount(homes, minlength=count), shards)
    cells = replace(cells, shards=grouped, radii=cells.radii_of(homes, offsets))
    visited = _visited(cells, sample, homes)
    found = f"in a trial on a sample, a query reached {visited:.2g} of {shards} shards"
    if not insist and np.bincount(grouped[homes]).max() > _MOST_UNEVEN * len(sample) / shards:
        return None, "cells would be too uneven"
    # Narrow rows cost little to send on, and a shard's boxes prune what the cells could not.
    narrow = sample.embedding and sample.metric.coordinates(centers.points).shape[1] <= _NARROW
    return (cells if insist or narrow or visited <= (shards + 1) / 2 else None), found


def _visited(cells: VoronoiCells, sample: Space, homes: Array) -> float:
    rows = spaced(len(sample), _TRIALS)
    queries = sample.take(rows)
    radii = Index(sample).knn(queries, k=min(3, len(sample))).distances[:, -1]
    return 1 + len(cells.reached(Queries.of(queries, radii), homes[rows])[0]) / len(rows)


def _grouped(centers: Space, masses: Array, shards: int) -> Array:
    """A shard for each cell: halve the mass between two far centers, and so on in each half."""
    if shards == 1 or len(centers) < 2:
        return np.zeros(len(centers), np.int64)

    def lengths_from(center: int) -> Array:
        return centers.between(np.full(len(centers), center), np.arange(len(centers)))

    first = lengths_from(int(lengths_from(0).argmax()))
    second, scale = lengths_from(int(first.argmax())), first.max() or 1.0
    order, fewer = np.argsort((first / scale) ** 2 - (second / scale) ** 2), shards // 2
    cut = np.abs(masses[order].cumsum()[:-1] - masses.sum() * fewer / shards).argmin() + 1
    low, high, grouped = order[:cut], order[cut:], np.empty(len(centers), np.int64)
    grouped[low] = _grouped(centers.take(low), masses[low], fewer)
    grouped[high] = fewer + _grouped(centers.take(high), masses[high], shards - fewer)
    return grouped


def rows_by_shard(homes: Array, shards: int) -> list[Array]:
    """The ascending positions at which `homes` names each shard."""
    order = np.argsort(homes.astype(np.min_scalar_type(shards)), kind="stable")  # a radix sort
    return np.split(order, np.bincount(homes, minlength=shards).cumsum()[:-1])
