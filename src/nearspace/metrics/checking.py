"""Test the axioms on data, and let the user declare them."""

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
from nearspace.metrics.witnesses import (
    Witness,
    against_identity,
    against_symmetry,
    against_triangle,
)
from nearspace.points import Points
from nearspace.points.kinds import items_at, same_item

AXIOMS = ("nonnegativity", *Axioms._fields)

_SPOT_CHECK = 24  # items in each sample


@dataclass(frozen=True)
class Report:
    """What `check` found. It is true if no axiom was broken."""

    witnesses: dict[str, Witness]  # for each broken axiom
    items: int
    tested: int
    exhaustive: bool

    @property
    def axioms(self) -> Axioms:
        """Those that held."""
        return Axioms(*(name not in self.witnesses for name in Axioms._fields))

    def __bool__(self) -> bool:
        return not self.witnesses

    def __str__(self) -> str:
        held = "holds" if self.exhaustive else "holds in the sample"
        lines = [
            f"{name}: {f'fails, {self.witnesses[name]}' if name in self.witnesses else held}"
            for name in AXIOMS
        ]
        return "\n".join([*lines, f"tested on {self.tested:,} of {self.items:,} items"])

    __repr__ = __str__


def check(
    data: Any,
    metric: MetricLike = None,
    *,
    size: int = 300,
    seed: int = 0,
    threads: int | None = None,
) -> Report:
    """Test each axiom, and name the rows that break it. Rounding does not count as a break.

    Up to `size` items, every pair and triple is tested. Beyond that there are two samples of
    `size`: one at random, and one of close neighbors. A sample costs `size` squared distances.

    >>> report = check([0, 1, 2], "sqeuclidean")
    >>> print(report.witnesses["triangle"])
    D(0, 2) > D(0, 1) + D(1, 2): 4 > 1 + 1
    """
    if operator.index(size) < 3:
        raise ValueError(f"size must be at least 3, not {size}")
    metric = None if metric is None else as_metric(metric)
    fitted = choose(metric.inner if isinstance(metric, Declared) else metric, data)
    points = fitted.read(data)
    witnesses: dict[str, Witness] = {}
    samples = list(_samples(fitted, points, size, seed))
    for rows in samples:
        matrix = _distances(fitted, points, rows, rows)
        found = [*_breaks(matrix, rows, threads), _against_isolation(matrix, rows, data)]
        witnesses = {witness.axiom: witness for witness in found if witness} | witnesses
    tested = len(np.unique(np.concatenate(samples)))
    return Report(witnesses, len(points), tested, exhaustive=len(samples) == 1)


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


def _breaks(matrix: Array, rows: Array, threads: int | None) -> Iterator[Witness | None]:
    for a, b in np.argwhere(~(matrix >= 0))[:1]:
        yield Witness("nonnegativity", (int(rows[a]), int(rows[b])), (float(matrix[a, b]),))
    yield against_identity(matrix, rows)
    yield against_symmetry(matrix, rows)
    yield against_triangle(matrix, rows, threads)


def _against_isolation(matrix: Array, rows: Array, data: Any) -> Witness | None:
    zeros = (matrix == 0) & ~np.eye(len(rows), dtype=bool)
    if not zeros.any():
        return None
    items = items_at(data, rows)
    for a in np.flatnonzero(zeros.any(axis=1)):  # equality is transitive: one partner will do
        b = zeros[a].argmax()
        if not same_item(items[a], items[b]):
            return Witness("isolation", (int(rows[a]), int(rows[b])), (0.0,))
    return None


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
        for rows in _samples(inner, points, _SPOT_CHECK, 0):
            for witness in _breaks(_distances(inner, points, rows, rows), rows, 1):
                if witness and getattr(self.claimed, witness.axiom, True):
                    raise ValueError(
                        f"this distance is not what it was declared to be: {witness.axiom} fails "
                        f"on rows {', '.join(map(str, witness.rows))}, where {witness}. "
                        "Repair it, or pass it undeclared to have every site measured"
                    )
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
