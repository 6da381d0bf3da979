"""From what the user passed as `metric` to a Metric."""

from collections.abc import Callable
from typing import Any, TypeAlias

from nearspace.metrics.base import Metric
from nearspace.metrics.function import Function
from nearspace.metrics.names import FACTORIES, parse
from nearspace.metrics.sparse import sparse_form
from nearspace.points.kinds import kind_of

MetricLike: TypeAlias = Metric | str | Callable[..., Any] | None

_DEFAULTS = {"text": "levenshtein", "bits": "jaccard", "sets": "jaccard", "counts": "tanimoto"}


def as_metric(metric: MetricLike) -> Metric:
    """The Metric for a name or a function, not yet fitted to any data."""
    if isinstance(metric, str):
        return parse(metric)
    if isinstance(metric, Metric):
        return metric
    if not callable(metric):
        raise TypeError(f"a metric is a name, a Metric or a function, not {metric!r:.60}")
    return metric() if metric in FACTORIES.values() else Function(metric)


def choose(metric: MetricLike, data: Any) -> Metric:
    """The metric fitted to `data`. None picks by the kind of data."""
    kind = kind_of(data)
    chosen = as_metric(_DEFAULTS.get(kind, "euclidean") if metric is None else metric)
    return (sparse_form(chosen) if kind in ("sparse", "counts") else chosen).fit(data)
