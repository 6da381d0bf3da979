"""When the triangle inequality may rule something out, and in which metric."""

from contextlib import AbstractContextManager
from typing import TypeVar

from nearspace._jit import Array, inline
from nearspace.metrics.base import Ruler
from nearspace.metrics.function import compilable
from nearspace.space import Space

Lengths = TypeVar("Lengths", float, Array)

# Wider than the rounding of arcs, and of a user's function that computes in float32.
_SLACK = 1 + 1e-6


@inline
def widened(bound: Lengths) -> Lengths:
    """A sum of distances, rounded up: whatever is above this is truly above the sum."""
    return bound * _SLACK + 1e-307


@inline
def narrowed(bound: float) -> float:
    """A distance to subtract another from, rounded down."""
    return (bound - 1e-307) / _SLACK


@inline
def differ(length: float, other: float, by: float) -> bool:
    """Whether two points at these lengths from a third are surely more than `by` apart."""
    return length > widened(other + by) or other > widened(length + by)


def objection(space: Space) -> str | None:
    """Why nothing can be ruled out, if that is so."""
    if space.metric.axioms.prunable or space.metric.base.axioms.prunable:
        return None
    return "the distance is not declared to be a metric, so no site can be ruled out"


def in_lengths(space: Space) -> Space:
    """The same points in the metric to prune with, whose distances are called lengths here.

    That is the base metric if it has the triangle inequality. Otherwise the result is `space`.
    """
    base = space.metric.base
    return space.with_metric(base) if base is not space.metric and base.axioms.prunable else space


def steps_in_a_moment(space: Space, distances: int) -> int:
    """How many steps, each of at most so many distances, are too brief to be worth splitting."""
    return int(1e6 / (distances * space.metric.cost(space.points))) + 1


def for_kernels(space: Space, ruler: Ruler) -> AbstractContextManager[Ruler]:
    """A ruler of this space, in a form that leaves the kernel around it compiled."""
    return compilable(ruler, len(space), space.metric.base is space.metric)
