"""A Dask collection as numbered runs of rows."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.dask.copies import fits_each
from nearspace.dask.tasks import Task, finished, held, started, task, workers
from nearspace.index.pieces import bytes_of, concatenated, rows_of
from nearspace.points.ragged import offsets_of
from nearspace.space import Space


class Pieces:
    """The partitions that hold rows, computed once. Piece i has the ids from `edges[i]`."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        tasks = started(tasks)
        sizes, self.bytes = np.transpose(finished(map(task(_measured), tasks)))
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
        rows = zip(self.tasks, shares, self.edges, strict=False)
        return concatenated(finished(task(_rows, own - start)(piece) for piece, own, start in rows))


def partitions_of(data: Any, shards: int | None) -> list[Task]:
    if isinstance(data, Space):
        hosts = workers()
        if shards is None and not fits_each(hosts, bytes_of(data.points)):
            shards = sum(host.threads for host in hosts)
        return [held(data.take(rows)) for rows in np.array_split(np.arange(len(data)), shards or 1)]
    if not hasattr(data, "rechunk"):
        return list((data if shards is None else data.repartition(npartitions=shards)).to_delayed())
    chunks = dict.fromkeys(range(1, data.ndim), -1)
    if np.isnan(data.shape[0 if shards else 1 :]).any():  # as after a selection of rows
        data = data.persist().compute_chunk_sizes()
    if shards:
        chunks[0] = math.ceil(len(data) / shards) or 1
    return list(data.rechunk(chunks).to_delayed().flat)


def _measured(piece: Any) -> tuple[int, int]:
    return piece.shape[0] if hasattr(piece, "shape") else len(piece), bytes_of(piece)


def _rows(rows: Array, piece: Any) -> Any:
    return rows_of(piece, rows)
