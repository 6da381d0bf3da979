"""`scipy.spatial.KDTree` and `cKDTree`, with SciPy's arguments and results and our search."""

import copy
import math
import operator
import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace import Array, Index, metrics
from nearspace.metrics import Metric

_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
_FEW_NUMBERS = 32  # which Python checks more quickly than NumPy
_TOTALS_AT_A_TIME = 1 << 19
_COUNTED_BY_TREE = range(5, 33)  # columns: only a tree counts in bulk, and it may not be planned


class KDTree:
    """A drop-in for `scipy.spatial.KDTree`, less its view of the nodes.

    `leafsize`, `compact_nodes` and `balanced_tree` change nothing. Ties go to the lowest index.
    The first use of each `p` other than 2 builds an index for it.

    >>> tree = KDTree([[0, 0], [1, 0], [0, 3]])
    >>> tree.query([0, 1], k=2, distance_upper_bound=1.2)
    (array([ 1., inf]), array([0, 3]))
    """

    _lone_index: Any = np.intp

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        self.data = np.array(_real(data, "data"), order="C", copy=copy_data or None)
        if self.data.ndim != 2:
            raise ValueError("data must be of shape (n, m), for n points of dimension m")
        if leafsize < 1:
            raise ValueError("leafsize must be at least 1")
        (self.n, self.m), self.leafsize = self.data.shape, leafsize
        self.boxsize = None if boxsize is None else _checked_box(boxsize, self.data)
        self._indexes: dict[tuple[float, str], Index] = {}
        self._index(2.0)

    @property
    def maxes(self) -> Array:
        return np.asarray(self.data.max(axis=0) if self.n else np.zeros(self.m))

    @property
    def mins(self) -> Array:
        return np.asarray(self.data.min(axis=0) if self.n else np.zeros(self.m))

    def query(
        self,
        x: ArrayLike,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        """The k nearest points, or those of the ranks in `k`. A missing one is `n` at infinity."""
        (most, columns), (rows, shape) = _ranks(k), self._rows(x)
        padded = most > self.n or distance_upper_bound < math.inf
        bound = max(distance_upper_bound, 0) if padded else None
        distances, indices = self._index(p, workers).knn(rows, k=most, radius=bound, epsilon=eps)
        if bound is not None:
            missing = distances >= bound  # SciPy's bound is open
            distances[missing], indices[missing] = math.inf, self.n
        if columns is not None:
            distances, indices = distances[:, columns], indices[:, columns]
        shape += distances.shape[1:] if columns is not None or most > 1 else ()
        if not shape:
            return distances.item(), self._lone_index(indices.item())
        return distances.reshape(shape), indices.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """The sorted list of points within `r` of each point of `x`, or its length."""
        (rows, shape), index = self._rows(x), self._index(p, workers)
        radii = _eased(r, eps)
        if not isinstance(radii, float):
            radii = np.broadcast_to(radii, shape).ravel()
        if return_length:
            return index.count(rows, radii).reshape(shape)[()]
        if not shape:
            return sorted(index.within(rows, radii).indices.tolist())
        lists = _lists(index, rows, radii)
        return np.fromiter(lists, object, len(lists)).reshape(shape)

    def query_ball_tree(
        self, other: "KDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each point, the list of the other tree's points within `r`."""
        return _lists(self._index_of(other, p), self.data, _eased(r, eps))

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """The pairs (i, j) within `r`, where i < j, as a "set" or an "ndarray"."""
        if output_type not in ("set", "ndarray"):
            raise ValueError(f"Invalid output type {output_type!r}")
        pairs = self._index(p).edges(radius=float(_eased(r, eps)))
        if output_type == "ndarray":
            return pairs
        return set(zip(pairs[:, 0].tolist(), pairs[:, 1].tolist(), strict=True))

    def count_neighbors(
        self,
        other: "KDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: Any = None,
        cumulative: bool = True,
    ) -> Any:
        """The pairs of one point from each tree within each radius, or their weights' products."""
        method = "kdtree" if self.m in _COUNTED_BY_TREE else "auto"
        radii, index = np.asarray(r, np.float64), self._index_of(other, p, method)
        if radii.ndim > 1:
            raise ValueError("r must be either a single value or a one-dimensional array of values")
        if not cumulative and (np.diff(radii.ravel()) < 0).any():
            raise ValueError("r must be non-decreasing for non-cumulative counting")
        steps, places = np.unique(radii.ravel(), return_inverse=True)
        totals: Any
        if weights is not None:
            ours, theirs = self._weights(other, weights)
            totals = sum(
                ours[rows] @ index.weighted_counts(self.data[rows], steps, theirs)
                for rows in _slices(self.n, len(steps))
            )
        elif other is self:
            totals = 2 * index.pair_counts(steps) + self.n
        else:
            totals = sum(
                index.count_curves(self.data[rows], steps).sum(axis=0)
                for rows in _slices(self.n, len(steps))
            )
        totals = totals[places] if cumulative else np.diff(totals[places], prepend=0)
        return totals if radii.ndim else totals.item()

    def sparse_distance_matrix(
        self, other: "KDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances up to `max_distance`: a "dict", an "ndarray", or a DOK or COO matrix."""
        from scipy import sparse

        found = self._index_of(other, p).within(self.data, max_distance)
        i, j, v = np.repeat(found.query_ids, found.counts), found.indices, found.distances
        if output_type == "ndarray":
            return np.asarray(np.rec.fromarrays([i, j, v], _ENTRY)).view(_ENTRY)
        if output_type == "dict":
            return dict(zip(zip(i.tolist(), j.tolist(), strict=True), v.tolist(), strict=True))
        if output_type not in ("dok_matrix", "coo_matrix", "dok_array", "coo_array"):
            raise ValueError(f"Invalid output type {output_type!r}")
        kind = sparse.coo_array if output_type.endswith("array") else sparse.coo_matrix
        matrix = kind((v, (i, j)), shape=(self.n, other.n))
        return matrix.todok() if output_type.startswith("dok") else matrix

    def _metric(self, p: float) -> Metric:
        wraps = self.boxsize is not None and self.boxsize.any()
        return metrics.minkowski(p, box=self.boxsize if wraps else None)

    def _index(self, p: float, workers: int = 1, method: str = "auto") -> Index:
        if (p, method) not in self._indexes:
            self._indexes[p, method] = Index(self.data, self._metric(p), method, threads=1)
        if operator.index(workers) == 1:
            return self._indexes[p, method]
        index = copy.copy(self._indexes[p, method])
        index.threads = os.cpu_count() if workers == -1 else workers
        if index.threads is None:
            raise NotImplementedError("Cannot determine the number of cpus: give workers a number")
        return index

    def _index_of(self, other: "KDTree", p: float, method: str = "auto") -> Index:
        """The other tree's points, in this tree's box. It may be one of SciPy's."""
        if other.m != self.m:
            raise ValueError(f"the trees have different dimensionality: {self.m} and {other.m}")
        if isinstance(other, KDTree) and np.array_equal(other.boxsize, self.boxsize):  # type: ignore[arg-type]
            return other._index(p, method=method)
        return Index(other.data, self._metric(p), method, threads=1)

    def _rows(self, x: ArrayLike) -> tuple[Array, tuple[int, ...]]:
        points = _real(x, "x")
        if points.shape[-1:] != (self.m,):
            raise ValueError(f"x must consist of vectors of length {self.m}, not {points.shape}")
        return points.reshape(-1, self.m), points.shape[:-1]

    def _weights(self, other: "KDTree", given: Any) -> list[Array]:
        if not isinstance(given, tuple) and other is not self:
            raise ValueError("Two different trees are used. Specify weights for both in a tuple")
        ours, theirs = given if isinstance(given, tuple) else (given, given)
        return [_checked_weights(ours, self.n), _checked_weights(theirs, other.n)]


class cKDTree(KDTree):
    """The same tree under SciPy's older name, which returns a lone index as an `int`."""

    _lone_index = int


def _ranks(k: Any) -> tuple[int, Array | None]:
    """How many neighbors to find, and which columns of them to keep if `k` is a sequence."""
    if type(k) is int and k >= 1:
        return k, None
    ranks = np.asarray(int(k) if isinstance(k, float) and k.is_integer() else k)
    if ranks.dtype.kind not in "iu" or ranks.ndim > 1 or not ranks.size or ranks.min() < 1:
        raise ValueError(f"k must be an integer or a sequence of integers, from 1, not {k!r}")
    return int(ranks.max()), ranks - 1 if ranks.ndim else None


def _real(values: ArrayLike, name: str) -> Array:
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError("KDTree does not work with complex data")
    array = array.astype(np.float64, copy=False)
    if array.size <= _FEW_NUMBERS and array.ndim == 1 and math.isfinite(sum(array.tolist())):
        return array
    if np.count_nonzero(finite := np.isfinite(array)) < array.size:
        place = np.argwhere(~np.atleast_1d(finite))[0].tolist()
        raise ValueError(f"{name} must be finite, but {name}{place} is NaN or infinite")
    return array


def _checked_box(boxsize: ArrayLike, data: Array) -> Array:
    sides = np.broadcast_to(np.asarray(boxsize, np.float64), data.shape[1]).copy()
    if len(rows := np.nonzero((sides > 0) & ((data < 0) | (data >= sides)))[0]):
        raise ValueError(f"row {rows[0]} lies outside the periodic box")
    return sides


def _checked_weights(weights: Any, points: int) -> Array:
    if weights is not None and np.shape(weights) != (points,):
        raise ValueError("Number of weights differ from the number of data points")
    return np.ones(points) if weights is None else np.ascontiguousarray(weights, float)


def _eased(r: ArrayLike, eps: float) -> Array | float:
    """`eps` allows points up to (1 + eps) r. It admits those that only rounding puts beyond r."""
    factor = 1 + min(eps, 1e-12)
    return r * factor if isinstance(r, (float, int)) else np.asarray(r, np.float64) * factor


def _lists(index: Index, points: Array, radii: Array | float) -> list[list[int]]:
    """For each point, the ascending ids within its radius."""
    edges = index.edges(points, radii)
    ends = np.bincount(edges[:, 0] + 1, minlength=len(points) + 1).cumsum().tolist()
    # Made empty and filled afterwards, they give the garbage collector nothing to walk through.
    lists: list[list[int]] = [[] for _ in range(len(points))]
    flat = edges[:, 1].tolist()
    for row, start, stop in zip(lists, ends, ends[1:], strict=False):
        row += flat[start:stop]
    return lists


def _slices(points: int, radii: int) -> list[slice]:
    """One or more runs of the points, whose counts at every radius take little memory."""
    step = _TOTALS_AT_A_TIME // (radii + 1) + 1
    return [slice(start, start + step) for start in range(0, max(points, 1), step)]
