"""The Steinhaus, or biotope, transform: distance relative to how far two items are from anchors."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array, record
from nearspace.errors import InvalidRowsError
from nearspace.metrics.base import SLACK, Axioms, DistanceKernel, Metric, named
from nearspace.metrics.choice import MetricLike, as_metric, choose
from nearspace.metrics.matrix import distance_matrix
from nearspace.metrics.transforms import Derived
from nearspace.points import Dense, Points
from nearspace.points.records import Records
from nearspace.stored import stored


@record
class SteinhausKernel(DistanceKernel):
    inner: DistanceKernel
    sites: Array  # the distances to each anchor
    queries: Array

    def prepare(self, query: int) -> Any:
        return query, self.inner.prepare(query)

    def distance(self, prepared: Any, site: int, cutoff: float) -> float:
        detour = math.inf  # half of it, so that no sum overflows
        for anchor in range(self.sites.shape[1]):
            detour = min(
                detour, 0.5 * self.queries[prepared[0], anchor] + 0.5 * self.sites[site, anchor]
            )
        # The formula solved for the direct distance. The last term covers a product's underflow.
        limit = 2 * detour * cutoff / (2 - cutoff) * SLACK + 1e-307 if cutoff < 1 else math.inf
        direct = self.inner.distance(prepared[1], site, limit)
        if direct > limit:
            return math.inf
        return 0.0 if direct == 0 else direct / (detour + 0.5 * direct)


@stored("metrics.Steinhaus")
@dataclass(frozen=True, eq=False)
class Steinhaus(Derived):
    inner: Metric
    about: Any  # as the user gave it, then as Points

    @property
    def axioms(self) -> Axioms:
        return self.inner.axioms._replace(triangle=self.inner.axioms.prunable)

    def fit(self, data: Any) -> Metric:
        if isinstance(self.about, Points):
            return self
        inner = choose(self.inner, data)
        anchors = inner.read(self.about, inner.read(data))
        if not len(anchors):
            raise ValueError("the Steinhaus transform needs at least one anchor")
        return replace(self, inner=inner, about=anchors.take(np.arange(len(anchors))))

    def read(self, data: Any, like: Records | None = None) -> Records:
        points = self.inner.read(data, None if like is None else like.parts[0])
        distances = distance_matrix(self.inner, self.about, points)
        if len(rows := np.flatnonzero(np.isinf(distances).any(axis=1))):
            raise InvalidRowsError(rows, "is infinitely far from an anchor")
        return Records((points, Dense(distances)))

    def kernel(self, sites: Records, queries: Records) -> DistanceKernel:
        inner = self.inner.kernel(sites.parts[0], queries.parts[0])
        return SteinhausKernel(inner, sites.parts[1].values, queries.parts[1].values)

    def cost(self, sites: Records) -> float:
        return self.inner.cost(sites.parts[0]) + 5 + len(self.about)


@named("biotope")
def steinhaus(metric: MetricLike, about: Any) -> Steinhaus:
    """A distance from 0 to 1 that is relative to how far two items are from an anchor item.

    For the anchor a, it is 2 D(x, y) / (D(x, a) + D(y, a) + D(x, y)). `about` may be a list of
    anchors, of which the one with the least D(x, a) + D(y, a) is used. About the empty set, the
    symmetric difference becomes the Jaccard distance:

    >>> import nearspace as ns
    >>> ns.distance({1, 2, 3}, {2, 3, 4}, steinhaus("symmetric_difference", about=set()))
    0.5
    """
    return Steinhaus(as_metric(metric), about)
