"""What the lists of nearest neighbors show: hubs, copies, and the dimension."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace import dimension
from nearspace._jit import Array
from nearspace.diagnose.study import LISTED, PER_ROW, Finding, Options, Study, amount
from nearspace.dimension import Estimate, Pointwise
from nearspace.dimension.scaling import steepest_shown
from nearspace.dimension.survey import FEWEST_POINTS
from nearspace.metrics import MetricLike
from nearspace.nets import exact_copies, greedy
from nearspace.nets.duplicates import radius_among
from nearspace.points.copies import first_copies
from nearspace.search.arguments import checked_count
from nearspace.text import counted

_HUB = 5  # a hub is in this many times its fair number of lists
_LOCAL_POINTS = 500
_MOST_BALLS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Hubs(Finding):
    """For each of `rows`, how many others count it among their k nearest. The mean is k."""

    title: ClassVar[str] = "Hubs and orphans"

    k: int
    rows: Array = field(metadata=PER_ROW)
    occurrences: Array = field(metadata=PER_ROW)
    hubs: Array = field(metadata=PER_ROW)  # the rows in over 5 k lists, most listed first
    orphans: Array = field(metadata=PER_ROW)  # the rows in none

    @property
    def skewness(self) -> float:
        """The usual measure of hubness: near 0 in few dimensions, and above 3 where hubs rule."""
        offsets = self.occurrences - self.k
        return float(np.mean(offsets**3) / offsets.std() ** 3) if offsets.std() > 1e-9 else 0.0

    @property
    def hub_share(self) -> float:
        """The share of all places in neighbor lists that hubs take."""
        return float(
            self.occurrences[self.occurrences > _HUB * self.k].sum() / self.k / len(self.rows)
        )

    @property
    def orphan_share(self) -> float:
        return len(self.orphans) / len(self.rows)

    @property
    def largest(self) -> list[dict[str, int]]:
        """The first few hubs, each with the number of lists that it is in."""
        counts = np.sort(self.occurrences)[::-1]
        pairs = zip(self.hubs[:LISTED], counts, strict=False)
        return [{"row": int(row), "lists": round(count)} for row, count in pairs]

    def facts(self) -> dict[str, str]:
        most = counted(round(self.occurrences.max()), "row")
        return {"Hubs": f"The most popular row is among the {self.k} nearest of {most}."}


def hubs(data: Any, metric: MetricLike = None, *, k: int = 10, **options: Unpack[Options]) -> Hubs:
    """Count how often each sampled row is among another's k nearest.

    Copies count once, and rows that tie for the last places share them, so neither makes a false
    hub. The cost is one neighbor search of the sample; pass `sample=len(data)` for every row.

    >>> found = hubs(np.vstack([np.zeros(20), np.eye(20)]), k=1)
    >>> found.largest
    [{'row': 0, 'lists': 20}]
    """
    study, k = Study.of(data, metric, **options), checked_count(k, "k")
    distances, indices = study.graph(k)
    last = distances[:, k - 1 : k]
    nearer, tied = distances < last, distances == last
    spare = (k - nearer.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True)
    counts = np.bincount(indices.ravel(), (nearer + tied * spare).ravel(), len(indices))
    order = np.argsort(study.distinct_rows)
    rows, counts = study.distinct_rows[order], counts[order]
    popular = np.flatnonzero(counts > _HUB * k)
    popular = popular[np.argsort(-counts[popular], kind="stable")]
    return Hubs(k, rows, counts, rows[popular], rows[counts == 0])


@dataclass(frozen=True, eq=False, repr=False)
class Copies(Finding):
    """Of the `rows` checked, `exact` repeat an earlier one.

    A further `indistinct` rows are at a distance of 0 from an earlier one, although they differ.
    """

    title: ClassVar[str] = "Duplicates"

    rows: int
    exact: int
    largest: list[dict[str, int]]  # the first `row` of the largest groups, and their `times`
    near_radius: float  # below this lie near duplicates; 0 if none stand out
    near_share: float  # of the sample's different rows, those that near to another in the sample
    nearest: Array = field(metadata=PER_ROW)  # the distance from each of those rows to the next
    indistinct: int = 0

    @property
    def share(self) -> float:
        return self.exact / self.rows

    def facts(self) -> dict[str, str]:
        repeat = f"{self.exact:,} repeat{'s' * (self.exact == 1)}" if self.exact else "none repeats"
        return {"Copies": f"Of {self.rows:,} rows, {repeat} an earlier one."}


def duplicates(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Copies:
    """Count exact copies, and look in the sample for a gap that sets near duplicates apart.

    Exact copies are those of `nets.exact_copies`, counted in all rows. Items that cannot be hashed
    are counted in the sample, by distance. `nets.duplicates` lists the groups.

    >>> found = duplicates([5, 1, 5, 2, 5, 1])
    >>> found.exact, found.largest
    (3, [{'row': 0, 'times': 3}, {'row': 1, 'times': 2}])
    """
    study = Study.of(data, metric, **options)
    first, indistinct = _exact_copies(study)
    sizes = np.bincount(first)
    exact = len(first) - int(np.count_nonzero(sizes))
    copied = np.flatnonzero(sizes > 1)
    most = copied[np.argsort(-sizes[copied], kind="stable")[:LISTED]]
    largest = [{"row": int(row), "times": int(sizes[row])} for row in most]
    return Copies(len(first), exact, largest, *_near(study), indistinct)


def _exact_copies(study: Study) -> tuple[Array, int]:
    """Each row's first copy, and how many more rows repeat an earlier one to the metric alone."""
    space, usable = study.space, study.usable
    if study.first(1).points.keys() is None:
        groups = study.survey.for_each_row(np.arange(len(study.survey), dtype=float)).astype(int)
        earliest = np.full(len(study.survey), len(space))
        np.minimum.at(earliest, groups, np.sort(study.rows))
        return earliest[groups], 0
    matrix = isinstance(study.data, np.ndarray) and study.data.ndim == 2
    if study.file:
        first = study.file.copies
    elif space.metric.axioms.isolation or not (study.named or study.texts(usable[:1]) or matrix):
        return first_copies(space.points), 0
    else:
        first = exact_copies(study.data)
    told_apart = np.count_nonzero(np.bincount(first_copies(space.points)[usable]))
    return first, max(int(np.count_nonzero(np.bincount(first[usable])) - told_apart), 0)


def _near(study: Study) -> tuple[float, float, Array]:
    if len(study.survey) < 3:
        return 0.0, 0.0, np.empty(0)
    distances, indices = study.graph()
    some = np.arange(min(len(distances), 4096))
    radius = radius_among(study.space.metric, some, distances[some], indices[some])
    nearest = distances[:, 0].copy()
    return radius, float(np.mean(nearest <= radius)) if radius else 0.0, nearest


@dataclass(frozen=True, eq=False, repr=False)
class Dimensions(Finding):
    """The sample's `intrinsic` dimension. The other estimates are made when they are first read."""

    title: ClassVar[str] = "Dimension"

    intrinsic: Estimate
    rows: int
    _study: Study = field(metadata=PER_ROW)

    @cached_property
    def correlation(self) -> Estimate | None:
        """None where the sample is too small to show a dimension so high."""
        survey = self._study.merged
        too_high = self.intrinsic.value > steepest_shown(len(survey))
        return None if too_high else dimension.correlation(survey)

    @cached_property
    def pointwise(self) -> Pointwise:
        """The dimension around each of some sampled rows."""
        survey = self._study.merged
        return dimension.pointwise(survey, queries=survey.sample(_LOCAL_POINTS))

    @cached_property
    def balls(self) -> Array:
        """The covering curve: so many balls, of the matching `radii`, cover the sample."""
        size = len(self._study.survey)
        most = min(max(self._study.affordable(0.15) // size, 64), _MOST_BALLS, size // 4)
        return np.unique(np.geomspace(1, most, 40).round().astype(int))

    @cached_property
    def radii(self) -> Array:
        order = greedy(self._study.survey.space, n=int(self.balls[-1]), threads=self._study.threads)
        return np.asarray(np.append(order.radii[1:], order.covering_radius)[self.balls - 1])

    @property
    def is_clear(self) -> bool:
        """Whether the estimate is reliable, and its interval spans less than a factor of 3."""
        low, high = self.intrinsic.interval
        return bool(self.intrinsic.reliable and high < 3 * low)

    def facts(self) -> dict[str, str]:
        return self.overall_facts() | self.local_facts() | self.covering_facts()

    def overall_facts(self) -> dict[str, str]:
        estimate = self.intrinsic
        if not estimate.reliable:
            return {"Dimension": f"Unclear: {estimate.summary}."}
        size, low, high = map(rounded_dimension, (estimate.value, *estimate.interval))
        ways = f"independent way{'s' * (size != '1')} for a row to differ from its neighbors"
        return {"Dimension": f"About {size} {ways}{f' ({low} to {high})' * (low != high)}."}

    def local_facts(self) -> dict[str, str]:
        values = self.pointwise.values[np.isfinite(self.pointwise.values)]
        ends = map(rounded_dimension, np.quantile(values, [0.1, 0.9])) if len(values) else ()
        return {"At 8 rows in 10": " to ".join(ends) or "no answer"}

    def covering_facts(self) -> dict[str, str]:
        return {"Covered by": f"{self.balls[-1]:,} balls of radius {amount(self.radii[-1])}"}


def rounded_dimension(value: float) -> str:
    return f"{value:.0f}" if value >= 9.95 else f"{value:.2g}"


def dimensions(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Dimensions:
    """The estimates of `nearspace.dimension` on the sample, and its covering curve.

    The curve comes from the greedy order, so each radius is at most twice the best possible.

    >>> from nearspace import datasets
    >>> round(dimensions(datasets.swiss_roll(2000)).intrinsic.value)
    2
    """
    study = Study.of(data, metric, **options)
    study.require_distinct(FEWEST_POINTS)
    return Dimensions(dimension.intrinsic(study.merged), len(study.space), study)
