"""What a search will find and what it will cost, before it is run and at sizes not yet reached."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, ClassVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.diagnose.study import NEIGHBORS, Finding, NotMeasurableError, Options, Study, amount
from nearspace.dimension.estimate import attributes
from nearspace.metrics import MetricLike
from nearspace.search.arguments import checked_count, checked_radii, radius_for_each
from nearspace.search.geometry.axes import borrow_axes
from nearspace.search.method import Method, Workload
from nearspace.search.planner import best_method
from nearspace.search.scan import Scan
from nearspace.search.searcher import Searcher
from nearspace.search.segment import Segment, distinct
from nearspace.space import Space

_ENOUGH_PAIRS = 50  # below this many in the sample, a power law beats the count
_CLOSEST_PAIRS = 200
_ENOUGH_MATCHES = 16
_MOST_QUERIES = 128
_MOST_SITES = 65_536
_VERY_MANY = 2**31
WORTH_AN_INDEX = 1000  # rows: among fewer, every search is instant
_FACTORS = (1, 10, 100)
_RANKS = 32
_STABLE_RANK = 8  # a rank whose distance owes little to chance


@dataclass(frozen=True)
class Effort:
    """The mean number of exact distances that `method` measures for one query among `rows`."""

    rows: int
    method: str
    evaluations: float


class _TrialIndexes:
    """A sample, split into sites and queries, on which searches of any size can be tried."""

    def __init__(self, study: Study) -> None:
        # A few queries can afford more sites than a graph can. Coordinates would cost to project.
        wanted = 0 if study.sample.embedding else study.affordable(0.25) // _MOST_QUERIES
        sample = study.at_least(min(wanted, _MOST_SITES))
        held_out = min(len(sample) // 8, _MOST_QUERIES)
        self.queries = sample.take(np.arange(len(sample) - held_out, len(sample)))
        self.sites = sample.take(np.arange(min(len(sample) - held_out, _MOST_SITES)))
        self.largest = Workload(self.sites, population=_VERY_MANY)
        self.threads = sample.usable(study.threads)

    def effort(self, rows: int, k: int) -> Effort:
        """Count evaluations at two sizes, and carry their growth on to `rows`.

        That growth is the exponent that dimension sets: near 0 where balls rule out most sites,
        and near 1 where distances concentrate.
        """
        size, scan = min(len(self.sites), rows), Effort(rows, Scan.name, float(rows))
        if size < 4 * k or not len(self.queries):
            return scan  # too few to learn from, and no method does more
        whole = Workload(self.sites.sample(size), self.threads, population=rows)
        if self.sites.embedding:
            borrow_axes(whole, self.largest)
        kind = best_method(whole)
        if kind is Scan:
            return scan
        fewer = max(size // (4 if size > 16_000 else 8), 2 * k)  # small counts need a long base
        small, large = (self._evaluations(kind, whole, part, k) for part in (fewer, size))
        growth = min(max(math.log(large / small, size / fewer), 0.0), 1.0)
        return Effort(rows, kind.name, min(large * (rows / size) ** growth, float(rows)))

    def _evaluations(self, kind: type[Method], whole: Workload, size: int, k: int) -> float:
        sites, labels = distinct(whole.space.take(np.arange(size)))
        method, order = kind.build_for(sites, whole)
        segment = Segment(method, labels.take(order))
        found = Searcher.over(segment, size, self.threads).knn(self.queries, k=k)
        return max(float(found.evaluations.mean()), 1.0)


@dataclass(frozen=True, eq=False)
class _PowerLaws:
    """The mass of a ball around each point by its radius, below what a sample resolves.

    `distances` are each point's increasing distances to its nearest of `sites` sampled rows.
    The ball out to the j-th of them holds a share of the data whose law is known, whatever the
    distribution. Each point has its own density, which its stable rank shows, and from there its
    balls shrink as those of `typical` points do (after Tao, Faloutsos and Papadias).
    """

    distances: Array
    sites: int

    def neighbor_distance(self, k: int, rows: int, typical: "_PowerLaws") -> Array:
        """The distance to the k-th nearest among `rows` rows."""
        if rows == self.sites:
            return self.distances[:, k - 1]
        copies = self._copies(rows)
        wanted = _log_mass(np.maximum(k - copies, 1), rows)
        radii = np.exp(self._offsets(wanted, typical) + np.interp(wanted, *typical._curve))
        if rows > self.sites and k <= self.distances.shape[1]:
            radii = np.fmin(radii, self.distances[:, k - 1])  # more rows can only be nearer
        return np.where(copies >= k, 0.0, np.nan_to_num(radii))

    def matches(self, radii: Array, rows: int, typical: "_PowerLaws") -> Array:
        """How many of `rows` rows lie within radii so small that the sample has few inside."""
        inside = ((self.distances > 0) & (self.distances <= radii[:, None])).sum(axis=1)
        offsets = self._offsets(_log_mass(inside.clip(1), self.sites), typical)
        with np.errstate(divide="ignore"):
            share = np.exp(np.interp(np.log(radii) - offsets, *typical._curve[::-1]))
        # The law may not stray further from the count than chance would.
        margin, growth = 1 + np.sqrt(inside), rows / self.sites
        expected = np.nan_to_num(share * self.sites).clip(inside - margin, inside + margin)
        return np.asarray(
            self._copies(rows) + inside * min(growth, 1) + expected * max(growth - 1, 0)
        )

    def _copies(self, rows: int) -> Array:
        """A lone copy may be the query itself, or its one twin, so it is not multiplied."""
        zeros = (self.distances == 0).sum(axis=1)
        return np.asarray(np.minimum(zeros, 1) + np.maximum(zeros - 1, 0) * rows / self.sites)

    @cached_property
    def _logs(self) -> Array:
        """The logs of the positive, finite distances, followed by NaN."""
        usable = (self.distances > 0) & (self.distances < np.inf)
        return np.sort(np.log(np.where(usable, self.distances, np.nan)))

    def _offsets(self, log_mass: Array, typical: "_PowerLaws") -> Array:
        """How much larger each point's balls are than typical ones, near this mass."""
        ranks = np.maximum(np.exp(log_mass) * self.sites, _STABLE_RANK).round().astype(int)
        ranks = np.minimum(ranks, np.isfinite(self._logs).sum(axis=1)).clip(1)
        usual = np.interp(_log_mass(ranks, self.sites), *typical._curve)
        return np.asarray(self._logs[np.arange(len(ranks)), ranks - 1] - usual)

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        """Log masses and their median log radii, carried below the first rank as a power law."""
        logs = self._logs[:, np.isfinite(self._logs).any(axis=0)]
        if logs.shape[1] < 2:
            return np.zeros(1), np.zeros(1)
        masses = _log_mass(np.arange(1, logs.shape[1] + 1), self.sites)
        radii, last = np.nanmedian(logs, axis=0), min(_STABLE_RANK, len(masses)) - 1
        slope = (radii[last] - radii[0]) / (masses[last] - masses[0])
        return np.r_[masses[0] - 100, masses], np.r_[radii[0] - 100 * slope, radii]


def _log_mass(rank: Array, rows: int) -> Array:
    """The median share of the data within a point's neighbor of this rank."""
    return np.asarray(np.log((rank - 1 / 3) / (rows + 1 / 3)))


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Predictions for the data, or for `n` rows drawn from the same source."""

    study: Study
    _counted: dict[float, float] = field(default_factory=dict, init=False)  # pairs, by radius

    def __repr__(self) -> str:
        return f"Forecast(from {len(self.study.sample):,} of {len(self.study.space):,} rows)"

    def join_size(self, radius: float, *, n: int | None = None) -> float:
        """How many pairs `Index.pairs(radius)` would return.

        The share of close pairs does not depend on n, so it is counted in the sample. Where that
        holds too few, the correlation dimension of its closest pairs carries the count down.
        """
        radius, size = float(checked_radii(float(radius))), len(self.study.sample)
        pairs, sampled = math.comb(self._rows(n), 2), math.comb(size, 2)
        seen = self._pairs_within(radius)
        if seen < _ENOUGH_PAIRS and pairs > sampled:
            return seen + self._closest_pairs_within(radius, seen) * (pairs / sampled - 1)
        return seen * (pairs / sampled)

    def mean_matches(self, radius: float, *, n: int | None = None) -> float:
        """How many other rows lie within `radius` of a row, on average."""
        return 2 * self.join_size(radius, n=n) / self._rows(n)

    def matches(self, queries: Any, radius: ArrayLike, *, n: int | None = None) -> Array:
        """What `Index.count(queries, radius)` would return, as floats."""
        asked, rows, size = self._read(queries), self._rows(n), len(self.study.sample)
        radii = radius_for_each(checked_radii(radius), len(asked))
        seen = self.study.index.count(asked, radii)
        predicted = seen * (rows / size)
        if len(few := np.flatnonzero(seen < min(_ENOUGH_MATCHES, size))):
            predicted[few] = self._laws(asked.take(few), _RANKS).matches(
                radii[few], rows, self._sampled_laws
            )
        return np.asarray(predicted.clip(max=rows))

    def selectivity(self, queries: Any, radius: ArrayLike, *, n: int | None = None) -> Array:
        """The share of all rows that lie within `radius` of each query."""
        return self.matches(queries, radius, n=n) / self._rows(n)

    def neighbor_distance(self, queries: Any = None, *, k: int = 10, n: int | None = None) -> Array:
        """The distance to the k-th neighbor of each query, or of each of some sampled rows."""
        rows, own = self._rows(n) - (queries is None), queries is None
        if checked_count(k, "k") > rows:
            raise ValueError(f"k is {k} but there are only {rows} rows to find")
        ranks = max(_RANKS, math.ceil(3 * k * len(self.study.sample) / rows))
        if not own:
            laws = self._laws(self._read(queries), ranks)
        else:
            laws = self._sampled_laws if ranks == _RANKS else self._laws(None, ranks)
        return _on_ties(laws.neighbor_distance(k, rows, self._sampled_laws), laws.distances)

    def effort(self, *, k: int = 10, n: int | None = None) -> Effort:
        """The method that an index would choose, and its distance evaluations for one query."""
        return self._trials.effort(self._rows(n), checked_count(k, "k"))

    @cached_property
    def _trials(self) -> _TrialIndexes:
        return _TrialIndexes(self.study)

    def _rows(self, n: int | None) -> int:
        return len(self.study.space) if n is None else checked_count(n, "n", 2)

    def _read(self, queries: Any) -> Space:
        sample = self.study.sample
        return Space(sample.read(queries), sample.metric)

    @cached_property
    def _sampled_laws(self) -> _PowerLaws:
        return self._laws(None, _RANKS)

    def _laws(self, queries: Space | None, ranks: int) -> _PowerLaws:
        study, own = self.study, queries is None
        size = len(study.sample)
        if queries is None:
            queries = study.first(
                max(study.survey.affordable(4096, fewest=1000, seconds=0.1), 1000)
            )
        found = study.index.knn(queries, k=min(ranks + own, size))
        return _PowerLaws(found.distances[:, int(own) :], size - own)

    def _pairs_within(self, radius: float) -> float:
        if radius not in self._counted:
            self._counted[radius] = self._mean_others_within(radius) * len(self.study.sample) / 2
        return self._counted[radius]

    def _mean_others_within(self, radius: float) -> float:
        """In the sample, from as many centers as the size of their balls makes affordable."""
        study, size = self.study, len(self.study.sample)
        counts = study.index.count(study.first(128), radius)
        centers = max(int(study.affordable(0.1) / max(counts.mean(), 1)), len(counts))
        if len(study.survey) == size > len(counts) and np.median(counts) < NEIGHBORS:
            lists = study.graph().distances  # which the other diagnoses need anyway
            others = (lists <= radius).sum(axis=1, dtype=float)
            if len(full := np.flatnonzero(others == lists.shape[1])):
                counts = study.index.count(study.survey.space.take(full[:centers]), radius)
                others[full] = counts.mean() - 1
            return float(others.mean())
        if min(centers, size) > len(counts):
            counts = study.index.count(study.first(centers), radius)
        return max(float(counts.mean()) - 1, 0.0)

    def _closest_pairs_within(self, radius: float, seen: float) -> float:
        """The pairs that the sample would hold on average, by Takens' fit to its closest ones."""
        survey = self.study.survey
        if len(survey) < 3 or radius == 0 or radius < survey.floor:
            return seen
        # A close pair is in the lists of both its rows.
        closest = np.sort(self.study.graph().distances, axis=None)[: 2 * _CLOSEST_PAIRS : 2]
        logs = np.log(closest[(closest > 0) & (closest < math.inf)])
        if len(logs) < 3 or logs[-1] == logs[0] or math.log(radius) >= logs[-1]:
            return seen
        exponent = 1 / float(np.mean(logs[-1] - logs[:-1]))
        expected = len(logs) * math.exp(exponent * (math.log(radius) - logs[-1]))
        copies = self._pairs_within(0.0)
        margin = 1 + math.sqrt(max(seen - copies, 0))
        return min(max(copies + expected, seen - margin), seen + margin)


def _on_ties(predicted: Array, seen: Array) -> Array:
    """Where distances take few values, as edit distances do, predict the nearest of those."""
    values = np.unique(seen[seen < math.inf])
    if not len(values) or len(values) > seen.size / 8:
        return predicted
    if (values == values.round()).all():
        return np.where(predicted > 0, np.maximum(predicted.round(), 1), 0.0)
    nearest = values[np.searchsorted(values[1:] / 2 + values[:-1] / 2, predicted)]
    return np.where((predicted > 0) & (predicted < values[-1]) & (nearest > 0), nearest, predicted)


def forecast(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Forecast:
    """Predict result sizes, neighbor distances and search effort from a sample.

    Each method takes `n`, the number of rows to predict for, which may be far more than you have.
    Where the sample is all of the data and `n` is left out, distances and counts are measured.

    >>> square = np.random.default_rng(0).random((5000, 2))
    >>> round(forecast(square).mean_matches(0.005, n=1_000_000), -1)  # pi r^2 n is 78.5
    80.0
    """
    return Forecast(Study.of(data, metric, **options))


@dataclass(frozen=True)
class Prediction:
    """What to expect among this many rows. Effort takes trial indexes, built when it is read."""

    rows: int
    neighbor_distance: float  # the median, to the k-th
    join_size: float
    _effort: Callable[[], Effort] = field(repr=False, compare=False)

    @property
    def method(self) -> str:
        return self._effort().method

    @property
    def evaluations(self) -> float:
        """For one query."""
        return self._effort().evaluations

    def to_dict(self) -> dict[str, Any]:
        return attributes(self, "rows", "method", "evaluations", "neighbor_distance", "join_size")


@dataclass(frozen=True, eq=False, repr=False)
class SearchCosts(Finding):
    """Searches for k neighbors, and joins at `radius`: today's median distance to the k-th."""

    title: ClassVar[str] = "What search will cost"

    k: int
    radius: float
    sizes: tuple[Prediction, ...]

    def facts(self) -> dict[str, str]:
        return {f"At {size.rows:,} rows": self._in_words(size) for size in self.sizes}

    def _in_words(self, size: Prediction) -> str:
        finds = (
            f"neighbor {self.k} at {amount(size.neighbor_distance)}; "
            f"{amount(size.join_size)} pairs within {amount(self.radius)}"
        )
        if self.sizes[0].rows < WORTH_AN_INDEX:  # trial indexes would only cost time to compile
            return finds
        return f"{amount(size.evaluations)} distances a query ({size.method}); {finds}"


def search_costs(
    data: Any, metric: MetricLike = None, *, k: int = 10, **options: Unpack[Options]
) -> SearchCosts:
    """The main predictions of `forecast` for n, 10 n and 100 n rows.

    >>> costs = search_costs(np.random.default_rng(0).random((2000, 2)))
    >>> [f"{size.neighbor_distance:.1g}" for size in costs.sizes]  # sqrt(10 / (pi n))
    ['0.04', '0.01', '0.004']
    """
    study, k = Study.of(data, metric, **options), checked_count(k, "k")
    study.require_distinct(2 * k)
    future, sizes = Forecast(study), list[Prediction]()
    for n in (factor * len(study.space) for factor in _FACTORS):
        reach = float(np.quantile(future.neighbor_distance(k=k, n=n), 0.5, method="lower"))
        if (radius := sizes[0].neighbor_distance if sizes else reach) == np.inf:
            raise NotMeasurableError("most neighbors are infinitely far away")
        effort = cache(partial(future.effort, k=k, n=n))
        sizes.append(Prediction(n, reach, future.join_size(radius, n=n), effort))
    return SearchCosts(k, radius, tuple(sizes))
