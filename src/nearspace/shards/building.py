"""From numbered runs of rows to resident shards.

The runs are copied whole, regrouped by cells, or left where
they are.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from nearspace._jit import Array
from nearspace.index.pieces import bytes_of, concatenated, read_piece, rows_of
from nearspace.points.ragged import offsets_of
from nearspace.search.planner import Plan
from nearspace.search.segment import Members
from nearspace.shards.cells import VoronoiCells, cells_for, rows_by_shard
from nearspace.shards.cluster import Cluster, Copies, fits_each
from nearspace.shards.scheduler import Scheduler, Task, Worker
from nearspace.shards.shard import Shard
from nearspace.space import Space


class Pieces:
    """The partitions that hold rows, computed once. Piece i has the ids from `edges[i]`."""

    def __init__(self, run: Scheduler, tasks: Sequence[Task]) -> None:
        self.scheduler, tasks = run, run.started(tasks)
        sizes, self.bytes = np.transpose(run.finished(map(run.task(_measured), tasks)))
        self.tasks = list(itertools.compress(tasks, sizes))
        self.edges = offsets_of(sizes[sizes > 0])
        self.size = int(self.edges[-1])
        if not self.size:
            raise ValueError("the data has no rows")

    def each(self, delayed: Callable[[int, Task], Task]) -> list[Task]:
        """A task for each piece, which is given its first id and the piece."""
        return list(map(delayed, self.edges.tolist(), self.tasks))

    def rows(self, ids: Array) -> Any:
        """The rows of these ascending ids, gathered here."""
        shares = np.split(ids, ids.searchsorted(self.edges[1:-1]))
        run, rows = self.scheduler, zip(self.tasks, shares, self.edges, strict=False)
        taken = (run.task(rows_of, rows=own - start)(piece) for piece, own, start in rows)
        return concatenated(run.finished(taken))


def partitions_of(run: Scheduler, data: Space, shards: int | None) -> list[Task]:
    hosts = run.workers()
    if shards is None and not fits_each(hosts, bytes_of(data.points)):
        shards = sum(host.threads for host in hosts)
    return [run.held(data.take(rows)) for rows in np.array_split(np.arange(len(data)), shards or 1)]


def _measured(piece: Any) -> tuple[int, int]:
    return piece.shape[0] if hasattr(piece, "shape") else len(piece), bytes_of(piece)


Partition = Literal["auto", "cells", "given"]


@dataclass(frozen=True)
class Builder:
    pieces: Pieces
    sample: Space  # under the fitted metric
    options: dict[str, Any]  # of each shard's index

    @property
    def _prototype(self) -> Space:
        return Space(self.sample.points.take(np.arange(0)).trimmed(), self.sample.metric)

    def build(self, partition: Partition, shards: int | None) -> tuple[Cluster, Plan]:
        run = self.pieces.scheduler
        count, hosts = len(self.pieces.tasks), run.workers()
        read = self.pieces.each(partial(run.task(_read), run.held(self._prototype)))
        size = bytes_of(self.sample.points) * self.pieces.size // len(self.sample)
        fits = partition == "auto" and shards is None and fits_each(hosts, size)
        cells, why = None, "there is one shard" if count == 1 else "it was asked for"
        if hosts and (fits or count == 1):
            [whole] = run.started([self._shard(0, read)])
            why = why if count == 1 else "each worker has room for all the data"
            copies = Copies.of(run, self._prototype, whole, self.pieces.size)
            return copies, Plan("copies", why)
        if partition != "given" and count > 1:
            cells, trial = cells_for(self.sample, count, insist=partition == "cells")
            why = trial if partition == "auto" else why
        if cells is not None:
            return self._regrouped(read, cells, hosts), Plan("cells", why)
        own = run.started(self._shard(number, [items]) for number, items in enumerate(read))
        return self._cluster(own, None), Plan("given", why)

    def _shard(self, number: int, parts: Sequence[Task]) -> Task:
        return self.pieces.scheduler.task(Shard.of, number, self.options)(list(parts))

    def _regrouped(
        self, read: Sequence[Task], cells: VoronoiCells, hosts: Sequence[Worker]
    ) -> Cluster:
        run = self.pieces.scheduler
        count, shared, shards = len(read), run.held(cells), []
        split = run.task(_split, count, outputs=count + 1)
        *parts, extents = zip(*(split(items, shared) for items in read), strict=True)
        for number, own in enumerate(parts):
            with run.preferring(hosts[number % len(hosts)]) if hosts else nullcontext():
                shards.append(self._shard(number, own))
        running = run.started([*shards, *extents])
        radii = np.max(run.finished(running[count:]), axis=0)
        return self._cluster(running[:count], replace(cells, radii=radii))

    def _cluster(self, shards: Sequence[Task], cells: VoronoiCells | None) -> Cluster:
        run = self.pieces.scheduler
        edges = offsets_of(np.array(run.finished(map(run.task(_size), shards))))
        return Cluster(
            run, self._prototype, shards, edges, cells, run.started([run.held(cells)])[0]
        )


def _read(prototype: Space, start: int, piece: Any) -> Members:
    space = read_piece(prototype, piece, start)
    return Members(space, np.arange(start, start + len(space)))


def _split(shards: int, items: Members, cells: VoronoiCells) -> list[Any]:
    """The items for each shard, and then how far they reach in each cell."""
    homes, lengths = cells.locate(items.space)
    rows = rows_by_shard(cells.shards[homes], shards)
    return [*map(items.take, rows), cells.radii_of(homes, lengths)]


def _size(shard: Shard) -> int:
    return len(shard.index)
