"""The Renyi dimensions of many orders, and the multifractal spectrum that they imply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from nearspace import plots
from nearspace.dimension.estimate import Estimate, Floats, Range
from nearspace.dimension.mass import law_of_order, renyi
from nearspace.dimension.survey import Options, Survey
from nearspace.jsonable import plain
from nearspace.metrics import MetricLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ORDERS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """The Renyi dimension of each of `orders`. `spectrum[q]` is the estimate of order q."""

    orders: tuple[float, ...]
    estimates: tuple[Estimate, ...]

    @property
    def values(self) -> Floats:
        """The dimension of each order."""
        return np.array([estimate.value for estimate in self.estimates])

    @property
    def intervals(self) -> Floats:
        """The 95% interval of each order, as an (orders, 2) array."""
        return np.array([estimate.interval for estimate in self.estimates])

    def __getitem__(self, q: float) -> Estimate:
        return dict(zip(self.orders, self.estimates, strict=True))[q]

    def to_dict(self) -> dict[str, Any]:
        """Return the spectrum as JSON-safe data."""
        return {"orders": list(self.orders), "estimates": [e.to_dict() for e in self.estimates]}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw dimension against order."""
        ax = ax or plots.new_axes()[0]
        plots.draw_series(ax, self.orders, self.values, self.intervals, labels=("q", "dimension"))
        return ax

    def __repr__(self) -> str:
        return "\n".join(f"q = {q:g}: {self[q].summary}" for q in self.orders)


@dataclass(frozen=True, eq=False, repr=False)
class Multifractal(Spectrum):
    """The points of pointwise dimension `alpha` form a set of dimension `f`: a pair for each order.

    `exponents` holds the estimate behind each alpha.
    """

    exponents: tuple[Estimate, ...]

    @property
    def alpha(self) -> Floats:
        """The pointwise dimension of the points that decide each order."""
        return np.array([exponent.value for exponent in self.exponents])

    @property
    def f(self) -> Floats:
        """The dimension of the set of those points, by the Legendre transform."""
        q = np.array(self.orders)
        return np.asarray(q * self.alpha - (q - 1) * self.values)

    @property
    def f_intervals(self) -> Floats:
        """The 95% interval of each f. The two errors move together, so the larger is kept."""
        q, ends = np.array(self.orders), np.array([e.interval for e in self.exponents])
        widths = np.maximum(
            abs(q) * np.diff(ends)[:, 0], abs(q - 1) * np.diff(self.intervals)[:, 0]
        )
        return np.column_stack([self.f - widths / 2, self.f + widths / 2])

    def to_dict(self) -> dict[str, Any]:
        """Return the Renyi spectrum, alpha and f as JSON-safe data."""
        return super().to_dict() | {
            "alpha": plain(self.alpha),
            "alpha_intervals": plain([exponent.interval for exponent in self.exponents]),
            "f": plain(self.f),
            "f_intervals": plain(self.f_intervals),
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw f against alpha."""
        ax = ax or plots.new_axes()[0]
        plots.draw_series(ax, self.alpha, self.f, self.f_intervals, labels=("alpha", "f(alpha)"))
        return ax

    def __repr__(self) -> str:
        rows = zip(self.orders, self.exponents, self.f, strict=True)
        return "\n".join(
            f"q = {q:g}: " + ("no answer" if np.isnan(f) else f"f = {f:.2f} at alpha = {a.summary}")
            for q, a, f in rows
        )


def spectrum(
    data: Any,
    orders: Sequence[float] = ORDERS,
    metric: MetricLike = None,
    *,
    scales: Range | None = None,
    **options: Unpack[Options],
) -> Spectrum:
    """The Renyi dimensions of several orders, which share their neighbor searches.

    >>> from nearspace import datasets
    >>> spectrum(datasets.binomial(20_000), [0, 1, 2]).values.round(1)
    array([1. , 0.9, 0.8])
    """
    survey = Survey.of(data, metric, **options)
    estimates = tuple(renyi(survey, q, scales=scales) for q in orders)
    return Spectrum(tuple(map(float, orders)), estimates)


def multifractal(
    data: Any,
    orders: Sequence[float] = ORDERS,
    metric: MetricLike = None,
    *,
    scales: Range | None = None,
    **options: Unpack[Options],
) -> Multifractal:
    """The spectrum f(alpha), or its concave envelope, by Chhabra and Jensen's direct method.

    Each alpha is a slope in its own right, so no noisy curve is differentiated.

    >>> from nearspace import datasets
    >>> multifractal(datasets.binomial(20_000), [0, 1, 2]).alpha.round(1)
    array([1.1, 0.9, 0.7])
    """
    survey = Survey.of(data, metric, **options)
    dimensions = spectrum(survey, orders, scales=scales)

    def exponent(q: float) -> Estimate:
        name, whole = f"alpha of order {q:g}", dimensions[q]
        if np.isnan(whole.value):
            return replace(whole, name=name)
        return survey.estimate(name, lambda: law_of_order(survey, q, scales, True), whole.scales)

    exponents = tuple(map(exponent, dimensions.orders))
    return Multifractal(dimensions.orders, dimensions.estimates, exponents)
