"""One look at the data that any number of estimates can share.

It finds what would break them: copies, grids, and distances that are powers of a metric.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypedDict, TypeVar, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from nearspace.dimension.estimate import Estimate, Floats, Range, Rows
from nearspace.dimension.scaling import PowerLaw, checked_range, fit, within_reach
from nearspace.index import Index
from nearspace.metrics import MetricLike
from nearspace.metrics.matrix import raw_matrix
from nearspace.nets import duplicates
from nearspace.points.copies import first_copies
from nearspace.search.arguments import checked_count
from nearspace.search.method import Workload
from nearspace.search.results import Neighbors
from nearspace.space import Space
from nearspace.tables import Mixed, Scale
from nearspace.tables.features import Feature

FEWEST_POINTS = 20
RESOLVED = 2.5  # distances below this many grid steps say more of the grid than of the data

_COPY_GAP = 100  # near copies are at least this many times closer than any other pair
_TIE = 2e-5  # distances this close, relatively, are one distance as float32 would store it
_USUAL_QUERIES = 2048  # that the estimates put to one index
_MOST_QUERIES = 1 << 19  # their lists of neighbors then take 270 MB
_SECONDS = 6.0  # of one core, for the neighbors of the points that are measured from
_WIDE = 20  # columns; with fewer a tree prunes, and with more a search reads every point
_MATRIX_SPEEDUP = 32  # Euclidean distances in bulk are a matrix product, this much faster each

SampleSize = int | Literal["all"] | None

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Options(TypedDict, total=False):
    """The options of `Survey`, which every estimator passes on."""

    scale: Scale | None
    weights: ArrayLike | None
    theiler: int
    sample: SampleSize
    seed: int
    threads: int | None


class Survey:
    """Data prepared for estimates. Pass it as `data`, and neighbors and nets are found only once.

    `scale` is as for `Index`. `weights` give each row a mass. Rows at most `theiler` apart are
    never neighbors, which keeps a trajectory from looking like a line. `sample` is how many points
    to measure from, or "all"; by default, as many as take a few seconds. Neighbors are sought among
    all the points in any case. `seed` fixes which are drawn.

    >>> from nearspace import datasets, dimension
    >>> survey = Survey(datasets.sierpinski(5000))
    >>> [round(f(survey).value, 1) for f in (dimension.correlation, dimension.information)]
    [1.6, 1.6]
    """

    def __init__(
        self,
        data: Any,
        metric: MetricLike = None,
        *,
        scale: Scale | None = None,
        weights: ArrayLike | None = None,
        theiler: int = 0,
        sample: SampleSize = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.theiler = checked_count(theiler, "theiler", 0)
        self.source = Space.of(data, metric, scale)
        self._wanted = _checked_sample(sample, len(self.source))
        self.seed, self.threads = seed, threads
        self.results: dict[Hashable, Any] = {}
        self._given = None if weights is None else _checked_weights(weights, len(self.source))
        require_connected(self.source, np.arange(len(self.source)))
        self._keep(first_copies(self.source.points))
        self.merged_within = self._copy_radius()
        if self.merged_within or not self._nearby.all():  # copies that only the metric can see
            groups = duplicates(self.space, self.merged_within, threads=threads).assignment
            merged = np.arange(len(self.source))
            merged[self.rows] = self.rows[groups]
            self._keep(merged[self._first])

    def _copy_radius(self) -> float:
        """A radius that parts near copies from true neighbors, or else 0.

        It lies in a band of scales, far wider than a fractal's gaps, that holds no distance at all
        and that nearly every row crosses or starts beyond.
        """
        if len(self) < FEWEST_POINTS:
            return 0.0
        nearby = self._nearby
        logs = np.sort(np.log(nearby[nearby > 0]))[2:]  # the very smallest may stray by chance
        logs = logs[logs <= np.log(np.quantile(nearby[:, -1], 0.1) or 1.0)]
        gaps = np.diff(logs)
        if gaps.max(initial=0) < np.log(_COPY_GAP):
            return 0.0
        return float(np.exp(logs[gaps.argmax()] + gaps.max() / 2))

    def _keep(self, first: Rows) -> None:
        """Keep each row that is its own `first` copy, shuffled so that any prefix is a sample."""
        self._first = first
        masses = np.bincount(first, self._given, len(first))
        self.rows = np.random.default_rng([self.seed, 1]).permutation(np.flatnonzero(masses))
        self.space = self.source.take(self.rows)
        self._masses: Floats = masses[self.rows].astype(np.float64)
        self.results.clear()
        self._nearby = np.empty((0, 1))
        if len(self) > 1:
            probes = self.sample(self.affordable(512, fewest=32, seconds=0.01))
            self._nearby = self._nearest(probes, 9).distances[:, 1:]

    def _nearest(self, probes: Space, most: int) -> Neighbors:
        return self.index(len(self)).knn(probes, k=min(len(self), most))

    @classmethod
    def of(cls, data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Survey:
        """Return `data` if it is a survey already, or else a survey of it."""
        if not isinstance(data, Survey):
            return cls(data, metric, **options)
        if options or (metric is not None and metric is not data.space.metric):
            raise ValueError("a Survey has its metric and options already, so pass them to it")
        return data

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Survey({len(self):,} distinct points of {len(self.source):,})"

    def sample(self, size: int) -> Space:
        """A random sample of at most `size` distinct points. Smaller samples are its prefixes."""
        return self.space if size >= len(self) else self.space.take(np.arange(size))

    def for_each_row(self, values: Floats) -> Floats:
        """Spread a value for each distinct point over the rows given. Weightless rows get NaN."""
        spread = np.full(len(self._first), np.nan)
        spread[self.rows] = values
        return spread[self._first]

    def index(self, size: int, start: int = 0) -> Index:
        """The index of `sample(size)`, or of as many points from position `start`."""
        return _index(self, min(size, len(self)), start)

    def sample_size(self, default: int) -> int:
        """How many points to measure from: as many as the caller asked for, or else `default`."""
        return min(self._wanted or default, len(self))

    def query_count(self, seconds: float = _SECONDS) -> int:
        """How many points to find neighbors for: by default all, if that takes so many seconds."""
        embedding = self.space.embedding
        euclidean = embedding is not None and embedding.tight and embedding.norm == 2
        seconds *= _MATRIX_SPEEDUP if euclidean and self.columns >= _WIDE else 1
        return self.sample_size(self.affordable(_MOST_QUERIES, fewest=400, seconds=seconds))

    def affordable(self, most: int, *, fewest: int, seconds: float) -> int:
        """How many queries fit in about this much work, going by counted costs and no clock."""
        # A tree prunes where there are few columns.
        reached = min(len(self), 40 * 2**self.columns) if 0 < self.columns < _WIDE else len(self)
        each = reached * self.space.metric.cost(self.space.points) * 1e-9
        return min(max(int(seconds / each), fewest), most, len(self))

    @cached_property
    def columns(self) -> int:
        """How many coordinates the metric gives a point, if only to bound distances; else 0."""
        if self.space.embedding is None:
            return 0
        return int(self.space.metric.coordinates(self.sample(1).points).shape[1])

    @property
    def has_coordinates(self) -> bool:
        """Whether distances are those of coordinates, up to a constant factor."""
        embedding = self.space.embedding
        return embedding is not None and embedding.box is None and embedding.most < math.inf

    @property
    def most_dimensions(self) -> float:
        """One for each coordinate, or for each column of a table; infinity for other items."""
        if isinstance(metric := self.space.metric, Mixed):
            return sum(map(_dimensions_in, metric.schema.features))
        return self.columns if self.has_coordinates else math.inf

    @cached_property
    def floor(self) -> float:
        """The step of the grid that the distances lie on, or 0 if they show none."""
        return grid_step(self._nearby[:, 0])

    @property
    def weighted(self) -> bool:
        """Whether the caller gave weights."""
        return self._given is not None

    @cached_property
    def masses(self) -> Floats | None:
        """The mass of each distinct point, or None where the points are a plain sample."""
        if self.weighted:
            return self._masses
        if not self.floor:
            return None
        # Rounding merges points, so there the copies are mass. Elsewhere they are accidents.
        return self._without_spikes(self._masses)

    def _without_spikes(self, copies: Floats) -> Floats:
        """Trim the counts that tower over their neighbors', as a default or a missing code does."""
        heavy = np.argsort(-copies, kind="stable")[:64]
        around = self._nearest(self.space.take(heavy), 9).indices[:, 1:]
        limit = copies[around].max(axis=1, initial=1)
        trimmed = copies.copy()
        trimmed[heavy] = np.where(copies[heavy] > 4 * limit + 8, limit, copies[heavy])
        return trimmed

    @cached_property
    def power(self) -> float:
        """The exponent of the metric against its base, nearby: 2 for cosine, e for a snowflake."""
        if self.space.metric.base is self.space.metric:
            return 1.0
        distances, indices = self._nearest(self.sample(16), 16)
        base = Space(self.space.points, self.space.metric.base)
        spans = base.between(np.repeat(np.arange(len(indices)), indices.shape[1]), indices.ravel())
        usable = (spans > 0) & (distances.ravel() > 0)
        x, y = np.log(spans[usable]), np.log(distances.ravel()[usable])
        if len(x) < 2 or np.ptp(x) < 1e-6:
            return 1.0
        power = round(float(np.polyfit(x, y, 1)[0]), 6)
        return power if power > 0 and not 0.999 < power < 1.5 else 1.0  # an arc is nearly its chord

    @property
    def root(self) -> float:
        """Which root of a distance is a metric: 2 for cosine and other squares, and else 1.

        Every dimension is that of this metric, while scales stay in the caller's distance.
        """
        return max(self.power, 1.0)

    @property
    def snowflake(self) -> float:
        """The power below 1 of a snowflake, which is a metric with its own dimensions; else 1."""
        return min(self.power, 1.0)

    def estimate(self, name: str, law: Callable[[], PowerLaw], scales: Range | None) -> Estimate:
        """Measure a power law, and report its slope."""
        scales = checked_range(scales)

        def slope() -> Estimate:
            found = fit(name, law().rooted(self.root), scales, self.snowflake)
            return within_reach(found, len(self), self.snowflake)

        return self.report(name, slope)

    def report(self, name: str, estimator: Callable[[], Estimate]) -> Estimate:
        """Run an estimator if there are points enough, and add what was done to the data."""
        if len(self) < FEWEST_POINTS:
            return too_few(name, len(self))
        notes = []
        if repeats := int((self._first != np.arange(len(self._first))).sum()):
            near = f", or within {self.merged_within:.2g} of another," if self.merged_within else ""
            notes.append(f"Rows that are repeated{near} were merged: {repeats:,}.")
        if 10 * self.floor > np.median(self._nearby[:, 0]):
            notes.append(
                f"Distances come in steps of about {self.floor:.3g}, as with counts, categories or "
                "rounded values. Those of only a step or two say little."
            )
        return estimator().noting(*notes)


def _dimensions_in(feature: Feature) -> int:
    """A text holds many, unless it has so little weight that it only settles ties."""
    if feature.role == "text" and feature.weight < 1:
        return 1
    return 2 if feature.role == "place" else feature.width


def grid_step(nearest: Floats) -> float:
    """The step of the grid that these nearest-neighbor distances lie on, or 0 if they vary."""
    distances = np.sort(nearest[nearest > 0])
    rises = np.flatnonzero(np.diff(distances) > _TIE * distances[1:])
    if len(distances) < 2 or len(rises) > len(distances) / 2:
        return 0.0
    smallest = float(distances[0])
    if not len(rises) or distances[rises[0] + 1] > 1.3 * smallest:
        return smallest
    return float(np.diff(distances)[rises].max(initial=0).clip(max=smallest) / 2)


def require_connected(space: Space, rows: Rows) -> None:
    """Refuse a space in pieces, whose points are these `rows`. It costs at most one scan."""
    if len(space) < 2 or space.metric.base.axioms.prunable:  # those are finite
        return
    distances = raw_matrix(space.metric, space.points, space.points.take(np.arange(1)))[0][0]
    if len(far := np.flatnonzero(np.isposinf(distances))):
        raise ValueError(
            f"row {rows[far[0]]} is infinitely far from row {rows[0]}: "
            "measure one connected part of the data at a time"
        )


def _checked_weights(weights: ArrayLike, rows: int) -> Floats:
    """Return a weight for each row, the largest being 1, or raise ValueError."""
    masses = np.asarray(weights, dtype=np.float64)
    if masses.shape != (rows,):
        raise ValueError(f"weights must be one number for each of {rows} rows, not {masses.shape}")
    if len(bad := np.flatnonzero(~(np.isfinite(masses) & (masses >= 0)))):
        raise ValueError(f"row {bad[0]} has weight {masses[bad[0]]}: it must be finite and >= 0")
    if not masses.any():
        raise ValueError("the weights are all zero")
    return masses / float(masses.max())


def _checked_sample(sample: SampleSize, rows: int) -> int | None:
    if not isinstance(sample, str):
        return None if sample is None else checked_count(sample, "sample", FEWEST_POINTS)
    if sample != "all":
        raise ValueError(f"sample must be a number of points or 'all', not {sample!r}")
    return rows


def too_few(name: str, count: int, needed: int = FEWEST_POINTS) -> Estimate:
    """The answer for data too small to have one."""
    note = f"Too few points: {count} distinct, and this estimate needs {needed}."
    return Estimate(name, notes=(note,))


def per_survey(
    measure: Callable[Concatenate[Survey, _Arguments], _Result],
) -> Callable[Concatenate[Survey, _Arguments], _Result]:
    """Make a function of a survey, with positional arguments, run once for each survey."""

    @wraps(measure)
    def remembered(survey: Survey, /, *args: _Arguments.args, **_: _Arguments.kwargs) -> _Result:
        key = (measure.__name__, *args)
        if key not in survey.results:
            survey.results[key] = measure(survey, *args, **_)
        return cast(_Result, survey.results[key])

    return remembered


@per_survey
def _index(survey: Survey, size: int, start: int) -> Index:
    sample = survey.space.take(start + np.arange(size)) if start else survey.sample(size)
    queries = min(size, _USUAL_QUERIES)
    return Index.for_workload(Workload(sample, sample.usable(survey.threads), queries=queries))
