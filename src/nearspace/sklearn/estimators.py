"""Subclasses of scikit-learn's estimators that replace only the search.

Parameters, checks on input, voting, weighting and graphs are all inherited.
"""

import copy
import itertools
import os
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn import config_context, neighbors
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from nearspace._jit import Array
from nearspace.index import Index
from nearspace.metrics import Metric
from nearspace.sklearn.metrics import readable, translated


class _Searching(BaseEstimator):
    """`index_` is the fitted `Index`, or None where the search is left to scikit-learn."""

    index_: Index | None
    algorithm: Any
    metric: Any

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the data as scikit-learn does, and index it."""
        self.index_ = None
        metric = translated(self.metric, self.p, self.metric_params, issparse(X))
        if metric is None:
            return super().fit(X, y)  # type: ignore[no-any-return]
        self._fit_without_tree(X, y)
        self._sparse = issparse(X)
        rows = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        if (rows := readable(self.metric, rows, self._sparse)) is not None:
            self.index_ = Index(rows, metric, threads=self._threads())
        return self

    def _fit_without_tree(self, X: Any, y: Any) -> None:
        given: tuple[Any, Any] = self.algorithm, self.metric
        self.algorithm = "brute" if given[0] in ("auto", "kd_tree", "ball_tree") else given[0]
        self.metric = "euclidean" if isinstance(given[1], Metric) else given[1]
        try:
            super().fit(X, y)
        finally:
            self.algorithm, self.metric = given
        if isinstance(self.metric, Metric):
            self.effective_metric_ = self.metric

    def _threads(self) -> int | None:
        """None is all cores, as for scikit-learn's brute force, within a worker pool's limit."""
        if self.n_jobs is not None:
            return int(effective_n_jobs(self.n_jobs))
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return int(limit) or None if limit.isdecimal() else None

    def _prepared(self, X: Any) -> tuple[Index, Any] | None:
        """The index and the queries for it, unless the search is scikit-learn's."""
        check_is_fitted(self, "n_samples_fit_")
        if self.index_ is None:
            return None
        index = copy.copy(self.index_)
        index.threads = self._threads()
        if X is None:
            return index, None
        rows = validate_data(self, X, accept_sparse="csr", reset=False)
        rows = readable(self.metric, rows, self._sparse)
        return None if rows is None else (index, rows)


class _Nearest(_Searching):
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest samples of each row of `X`, or of each sample with itself left out."""
        k, prepared = self.n_neighbors if n_neighbors is None else n_neighbors, self._prepared(X)
        possible = isinstance(k, int | np.integer) and 0 < k <= self.n_samples_fit_ - (X is None)
        if prepared is None or not possible:  # scikit-learn words the error
            return super().kneighbors(X, n_neighbors, return_distance)
        distances, indices = prepared[0].knn(prepared[1], k=k)
        return (distances, indices) if return_distance else indices


class _Within(_Searching):
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The samples within a radius of each row of `X`. They always come nearest first."""
        if (prepared := self._prepared(X)) is None:
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        found = prepared[0].within(prepared[1], self.radius if radius is None else radius)
        indices = _by_row(found.indices, found.offsets)
        return (_by_row(found.distances, found.offsets), indices) if return_distance else indices


def _by_row(values: Array, offsets: Array) -> Array:
    rows = (values[start:stop] for start, stop in itertools.pairwise(offsets.tolist()))
    return np.fromiter(rows, object, len(offsets) - 1)


class NearestNeighbors(_Nearest, _Within, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`. `algorithm` and `leaf_size` change nothing.

    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """


class KNeighborsTransformer(_Nearest, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer`: a graph for `metric="precomputed"`."""


class RadiusNeighborsTransformer(_Within, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer`: a graph for `metric="precomputed"`."""


class KNeighborsRegressor(_Nearest, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor`."""


class KNeighborsClassifier(_Nearest, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier`."""

    def predict(self, X: Any) -> Any:
        """The commonest class among each row's neighbors."""
        with self._through_kneighbors():
            return super().predict(X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of each row's neighbors."""
        with self._through_kneighbors():
            return super().predict_proba(X)

    def _through_kneighbors(self) -> Any:
        """Otherwise scikit-learn would vote inside a search of its own."""
        check_is_fitted(self, "n_samples_fit_")
        return config_context(enable_cython_pairwise_dist=None if self.index_ is None else False)
