"""One query a call, where setting a search up would cost ten times more than doing it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.search.collectors import MOST_IN_ORDER, Within, new_counter, new_nearest, new_within
from nearspace.search.method import Step
from nearspace.search.ordering import PADDING, sort_hits
from nearspace.search.queries import store_nearest
from nearspace.search.results import Matches, Neighbors
from nearspace.search.seeker import NOBODY, Seeker, Tally, new_tally
from nearspace.search.segment import Segment
from nearspace.search.slots import Slot, slot_for
from nearspace.space import Space

_MOST_HITS = 8192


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
        idle = self._idle.setdefault((kind, k, query.dtype.char), [])
        try:
            search = idle.pop()  # one step, so that no two threads get the same
        except IndexError:
            search = kind(self._slot(self._blank, query.dtype), self._segments, k, self._sites)
        found = search(query, radius)
        idle.append(search)
        return found


class _Search(ABC):
    counting = False

    def __init__(self, slot: Slot, segments: Sequence[Segment], k: int, sites: int) -> None:
        self.slot, self.sites, self.tally, self.radius = slot, sites, new_tally(1), np.ones(1)
        self.first, self.certified = np.zeros(1, np.int64), np.ones(1, bool)
        collector, last_steps = self.prepare(k)
        self.reset = _reset.bind(collector, self.radius, self.tally, slot.numbers)
        self.steps: list[Step] = []
        self.rulers = [segment.method.space.ruler(slot.points) for segment in segments]
        for segment, ruler in zip(segments, self.rulers, strict=True):
            own = np.full(1, NOBODY, np.int32)
            seeker = Seeker(ruler, segment.labels, collector, own, False, self.tally)
            self.steps += segment.method.steps(seeker, slot.points, self.counting)
        self.steps += last_steps

    def __call__(self, query: Array, radius: float) -> Any:
        self.slot.put(query, self.rulers)
        self.radius[0] = radius
        if not self.reset():
            return None
        for step in self.steps:
            step()
        return self.answer() if self.tally.fault[0] == NOBODY else None

    def facts(self) -> tuple[Array, Array, Array, int]:
        return self.first.copy(), self.tally.evaluations.copy(), self.certified.copy(), self.sites

    @abstractmethod
    def prepare(self, k: int) -> tuple[Any, list[Step]]:
        """The collector, and the steps that follow the search."""

    @abstractmethod
    def answer(self) -> Any: ...


class _Nearest(_Search):
    def prepare(self, k: int) -> tuple[Any, list[Step]]:
        found, tally = new_nearest(1, k, self.radius, 0.0), self.tally
        self.distances, self.indices = np.empty((1, k)), np.empty((1, k), np.int64)
        outputs = self.distances, self.indices, tally.evaluations, self.certified
        return found, [store_nearest.bind(found, tally, self.first, *outputs)]

    def answer(self) -> Neighbors:
        return Neighbors(self.distances.copy(), self.indices.copy(), *self.facts())


class _Within(_Search):
    def prepare(self, k: int) -> tuple[Any, list[Step]]:
        self.found = found = new_within(self.radius, _MOST_HITS + PADDING)
        return found, [_sort.bind(found, np.empty_like(found.distances))]

    def answer(self) -> Matches | None:
        found, size = self.found, int(self.found.size[0])
        if size > _MOST_HITS or self.tally.doubts[0]:
            return None
        ids, distances = found.ids[:size].astype(np.int64), found.distances[:size].copy()
        return Matches(np.array([0, size]), ids, distances, *self.facts())


class _Count(_Search):
    counting = True

    def prepare(self, k: int) -> tuple[Any, list[Step]]:
        self.found = new_counter(self.radius[:, None])
        return self.found, []

    def answer(self) -> Array:
        return self.found.counts.flatten()


@kernel
def _reset(collector: Any, radius: Array, tally: Tally, row: Array) -> bool:
    """Also says whether the row is finite."""
    collector.restart(0, radius[0])
    tally.evaluations[0], tally.doubts[0], tally.fault[0] = 0, False, NOBODY
    finite = True
    for column in range(row.shape[1]):
        finite &= abs(row[0, column]) < math.inf
    return finite


@kernel
def _sort(found: Within, spare: Array) -> None:
    if found.size[0] <= _MOST_HITS:
        sort_hits(found.distances, found.ids, 0, found.size[0], spare, found.queries)
