"""scikit-learn's way of naming a metric, as one of ours."""

import contextlib
import functools
from typing import Any

import numpy as np

from nearspace import metrics
from nearspace.metrics import Metric
from nearspace.metrics.choice import as_metric

_ORDERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
_FOR_SPARSE_TOO = {"cosine"}
_ALIKE = {"sqeuclidean", "correlation", "haversine", "canberra", "jaccard", "dice"}


def translated(metric: Any, p: Any, params: Any, sparse: bool) -> Metric | None:
    """Our metric with the same values, or None if there is none."""
    params = dict(params or {})
    if isinstance(metric, Metric) or callable(metric):
        return as_metric(functools.partial(metric, **params) if params else metric)
    if not isinstance(metric, str):
        return None
    if metric == "minkowski":
        p, weights = params.pop("p", p), params.pop("w", None)
        usable = isinstance(p, int | float | np.number) and p >= 1 and not params
        return (
            metrics.minkowski(p, weights)
            if usable and not (sparse and weights is not None)
            else None
        )
    match metric, *params:
        case (name,) if name in _ORDERS:
            return metrics.minkowski(_ORDERS[name])
        case (name,) if name in _FOR_SPARSE_TOO or (name in _ALIKE and not sparse):
            return as_metric(name)
        case "seuclidean", "V" if not sparse:
            return metrics.euclidean(weights=1 / np.asarray(params["V"], float))
        case "mahalanobis", "V" | "VI" if not sparse:
            with contextlib.suppress(ValueError):  # scikit-learn takes a singular matrix too
                return metrics.mahalanobis(params.get("V"), params.get("VI"))
    return None


def readable(metric: Any, rows: Any, sparse: bool) -> Any:
    """Checked rows in the form of the sites, or None if only scikit-learn gives them a distance."""
    if not sparse and hasattr(rows, "toarray"):
        rows = rows.toarray()
    if metric in ("jaccard", "dice"):
        return rows != 0
    if metric == "cosine" and not np.all((rows != 0).sum(axis=1)):  # there, zeros are 1 from all
        return None
    if rows.dtype.kind == "f":
        return rows
    narrow = rows.dtype.itemsize <= 2 and not callable(metric)
    return rows.astype(np.float32 if narrow else np.float64)  # a - b of bytes would wrap around
