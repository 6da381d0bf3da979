"""Dimensions of a measure: correlation, information, any Renyi order, and energy."""

from __future__ import annotations

import math
import numbers
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace.dimension import moments, neighbors
from nearspace.dimension.balls import Balls, ball_masses
from nearspace.dimension.estimate import Estimate, Range
from nearspace.dimension.grid import pairs_in_cells
from nearspace.dimension.scaling import Law, fit, pair_law, within_reach
from nearspace.dimension.survey import FEWEST_POINTS, Options, Survey
from nearspace.metrics import MetricLike

_NAMES = {1.0: "information dimension", 2.0: "correlation dimension"}
_HIGHEST_ORDER = 20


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
    return of_order(survey, 2.0, scales)


def information(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The exponent with which the mass of a ball around a typical point grows with its radius.

    It comes from the mean log distance to the k-th neighbor, for a few thousand queries.

    >>> from nearspace import datasets
    >>> round(information(datasets.binomial(5000)).value, 1)
    0.9
    """
    return of_order(Survey.of(data, metric, **options), 1.0, scales)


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
    found = of_order(Survey.of(data, metric, **options), float(q), scales)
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

    def law() -> Law:
        # The integral starts below a grid's step, where the power law that stands in is false.
        found = moments.integrated(law_of_order(survey, 2.0, None))
        return replace(found, doubt=found.steepness * survey.floor / found.scales)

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


def of_order(survey: Survey, q: float, scales: Range | None) -> Estimate:
    """The Renyi dimension of one order."""
    name = _NAMES.get(q, f"Renyi dimension of order {q:g}")
    found = survey.estimate(name, lambda: law_of_order(survey, q, scales), scales)
    if len(survey) < FEWEST_POINTS:
        return found
    return found.noting(*neighbors.sampling_notes(survey, _centers(survey, q)))


def law_of_order(survey: Survey, q: float, scales: Range | None, tilted: bool = False) -> Law:
    """The power law whose slope is the Renyi dimension of order q or, if `tilted`, its alpha."""
    if _by_radius(survey, q):
        return moments.at_fixed_radius(_balls(survey, q), q, survey.masses is None, tilted)
    tables = neighbors.ladder(survey, _centers(survey, q), neighbors.RANKS)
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
    return survey.query_count
