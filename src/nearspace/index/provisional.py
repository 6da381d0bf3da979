"""A small index begins as a scan, and is built once scanning has cost as much as building would.

Whatever is asked of it later, it then takes at most about twice as long as the better of the two.
"""

from dataclasses import dataclass

import numpy as np

from nearspace.index.contents import Contents, build_contents
from nearspace.index.pending import Pending
from nearspace.index.planner import Plan
from nearspace.search.labels import plain_labels
from nearspace.search.scan import Scan
from nearspace.search.segment import Segment
from nearspace.search.slots import slot_for
from nearspace.space import Space

_MOST_SITES = 16_384
_LONGEST_SCAN = 600_000  # nanoseconds, as are the rest
_CALL = 60_000  # which a built index spares a lone query
_UNPLANNED = Plan(Scan.name, "too little has been asked to repay a build")


@dataclass(eq=False)
class Allowance:
    """What is left to spend on scans. A race between threads can only delay the build."""

    left: float
    scan: float

    def covers(self, queries: int) -> bool:
        self.left -= _CALL + queries * self.scan
        return self.left >= 0


@dataclass(frozen=True, eq=False)
class Provisional(Pending):
    allowance: Allowance | None = None

    @classmethod
    def of(cls, space: Space) -> "Provisional | None":
        """None if the sites are many, or the metric's own code would have to be compiled twice."""
        if not 0 < (count := len(space)) <= _MOST_SITES:
            return None
        cost = space.metric.cost(space.points)
        if count * cost > _LONGEST_SCAN or not (slot_for(space) or space.embedding):
            return None
        rows = np.arange(count)
        segments = (Segment(Scan(space.take(rows)), plain_labels(rows)),)
        fixed, distances_each = (200_000, 30) if space.embedding else (500_000, 6)  # of a build
        allowance = Allowance(fixed + distances_each * count * cost, count * cost)
        return cls(space.take(rows[:0]), segments, _UNPLANNED, count, count, allowance=allowance)

    def serves(self, queries: int) -> bool:
        return self.allowance is not None and self.allowance.covers(queries)

    def build(self, scan: Segment, threads: int) -> Contents:
        return build_contents(scan.method.space, "auto", {}, threads)
