"""How large a step each column has to take to count as one unit of distance."""

from __future__ import annotations

import math
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Scale = Literal["standard", "robust", "range", "none"]
SCALES: tuple[Scale, ...] = get_args(Scale)

_QUARTILES_OF_A_NORMAL = 1.3489795003921634  # their distance, in standard deviations


def checked_scale(scale: Scale | None) -> Scale | None:
    if scale is not None and scale not in SCALES:
        raise ValueError(f"scale must be one of {', '.join(SCALES)}, not {scale!r}")
    return scale


def center_of(values: NDArray[np.float64], scale: Scale) -> NDArray[np.float64]:
    """Where a blank stands along each coordinate. `values` has a row per item and no blanks."""
    size = _magnitude(values)
    middle = np.median if scale == "robust" else np.mean
    return np.asarray(middle(values / size, axis=0) * size)


def spread_of(values: NDArray[np.float64], scale: Scale) -> float:
    """The spread of one or more coordinates that share a unit, or 1 if there is none.

    "robust" is the interquartile range in standard deviations of a normal distribution. Where more
    than half the values are equal that is 0, and the standard deviation takes its place.
    """
    if scale == "none":
        return 1.0
    size = _magnitude(values)
    values = values / size
    if scale == "range":
        spreads = np.ptp(values, axis=0)
    elif scale == "robust":
        spreads = np.ptp(np.percentile(values, [25, 75], axis=0), axis=0) / _QUARTILES_OF_A_NORMAL
    else:
        spreads = np.zeros(1)
    return size * float(np.linalg.norm(spreads) or np.linalg.norm(values.std(axis=0))) or 1.0


def mismatch_of(scale: Scale) -> float:
    """The squared distance between two categories.

    Two random values of a standardized column are sqrt(2) apart in root mean square, so a mismatch
    counts like a typical difference. Under range scaling it counts like the largest one.
    """
    return 2.0 if scale in ("standard", "robust") else 1.0


def _magnitude(values: NDArray[np.float64]) -> float:
    """A power of two near the largest value: dividing by it is exact, and keeps squares finite."""
    return math.ldexp(0.5, math.frexp(float(np.abs(values).max()))[1])


def likely_missing_code(values: NDArray[np.float64]) -> float | None:
    """An extreme value that looks like a code for "missing", such as -200 or 9999."""
    for code in (float(values.min()), float(values.max())):
        digits = f"{abs(code):.15g}".replace(".", "")
        nines = len(digits) >= 2 and set(digits) == {"9"}
        if not (nines or code == -1 or (code < 0 and code % 100 == 0)):
            continue
        rest = values[values != code]
        repeated = len(values) - len(rest) > 1
        if len(np.unique(rest[:10_000])) < 4 or not (repeated or nines):
            continue
        gap, span = np.abs(rest - code).min(), np.ptp(rest)
        lone_negative = code < 0 <= rest.min()
        if lone_negative or gap > span / 2:
            return code
    return None
