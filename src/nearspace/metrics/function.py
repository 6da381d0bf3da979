"""The user's own function as a distance."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearspace._jit import Array, compile_for, is_jitted, record
from nearspace.metrics.base import Axioms, Metric, Ruler
from nearspace.points.objects import Objects, Tensors, holds_numbers, read_objects, read_tensors
from nearspace.stored import stored


@record
class FunctionRuler(NamedTuple):
    function: Any
    sites: Any
    queries: Any

    def focus(self, query: int) -> int:
        return query

    def span(self, distance: float) -> float:
        return distance

    def distance(self, query: int, site: int, cutoff: float) -> float:
        distance = float(self.function(self.queries[query], self.sites[site]))
        return distance if distance >= 0 else math.nan


def call_on_each(ruler: FunctionRuler, query: int, sites: Iterable[Any]) -> Array:
    """The ruler's distances to these items, in a loop that costs little beside the calls."""
    results = map(ruler.function, itertools.repeat(ruler.queries[query]), sites)
    distances = np.fromiter(map(float, results), np.float64)
    distances[distances < 0] = math.nan
    return distances


@stored("metrics.Function")
@dataclass(frozen=True)
class Function(Metric):
    """Nothing is known of it, so every site is measured until it is `declare`d a metric."""

    function: Callable[[Any, Any], float]
    compiled: bool = False  # a Numba function on an array of numbers
    fault: ClassVar[str] = "is negative or NaN: a distance function must return neither"

    @property
    def axioms(self) -> Axioms:
        return Axioms()

    def fit(self, data: Any) -> Metric:
        return replace(self, compiled=is_jitted(self.function) and holds_numbers(data))

    def read(self, data: Any, like: Any = None) -> Objects | Tensors:
        if not self.compiled:
            return read_objects(data, like)
        points = read_tensors(data, like)
        if len(points):  # compiled from within a kernel, the function could not allocate arrays
            ours = points.items[0]
            theirs = ours if like is None else np.empty(ours.shape, like.items.dtype)[()]
            compile_for(self.function, ours, theirs)
        return points

    def ruler(self, sites: Any, queries: Any) -> Ruler:
        return FunctionRuler(self.function, sites.items, queries.items)

    def cost(self, sites: Any) -> float:
        return 5.0 + math.prod(sites.items.shape[1:]) if self.compiled else 2000.0
