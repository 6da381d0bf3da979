"""The default answer to "how many dimensions does my data have?"."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace.dimension import neighbors
from nearspace.dimension.estimate import Estimate, Range, unsettled
from nearspace.dimension.growth import NAME, SAME, Growth
from nearspace.dimension.neighbors import RANKS, Table
from nearspace.dimension.scaling import checked_range
from nearspace.dimension.shape import local_pca
from nearspace.dimension.survey import FEWEST_POINTS, Options, Survey, per_survey, too_few
from nearspace.dimension.tangent import AMPLE, Shape
from nearspace.dimension.verdict import verdict
from nearspace.metrics import MetricLike
from nearspace.tables import Mixed
from nearspace.tables.terms import terms_of

_ALWAYS_MEASURED = 8000  # points; a precise enough sample would be most of them
_PRECISION = 0.006  # the relative error of the growth at which seeds stay within 3% of each other
_WIDEST = 4  # an interval that spans more than this factor singles out no value


def intrinsic(
    data: Any, metric: MetricLike = None, *, scales: Range | None = None, **options: Unpack[Options]
) -> Estimate:
    """The number of dimensions that the data has near a typical point, above any noise.

    It starts from the growth of neighbor counts with distance, corrected for the edges that make a
    finite sample look low. A whole number of directions, or a level above noise, is the answer only
    if it repeats in two independent parts of the data. The answer is `reliable` if three quarters
    of the rows give it too, within 15%. With `scales`, it is the corrected growth in that range.
    The cost is one index, and the 48 nearest neighbors of each point in the `sample`.

    >>> from nearspace import datasets
    >>> intrinsic(datasets.torus(2000, 5).embedded(40, noise=0.01)).value
    5.0
    >>> round(intrinsic(datasets.sierpinski(2000)).value, 1)
    1.6
    """
    survey, scales = Survey.of(data, metric, **options), checked_range(scales)

    def estimate() -> Estimate:
        if scales:
            low, high = (end ** (1 / survey.power) for end in scales)
            found = _in_range(survey, (low, high))
        else:
            found = _blame_categories(survey, _from_all_scales(survey))
        sampled = neighbors.sampling_notes(survey, len(_tables(survey)[0].distances))
        return _in_metric(found, survey.power).noting(*sampled)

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
    return _in_metric(_repeated(verdict(Growth.of([table.rooted(root)]), Shape()), []), root)


def _query_count(survey: Survey) -> int:
    """All the points if they are quickly measured, and else enough for the seed not to matter."""
    most = survey.query_count()
    quick = survey.query_count(seconds=0.15)
    # A table's distances rise in steps, so its error is far larger than the pilot suggests.
    if most <= max(_ALWAYS_MEASURED, quick) or isinstance(survey.space.metric, Mixed):
        return most
    pilot = neighbors.nearest(survey, len(survey), 256, 8).distances
    stretch = np.log(pilot[:, -1] / pilot[:, 0])
    enough = stretch.var() / (_PRECISION * max(stretch.mean(), 1e-9)) ** 2
    # A sample that is a large share of the points has less error than its size suggests.
    return min(max(round(enough * len(survey) / (enough + len(survey))), quick), most)


@per_survey
def _tables(survey: Survey) -> list[Table]:
    """The neighbors in the base metric, where the edge of a ball has its known effect."""
    tables = neighbors.decimations(survey, _query_count(survey), RANKS, RANKS // 2)
    return [table.rooted(survey.power) for table in tables]


@per_survey
def _from_all_scales(survey: Survey) -> Estimate:
    tables, most = _tables(survey), survey.most_dimensions
    growth = Growth.of(tables, most)
    if not growth.bands:
        return verdict(growth, Shape())
    views = local_pca(survey, min(growth.joined(0, 3).corrected(), most))
    shape = Shape.of(views, survey.columns if survey.has_coordinates else 0, len(survey))
    if _stepped(survey):  # these add directions to a neighborhood, but no dimensions
        shape = shape._replace(span=math.inf, surfaces=())
    # The subsets of a small sample scatter, and those of a large one all move alike.
    rounds = 3 if len(survey) < AMPLE else 2 if len(survey) < 2 * AMPLE else 1
    subsets = neighbors.three_quarters(tables, rounds)
    readings = [verdict(Growth.of(each, most), shape) for each in subsets]
    rough = len(survey) < AMPLE or isinstance(survey.space.metric, Mixed)  # a table is rescaled
    return _repeated(verdict(growth, shape), readings, most, rough=rough)


def _repeated(
    found: Estimate, subsets: list[Estimate], most: float = math.inf, *, rough: bool = False
) -> Estimate:
    """Widen an estimate to hold the values of `subsets`, and say whether it is settled.

    The subsets share the shape and the metric of the whole. In a `rough` sample those vary too, so
    its interval also holds the subsets' intervals, and all that counts as the same value.
    """
    if math.isnan(found.value):
        return found
    answers = [each for each in (found, *subsets) if not math.isnan(each.value)]
    values = [each.value for each in answers]
    ends = [*values, *found.interval]
    if rough:
        ends += [end for each in answers for end in each.interval]
        ends += [found.value / SAME, found.value * SAME]
    least, greatest, low, high = min(values), max(values), min(ends), float(min(max(ends), most))
    found = replace(found, interval=(low, high))
    if len(values) <= len(subsets):
        return unsettled(found, "with a quarter of the rows left out, there can be no answer")
    if greatest > SAME * least:
        spread = f"{least:.3g} to {greatest:.3g}, which is over {SAME - 1:.0%} apart"
        return unsettled(found, f"with a quarter of the rows left out, it is {spread}")
    if high > _WIDEST * low:
        return unsettled(found, f"the interval spans more than a factor of {_WIDEST}")
    return found


def _in_range(survey: Survey, scales: Range) -> Estimate:
    growth = Growth.of(_tables(survey), survey.most_dimensions)
    inside = growth.within(scales)
    if not inside.bands:
        return verdict(inside, Shape())
    found = inside.estimate(inside.joined(), inside.edge_strength())
    return growth.capped(replace(found, curve=growth.finest().curve))


def _stepped(survey: Survey) -> list[str]:
    """The columns of a table that are categories or texts."""
    metric = survey.space.metric
    features = metric.schema.features if isinstance(metric, Mixed) else ()
    return [each.name for each in features if each.role in ("category", "text")]


def _blame_categories(survey: Survey, found: Estimate) -> Estimate:
    """If categories and texts make up much of the distance to neighbors, name them.

    Where they make up most of it, whether the subsets agree is a matter of chance.
    """
    if not (stepped := _stepped(survey)):
        return found
    points, near = survey.space.points, _tables(survey)[0].indices[:256, :RANKS]
    terms, owners = terms_of(survey.space.metric, points), np.indices(near.shape)[0]
    means = terms.shares(points.take(owners.ravel()), points.take(near.ravel())).mean(axis=0)
    shares = Counter({name: means[terms.names.index(name)] for name in stepped})
    if (total := shares.total()) > 1 / 2:
        found = unsettled(found, "the rows differ mostly in categories or texts")
    elif found.value > SAME * (rest := survey.most_dimensions - len(stepped)):
        found = unsettled(found, f"without its categories, the table can hold at most {rest:g}")
    if found.reliable or total < 1 / 3:
        return found
    largest = shares.most_common(3)
    names = ", ".join(repr(name) for name, share in largest if 2 * share >= largest[0][1])
    return found.noting(
        f"Categories and texts make up {total:.0%} of the squared distance to neighbors, most of "
        f"all {names}. They set rows apart in steps, which have no dimension. Ignore such "
        "columns to measure the rest."
    )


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
