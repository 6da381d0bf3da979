"""From numbered runs of rows to resident shards.

The metric is learned once from all the runs, though no machine may hold them all. The runs are then
copied whole, regrouped by cells, or left where they are.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from nearspace._jit import Array
from nearspace.index.pieces import (
    bytes_of,
    concatenated,
    fitted_to,
    read_piece,
    rows_among,
    rows_from,
    rows_of,
)
from nearspace.metrics import Metric, MetricLike
from nearspace.metrics.choice import as_metric
from nearspace.points.ragged import offsets_of
from nearspace.search.ids import spaced
from nearspace.search.planner import Plan
from nearspace.search.segment import Members
from nearspace.shards.cells import CELLS_A_SHARD, VoronoiCells, cells_for, rows_by_shard
from nearspace.shards.cluster import Cluster, Copies, fits_each
from nearspace.shards.scheduler import Scheduler, Task
from nearspace.shards.shard import Shard
from nearspace.space import Space
from nearspace.tables import Scale, by_columns
from nearspace.tables.features import WRITTEN, Feature
from nearspace.tables.fitting import Recipe
from nearspace.tables.frames import has_names
from nearspace.tables.scaling import Summary
from nearspace.tables.schema import Schema

LEARNING_BYTES = 256 * 10**6  # of rows that the client gathers, and of columns that a task does
_FEWEST_SAMPLED, _SAMPLED_A_CELL = 8192, 32

Band = tuple[Feature, Array]  # some of a feature's coordinates
Partition = Literal["auto", "cells", "given"]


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


def fitted_sample(pieces: Pieces, metric: MetricLike, scale: Scale | None) -> Space:
    """Enough of the data to draw cells from, under the metric as learned from all of it."""
    wanted = max(_FEWEST_SAMPLED, _SAMPLED_A_CELL * CELLS_A_SHARD * len(pieces.tasks))
    ids = training_ids = spaced(pieces.size, wanted)
    sample = training = pieces.rows(ids)
    if isinstance(sample, Space):
        return Space.of(sample, metric, scale, signed=True)
    has_fit = metric is not None and type(as_metric(metric)).fit is not Metric.fit
    if len(ids) < pieces.size and (scale or has_fit or has_names(sample)):
        most = max(pieces.size * LEARNING_BYTES // int(pieces.bytes.sum()), wanted)
        training_ids = spaced(pieces.size, most)
        with rows_among(ids):
            recipe = by_columns(sample, metric, scale)[1]
        if most < pieces.size and isinstance(recipe, Recipe):
            run = pieces.scheduler
            unlike = run.finished(pieces.each(run.task(_unlike_rows, recipe)))
            training_ids = np.union1d(training_ids, np.concatenate(unlike))
            metric, scale = _FromAll(recipe.choices, recipe.inner, pieces=pieces), None
        training = pieces.rows(training_ids)
    with rows_among(training_ids):
        fitted = fitted_to(training, training_ids, metric, scale)
    with rows_among(ids):
        return Space(fitted.read(sample), fitted)


def _unlike_rows(recipe: Recipe, start: int, piece: Any) -> Array:
    """The first row, and for each column one that differs from it. With these in the sample, a
    column is constant or empty there only if it is everywhere."""
    rows = [0]
    with rows_from(start):
        for column in recipe.table_of(piece).columns:
            values, blank = column.values.reshape(len(column), -1), column.blank
            unlike = (values != values[0]).any(axis=1) & ~(blank & blank[0])
            rows.append(int(unlike.argmax()))
    return np.add(rows, start)


@dataclass(frozen=True, eq=False, kw_only=True)
class _FromAll(Recipe):
    """A task gathers one column, or a few coordinates, and learns from it as one machine would."""

    pieces: Pieces

    def completed(self, schema: Schema) -> Schema:
        run = self.pieces.scheduler
        bands = [band for feature in schema.features for band in self._bands(feature)]
        shares = self.pieces.each(run.task(_shares, schema, bands, outputs=len(bands)))
        columns = zip(bands, zip(*shares, strict=True), strict=True)
        learning = (run.task(_learned, f, schema.scale)(list(own)) for (f, _), own in columns)
        learned = run.finished(learning)
        features = []
        for feature in schema.features:
            own = [found for (f, _), found in zip(bands, learned, strict=True) if f is feature]
            if feature.role in WRITTEN:
                features.append(feature.counted(own[0]))
            else:
                features.append(feature.summarized(schema.scale, Summary.joined(own)))
        return replace(schema, features=tuple(features))

    def _bands(self, feature: Feature) -> Iterator[Band]:
        # NumPy sums a lone column in another order, so a band has two coordinates at least.
        fitting = max(LEARNING_BYTES // (8 * self.pieces.size), 2)
        count = 1 if feature.role in WRITTEN else max(feature.width // fitting, 1)
        return ((feature, own) for own in np.array_split(np.arange(feature.width), count))


def _shares(schema: Schema, bands: Sequence[Band], start: int, piece: Any) -> list[Any]:
    shares: list[Any] = []
    with rows_from(start):
        table = schema.table_of(piece)
        for feature, coordinates in bands:
            if feature.role in WRITTEN:
                shares.append(feature.level_counts(table))
                continue
            if coordinates[0] == 0:
                measures = feature.encode(table)
            shares.append(measures.take(coordinates, axis=1))
    return shares


def _learned(feature: Feature, scale: Scale, shares: Sequence[Any]) -> Any:
    if feature.role not in WRITTEN:
        return Summary.of(np.concatenate(shares), scale)
    total: Counter[str] = Counter()
    for share in shares:
        total.update(share)
    return total


def build_cluster(
    pieces: Pieces, sample: Space, partition: Partition, shards: int | None, options: dict[str, Any]
) -> tuple[Cluster, Plan]:
    """The sample has the fitted metric, and the options are those of each shard's index."""
    run = pieces.scheduler
    count, hosts = len(pieces.tasks), run.workers()
    prototype = Space(sample.points.take(np.arange(0)).trimmed(), sample.metric)
    read = pieces.each(partial(run.task(_read), run.held(prototype)))
    size = bytes_of(sample.points) * pieces.size // len(sample)
    fits = partition == "auto" and shards is None and fits_each(hosts, size)
    cells, why = None, "there is one shard" if count == 1 else "it was asked for"
    if hosts and (fits or count == 1):
        [whole] = run.started([run.task(Shard.of, 0, options)(read)])
        why = why if count == 1 else "each worker has room for all the data"
        return Copies.of(run, prototype, whole, pieces.size), Plan("copies", why)
    if partition != "given" and count > 1:
        recall = (1 + (options["recall"] or 1)) / 2  # the cells may cause half of the misses
        cells, trial = cells_for(sample, count, partition == "cells", recall)
        if cells and cells.share < 1:
            options = options | {"recall": recall}
        why = trial if partition == "auto" else why
    if cells is None:
        built = run.started(run.task(Shard.of, i, options)([own]) for i, own in enumerate(read))
    else:
        built, cells = _regrouped(run, read, cells, options)
    edges = offsets_of(np.array(run.finished(map(run.task(_size), built))))
    cluster = Cluster(run, prototype, built, edges, cells, run.started([run.held(cells)])[0])
    return cluster, Plan("given" if cells is None else "cells", why)


def _regrouped(
    run: Scheduler, read: list[Task], cells: VoronoiCells, options: dict[str, Any]
) -> tuple[list[Task], VoronoiCells]:
    """The shards of these cells, and the cells with radii that hold all their sites."""
    count, hosts = len(read), run.workers()
    shared, shards = run.held(cells), []
    split = run.task(_split, count, outputs=count + 1)
    *parts, extents = zip(*(split(items, shared) for items in read), strict=True)
    for number, own in enumerate(parts):
        with run.preferring(hosts[number % len(hosts)]) if hosts else nullcontext():
            shards.append(run.task(Shard.of, number, options)(list(own)))
    running = run.started([*shards, *extents])
    return running[:count], replace(cells, radii=np.max(run.finished(running[count:]), axis=0))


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
