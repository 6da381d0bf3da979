"""The dimension of the sample: overall, by scale and by point, and how many balls cover it."""

from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace import dimension
from nearspace._jit import Array
from nearspace.diagnose.cube import coverage, neighborhood_edge
from nearspace.diagnose.finding import Finding, amount, percent
from nearspace.diagnose.study import Options, Study
from nearspace.dimension import Estimate, Pointwise
from nearspace.dimension.scaling import steepest_shown
from nearspace.dimension.survey import FEWEST_POINTS
from nearspace.metrics import MetricLike
from nearspace.nets import greedy

_LOCAL_POINTS = 500
_MOST_BALLS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Dimensions(Finding):
    """`correlation` is None where the sample is too small to show one so high."""

    title: ClassVar[str] = "Dimension"

    intrinsic: Estimate
    correlation: Estimate | None
    pointwise: Pointwise  # at sampled rows
    balls: Array  # the covering curve: so many balls of ...
    radii: Array  # ... this radius cover the sample
    rows: int

    def facts(self) -> dict[str, str]:
        return self.overall_facts() | self.local_facts() | self.covering_facts()

    def overall_facts(self) -> dict[str, str]:
        estimates = {"Intrinsic": self.intrinsic, "Correlation": self.correlation}
        return {name: found.summary for name, found in estimates.items() if found}

    def local_facts(self) -> dict[str, str]:
        values = self.pointwise.values
        if not len(known := np.flatnonzero(np.isfinite(values))):
            return {"Pointwise": "no answer"}
        low, high = np.quantile(values[known], [0.1, 0.9])
        middle = known[np.argsort(values[known])[len(known) // 2]]
        least, most = self.pointwise.intervals[middle]
        return {
            "At the median row": f"{values[middle]:.3g} (95% interval {least:.3g} to {most:.3g})",
            "At 8 rows in 10": f"{low:.3g} to {high:.3g}",
        }

    def covering_facts(self) -> dict[str, str]:
        balls = {"Covered by": f"{self.balls[-1]:,} balls of radius {amount(self.radii[-1])}"}
        return balls | self._in_a_cube(self.intrinsic.value)

    def _in_a_cube(self, value: float) -> dict[str, str]:
        if not 0.5 < value < 1000:
            return {}
        axes = round(value)
        grid = coverage(self.rows, axes)
        cells = amount(grid.cells) if axes < 15 else f"10^{axes}"
        return {
            "Cells": f"10 bins an axis make {cells}; the rows can fill {percent(grid.occupied)}",
            "Neighborhood": f"1% of the rows span {percent(neighborhood_edge(0.01, axes))} "
            "of each axis, if uniform",
        }


def dimensions(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Dimensions:
    """The estimates of `nearspace.dimension` on the sample, and its covering curve.

    The curve comes from the greedy order, so each radius is at most twice the best possible.

    >>> from nearspace import datasets
    >>> round(dimensions(datasets.swiss_roll(2000)).intrinsic.value)
    2
    """
    study = Study.of(data, metric, **options)
    study.require_distinct(FEWEST_POINTS)
    survey = study.merged
    intrinsic = dimension.intrinsic(survey)
    visible = not intrinsic.value > steepest_shown(len(survey))
    correlation = dimension.correlation(survey) if visible else None
    local = dimension.pointwise(survey, queries=survey.sample(_LOCAL_POINTS))
    return Dimensions(intrinsic, correlation, local, *_covering(study), len(study.space))


def _covering(study: Study) -> tuple[Array, Array]:
    space = study.survey.space
    most = min(max(study.affordable(0.15) // len(space), 64), _MOST_BALLS, len(space) // 4)
    order = greedy(space, n=most, threads=study.threads)
    balls = np.unique(np.geomspace(1, most, 40).round().astype(int))
    return balls, np.append(order.radii[1:], order.covering_radius)[balls - 1]
