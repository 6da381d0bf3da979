"""Learning a metric once, from all the partitions, though no machine may hold them all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.index.pieces import fitted_to, rows_among, rows_from
from nearspace.metrics import Metric, MetricLike
from nearspace.metrics.choice import as_metric
from nearspace.search.ids import spaced
from nearspace.shards.building import Pieces
from nearspace.shards.cells import CELLS_A_SHARD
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
