"""Choose a method from counted work, never from the clock, so that the choice repeats."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from nearspace.search import discrete
from nearspace.search.categories import Categories
from nearspace.search.filter import FilterScan
from nearspace.search.kdtree import KDTree
from nearspace.search.method import Method
from nearspace.search.scan import Scan
from nearspace.search.stripes import Stripes
from nearspace.space import Space
from nearspace.stored import stored

# Earlier methods are asked first, and win ties.
METHODS: tuple[type[Method], ...] = (
    Stripes,
    Scan,
    Categories,
    KDTree,
    FilterScan,
    *discrete.METHODS,
)


@stored("search.planner.Plan")
@dataclass(frozen=True)
class Plan:
    """Which method runs, and why."""

    method: str
    reason: str

    def __str__(self) -> str:
        return f"{self.method}: {self.reason}"


def best_plan(space: Space, kinds: Iterable[type[Method]], threads: int) -> Plan:
    able = []
    for kind in (kind for kind in kinds if kind.automatic and not kind.objection(space)):
        able.append(kind)
        if reason := kind.claim(space):
            return Plan(kind.name, reason)
    if len(able) == 1:
        return Plan(able[0].name, "nothing known of this metric can rule a site out")
    costs: dict[str, float] = {}
    for kind in able:
        costs[kind.name] = kind.forecast(space, threads, min(costs.values(), default=math.inf))
    best, *rest = sorted(costs, key=costs.__getitem__)
    others = [
        f"{name} would do {f'{ratio:.3g} times the' if ratio < math.inf else 'more'} work"
        for name in rest
        if (ratio := costs[name] / costs[best])
    ]
    return Plan(best, f"by a trial on a sample, {' and '.join(others)}")
