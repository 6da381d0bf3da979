"""Find what breaks an estimate of dimension: copies, grids, and distances that are powers."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from nearspace.dimension.estimate import Floats, Rows
from nearspace.index import Index
from nearspace.metrics.matrix import raw_matrix
from nearspace.nets import duplicates
from nearspace.space import Space

RESOLVED = 2.5  # distances below this many grid steps say more of the grid than of the data

_COPY_GAP = 100  # near copies are at least this many times closer than any other pair
_TIE = 2e-5  # distances this close, relatively, are one distance as float32 would store it


def checked_weights(weights: ArrayLike, rows: int) -> Floats:
    """Return a weight for each row, the largest being 1, or raise ValueError."""
    masses = np.asarray(weights, dtype=np.float64)
    if masses.shape != (rows,):
        raise ValueError(f"weights must be one number for each of {rows} rows, not {masses.shape}")
    if len(bad := np.flatnonzero(~(np.isfinite(masses) & (masses >= 0)))):
        raise ValueError(f"row {bad[0]} has weight {masses[bad[0]]}: it must be finite and >= 0")
    if not masses.any():
        raise ValueError("the weights are all zero")
    return masses / float(masses.max())


def require_connected(space: Space, rows: Rows) -> None:
    """Refuse a space in pieces, whose points are these `rows`. It costs at most one scan."""
    if len(space) < 2 or space.metric.base.axioms.prunable:  # those are finite
        return
    distances = raw_matrix(space.metric, space.points, space.points.take(np.arange(1)))[0][0]
    if len(far := np.flatnonzero(np.isposinf(distances))):
        raise ValueError(
            f"row {rows[far[0]]} is infinitely far from row {rows[0]}: "
            "measure one connected part of the data at a time"
        )


def copy_radius(distances: Floats) -> float:
    """A radius that parts near copies from true neighbors in this table of neighbors, or else 0.

    It lies in a band of scales, far wider than a fractal's gaps, that holds no distance at all and
    that nearly every row crosses or starts beyond.
    """
    logs = np.sort(np.log(distances[distances > 0]))[2:]  # the very smallest may stray by chance
    logs = logs[logs <= np.log(np.quantile(distances[:, -1], 0.1) or 1.0)]
    gaps = np.diff(logs)
    if gaps.max(initial=0) < np.log(_COPY_GAP):
        return 0.0
    return float(np.exp(logs[gaps.argmax()] + gaps.max() / 2))


def first_within(first: Rows, rows: Rows, space: Space, radius: float, threads: int | None) -> Rows:
    """Extend `first` to the `rows`, whose points are `space`, that lie within a radius."""
    merged = np.arange(len(first))
    merged[rows] = rows[duplicates(space, radius, threads=threads).assignment]
    return merged[first]


def grid_step(nearest: Floats) -> float:
    """The step of the grid that these nearest-neighbor distances lie on, or 0 if they vary."""
    distances = np.sort(nearest[nearest > 0])
    rises = np.flatnonzero(np.diff(distances) > _TIE * distances[1:])
    if len(distances) < 2 or len(rises) > len(distances) / 2:
        return 0.0
    smallest = float(distances[0])
    if not len(rises) or distances[rises[0] + 1] > 1.3 * smallest:
        return smallest
    return float(np.diff(distances)[rises].max(initial=0).clip(max=smallest) / 2)


def without_spikes(copies: Floats, space: Space, index: Index) -> Floats:
    """Trim the counts that tower over their neighbors', as a default or a missing code does."""
    heavy = np.argsort(-copies, kind="stable")[:64]
    around = index.knn(space.take(heavy), k=min(9, len(space))).indices[:, 1:]
    limit = copies[around].max(axis=1, initial=1)
    trimmed = copies.copy()
    trimmed[heavy] = np.where(copies[heavy] > 4 * limit + 8, limit, copies[heavy])
    return trimmed


def power_of_base(space: Space, index: Index) -> float:
    """The exponent of a metric against its base near the points: 2 for cosine, e for snowflakes."""
    if space.metric.base is space.metric:
        return 1.0
    probes = np.arange(min(len(space), 16))
    distances, indices = index.knn(space.take(probes), k=min(len(space), 16))
    base = Space(space.points, space.metric.base)
    spans = base.between(np.repeat(probes, indices.shape[1]), indices.ravel())
    usable = (spans > 0) & (distances.ravel() > 0)
    x, y = np.log(spans[usable]), np.log(distances.ravel()[usable])
    if len(x) < 2 or np.ptp(x) < 1e-6:
        return 1.0
    power = round(float(np.polyfit(x, y, 1)[0]), 6)
    return power if power > 0 and not 0.999 < power < 1.5 else 1.0  # an arc is nearly its chord
