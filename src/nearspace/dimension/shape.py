"""The variances that data has in each direction, seen from near and far.

On a manifold they drop after as many directions as it has dimensions.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearspace.dimension import neighbors
from nearspace.dimension.estimate import Floats, Rows
from nearspace.dimension.growth import PARTS
from nearspace.dimension.survey import Survey
from nearspace.space import Space

_ROUNDING = 1e-11  # a share of the variance below this is arithmetic, not data
_PATCHES = 64  # for each part
_PLACES = 16  # at which a view of the whole data is examined
_MOST_VALUES = 1 << 19  # in one part's patches of one view; large ones need fewer to agree
_WHOLE = 2000  # points for each part's views of the whole data
_QUADRIC_AXES = 34  # about 600 terms, which _WHOLE points can fit
_LARGEST_PATCH = 400


@dataclass(frozen=True, eq=False)
class LocalPCA:
    """The principal variances of neighborhoods of `size` points and typical `radius`.

    `variances` has a decreasing row for each place. `totals` are their sums, with any directions
    that were left out, in a unit that all views share; NaN where a view has only ratios.
    A `clumped` view spans separate clusters, so its leading directions only join them.
    """

    size: int
    radius: float
    variances: Floats
    totals: Floats
    clumped: bool

    @cached_property
    def _shares(self) -> Floats:
        sums = np.abs(self.variances).sum(axis=1, keepdims=True)
        return np.asarray(self.variances / np.where(sums > 0, sums, 1))

    @cached_property
    def gaps(self) -> Floats:
        """At m - 1, the typical log ratio of the m-th variance to the next."""
        logs = np.log(np.maximum(self._shares, _ROUNDING))
        return np.asarray(np.median(-np.diff(logs, axis=1), axis=0))

    @cached_property
    def rank(self) -> int:
        """How many directions have any variance at all."""
        return int(np.median((self._shares > _ROUNDING).sum(axis=1)))

    def beyond(self, rank: int) -> Floats:
        """The variance that each place has off its first `rank` directions."""
        rest: Floats = self.totals - self.variances[:, :rank].sum(axis=1)
        return rest / max(self.size - 1 - rank, 1)

    def whiteness(self, rank: int, span: float) -> float:
        """How widely the variance beyond `rank` is shared: 0 for one direction, 1 for noise."""
        total = np.median(self.totals - self.variances[:, :rank].sum(axis=1))
        if not total > 0:
            return 0.0
        rest = np.median(self.variances[:, rank:], axis=0) / total
        sharing = 1 / max(float(rest @ rest), 1 / self.size)
        white = 1 / (1 / (span - rank) + 1 / (self.size - 1 - rank))  # Marchenko and Pastur
        return float((sharing - 1) / (white - 1)) if span - rank > 1 else 1.0


def local_pca(survey: Survey, pilot: float) -> list[list[LocalPCA]]:
    """For each of two independent parts of the data, views from the finest to the whole.

    The neighborhoods are sized for about `pilot` dimensions.
    """
    small, large = (min(max(round(f * pilot), 8 * f), _LARGEST_PATCH) for f in (3, 12))
    large = min(large, max(96, 2 * small))
    plan, sites = [(len(survey), min(small, len(survey) // 2))], len(survey)
    while sites >= 3 * large:
        plan.append((sites, large))
        sites //= neighbors.THINNING
    if survey.has_coordinates:
        positions = np.arange(min(len(survey), 2 * _WHOLE))
        values, unit = _coordinates(survey, positions)
        wholes = [_whole(values[part] - values[part].mean(axis=0), pilot) for part in PARTS]
    else:
        unit = neighbors.nearest(survey, len(survey), 1, 1).distances.item() ** (1 / survey.power)
        wholes = [[], []]
    patches = zip(*(_patches(survey, *each, unit) for each in plan), strict=True)
    return [[*local, *whole] for local, whole in zip(patches, wholes, strict=True)]


def _coordinates(survey: Survey, positions: Rows) -> tuple[Floats, float]:
    """The rows of `positions`, centered along its last axis, in a unit that cannot overflow."""
    points = survey.space.points.take(positions.ravel())
    values = survey.space.metric.coordinates(points).astype(np.float64)
    values = values.reshape(*positions.shape, -1)
    values -= values.mean(axis=-2, keepdims=True)
    unit = float(max(values.max(), -values.min())) or 1.0
    values /= unit
    return values, unit


def _patches(survey: Survey, sites: int, size: int, extent: float) -> list[LocalPCA]:
    count = _PATCHES if survey.space.compiled else _PATCHES // 16
    count = min(count, max(_MOST_VALUES // (size * max(survey.columns, 1)), 8))
    table = neighbors.nearest(survey, sites, 2 * count, size)
    if survey.has_coordinates:
        values, unit = _coordinates(survey, table.indices)
        narrow = values.mT if values.shape[2] < values.shape[1] else values
        variances = np.linalg.eigvalsh(narrow @ narrow.mT)[:, ::-1] * (unit / extent) ** 2
    else:
        variances = np.array([_from_distances(survey, patch, extent) for patch in table.indices])
    lengths = table.distances ** (1 / survey.power)
    radius, squares = float(np.median(lengths[:, -1])), (lengths / lengths[:, -1:]) ** 2
    size, totals = table.indices.shape[1], variances.sum(axis=1)
    return [
        LocalPCA(size, radius, variances[part], totals[part], _clumped(squares[part]))
        for part in PARTS
    ]


def _clumped(squares: Floats) -> bool:
    """Whether one leap makes up much of the rise along rows of increasing squared distances."""
    steps = np.diff(squares[:, 3:], axis=1)
    leaps = steps.max(axis=1, initial=0) > (0.25 + 3 / squares.shape[1]) * steps.sum(axis=1)
    return bool(leaps.mean() > 0.4)


def _from_distances(survey: Survey, patch: Rows, unit: float) -> Floats:
    """The variances of classical scaling, none less than its misfit to Euclidean space."""
    space = Space(survey.space.points.take(patch), survey.space.metric.base)
    distances = space.matrix(space.points, survey.threads)
    products = (distances / unit) ** 2
    products = products - products.mean(axis=0)
    variances = np.linalg.eigvalsh(products.mean(axis=1, keepdims=True) - products)
    return np.asarray(np.maximum(variances[::-1], -variances[0]))


def _whole(values: Floats, pilot: float) -> list[LocalPCA]:
    """The view through quadrics where a few axes hold the data, and the plain principal axes."""
    from scipy.spatial.distance import cdist

    width = round(max(3 * pilot, 2 * _QUADRIC_AXES))
    scores = values
    if values.shape[1] > width:  # the leading axes, by a randomized range finder
        sketch = np.random.default_rng(0).normal(size=(len(values), width))
        scores = values @ np.linalg.qr(values.T @ sketch).Q
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(scores.T @ scores))
    squares = np.sort(cdist(scores[:_PLACES], scores[:_LARGEST_PATCH], "sqeuclidean"))
    clumped = _clumped(squares[:, : squares.shape[1] // 2])
    total = np.array([np.vdot(values, values)])
    whole = LocalPCA(len(values), math.inf, variances[None], total, clumped)
    leading = min(whole.rank, _QUADRIC_AXES, int(math.sqrt(len(values))))
    if leading < 2 or variances[:leading].sum() < 0.9 * whole.totals[0]:
        return [whole]
    return [_through_quadrics(scores @ axes[:, :leading], clumped), whole]


def _through_quadrics(scores: Floats, clumped: bool) -> LocalPCA:
    """Local variances with the curvature taken out, learned from all the points at once.

    A quadratic function that hardly varies over the data has its gradient normal to it. So, with C
    the covariance of all terms up to degree 2 and J their gradients at a point, the inverse of
    J' C^-1 J is thin in the normal directions. This sees a torus or a rotation group in dimensions
    where no neighborhood is small enough to be flat.
    """
    from scipy.linalg import cholesky, solve_triangular

    size, width = scores.shape
    lifted = np.c_[scores / math.sqrt(np.vdot(scores, scores) / size), np.ones(size)]
    left, right = (side[:-1] for side in np.triu_indices(width + 1))
    terms = lifted[:, left] * lifted[:, right]
    terms -= terms.mean(axis=0)
    root = cholesky(terms.T @ terms / size + 1e-10 * np.eye(len(left)), lower=True)
    steps, places = np.eye(width + 1, width), lifted[:_PLACES].T[:, :, None]
    gradients = places[left] * steps[right, None] + places[right] * steps[left, None]
    scaled = solve_triangular(root, gradients.reshape(len(left), -1), lower=True)
    each = scaled.reshape(gradients.shape).transpose(1, 2, 0)
    return LocalPCA(
        size, math.inf, 1 / np.linalg.eigvalsh(each @ each.mT), np.full(len(each), np.nan), clumped
    )
