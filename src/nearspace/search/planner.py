"""Every method by name, and the choice among them. It counts work and never reads the clock."""

import math
from dataclasses import dataclass

from nearspace.search.categories import Categories
from nearspace.search.discrete import BitSlices, Expansion, Inverted, LetterCounts
from nearspace.search.filter import FilterScan
from nearspace.search.filter.products import ProductScan
from nearspace.search.kdtree import KDTree
from nearspace.search.method import Method, Workload
from nearspace.search.scan import Scan
from nearspace.search.stripes import Stripes
from nearspace.stored import stored

METHODS: dict[str, type[Method]] = {}

# What any structure costs before its first answer, in nanoseconds. A cold process must also load
# or compile its kernels.
_SETUP, _COLD_SETUP = 2e6, 2e8


def register(*kinds: type[Method]) -> None:
    """Make these methods available by name. Earlier ones are asked first, and win ties."""
    METHODS.update({kind.name: kind for kind in kinds})


register(Stripes, Scan, Categories, KDTree, FilterScan, ProductScan)
register(LetterCounts, BitSlices, Inverted, Expansion)


@stored("search.planner.Plan")
@dataclass(frozen=True)
class Plan:
    """Which method runs, and why."""

    method: str
    reason: str

    def __str__(self) -> str:
        return f"{self.method}: {self.reason}"


def scan_suffices(work: Workload, overhead: float = 0.0) -> bool:
    """Whether a scan, with this many nanoseconds besides, ends before a structure is set up."""
    return overhead + work.queries * work.scan_cost <= (_COLD_SETUP if work.cold else _SETUP)


def plan(work: Workload, method: str | Plan = "auto") -> Plan:
    """The best method for this work, or the given one if it can serve."""
    if method == "auto":
        return _best_plan(work)
    given = method if isinstance(method, Plan) else Plan(method, "it was asked for")
    if given.method not in METHODS:
        raise ValueError(f"there is no method {given.method!r}: use auto, {', '.join(METHODS)}")
    if objection := METHODS[given.method].objection(work.space):
        raise ValueError(f"method {given.method!r} cannot serve this data: {objection}")
    return given


def best_method(work: Workload) -> type[Method]:
    return METHODS[plan(work).method]


def _best_plan(work: Workload) -> Plan:
    if scan_suffices(work):
        return Plan(Scan.name, "too little is asked to repay a build")
    able = []
    for kind in METHODS.values():
        if kind.automatic and not kind.objection(work.space):
            able.append(kind)
            if reason := kind.claim(work):
                return Plan(kind.name, reason)
    if len(able) == 1:
        return Plan(able[0].name, "nothing known of this metric can rule an item out")
    costs: dict[str, float] = {}
    for kind in able:
        costs[kind.name] = kind.forecast(work, min(costs.values(), default=math.inf))
    best, *rest = sorted(costs, key=costs.__getitem__)
    others = [
        f"{name} would do {f'{ratio:.3g} times the' if ratio < math.inf else 'more'} work"
        for name in rest
        if (ratio := costs[name] / costs[best])
    ]
    return Plan(best, f"by a trial on a sample, {' and '.join(others)}")
