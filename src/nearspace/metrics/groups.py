"""Distances between sets and between sequences, from any distance between their members.

The uniform metric, which only tells items apart, is the usual one for the members of a sequence.
"""

import math
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array, inline, record
from nearspace.errors import InvalidRowsError, RowTypeError, convert_each
from nearspace.metrics.base import Axioms, DistanceKernel, Metric, named
from nearspace.metrics.choice import MetricLike, as_metric, choose
from nearspace.metrics.sets import OnSets
from nearspace.metrics.strings import EditCount
from nearspace.metrics.transforms import positive
from nearspace.points import Bits
from nearspace.points.dense import unmasked
from nearspace.points.kinds import depth_of, items_of
from nearspace.points.records import Groups, read_members
from nearspace.points.sets import PLAIN, Sets, Tokens, coded
from nearspace.stored import stored


@stored("metrics.Uniform")
@dataclass(frozen=True)
class Uniform(OnSets):
    """Each item is a set of one element, so that Jaccard distance is 0 or 1."""

    depth: int = 0  # of an item: it tells a single query from a batch

    def fit(self, data: Any) -> Metric:
        return replace(self, depth=_depth(data, self.depth))

    def read(self, data: Any, like: Sets | None = None) -> Sets:
        return _labels(items_of(unmasked(data), None if like is None else self.depth))


@stored("metrics.TokenEdits")
@dataclass(frozen=True)
class TokenEdits(EditCount):
    """`edit` with uniform members and a gap of 1, which is Levenshtein distance."""

    depth: int = 0  # of an item

    def fit(self, data: Any) -> Metric:
        return replace(self, depth=_depth(data, self.depth))

    def read(self, data: Any, like: Tokens | None = None) -> Tokens:
        items = items_of(unmasked(data), None if like is None else self.depth)
        labels, offsets = read_members(items, _labels)
        return Tokens(labels.codes.view(np.uint32), offsets, labels.vocabulary)


def _depth(data: Any, known: int) -> int:
    return max(depth_of(items_of(data)) - 1, known)


def _labels(items: Any) -> Sets:
    items = items.tolist() if isinstance(items, np.ndarray) and items.dtype.kind in "iuU" else items
    if not set(map(type, items)) <= PLAIN:
        items = convert_each(_frozen, items)
    return coded(items, np.arange(len(items) + 1))


def _frozen(item: Any, row: int) -> Hashable:
    if isinstance(item, np.ndarray | np.number | np.bool_ | np.str_):
        item = item.tolist()
    if isinstance(item, list | tuple):
        return tuple(_frozen(member, row) for member in item)
    if isinstance(item, Set | Mapping):
        return frozenset(_frozen(list(item.items() if isinstance(item, Mapping) else item), row))  # type: ignore[call-overload, no-any-return]
    if isinstance(item, Bits):
        return bytes(item.packed.tobytes())
    if not isinstance(item, Hashable):
        raise RowTypeError(row, f"holds {item!r:.40}, which is not hashable")
    if isinstance(item, float) and item != item:
        raise InvalidRowsError(row, "holds NaN, which equals nothing: drop it or fill it")
    return item


@named("discrete")
def uniform() -> Uniform:
    """0 between equal items and 1 between any others: labels, rows, or anything hashable.

    >>> import nearspace as ns
    >>> ns.distance("red", "rod", "uniform"), ns.distance([1, 2], [1, 2], "uniform")
    (1.0, 0.0)
    """
    return Uniform("jaccard")


@inline
def _directed_hausdorff(
    kernel: DistanceKernel,
    ours: tuple[int, int],
    theirs: tuple[int, int],
    worst: float,
    cutoff: float,
) -> float:
    """The larger of `worst` and the distance from one of our members to its nearest of theirs."""
    for member in range(ours[0], ours[1]):
        if not worst <= cutoff:
            break
        prepared, nearest = kernel.prepare(member), math.inf
        for other in range(theirs[0], theirs[1]):
            distance = kernel.distance(prepared, other, min(nearest, cutoff))
            if distance != distance:
                return distance
            nearest = min(nearest, distance)
            if nearest <= worst:  # this member cannot raise the result
                break
        worst = max(worst, nearest)
    return worst


@record
class HausdorffKernel(DistanceKernel):
    forward: DistanceKernel
    backward: DistanceKernel
    sites: Array  # offsets
    queries: Array

    def distance(self, query: int, site: int, cutoff: float) -> float:
        ours = self.queries[query], self.queries[query + 1]
        theirs = self.sites[site], self.sites[site + 1]
        worst = _directed_hausdorff(self.forward, ours, theirs, 0.0, cutoff)
        return _directed_hausdorff(self.backward, theirs, ours, worst, cutoff)


@record
class SequenceKernel(DistanceKernel):
    members: DistanceKernel
    sites: Array  # offsets
    queries: Array
    gap: float
    costs: Array  # one row of the table

    def distance(self, query: int, site: int, cutoff: float) -> float:
        start, length = self.sites[site], self.sites[site + 1] - self.sites[site]
        costs, gap = self.costs, self.gap
        costs[0] = 0.0
        for place in range(length):
            costs[place + 1] = costs[place] + gap
        for member in range(self.queries[query], self.queries[query + 1]):
            prepared, diagonal = self.members.prepare(member), costs[0]
            costs[0] = least = diagonal + gap
            for place in range(length):
                change = self.members.distance(prepared, start + place, math.inf)
                if change != change:
                    return change
                best = min(diagonal + change, min(costs[place], costs[place + 1]) + gap)
                diagonal, costs[place + 1], least = costs[place + 1], best, min(least, best)
            if least > cutoff:  # no later row has a smaller entry
                return least  # type: ignore[no-any-return]
        return costs[length] if costs[length] < math.inf else math.nan


@stored("metrics.OnGroups")
@dataclass(frozen=True)
class OnGroups(Metric):
    """Hausdorff distance, or edit distance if there is a `gap`."""

    inner: Metric | None  # None picks by the kind of the members
    gap: float | None = None
    depth: int | None = None  # of an item: it tells a single query from a batch

    @property
    def members(self) -> Metric:
        if self.inner is None:
            raise ValueError("the metric of the members is not known until it meets data")
        return self.inner

    @property
    def fault(self) -> str:  # type: ignore[override]
        return self.members.fault

    @property
    def axioms(self) -> Axioms:
        axioms = self.members.axioms
        return axioms._replace(symmetry=axioms.symmetry or self.gap is None)

    def describe(self) -> str:
        return "hausdorff" if self.gap is None else "edit"

    def fit(self, data: Any) -> Metric:
        if isinstance(self.inner, Uniform) and self.gap == 1:
            return TokenEdits("levenshtein", self.depth or 0).fit(data)
        items = items_of(data)
        inner = read_members(items, lambda members: choose(self.inner, members))[0]
        return OnGroups(inner, self.gap, depth_of(items) - 1 if items else self.depth)

    def read(self, data: Any, like: Groups | None = None) -> Groups:
        items = items_of(data, None if like is None else self.depth or 0)
        form = None if like is None else like.members
        members, offsets = read_members(items, lambda members: self.members.read(members, form))
        if len(members) != offsets[-1]:
            raise ValueError("the members of these items are not of the shape that the data's are")
        if self.gap is None and len(rows := np.flatnonzero(np.diff(offsets) == 0)):
            raise InvalidRowsError(rows, "is empty, so its Hausdorff distance is undefined")
        return Groups(members, offsets)

    def kernel(self, sites: Groups, queries: Groups) -> DistanceKernel:
        forward = self.members.kernel(sites.members, queries.members)
        if self.gap is None:
            backward = self.members.kernel(queries.members, sites.members)
            return HausdorffKernel(forward, backward, sites.offsets, queries.offsets)
        costs = np.empty(sites.longest + 1)
        return SequenceKernel(forward, sites.offsets, queries.offsets, self.gap, costs)

    def cost(self, sites: Groups) -> float:
        size = len(sites.members) / max(len(sites), 1)
        return 10 + size ** (1.5 if self.gap is None else 2) * self.members.cost(sites.members)


@named()
def hausdorff(metric: MetricLike = None) -> OnGroups:
    """The farthest that a member of one set of points lies from the other set.

    `metric` is the distance between members. Sets of m and n members take at most 2 m n such
    distances, and usually far fewer.

    >>> import nearspace as ns
    >>> ns.distance([[0, 0], [1, 0]], [[0, 0], [1, 0], [1, 3]], hausdorff("euclidean"))
    3.0
    """
    return OnGroups(None if metric is None else as_metric(metric))


@named()
def edit(metric: MetricLike = "uniform", gap: float = 1.0) -> OnGroups:
    """The cost of the cheapest edits that turn one sequence into the other.

    A substitution costs the distance between the two members under `metric`, and an insertion or a
    deletion costs `gap`. Sequences of lengths m and n take m n distances. With the defaults this is
    `levenshtein` on any hashable members, and it is searched as fast.

    >>> import nearspace as ns
    >>> ns.distance(["the", "red", "fox"], ["the", "fox"], edit())
    1.0
    >>> ns.distance([1.0, 5.0], [1.25, 5.0, 9.0], edit("euclidean", gap=2))
    2.25
    """
    return OnGroups(None if metric is None else as_metric(metric), positive("the gap", gap))
