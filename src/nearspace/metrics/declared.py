"""Let the user declare axioms, and spot-check the claim."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import PSEUDOMETRIC, Axioms, Metric, Ruler
from nearspace.metrics.choice import MetricLike, as_metric, choose
from nearspace.metrics.function import Function
from nearspace.metrics.matrix import raw_matrix
from nearspace.metrics.transforms import Monotone
from nearspace.metrics.witnesses import find_witnesses
from nearspace.points import Points
from nearspace.stored import stored

_SPOT_CHECK = 24  # items in each sample


def sample_matrices(
    metric: Metric, points: Points, size: int, seed: int
) -> Iterator[tuple[Array, Array]]:
    """The rows of each sample, and the distances among them."""
    for rows in _samples(metric, points, size, seed):
        yield rows, _distances(metric, points, rows, rows)


def _samples(metric: Metric, points: Points, size: int, seed: int) -> Iterator[Array]:
    """A random sample, then a crowded one, since some metrics break only at small scales."""
    if len(points) <= size:
        yield np.arange(len(points))
        return
    pool = np.random.default_rng(seed).choice(len(points), min(len(points), size**2 // 3), False)
    yield np.sort(pool[:size])
    nearest = np.argsort(_distances(metric, points, pool[:3], pool), kind="stable")
    yield np.unique(pool[nearest[:, : size // 3]])


def _distances(metric: Metric, points: Points, left: Array, right: Array) -> Array:
    """A bare function is called directly, so that a negative result is seen as it is."""
    queries: Any = points.take(left)
    sites: Any = points.take(right)
    if isinstance(metric, Function) and not metric.compiled:
        values = [float(metric.function(a, b)) for a in queries.items for b in sites.items]
        return np.reshape(values, (len(left), len(right)))
    return raw_matrix(metric, sites, queries)[0]


def require(claimed: Axioms, matrix: Array, rows: Array) -> None:
    for witness in find_witnesses(matrix, rows, 1):
        if getattr(claimed, witness.axiom, True):
            raise ValueError(
                f"this distance is not what it was declared to be: {witness.axiom} fails on "
                f"rows {', '.join(map(str, witness.rows))}, where {witness}. "
                "Repair it, or pass it undeclared to have every site measured"
            )


@stored("metrics.Declared")
@dataclass(frozen=True)
class Declared(Monotone):
    claimed: Axioms

    @property
    def axioms(self) -> Axioms:
        return Axioms(*map(operator.or_, self.claimed, self.inner.axioms))

    @property
    def base(self) -> Metric:
        return self if self.inner.base == self.inner else self.inner.base

    def fit(self, data: Any) -> Metric:
        inner = choose(self.inner, data)
        points = inner.read(data)
        for rows, matrix in sample_matrices(inner, points, _SPOT_CHECK, 0):
            require(self.claimed, matrix, rows)
        return replace(self, inner=inner)

    def ruler(self, sites: Any, queries: Any) -> Ruler:
        return self.inner.ruler(sites, queries)


def declare(metric: MetricLike, axioms: Axioms = PSEUDOMETRIC) -> Declared:
    """Vouch that a function or metric has these axioms, so that search may skip sites.

    The claim is spot-checked on the data, with under 2,000 distances, and refused with a witness
    if it fails. A false claim that passes gives wrong neighbors. This works as a decorator.

    >>> import nearspace as ns
    >>> gap = declare(lambda a, b: abs(len(a) - len(b)))
    >>> ns.Index(["a", "abc", "abcdef"], gap).knn("xyzw", k=1).indices
    array([[1]])
    """
    return Declared(as_metric(metric), Axioms(*axioms))
