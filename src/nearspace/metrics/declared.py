"""Give a distance its axioms: declare those that no items are found to break, or symmetrize it."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any, Literal

import numpy as np

from nearspace._jit import Array, kernel, record, run_chunks, thread_count
from nearspace._jit.vectors import minimum
from nearspace.metrics.base import PSEUDOMETRIC, Axioms, DistanceKernel, Metric
from nearspace.metrics.choice import MetricLike, as_metric, choose
from nearspace.metrics.function import Function
from nearspace.metrics.matrix import raw_matrix
from nearspace.metrics.transforms import Derived, SameDistance
from nearspace.points import Points
from nearspace.stored import stored

TOLERANCE = 1e-9  # a relative difference below this is rounding
_INSIDE = ".inner.function"  # of a `Declared`
_SPOT_CHECK = 24  # items in each sample


@dataclass(frozen=True)
class Witness:
    """Rows of the data that break an axiom, and the distances that show it."""

    axiom: str
    rows: tuple[int, ...]
    distances: tuple[float, ...]

    def __str__(self) -> str:
        values = [f"{distance:.12g}" for distance in self.distances]
        sentence = {
            "nonnegativity": "D({0}, {1}) = {d[0]}",
            "identity": "D({0}, {0}) = {d[0]}, not 0",
            "isolation": "D({0}, {1}) = 0, but the items differ",
            "symmetry": "D({0}, {1}) = {d[0]} but D({1}, {0}) = {d[1]}",
            "triangle": "D({0}, {2}) > D({0}, {1}) + D({1}, {2}): {d[0]} > {d[1]} + {d[2]}",
        }[self.axiom]
        return sentence.format(*self.rows, d=values)


def find_counterexamples(matrix: Array, rows: Array, threads: int | None = None) -> list[Witness]:
    """One for each broken axiom but isolation. `rows` names the items of the square matrix."""
    found = (
        _against_sign(matrix, rows),
        _against_identity(matrix, rows),
        _against_symmetry(matrix, rows),
        _against_triangle(matrix, rows, threads),
    )
    return [witness for witness in found if witness]


def _witness(axiom: str, rows: Array, places: tuple[int, ...], *distances: float) -> Witness:
    return Witness(axiom, tuple(int(rows[p]) for p in places), tuple(map(float, distances)))


def _noise(matrix: Array) -> float:
    """What a formula such as 1 - x may lose, in units of a typical distance."""
    finite = matrix[np.isfinite(matrix) & (matrix > 0)]
    return 1e-14 * float(np.median(finite[:: len(finite) // 1000 + 1])) if len(finite) else 0.0


def _against_sign(matrix: Array, rows: Array) -> Witness | None:
    if (valid := matrix >= 0).all():
        return None
    a, b = divmod(int(valid.argmin()), len(matrix))
    return _witness("nonnegativity", rows, (a, b), matrix[a, b])


def _against_identity(matrix: Array, rows: Array) -> Witness | None:
    own = np.abs(matrix.diagonal())
    if not (own > _noise(matrix)).any():
        return None
    worst = int(np.nanargmax(own))
    return _witness("identity", rows, (worst,), matrix[worst, worst])


def _against_symmetry(matrix: Array, rows: Array) -> Witness | None:
    broken = matrix > matrix.T + TOLERANCE * np.abs(matrix.T) + _noise(matrix)
    if not broken.any():
        return None
    gaps = np.subtract(matrix, matrix.T, out=np.zeros_like(matrix), where=broken)
    a, b = divmod(int(gaps.argmax()), len(matrix))
    return _witness("symmetry", rows, (a, b), matrix[a, b], matrix[b, a])


def _against_triangle(matrix: Array, rows: Array, threads: int | None) -> Witness | None:
    """The pair that a detour shortens most, with that detour."""
    detours = shortest_detours(matrix, threads)
    broken = matrix > detours + TOLERANCE * np.abs(detours) + _noise(matrix)
    np.fill_diagonal(broken, False)
    if not broken.any():
        return None
    gains = np.subtract(matrix, detours, out=np.zeros_like(matrix), where=broken)
    a, c = divmod(int(gains.argmax()), len(matrix))
    b = int(np.nanargmin(matrix[a] + matrix[:, c]))
    return _witness("triangle", rows, (a, b, c), matrix[a, c], matrix[a, b], matrix[b, c])


def shortest_detours(matrix: Array, threads: int | None) -> Array:
    """For each a and c, the least D(a, b) + D(b, c)."""
    detours = np.full_like(matrix, np.inf)
    if len(matrix) <= 128:  # quicker than compiling
        for b in range(len(matrix)):
            np.fmin(detours, matrix[:, b, None] + matrix[b], out=detours)
        return detours

    run_chunks(
        partial(relax, detours, matrix, matrix, 0),
        len(matrix),
        thread_count(threads),
        label="Checking",
    )
    return detours


@kernel
def relax(
    shortest: Array, outward: Array, onward: Array, first: int, start: int, stop: int
) -> None:
    """Shorten these rows by paths through the items from `first` on, whose rows are `onward`."""
    for row in range(start, stop):
        best = shortest[row]
        for stop_over in range(len(onward)):
            there, rest = outward[row, first + stop_over], onward[stop_over]
            for column in range(len(best)):
                best[column] = minimum(there + rest[column], best[column])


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
    for witness in find_counterexamples(matrix, rows, 1):
        if getattr(claimed, witness.axiom, True):
            raise ValueError(
                f"this distance is not what it was declared to be: {witness.axiom} fails on "
                f"rows {', '.join(map(str, witness.rows))}, where {witness}. "
                "Repair it, or pass it undeclared to have every item measured"
            )


@stored("metrics.Declared")
@dataclass(frozen=True)
class Declared(SameDistance):
    inner: Metric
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


def declare(metric: MetricLike, axioms: Axioms = PSEUDOMETRIC) -> Declared:
    """Promise that a function or metric has these axioms, so that a search may skip items.

    By default you promise identity, symmetry and the triangle inequality. The claim is tested on
    the data with under 2,000 distances, and if it fails, the error names the rows that break it. A
    false claim that passes the test gives wrong neighbors. This also works as a decorator.

    >>> import nearspace as ns
    >>> gap = declare(lambda a, b: abs(len(a) - len(b)))
    >>> ns.Index(["a", "abc", "abcdef"], gap).knn("xyzw", k=1).indices
    array([[1]])
    """
    if isinstance(metric, FunctionType) and metric.__globals__.get(metric.__name__) is not metric:
        # As a decorator, the result takes the function's name, by which a pickle would look for it.
        metric.__qualname__ = metric.__qualname__.removesuffix(_INSIDE) + _INSIDE
    return Declared(as_metric(metric), Axioms(*axioms))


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
