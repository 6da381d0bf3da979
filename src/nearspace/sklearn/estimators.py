"""Subclasses of scikit-learn's estimators that replace only the search.

Parameters, checks on input, voting, weighting and graphs are all inherited. Whatever our index
refuses, such as a row of zeros under cosine or a negative distance, is left to scikit-learn.
"""

import contextlib
import copy
import functools
import inspect
import itertools
import os
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import config_context, neighbors
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from nearspace import Index, metrics, tables
from nearspace.metrics import Metric, MetricLike
from nearspace.tables import Applied, Mixed, Recipe, is_table

_ORDERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
_FITTED = neighbors.KDTree, neighbors.BallTree, BaseEstimator  # which `fit` takes in place of rows
_SLAB = 1024  # rows that are converted at one time
_FOR_SPARSE_TOO = {"cosine"}
_ALIKE = {"sqeuclidean", "correlation", "haversine", "canberra", "jaccard", "dice"}


def _translated(metric: Any, p: Any, params: Any, sparse: bool) -> MetricLike:
    """Our metric with the same values, or None if there is none."""
    params = dict(params or {})
    if isinstance(metric, Metric) or callable(metric):
        return functools.partial(metric, **params) if params else metric
    if not isinstance(metric, str):
        return None
    if metric == "minkowski":
        p, weights = params.pop("p", p), params.pop("w", None)
        usable = isinstance(p, int | float | np.number) and p >= 1 and not params
        return (
            metrics.minkowski(p, _by_position(weights))
            if usable and not (sparse and weights is not None)
            else None
        )
    match metric, *params:
        case (name,) if name in _ORDERS:
            return metrics.minkowski(_ORDERS[name])
        case (name,) if name in _FOR_SPARSE_TOO or (name in _ALIKE and not sparse):
            return str(name)
        case "seuclidean", "V" if not sparse:
            return metrics.euclidean(weights=1 / np.asarray(params["V"], float))
        case "mahalanobis", "V" | "VI" if not sparse:
            with contextlib.suppress(ValueError):  # scikit-learn takes a singular matrix too
                return metrics.mahalanobis(*(_by_position(params.get(x)) for x in ("V", "VI")))
    return None


def _by_position(values: Any) -> Any:
    """Without labels, since scikit-learn reads its own `metric_params` so."""
    return None if values is None else np.asarray(values)


def _readable(metric: Any, rows: Any, sparse: bool) -> Any:
    """Checked rows in the form of the sites."""
    if not sparse and hasattr(rows, "toarray"):
        rows = rows.toarray()
    if metric in ("jaccard", "dice"):
        return rows != 0
    if rows.dtype.kind == "f":
        return rows
    narrow = rows.dtype.itemsize <= 2 and not callable(metric)
    return rows.astype(np.float32 if narrow else np.float64)  # a - b of bytes would wrap around


def _holds_numbers(rows: Any) -> bool:
    """Whether scikit-learn would read a table. One row shows that, unless its cells are objects."""
    try:
        is_typed = np.asarray(_safe_indexing(rows, slice(1))).dtype.kind in "biuf"
        for start in range(0, 1 if is_typed else len(rows), _SLAB):
            some = check_array(
                _safe_indexing(rows, slice(start, start + _SLAB)), ensure_all_finite=False
            )
            np.asarray(some, float)  # `check_array` lets some text through
    except (TypeError, ValueError):
        return False
    return True


def refuse_dict(rows: Any) -> None:
    """scikit-learn would count its columns as samples. SciPy's `dok_array` is a mapping too."""
    if isinstance(rows, Mapping) and not issparse(rows):
        raise TypeError("scikit-learn cannot read a dict of columns: pass pandas.DataFrame(X)")


Estimator = TypeVar("Estimator", bound=type)


def _takes_recall(cls: Estimator) -> Estimator:
    """One parameter more than the original has. scikit-learn reads them off the signature."""
    original = inspect.getattr_static(cls, "__init__")

    def init(self: Any, *args: Any, recall: float | None = None, **options: Any) -> None:
        original(self, *args, **options)
        self.recall = recall

    signature = inspect.signature(original)
    parameters = [*signature.parameters.values(), inspect.signature(init).parameters["recall"]]
    init.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    cls.__init__ = init  # type: ignore[misc]
    return cls


class _Searching(BaseEstimator):
    """`index_` is the fitted `Index`, or None where the search is left to scikit-learn."""

    index_: Index | None
    algorithm: Any
    metric: Any
    recall: float | None = None
    _by_columns = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the data as scikit-learn does, and index it."""
        if self.recall is not None and not 0 < self.recall <= 1:
            raise ValueError(f"recall must be above 0 and at most 1, not {self.recall}")
        refuse_dict(X)
        self.index_, self._by_columns = None, self._uses_table_metric(X)
        if self._by_columns:
            return self._fit_table(X, y)
        metric = _translated(self.metric, self.p, self.metric_params, issparse(X))
        if metric is None or isinstance(X, _FITTED):
            return super().fit(X, y)  # type: ignore[no-any-return]
        self._fit_without_tree(X, y)
        self._sparse = issparse(X)
        rows = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        rows = _readable(self.metric, rows, self._sparse)
        with self._unless_refused():
            self.index_ = Index(rows, metric, threads=self._threads(), recall=self.recall)
        return self

    def _uses_table_metric(self, X: Any) -> bool:
        """If it was asked for, or if nothing was and scikit-learn would refuse this table."""
        if isinstance(self.metric, Recipe | Mixed | Applied) or self.metric == "table":
            return True
        if getattr(self.metric, "reads_tables", False):
            return is_table(X)
        default = self.metric == "minkowski" and self.p == 2 and not self.metric_params
        return bool(default and is_table(X) and not _holds_numbers(X))

    def _fit_table(self, X: Any, y: Any) -> Self:
        """scikit-learn checks the parameters and the target, and never sees a cell."""
        metric = self.metric if isinstance(self.metric, Metric) else tables.metric()
        index = Index(X, metric, threads=self._threads(), recall=self.recall)
        self._fit_without_tree(np.zeros((len(index), 1)), y)
        validate_data(self, X, skip_check_array=True)
        self.index_, self.effective_metric_ = index, index.metric
        return self

    def _unless_refused(self) -> contextlib.suppress:
        """With a metric of ours the error stands, since scikit-learn could not take over."""
        ours = isinstance(self.metric, Metric) or self._by_columns
        return contextlib.suppress(*() if ours else (ValueError,))

    def _fit_without_tree(self, X: Any, y: Any) -> None:
        given: tuple[Any, Any] = self.algorithm, self.metric
        self.algorithm = "brute" if given[0] in ("auto", "kd_tree", "ball_tree") else given[0]
        self.metric = "euclidean" if isinstance(given[1], Metric) or self._by_columns else given[1]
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

    def _search(self, X: Any, ask: Callable[[Index, Any], Any]) -> Any:
        """`ask(index, queries)`, or None if the search is scikit-learn's."""
        check_is_fitted(self, "n_samples_fit_")
        refuse_dict(X)
        if self.index_ is None:
            return None
        index = copy.copy(self.index_)
        index.threads = self._threads()
        if X is not None and not self._by_columns:
            X = validate_data(self, X, accept_sparse="csr", reset=False)
            X = _readable(self.metric, X, self._sparse)
        with self._unless_refused():
            return ask(index, X)
        return None


class _Nearest(_Searching):
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest samples of each row of `X`, or of each sample with itself left out."""
        check_is_fitted(self, "n_samples_fit_")
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        possible = isinstance(k, int | np.integer) and 0 < k <= self.n_samples_fit_ - (X is None)
        ours = possible or self._by_columns
        found = self._search(X, lambda index, rows: index.knn(rows, k=k)) if ours else None
        if found is None:  # scikit-learn also words the error for an impossible k
            return super().kneighbors(X, n_neighbors, return_distance)
        distances, indices = found
        return (distances, indices) if return_distance else indices


class _Within(_Searching):
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The samples within a radius of each row of `X`. Our search always sorts them."""
        radius = self.radius if radius is None else radius
        if (found := self._search(X, lambda index, rows: index.within(rows, radius))) is None:
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        indices = _by_row(found.indices, found.offsets)
        return (_by_row(found.distances, found.offsets), indices) if return_distance else indices


def _by_row(values: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
    rows = (values[start:stop] for start, stop in itertools.pairwise(offsets.tolist()))
    return np.fromiter(rows, object, len(offsets) - 1)


@_takes_recall
class NearestNeighbors(_Nearest, _Within, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`. `algorithm` and `leaf_size` change nothing.

    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """


@_takes_recall
class KNeighborsTransformer(_Nearest, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer`: a graph for `metric="precomputed"`."""


class RadiusNeighborsTransformer(_Within, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer`: a graph for `metric="precomputed"`."""


@_takes_recall
class KNeighborsRegressor(_Nearest, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor`."""


@_takes_recall
class KNeighborsClassifier(_Nearest, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier`."""

    def predict(self, X: Any) -> Any:
        """The commonest class among each row's neighbors."""
        with self._through_kneighbors(X):
            return super().predict(X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of each row's neighbors."""
        with self._through_kneighbors(X):
            return super().predict_proba(X)

    def _through_kneighbors(self, X: Any) -> Any:
        """Otherwise scikit-learn would vote inside a search of its own."""
        check_is_fitted(self, "n_samples_fit_")
        refuse_dict(X)
        return config_context(enable_cython_pairwise_dist=None if self.index_ is None else False)
