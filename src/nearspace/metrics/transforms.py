"""New metrics from one other: a concave function of its distance, or both of its directions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import power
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
from nearspace.points import Points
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
class BothWaysKernel(DistanceKernel):
    forward: DistanceKernel
    backward: DistanceKernel
    mean: bool

    def prepare(self, query: int) -> Any:
        return query, self.forward.prepare(query)

    def distance(self, prepared: Any, site: int, cutoff: float) -> float:
        there = self.forward.distance(prepared[1], site, math.inf)
        back = self.backward.distance(self.backward.prepare(site), prepared[0], math.inf)
        mean = 0.5 * there + 0.5 * back
        return mean if self.mean or mean != mean else max(there, back)


@stored("metrics.Symmetrized")
@dataclass(frozen=True)
class Symmetrized(Derived):
    inner: Metric
    by: str

    @property
    def axioms(self) -> Axioms:
        return self.inner.axioms._replace(symmetry=True)

    def kernel(self, sites: Any, queries: Any) -> DistanceKernel:
        kernels = self.inner.kernel(sites, queries), self.inner.kernel(queries, sites)
        return BothWaysKernel(*kernels, self.by == "mean")

    def cost(self, sites: Any) -> float:
        return 2 * self.inner.cost(sites)


def symmetrize(metric: MetricLike, by: Literal["mean", "max"] = "mean") -> Symmetrized:
    """The mean, or the larger, of the distances there and back. The other axioms carry over.

    >>> import nearspace as ns
    >>> ns.distance(1, 5, symmetrize(lambda a, b: max(b - a, 0)))
    2.0
    """
    if by not in ("mean", "max"):
        raise ValueError(f"by must be 'mean' or 'max', not {by!r}: the minimum breaks triangles")
    return Symmetrized(as_metric(metric), by)
