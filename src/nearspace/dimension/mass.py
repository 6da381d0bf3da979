"""Dimensions of a measure: correlation, information, energy, Renyi orders and their spectrum."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace import plots
from nearspace.dimension import moments, neighbors
from nearspace.dimension.estimate import Estimate, Floats, Range, attributes
from nearspace.dimension.grid import pairs_in_cells
from nearspace.dimension.moments import Balls, ball_masses
from nearspace.dimension.scaling import PowerLaw, fit, pair_law, within_reach
from nearspace.dimension.survey import FEWEST_POINTS, Options, Survey
from nearspace.jsonable import plain
from nearspace.metrics import MetricLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {1.0: "information dimension", 2.0: "correlation dimension"}
_HIGHEST_ORDER = 20

ORDERS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)


def correlation(
    data: Any,
    metric: MetricLike = None,
    *,
    grid: bool = False,
    scales: Range | None = None,
    **options: Unpack[Options],
) -> Estimate:
    """The exponent with which the share of close pairs grows with distance.

    This is Grassberger and Procaccia's estimate, and `curve` is their correlation integral. Each
    radius is counted on a sample just large enough for it, so the cost is near that of one index.
    With `grid`, the pairs that share a cell of a grid over the coordinates are counted instead.

    >>> from nearspace import datasets
    >>> round(correlation(datasets.sierpinski(5000)).value, 1)
    1.6
    """
    survey = Survey.of(data, metric, **options)
    if grid:
        return survey.estimate(_NAMES[2.0], lambda: pairs_in_cells(survey), scales)
    return _of_order(survey, 2.0, scales)


def information(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The exponent with which the mass of a ball around a typical point grows with its radius.

    It comes from the mean log distance to the k-th neighbor, for a few thousand queries.

    >>> from nearspace import datasets
    >>> round(information(datasets.binomial(5000)).value, 1)
    0.9
    """
    return _of_order(Survey.of(data, metric, **options), 1.0, scales)


def renyi(
    data: Any,
    q: float,
    metric: MetricLike = None,
    *,
    scales: Range | None = None,
    **options: Unpack[Options],
) -> Estimate:
    """The Renyi dimension of order q, which weighs dense places the more the higher q is.

    Order 1 is `information` and order 2 is `correlation`. `spectrum` gives many orders at once.

    >>> from nearspace import datasets
    >>> round(renyi(datasets.binomial(5000), 3).value, 1)
    0.7
    """
    if not isinstance(q, numbers.Real):
        raise TypeError(f"q must be one number, not {q!r:.40}: for several orders, use spectrum")
    if not abs(q) <= _HIGHEST_ORDER:
        raise ValueError(f"q must lie between -{_HIGHEST_ORDER} and {_HIGHEST_ORDER}, not {q}")
    found = _of_order(Survey.of(data, metric, **options), float(q), scales)
    if q >= 0:
        return found
    return found.noting("Orders below 0 hang on the emptiest places, which a sample barely shows.")


def energy(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The exponent s above which the mean of distance ** -s over all pairs diverges.

    Each local slope is Takens' likelihood estimate from the pairs closer than that scale. In the
    limit this is the lower correlation dimension.

    >>> from nearspace import datasets
    >>> round(energy(datasets.sierpinski(5000)).value, 1)
    1.6
    """
    survey = Survey.of(data, metric, **options)

    def law() -> PowerLaw:
        # The integral starts below a grid's step, where the power law that stands in is false.
        found = moments.integrated(_law_of_order(survey, 2.0, None))
        return replace(found, bias=found.steepness * survey.floor / found.scales)

    return survey.estimate("energy dimension", law, scales)


def from_pair_counts(
    radii: ArrayLike, counts: ArrayLike, n: int, *, scales: Range | None = None, root: float = 1.0
) -> Estimate:
    """The correlation dimension from the unordered pairs of n points within each radius.

    Include the radius 0, and pairs of copies are left out. For cosine or another squared distance,
    pass `root=2`.

    >>> radii = np.geomspace(0.001, 0.1, 20)
    >>> round(from_pair_counts(radii, 1e8 * radii**2, 10_000).value, 3)
    2.0
    """
    steps, pairs = np.asarray(radii, dtype=np.float64), np.asarray(counts, dtype=np.float64)
    if steps.ndim != 1 or steps.shape != pairs.shape or not (np.diff(steps) > 0).all():
        raise ValueError("radii must increase, and there must be one count for each")
    pairs = pairs - pairs[steps == 0].sum()
    shares = pairs / max(n * (n - 1) / 2, 1)
    keep = (pairs >= 30) & (shares <= 1 / 3)
    law = pair_law(steps[keep], shares[keep], n)
    return within_reach(fit(_NAMES[2.0], law.rooted(root), scales), n)


def _of_order(survey: Survey, q: float, scales: Range | None) -> Estimate:
    """The Renyi dimension of one order."""
    name = _NAMES.get(q, f"Renyi dimension of order {q:g}")
    found = survey.estimate(name, lambda: _law_of_order(survey, q, scales), scales)
    if len(survey) < FEWEST_POINTS:
        return found
    return found.noting(*neighbors.sampling_notes(survey, _centers(survey, q)))


def _law_of_order(survey: Survey, q: float, scales: Range | None, tilted: bool = False) -> PowerLaw:
    """The power law whose slope is the Renyi dimension of order q or, if `tilted`, its alpha."""
    if _by_radius(survey, q):
        return moments.at_fixed_radius(_balls(survey, q), q, survey.masses is None, tilted)
    tables = neighbors.decimations(survey, _centers(survey, q), neighbors.RANKS)
    dimension = 1.0
    for order in (1.0, *[q] * 12):  # the order of the mean depends on the answer, so iterate
        law = moments.at_fixed_mass(tables, order, dimension)
        previous, dimension = dimension, law.slope(scales)
        if not 0 < dimension < math.inf:
            return law
        if order == q and (q == 1 or abs(dimension / previous - 1) < 1e-3):
            break
    return moments.at_fixed_mass(tables, q, dimension, tilted)


def _by_radius(survey: Survey, q: float) -> bool:
    """Low orders hang on nearly empty balls, which only neighbor distances measure well."""
    return q >= 2 or survey.masses is not None


def _balls(survey: Survey, q: float) -> list[Balls]:
    """High orders hang on the few densest places, which only larger samples show well."""
    return ball_masses(survey, None, 8 if q > 2 and survey.masses is None else 1)


def _centers(survey: Survey, q: float) -> int:
    if _by_radius(survey, q):
        return len(_balls(survey, q)[0].shares)
    return survey.query_count()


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
        return attributes(self, "orders", "estimates")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw dimension against order."""
        return plots.draw_series(ax, self.orders, self.values, self.intervals, ("q", "dimension"))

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
        with np.errstate(invalid="ignore"):  # a factor of 0 cancels even an endless interval
            errors = abs(q) * np.diff(ends)[:, 0], abs(q - 1) * np.diff(self.intervals)[:, 0]
        widths = np.fmax(*errors)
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
        return plots.draw_series(ax, self.alpha, self.f, self.f_intervals, ("alpha", "f(alpha)"))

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
        return survey.estimate(name, lambda: _law_of_order(survey, q, scales, True), whole.scales)

    exponents = tuple(map(exponent, dimensions.orders))
    return Multifractal(dimensions.orders, dimensions.estimates, exponents)
