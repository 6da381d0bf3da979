"""Rows that are far from even their nearest neighbors."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace._jit import Array
from nearspace.diagnose.study import (
    LISTED,
    PER_ROW,
    Finding,
    NotMeasurableError,
    Options,
    Study,
    amount,
)
from nearspace.metrics import MetricLike
from nearspace.search.arguments import checked_count

_SUSPECTS = 64  # rows from outside the sample
_FENCE = 3.0  # interquartile ranges above the third quartile, in log distance
_LONELIER = 8.0  # times the score of a row's own neighbors


@dataclass(frozen=True, eq=False, repr=False)
class Outliers(Finding):
    """For each of `rows`, its distance to its k-th neighbor in the sample; largest first."""

    title: ClassVar[str] = "Outliers"

    k: int
    median: float
    rows: Array = field(metadata=PER_ROW)
    distances: Array = field(metadata=PER_ROW)
    flagged: Array  # the rows that stand apart, most isolated first

    @property
    def most_isolated(self) -> list[dict[str, Any]]:
        """The first few rows, flagged or not."""
        pairs = zip(self.rows[:LISTED].tolist(), self.distances.tolist(), strict=False)
        return [{"row": r, "distance": d, "flagged": r in self.flagged} for r, d in pairs]

    def facts(self) -> dict[str, str]:
        largest = f"largest {amount(self.distances[0])} at row {self.rows[0]}"
        return {
            f"Distance to neighbor {self.k}": f"median {amount(self.median)}, {largest}",
            "Rows that stand apart": f"{len(self.flagged):,}" if len(self.flagged) else "none",
        }


def outliers(
    data: Any, metric: MetricLike = None, *, k: int = 10, **options: Unpack[Options]
) -> Outliers:
    """Rank rows by the distance to their k-th neighbor, and flag those that stand apart.

    A thin tail is not enough. A flagged row is far out among the scores, and also either farther
    from its neighbors than nine in ten random pairs are apart, or much lonelier than they are.
    Beside the sample, the 64 rows farthest from its middle are scored, which takes one scan.

    >>> rows = np.random.default_rng(0).normal(size=(500, 3))
    >>> rows[77] = 9
    >>> outliers(rows).flagged
    array([77])
    """
    study, k = Study.of(data, metric, **options), checked_count(k, "k")
    study.require_distinct(2 * k + 1)
    distances, indices = study.graph(k)
    rows, scores, around = study.distinct_rows, distances[:, k - 1], indices[:, :k]
    pairs = study.pairs.distances[study.pairs.distances > 0]
    if not (len(pairs) and 0 < np.median(scores) < np.inf):
        raise NotMeasurableError("most neighbors are at a distance of 0 or infinity")
    low, median, high = np.quantile(scores, [0.25, 0.5, 0.75], method="lower")
    if len(suspects := _suspects(study)):
        found = study.survey.index(len(rows)).knn(study.space.take(suspects), k=k)
        rows, around = np.r_[rows, suspects], np.r_[around, found.indices]
        scores = np.r_[scores, found.distances[:, -1]]
    far_out = np.flatnonzero(scores / high > (high / (low or median)) ** _FENCE)
    typical, wide = np.quantile(pairs, [0.5, 0.9])
    power = 2 if study.squared else 1
    lonely = np.median(scores[around[far_out]], axis=1) * _LONELIER**power
    bar = np.minimum(wide, np.maximum(lonely, typical / 4**power))
    flagged, order = far_out[scores[far_out] > bar], np.lexsort((rows, -scores))
    apart = rows[order[np.isin(order, flagged)]]
    return Outliers(k, float(median), rows[order], scores[order], apart)


def _suspects(study: Study) -> Array:
    """The rows outside the sample that are farthest from a central one."""
    size = len(study.space)
    if size == len(study.sample) or size > study.affordable(0.5):
        return np.empty(0, np.int64)
    some = study.first(32)
    middle = np.median(some.matrix(some.points, study.threads), axis=1).argmin()
    distances = study.space.matrix(some.points.take(np.array([middle])), study.threads)[0]
    distances[study.rows] = -1
    count = min(_SUSPECTS, size - len(study.sample))
    return np.argpartition(-distances, count - 1)[:count]
