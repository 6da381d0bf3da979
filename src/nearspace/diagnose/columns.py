"""How much of a distance each column makes, and which neighbors another scaling would change."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace._jit import Array
from nearspace.diagnose.study import Finding, NotMeasurableError, Options, Study, percent
from nearspace.metrics import Metric, MetricLike, euclidean
from nearspace.metrics.base import SLACK
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.sphere import Angle, GreatCircle
from nearspace.points import Dense
from nearspace.search.arguments import checked_count
from nearspace.space import Space
from nearspace.tables import Scale
from nearspace.tables.applied import Applied, block_width
from nearspace.tables.mixed import Mixed
from nearspace.tables.terms import Terms, terms_of

_MOST_TERMS = 2_000_000  # pairs times columns
_QUERIES = 128
_SCALINGS: dict[str, Scale] = {"standardized": "standard", "robust": "robust"}
_PHRASES = {
    "standardized": "If standardized",
    "robust": "If scaled by quartiles",
    "cosine": "Under cosine",
    "euclidean": "Under Euclidean",
}


@dataclass(frozen=True, eq=False)
class Columns:
    """Rows under a metric that adds up a term for each of the user's columns."""

    space: Space
    terms: Terms
    names: tuple[str, ...]
    owners: Array  # for each stored number of a row, the column that it comes from

    @classmethod
    def of(cls, study: Study, rows: Space) -> "Columns":
        """An array's columns are numbered from 0, as its rows are."""
        space = _as_sum(rows)
        points: Any = space.points
        terms = terms_of(space.metric, points)
        names, places = terms.names, np.arange(len(terms.names))
        if isinstance(space.metric, Mixed):
            features = [feature for feature, _ in space.metric.parts(points.values[:0])]
            owners = np.repeat([names.index(f.name) for f in features], [f.width for f in features])
        elif isinstance(space.metric, Applied):
            owners = np.repeat(places, [block_width(f) for f in space.metric.schema.features])
        else:
            owners = places
        return cls(space, terms, tuple(map(study.name_of, names)), owners)

    @property
    def values(self) -> Array:
        points: Any = self.space.points
        return np.asarray(points.values)

    @property
    def coordinates(self) -> Array:
        """The rows as points of space, with scales applied and an axis for each category."""
        return self.space.metric.coordinates(self.space.points)

    def shares(self, other: "Columns") -> Array:
        """Each column's share of the distance from each row to the same row of `other`."""
        return self.terms.shares(self.space.points, other.space.points)

    def only(self, kept: Array) -> Space:
        """The rows with every stored number made constant, except where `kept` is true."""
        return self.holding(np.where(kept, self.values, self.values[0]))

    def part_of(self, names: Sequence[str]) -> Array:
        """Which stored numbers come from these columns."""
        return np.isin(self.names, names)[self.owners]

    def without(self, names: Sequence[str]) -> Space:
        return self.only(~self.part_of(names))

    def holding(self, values: Array) -> Space:
        """Other rows of the same form, under the same metric."""
        points: Any = self.space.points
        return Space(replace(points, values=np.ascontiguousarray(values)), self.space.metric)


@dataclass(frozen=True, eq=False, repr=False)
class FeatureShares(Finding):
    """Each column's share of the sum under the root, over random pairs; largest first."""

    title: ClassVar[str] = "Hidden weights"

    shares: dict[str, float]
    falling: bool  # whether the shares fall gently along the row, as with principal components

    @property
    def effective_columns(self) -> float:
        """How many columns with equal shares would be as spread out (inverse Simpson index)."""
        return 1 / sum(share**2 for share in self.shares.values())

    def facts(self) -> dict[str, str]:
        (name, share), equal = next(iter(self.shares.items())), percent(1 / len(self.shares))
        if share < max(1.25 / len(self.shares), 0.05):
            most = f"none makes over {percent(share)} of the distance"
            return {"Columns": f"Between random rows, {most}."}
        largest = f"{name} has the largest share of the distance, {percent(share)}"
        return {"Columns": f"Between random rows, {largest}. An equal share would be {equal}."}


def feature_shares(
    data: Any, metric: MetricLike = None, **options: Unpack[Options]
) -> FeatureShares:
    """Each column's share of the squared distance, or of the p-th power under an Lp norm.

    Under cosine and its relatives these are the shares between unit vectors, and under Chebyshev
    those of the squared differences. The cost is a few thousand distances.

    >>> feature_shares({"km": [1, 4], "orders": [2, 6]}, scale="none").shares
    {'orders': 0.64, 'km': 0.36}
    """
    study = Study.of(data, metric, **options)
    columns = Columns.of(study, study.first(20_000))
    sample, terms = columns.space, columns.terms
    left, right, _ = study.pairs
    inside = np.flatnonzero((left < len(sample)) & (right < len(sample)))
    some = inside[: max(_MOST_TERMS // len(terms.names), 100)]
    left, right = left[some], right[some]
    lengths = Space(sample.points, sample.metric.base).between(left, right, study.threads)
    if not lengths.any():
        raise NotMeasurableError("the sampled rows are all the same")
    sums = (lengths / lengths.max()) ** getattr(inner_metric(sample), "p", 2)
    totals = sums @ terms.shares(sample.points.take(left), sample.points.take(right))
    order = np.argsort(-totals, kind="stable")
    shares = (totals[order] / totals.sum()).round(15).tolist()
    named = {columns.names[i]: share for i, share in zip(order, shares, strict=True)}
    in_order = len(order) >= 8 and np.corrcoef(order, np.arange(len(order)))[0, 1] > 0.95
    return FeatureShares(named, bool(in_order and shares[0] < 0.8))


def inner_metric(space: Space) -> Metric:
    """The metric that measures, without the part that reads a table for it."""
    return space.metric.inner if isinstance(space.metric, Applied) else space.metric


def column_count(space: Space) -> int | None:
    """How many columns the user gave that count, if the items are rows of columns."""
    if isinstance(space.metric, Mixed):
        return sum(
            max(f.width * (f.role == "vector"), len(f.columns))
            for f in space.metric.schema.features
        )
    if isinstance(space.points, Dense):
        return 2 if isinstance(inner_metric(space), GreatCircle) else space.points.columns
    return None


def _as_sum(space: Space) -> Space:
    """The same rows under a metric that adds up a term for each column."""
    inner = inner_metric(space)
    if isinstance(inner, Mixed):
        return space
    if not isinstance(inner, Minkowski | Angle) or getattr(inner, "box", None):
        raise NotMeasurableError("this distance is not a sum over columns")
    if isinstance(inner, Minkowski) and inner.p < math.inf:
        return space
    metric = space.metric
    summed = replace(metric, inner=euclidean()) if isinstance(metric, Applied) else euclidean()
    return Space(Dense(metric.coordinates(space.points)), summed)


@dataclass(frozen=True, eq=False, repr=False)
class NeighborChanges(Finding):
    """The share of the k nearest that each other way to measure replaces, among `sites` rows."""

    title: ClassVar[str] = "Other ways to measure"

    changed: dict[str, float]
    k: int
    sites: int
    length_ratio: float | None  # of a long row to a short one: the 90th percentile to the 10th

    def facts(self) -> dict[str, str]:
        return {
            _PHRASES[name]: f"{percent(share)} of the {self.k} nearest change"
            for name, share in self.changed.items()
        }


def neighbor_changes(
    data: Any, metric: MetricLike = None, *, k: int = 10, **options: Unpack[Options]
) -> NeighborChanges:
    """How many of the k nearest are lost under standardizing, or under cosine against Euclidean.

    Columns that are standardized already are compared with robust scaling. A neighbor that ties
    with the k-th is not lost. Each change costs a scan of part of the sample for 128 rows.

    >>> rows = np.random.default_rng(0).random((500, 2))
    >>> [round(neighbor_changes(rows * unit).changed["standardized"], 1) for unit in (1, [1, 1e4])]
    [0.0, 0.8]
    """
    study, k = Study.of(data, metric, **options), checked_count(k, "k")
    sites = study.first(min(max(study.affordable(0.03) // _QUERIES, 1000), 10_000))
    if len(sites) < k + 2:
        raise NotMeasurableError(f"this needs {k + 2} rows, and there are {len(sites)}")
    near = cache(partial(neighborhoods, k=k, threads=study.threads))
    changed = {name: _lost(near(a), near(b), k) for name, a, b in _alternatives(sites)}
    if not changed:
        raise NotMeasurableError("this distance has no other scaling to compare")
    return NeighborChanges(changed, k, len(sites), _length_ratio(sites))


def _alternatives(sites: Space) -> Iterator[tuple[str, Space, Space]]:
    """Each alternative's name, with the rows that it can measure under our metric and under it."""
    inner, points = inner_metric(sites), sites.points
    if isinstance(inner, Angle) and isinstance(points, Dense):
        yield "euclidean", sites, Space.of(points.values, "euclidean")
        yield from _by_angle("standardized", sites, standardized(points.floats))
        return
    summed = _as_sum(sites)
    terms = terms_of(summed.metric, summed.points)
    if summed is sites:
        name = "robust" if terms.scale == "standard" else "standardized"
        yield name, sites, Space(points, terms.rescaled(points, _SCALINGS[name]))
    if isinstance(inner, Minkowski) and isinstance(points, Dense) and points.columns > 1:
        yield from _by_angle("cosine", sites, inner.coordinates(points))


def _by_angle(name: str, sites: Space, values: Array) -> Iterator[tuple[str, Space, Space]]:
    rows = np.flatnonzero(values.any(axis=1))  # a row of zeros has no direction
    if 2 * len(rows) > len(sites):
        ours = sites if len(rows) == len(sites) else sites.take(rows)
        yield name, ours, Space.of(values[rows], "cosine")


def standardized(values: Array) -> Array:
    centered = (values - values.mean(axis=0)) / (np.abs(values).max() or 1)
    spreads = centered.std(axis=0)
    return np.asarray(centered / np.where(spreads > 0, spreads, 1))


def _lost(before: Array, after: Array, k: int) -> float:
    """Where our own k-th place is tied, any of the tied rows may fill it."""
    k = min(k, before.shape[1] - 1)
    return float(1 - np.minimum(np.count_nonzero(before & after, axis=1), k).mean() / k)


def neighborhoods(space: Space, k: int, threads: int | None) -> Array:
    """For each of the first rows, which others are no farther than its k-th neighbor."""
    distances, last = from_first_rows(space, threads), min(k, len(space) - 1) - 1
    return np.asarray(distances <= np.partition(distances, last)[:, last, None] * SLACK)


def from_first_rows(space: Space, threads: int | None, count: int = _QUERIES) -> Array:
    """The distances from the first rows to all, and infinity from a row to itself."""
    queries = np.arange(min(len(space), count))
    distances = space.matrix(space.points.take(queries), threads)
    distances[queries, queries] = np.inf
    return distances


def _length_ratio(sites: Space) -> float | None:
    if not isinstance(sites.points, Dense):
        return None
    values = sites.points.floats
    lengths = np.linalg.norm(values / (np.abs(values).max() or 1), axis=1)
    short, long = np.quantile(lengths, [0.1, 0.9])
    return float(long / short) if short else None
