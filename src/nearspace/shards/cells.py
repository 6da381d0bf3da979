"""Voronoi cells, grouped into shards, and the shards that a query can reach.

In many columns, a ball around a query touches nearly every cell, but has few of its sites near the
rim. Under a recall target, a query therefore visits only the cells that a smaller ball touches.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.approximate.validation import LARGEST_K, REPORTED_K
from nearspace.index import Index
from nearspace.metrics.base import DistanceKernel
from nearspace.nets import greedy
from nearspace.nets.triangle import in_lengths, objection, widened
from nearspace.points import Dense
from nearspace.search.batch import Queries
from nearspace.search.context import in_base_metric
from nearspace.search.ids import spaced
from nearspace.search.requests import FindNearest, Request
from nearspace.space import Space

CELLS_A_SHARD = 16
_ENTRIES = 1 << 17  # pairs of a query and a shard held at a time
_TRIALS = 512
_NARROW = 16  # coordinates
_MOST_UNEVEN = 3  # the largest shard against the mean
_ROUNDS = 4  # of k-means
_SHARES = np.geomspace(0.03, 1, 38)  # of a radius, in steps of a tenth
_STEEPNESS = 4  # the misses fall about as this power of the share


@dataclass(frozen=True, eq=False)
class VoronoiCells:
    """A site is in the cell of its nearest center. Lengths are in the metric to prune with."""

    centers: Space
    finder: Index  # of the centers
    shards: Array  # of each cell
    radii: Array  # no site of a cell is farther from its center
    share: float = 1.0  # of its radius, that a search to a recall looks into other cells

    def share_for(self, request: Request) -> float:
        """It is 1 for the requests that one machine would answer exactly."""
        if not isinstance(request, FindNearest) or request.epsilon or request.k > LARGEST_K:
            return 1.0
        return min(self.share * math.pow(request.widening, 1 / _STEEPNESS), 1.0)

    def locate(self, space: Space) -> tuple[Array, Array]:
        """The cell of each point, and its length from the center."""
        lengths, cells = self.finder.knn(space, k=1)
        return cells[:, 0], lengths[:, 0]

    def radii_of(self, cells: Array, lengths: Array) -> Array:
        radii = np.zeros(len(self.shards))
        np.maximum.at(radii, cells, lengths)
        return radii

    def reached(self, queries: Queries, cells: Array, share: float) -> tuple[Array, Array]:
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
            _reach(kernel, around, rows_of_homes[rows], radii[rows], share, reached)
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
    kernel: DistanceKernel, around: _Around, rows: Array, radii: Array, share: float, reached: Array
) -> None:
    """A match within s is in a cell whose ball comes within s. It is also nearer to that cell's
    center than to the query's, so that center is at most 2s farther from the query."""
    for query, row in enumerate(rows):
        prepared = kernel.prepare(query)
        length = kernel.distance(prepared, around.homes[row], math.inf)
        farthest = widened(length + 2 * share * radii[query])
        for rank in range(len(around.shards)):
            if not around.gaps[row, rank] <= widened(length + farthest):
                break
            cell = around.cells[row, rank]
            if not reached[query, around.shards[cell]]:
                limit = min(farthest, widened(around.radii[cell] + radii[query]))
                reached[query, around.shards[cell]] = (
                    not kernel.distance(prepared, cell, limit) > limit
                )


def cells_for(
    sample: Space, shards: int, insist: bool, recall: float
) -> tuple[VoronoiCells | None, str]:
    """Cells learned from a sample of the data, unless they would not prune; and the reason.

    The shards that a query visits must hold the share `recall` of its neighbors.
    """
    if why := objection(sample):
        if insist:
            raise ValueError(f"cannot partition by cells: {why}")
        return None, why
    lengths, count = in_lengths(sample), min(CELLS_A_SHARD * shards, len(sample))
    # Half of the centers follow the mass, to even out the shards; the rest reach the outskirts.
    picks = greedy(lengths, count, start=spaced(len(sample), (count + 1) // 2)).indices
    centers, unset = lengths.take(picks), np.zeros(count, np.int64)
    trials = sample.sample_rows(min(_TRIALS, len(sample) // 4 + 1))
    # Narrow rows cost little to send on, and a shard's boxes prune what the cells could not.
    narrow = sample.embedding and sample.metric.coordinates(centers.points).shape[1] <= _NARROW
    if narrow or not (sample.embedding and isinstance(sample.points, Dense)):
        recall = 1.0
    if recall < 1:
        centers = _k_means(centers, lengths.take(np.delete(np.arange(len(sample)), trials)))
    cells = VoronoiCells(centers, Index(centers, threads=1), unset, unset)
    homes, offsets = cells.locate(sample)
    grouped = _grouped(centers, np.bincount(homes, minlength=count), shards)
    cells = replace(cells, shards=grouped, radii=cells.radii_of(homes, offsets))
    share, visited = _least_share(cells, sample, homes, trials, recall)
    cells = replace(cells, share=share)
    found = f"in a trial on a sample, a query reached {visited:.2g} of {shards} shards"
    if not insist and np.bincount(grouped[homes]).max() > _MOST_UNEVEN * len(sample) / shards:
        return None, "cells would be too uneven"
    return (cells if insist or narrow or visited <= (shards + 1) / 2 else None), found


def _k_means(centers: Space, training: Space) -> Space:
    """Means part the neighbors of wide rows less often than sites do, and in more even cells."""
    assert isinstance(centers.points, Dense)
    assert isinstance(training.points, Dense)
    means, values = centers.points.floats.copy(), training.points.floats
    for _ in range(_ROUNDS):
        homes = Index(centers).knn(training, k=1).indices[:, 0]
        for cell, rows in enumerate(rows_by_shard(homes, len(means))):
            if len(rows):
                means[cell] = values[rows].mean(axis=0, dtype=float)
        centers = Space(centers.read(means), centers.metric)
    return centers


def _least_share(
    cells: VoronoiCells, sample: Space, homes: Array, trials: Array, recall: float
) -> tuple[float, float]:
    """The share at which these sites reach the recall, and how many shards each then visits.

    In all of the data, neighbors are nearer than in a sample, and so fewer are in other shards.
    """
    queries, shards = sample.take(trials), cells.shards[homes]
    near = Index(sample).knn(queries, k=min(3 if recall == 1 else REPORTED_K + 1, len(sample)))
    asked = Queries.of(queries, near.distances[:, -1])
    for share in _SHARES[-1 if recall == 1 else 0 :].tolist():
        visited = np.arange(cells.shards.max() + 1) == shards[trials, None]
        visited[cells.reached(asked, homes[trials], share)] = True
        if np.take_along_axis(visited, shards[near.indices[:, 1:]], 1).mean() >= recall:
            break
    return share, float(visited.sum(axis=1).mean())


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
