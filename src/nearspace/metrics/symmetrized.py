"""The repair for a distance that depends on direction."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from nearspace._jit import record
from nearspace.metrics.base import Axioms, Ruler
from nearspace.metrics.choice import MetricLike, as_metric
from nearspace.metrics.transforms import Derived
from nearspace.stored import stored


@record
class BothWaysRuler(NamedTuple):
    forward: Ruler
    backward: Ruler
    mean: bool

    def focus(self, query: int) -> Any:
        return query, self.forward.focus(query)

    def span(self, distance: float) -> float:
        return distance

    def distance(self, probe: Any, site: int, cutoff: float) -> float:
        there = self.forward.distance(probe[1], site, math.inf)
        back = self.backward.distance(self.backward.focus(site), probe[0], math.inf)
        mean = 0.5 * there + 0.5 * back
        return mean if self.mean or mean != mean else max(there, back)


@stored("metrics.Symmetrized")
@dataclass(frozen=True)
class Symmetrized(Derived):
    by: str

    @property
    def axioms(self) -> Axioms:
        return self.inner.axioms._replace(symmetry=True)

    def ruler(self, sites: Any, queries: Any) -> Ruler:
        rulers = self.inner.ruler(sites, queries), self.inner.ruler(queries, sites)
        return BothWaysRuler(*rulers, self.by == "mean")

    def cost(self, sites: Any) -> float:
        return 2 * self.inner.cost(sites)


def symmetrize(metric: MetricLike, by: Literal["mean", "max"] = "mean") -> Symmetrized:
    """The mean, or the larger, of the distances there and back. The other axioms carry over.

    >>> import nearspace as ns
    >>> ns.distance(1, 5, symmetrize(lambda a, b: max(b - a, 0)))
    2.0
    """
    if by not in ("mean", "max"):
        raise ValueError(f"by must be 'mean' or 'max', not {by!r}: the minimum breaks triangles")
    return Symmetrized(as_metric(metric), by)
