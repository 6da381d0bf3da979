"""Euclidean distance after undoing a covariance."""

import math
from dataclasses import dataclass, replace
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
    Metric,
    named,
)
from nearspace.metrics.norms import Length, NormKernel, Rows, Squares
from nearspace.points import Dense, read_dense
from nearspace.stored import stored

_LANES = 16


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

    @property
    def axioms(self) -> Axioms:
        return METRIC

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
) -> Mahalanobis:
    """Euclidean distance after the scales and correlations of the columns are undone.

    You may give the `covariance` or its `inverse`, which SciPy calls VI. If you give neither, the
    covariance is learned from the items that are indexed.
    """
    if covariance is not None and inverse is not None:
        raise ValueError("give the covariance or its inverse, not both")
    if inverse is not None:
        factor = _cholesky(np.flip(np.atleast_2d(inverse)), "inverse covariance")
        return Mahalanobis(np.ascontiguousarray(np.flip(factor)))
    return Mahalanobis(None if covariance is None else np.ascontiguousarray(_whitening(covariance)))
