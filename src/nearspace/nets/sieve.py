"""A prefilter for duplicates: rows whose projections are far from all others need no search."""

import math

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import SLACK
from nearspace.points.strings import Strings
from nearspace.search.geometry.frame import Frame
from nearspace.space import Space

_DUAL_NORMS = {1.0: math.inf, 2.0: 2.0, math.inf: 1.0}


def crowded(space: Space, radius: float) -> Array:
    """Among different items, ascending rows that include all with another within the radius."""
    rows, embedding = np.arange(len(space)), space.embedding
    if radius == 0 and isinstance(space.points, Strings) and space.metric.axioms.isolation:
        return rows[:0]
    if len(rows) < 2:
        return rows
    if embedding is None or embedding.box is not None:
        return rows
    return _with_close_shadows(space, embedding.norm, radius)


def _with_close_shadows(space: Space, norm: float, radius: float) -> Array:
    rows, frame = np.arange(len(space)), Frame.of(space)
    values = space.metric.coordinates(space.points)
    span = space.ruler().span(radius) * SLACK * frame.outward / frame.scale + 1e-300
    largest = max(float(values.max()), -float(values.min()))
    if not largest < 1e290:
        return rows
    reach = span + (frame.noise + 1e-15 * values.shape[1] ** 2) * largest
    random = np.random.default_rng(0)
    while len(rows):
        direction = random.standard_normal(values.shape[1])
        direction /= np.linalg.norm(direction, _DUAL_NORMS[norm])
        shadows = np.einsum("ij,j->i", values, direction)  # no farther apart than their rows
        close = np.diff(np.sort(shadows)) <= reach
        touching = np.append(close, False) | np.append(False, close)
        if touching.mean() > 0.75:
            break
        kept = np.sort(np.argsort(shadows)[touching]) if close.any() else rows[:0]
        rows, values = rows[kept], values[kept]
    return rows
