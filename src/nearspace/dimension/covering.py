"""Dimensions of a set, from how many balls or boxes it takes to cover it."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from nearspace.dimension.estimate import Estimate, Floats, Range
from nearspace.dimension.net import nets_of
from nearspace.dimension.scaling import Law, covariance_of_counts, fit, within_reach
from nearspace.dimension.survey import Options, Survey, shared
from nearspace.index import Index
from nearspace.metrics import MetricLike

_RADII = 40
_FINER = 8  # a ball is measured by a net with at least this many times the points of its own net


def box(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The exponent with which the number of balls that cover the data grows as they shrink.

    A net puts many centers on the boundary, where a ball is half empty, so plain counts give 1.8
    for a square. Here each point of a finer net counts as one over the number in its ball, which
    is the covering number up to a constant; the fit then removes what is left of the boundary.

    >>> from nearspace import datasets
    >>> round(box(datasets.sphere(5000)).value, 1)
    2.0
    """
    survey, name = Survey.of(data, metric, **options), "box dimension"

    def estimate() -> Estimate:
        found = fit(name, covering_law(survey), scales, survey.power)
        nets = nets_of(survey)
        return within_reach(found, nets.sampled, survey.power).noting(*nets.notes(survey))

    return survey.report(name, estimate)


@shared
def covering_law(survey: Survey) -> Law:
    """The fractional covering number against the radius."""
    nets = nets_of(survey)
    radii = nets.scales(_RADII, fewest=6)
    needed = np.maximum(_FINER * nets.size(radii), 1024)
    sizes = np.minimum(2 ** np.ceil(np.log2(needed)), len(nets.picks))
    counts = np.empty(len(radii))
    for size in np.unique(sizes):
        index = Index(nets.prefix(int(size)), threads=survey.threads)
        counts[sizes == size] = (1 / (1 + index.count_curves(radii=radii[sizes == size]))).sum(0)
    return count_law("balls to cover", radii, counts)


def count_law(label: str, radii: Floats, counts: Floats) -> Law:
    """The law of counts that fall as the radius grows."""
    # A count is of the set, which the sample fills, so it varies less than a Poisson count.
    covariance = 0.05 * covariance_of_counts(counts)
    return Law(label, radii, counts, np.log(radii), -np.log(counts), covariance)
