"""Outliers: a score for every row, the rows that stand apart, and the columns that put them there.

The score is the distance to the k-th neighbor. Real data has long tails, so a high score alone
flags nothing. A row is flagged if it is far out among the scores, or if it is among the most
isolated and also looks like noise. A group that is far from everything else, or in another unit,
would hide behind its own members, so it is found first and does not serve as neighbors.
"""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.diagnose.columns import Columns, standardized
from nearspace.diagnose.study import (
    LISTED,
    PER_ROW,
    Finding,
    NotMeasurableError,
    Options,
    Study,
)
from nearspace.diagnose.units import OtherUnit, other_units
from nearspace.index import Index
from nearspace.metrics import MetricLike
from nearspace.points import Dense
from nearspace.points.copies import first_copies
from nearspace.search.arguments import checked_count
from nearspace.text import rows_listed

_WORK = 2  # scoring may measure this many times the pairs that the sample's own search does
FEWEST_REFERENCES = 500
_BATCH = 1 << 16  # rows whose neighbors are held at one time
_MOST_TERMS = 1 << 21

# benchmarks/verdicts.py measures what these find, and what they flag in clean data.
_GROUP = 0.05  # the largest share of the rows that can be a far group
_FENCE = 3.0  # Tukey's "far out": interquartile ranges above the third quartile, in log distance
_LOCAL_FACTOR = 8.0  # a local outlier scores this many times as much as its own neighbors
_WHITE = 0.8  # noise has a whiteness of 1
_LEAST_GAP, _SURPRISE = 0.02, 7  # in log distance; chance leaves such a gap once in e ** 7 times
_MANY_COLUMNS, _MOST_COLUMNS = 32, 512  # among fewer, real rows look white by luck
_FEWEST_COLUMNS, _BINS, _FREEDOM = 6, 10, 8  # of the density; its tails are as long as real ones


@dataclass(frozen=True, eq=False)
class _Reference:
    """The different rows that serve as neighbors."""

    study: Study
    rows: Array
    index: Index
    k: int
    coverage: float  # the share of the scored rows that they were drawn from

    def nearest(self, rows: Array) -> tuple[Array, Array]:
        """The score of each of these rows, and the rows of its k neighbors."""
        distances, places = self.index.knn(self.study.space.take(rows), k=self.k + 1)
        own = distances[:, :1] == 0  # the row itself, or a copy of it
        scores = np.where(own, distances[:, -1:], distances[:, -2:-1])[:, 0]
        return scores, self.rows[np.where(own, places[:, 1:], places[:, :-1])]

    def columns(self, rows: Array, most: int) -> list[dict[str, float]]:
        """For each row, the largest mean shares of columns in the distances to its neighbors."""
        study, found = self.study, []
        try:
            step = _MOST_TERMS // Columns.of(study, study.first(1)).values.size + 1
        except NotMeasurableError:
            return [{} for _ in rows]
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            own = Columns.of(study, study.space.take(batch))
            others = (Columns.of(study, study.space.take(x)) for x in self.nearest(batch)[1].T)
            shares = np.asarray(sum(own.shares(other) for other in others)) / self.k
            order = np.argsort(-shares, axis=1, kind="stable")[:, :most]
            largest = np.take_along_axis(shares, order, axis=1)
            for places, sizes in zip(order.tolist(), largest.tolist(), strict=True):
                found.append({own.names[i]: x for i, x in zip(places, sizes, strict=True) if x})
        return found


@dataclass(frozen=True, eq=False, repr=False)
class Outliers(Finding):
    """Each row's distance to its k-th neighbor among `among` rows, and the rows that stand apart.

    `scores` is in the order of the data. `rows` and `distances` hold the same, largest first.
    """

    title: ClassVar[str] = "Outliers"

    k: int
    among: int
    median: float
    flagged: Array  # most isolated first
    noisy: Array  # those of them that look like noise
    units: tuple[OtherUnit, ...]  # the columns in which some of them have another unit
    scores: Array = field(metadata=PER_ROW)
    rows: Array = field(metadata=PER_ROW)
    distances: Array = field(metadata=PER_ROW)
    _reference: _Reference = field(metadata=PER_ROW)

    @property
    def most_isolated(self) -> list[dict[str, Any]]:
        """The first few flagged rows with their columns, or else the highest scores."""
        flagged = len(self.flagged) > 0
        rows = (self.flagged if flagged else self.rows)[:LISTED].tolist()
        return [
            {"row": row, "distance": self.scores[row], "flagged": flagged, "columns": columns}
            for row, columns in zip(rows, self.columns(rows), strict=True)
        ]

    def columns(self, rows: ArrayLike | None = None, most: int = 3) -> list[dict[str, float]]:
        """For each of `rows`, or each flagged row, the columns that set it apart.

        Each comes with its share of the distance from the row to its neighbors, largest first.
        There are none where the distance is not a sum over columns, as between strings.
        """
        rows = self.flagged if rows is None else np.asarray(rows, np.int64).ravel()
        return self._reference.columns(rows, most)

    def to_columns(self) -> dict[str, Array]:
        """Every row's score and flag, and its chief column with that column's share.

        Any DataFrame library accepts the result.
        """
        rows = np.sort(self.rows)
        table = {"row": rows, "score": self.scores[rows], "outlier": np.isin(rows, self.flagged)}
        if any(chief := self.columns(rows, most=1)):
            table["column"] = np.array([next(iter(found), "") for found in chief], dtype=object)
            table["share"] = np.array([sum(found.values()) for found in chief], dtype=float)
            for unit in self.units:
                table["column"][np.isin(rows, unit.rows)] = unit.column
        return table

    def facts(self) -> dict[str, str]:
        count = len(self.flagged)
        stand = f"{count:,} stand{'s' * (count == 1)}" if count else "none stands"
        which = f": {rows_listed(self.flagged)}" if count else ""
        return {"Outliers": f"Of the {len(self.rows):,} rows scored, {stand} apart{which}."}


def outliers(
    data: Any, metric: MetricLike = None, *, k: int = 10, **options: Unpack[Options]
) -> Outliers:
    """Score every row by the distance to its k-th neighbor, and flag those that stand apart.

    Where there are many rows, the neighbors come from a sample, so that the work stays near a
    second. `sample=len(data)` takes them from all rows. Copies of a row are not its neighbors.

    >>> rows = np.random.default_rng(0).normal(size=(500, 3))
    >>> rows[77, 2] = 15
    >>> found = outliers(rows)
    >>> found.flagged, list(found.columns()[0])[0], len(found.scores)
    (array([77]), 'column 2', 500)
    """
    study, k = Study.of(data, metric, **options), checked_count(k, "k")
    return outliers_among(study, study.usable, k)


def outliers_among(study: Study, rows: Array, k: int = 10) -> Outliers:
    """`outliers` for `rows`, which must include the sample. Other rows score NaN."""
    units = other_units(study)
    groups = np.concatenate([_far_group(study, rows), *(unit.rows for unit in units)])
    reference = _reference(study, len(rows), groups, k)
    scores = np.full(len(study.space), np.nan)
    for batch in np.array_split(rows, len(rows) // _BATCH + 1):
        scores[batch] = reference.nearest(batch)[0]
    ranked = rows[np.lexsort((rows, -scores[rows]))]
    median = float(np.quantile(scores[reference.rows], 0.5, method="lower"))
    if not 0 < median < math.inf:
        raise NotMeasurableError("most neighbors are at a distance of 0 or infinity")
    rest = ranked[~np.isin(ranked, groups)]
    noisy = np.union1d(_white(reference, scores, rest), _scattered(study, rest))
    apart = np.r_[groups, noisy, _far_out(reference, scores)]
    flagged, among = ranked[np.isin(ranked, apart)], len(reference.rows)
    per_row = scores, ranked, scores[ranked]
    return Outliers(k, among, median, flagged, noisy, units, *per_row, reference)


def _reference(study: Study, scored: int, groups: Array, k: int) -> _Reference:
    sampled = len(study.rows)
    size = max(_WORK * sampled**2 // scored, min(sampled, FEWEST_REFERENCES))
    drawn = study.more_rows(size) if scored == len(study.usable) else study.rows
    rows = np.setdiff1d(drawn, groups)
    rows = rows[first_copies(study.space.points.take(rows)) == np.arange(len(rows))]
    if len(rows) <= 2 * k:
        raise NotMeasurableError(f"this needs {2 * k + 1} different rows, and has {len(rows)}")
    index = Index(study.space.take(rows), threads=study.threads)
    return _Reference(study, rows, index, k, len(drawn) / scored)


def _far_group(study: Study, rows: Array) -> Array:
    """The few rows beyond an empty band around the data, as wide as the rest's own radius."""
    some = study.first(64)
    middle = np.median(some.matrix(some.points, study.threads), axis=1).argmin()
    space = study.space if len(rows) == len(study.space) else study.space.take(rows)
    distances = space.matrix(some.points.take(np.array([middle])), study.threads)[0]
    radii = distances ** (1 / study.power)
    tail = np.sort(radii)[int((1 - _GROUP) * len(radii)) - 1 :]
    # Where most rows are copies of the middle one, any other row would pass for a far one.
    usual = np.quantile(radii[radii > 0], 0.75, method="lower") if radii.any() else math.inf
    beyond = tail[1:][(tail[1:] > 2 * tail[:-1]) & (tail[1:] > 4 * usual)]
    return np.asarray(rows[radii >= beyond[0]] if len(beyond) else rows[:0])


def _far_out(reference: _Reference, scores: Array) -> Array:
    """The rows past Tukey's fence that are also global or local outliers.

    That is, the neighbors are farther off than nearly all random pairs are apart, or the row is
    far more isolated than they are. The edge of a cloud, or a sparse region, meets neither test.
    """
    study = reference.study
    low, median, high = np.quantile(scores[reference.rows], [0.25, 0.5, 0.75], method="lower")
    pairs, power = study.pairs.distances[study.pairs.distances > 0], study.power
    # Where density varies widely, the fence would lie beyond twice the width of the data.
    width = np.quantile(pairs, 0.99) if len(pairs) else math.inf
    fence = min(high * (high / (low or median)) ** _FENCE, 2**power * width)
    if not (len(rows := np.flatnonzero(scores > fence)) and len(pairs)):
        return rows[:0]
    # The more rows there are to each reference row, the farther out the edge of a cloud reaches.
    beyond = np.array([0.1, 0.01]) * reference.coverage
    typical, wide, widest = np.quantile(pairs, [0.5, *(1 - beyond)])
    rows = rows[scores[rows] > typical / 4**power]
    # A wrong value shows in its column. A row that is odd all over is more often a rare real one.
    chiefs = reference.columns(rows, 1)
    spread = [max(chief.values(), default=1) < 0.2 for chief in chiefs]
    # On a line, density falls only as fast as distance grows, so a normal tail would pass.
    factor = _LOCAL_FACTOR ** (2 * power if _is_linear(reference, power) else power)
    local = np.median(scores[reference.nearest(rows)[1]], axis=1) * factor
    # The rows of a small category are far from most of their neighbors, and none the worse for it.
    kinds = {column.name for column in study.categories}
    local[[next(iter(chief), "") in kinds for chief in chiefs]] = math.inf
    return np.asarray(rows[scores[rows] > np.minimum(np.where(spread, widest, wide), local)])


def _is_linear(reference: _Reference, power: int) -> bool:
    """Whether twice as many neighbors take nearly twice the radius, as they do in one dimension."""
    some = reference.study.space.take(reference.rows[:: len(reference.rows) // 200 + 1])
    distances = reference.index.knn(some, k=2 * reference.k + 1).distances
    return bool(np.median(distances[:, -1] - 1.6**power * distances[:, reference.k]) > 0)


def _white(reference: _Reference, scores: Array, ranked: Array) -> Array:
    """The rows that are more isolated than 99% of the others, and whose residuals are white.

    A residual is a row less the mean of its neighbors. Real rows differ from their neighbors
    along a few usual directions, and noise differs along all directions alike. Whiteness is the
    squared Mahalanobis length of a residual's direction, over what a random direction would have.
    """
    study, none = reference.study, ranked[:0]
    suspects = ranked[: min(len(ranked) // 10, 1500)]
    ordinary = study.random(5).permutation(np.setdiff1d(reference.rows, suspects))[:1500]
    try:
        points = Columns.of(study, study.first(1)).space.points
    except NotMeasurableError:
        return none
    width = points.columns if isinstance(points, Dense) else 0  # a rare category is not noise
    count = min(width, _MOST_COLUMNS, len(ordinary) // 2)
    if count < _FEWEST_COLUMNS or not len(suspects):
        return none
    kept = np.sort(study.random(6).permutation(width)[:count])
    usual = _residual_directions(reference, ordinary, kept)
    variances, axes = np.linalg.eigh(usual.T @ usual / len(usual))
    weights = 1 / (variances + 0.1 / count)  # a tenth of the mean variance keeps this finite
    directions = _residual_directions(reference, suspects, kept)
    whiteness = (directions @ axes) ** 2 @ weights / weights.mean()
    # An odd but real picture also strays where others never do. But it leaves many columns as its
    # neighbors have them, and it strays alike in adjacent ones. Normal noise gives 0.32 and 0.
    everywhere = np.quantile(np.abs(directions), 0.25, axis=1) * math.sqrt(count) > 0.15
    rough = np.vecdot(directions[:, 1:], directions[:, :-1]) < 0.35
    # Among embeddings the isolated real rows are nearly white too, and only a gap parts them.
    lengths = np.log(scores[suspects]) / study.power
    apart = _beyond_a_gap(lengths) | _beyond_a_gap(lengths + np.log(whiteness.clip(1e-9)) / 2)
    rough |= apart & (rough[apart].sum() > 0.75 * apart.sum())  # such a group is judged as one
    whiteness *= everywhere & rough & (apart | (count >= _MANY_COLUMNS))
    median, high = np.quantile(whiteness, [0.5, 0.75])
    least = np.where(apart, _WHITE - 0.2, max(_WHITE, median + 6 * (high - median)))
    white = suspects[whiteness > least]
    isolated, extreme = np.quantile(scores[np.setdiff1d(ranked, white)], [0.99, 0.999])
    # One extreme row shows that there is noise, and the rest of it is then believed more easily.
    return white[scores[white] > isolated] if (scores[white] > extreme).any() else none


def _scattered(study: Study, ranked: Array) -> Array:
    """The isolated rows that are likelier as values drawn evenly from each column's range.

    The real rows' density is a histogram for each column, times a Student copula for how the
    columns go together. A real row that is extreme in some columns is still likely in the rest.
    """
    from scipy.special import gammaln, ndtri

    suspects = ranked[: min(len(ranked) // 20, 1500)]
    rows = np.r_[suspects, study.random(5).permutation(ranked[len(suspects) :])[:5000]]
    columns = [column.values[rows] for column in study.number_columns]
    columns = [x for x in columns if np.isnan(x).mean() < 0.05 and len(np.unique(x)) >= _BINS]
    complete = ~np.isnan(columns).any(axis=0)
    if not _FEWEST_COLUMNS <= (width := len(columns)) < complete.sum() / 10:
        return ranked[:0]
    rows, density, normal = rows[complete], 0.0, []
    for values in (column[complete] for column in columns):
        counts, edges = np.histogram(values, _BINS)
        density += np.log(counts[np.digitize(values, edges[1:-1])] * _BINS / len(rows))
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        normal.append(ndtri((counts.cumsum() - counts / 2) / len(rows))[codes])
    scores, suspect = standardized(np.column_stack(normal)), np.isin(rows, suspects)
    usual = scores[~suspect].T @ scores[~suspect] / len(rows) + 0.05 * np.eye(width)
    lengths, half = np.vecdot(scores @ np.linalg.inv(usual), scores), (_FREEDOM + width) / 2
    density += gammaln(half) - gammaln(_FREEDOM / 2) - width / 2 * math.log(_FREEDOM / 2)
    density += (np.vecdot(scores, scores) - np.linalg.slogdet(usual)[1]) / 2
    odds = (half * np.log1p(lengths / _FREEDOM) - density) * suspect
    # One row at odds of 100 times the rows shows that there is noise, and then 30 to 1 are enough.
    sure = odds.max() > math.log(100 * len(ranked)) + width / 10  # each column fits a little badly
    return np.asarray(rows[sure & (odds > math.log(30))])


def _beyond_a_gap(logs: Array) -> Array:
    """Which values lie, with two more at least, above a gap that chance does not explain.

    In an exponential tail, m times the step down from the m-th largest is exponential too.
    """
    ranked, counts = np.sort(logs)[::-1], np.arange(3, len(logs) // 2)
    scale = (np.quantile(logs, 0.75) - np.median(logs)) / math.log(2)
    wide = ranked[counts - 1] - ranked[counts] > _LEAST_GAP + _SURPRISE * scale / counts
    return np.asarray(logs >= ranked[counts - 1][wide].min(initial=math.inf))


def _residual_directions(reference: _Reference, rows: Array, kept: Array) -> Array:
    study = reference.study
    ranks = np.c_[rows, reference.nearest(rows)[1]].T
    different, places = np.unique(ranks, return_inverse=True)
    values = Columns.of(study, study.space.take(different)).coordinates.take(kept, axis=1)
    own, *neighbors = places.reshape(ranks.shape)
    residuals = values[own] - sum(values[rank] / reference.k for rank in neighbors)
    residuals = residuals.astype(np.float64)
    residuals /= np.abs(residuals).max() or 1
    return np.asarray(residuals / np.linalg.norm(residuals, axis=1, keepdims=True).clip(1e-300))
