"""The user's own function as a distance."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from nearspace._jit import record
from nearspace.metrics.base import Axioms, Metric, Ruler
from nearspace.points import Objects


@record
class FunctionRuler(NamedTuple):
    function: Any
    sites: Any
    queries: Any

    def focus(self, query: int) -> Any:
        return self.queries[query]

    def span(self, distance: float) -> float:
        return distance

    def distance(self, probe: Any, site: int, cutoff: float) -> float:
        distance = float(self.function(probe, self.sites[site]))
        return distance if distance >= 0 else math.nan


@dataclass(frozen=True)
class Function(Metric):
    function: Callable[[Any, Any], float]
    declared: Axioms = Axioms()  # noqa: RUF009
    fault: ClassVar[str] = "is negative or NaN: a distance function must return neither"

    @property
    def axioms(self) -> Axioms:
        return self.declared

    def read(self, data: Any, like: Objects | None = None) -> Objects:
        return Objects(list(data))

    def ruler(self, sites: Objects, queries: Objects) -> Ruler:
        return FunctionRuler(self.function, sites.items, queries.items)

    def cost(self, sites: Objects) -> float:
        return 2000.0
