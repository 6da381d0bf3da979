"""What an index holds at one moment. It never changes: a change makes a new one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nearspace.index.planner import METHODS, Plan, plan, plan_for_recall
from nearspace.limits import MOST_ITEMS
from nearspace.points.captions import Captions
from nearspace.search.lone import LoneQueries
from nearspace.search.segment import Segment, build_segment, distinct
from nearspace.space import Space
from nearspace.stored import stored


@stored("index.Contents")
@dataclass(frozen=True, eq=False)
class Contents:
    blank: Space  # no points, but their form and the fitted metric
    segments: tuple[Segment, ...]  # largest first
    plan: Plan
    size: int
    next_id: int
    method: str = "auto"  # as asked for, with its options
    options: dict[str, Any] = field(default_factory=dict)
    memory: int | None = None  # the budget in bytes, if segments are to be read one at a time
    segment_limit: int = MOST_ITEMS  # the items that one segment may hold under that budget
    captions: Captions | None = None

    @property
    def outcome(self) -> Plan:
        """The plan as it turned out for the largest segment."""
        if "recall" in self.options and self.segments:
            return plan_for_recall(self.segments[0].method, self.options["recall"])
        return self.plan

    @cached_property
    def lone(self) -> LoneQueries:
        resident = self.segments if self.memory is None else ()
        return LoneQueries(self.blank, resident, self.next_id)

    def serves(self, queries: int) -> bool:
        """Whether this many more queries are best answered without `built`."""
        return True

    def built(self, threads: int | None) -> "Contents":
        """The same items in their planned structure."""
        return self


def build_contents(space: Space, method: str, options: dict[str, Any], threads: int) -> Contents:
    if len(space) > MOST_ITEMS:
        raise ValueError(f"an index holds at most {MOST_ITEMS:,} items, not {len(space):,}")
    if options and method == "auto":
        raise TypeError(f"unexpected option {next(iter(options))!r}: options need a named method")
    sites, labels = distinct(space, np.arange(len(space), dtype=np.int32))
    chosen = plan(sites, method, threads)
    kind = METHODS[chosen.method]
    segments = (build_segment(kind, sites, labels, threads, **options),) if len(space) else ()
    blank = space.take(np.arange(0))
    return Contents(blank, segments, chosen, len(space), len(space), method, options)
