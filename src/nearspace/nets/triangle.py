"""When the triangle inequality may rule something out, and in which metric.

A distance such as cosine lacks the inequality, but rises with a base metric that has it. Searches
prune in whichever of the two has it, and its distances are called lengths here.
"""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from nearspace._jit import Array, inline, record
from nearspace.metrics.base import DistanceKernel
from nearspace.metrics.function import compilable
from nearspace.points import Points
from nearspace.search.context import SearchContext
from nearspace.space import Space

Lengths = TypeVar("Lengths", float, Array)

# A user's function may compute in float32, where each step is off by up to 6e-8 of its result, and
# an arc near the antipode is off by 1.5e-8. This factor allows the three sides 16 such steps.
_SLACK = 1 + 1e-6
_TINY = 1e-307  # floats below 2.2e-308 lose digits, so no factor covers their rounding

Adapter = Any  # a context that works in lengths: OwnMetric, BaseMetric or layers.Memoized


@inline
def widened(bound: Lengths) -> Lengths:
    """A sum of distances, rounded up: whatever is above this is truly above the sum."""
    return bound * _SLACK + _TINY


@inline
def narrowed(bound: float) -> float:
    """A distance to subtract another from, rounded down."""
    return (bound - _TINY) / _SLACK


@inline
def differ(length: float, other: float, by: float) -> bool:
    """Whether two points at these lengths from a third are surely more than `by` apart."""
    return length > widened(other + by) or other > widened(length + by)


def objection(space: Space) -> str | None:
    """Why nothing can be ruled out, if that is so."""
    if space.metric.axioms.prunable or space.metric.base.axioms.prunable:
        return None
    return "the distance is not declared to be a metric, so no item can be ruled out"


def in_lengths(space: Space) -> Space:
    """The same points in the metric to prune with, whose distances are called lengths here.

    That is the base metric if it has the triangle inequality. Otherwise the result is `space`.
    """
    base = space.metric.base
    return space.with_metric(base) if base is not space.metric and base.axioms.prunable else space


def steps_per_millisecond(space: Space, distances: int) -> int:
    """For steps of at most so many distances. Less work than this is not worth splitting."""
    return int(1e6 / (distances * space.metric.cost(space.points))) + 1


def for_kernels(space: Space, kernel: DistanceKernel) -> AbstractContextManager[DistanceKernel]:
    """A distance kernel of this space, in a form that leaves the search around it compiled."""
    return compilable(kernel, len(space), space.metric.base is space.metric)


@record
class OwnMetric(NamedTuple):
    """Lengths are the metric's own distances."""

    context: SearchContext

    def to_base(self, distance: float) -> float:
        return distance

    def measure(self, query: int, prepared: Any, site: int, cutoff: float) -> float:
        return self.context.measure(query, prepared, site, cutoff)

    def offer(self, query: int, site: int, length: float) -> None:
        """Hand over a site whose length is exact."""
        self.context.offer(query, site, length)


@record
class BaseMetric(NamedTuple):
    """Lengths are in the base metric. A site that is near enough in it is measured again."""

    context: SearchContext  # with the base's distance kernel
    final: SearchContext

    def to_base(self, distance: float) -> float:
        return self.final.kernel.to_base(distance)

    def measure(self, query: int, prepared: Any, site: int, cutoff: float) -> float:
        return self.context.measure(query, prepared, site, cutoff)

    def offer(self, query: int, site: int, length: float) -> None:
        self.final.visit(query, self.final.kernel.prepare(query), site)


@inline
def limits(adapter: Adapter, query: int) -> tuple[float, float]:
    """The collector's worst distance and pruning radius, as lengths."""
    collector = adapter.context.collector
    worst = widened(adapter.to_base(collector.worst_distance(query)))
    return float(worst), float(adapter.to_base(collector.pruning_radius(query)))


@contextlib.contextmanager
def base_metric_adapter(space: Space, context: SearchContext, queries: Points) -> Iterator[Adapter]:
    pruning = in_lengths(space)
    with for_kernels(space, context.kernel) as own:
        final = context._replace(kernel=own)
        if pruning is space:
            yield OwnMetric(final)
        else:
            with for_kernels(pruning, pruning.kernel(queries)) as base:
                yield BaseMetric(context._replace(kernel=base), final)
