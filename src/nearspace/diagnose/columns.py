"""The weights hidden in a distance: how much of it each column makes."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace.diagnose.finding import Finding, percent
from nearspace.diagnose.study import NotMeasurableError, Options, Study
from nearspace.metrics import Metric, MetricLike, euclidean
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.sphere import Angle, GreatCircle
from nearspace.points import Dense
from nearspace.space import Space
from nearspace.tables.applied import Applied
from nearspace.tables.mixed import Mixed
from nearspace.tables.terms import terms_of

_MOST_TERMS = 2_000_000  # pairs times columns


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
        largest = [f"{name} {percent(share)}" for name, share in list(self.shares.items())[:4]]
        return {
            "Largest shares": ", ".join(largest),
            "Effective columns": f"{self.effective_columns:.3g} of {len(self.shares):,}",
        }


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
    sample = as_sum(study.first(20_000))
    terms = terms_of(sample.metric, sample.points)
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
    named = {terms.names[i]: share for i, share in zip(order, shares, strict=True)}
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


def as_sum(space: Space) -> Space:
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
