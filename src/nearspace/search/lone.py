"""One query a call, or a few, where setting a search up would cost more than doing it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import load
from nearspace.search.collectors import MOST_IN_ORDER, new_counter, new_nearest, new_within
from nearspace.search.method import Step
from nearspace.search.ordering import PADDING
from nearspace.search.queries import group_hits, store_nearest
from nearspace.search.results import Matches, Neighbors
from nearspace.search.seeker import NOBODY, Seeker, Tally, new_tally
from nearspace.search.segment import Segment
from nearspace.search.slots import Slot, slot_for
from nearspace.space import Space

_MOST_HITS, _HITS_EACH = 8192, 128
_MOST_QUERIES, _MOST_NANOSECONDS = 255, 500_000  # more are worth ordering, or threads
_MOST_KINDS = 32  # of searches that are kept


class LoneQueries:
    """Searches that stay set up between calls, for a metric whose queries fit a `Slot`.

    An answer is None if this is no such query, or a bad one: the general path then deals with it.
    """

    def __init__(self, blank: Space, segments: Sequence[Segment], sites: int) -> None:
        self._slot = slot_for(blank) if segments else None
        self._blank, self._segments, self._sites = blank, segments, sites
        self._idle: dict[tuple[Any, ...], list[_Search]] = {}

    def nearest(self, query: Any, k: int, radius: Any) -> Neighbors | None:
        return self._ask(_Nearest, query, k, radius) if k <= MOST_IN_ORDER else None

    def within(self, query: Any, radius: Any) -> Matches | None:
        return self._ask(_Within, query, 0, radius)  # type: ignore[no-any-return]

    def count(self, query: Any, radius: Any) -> Array | None:
        return self._ask(_Count, query, 0, radius)  # type: ignore[no-any-return]

    def _ask(self, kind: type["_Search"], query: Any, k: int, radius: Any) -> Any:
        if self._slot is None or not (isinstance(radius, float | int) and radius >= 0):
            return None
        if (query := self._slot.accept(self._blank, query)) is None:
            return None
        if (count := self._slot.count(query)) != 1 and not 1 < count <= self._most_queries:
            return None
        key = kind, k, query.dtype.char, count
        try:
            search = self._idle[key].pop()  # one step, so that no two threads get the same
        except LookupError:
            if len(self._idle) > _MOST_KINDS:
                self._idle.clear()
            search = kind(self._slot(self._blank, query), self._segments, k, self._sites)
        found = search(query, radius)
        self._idle.setdefault(key, []).append(search)
        return found

    @cached_property
    def _most_queries(self) -> float:
        cost = sum(segment.method.query_cost for segment in self._segments)
        return min(_MOST_NANOSECONDS / (cost + 1), _MOST_QUERIES)


class _Search(ABC):
    counting = False

    def __init__(self, slot: Slot, segments: Sequence[Segment], k: int, sites: int) -> None:
        count = len(slot.points)
        self.slot, self.sites, self.tally = slot, sites, new_tally(count)
        self.radii, self.rows = np.ones(count), np.arange(count)
        self.certified = np.ones(count, bool)
        collector, last_steps = self.prepare(k)
        self.reset = _reset.bind(collector, self.radii, self.tally, slot.numbers)
        self.steps: list[Step] = []
        self.rulers = [segment.method.space.ruler(slot.points) for segment in segments]
        for segment, ruler in zip(segments, self.rulers, strict=True):
            own = np.full(count, NOBODY, np.int32)
            seeker = Seeker(ruler, segment.labels, collector, own, False, self.tally)
            self.steps += segment.method.steps(seeker, slot.points, self.counting)
        self.steps += last_steps

    def __call__(self, query: Array, radius: float) -> Any:
        self.slot.put(query, self.rulers)
        self.radii[0] = radius
        if not self.reset():
            return None
        for step in self.steps:
            step()
        return self.answer() if self.tally.fault[0] == NOBODY else None

    def facts(self) -> tuple[Array, Array, Array, int]:
        return self.rows.copy(), self.tally.evaluations.copy(), self.certified.copy(), self.sites

    @abstractmethod
    def prepare(self, k: int) -> tuple[Any, list[Step]]:
        """The collector, and the steps that follow the search."""

    @abstractmethod
    def answer(self) -> Any: ...


class _Nearest(_Search):
    def prepare(self, k: int) -> tuple[Any, list[Step]]:
        shape, tally = (len(self.rows), k), self.tally
        found = new_nearest(*shape, self.radii, 0.0)
        self.distances, self.indices = np.empty(shape), np.empty(shape, np.int64)
        outputs = self.distances, self.indices, tally.evaluations, self.certified
        return found, [store_nearest.bind(found, tally, self.rows, *outputs)]

    def answer(self) -> Neighbors:
        return Neighbors(self.distances.copy(), self.indices.copy(), *self.facts())


class _Within(_Search):
    def prepare(self, k: int) -> tuple[Any, list[Step]]:
        self.room = _MOST_HITS + _HITS_EACH * len(self.rows)
        self.found = found = new_within(self.radii, self.room + PADDING)
        self.starts = np.empty(len(self.rows) + 2, np.int64)
        self.distances, self.ids = np.empty_like(found.distances), np.empty_like(found.ids)
        self.group = group_hits.bind(found, self.starts, self.distances, self.ids)
        return found, []

    def answer(self) -> Matches | None:
        if (size := self.found.size.item()) > self.room or np.count_nonzero(self.tally.doubts):
            return None
        self.group()
        ids, distances = self.ids[:size].astype(np.int64), self.distances[:size].copy()
        return Matches(self.starts[:-1].copy(), ids, distances, *self.facts())


class _Count(_Search):
    counting = True

    def prepare(self, k: int) -> tuple[Any, list[Step]]:
        self.found = new_counter(self.radii[:, None])
        return self.found, []

    def answer(self) -> Array:
        return self.found.counts.flatten()


@kernel
def _reset(collector: Any, radii: Array, tally: Tally, rows: Array) -> bool:
    """Gives every query the first one's radius, and says whether the rows are finite."""
    for query in range(len(radii)):
        collector.restart(query, radii[0])
        tally.evaluations[query], tally.doubts[query] = 0, False
    tally.fault[0], finite = NOBODY, True
    for entry in range(rows.size):
        finite &= abs(load(rows, entry, 0.0)) < math.inf
    return finite
