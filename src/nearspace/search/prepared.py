"""One query a call. Setting a search up would cost more than doing it, so it stays set up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from nearspace._jit import Array, kernel
from nearspace.metrics.slots import Slot
from nearspace.search.allowed import Rule
from nearspace.search.collectors import MOST_IN_ORDER, new_counter, new_nearest, new_within
from nearspace.search.context import (
    NOBODY,
    SearchContext,
    Statistics,
    TagTest,
    allow_all,
    new_statistics,
)
from nearspace.search.method import Step
from nearspace.search.ordering import PADDING, group_hits, store_nearest
from nearspace.search.requests import Count, FindNearest, FindWithin, Request
from nearspace.search.results import Matches, Neighbors
from nearspace.search.segment import Segment
from nearspace.search.subsets import Listed, Subset, subsets_of
from nearspace.space import Space

Kind = tuple["type[_Search]", int]  # and its k
Result = TypeVar("Result", Neighbors, Matches)

_MOST_HITS = 8192
_MOST_KINDS = 32  # of searches that are kept
# All answers share these, which cannot be written to.
_FIRST_ROW = np.frombuffer(bytes(8), np.int64)
_FLAGS = np.frombuffer(b"\0", bool), np.frombuffer(b"\1", bool)


class PreparedSearches:
    """The searches of some segments that no thread is using."""

    def __init__(self, prototype: Space, segments: Sequence[Segment]) -> None:
        self._slot = prototype.metric.slot(prototype.points) if segments else None
        self._prototype, self._segments = prototype, segments
        self._idle: dict[tuple[Any, ...], list[_Search]] = {}
        self._of_subsets: WeakKeyDictionary[Subset, PreparedSearches] = WeakKeyDictionary()

    def answer(self, request: Request, query: Any, radius: Any) -> Any:
        """None unless this is one plain, sound query. The general path deals with any other."""
        if self._slot is None or not (isinstance(radius, (float, int)) and radius >= 0):
            return None
        if type(request) is Count and request.steps is None:
            kind: Kind = _Count, 0
        elif type(request) is FindNearest and request.k <= MOST_IN_ORDER and not request.epsilon:
            kind = _Nearest, request.k
        elif type(request) is FindWithin:
            kind = _Within, 0
        else:
            return None
        if (item := self._slot.accept(query)) is None:
            return None
        if (allowed := request.allowed) is None:
            return self._answer(kind, request, item, radius, (), ())
        if not ((leader := allowed.leader) or allowed.among):
            return self._answer(kind, request, item, radius, allowed.rules, ())
        subsets = subsets_of(self._segments, allowed, leader.wanted.item() if leader else None)
        searches, rules = self._for(subsets), allowed.rules[leader is not None :]
        return searches and searches._answer(kind, request, item, radius, rules, subsets)

    def _for(self, subsets: Sequence[Subset]) -> "PreparedSearches | None":
        """The searches of a subset of each segment, unless one is due to be planned anew."""
        listed = True
        for subset in subsets:
            subset.asked += 1
            if subset.asked >= subset.due:
                return None
            listed &= subset.listed
        if listed:
            return self._listed
        parts = [
            scan if subset.listed else subset.segment(whole) or scan
            for subset, whole, scan in zip(
                subsets, self._segments, self._listed._segments, strict=True
            )
        ]
        searches = self._of_subsets.get(subsets[0])
        if searches is None or searches._segments != parts:
            searches = self._of_subsets[subsets[0]] = PreparedSearches(self._prototype, parts)
        return searches

    @cached_property
    def _listed(self) -> "PreparedSearches":
        """These serve all small subsets, since each call brings its ids."""
        scans = [Listed.segment(whole, np.zeros(0, np.int32)) for whole in self._segments]
        return PreparedSearches(self._prototype, scans)

    def _answer(
        self,
        kind: Kind,
        request: Request,
        item: Array,
        radius: float,
        rules: Sequence[Rule],
        subsets: Sequence[Subset],
    ) -> Any:
        assert self._slot is not None
        key: tuple[Any, ...] = kind, item.dtype
        for rule in rules:
            key += rule.key, rule.equal
        try:
            idle = self._idle[key]
            search = idle.pop()  # one step, so that no two threads get the same
        except LookupError:
            if len(self._idle) > _MOST_KINDS:
                self._idle.clear()
            idle = self._idle.setdefault(key, [])
            search = kind[0](self._slot.like(item), self._segments, request, rules)
        if rules or subsets:
            for test, rule in zip(search.tests, rules, strict=True):
                test.wanted[:] = rule.wanted
            for place in search.lists:
                search.lists[place] = subsets[place].ids
        found = search(item, radius)
        idle.append(search)
        return found


class _Search(ABC):
    def __init__(
        self, slot: Slot, segments: Sequence[Segment], request: Request, rules: Sequence[Rule]
    ) -> None:
        self.slot, self.sites, self.statistics = slot, request.sites, new_statistics(1)
        self.radii, self.rows, self.certified = np.ones(1), np.arange(1), np.ones(1, bool)
        self.tests = tuple(TagTest(rule.codes, rule.wanted.copy(), rule.equal) for rule in rules)
        allowed = allow_all(1)._replace(tests=self.tests or None)
        collector, last_steps = self.prepare(request)
        self.reset = _reset.bind(collector, self.radii, self.statistics, slot.numbers)
        self.steps: list[Step] = []
        self.lists: dict[int, Array] = {}  # the ids to scan in each segment that is `Listed`
        for place, segment in enumerate(segments):
            segment = segment.widened(request.widening) if type(request) is FindNearest else segment
            kernel = segment.method.space.kernel(slot.points)
            context = SearchContext(kernel, segment.id_map, collector, allowed, self.statistics)
            self.steps += slot.refreshes(kernel)
            if isinstance(method := segment.method, Listed):
                self.lists[place] = method.ids
                self.steps.append(partial(_scan_list, method.scanner(context), self.lists, place))
            else:
                self.steps += method.steps(
                    context, slot.points, type(request) is Count and not rules
                )
        self.steps += last_steps

    def __call__(self, item: Array, radius: float) -> Any:
        self.radii[0] = radius
        if not (self.slot.put(item) and self.reset()):
            return None
        for step in self.steps:
            step()
        return self.answer() if self.statistics.fault.item(0) == NOBODY else None

    def result(self, kind: type[Result], distances: Array, indices: Array) -> Result:
        found = object.__new__(kind)  # a frozen class's `__init__` takes a fifth of the call
        fields = vars(found)
        fields["distances"], fields["indices"], fields["sites"] = distances, indices, self.sites
        fields["query_ids"], fields["certified"] = _FIRST_ROW, _FLAGS[self.certified.item()]
        fields["evaluations"] = self.statistics.evaluations.copy()
        return found

    @abstractmethod
    def prepare(self, request: Any) -> tuple[Any, list[Step]]:
        """The collector, and the steps that follow the search."""

    @abstractmethod
    def answer(self) -> Any: ...


class _Nearest(_Search):
    def prepare(self, request: FindNearest) -> tuple[Any, list[Step]]:
        found = new_nearest(1, request.k, self.radii, 0.0)
        self.distances, self.indices = np.empty((1, request.k)), np.empty((1, request.k), np.int64)
        outputs = self.distances, self.indices, self.statistics.evaluations, self.certified
        return found, [store_nearest.bind(found, self.statistics, self.rows, *outputs)]

    def answer(self) -> Neighbors:
        return self.result(Neighbors, self.distances.copy(), self.indices.copy())


class _Within(_Search):
    def prepare(self, request: FindWithin) -> tuple[Any, list[Step]]:
        self.found = found = new_within(self.radii, _MOST_HITS + PADDING)
        self.starts = np.empty(3, np.int64)
        self.distances, self.ids = np.empty_like(found.distances), np.empty_like(found.ids)
        self.group = group_hits.bind(found, self.starts, self.distances, self.ids)
        return found, []

    def answer(self) -> Matches | None:
        if (size := self.found.size.item()) > _MOST_HITS or self.statistics.doubts[0]:
            return None
        self.group()
        found = self.result(Matches, self.distances[:size].copy(), self.ids[:size].astype(np.int64))
        vars(found)["offsets"] = self.starts[:-1].copy()
        return found


class _Count(_Search):
    def prepare(self, request: Count) -> tuple[Any, list[Step]]:
        self.found = new_counter(self.radii[:, None])
        return self.found, []

    def answer(self) -> Array:
        return self.found.counts.flatten()


def _scan_list(scan: Callable[[Array], object], lists: dict[int, Array], place: int) -> None:
    scan(lists[place])


@kernel
def _reset(collector: Any, radii: Array, statistics: Statistics, numbers: Array) -> bool:
    """Forget the last query, and say whether the numbers of this one are finite."""
    collector.restart(0, radii[0])
    statistics.evaluations[0], statistics.doubts[0], statistics.fault[0] = 0, False, NOBODY
    finite = True
    for column in range(numbers.shape[1]):
        finite &= abs(numbers[0, column]) < np.inf
    return finite
