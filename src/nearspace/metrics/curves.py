"""Increasing functions of a distance. `inverse` is rounded outward, so it may prune."""

import math
from typing import Any, NamedTuple

from nearspace._jit import record
from nearspace._jit.vectors import power
from nearspace.metrics.base import SLACK, Ruler
from nearspace.stored import stored

_UP = 1 + 1e-15  # undoes the rounding of a curve's value
_TINY = 5e-324  # and its underflow


@stored("metrics.Scale")
@record
class Scale(NamedTuple):
    factor: float

    def value(self, distance: float) -> float:
        scaled = distance * self.factor
        return math.nan if scaled == math.inf and distance < math.inf else scaled

    def inverse(self, value: float) -> float:
        return (value + _TINY) * _UP / self.factor


@stored("metrics.Snowflake")
@record
class Snowflake(NamedTuple):
    exponent: float

    def value(self, distance: float) -> float:
        return math.sqrt(distance) if self.exponent == 0.5 else power(distance, self.exponent)

    def inverse(self, value: float) -> float:
        value *= _UP
        return value * value if self.exponent == 0.5 else power(value, 1 / self.exponent)


@stored("metrics.Bounded")
@record
class Bounded(NamedTuple):
    scale: float

    def value(self, distance: float) -> float:
        half = 0.5 * distance  # halves cannot overflow when added
        return 1.0 if distance == math.inf else half / (0.5 * self.scale + half)

    def inverse(self, value: float) -> float:
        value = (value + _TINY) * _UP
        return self.scale * value / (1 - value) if value < 1 else math.inf


@stored("metrics.Schoenberg")
@record
class Schoenberg(NamedTuple):
    rate: float

    def value(self, distance: float) -> float:
        return -math.expm1(-self.rate * distance)

    def inverse(self, value: float) -> float:
        value = (value + _TINY) * _UP
        return -math.log1p(-value) / self.rate if value < 1 else math.inf


@record
class CurveRuler(NamedTuple):
    inner: Ruler
    curve: Any

    def focus(self, query: int) -> Any:
        return self.inner.focus(query)

    def inverse(self, distance: float) -> float:
        return distance if distance == math.inf else self.curve.inverse(max(distance, 0.0))

    def span(self, distance: float) -> float:
        return self.inner.span(self.inverse(distance))

    def distance(self, probe: Any, site: int, cutoff: float) -> float:
        reach = self.inverse(cutoff) * SLACK + _TINY
        distance = self.inner.distance(probe, site, reach)
        return math.inf if distance > reach else self.curve.value(distance)


@record
class UserCurveRuler(NamedTuple):
    inner: Ruler
    function: Any

    def focus(self, query: int) -> Any:
        return self.inner.focus(query)

    def span(self, distance: float) -> float:
        return distance

    def distance(self, probe: Any, site: int, cutoff: float) -> float:
        distance = self.inner.distance(probe, site, math.inf)
        value = float(self.function(distance)) if distance == distance else distance
        return value if value >= 0 else math.nan
