"""What differs between Euclidean and Manhattan codes. Both start from a coder of the filter.

Of two points, `size + size - 2 * step * step * total` gives a key: an estimate of their squared
distance. Its root, less both points' errors, is a proven lower bound.
"""

from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace._jit.vectors import Vector, convert, load, reinterpret, splat, sum_lanes
from nearspace.search.filter.coders import Codes, Pair, Products, SummedGaps
from nearspace.search.filter.encoding import LANES, blank_coder
from nearspace.search.geometry.cloud import Cloud
from nearspace.search.geometry.frame import Frame

_FLOAT32_ERROR = 1e-3  # of a short distance that comes from squares, relative to the lengths


@record
class Euclidean(NamedTuple):
    coder: Products

    def shift(self) -> int:
        """What makes a visitor's codes unsigned. A baseline then belongs to a member alone."""
        return self.coder.largest

    def add(self, tally: Vector, members: Pair, visitor: Pair) -> Vector:
        return self.coder.add(tally, visitor, members)

    def key(self, sums: Vector) -> Vector:
        return sums

    def terms(self, codes: Codes) -> tuple[float, float, float]:
        """The step, size and error of a point that was just encoded."""
        step, length, error = codes.terms[0, 0], codes.terms[0, 1], codes.terms[0, 2]
        squares = splat(np.int32(0), LANES)
        for word in range(0, codes.words.shape[1], 2):
            values = convert(reinterpret(load(codes.words, word, 2), np.int8), np.int32)
            squares = squares + values * values
        # Rounding lengthens every distance between codes. Taking that out only lowers a key.
        size = step * step * sum_lanes(squares) - error * error
        return step, size, error + _FLOAT32_ERROR * length + 1e-15


@record
class Manhattan(NamedTuple):
    coder: SummedGaps

    def shift(self) -> int:
        return 0

    def add(self, tally: Vector, members: Pair, visitor: Pair) -> Vector:
        return self.coder.add(tally, members, visitor)

    def key(self, sums: Vector) -> Vector:
        return sums * sums

    def terms(self, codes: Codes) -> tuple[float, float, float]:
        return 1.0, codes.terms[0, 2], codes.terms[0, 0] + 1e-4 * codes.words.shape[1]


def norm_for(frame: Frame, sample: Array) -> Any:
    """With an origin and a unit that suit these coordinates."""
    coder = blank_coder(frame, 1, 0, sample.shape[1])
    if frame.p == 2:
        coder.origins.centers[0], coder.origins.units[0] = Cloud(sample).center, 1.0
        return Euclidean(coder)
    low, high = np.quantile(sample, [0.004, 0.996], axis=0)
    side = max(1.2 * (high - low).max(), 1e-100)  # of a cube; what lies outside is moved onto it
    coder.origins.centers[0], coder.origins.units[0] = (low + high - side) / 2, coder.top() / side
    return Manhattan(coder)
