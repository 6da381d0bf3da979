"""A chain of rulers whose distances are joined, two at a time, by an Lp norm."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from nearspace._jit import record
from nearspace._jit.vectors import power
from nearspace.metrics.base import SLACK, Ruler
from nearspace.metrics.curves import CurveRuler, Scale


@record
class Join(NamedTuple):
    p: float

    def of(self, a: float, b: float) -> float:
        if self.p == 1:
            return a + b
        if self.p == 2 and 1e-140 < a + b < 1e140:
            return math.sqrt(a * a + b * b)
        small, large = min(a, b), max(a, b)
        if self.p == math.inf or small == 0 or large == math.inf:
            return large
        return large * power(1 + power(small / large, self.p), 1 / self.p)  # type: ignore[no-any-return]

    def room(self, cutoff: float, used: float) -> float:
        """Beyond this, a second distance takes the total past `cutoff`."""
        return cutoff * SLACK - used if self.p == 1 and used < math.inf else cutoff


@record
class JoinedRuler(NamedTuple):
    first: Ruler
    second: Ruler
    join: Join

    def focus(self, query: int) -> Any:
        return self.first.focus(query), self.second.focus(query)

    def span(self, distance: float) -> float:
        return distance

    def distance(self, probe: Any, site: int, cutoff: float) -> float:
        first = self.first.distance(probe[0], site, cutoff)
        if not first <= cutoff:
            return first
        second = self.second.distance(probe[1], site, self.join.room(cutoff, first))
        total = self.join.of(first, second)
        overflowed = total == math.inf and max(first, second) < math.inf
        return math.nan if overflowed or second != second else total


@record
class TermRuler(NamedTuple):
    """One part times its factor. It is its own base, whatever the part's is."""

    scaled: CurveRuler

    def focus(self, query: int) -> Any:
        return self.scaled.focus(query)

    def span(self, distance: float) -> float:
        return distance

    def distance(self, probe: Any, site: int, cutoff: float) -> float:
        return self.scaled.distance(probe, site, cutoff)


def joined(rulers: Sequence[Ruler], factors: Sequence[float], p: float) -> Ruler:
    """A balanced tree, so that many parts nest only a few levels deep."""
    terms = [
        CurveRuler(ruler, Scale(factor)) for ruler, factor in zip(rulers, factors, strict=True)
    ]
    return TermRuler(terms[0]) if len(terms) == 1 else _tree(terms, Join(p))


def _tree(terms: Sequence[Ruler], join: Join) -> Ruler:
    half = len(terms) // 2
    return (
        JoinedRuler(_tree(terms[:half], join), _tree(terms[half:], join), join)
        if half
        else terms[0]
    )
