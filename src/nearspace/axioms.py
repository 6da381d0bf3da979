"""Check the axioms on data, and repair those that fail.

A repair holds on one finite set of items, so a new item may change its result.
"""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nearspace._jit import Array, report_progress, run_chunks, thread_count
from nearspace.index import Index
from nearspace.metrics.base import Axioms
from nearspace.metrics.choice import MetricLike
from nearspace.metrics.declared import (
    Declared,
    Witness,
    find_counterexamples,
    relax,
    sample_matrices,
    shortest_detours,
)
from nearspace.metrics.precomputed import Precomputed, precomputed
from nearspace.points.kinds import items_at, same_item
from nearspace.space import Space
from nearspace.tables import Scale, is_table

__all__ = ["Classes", "Report", "check", "closure", "snowflake_power", "zero_classes"]

AXIOMS = ("nonnegativity", *Axioms._fields)

_MOST_TESTED = 5000  # its cube is the number of triples
MOST_REPAIRED = 5000  # the repairs that visit every triple refuse more items
_BLOCK = 16  # stopovers whose rows stay in cache while every other row meets them


@dataclass(frozen=True)
class Report:
    """What `check` found. It is true if no axiom was broken."""

    witnesses: dict[str, Witness]  # for each broken axiom
    items: int
    tested: int
    exhaustive: bool

    @property
    def axioms(self) -> Axioms:
        """The axioms that were not broken."""
        return Axioms(*(name not in self.witnesses for name in Axioms._fields))

    def __bool__(self) -> bool:
        return not self.witnesses

    def __repr__(self) -> str:
        held = "holds" if self.exhaustive else "holds in the sample"
        lines = [
            f"{name}: {f'fails, {self.witnesses[name]}' if name in self.witnesses else held}"
            for name in AXIOMS
        ]
        return "\n".join([*lines, f"tested on {self.tested:,} of {self.items:,} items"])


def check(
    data: Any,
    metric: MetricLike = None,
    *,
    size: int = 300,
    seed: int = 0,
    scale: Scale | None = None,
    threads: int | None = None,
) -> Report:
    """Test each axiom, and name the rows that break it. Rounding does not count as a break.

    Up to `size` items, every pair and triple is tested. Beyond that there are two samples of
    `size`: one at random, and one of close neighbors. A sample costs `size` squared distances.

    >>> print(check([0, 1, 2], "sqeuclidean").witnesses["triangle"])
    D(0, 2) > D(0, 1) + D(1, 2): 4 > 1 + 1
    """
    if not 3 <= operator.index(size) <= _MOST_TESTED:
        raise ValueError(f"size must be from 3 to {_MOST_TESTED:,}, not {size}")
    space = Space.of(data, metric.inner if isinstance(metric, Declared) else metric, scale)
    witnesses: dict[str, Witness] = {}
    tested: set[int] = set()
    for rows, matrix in sample_matrices(space.metric, space.points, size, seed):
        found = find_counterexamples(matrix, rows, threads) + _against_isolation(
            matrix, rows, data, space
        )
        witnesses = {witness.axiom: witness for witness in found} | witnesses
        tested.update(rows.tolist())
    return Report(witnesses, len(space), len(tested), exhaustive=len(space) <= size)


def _against_isolation(matrix: Array, rows: Array, data: Any, space: Space) -> list[Witness]:
    left, right = np.nonzero((matrix == 0) & ~np.eye(len(rows), dtype=bool))
    if not len(left):
        return []
    left, right = rows[left], rows[right]
    same: Iterable[bool]
    if isinstance(data, Space) or is_table(data):  # only the stored items can be compared
        ours, theirs = space.points.take(left), space.points.take(right)
        same = ours.equal(theirs) if ours.keys() is not None else ()
    else:
        same = map(same_item, items_at(data, left), items_at(data, right))
    pair = next((pair for pair, equal in enumerate(same) if not equal), None)
    return (
        [] if pair is None else [Witness("isolation", (int(left[pair]), int(right[pair])), (0.0,))]
    )


@dataclass(frozen=True, eq=False)
class Classes:
    """Item i is in class `labels[i]`, whose first item is `representatives[labels[i]]`."""

    labels: Array
    representatives: Array

    def __len__(self) -> int:
        return len(self.representatives)


def zero_classes(data: Any, metric: MetricLike = None, *, threads: int | None = None) -> Classes:
    """Group the items that are joined by distances of 0, and pick one from each group.

    No two representatives are at distance 0. It takes one search at radius 0, in memory that is
    linear in the items if the metric has the triangle inequality.

    >>> zero_classes([[1, 0], [0, 1], [2, 0]], "angular").labels
    array([0, 1, 0])
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    space = Space.of(data, metric)
    index, size = Index(space, threads=threads), len(space)
    if space.metric.base.axioms.prunable:  # being at 0 is transitive, so the first copy will do
        copies = index.knn(k=1, radius=0).indices.ravel()
        left = np.flatnonzero(copies >= 0)
        right = copies[left]
    else:
        found = index.within(radius=0)
        left, right = np.repeat(found.query_ids, found.counts), found.indices
    links = coo_array((np.ones(len(left), bool), (left, right)), shape=(size, size))
    components = connected_components(links, directed=False)[1]
    firsts = np.unique(components, return_index=True)[1]
    representatives, labels = np.unique(firsts[components], return_inverse=True)
    return Classes(labels, representatives)


def _all_distances(data: Any, metric: MetricLike, threads: int | None) -> Array:
    space = Space.of(data, metric)
    if len(space) > MOST_REPAIRED:
        raise ValueError(
            f"this repair visits every triple, so it takes at most {MOST_REPAIRED:,} items, "
            f"not {len(space):,}"
        )
    return space.matrix(space.points, threads)


def closure(data: Any, metric: MetricLike = None, *, threads: int | None = None) -> Precomputed:
    """The largest distance with the triangle inequality that nowhere exceeds the given one.

    Each distance becomes that of the shortest path through the items, in cubic time. The result
    is `precomputed`: its items are the row numbers of `data`, and it has a `matrix`.

    >>> closure([0, 1, 2], "sqeuclidean").matrix[0]
    array([0., 1., 2.])
    """
    matrix = precomputed(_all_distances(data, metric, threads)).matrix  # none is negative
    assert matrix is not None
    _shorten_to_paths(matrix, thread_count(threads))
    closed = precomputed(matrix)
    return replace(closed, known=closed.known._replace(triangle=bool(np.isfinite(matrix).all())))


def snowflake_power(data: Any, metric: MetricLike = None, *, threads: int | None = None) -> float:
    """The largest power of the distance, at most 1, under which the triangle inequality holds.

    You can pass it to `snowflake`. It takes cubic time, and is rounded down by about 1e-12.

    >>> round(snowflake_power([0, 1, 2], "sqeuclidean"), 9)
    0.5
    """
    matrix = _all_distances(data, metric, threads)
    power = 1.0
    while (triple := _worst_triangle(matrix**power, threads)) is not None:
        a, b, c = triple
        long, sides = matrix[a, c], (matrix[a, b], matrix[b, c])
        if min(sides) == 0 or long == math.inf:
            raise ValueError(
                f"no power repairs rows {a}, {b}, {c}, where {long:g} > {sides[0]:g} + "
                f"{sides[1]:g}: merge the items at distance 0 first, or use closure"
            )
        power = min(_balancing_power(sides[0] / long, sides[1] / long), power * (1 - 1e-12))
    return power


def _balancing_power(first: float, second: float) -> float:
    """The power at which two numbers below 1 sum to 1, rounded down."""
    from scipy.optimize import brentq

    if first + second >= 1:
        return 1.0
    root = brentq(lambda p: first**p + second**p - 1, 0, 1, xtol=1e-300, rtol=1e-14)
    return float(root) * (1 - 1e-12)


def _worst_triangle(matrix: Array, threads: int | None) -> tuple[int, int, int] | None:
    """The triple whose long side is the largest multiple of the other two, if it exceeds them."""
    detours = shortest_detours(matrix, threads)
    broken = matrix > detours * (1 + 1e-14)
    np.fill_diagonal(broken, False)
    if not broken.any():
        return None
    shares = np.divide(detours, matrix, out=np.ones_like(matrix), where=broken)
    a, c = divmod(int(shares.argmin()), len(matrix))
    return a, int((matrix[a] + matrix[:, c]).argmin()), c


def _shorten_to_paths(matrix: Array, threads: int) -> None:
    """Replace each distance with the length of the shortest path, after Floyd and Warshall."""
    np.fill_diagonal(matrix, 0.0)
    for first in range(0, len(matrix), _BLOCK):
        # Each stopover's row as it is when its turn comes, which keeps a symmetric matrix so.
        onward = matrix[first : first + _BLOCK].copy()
        for turn in range(1, len(onward)):
            relax(onward, onward, onward[:turn], first, turn, turn + 1)
        run_chunks(
            partial(relax, matrix, matrix, onward, first), len(matrix), threads, smallest=256
        )
        report_progress("Closing", first + len(onward), len(matrix))
