"""The default answer to "how many dimensions does my data have?"."""

from __future__ import annotations

from typing import Any, Unpack

from numpy.typing import ArrayLike

from nearspace.dimension import neighbors
from nearspace.dimension.estimate import Estimate, Range
from nearspace.dimension.growth import Growth
from nearspace.dimension.survey import Options, Survey
from nearspace.dimension.verdict import NAME, verdict
from nearspace.metrics import MetricLike


def intrinsic(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The number of dimensions that the data has near a typical point."""
    survey = Survey.of(data, metric, **options)

    def estimate() -> Estimate:
        tables = neighbors.ladder(survey, neighbors.query_count(survey), neighbors.RANKS)
        growth = Growth.of(((table.distances, table.sites) for table in tables), survey.floor)
        return verdict(growth.within(scales) if scales else growth, [], whole_range=bool(scales))

    return survey.report(NAME, estimate)


def from_neighbors(distances: ArrayLike, n: int) -> Estimate:
    """The intrinsic dimension from sampled points' distances to their nearest of n - 1 others."""
    table = neighbors.checked_table(distances, n)
    return verdict(Growth.of([(table.distances, n - 1)]), [])
