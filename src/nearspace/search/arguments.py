"""Checks on the arguments of queries."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array

_WITH_SIMILARITY = "cosine, correlation, inner_product, jaccard, tanimoto and dice have one"


def checked_count(count: int, name: str, least: int = 1) -> int:
    try:
        count = operator.index(count)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {count!r:.40}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return count


def checked_k(k: int, available: float, own: bool) -> int:
    k = checked_count(k, "k")
    if k > available:
        raise ValueError(
            f"k is {k} but there are only {max(available, 0)} {'other ' * own}items: "
            "lower k, or give a radius (infinity will do) to get padded rows"
        )
    return k


def checked_epsilon(epsilon: float) -> float:
    if not 0 <= epsilon < math.inf:
        raise ValueError(f"epsilon must be finite and at least 0, not {epsilon}")
    return float(epsilon)


def checked_radii(radius: ArrayLike | None, signed: bool = False) -> Array:
    if radius is None:
        raise TypeError("a radius is needed: write radius=... when the items are the queries")
    radii = np.asarray(radius, dtype=np.float64)
    if radii.ndim > 1:
        raise ValueError(f"radii must be a number or a list of numbers, not of shape {radii.shape}")
    if not (sound := radii >= (-math.inf if signed else 0)).all():
        place = int(np.argmin(sound))
        where = f" (number {place})" if radii.ndim else ""
        wanted = "a number" if signed else "at least 0"
        raise ValueError(f"a radius must be {wanted}, not {radii.flat[place]}{where}")
    return radii


def similarities_of(distances: Array, at_zero: float | None) -> Array:
    """Those from 0 to 1 are rounded, so that 1 - 0.9 is 0.1 again."""
    if at_zero is None:
        raise ValueError(f"this metric has no similarity: {_WITH_SIMILARITY}")
    return np.round(at_zero - distances, 15) if at_zero else 0.0 - distances


def radius_of_similarity(least: ArrayLike, at_zero: float | None) -> Any:
    """The radius that holds every item whose `similarities_of` is at least this."""
    if at_zero is None:
        raise ValueError(f"this metric has no similarity, so give a radius: {_WITH_SIMILARITY}")
    values = np.asarray(least, dtype=np.float64)
    if len(wrong := values[~(values <= (at_zero or math.inf))]):
        wanted = f"at most {at_zero:g}" if at_zero else "a number"
        raise ValueError(f"a least similarity must be {wanted}, not {wrong[0]}")
    return (at_zero - values + 7e-16 * at_zero)[()]


def radius_for_each(radius: ArrayLike | None, queries: int) -> Array:
    """Whether a radius may be negative depends on the metric, so the caller checks that."""
    if isinstance(radius, float) and radius >= 0:
        return np.ndarray(queries, float, np.float64(radius), strides=(0,))  # a quicker broadcast
    radii = checked_radii(radius, signed=True)
    if radii.ndim and len(radii) != queries:
        raise ValueError(f"there are {len(radii)} radii for {queries} queries")
    return np.broadcast_to(radii, queries)


def checked_radius(radius: float, name: str = "radius") -> float:
    try:
        value = float(radius)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be one number, not {radius!r:.40}") from None
    if not value >= 0:
        raise ValueError(f"{name} must be at least 0, not {radius}")
    return value


def checked_rows(rows: ArrayLike, size: int, name: str) -> Array:
    """One row number, or several different ones, as an array."""
    numbers = np.atleast_1d(np.asarray(sorted(rows) if isinstance(rows, set) else rows))
    if numbers.ndim > 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a row number or a list of them, not {rows!r:.40}")
    if len(outside := numbers[(numbers < 0) | (numbers >= size)]):
        raise ValueError(f"{name} names row {outside[0]}, but the data has {size} rows")
    ordered = np.sort(numbers)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise ValueError(f"{name} names row {repeated[0]} twice")
    return numbers.astype(np.int64)
