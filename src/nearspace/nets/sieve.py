"""Settle with no search the rows that are near no other, which are most as a rule."""

import math
from itertools import pairwise
from typing import cast

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import SLACK
from nearspace.metrics.strings import EditCount
from nearspace.points.copies import grouped
from nearspace.points.ragged import Ragged
from nearspace.points.strings import Strings
from nearspace.search.geometry.frame import Frame
from nearspace.space import Space

_DUAL_NORMS = {1.0: math.inf, 2.0: 2.0, math.inf: 1.0}
_MOST_LETTERS = 24


def crowded(space: Space, radius: float) -> Array:
    """Among different items, ascending rows that include all with another within the radius."""
    rows, embedding = np.arange(len(space)), space.embedding
    if radius == 0 and isinstance(space.points, Strings) and space.metric.axioms.isolation:
        return rows[:0]
    if len(rows) < 2:
        return rows
    if isinstance(space.metric.base, EditCount) and space.ruler().span(radius) * SLACK < 2:
        return _sharing_a_deletion(cast(Ragged, space.points))
    if embedding is None or embedding.box is not None:
        return rows
    return _with_close_shadows(space, embedding.norm, radius)


def _sharing_a_deletion(strings: Ragged) -> Array:
    """Cut or padded to one width, strings one edit apart are equal once each has lost a letter."""
    sizes, starts, width = strings.sizes, strings.offsets[:-1], min(strings.longest, _MOST_LETTERS)
    letters = [strings.codes.take(starts + at, mode="clip") * (sizes > at) for at in range(width)]
    weights = np.random.default_rng(0).integers(2**64, size=width - 1, dtype=np.uint64)
    key = np.zeros(len(strings), np.uint64)
    for letter, weight in zip(letters[1:], weights, strict=True):
        key += letter.astype(np.uint64) * weight
    keys, owners = [key.copy()], [np.arange(len(strings))]
    for (back, lost), weight in zip(pairwise(letters), weights, strict=True):
        rows = np.flatnonzero(back != lost)  # within a run, any deletion leaves the same
        key[rows] += (back[rows].astype(np.uint64) - lost[rows].astype(np.uint64)) * weight
        keys.append(key[rows])
        owners.append(rows)
    members, counts = grouped(np.concatenate(keys), np.concatenate(owners), len(strings))
    return np.flatnonzero(np.bincount(members[np.repeat(counts > 1, counts)]))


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
