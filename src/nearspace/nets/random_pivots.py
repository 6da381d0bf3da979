"""Random pivots, with balls learned from queries (Clarkson) or set by count (Karger and Ruhl).

Both rest on one fact: the nearest site to q is within 2 D(q, p) of any site p. A search takes one
path down the levels, always to the nearest pivot, and then checks whether that proves its answer.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace.nets.greedy_tree import (
    Branches,
    NoShortcut,
    SiblingStack,
    grow_branches,
    new_sibling_stack,
    walk,
)
from nearspace.nets.layers import Balls, LayerBuilder, Layered, Layers, Memoized, Rule, memoized
from nearspace.nets.triangle import base_metric_adapter, differ, in_lengths, limits, widened
from nearspace.points import Points
from nearspace.search.arguments import checked_count
from nearspace.search.collectors import precedes
from nearspace.search.context import SearchContext
from nearspace.search.searcher import Searcher
from nearspace.space import Space
from nearspace.stored import stored

_FEWEST_PIVOTS = 8


@dataclass(frozen=True)
class RandomRule(Rule):
    seed: int = 0
    certify: bool = True  # finish any search that the descent cannot vouch for

    @abstractmethod
    def pivots_for(self, sites: int) -> int:
        """The size of the level above one with this many."""

    @abstractmethod
    def balls(
        self, space: Space, rows: Array, pivots: int, builder: LayerBuilder, threads: int
    ) -> tuple[Array, Array, Array, Array]:
        """The sizes, gaps, members and lengths of the balls around the first of these rows."""

    def draw(self, space: Space, builder: LayerBuilder, threads: int) -> tuple[Array, Array]:
        rows, sizes = np.random.default_rng(self.seed).permutation(len(space)), [len(space)]
        while (size := self.pivots_for(sizes[-1])) >= _FEWEST_PIVOTS:
            sizes.append(size)
        for depth, (sites, pivots) in enumerate(pairwise(sizes)):  # the largest level fails first
            balls = self.balls(space, rows[:sites], pivots, builder, threads)
            builder.add(Balls(np.arange(pivots), np.full(pivots, len(sizes) - 1 - depth), *balls))
        top, root = np.arange(sizes[-1]), np.zeros(1, np.int64)
        lengths = space.between(np.full_like(top, rows[0]), rows[top], threads)
        builder.add(Balls(root, root, root + len(top), root + math.inf, top, lengths))
        return rows, np.full(len(sizes) + 1, math.inf)


@dataclass(frozen=True)
class LearnedBalls(RandomRule):
    """Each of m pivots gets a ball of twice the distance to the farthest of K m training queries in
    its cell. A query that is drawn like them is the farthest in its cell with chance below 1 / K.
    """

    confidence: int = 8  # K
    queries: Any = None  # by default, the sites that the next level adds

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_count(self.confidence, "confidence", 1)
        least = _FEWEST_PIVOTS * self.confidence
        if self.queries is not None and len(self.queries) < least:
            raise ValueError(
                f"confidence {self.confidence} needs at least {least} training queries, "
                f"not {len(self.queries)}"
            )

    def pivots_for(self, sites: int) -> int:
        most = sites if self.queries is None else len(self.queries) // self.confidence
        return min(sites // (self.confidence + 1), most)

    def balls(
        self, space: Space, rows: Array, pivots: int, builder: LayerBuilder, threads: int
    ) -> tuple[Array, Array, Array, Array]:
        source, training = space, rows[pivots:]
        if self.queries is not None:
            source = self.queries
            training = source.sample_rows(self.confidence * pivots, self.seed)
        centers, radii = Searcher.build(space.subset(rows[:pivots]), threads), np.zeros(pivots)
        lengths, cells = centers.knn(source.subset(training), k=1)
        np.maximum.at(radii, cells[:, 0], widened(2 * lengths[:, 0]))
        trained, sizes = np.flatnonzero(radii), np.zeros(pivots, np.int64)
        sites = Searcher.build(space.subset(rows), threads)
        found = builder.search(sites, space.subset(rows[trained]), radii[trained])
        sizes[trained] = found.counts
        return sizes, radii, found.indices, found.distances


@dataclass(frozen=True)
class CountedBalls(RandomRule):
    """Each of m pivots among n sites gets the K n ln(n) / m nearest as its ball. If doubling a
    radius multiplies a count by at most 2^C, a query misses with chance at most n^(-K / 4^C).
    """

    confidence: float = 2.0  # K

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.confidence < math.inf:
            raise ValueError(f"confidence must be positive and finite, not {self.confidence}")

    def pivots_for(self, sites: int) -> int:
        return sites // 4

    def balls(
        self, space: Space, rows: Array, pivots: int, builder: LayerBuilder, threads: int
    ) -> tuple[Array, Array, Array, Array]:
        count = len(rows)
        size = min(math.ceil(self.confidence * count * math.log(count) / pivots), count)
        builder.require_room(pivots * size)
        sites = Searcher.build(space.subset(rows), threads)
        lengths, members = sites.knn(space.subset(rows[:pivots]), k=size + 1, radius=math.inf)
        gaps = lengths[:, size].copy()  # infinity where nothing is left out
        return np.full(pivots, size), gaps, members[:, :size].ravel(), lengths[:, :size].ravel()


@dataclass(frozen=True, eq=False)
class RandomPivots(Layered):
    layers: Layers
    branches: Branches  # finishes the searches that the descent cannot certify
    certify: bool

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        layers = cls.layers_of(space, threads, options)
        branches, order = grow_branches(in_lengths(space))
        layers = layers._replace(sites=np.argsort(order)[layers.sites].astype(np.int32))
        certify = bool(options.get("certify", RandomRule.certify))
        return cls(space.take(order), layers, branches, certify), order

    def search(self, context: SearchContext, queries: Points) -> None:
        pending = new_sibling_stack(len(self.space))
        with base_metric_adapter(self.space, context, queries) as adapter:
            _descend_all(self.layers, self.branches, memoized(adapter), pending, self.certify)


@stored("nets.indexes.random_pivots.Clarkson", stored_as={"branches": "family"})
@dataclass(frozen=True, eq=False)
class Clarkson(RandomPivots):
    name: ClassVar[str] = "clarkson"
    rule: ClassVar[type[Rule]] = LearnedBalls


@stored("nets.indexes.random_pivots.KargerRuhl", stored_as={"branches": "family"})
@dataclass(frozen=True, eq=False)
class KargerRuhl(RandomPivots):
    name: ClassVar[str] = "karger_ruhl"
    rule: ClassVar[type[Rule]] = CountedBalls


@inline
def _descend(layers: Layers, adapter: Memoized, query: int, prepared: Any) -> bool:
    """Whether every site within the pruning radius is known to have been offered.

    A site that the last ball leaves out is at least `gap - length` from the query. The levels above
    need no check: they only chose where to look.
    """
    nearest, least = 0, adapter.measure(query, prepared, layers.sites[0], math.inf)
    last = len(layers.covers) - 2
    for level in range(last + 1):
        ball, length = layers.ball(nearest, level), least
        wanted = limits(adapter, query)[1] if level == last else least
        for entry in range(layers.starts[ball], layers.stops[ball]):
            if not differ(layers.lengths[entry], length, wanted):
                member = layers.members[entry]
                found = adapter.measure(query, prepared, layers.sites[member], math.inf)
                if precedes(found, member, least, nearest):
                    nearest, least = member, found
                if found <= wanted:
                    wanted = limits(adapter, query)[1] if level == last else least
    gap: float = layers.gaps[ball]
    return gap > widened(length + limits(adapter, query)[1])


@kernel
def _descend_all(
    layers: Layers, branches: Branches, adapter: Memoized, pending: SiblingStack, certify: bool
) -> None:
    """Without `certify`, a search is finished only if it has too few sites to fill its answer."""
    for query in range(adapter.context.size()):
        prepared = adapter.context.kernel.prepare(query)
        if not _descend(layers, adapter, query, prepared):
            if certify or adapter.context.collector.worst_distance(query) == math.inf:
                walk(branches, adapter, pending, NoShortcut(0), query, prepared)
            else:
                adapter.context.statistics.doubts[query] = True
