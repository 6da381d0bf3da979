"""How large a step each column has to take to count as one unit of distance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

Scale = Literal["standard", "robust", "range", "none"]
SCALES: tuple[Scale, ...] = get_args(Scale)

_QUARTILES_OF_A_NORMAL = 1.3489795003921634  # their distance, in standard deviations


def checked_scale(scale: Scale | None) -> Scale | None:
    if scale is not None and scale not in SCALES:
        raise ValueError(f"scale must be one of {', '.join(SCALES)}, not {scale!r}")
    return scale


class Summary(NamedTuple):
    """What a scale finds along each coordinate. Those of several columns join into one."""

    centers: NDArray[np.float64]  # where a blank stands
    spreads: NDArray[np.float64]
    deviations: NDArray[np.float64]
    blanks: int = 0

    @classmethod
    def of(cls, values: NDArray[np.float64], scale: Scale) -> Summary:
        """Of a row for each item. One at least is not blank."""
        blank = np.isnan(values).any(axis=1)
        values = values[~blank] if blank.any() else values
        size = _magnitude(values)
        values = values / size
        centers = np.median(values, axis=0) if scale == "robust" else values.mean(axis=0)
        spreads = deviations = values.std(axis=0)
        if scale == "range":
            spreads = np.ptp(values, axis=0)
        elif scale == "robust":
            quartiles = np.percentile(values, [25, 75], axis=0)
            spreads = np.ptp(quartiles, axis=0) / _QUARTILES_OF_A_NORMAL
        with np.errstate(over="ignore"):
            return cls(centers * size, spreads * size, deviations * size, int(blank.sum()))

    @classmethod
    def joined(cls, parts: Sequence[Summary]) -> Summary:
        centers, spreads, deviations, blanks = zip(*parts, strict=True)
        return cls(np.hstack(centers), np.hstack(spreads), np.hstack(deviations), blanks[0])

    @property
    def deviation(self) -> float:
        return _length(self.deviations) or 1.0

    @property
    def spread(self) -> float:
        """Of all the coordinates together, or 1 if there is none.

        "robust" is the interquartile range in standard deviations of a normal distribution. Where
        more than half the values are equal that is 0, and the standard deviation takes its place.
        """
        return _length(self.spreads) or self.deviation


def _length(vector: NDArray[np.float64]) -> float:
    size = _magnitude(vector)
    return size * float(np.linalg.norm(vector / size))


def mismatch_of(scale: Scale) -> float:
    """The squared distance between two categories.

    Two random values of a standardized column are sqrt(2) apart in root mean square, so a mismatch
    counts like a typical difference. Under range scaling it counts like the largest one.
    """
    return 2.0 if scale in ("standard", "robust") else 1.0


def _magnitude(values: NDArray[np.float64]) -> float:
    """A power of two near the largest value: dividing by it is exact, and keeps squares finite."""
    return math.ldexp(0.5, math.frexp(max(float(values.max()), -float(values.min())))[1])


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
