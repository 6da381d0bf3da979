"""What an index holds at one moment, and when its structure is built.

A snapshot never changes: a change to the index makes a new one.
"""

import os
import threading
import weakref
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from nearspace._jit import Array
from nearspace.approximate import Approximate, Graph, InvertedFile
from nearspace.approximate.recall import queries_needed
from nearspace.limits import MOST_ITEMS
from nearspace.points import Dense
from nearspace.points.bits import BitRows
from nearspace.points.names import Names
from nearspace.search import gpu
from nearspace.search.batch import ascending_ids
from nearspace.search.ids import IdMap
from nearspace.search.method import Workload
from nearspace.search.planner import METHODS, Plan, plan, scan_suffices
from nearspace.search.prepared import PreparedSearches
from nearspace.search.scan import Scan
from nearspace.search.searcher import Searcher, Sites
from nearspace.search.segment import Segment, build_segment, distinct
from nearspace.search.tags import ComparedColumn, Tag
from nearspace.space import Space
from nearspace.stored import stored

APPROXIMATE = InvertedFile.name, Graph.name
_MOST_DEFERRED = 16_384  # sites: a larger index is built at once, and spared a copy of its data
_CALL_NANOSECONDS = 60_000  # which a prepared search spares a single query

# Kept apart from the indexes, so that pickles and forked children start with free ones.
_LOCKS: weakref.WeakKeyDictionary[object, threading.Lock] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOCKS.clear)


def lock_of(index: object) -> threading.Lock:
    """Writers of one index take turns. Readers need no lock, since a snapshot never changes."""
    return _LOCKS.setdefault(index, threading.Lock())


@stored("index.Contents", stored_as={"prototype": "blank", "names": "captions"})
@dataclass(frozen=True, eq=False)
class Snapshot(Sites):
    prototype: Space  # no points, but their form and the fitted metric
    segments: tuple[Segment, ...]  # largest first
    plan: Plan
    size: int
    next_id: int
    method: str = "auto"  # as asked for, with its options
    options: dict[str, Any] = field(default_factory=dict)
    memory: int | None = None  # the budget in bytes, if segments are to be read one at a time
    segment_limit: int = MOST_ITEMS  # the items that one segment may hold under that budget
    names: Names | None = None
    tags: dict[str, Tag] = field(default_factory=dict)
    widening: float = 1.0

    @property
    def ids(self) -> Array:
        return ascending_ids([part.id_map.members()[1] for part in self.segments])

    def holds(self, ids: Array) -> Array:
        held = np.zeros(len(ids), bool)
        for segment in self.segments:
            held |= segment.holds(ids)
        return held

    def tag(self, name: str) -> Tag:
        if tag := self.tags.get(name) or self._columns.get(name):
            return tag
        if tag := ComparedColumn.named(name, self.prototype.metric, self.segments, self.next_id):
            return self._columns.setdefault(name, tag)
        return super().tag(name)

    @cached_property
    def _columns(self) -> dict[str, Tag]:
        return {}

    @property
    def outcome(self) -> Plan:
        """The plan as it turned out for the largest segment."""
        if (recall := self.options.get("recall")) is None or not self.segments:
            return self.plan
        if isinstance(built := self.segments[0].method, Approximate):
            return Plan(
                built.name, f"asked for recall {recall}, its tuning measured {built.recall}"
            )
        return Plan(built.name, f"it is exact, since a recall of {recall} would save no time here")

    @property
    def tuned_medians(self) -> tuple[float, ...]:
        """The usual distance at each rank in the largest segment's tuning, if it is in memory."""
        largest = self.segments[0].method if self.segments and not self.memory else None
        return largest.medians if isinstance(largest, Approximate) else ()

    @cached_property
    def prepared(self) -> PreparedSearches:
        return PreparedSearches(self.prototype, self.segments)

    def searcher(self, threads: int | None) -> Searcher:
        usable = self.prototype.usable(threads)
        return Searcher(self.prototype, self.segments, self.size, self.next_id, usable)

    def on_device(self, device: str, threads: int | None) -> Searcher:
        """A `searcher` whose large segments are scanned on a GPU."""
        searcher = self.searcher(threads)
        if (segments := vars(self).get(device)) is None:
            segments = [gpu.on_device(part, device, searcher.threads) for part in self.segments]
            vars(self)[device] = segments
        return replace(searcher, segments=segments)

    def read(self, items: Any) -> Space:
        """Items or queries, in the form of the sites. If there never were any, any form will do."""
        if isinstance(items, list | tuple) and not items:
            return self.prototype
        if self.next_id or isinstance(items, Space) or not _has_one_column(self.prototype):
            return super().read(items)
        space = Space.of(items, self.prototype.metric, signed=True)
        if len(space) > 1 and _has_one_column(space) and np.ndim(items) == 1:
            raise ValueError(
                f"an empty index cannot tell whether these are {len(space):,} items or one: "
                "pass [vector] for one, or a column such as values[:, None] for many"
            )
        return space

    def serves(self, queries: int) -> bool:
        """Whether this many more queries are best answered without `built`."""
        return True

    def built(self, threads: int | None) -> "Snapshot":
        """The same items in their planned structure."""
        return self


def _has_one_column(space: Space) -> bool:
    """An empty list does not say what its items are like, and is read as one column."""
    if isinstance(space.points, BitRows):
        return space.points.length == 1
    return isinstance(space.points, Dense) and space.points.columns == 1


def build_snapshot(
    work: Workload, method: str | Plan, options: dict[str, Any], id_map: IdMap | None = None
) -> Snapshot:
    """With an `id_map`, the work's sites are distinct already."""
    size = len(work.space) if id_map is None else id_map.total()
    if size > MOST_ITEMS:
        raise ValueError(f"an index holds at most {MOST_ITEMS:,} items, not {size:,}")
    if id_map is None:
        sites, id_map = distinct(work.space)
        work = replace(work, space=sites)
    chosen, prototype = plan(work, method), work.space.take(np.arange(0))
    segments = (build_segment(METHODS[chosen.method], work, id_map, **options),) if size else ()
    asked = chosen.method if isinstance(method, Plan) else method
    return Snapshot(prototype, segments, chosen, size, size, asked, options)


@dataclass(frozen=True, eq=False)
class Deferred(Snapshot):
    """Items in one plain scan, until their structure is first needed.

    A small index that is asked little needs no structure, and its program then compiles no kernel
    but the scan.
    """

    @classmethod
    def of(cls, space: Space, method: str, options: dict[str, Any]) -> "Deferred":
        scan = build_snapshot(Workload(space), Scan.name, {})
        return cls(scan.prototype, scan.segments, scan.plan, scan.size, scan.size, method, options)

    @staticmethod
    def is_small(space: Space) -> bool:
        """False too if the metric has code of its own, which would then be compiled twice."""
        few = 0 < len(space) <= _MOST_DEFERRED and scan_suffices(Workload(space, queries=3))
        return few and bool(space.embedding or space.metric.slot(space.points))

    @cached_property
    def prepared(self) -> PreparedSearches:
        """It answers nothing, so that every query gets to `serves`."""
        return PreparedSearches(self.prototype, ())

    def serves(self, queries: int) -> bool:
        """A race between threads can lose a count, which only delays the build."""
        calls, asked = vars(self).get("asked", (0, 0))
        calls, asked = vars(self)["asked"] = calls + 1, asked + queries
        work = Workload(self.segments[0].method.space, queries=asked)
        return not self.options and scan_suffices(work, calls * _CALL_NANOSECONDS)

    def built(self, threads: int | None) -> Snapshot:
        with lock_of(self):  # first queries from several threads share one build
            if "result" not in vars(self):
                [scan] = self.segments
                work = Workload(scan.method.space, self.prototype.usable(threads))
                built = build_snapshot(work, self.method, self.options, scan.id_map)
                vars(self)["result"] = replace(built, names=self.names, tags=self.tags)
        return cast(Snapshot, vars(self)["result"])


def for_recall(
    space: Space, method: str, recall: float | None, sample_queries: Any
) -> tuple[str, dict[str, Any]]:
    """The method that serves this target, and its options."""
    if recall is None:
        if method in APPROXIMATE or sample_queries is not None:
            raise ValueError("ivf, graph and sample queries need a target, such as recall=0.95")
        return method, {}
    if not 0 < recall <= 1:
        raise ValueError(f"recall must be above 0 and at most 1, such as 0.95, not {recall}")
    if method not in ("auto", *APPROXIMATE):
        raise ValueError(f"method {method!r} is exact, so it takes no recall")
    if recall == 1:
        return "auto", {}
    sample = None
    if sample_queries is not None:
        queries = Space(space.read(sample_queries), space.metric)
        if len(queries) < (needed := queries_needed(recall)):
            raise ValueError(
                f"{len(queries)} sample queries cannot show a recall of {recall}: "
                f"pass at least {needed}, and 1,000 if you can"
            )
        sample = queries.take(np.arange(len(queries))).sample(2000).points
    options = {"recall": float(recall), "sample": sample, "insist": method != "auto"}
    return InvertedFile.name if method == "auto" else method, options
