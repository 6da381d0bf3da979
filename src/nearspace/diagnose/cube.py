"""The curse of dimensionality in the one model where it is exact: uniform points in a cube."""

import math
from dataclasses import dataclass

from nearspace.nets.arguments import checked_count

SPREAD_OF_ONE_AXIS = math.sqrt(7 / 5)


@dataclass(frozen=True)
class UniformModel:
    """The squared Euclidean distance between two independent uniform points of a unit cube."""

    mean: float
    variance: float
    spread: float  # standard deviation over mean


@dataclass(frozen=True)
class Coverage:
    """How many cells a grid has, and the largest share of them that the rows can occupy."""

    cells: int
    occupied: float


def uniform_model(dimension: float) -> UniformModel:
    """Mean d / 6, variance 7 d / 180, and so a relative spread of sqrt(7 / (5 d)).

    >>> round(uniform_model(100).spread, 3)
    0.118
    """
    _require_positive(dimension)
    spread = SPREAD_OF_ONE_AXIS / math.sqrt(dimension)
    return UniformModel(dimension / 6, 7 * dimension / 180, spread)


def coverage(rows: int, dimension: int, bins: int = 10) -> Coverage:
    """Cut each axis into `bins`, and compare the number of cells with the number of rows.

    >>> coverage(1_000_000, 20)
    Coverage(cells=100000000000000000000, occupied=1e-14)
    """
    rows, bins = checked_count(rows, "rows", 0), checked_count(bins, "bins")
    if checked_count(dimension, "dimension") * math.log10(bins) > 4000:
        raise ValueError("that is over 10^4000 cells, which is more than this counts")
    cells = bins ** int(dimension)
    return Coverage(cells, min(rows, cells) / cells)


def neighborhood_edge(share: float, dimension: float) -> float:
    """The part of each axis that a cube must span to hold this share of uniform data.

    >>> round(neighborhood_edge(0.01, 10), 2)
    0.63
    """
    _require_positive(dimension)
    if not 0 <= share <= 1:
        raise ValueError(f"share must be from 0 to 1, not {share}")
    return float(share ** (1 / dimension))


def _require_positive(dimension: float) -> None:
    if not 0 < dimension < math.inf:
        raise ValueError(f"dimension must be positive and finite, not {dimension}")
