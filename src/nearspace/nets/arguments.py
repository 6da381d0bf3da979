"""Checks on the arguments that several net functions share."""

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array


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
    if type(rows) is int and 0 <= rows < size:
        return np.array([rows], np.int64)
    numbers = np.atleast_1d(np.asarray(sorted(rows) if isinstance(rows, set) else rows))
    if numbers.ndim > 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a row number or a list of them, not {rows!r:.40}")
    if len(outside := numbers[(numbers < 0) | (numbers >= size)]):
        raise ValueError(f"{name} names row {outside[0]}, but the data has {size} rows")
    ordered = np.sort(numbers)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise ValueError(f"{name} names row {repeated[0]} twice")
    return numbers.astype(np.int64)
