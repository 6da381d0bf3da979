"""Navigating nets (Krauthgamer and Lee): the levels are nets whose radius halves.

Let r and s be the covers of one level and the next. A site's nearest pivots in the two are the same
or within r + s, so a ball of that radius need list only the pivots that are new. A query keeps
every pivot within its pruning radius plus the cover, and so never loses the pivot of a site that it
wants. With `epsilon` the pruning radius shrinks by 1 + epsilon, which ends the search once the
cover is small.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, inline, kernel
from nearspace.nets.farthest import greedy
from nearspace.nets.layers import Balls, LayerBuilder, Layered, Layers, Memoized, Rule, memoized
from nearspace.nets.triangle import base_metric_adapter, differ, limits, widened
from nearspace.points import Points
from nearspace.search.context import SearchContext
from nearspace.search.searcher import Searcher
from nearspace.space import Space
from nearspace.stored import stored

_GROWTH = 1.25  # levels that add fewer pivots than this are linked together, with one search


@dataclass(frozen=True)
class NetBalls(Rule):
    def draw(self, space: Space, builder: LayerBuilder, threads: int) -> tuple[Array, Array]:
        order = greedy(space, threads=threads)
        ranked, radii = space.subset(order.indices), np.append(order.radii, 0.0)
        sizes = _level_sizes(radii)
        covers, low = radii[sizes], 0
        while low < len(sizes) - 1:
            high = max(int(np.searchsorted(sizes, _GROWTH * sizes[low])) - 1, low + 1)
            _link(ranked, sizes, covers, np.arange(low, high), builder, threads)
            low = high
        copies = np.arange(sizes[-1], len(space))  # a last level, each under the pivot it copies
        pivots = np.argsort(order.indices)[order.predecessors[copies]]
        builder.add(_grouped(pivots, np.full_like(copies, low), copies, np.zeros(len(copies))))
        return order.indices, np.append(covers, 0.0)


def _level_sizes(radii: Array) -> Array:
    """Prefixes of the greedy order, each with at most half the cover of the last, down to 0."""
    sizes, rising = [1], -radii
    while (cover := radii[sizes[-1]]) > 0:
        sizes.append(int(np.searchsorted(rising, -min(cover / 2, np.finfo(float).max))))
    return np.array(sizes)


def _link(
    ranked: Space, sizes: Array, covers: Array, levels: Array, builder: LayerBuilder, threads: int
) -> None:
    """Add the balls of these consecutive levels, found by searching around each new pivot."""
    new = np.arange(sizes[levels[0]], sizes[levels[-1] + 1])
    above = np.repeat(levels, np.diff(sizes)[levels])
    pivots = Searcher.build(ranked.subset(np.arange(sizes[levels[-1]])), threads)
    with np.errstate(over="ignore"):
        radii = widened(covers[above] + covers[above + 1])
    found = builder.search(pivots, ranked.subset(new), radii)
    members, above = np.repeat(new, found.counts), np.repeat(above, found.counts)
    older = found.indices < sizes[above]
    builder.add(
        _grouped(found.indices[older], above[older], members[older], found.distances[older])
    )


def _grouped(pivots: Array, levels: Array, members: Array, lengths: Array) -> Balls:
    """Balls from their entries, which come in ascending order of level."""
    order = np.argsort(pivots, kind="stable")
    pivots, levels = pivots[order], levels[order]
    starts = np.flatnonzero(np.diff(pivots, prepend=-1) | np.diff(levels, prepend=-1))
    sizes, gaps = np.diff(starts, append=len(order)), np.zeros(len(starts))
    return Balls(pivots[starts], levels[starts], sizes, gaps, members[order], lengths[order])


@stored("nets.indexes.navigating.NavigatingNet")
@dataclass(frozen=True, eq=False)
class NavigatingNet(Layered):
    layers: Layers

    name: ClassVar[str] = "navigating_net"
    rule: ClassVar[type[Rule]] = NetBalls

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        layers = cls.layers_of(space, threads, options)
        rows, ranks = layers.sites, np.arange(len(space), dtype=np.int32)
        return cls(space.take(rows), layers._replace(sites=ranks)), rows

    def search(self, context: SearchContext, queries: Points) -> None:
        with base_metric_adapter(self.space, context, queries) as adapter:
            _navigate_all(self.layers, memoized(adapter), np.empty(len(self.space), np.int32))


@inline
def _expand(
    layers: Layers, adapter: Memoized, kept: Array, size: int, level: int, query: int, prepared: Any
) -> int:
    """Add to the kept pivots the members of their balls that may be wanted, and count them all."""
    cover, radius = layers.covers[level + 1], limits(adapter, query)[1]
    for pivot in kept[:size]:
        ball, length = layers.ball(pivot, level), adapter.lengths[pivot]
        if ball < 0:
            continue
        for entry in range(layers.starts[ball], layers.stops[ball]):
            member = layers.members[entry]
            if adapter.knows(query, member) or differ(
                layers.lengths[entry], length, radius + cover
            ):
                continue
            kept[size], size = member, size + 1
            if adapter.measure(query, prepared, member, math.inf) <= radius:
                radius = limits(adapter, query)[1]
    return size


@kernel
def _navigate_all(layers: Layers, adapter: Memoized, kept: Array) -> None:
    for query in range(adapter.context.size()):
        prepared, level, size, kept[0] = adapter.context.kernel.prepare(query), 0, 1, 0
        adapter.measure(query, prepared, 0, math.inf)
        while size and level < len(layers.covers) - 1:
            candidates = kept[: _expand(layers, adapter, kept, size, level, query, prepared)]
            level, size = level + 1, 0
            limit = widened(limits(adapter, query)[1] + layers.covers[level])
            for pivot in candidates:
                kept[size] = pivot
                size += int(adapter.lengths[pivot] <= limit)
