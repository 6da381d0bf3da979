"""Likelihood estimates from neighbor distances, uncorrected: overall, and at each point."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace.dimension import neighbors
from nearspace.dimension.estimate import Curve, Estimate, Floats, attributes, freeze
from nearspace.dimension.growth import corrected_growth
from nearspace.dimension.neighbors import Table
from nearspace.dimension.scaling import Z95
from nearspace.dimension.survey import FEWEST_POINTS, RESOLVED, Options, Survey
from nearspace.metrics import MetricLike
from nearspace.search.arguments import checked_count

_KEPT = 0.9  # TwoNN fits this share of the ratios, since the largest come from uneven density
_UNEVEN = 0.007  # the relative error that corners and gaps leave at any sample size

_POINTWISE = "pointwise dimension"

_EQUIDISTANT = "No scaling range: the neighbors are all equally far away."
_BATCH = 1 << 15
_TIE = 1e-4  # in log distance


def levina_bickel(
    data: Any, metric: MetricLike = None, *, k: int = 20, **options: Unpack[Options]
) -> Estimate:
    """Levina and Bickel's maximum likelihood estimate, pooled as MacKay and Ghahramani advise.

    It falls short in high dimension: the interval allows for that, and `intrinsic` corrects it.

    >>> from nearspace import datasets
    >>> round(levina_bickel(datasets.sphere(2000)).value, 1)
    2.0
    """
    k = checked_count(k, "k", 2)

    def inverses(distances: Floats) -> Floats:
        return np.asarray(np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1))

    return _over_scales("Levina-Bickel dimension", Survey.of(data, metric, **options), k, inverses)


def twonn(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Estimate:
    """Facco and others' estimate from the ratio of the second neighbor's distance to the first's.

    It falls short in high dimension and rises with noise. Its curve comes from thinning the data.

    >>> from nearspace import datasets
    >>> round(twonn(datasets.sphere(2000)).value)
    2
    """

    def inverses(distances: Floats) -> Floats:
        logs = np.sort(np.log(distances[:, 1] / distances[:, 0]))
        x = logs[: int(_KEPT * len(logs))]
        y = -np.log1p(-np.arange(len(x)) / len(logs))
        return np.asarray(logs * (x @ x / (x @ y) / logs.mean()) if x.any() else 0 * logs)

    return _over_scales("TwoNN dimension", Survey.of(data, metric, **options), 2, inverses)


def _likelihood_estimate(
    name: str, inverses: Floats, radii: Floats, k: int, sites: int, root: float
) -> Estimate:
    """Pool the queries' estimates of 1 / dimension, each from k neighbors within its radius."""
    value = 1 / float(inverses.mean())
    # Queries share their neighbors, so more of them cannot beat the error of the sites themselves.
    scatter = max(float(inverses.var()) * value**2, 1 / (k - 1))
    error = math.sqrt(scatter / len(inverses) + 0.7 / ((k - 1) * sites) + _UNEVEN**2)
    low, high = math.log(1 / sites), math.log(min(k / sites, 0.6))
    shortfall = math.log(corrected_growth(value, low, high) / value)
    interval = (
        value * math.exp(-Z95 * error - shortfall / 4),
        value * math.exp(Z95 * error + 1.3 * shortfall),
    )
    outer = math.exp(np.log(radii).mean())
    found = Estimate(name, value, interval, (outer * math.exp(-math.log(k) * root / value), outer))
    if shortfall < 0.1:
        return found
    return found.noting(
        "A sample of this size understates a dimension this high, so the interval leans upward. "
        "The intrinsic estimator corrects for that."
    )


def _over_scales(
    name: str, survey: Survey, k: int, inverses: Callable[[Floats], Floats]
) -> Estimate:
    """Apply an estimator to all the data, and for its curve to ever thinner samples."""

    def on(table: Table) -> Estimate:
        distances = table.distances
        each = inverses(distances) / survey.root if distances.shape[1] > 1 else np.zeros(1)
        if each.mean() < 1e-9:
            return Estimate(name).noting(_EQUIDISTANT)
        radii, found = distances[:, -1], distances.shape[1]
        return _likelihood_estimate(name, each, radii, found, table.sites, survey.root)

    def estimate() -> Estimate:
        queries = survey.query_count()
        tables = neighbors.decimations(survey, queries, k)
        samples = [on(table) for table in tables]
        shares = [min(k / table.sites, 1) for table in tables]
        scales, values = np.array([(sample.scales[1], sample.value) for sample in samples]).T
        curve = Curve("share of the points in reach", scales, np.array(shares), values)
        # Evenly spaced points have neighbors at nearly one distance, as if in very many dimensions.
        possible = 1.5 * survey.most_dimensions / survey.snowflake
        clear = [
            np.median(table.distances[:, 0]) >= RESOLVED * survey.floor and sample.value <= possible
            for table, sample in zip(tables, samples, strict=True)
        ]
        chosen = samples[clear.index(True) if any(clear) else -1]
        notes = neighbors.sampling_notes(survey, queries)
        if chosen is not samples[0]:
            notes.append("The points were thinned, since their spacing is too even to measure by.")
        elif len(samples) > 1 and abs(math.log(samples[1].value / chosen.value)) > 0.25:
            notes.append(
                f"A quarter of the points gives {samples[1].value:.1f}, so noise or near copies "
                "decide this value. The intrinsic estimator looks past them."
            )
        return replace(chosen, curve=curve).noting(*notes)

    return survey.report(name, estimate)


@dataclass(frozen=True, eq=False, repr=False)
class Pointwise(Estimate):
    """A dimension for each row in `values`, seen within `radii`. `value` pools them all."""

    values: Floats = field(default_factory=lambda: np.empty(0))
    radii: Floats = field(default_factory=lambda: np.empty(0))
    k: int = 0

    def __post_init__(self) -> None:
        freeze(self, "values", "radii")

    @property
    def intervals(self) -> Floats:
        """The 95% interval of each value, as an (n, 2) array."""
        from scipy.special import gammaincinv

        return np.outer(self.values, gammaincinv(self.k - 1, [0.025, 0.975]) / (self.k - 2))

    def to_dict(self) -> dict[str, Any]:
        """Return the estimate and each row's value and radius as JSON-safe data."""
        return super().to_dict() | attributes(self, "values", "radii")


def pointwise(
    data: Any,
    metric: MetricLike = None,
    *,
    queries: Any = None,
    k: int = 20,
    **options: Unpack[Options],
) -> Pointwise:
    """The dimension around every row, or around each of `queries`, from its k nearest neighbors.

    Each value has a relative error near 1 / sqrt(k), so their spread alone shows no variation in
    dimension. The cost is that of `Index.knn`.

    >>> from nearspace import datasets
    >>> local = pointwise(datasets.sphere(2000), queries=[[0, 0, 1]], k=200)
    >>> local.values.round()
    array([2.])
    """
    k = checked_count(k, "k", 3)
    survey = Survey.of(data, metric, **options)
    probes = survey.space.points if queries is None else survey.space.read(queries)
    k = max(min(k, len(survey) - 1 - 2 * survey.theiler), 3)
    values, radii = np.full((2, len(probes)), np.nan)
    if len(survey) >= FEWEST_POINTS:
        for start in range(0, len(probes), _BATCH):
            rows = np.arange(start, min(start + _BATCH, len(probes)))
            times = survey.rows[rows] if queries is None else None
            table = neighbors.around(survey, len(survey), probes.take(rows), times, k)
            values[rows], radii[rows] = survey.root * _slopes(survey, table), table.distances[:, -1]
    overall = survey.report(_POINTWISE, lambda: _pooled(survey, values, radii, k))
    if queries is None:
        values, radii = survey.for_each_row(values), survey.for_each_row(radii)
    return Pointwise(**vars(overall), values=values, radii=radii, k=k)


def pointwise_from_neighbors(distances: ArrayLike, *, root: float = 1.0) -> Floats:
    """The dimension at each query, from a row of distances to its nearest other points.

    Zeros are skipped. A row with too few different distances gives NaN. For cosine or another
    squared distance, pass `root=2`.

    >>> pointwise_from_neighbors([np.sqrt(np.arange(1, 101))]).round(1)
    array([2.])
    """
    table = np.atleast_2d(np.asarray(distances, dtype=np.float64))
    logs = np.log(np.where(table > 0, table, np.nan)) / root
    spread = np.nansum(np.fmax.reduce(logs, axis=1, keepdims=True) - logs, axis=1)
    usable = (table > 0).sum(axis=1)
    values: Floats = (usable - 2) / np.where((spread > 1e-9) & (usable > 2), spread, np.nan)
    return values


def _slopes(survey: Survey, table: Table) -> Floats:
    if survey.masses is None:
        return pointwise_from_neighbors(table.distances)
    logs, masses = np.log(table.distances), survey.masses[table.indices]
    k = logs.shape[1]
    spread = np.average(logs[:, -1:] - logs[:, :-1], axis=1, weights=masses[:, :-1])
    values: Floats = (k - 2) / (k - 1) / np.where(spread > 1e-9, spread, np.nan)
    tied = (np.diff(logs) <= _TIE).mean(axis=1) > 0.5
    coarse = tied | (table.distances[:, -1] < 2 * RESOLVED * survey.floor)
    values[coarse] = _across_shells(logs[coarse], masses[coarse])
    return values


def _across_shells(logs: Floats, masses: Floats) -> Floats:
    """The slope of log mass on log distance, each shell of tied neighbors counting as half."""
    inside = masses.cumsum(axis=1)
    opens = np.diff(logs, axis=1, prepend=-np.inf) > _TIE
    before = np.maximum.accumulate(np.where(opens, inside - masses, 0), axis=1)
    closing = np.where(np.roll(opens, -1, axis=1), inside, np.inf)
    through = np.minimum.accumulate(closing[:, ::-1], axis=1)[:, ::-1]
    y = np.log((before + through) / 2 + masses[:, :1])  # the center's cell is like its neighbor's
    x = logs - logs.mean(axis=1, keepdims=True)
    spread = (x**2).sum(axis=1)
    values: Floats = (x * y).sum(axis=1) / np.where(spread > 1e-12, spread, np.nan)
    return values


def _pooled(survey: Survey, values: Floats, radii: Floats, k: int) -> Estimate:
    known = values > 0
    if not known.any():
        return Estimate(_POINTWISE).noting(_EQUIDISTANT)
    values, radii = values[known], radii[known]
    inverses = (k - 2) / (k - 1) / values
    pooled = _likelihood_estimate(_POINTWISE, inverses, radii, k, len(survey), survey.root)
    blur = 1 + survey.floor / float(np.median(radii)) / 2  # a grid leaves a radius this unsure
    interval = pooled.interval[0] / blur, pooled.interval[1] * blur
    spread = float(values.std() / values.mean())
    return replace(pooled, interval=interval).noting(
        f"The values vary by {spread:.0%} from point to point. With k = {k}, chance alone "
        f"gives {1 / math.sqrt(max(k - 3, 1)):.0%}."
    )
