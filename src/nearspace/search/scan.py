"""The plain scan: measure everything. It needs no axiom, and it is what "exact" means."""

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, compiles, kernel
from nearspace.metrics.function import FunctionRuler, call_on_each
from nearspace.points import Points
from nearspace.search.method import Method
from nearspace.search.seeker import Seeker
from nearspace.space import Space

_TOO_FEW_TO_INDEX = 64


@dataclass(frozen=True, eq=False)
class Scan(Method):
    name: ClassVar[str] = "scan"
    batch: ClassVar[tuple[int, int]] = (1, 4096)

    @classmethod
    def claim(cls, space: Space) -> str | None:
        few = space.population <= _TOO_FEW_TO_INDEX
        return "there are too few sites to index" if few else None

    @classmethod
    def forecast(cls, space: Space, threads: int, to_beat: float) -> float:
        return space.population * space.metric.cost(space.points)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        order = np.arange(len(space))
        return cls(space.take(order), **options), order

    def search(self, seeker: Seeker, queries: Points) -> None:
        if isinstance(seeker.ruler, FunctionRuler) and not compiles(seeker.ruler):
            _call_each(seeker, seeker.ruler)
        else:
            _scan(seeker, int(30_000 / self.space.metric.cost(self.space.points)) + 1024)


@kernel
def _scan(seeker: Seeker, block: int) -> None:
    ids = seeker.labels.ids
    for first in range(0, len(ids), block):  # a block stays in cache for all the queries
        for query in range(len(seeker.own)):
            probe, own = seeker.ruler.focus(query), seeker.own[query]
            lowest = -1 if seeker.later_only else own
            for site in range(first, min(first + block, len(ids))):
                if not (lowest <= ids[site] <= own or ids[site] == -1):
                    seeker.visit(query, probe, site)


def _call_each(seeker: Seeker, ruler: FunctionRuler) -> None:
    """`_scan` for a function in Python, where a visit would cost many times more than a call."""
    ids = seeker.labels.ids
    for query, own in enumerate(seeker.own):
        wanted = (ids != -1) & ((ids > own) | (ids < (-1 if seeker.later_only else own)))
        sites = np.flatnonzero(wanted)
        distances = call_on_each(ruler, query, itertools.compress(ruler.sites, wanted.tolist()))
        seeker.tally.evaluations[query] += len(sites)
        if len(faults := sites[np.isnan(distances)]):
            seeker.tally.fault[:] = query, faults[0]
            return
        for place in np.argsort(distances, kind="stable"):
            if distances[place] > seeker.collector.reach(query):
                break
            seeker.offer(query, sites[place], distances[place])
