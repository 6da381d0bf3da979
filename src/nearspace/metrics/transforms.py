"""New metrics from one other: a concave function of its distance, or the Steinhaus transform."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import power
from nearspace.errors import InvalidRowsError
from nearspace.metrics.base import (
    FEW_ROUNDINGS,
    SLACK,
    Axioms,
    DistanceKernel,
    Embedding,
    Filler,
    Metric,
    named,
)
from nearspace.metrics.choice import MetricLike, as_metric, choose
from nearspace.metrics.matrix import distance_matrix
from nearspace.points import Dense, Points
from nearspace.points.records import Records
from nearspace.stored import stored

_UP = 1 + FEW_ROUNDINGS  # undoes the rounding of a curve's value
_TINY = 5e-324  # and its underflow


class Transform(Protocol):
    """An increasing function of a distance."""

    def value(self, distance: float) -> float: ...

    def inverse(self, value: float) -> float:
        """It is rounded up, so that it may prune."""


@stored("metrics.Scale")
@record
class Scale(NamedTuple):
    factor: float

    def value(self, distance: float) -> float:
        scaled = distance * self.factor
        return math.nan if scaled == math.inf and distance < math.inf else scaled

    def inverse(self, value: float) -> float:
        return (value + _TINY) * _UP / self.factor


@stored("metrics.Snowflake")
@record
class Snowflake(NamedTuple):
    exponent: float

    def value(self, distance: float) -> float:
        return math.sqrt(distance) if self.exponent == 0.5 else power(distance, self.exponent)

    def inverse(self, value: float) -> float:
        value *= _UP
        return value * value if self.exponent == 0.5 else power(value, 1 / self.exponent)


@stored("metrics.Bounded")
@record
class Bounded(NamedTuple):
    scale: float

    def value(self, distance: float) -> float:
        half = 0.5 * distance  # halves cannot overflow when added
        return 1.0 if distance == math.inf else half / (0.5 * self.scale + half)

    def inverse(self, value: float) -> float:
        value = (value + _TINY) * _UP
        return self.scale * value / (1 - value) if value < 1 else math.inf


@stored("metrics.Schoenberg")
@record
class Schoenberg(NamedTuple):
    rate: float

    def value(self, distance: float) -> float:
        return -math.expm1(-self.rate * distance)

    def inverse(self, value: float) -> float:
        value = (value + _TINY) * _UP
        return -math.log1p(-value) / self.rate if value < 1 else math.inf


@record
class CurveKernel(DistanceKernel):
    inner: DistanceKernel
    curve: Transform

    def prepare(self, query: int) -> Any:
        return self.inner.prepare(query)

    def inverse(self, distance: float) -> float:
        return distance if distance == math.inf else self.curve.inverse(max(distance, 0.0))

    def to_base(self, distance: float) -> float:
        return self.inner.to_base(self.inverse(distance))

    def distance(self, prepared: Any, site: int, cutoff: float) -> float:
        limit = self.inverse(cutoff) * SLACK + _TINY
        distance = self.inner.distance(prepared, site, limit)
        return math.inf if distance > limit else self.curve.value(distance)


@record
class UserCurveKernel(DistanceKernel):
    inner: DistanceKernel
    function: Any

    def prepare(self, query: int) -> Any:
        return self.inner.prepare(query)

    def distance(self, prepared: Any, site: int, cutoff: float) -> float:
        distance = self.inner.distance(prepared, site, math.inf)
        value = float(self.function(distance)) if distance == distance else distance
        return value if value >= 0 else math.nan


class Derived(Metric):
    """A metric on the points of another."""

    inner: Metric

    @property
    def fault(self) -> str:  # type: ignore[override]
        return self.inner.fault

    @property
    def axioms(self) -> Axioms:
        return self.inner.axioms

    @property
    def reads_tables(self) -> bool:
        return self.inner.reads_tables

    def describe(self) -> str:
        return f"transformed {self.inner.describe()}"

    def fit(self, data: Any) -> Metric:
        return replace(self, inner=choose(self.inner, data))  # type: ignore[type-var]

    def read(self, data: Any, like: Any = None) -> Points:
        return self.inner.read(data, like)

    def cost(self, sites: Any) -> float:
        return self.inner.cost(sites) + 5


class Monotone(Derived):
    """It orders pairs as the inner metric does, and so inherits its fastest method."""

    @property
    def base(self) -> Metric:
        return self.inner.base

    def embedding(self, sites: Any) -> Embedding | None:
        return self.inner.embedding(sites)

    def coordinates(self, points: Any) -> Array:
        return self.inner.coordinates(points)


class SameDistance(Monotone):
    """It has the inner metric's distances, and differs in what it reads or declares."""

    @property
    def signed(self) -> bool:
        return self.inner.signed

    @property
    def similarity_at_zero(self) -> float | None:
        return self.inner.similarity_at_zero

    @property
    def scans_in_tiles(self) -> bool:
        return self.inner.scans_in_tiles

    def describe(self) -> str:
        return self.inner.describe()

    def fit(self, data: Any) -> Metric:
        return self

    def kernel(self, sites: Any, queries: Any) -> DistanceKernel:
        return self.inner.kernel(sites, queries)

    def filler(self, kernel: Any, sites: Any, queries: Any) -> Filler | None:
        return self.inner.filler(kernel, sites, queries)

    def cost(self, sites: Any) -> float:
        return self.inner.cost(sites)


@stored("metrics.Curved")
@dataclass(frozen=True)
class Curved(Monotone):
    inner: Metric
    curve: Scale | Snowflake | Bounded | Schoenberg
    shape: str  # records compare by their numbers alone

    def embedding(self, sites: Any) -> Embedding | None:
        embedding = self.inner.embedding(sites)
        sharp = self.shape == "scaled" or (self.shape == "snowflake" and self.curve[0] > 1e-3)
        # Where a curve is nearly flat, its inverse is too coarse to count sites unmeasured.
        return (
            embedding
            if sharp or embedding is None
            else replace(embedding, most=math.inf, nearly_equal=False)
        )

    def kernel(self, sites: Any, queries: Any) -> DistanceKernel:
        return CurveKernel(self.inner.kernel(sites, queries), self.curve)


@stored("metrics.UserCurved")
@dataclass(frozen=True)
class UserCurved(Derived):
    inner: Metric
    function: Callable[[float], float]

    @property
    def fault(self) -> str:  # type: ignore[override]
        return f"is negative or NaN after the transform, or {self.inner.fault}"

    def kernel(self, sites: Any, queries: Any) -> DistanceKernel:
        return UserCurveKernel(self.inner.kernel(sites, queries), self.function)


def positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return float(value)


@named()
def scaled(metric: MetricLike, factor: float) -> Curved:
    """The metric multiplied by `factor`. You can also write `factor * metric`.

    >>> import nearspace as ns
    >>> ns.distance(1, 4, scaled("euclidean", 2))
    6.0
    """
    return Curved(as_metric(metric), Scale(positive("a factor", factor)), "scaled")


@named()
def snowflake(metric: MetricLike = "euclidean", power: float = 0.5) -> Curved:
    """The metric raised to a power above 0 and at most 1, which shrinks large distances most.

    The order of neighbors is kept, and the dimension of the data is divided by the power.

    >>> import nearspace as ns
    >>> ns.distance(0, 9, snowflake("euclidean", 0.5))
    3.0
    """
    if not 0 < power <= 1:
        raise ValueError(
            f"the power must be above 0 and at most 1, not {power}: "
            "others break the axioms, as the square does on 0, 1, 2 with 4 > 1 + 1"
        )
    return Curved(as_metric(metric), Snowflake(float(power)), "snowflake")


@named()
def bounded(metric: MetricLike = "euclidean", scale: float = 1.0) -> Curved:
    """Turn each distance z into z / (scale + z), which is at most 1.

    >>> import nearspace as ns
    >>> ns.distance(0, 3, bounded("euclidean"))
    0.75
    """
    return Curved(as_metric(metric), Bounded(positive("the scale", scale)), "bounded")


@named()
def schoenberg(metric: MetricLike = "euclidean", rate: float = 1.0) -> Curved:
    """Turn each distance z into 1 - exp(-rate z), which is at most 1.

    >>> import nearspace as ns
    >>> round(ns.distance(0, 1, schoenberg("euclidean")), 3)
    0.632
    """
    return Curved(as_metric(metric), Schoenberg(positive("the rate", rate)), "schoenberg")


def transform(metric: MetricLike, function: Callable[[float], float]) -> UserCurved:
    """Turn each distance z into function(z). A Numba function is compiled into the search.

    The axioms carry over if the function is 0 at 0, positive elsewhere, never decreasing and
    concave. That is tested at points from 1e-6 to 1e9, and a function that fails is refused.

    >>> import nearspace as ns
    >>> ns.distance(0, 9, transform("euclidean", lambda z: min(z, 5)))
    5.0
    """
    _require_concave(function)
    return UserCurved(as_metric(metric), function)


def _require_concave(function: Callable[[float], float]) -> None:
    z = np.concatenate([[0], np.geomspace(1e-6, 1e9, 601)])
    f = np.array([float(function(value)) for value in z.tolist()])
    if f[0] != 0:
        raise ValueError(f"a transform must be 0 at 0, not {f[0]:g}")
    if not (valid := (f[1:] > 0) & (f[1:] < math.inf)).all():
        at = valid.argmin() + 1
        raise ValueError(f"a transform must be positive and finite: f({z[at]:g}) = {f[at]:g}")
    chords = f[:-2] + (f[2:] - f[:-2]) * (z[1:-1] - z[:-2]) / (z[2:] - z[:-2])
    for quality, floor in (("increasing", f[:-2]), ("concave", chords)):
        if (broken := f[1:-1] < floor * (1 - 1e-8)).any():
            near = slice(broken.argmax(), broken.argmax() + 3)
            values = ", ".join(f"f({a:g}) = {b:g}" for a, b in zip(z[near], f[near], strict=True))
            raise ValueError(f"a transform must be {quality}, but {values}")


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
        return replace(self, inner=inner, about=anchors.owned())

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
