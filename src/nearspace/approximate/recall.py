"""Recall, the share of the true neighbors that a search finds, and the check of it on a batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearspace._jit import Array
from nearspace.search.batch import Queries
from nearspace.search.ids import spaced
from nearspace.search.requests import FindNearest
from nearspace.search.results import Neighbors
from nearspace.stored import stored

_Z = 1.96
_ALLOWANCE = 0.007  # of the interval below the target; the promise is 0.01


@stored("approximate.recall.Recall")
@dataclass(frozen=True)
class Recall:
    """Measured against exact search on some queries. A tie with the k-th neighbor counts."""

    value: float
    interval: tuple[float, float]  # 95%
    k: int
    queries: int

    @classmethod
    def of(cls, found: Array, true: Array) -> Self:
        """From two matrices of distances, whose padding does not count, with Wilson's interval.

        One query's neighbors are missed together, so they count as fewer independent trials.
        """
        count, k = found.shape
        wanted = (true < math.inf).sum(axis=1)
        hits = ((found <= true[:, -1:]) & (found < math.inf)).sum(axis=1)
        if not (total := int(wanted.sum())):
            return cls(1.0, (0.0, 1.0), k, count)
        mean = float(hits.sum() / total)
        variance = float(((hits - mean * wanted) ** 2).sum() / total**2)
        trials = min(mean * (1 - mean) / variance, total) if variance > 0 else (wanted > 0).sum()
        pull = _Z * _Z / float(trials)
        middle = (mean + pull / 2) / (1 + pull)
        half = math.sqrt(mean * (1 - mean) * pull + pull * pull / 4) / (1 + pull)
        return cls(mean, (max(middle - half, 0.0), min(middle + half, 1.0)), k, count)

    def shortfall(self, target: float) -> float:
        """By how much the value, or the start of the interval, is too low. It may be negative."""
        return target - min(self.value, self.interval[0] + _ALLOWANCE)

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"recall {self.value:.3f} (95% interval {low:.3f} to {high:.3f}) "
            f"at k = {self.k} on {self.queries:,} queries"
        )


def queries_needed(target: float) -> int:
    """The fewest queries that can show this recall, if none of them misses anything."""
    lowest = max(target - _ALLOWANCE, 0.5)
    return math.ceil(_Z * _Z * lowest / (1 - lowest))


# A smaller batch is checked only if it is plainly unlike the queries of the tuning, since a check
# would take longer than the search.
_LARGE_BATCH, _SMALL_BATCH = 500, 20
_SHARE = 1 / 256  # of a batch that is checked, since an exact search costs about ten of the others
_FEWEST_USUAL, _FEWEST_UNUSUAL = 16, 128  # queries, as they are like those of the tuning or not
_LARGEST_SAMPLE = 256  # that is taken because a smaller one fell short
_WIDENINGS = 1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 256.0, math.inf
_PROBES = 1000  # sites that show the recall of several parts together

Answer = Callable[[FindNearest, Queries | None], Neighbors]
SampleOf = Callable[[Array], Queries]  # the queries of some rows


def checked(
    answer: Answer,
    sample_of: SampleOf,
    request: FindNearest,
    queries: Queries | None,
    target: float,
    medians: Sequence[float] = (),
) -> Neighbors:
    """The answer, from a wider search if that of a sample of its rows falls short of the target.

    A sample grows until it can tell. It starts small if the neighbors are about as far as in the
    tuning, whose `medians` these are.
    """
    found = answer(request, queries)
    count = len(found.distances)
    if count < _SMALL_BATCH or found.certified.all():
        return found
    rank = min(request.k, len(medians)) - 1
    drift = abs(np.mean(found.distances[:, rank] > medians[rank]) - 0.5) if medians else math.nan
    if count < _LARGE_BATCH and (request.allowed or not drift > 0.1 + 1.5 / math.sqrt(count)):
        return found
    usual = queries is not None and drift < 0.08  # it was tuned on queries that it did not hold
    size = max(_FEWEST_USUAL if usual else _FEWEST_UNUSUAL, min(int(_SHARE * count), 2000))
    while True:
        if 3 * size > count:  # a check and a second search would take longer
            return answer(replace(request, widening=math.inf), queries)
        sampled, sample = _sample(request, sample_of, rows := spaced(count, size))
        true = _true_distances(answer, sampled, sample, found.distances[rows])
        measured = Recall.of(found.distances[rows], true)
        # The misses of one query come together, so its recall varies as that of four neighbors.
        chance = math.sqrt(target * (1 - target) / (len(rows) * min(request.k, 4)))
        if measured.value >= target - (chance if usual else chance / 2):
            return replace(found, recall=measured)
        if size >= _LARGEST_SAMPLE or (size >= _FEWEST_UNUSUAL and measured.interval[1] < target):
            break
        size = min(4 * size, _LARGEST_SAMPLE)
    wider = replace(sampled, widening=2 * request.widening)
    factor, measured = _least_widening(answer, wider, sample, true, target)
    return replace(answer(replace(request, widening=factor), queries), recall=measured)


def checked_ahead(
    answer: Answer, sample_of: SampleOf, request: FindNearest, count: int, target: float
) -> tuple[FindNearest, Recall | None]:
    """For `count` queries that are answered later: a request that serves a sample of them."""
    sampled, sample = _sample(request, sample_of, spaced(count, _LARGEST_SAMPLE))
    if (found := answer(sampled, sample)).certified.all():
        return request, None
    true = _true_distances(answer, sampled, sample, found.distances)
    factor, measured = request.widening, Recall.of(found.distances, true)
    if measured.value < target:
        wider = replace(sampled, widening=2 * factor)
        factor, measured = _least_widening(answer, wider, sample, true, target)
    return replace(request, widening=factor), measured


def tuned_together(
    answer: Answer, sample_of: SampleOf, count: int, next_id: int, target: float
) -> tuple[float, Recall | None]:
    """The widening at which parts that were tuned apart reach the target, for some of their sites.

    Only the nearest few of each part count. Among token vectors those are the hardest to find.
    """
    request = FindNearest(next_id, min(10, count - 1))
    request, sample = _sample(request, sample_of, spaced(count, _PROBES))
    if count < 2 or (found := answer(request, sample)).certified.all():
        return 1.0, None
    true = _true_distances(answer, request, sample, found.distances)
    factor, _ = _least_widening(answer, replace(request, k=1), sample, true[:, :1], target)
    if factor == 1 and (measured := Recall.of(found.distances, true)).value >= target:
        return factor, measured
    return _least_widening(answer, replace(request, widening=factor), sample, true, target)


def _sample(request: FindNearest, sample_of: SampleOf, rows: Array) -> tuple[FindNearest, Queries]:
    allowed = request.allowed and request.allowed.for_rows(rows)
    return replace(request, allowed=allowed), sample_of(rows)._replace(rows=np.arange(len(rows)))


def _true_distances(answer: Answer, request: FindNearest, sample: Queries, found: Array) -> Array:
    bounded = sample._replace(radii=np.minimum(sample.radii, found[:, -1]))
    return answer(replace(request, widening=math.inf), bounded).distances


def _least_widening(
    answer: Answer, request: FindNearest, sample: Queries, true: Array, target: float
) -> tuple[float, Recall]:
    for factor in (each for each in _WIDENINGS if each >= request.widening):
        wider = answer(replace(request, widening=factor), sample)
        if (measured := Recall.of(wider.distances, true)).value >= target:
            break
    return factor, measured
