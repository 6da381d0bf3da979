"""The two best-known neighbor estimators, with no correction of their values."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from nearspace.dimension import neighbors, reference
from nearspace.dimension.cleaning import RESOLVED
from nearspace.dimension.estimate import Curve, Estimate, Floats
from nearspace.dimension.neighbors import Table
from nearspace.dimension.scaling import Z95
from nearspace.dimension.survey import Options, Survey
from nearspace.metrics import MetricLike
from nearspace.search.arguments import checked_count

_KEPT = 0.9  # TwoNN fits this share of the ratios, since the largest come from uneven density
_UNEVEN = 0.007  # the relative error that corners and gaps leave at any sample size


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


def likelihood_estimate(
    name: str, inverses: Floats, radii: Floats, k: int, sites: int, root: float
) -> Estimate:
    """Pool the queries' estimates of 1 / dimension, each from k neighbors within its radius."""
    value = 1 / float(inverses.mean())
    # Queries share their neighbors, so more of them cannot beat the error of the sites themselves.
    scatter = max(float(inverses.var()) * value**2, 1 / (k - 1))
    error = math.sqrt(scatter / len(inverses) + 0.7 / ((k - 1) * sites) + _UNEVEN**2)
    low, high = math.log(1 / sites), math.log(min(k / sites, 0.6))
    shortfall = math.log(reference.corrected(value, low, high) / value)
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
            return Estimate(name).noting("No scaling range: neighbors are all equally far away.")
        radii, found = distances[:, -1], distances.shape[1]
        return likelihood_estimate(name, each, radii, found, table.sites, survey.root)

    def estimate() -> Estimate:
        queries = survey.query_count
        tables = neighbors.ladder(survey, queries, k)
        rungs = [on(table) for table in tables]
        shares = [min(k / table.sites, 1) for table in tables]
        scales, values = np.array([(rung.scales[1], rung.value) for rung in rungs]).T
        curve = Curve("share of the points in reach", scales, np.array(shares), values)
        # Evenly spaced points have neighbors at nearly one distance, as if in very many dimensions.
        possible = 1.5 * survey.columns / survey.snowflake if survey.has_coordinates else math.inf
        clear = [
            np.median(table.distances[:, 0]) >= RESOLVED * survey.floor and rung.value <= possible
            for table, rung in zip(tables, rungs, strict=True)
        ]
        chosen = rungs[clear.index(True) if any(clear) else -1]
        notes = neighbors.sampling_notes(survey, queries)
        if chosen is not rungs[0]:
            notes.append("The sites were thinned, since their spacing is too even to measure by.")
        elif len(rungs) > 1 and abs(math.log(rungs[1].value / chosen.value)) > 0.25:
            notes.append(
                f"A quarter of the points gives {rungs[1].value:.1f}, so noise or near copies "
                "decide this value. The intrinsic estimator looks past them."
            )
        return replace(chosen, curve=curve).noting(*notes)

    return survey.report(name, estimate)
