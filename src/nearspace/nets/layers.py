"""The skeleton of divide and conquer, with the sub-problems shared.

The sites are put in some order and known by their rank in it. Level i has the first `sizes[i]` as
its pivots, and each pivot has a ball: a list of nearby pivots of level i + 1. Level 0 is one site,
and the last level is all of them. The three methods differ in the order and in the balls.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace.nets.triangle import Adapter, in_lengths, limits, objection
from nearspace.search.context import SearchContext
from nearspace.search.ids import spaced
from nearspace.search.method import Method
from nearspace.search.results import Matches
from nearspace.search.searcher import Searcher
from nearspace.space import Space
from nearspace.stored import stored

_BYTES_EACH = 12
_SAMPLE = 64
_TRIAL_SHARE, _SMALLEST_TRIAL = 8, 512


@stored("nets.indexes.layers.Layers")
@record
class Layers(NamedTuple):
    sites: Array  # by rank
    covers: Array  # by level: a length within which every site has a pivot, or infinity
    firsts: Array  # by rank, and one more: the pivot's first ball. Its others follow, by level
    levels: Array  # by ball
    starts: Array
    stops: Array
    gaps: Array  # no site of the next level that the ball leaves out is nearer to the pivot
    members: Array  # ranks
    lengths: Array  # from each member to the pivot

    def ball(self, pivot: int, level: int) -> int:
        """-1 if the pivot has none at this level."""
        for ball in range(self.firsts[pivot], self.firsts[pivot + 1]):
            if self.levels[ball] >= level:
                return ball if self.levels[ball] == level else -1
        return -1


class Balls(NamedTuple):
    """Some balls, whose members are listed one ball after another."""

    pivots: Array
    levels: Array
    sizes: Array
    gaps: Array
    members: Array
    lengths: Array


@dataclass
class LayerBuilder:
    """Layers being built, within a budget of memory."""

    method: str
    memory: float  # GiB, for the whole structure
    share: float = 1.0  # of the whole, if this is a trial on a sample
    parts: list[Balls] = field(default_factory=list)

    def size_with(self, entries: float) -> float:
        """In GiB, of the whole structure."""
        held = sum(len(part.members) for part in self.parts)
        return (held + entries) / self.share * _BYTES_EACH / 2**30

    def require_room(self, entries: float) -> None:
        if (needed := self.size_with(entries)) > self.memory:
            raise ValueError(
                f"method {self.method!r} would need at least {needed:.3g} GiB for this data, over "
                f"its budget of {self.memory:.3g} GiB: use method='greedy_tree', whose space is "
                "linear, or raise the option memory"
            )

    def search(self, searcher: Searcher, centers: Space, radii: Array) -> Matches:
        """The members of these balls, unless a count of a few says that they would not fit."""
        if self.size_with(len(centers) * searcher.size) > self.memory:
            some = spaced(len(centers), _SAMPLE)
            counts = searcher.count(centers.subset(some), radii[some])
            self.require_room(counts.sum() * len(centers) / max(len(some), 1))
        return searcher.within(centers, radii)

    def add(self, balls: Balls) -> None:
        self.require_room(len(balls.members))
        self.parts.append(balls._replace(members=balls.members.astype(np.int32)))

    def layers(self, sites: Array, covers: Array) -> Layers:
        none = np.zeros(0, np.int32)
        parts = zip(
            Balls(none, none, none, np.zeros(0), none, np.zeros(0)), *self.parts, strict=True
        )
        pivots, levels, sizes, gaps, members, lengths = map(np.concatenate, parts)
        order, stops = np.lexsort((levels, pivots)), np.cumsum(sizes, dtype=np.int64)
        firsts = np.searchsorted(pivots[order], np.arange(len(sites) + 1))
        by_ball = levels[order].astype(np.int32), (stops - sizes)[order], stops[order], gaps[order]
        return Layers(sites, covers, firsts, *by_ball, members, lengths)


@dataclass(frozen=True)
class Rule:
    """How to order the sites and draw the balls. The fields are the method's options."""

    memory: float = 0.5  # GiB

    def __post_init__(self) -> None:
        if not self.memory > 0:
            raise ValueError(f"memory must be a positive number of GiB, not {self.memory}")

    @abstractmethod
    def draw(self, space: Space, builder: LayerBuilder, threads: int) -> tuple[Array, Array]:
        """Add the balls to the builder. Returns the rows by rank, and each level's cover."""


@dataclass(frozen=True, eq=False)
class Layered(Method):
    rule: ClassVar[type[Rule]]
    automatic: ClassVar[bool] = False
    batch: ClassVar[tuple[int, int]] = (1, 4096)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        return objection(space)

    @classmethod
    def layers_of(cls, space: Space, threads: int, options: dict[str, Any]) -> Layers:
        """The layers by this method's rule. Their sites are rows of the space."""
        known = [option.name for option in fields(cls.rule)]
        if unknown := sorted(options.keys() - known):
            raise TypeError(
                f"method {cls.name!r} has no option {unknown[0]!r}: it takes {', '.join(known)}"
            )
        if options.get("queries") is not None:
            options["queries"] = Space(space.read(options["queries"]), space.metric)
        rule, lengths = cls.rule(**options), in_lengths(space)
        for size in _trial_sizes(len(space)):  # the lists per site only grow with the sites
            trial = LayerBuilder(cls.name, rule.memory, size / len(space))
            rule.draw(lengths.sample(size), trial, threads)
        builder = LayerBuilder(cls.name, rule.memory)
        return builder.layers(*rule.draw(lengths, builder, threads))


def _trial_sizes(size: int) -> list[int]:
    smaller = size // _TRIAL_SHARE
    return [*_trial_sizes(smaller), smaller] if smaller >= _SMALLEST_TRIAL else []


@record
class Memoized(NamedTuple):
    """For searches that meet a site more than once. It is offered when it is first measured."""

    context: SearchContext
    adapter: Adapter
    last_queries: Array  # by site: one more than the last query that measured it
    lengths: Array

    def to_base(self, distance: float) -> float:
        length: float = self.adapter.to_base(distance)
        return length

    def knows(self, query: int, site: int) -> bool:
        return bool(self.last_queries[site] == query + 1)

    def measure(self, query: int, prepared: Any, site: int, cutoff: float) -> float:
        if not self.knows(query, site):
            self.last_queries[site] = query + 1
            self.lengths[site] = self.adapter.measure(query, prepared, site, math.inf)
            if self.lengths[site] <= limits(self.adapter, query)[0]:
                self.adapter.offer(query, site, self.lengths[site])
        length: float = self.lengths[site]
        return length

    def offer(self, query: int, site: int, length: float) -> None:
        """It has been offered."""


def memoized(adapter: Adapter) -> Memoized:
    sites = adapter.context.id_map.sites()
    return Memoized(adapter.context, adapter, np.zeros(sites, np.int32), np.empty(sites))
