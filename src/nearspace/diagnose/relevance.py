"""Columns that say nothing about any other column, or about a target."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.diagnose.columns import as_sum
from nearspace.diagnose.study import Finding, NotMeasurableError, Options, Study
from nearspace.metrics import MetricLike
from nearspace.space import Space
from nearspace.tables.applied import Applied, block_width
from nearspace.tables.mixed import Mixed
from nearspace.tables.table import listed
from nearspace.tables.terms import terms_of

_BINS = 4
_FEWEST_ROWS, _MOST_ROWS = 100, 2000
_MOST_BINNED, _MOST_COLUMNS = 256, 4096  # past the first, only rising or falling ties are sought
_FALSE_ALARMS = 0.01  # the chance that any two independent columns seem related


@dataclass(frozen=True, eq=False, repr=False)
class Relevance(Finding):
    """For each column, its strongest tie: Cramer's V, or 0 where chance explains it."""

    title: ClassVar[str] = "Relevance"

    ties: dict[str, float]
    to_target: bool

    @property
    def irrelevant(self) -> tuple[str, ...]:
        """The columns with no tie. Where no column has one, none stands out and this is empty."""
        loose = tuple(name for name, tie in self.ties.items() if not tie)
        return loose if len(loose) < len(self.ties) else ()

    def facts(self) -> dict[str, str]:
        label = "Unrelated to the target" if self.to_target else "Unrelated to the rest"
        if not any(self.ties.values()):
            return {label: "every column, so none stands out"}
        return {label: listed(self.irrelevant, 6) or "no column"}


def irrelevant_features(
    data: Any,
    metric: MetricLike = None,
    *,
    target: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Relevance:
    """Find the columns that look like noise: independent of every other column, or of `target`.

    Columns are cut at their quartiles and tested in pairs by chi-square on up to 2,000 rows, so
    curved relations count, but one that takes three columns to see does not. Constant columns add
    no distance and are left out.

    >>> angle, noise = np.random.default_rng(0).random((2, 500)) * 6.28
    >>> ring = {"east": np.cos(angle), "north": np.sin(angle), "noise": noise}
    >>> irrelevant_features(ring, scale="none").irrelevant
    ('noise',)
    """
    study = Study.of(data, metric, **options)
    goal = None if target is None else _target_codes(target, len(study.space))
    study.require_distinct(_FEWEST_ROWS)
    names, values, owners = _coordinates(study.survey.sample(_MOST_ROWS))
    if values.shape[1] > _MOST_COLUMNS:
        raise NotMeasurableError(f"there are over {_MOST_COLUMNS:,} columns")
    varying = (values != values[0]).any(axis=0)
    bins, owners = _quartiles(values[:, varying]), owners[varying]
    if goal is not None:
        strengths = _ties(bins, _quartiles(goal[study.distinct_rows[: len(bins)], None]))
    elif len(set(owners)) < 2:
        raise NotMeasurableError("there is only one column that varies")
    else:
        strengths = _ties(bins, bins) * (owners[:, None] != owners)
    strongest = np.zeros(len(names))
    np.maximum.at(strongest, owners, strengths.max(axis=1))
    return Relevance({names[i]: float(strongest[i]) for i in np.unique(owners)}, goal is not None)


def _target_codes(target: ArrayLike, rows: int) -> Array:
    values = np.asarray(target)
    if values.shape != (rows,):
        raise ValueError(f"target must have one value for each of {rows} rows, not {values.shape}")
    ordered = values if values.dtype.kind in "biuf" else values.astype(str)
    return np.unique(ordered, return_inverse=True)[1]


def _coordinates(space: Space) -> tuple[tuple[str, ...], Array, Array]:
    """The features' names, their columns of numbers, and the feature that each column is from."""
    summed = as_sum(space)
    points: Any = summed.points
    metric, names = summed.metric, terms_of(summed.metric, points).names
    if isinstance(metric, Mixed):
        features = [feature for feature, _ in metric.parts(points.values)]
        owners = np.repeat([names.index(f.name) for f in features], [f.width for f in features])
        return names, np.nan_to_num(points.values, nan=math.inf), owners
    widths = [block_width(f) for f in metric.schema.features] if isinstance(metric, Applied) else 1
    return names, metric.coordinates(points), np.repeat(np.arange(len(names)), widths)


def _quartiles(values: Array) -> Array:
    """Each value's bin. One that many rows share gets the middle of the bins that it spans."""
    cuts = np.sort(values.T)[:, len(values) * np.arange(1, _BINS) // _BINS].T
    halves = sum((values > cut).astype(np.int8) + (values >= cut) for cut in cuts)
    return np.asarray(halves // 2)


def _ties(left: Array, right: Array) -> Array:
    """Cramer's V between each left column and each right one, or 0 where it is not significant."""
    from scipy.special import chdtri

    binned = right.shape[1] <= _MOST_BINNED
    ours = _scores(left, binned)
    theirs = ours if right is left else _scores(right, binned)
    rows, width = len(left), _BINS if binned else 1
    products = (ours.T @ theirs / rows).reshape(left.shape[1], width, right.shape[1], width)
    effects = np.square(products).sum(axis=(1, 3))  # chi-square over the number of rows
    freedom = _BINS - 1 if binned else 1
    significant = rows * effects > chdtri(freedom**2, _FALSE_ALARMS / effects.size)
    return np.asarray(np.sqrt(effects / freedom) * significant)


def _scores(bins: Array, binned: bool) -> Array:
    """Centered columns whose products are the residuals of a chi-square test."""
    if binned:
        inside = (bins[:, :, None] == np.arange(_BINS)).reshape(len(bins), -1).astype(np.float32)
        size = np.sqrt(inside.mean(axis=0))
    else:
        inside = bins.astype(np.float32)
        size = inside.std(axis=0)
    return np.asarray((inside - inside.mean(axis=0)) / np.where(size > 0, size, 1))
