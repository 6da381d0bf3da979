"""What every estimator returns: a number, how far to trust it, and the evidence."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from nearspace import plots
from nearspace.jsonable import plain
from nearspace.text import wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Range = tuple[float, float]

UNKNOWN: Range = (math.nan, math.nan)


def freeze(result: object, *names: str) -> None:
    """Replace the named fields of a frozen dataclass with read-only float arrays."""
    for name in names:
        array = np.array(getattr(result, name), dtype=np.float64)
        array.flags.writeable = False
        object.__setattr__(result, name, array)


def attributes(result: object, *names: str) -> dict[str, Any]:
    """The named attributes of a result as JSON-safe data."""
    return {name: plain(getattr(result, name)) for name in names}


@dataclass(frozen=True, eq=False)
class Curve:
    """The quantity named by `label` at increasing `scales`, and the dimension seen at each."""

    label: str
    scales: Floats
    values: Floats
    slopes: Floats

    def __post_init__(self) -> None:
        freeze(self, "scales", "values", "slopes")

    def to_dict(self) -> dict[str, Any]:
        """Return the curve as JSON-safe data."""
        return attributes(self, "label", "scales", "values", "slopes")


NO_CURVE = Curve("", np.empty(0), np.empty(0), np.empty(0))


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A dimension with its 95% interval, the scales it holds over, and notes in plain words.

    Where the data supports no answer, `value` is NaN and the first note says why. Where it
    supports only a lower bound, the interval ends at infinity. Where the value is only a best guess
    within the interval, `settled` is false. `details` holds an estimator's further numbers.

    >>> print(Estimate("box dimension", 1.5849, (1.55, 1.62), (0.01, 0.2)))
    box dimension: 1.58 (95% interval 1.55 to 1.62) at scales 0.01 to 0.2
    """

    name: str
    value: float = math.nan
    interval: Range = UNKNOWN
    scales: Range = UNKNOWN
    curve: Curve = NO_CURVE
    notes: tuple[str, ...] = ()
    details: Mapping[str, float] = field(default_factory=dict)
    settled: bool = field(default=True, kw_only=True)

    @property
    def reliable(self) -> bool:
        """Whether the data supports a settled value and both ends of an interval."""
        return self.settled and all(map(math.isfinite, (self.value, *self.interval)))

    @property
    def summary(self) -> str:
        """The answer in a few words, such as "1.58 (95% interval 1.55 to 1.62)"."""
        low, high = self.interval
        if math.isnan(low):
            return "no answer"
        if math.isinf(high):
            return f"at least {low:.2f}"
        if math.isnan(self.value):
            return f"between {low:.2f} and {high:.2f}"
        if not self.settled:
            return f"between {low:.2f} and {high:.2f}, perhaps {self.value:.2f}"
        places = 3 if 0 < high - low < 0.04 else 2
        return f"{self.value:.{places}f} (95% interval {low:.{places}f} to {high:.{places}f})"

    def noting(self, *notes: str) -> Self:
        """Return a copy with further notes."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def to_dict(self) -> dict[str, Any]:
        """Return the estimate as JSON-safe data, with None for NaN and infinity."""
        names = "name", "value", "interval", "scales", "reliable", "notes", "details", "curve"
        return attributes(self, *names)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the local slopes on `ax`, or under the curve on a new figure; return their axes."""
        curve = self.curve
        if ax is None:
            top, ax = plots.new_axes(2)
            plots.draw_curve(top, curve.scales, curve.values, curve.label, self.scales)
            top.set_title(f"{self.name}: {self.summary}")
        value, interval = self._level()
        plots.draw_slopes(ax, curve.scales, curve.slopes, value, interval, self.scales)
        return ax

    def _level(self) -> tuple[float, Range]:
        """The value and its interval in the units of the local slopes."""
        return self.value, self.interval

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        low, high = (float(f"{end:.3g}") for end in self.scales)
        where = "" if math.isnan(low) else f" at scales {low:g} to {high:g}"
        heading = wrapped(f"{self.name}: {self.summary}{where}", rest="    ")
        return "\n".join([heading, *(wrapped(note, "  - ") for note in self.notes)])


def unsettled(found: Estimate, reason: str) -> Estimate:
    """The estimate as only a best guess. The first reason given leads its notes."""
    if not found.settled:
        return found
    return replace(found, settled=False, notes=(f"Not reliable: {reason}.", *found.notes))
