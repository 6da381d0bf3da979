"""From a Dask collection to resident shards: learn the metric once, then place each row."""

import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nearspace._jit import Array
from nearspace.dask.cells import CELLS_A_SHARD, Cells, cells_for, rows_by_shard
from nearspace.dask.cluster import Cluster
from nearspace.dask.copies import Copies, fits_each
from nearspace.dask.shard import Shard
from nearspace.dask.tasks import Task, finished, held, preferring, started, task, workers
from nearspace.index.changes import Part as Items
from nearspace.index.pieces import (
    bytes_of,
    concatenated,
    fitted_to,
    read_piece,
    rows_among,
    rows_of,
    sampled_rows,
)
from nearspace.index.planner import Plan
from nearspace.metrics import Metric, MetricLike
from nearspace.metrics.choice import as_metric
from nearspace.points.ragged import offsets_of
from nearspace.space import Space
from nearspace.tables import Scale
from nearspace.tables.frames import has_names

Partition = Literal["auto", "cells", "given"]

LEARNING_BYTES = 256 * 10**6  # a metric learns from all the rows, or from a sample of this size
_FEWEST_SAMPLED, _SAMPLED_A_CELL = 8192, 32


class Pieces:
    """The partitions that hold rows, computed once. Piece i has the ids from `edges[i]`."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        tasks = started(tasks)
        sizes, self.bytes = np.transpose(finished(map(task(_measured), tasks)))
        self.tasks, self.edges = (
            list(itertools.compress(tasks, sizes)),
            offsets_of(sizes[sizes > 0]),
        )
        self.size = int(self.edges[-1])
        if not self.size:
            raise ValueError("the data has no rows")

    def sample(self, size: int) -> tuple[Any, Array]:
        """Rows from all over the data, and their ids."""
        ids = sampled_rows(self.size, size)
        shares = np.split(ids, ids.searchsorted(self.edges[1:-1]))
        rows = zip(self.tasks, shares, self.edges, strict=False)
        parts = finished(task(_rows, share - start)(piece) for piece, share, start in rows)
        return concatenated(parts), ids


def partitions_of(data: Any, shards: int | None) -> list[Task]:
    if isinstance(data, Space):
        shares = np.array_split(np.arange(len(data)), shards or 1)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the data has no other source
            return started(held(data.take(rows)) for rows in shares)
    if hasattr(data, "rechunk"):
        if shards is not None and math.isnan(data.shape[0]):
            data = data.copy().compute_chunk_sizes()
        rows = {} if shards is None else {0: math.ceil(len(data) / shards) or 1}
        return list(data.rechunk(dict.fromkeys(range(1, data.ndim), -1) | rows).to_delayed().flat)
    return list((data if shards is None else data.repartition(npartitions=shards)).to_delayed())


def build(
    pieces: Pieces,
    metric: MetricLike,
    scale: Scale | None,
    partition: Partition,
    may_copy: bool,
    method: str,
    threads: int | None,
) -> tuple[Cluster, Plan]:
    count, hosts = len(pieces.tasks), workers()
    sample = _fitted_sample(pieces, metric, scale)
    blank = Space(sample.points.take(np.arange(0)).trimmed(), sample.metric)
    shared = held(blank)
    read = [task(_read, s)(shared, p) for s, p in zip(pieces.edges, pieces.tasks, strict=False)]
    fits = may_copy and fits_each(hosts, bytes_of(sample.points) * pieces.size // len(sample))
    if hosts and (fits or count == 1):
        [whole] = started([task(Shard.of, 0, method, threads)(read)])
        why = "there is one shard" if count == 1 else "each worker has room for all the data"
        return Copies.of(blank, whole, pieces.size, hosts), Plan("copies", why)
    cells, why = None, "there is one shard" if count == 1 else "it was asked for"
    if partition != "given" and count > 1:
        cells, trial = cells_for(sample, count, insist=partition == "cells")
        why = trial if partition == "auto" else why
    parts, extents = [[items] for items in read], []
    if cells is not None:
        split = task(_split, count, outputs=count + 1)
        *parts, extents = map(list, zip(*map(split, read, [held(cells)] * count), strict=True))
    shards = []
    for number, own in enumerate(parts):
        with preferring(hosts[number % len(hosts)] if hosts and cells else None):
            shards.append(task(Shard.of, number, method, threads)(own))
    running = started([*shards, *extents])
    shards, extents = running[:count], finished(running[count:])
    sizes = np.array(finished(map(task(_size), shards)))
    if cells is not None:
        cells = replace(cells, radii=np.max(extents, axis=0))
    cluster = Cluster(blank, shards, offsets_of(sizes), cells, started([held(cells)])[0])
    return cluster, Plan("given" if cells is None else "cells", why)


def _fitted_sample(pieces: Pieces, metric: MetricLike, scale: Scale | None) -> Space:
    """Enough of the data to draw cells from, under the metric as learned from all of it."""
    wanted = max(_FEWEST_SAMPLED, _SAMPLED_A_CELL * CELLS_A_SHARD * len(pieces.tasks))
    sample, ids = training, training_ids = pieces.sample(wanted)
    if isinstance(sample, Space):
        return Space.of(sample, metric, scale)
    has_fit = metric is not None and type(as_metric(metric)).fit is not Metric.fit
    if len(ids) < pieces.size and (scale or has_fit or has_names(sample)):
        most = pieces.size * LEARNING_BYTES // int(pieces.bytes.sum())
        training, training_ids = pieces.sample(max(most, wanted))
    with rows_among(training_ids):
        fitted = fitted_to(training, training_ids, metric, scale)
    with rows_among(ids):
        return Space(fitted.read(sample), fitted)


def _measured(piece: Any) -> tuple[int, int]:
    return piece.shape[0] if hasattr(piece, "shape") else len(piece), bytes_of(piece)


def _rows(rows: Array, piece: Any) -> Any:
    return rows_of(piece, rows)


def _read(start: int, blank: Space, piece: Any) -> Items:
    space = read_piece(blank, piece, start)
    return space, np.arange(start, start + len(space))


def _split(shards: int, items: Items, cells: Cells) -> list[Any]:
    """The items for each shard, and then how far they reach in each cell."""
    (space, ids), (homes, lengths) = items, cells.locate(items[0])
    rows = rows_by_shard(cells.shards[homes], shards)
    return [*((space.take(own), ids[own]) for own in rows), cells.radii_of(homes, lengths)]


def _size(shard: Shard) -> int:
    return len(shard.index)
