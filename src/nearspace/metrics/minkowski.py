"""Norms of the difference between two rows: with weights, in a periodic box, or whitened."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array, aligned, record, unrolled
from nearspace._jit.vectors import load, splat, store
from nearspace.metrics.base import (
    FEW_ROUNDINGS,
    METRIC,
    Axioms,
    DistanceKernel,
    Embedding,
    Filler,
    Metric,
    named,
)
from nearspace.metrics.bulk.panels import norm_filler
from nearspace.metrics.labels import ByLabel, by_label
from nearspace.metrics.norms import (
    NORMS,
    Curve,
    Length,
    Norm,
    NormKernel,
    Powers,
    Rows,
    Square,
    Squares,
)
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

_LANES = 16  # whitened coordinates that are summed at once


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

    def describe(self) -> str:
        plain = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}.get(self.p)
        name = "sqeuclidean" if self.squared else plain or f"minkowski(p={self.p:g})"
        return "periodic " * bool(self.box) + "weighted " * bool(self.weights) + name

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
) -> Minkowski | ByLabel:
    """The distance (sum of w |a - b|^p)^(1/p) between rows of numbers, for p from 1 to infinity.

    `weights` gives the factor w of each column, as in SciPy. `box` makes the columns wrap around,
    as the hours of a clock do. It is one period for all columns or one for each, and a period of 0
    or infinity leaves its column unwrapped. A pandas Series is matched to the columns by label.

    >>> import nearspace as ns
    >>> ns.distance([0.5, 0], [9.5, 2], minkowski(1, box=10))
    3.0
    """
    return by_label(partial(_minkowski, p), weights, box)


def _minkowski(
    p: float, weights: ArrayLike | None, box: ArrayLike | None, squared: bool = False
) -> Minkowski:
    if not float(p) >= 1:
        raise ValueError(f"p must be at least 1, not {p}: below that it is not a norm")
    metric = Minkowski(float(p), squared=squared)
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
def euclidean(
    weights: ArrayLike | None = None, box: ArrayLike | None = None
) -> Minkowski | ByLabel:
    """The straight-line distance. It is `minkowski` with p = 2, and takes the same options."""
    return minkowski(2, weights, box)


@named()
def sqeuclidean(
    weights: ArrayLike | None = None, box: ArrayLike | None = None
) -> Minkowski | ByLabel:
    """The square of `euclidean`. It has no triangle inequality, but is searched as fast."""
    return by_label(partial(_minkowski, 2, squared=True), weights, box)


@named("l1", "cityblock")
def manhattan(
    weights: ArrayLike | None = None, box: ArrayLike | None = None
) -> Minkowski | ByLabel:
    """The sum of the absolute differences. It is `minkowski` with p = 1."""
    return minkowski(1, weights, box)


@named("linf")
def chebyshev(
    weights: ArrayLike | None = None, box: ArrayLike | None = None
) -> Minkowski | ByLabel:
    """The largest absolute difference. As in SciPy, a weight only says whether a column counts."""
    return minkowski(math.inf, weights, box)


@record
class WhiteningKernel(DistanceKernel):
    sites: Rows
    queries: Rows
    whitening: Array  # upper triangular, with zeros that fill the last vector of each row
    scratch: Array  # the origin, then the whitened difference
    length: NormKernel  # between those two

    def distance(self, query: int, site: int, cutoff: float) -> float:
        width = len(self.whitening)
        for first in range(0, width, _LANES):
            totals = splat(0.0, _LANES)
            for column in range(min(first + _LANES, width)):
                gap = self.queries.at(query, query * width + column, 0.0)
                gap -= self.sites.at(site, site * width + column, 0.0)
                row = load(self.whitening, column * self.whitening.shape[1] + first, _LANES)
                totals = totals + row * gap
            store(self.scratch, width + first, totals)
        return self.length.distance(0, 1, cutoff)


@stored("metrics.Mahalanobis")
@dataclass(frozen=True, eq=False)
class Mahalanobis(Metric):
    whitening: Array | None = None  # W, such that (a - b) W has the distance as its length
    center: Array | None = None

    axioms = METRIC

    def fit(self, data: Any) -> Metric:
        if self.center is not None:
            return self
        values = read_dense(data).values.astype(np.float64)
        center = values[:: len(values) // 1000 + 1].mean(axis=0) if len(values) else values.sum(0)
        if self.whitening is not None:
            return replace(self, center=center)
        if len(values) <= values.shape[1]:
            raise ValueError(
                f"{len(values)} rows are too few to learn a covariance of {values.shape[1]} "
                "columns: pass mahalanobis(covariance=...)"
            )
        values -= values[0].copy()
        units = np.abs(values).max(axis=0).clip(1e-300)
        whitening = _whitening(np.atleast_2d(np.cov(values / units, rowvar=False)))
        return Mahalanobis(np.ascontiguousarray(whitening / units[:, None]), center)

    def read(self, data: Any, like: Dense | None = None) -> Dense:
        points = read_dense(data, like)
        if self.whitening is not None and len(self.whitening) != points.columns:
            size = len(self.whitening)
            raise ValueError(f"the covariance is {size} x {size}, for {points.columns} columns")
        return points

    def kernel(self, sites: Dense, queries: Dense) -> DistanceKernel:
        assert self.whitening is not None
        width = sites.columns
        whitening = aligned((width, width + -width % _LANES), float)
        whitening[:, :width] = self.whitening
        scratch = np.zeros(width + whitening.shape[1])
        length = NormKernel(Rows(scratch), Rows(scratch), unrolled(width), Squares(), Length())
        return WhiteningKernel(Rows(sites.values), Rows(queries.values), whitening, scratch, length)

    def cost(self, sites: Dense) -> float:
        return 5 + 2 * sites.columns + 0.1 * sites.columns**2

    def embedding(self, sites: Dense) -> Embedding:
        assert self.whitening is not None
        rows = self.whitening / np.abs(self.whitening).max(axis=1, keepdims=True)
        # A coordinate is a sum of n products. It errs by n roundings of the sum of their sizes,
        # which is at most the result's length times the root of n times the condition number.
        noise = FEW_ROUNDINGS * len(rows) ** 1.5 * float(np.linalg.cond(rows))
        return Embedding(2.0, noise=noise)

    def coordinates(self, points: Dense) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return (points.values - self.center) @ self.whitening  # type: ignore[no-any-return]


def _cholesky(matrix: ArrayLike, name: str) -> Array:
    square = np.atleast_2d(np.asarray(matrix, dtype=np.float64))
    if square.shape != (len(square),) * 2 or not np.isfinite(square).all():
        raise ValueError(f"the {name} must be a square matrix of finite numbers")
    sizes = np.sqrt(np.abs(square.diagonal())).clip(1e-150)
    plain = square / sizes / sizes[:, None]
    if not np.allclose(plain, plain.T, atol=1e-8):
        raise ValueError(f"the {name} is not symmetric")
    if np.linalg.eigvalsh(plain)[0] < 1e-14 * math.sqrt(len(plain)):
        raise ValueError(
            f"the {name} is not positive definite: drop columns that are constant "
            "or that follow from the others"
        )
    return np.linalg.cholesky(plain) * sizes[:, None]  # type: ignore[no-any-return]


def _whitening(covariance: ArrayLike) -> Array:
    return np.triu(np.linalg.inv(_cholesky(covariance, "covariance")).T)


@named()
def mahalanobis(
    covariance: ArrayLike | None = None, inverse: ArrayLike | None = None
) -> Mahalanobis | ByLabel:
    """Euclidean distance after the scales and correlations of the columns are undone.

    You may give the `covariance` or its `inverse`, which SciPy calls VI. If you give neither, the
    covariance is learned from the items that are indexed. A DataFrame is matched by label.
    """
    if covariance is not None and inverse is not None:
        raise ValueError("give the covariance or its inverse, not both")
    return by_label(_mahalanobis, covariance, inverse)


def _mahalanobis(covariance: ArrayLike | None, inverse: ArrayLike | None) -> Mahalanobis:
    if inverse is not None:
        factor = _cholesky(np.flip(np.atleast_2d(inverse)), "inverse covariance")
        return Mahalanobis(np.ascontiguousarray(np.flip(factor)))
    return Mahalanobis(None if covariance is None else np.ascontiguousarray(_whitening(covariance)))
