"""Coverings, packings and nets: checks of each, and the k-center that the greedy order gives."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.metrics import MetricLike
from nearspace.nets.farthest import greedy
from nearspace.nets.triangle import in_lengths
from nearspace.search.arguments import checked_count, checked_radius, checked_rows
from nearspace.search.searcher import Searcher
from nearspace.space import Space
from nearspace.tables import Scale


@dataclass(frozen=True)
class Check:
    """True or false, with the rows that come closest to breaking the rule and their distance."""

    holds: bool
    rows: tuple[int, ...]
    distance: float

    def __bool__(self) -> bool:
        return self.holds


def is_covering(
    data: Any,
    subset: ArrayLike,
    epsilon: float,
    metric: MetricLike = None,
    *,
    scale: Scale | None = None,
    threads: int | None = None,
) -> Check:
    """Whether every row is within `epsilon` of a row in `subset`. It costs one search for each.

    >>> is_covering([0, 1, 4, 10], [0, 3], 3)
    Check(holds=False, rows=(2, 0), distance=4.0)
    """
    space, epsilon = Space.of(data, metric, scale), checked_radius(epsilon, "epsilon")
    rows = np.sort(checked_rows(subset, len(space), "subset"))
    if not len(rows):
        return Check(False, (0,), math.inf) if len(space) else Check(True, (), 0.0)
    distances, nearest = Searcher.build(space.subset(rows), space.usable(threads)).knn(space, k=1)
    worst = int(distances.argmax())
    distance = float(distances[worst, 0])
    return Check(distance <= epsilon, (worst, int(rows[nearest[worst, 0]])), distance)


def is_packing(
    data: Any,
    subset: ArrayLike,
    epsilon: float,
    metric: MetricLike = None,
    *,
    scale: Scale | None = None,
    threads: int | None = None,
) -> Check:
    """Whether the rows in `subset` are at least 2 * `epsilon` apart. It costs one search for each.

    >>> is_packing([0, 1, 4, 10], [0, 2, 3], 2)
    Check(holds=True, rows=(0, 2), distance=4.0)
    """
    space, epsilon = Space.of(data, metric, scale), checked_radius(epsilon, "epsilon")
    return _is_separated(space, subset, 2 * epsilon, threads)


def is_net(
    data: Any,
    subset: ArrayLike,
    epsilon: float,
    metric: MetricLike = None,
    *,
    scale: Scale | None = None,
    threads: int | None = None,
) -> Check:
    """Whether `subset` is an `epsilon`-covering and an `epsilon` / 2-packing.

    The result is the covering's check if that fails, and otherwise the packing's.

    >>> bool(is_net([0, 1, 4, 10], [0, 2, 3], 4))
    True
    """
    space = Space.of(data, metric, scale)
    covering = is_covering(space, subset, epsilon, threads=threads)
    return covering and _is_separated(space, subset, float(epsilon), threads)


def _is_separated(space: Space, subset: ArrayLike, least: float, threads: int | None) -> Check:
    rows = np.sort(checked_rows(subset, len(space), "subset"))
    if len(rows) < 2:
        return Check(True, (), math.inf)
    distances, nearest = Searcher.build(space.subset(rows), space.usable(threads)).knn(k=1)
    worst = int(distances.argmin())
    distance = float(distances[worst, 0])
    return Check(distance >= least, (int(rows[worst]), int(rows[nearest[worst, 0]])), distance)


@dataclass(frozen=True, eq=False)
class Centers:
    """k rows that have every row within `radius`. No k centers can do better than `lower_bound`."""

    indices: Array
    assignment: Array  # the row of each point's center
    distances: Array
    radius: float
    lower_bound: float

    def __repr__(self) -> str:
        figures = f"radius={self.radius:.6g}, lower_bound={self.lower_bound:.6g}"
        return f"Centers(indices={self.indices}, {figures})"


def k_center(
    data: Any,
    k: int,
    metric: MetricLike = None,
    start: int = 0,
    *,
    scale: Scale | None = None,
    threads: int | None = None,
) -> Centers:
    """k centers whose covering radius is at most twice the least possible, at the cost of `greedy`.

    The centers and the row farthest from them are all `radius` apart or more. Any k centers must
    serve two of these k + 1 rows together, so `radius` / 2 is a lower bound. For a function of a
    metric, such as cosine, the halving is done in that metric. Without a triangle inequality the
    bound is 0.

    >>> k_center([0, 1, 4, 10], 2)
    Centers(indices=[0 3], radius=4, lower_bound=2)
    """
    space, first = Space.of(data, metric, scale), checked_count(start, "start", 0)
    if checked_count(k, "k", 1) > len(space):
        raise ValueError(f"k is {k} but there are only {len(space)} rows")
    order = greedy(space, k, start=first, threads=threads)
    radius = order.covering_radius
    bound = radius / 2 if space.metric.axioms.prunable else 0.0
    if (base := in_lengths(space)) is not space:
        row = np.array([order.distances.argmax()])
        apart = base.between(row, order.assignment[row])[0]
        bound = max(bound, _largest_within(space, apart / 2, radius))
    return Centers(order.indices, order.assignment, order.distances, radius, bound)


def _largest_within(space: Space, length: float, high: float) -> float:
    """The largest distance up to `high` that is at most `length` in the base metric."""
    kernel, low = space.kernel(), 0.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if kernel.to_base(middle) <= length else (low, middle)
    return low
