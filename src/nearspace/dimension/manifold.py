"""The default answer to "how many dimensions does my data have?"."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace.dimension import cleaning, neighbors, shape
from nearspace.dimension.estimate import Estimate, Range
from nearspace.dimension.growth import NAME, Growth
from nearspace.dimension.scaling import checked_range
from nearspace.dimension.survey import FEWEST_POINTS, Options, Survey, per_survey, too_few
from nearspace.dimension.verdict import verdict
from nearspace.metrics import MetricLike


def intrinsic(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The number of dimensions that the data has near a typical point, above any noise.

    It starts from the growth of neighbor counts with distance, corrected for the edges that make a
    finite sample look low. A whole number of directions, or a level above noise, is the answer only
    if it repeats in two independent parts of the data. With `scales`, the corrected growth in that
    range is. The cost is one index, and the 32 nearest neighbors of each point in the `sample`.

    >>> from nearspace import datasets
    >>> intrinsic(datasets.torus(2000, 5).embedded(40, noise=0.01)).value
    5.0
    >>> round(intrinsic(datasets.sierpinski(2000)).value, 1)
    1.6
    """
    survey, scales = Survey.of(data, metric, **options), checked_range(scales)

    def estimate() -> Estimate:
        growth, power = _growth(survey), survey.power
        if scales:
            low, high = (end ** (1 / power) for end in scales)
            found = _in_range(growth, (low, high))
        else:
            columns = survey.columns if survey.has_coordinates else 0
            found = verdict(growth, _local_pca(survey), columns)
        if survey.has_coordinates:
            found = _within_coordinates(found, survey.columns)
        sampled = neighbors.sampling_notes(survey, survey.query_count)
        return _in_metric(found, power).noting(*sampled)

    return survey.report(NAME, estimate)


def from_neighbors(distances: ArrayLike, n: int, *, root: float = 1.0) -> Estimate:
    """The intrinsic dimension from growth alone, given neighbor distances among n points.

    Each row holds a sampled point's distances to its nearest others; 32 columns or more are best.
    For cosine or another squared distance, pass `root=2`.

    >>> from nearspace import Index, datasets
    >>> distances, _ = Index(datasets.cube(3000, 4)).knn(k=32)
    >>> round(from_neighbors(distances, 3000).value)
    4
    """
    table = neighbors.checked_table(distances, n - 1)
    if len(table.distances) < FEWEST_POINTS:
        return too_few(NAME, len(table.distances))
    lengths = table.distances ** (1 / root)
    growth = Growth.of([(lengths, table.sites)], cleaning.grid_step(lengths[:512, 0]))
    return _in_metric(verdict(growth), root)


@per_survey
def _growth(survey: Survey) -> Growth:
    """The growth in the base metric, where the edge of a ball has its known effect."""
    tables = neighbors.decimations(survey, survey.query_count, neighbors.RANKS)
    root = 1 / survey.power
    return Growth.of(((table.distances**root, table.sites) for table in tables), survey.floor**root)


@per_survey
def _local_pca(survey: Survey) -> list[list[shape.LocalPCA]]:
    growth = _growth(survey)
    return shape.local_pca(survey, growth.joined(0, 3).corrected()) if growth.bands else []


def _in_range(growth: Growth, scales: Range) -> Estimate:
    inside = growth.within(scales)
    if not inside.bands:
        return verdict(inside)
    band = inside.joined(0, len(inside.bands))
    found = inside.estimate(band, inside.edge_strength(inside.joined(0, 3).corrected()))
    return replace(found, curve=growth.finest().curve)


def _within_coordinates(found: Estimate, columns: int) -> Estimate:
    """No set has more dimensions than coordinates, however its neighbors are spaced."""
    low, high = found.interval
    if found.value > 2 * columns:
        return Estimate(NAME, curve=found.curve).noting(
            f"No scaling range: neighbor counts grow faster than {columns} dimensions allow. "
            "The points are too evenly spaced, or pile up toward a limit."
        )
    if not high > columns:
        return found
    value = min(found.value, float(columns))
    return replace(found, value=value, interval=(low * value / found.value, float(columns)))


def _in_metric(found: Estimate, power: float) -> Estimate:
    """Carry an estimate from the base metric to its power.

    A snowflake is a metric, with dimensions of its own. A square, such as cosine distance, is not.
    """
    if power == 1:
        return found
    factor = max(1 / power, 1.0)
    (low, high), (inner, outer), curve = found.interval, found.scales, found.curve
    carried = replace(
        found,
        value=found.value * factor,
        interval=(low * factor, high * factor),
        scales=(inner**power, outer**power),
        curve=replace(curve, scales=np.power(curve.scales, power), slopes=curve.slopes * factor),
    )
    if power > 1:
        return carried
    return carried.noting(
        f"This distance is a metric to the power {power:.3g}, which multiplies dimensions by "
        f"{factor:.3g}."
    )
