"""Coordinates for any metric: the distances to a few landmarks.

By the triangle inequality, two points are at least as far apart as their bearings differ.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import Embedding
from nearspace.metrics.minkowski import Minkowski
from nearspace.points import Dense
from nearspace.space import Space

_LANDMARKS = 11  # with a row's number, they fill three vectors while the tree is built
_SAMPLE = 128  # few enough to miss rare outliers, whose bearings would be all rounding
_NOISE = 1e-7  # a function may compute in float32


@dataclass(frozen=True)
class _LargestGap(Minkowski):
    p: float = math.inf

    def embedding(self, sites: Any) -> Embedding:
        return Embedding(math.inf, noise=_NOISE)


def bearings(space: Space, threads: int, rows: Array | None = None) -> Space | None:
    """A chart of these rows, or of all. None if the base metric cannot prune or is infinite."""
    base = Space(space.points, space.metric.base)
    if not base.metric.axioms.prunable:
        return None
    rows = np.arange(len(space)) if rows is None else rows
    values, sample = np.empty((len(rows), _LANDMARKS)), sample_of(len(rows))
    gaps = base.between(np.full_like(sample, rows[sample[0]]), rows[sample], threads)
    for column in range(_LANDMARKS):  # in farthest-first order within the sample
        landmark = rows[sample[gaps.argmax()]]
        values[:, column] = found = base.between(np.full_like(rows, landmark), rows, threads)
        if found.max() == math.inf:
            return None
        gaps = np.minimum(gaps, found[sample]) if column else found[sample]
    return Space(Dense(values), _LargestGap())


def blur(chart: Space | None) -> float:
    """The length below which, for fear of rounding, a chart cannot tell typical points apart."""
    if chart is None:
        return math.inf
    values = chart.metric.coordinates(chart.points)[sample_of(len(chart))]
    return 2 * _NOISE * _LANDMARKS * float(np.quantile(values.max(axis=1), 0.5, method="lower"))


def sample_of(size: int) -> Array:
    return np.random.default_rng(0).choice(size, min(size, _SAMPLE), replace=False)
