"""Norms of the difference between two rows, with optional weights and a periodic box."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array, unrolled
from nearspace.metrics.base import (
    FEW_ROUNDINGS,
    Axioms,
    DistanceKernel,
    Embedding,
    Filler,
    Metric,
    named,
)
from nearspace.metrics.bulk.panels import norm_filler
from nearspace.metrics.norms import NORMS, Curve, Length, Norm, NormKernel, Powers, Rows, Square
from nearspace.metrics.slots import RowSlot
from nearspace.metrics.sparse import (
    OnSparse,
    ProductKernel,
    Sparsable,
    SparseNormKernel,
    merge_of,
    spread_rows,
)
from nearspace.points.dense import Dense, read_dense
from nearspace.points.kinds import holds_sparse_rows
from nearspace.points.sparse import Sparse
from nearspace.stored import stored


@stored("metrics.Minkowski")
@dataclass(frozen=True)
class Minkowski(Sparsable):
    p: float = 2.0
    weights: tuple[float, ...] | None = None
    box: tuple[float, ...] | None = None
    squared: bool = False

    slack = 1 + 5e-13  # a sum of thousands of terms, each rounded by 1.1e-16

    @property
    def axioms(self) -> Axioms:
        isolation = self.box is None and (self.weights is None or min(self.weights) > 0)
        return Axioms(True, isolation, True, not self.squared)

    @property
    def base(self) -> Metric:
        return replace(self, squared=False) if self.squared else self

    def fit(self, data: Any) -> Metric:
        if not holds_sparse_rows(data):
            return self
        if self.weights or self.box:
            raise ValueError("sparse rows take no weights or box: scale the columns instead")
        return OnSparse(self)

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        points = read_dense(data, like, compact=True)
        for name, given in (("weights", self.weights), ("box sides", self.box)):
            if given is not None and len(given) not in (1, points.columns):
                raise ValueError(f"there are {len(given)} {name} for {points.columns} columns")
        if self.box is None:
            return points
        box, values = np.array(self.box), points.values.astype(np.float64)
        np.remainder(values, box, out=values, where=box < math.inf)
        values[values == box] = 0.0  # the remainder of -1e-20 rounds to the whole side
        return Dense(values)

    def _norm_and_curve(self) -> tuple[Norm, Curve]:
        curve = Square(1.0, math.nan) if self.squared else Length()
        return NORMS.get(self.p) or Powers(self.p), curve

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        return NormKernel(
            Rows(sites.values),
            Rows(queries.values),
            unrolled(sites.columns),
            *self._norm_and_curve(),
            _per_column(self.weights, sites.columns),
            _per_column(self.box, sites.columns),
        )

    def filler(self, kernel: NormKernel, sites: Dense, queries: Dense) -> Filler | None:
        return norm_filler(kernel)

    def cost(self, sites: Dense) -> float:
        return 3 + sites.columns * (0.12 if self.p in NORMS else 8.0)

    def sparse_kernel(self, sites: Sparse, queries: Sparse) -> DistanceKernel:
        direct = SparseNormKernel(merge_of(sites, queries), *self._norm_and_curve())
        if not self.by_product:
            return direct
        return ProductKernel(spread_rows(sites, queries), direct, sites.squares, queries.squares)

    @property
    def by_product(self) -> bool:
        return self.p == 2

    def slot(self, sites: Dense) -> RowSlot | None:
        return RowSlot(self, sites) if self.box is None and type(sites) is Dense else None

    def embedding(self, sites: Dense) -> Embedding:
        norm = nearest_norm(self.p)
        stretch = sites.columns ** (1 / self.p - 1 / norm)
        box = _per_column(self.box, sites.columns)
        if box is not None and self.weights is not None:
            factors = self._factors(sites.columns)
            box = np.where(factors > 0, box, math.inf) * np.where(factors > 0, factors, 1.0)
        periods = None if box is None else tuple(box.tolist())
        noise = 0.0 if self.weights is None else FEW_ROUNDINGS  # of a factor, and of its product
        return Embedding(norm, min(stretch, 1.0), max(stretch, 1.0), noise, periods)

    def coordinates(self, points: Dense) -> Array:
        if self.weights is None:
            return points.floats
        with np.errstate(over="ignore"):
            return points.values * self._factors(points.columns)

    def _factors(self, columns: int) -> Array:
        weights = np.resize(self.weights or 1.0, columns)
        return np.where(weights > 0, weights ** (1 / self.p), 0.0)


def _per_column(values: tuple[float, ...] | None, columns: int) -> Array | None:
    return None if values is None else np.full(columns, values)


def nearest_norm(p: float) -> float:
    """Of the norms that an `Embedding` may have, the one that bounds the Lp norm best."""
    return 1.0 if p < 1.4 else 2.0 if p < 4 else math.inf


def _numbers(name: str, values: ArrayLike) -> Array:
    numbers = np.atleast_1d(np.asarray(values, dtype=np.float64))
    if numbers.ndim != 1 or not numbers.size or not (numbers >= 0).all():
        raise ValueError(f"{name} must be a number for each column, none negative or NaN")
    return numbers


@named()
def minkowski(
    p: float = 2.0, weights: ArrayLike | None = None, box: ArrayLike | None = None
) -> Minkowski:
    """The distance (sum of w |a - b|^p)^(1/p) between rows of numbers, for p from 1 to infinity.

    `weights` gives the factor w of each column, as in SciPy. `box` makes the columns wrap around,
    as the hours of a clock do. It is one period for all columns or one for each, and a period of 0
    or infinity leaves its column unwrapped.

    >>> import nearspace as ns
    >>> ns.distance([0.5, 0], [9.5, 2], minkowski(1, box=10))
    3.0
    """
    if not float(p) >= 1:
        raise ValueError(f"p must be at least 1, not {p}: below that it is not a norm")
    metric = Minkowski(float(p))
    if weights is not None:
        factors = _numbers("weights", weights)
        if not 0 < factors.max() < math.inf:
            raise ValueError("weights must be finite, and at least one must be positive")
        metric = replace(metric, weights=tuple(factors.tolist()))
    if box is not None:
        sides = _numbers("box", box)
        metric = replace(metric, box=tuple(np.where(sides > 0, sides, math.inf).tolist()))
    return metric


@named("l2")
def euclidean(weights: ArrayLike | None = None, box: ArrayLike | None = None) -> Minkowski:
    """The straight-line distance. It is `minkowski` with p = 2, and takes the same options."""
    return minkowski(2, weights, box)


@named()
def sqeuclidean(weights: ArrayLike | None = None, box: ArrayLike | None = None) -> Minkowski:
    """The square of `euclidean`. It has no triangle inequality, but is searched as fast."""
    return replace(minkowski(2, weights, box), squared=True)


@named("l1", "cityblock")
def manhattan(weights: ArrayLike | None = None, box: ArrayLike | None = None) -> Minkowski:
    """The sum of the absolute differences. It is `minkowski` with p = 1."""
    return minkowski(1, weights, box)


@named("linf")
def chebyshev(weights: ArrayLike | None = None, box: ArrayLike | None = None) -> Minkowski:
    """The largest absolute difference. As in SciPy, a weight only says whether a column counts."""
    return minkowski(math.inf, weights, box)
