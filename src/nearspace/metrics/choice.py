"""From what the user passed as `metric` to a Metric."""

from collections.abc import Callable
from typing import Any, TypeAlias

from nearspace.metrics.base import Metric
from nearspace.metrics.function import Function
from nearspace.metrics.minkowski import euclidean
from nearspace.metrics.names import FACTORIES, parse

MetricLike: TypeAlias = Metric | str | Callable[..., Any] | None


def choose(metric: MetricLike, data: Any) -> Metric:
    """The metric fitted to `data`. None picks by the kind of data."""
    if metric is None:
        metric = euclidean()
    elif isinstance(metric, str):
        metric = parse(metric)
    elif not isinstance(metric, Metric):
        if not callable(metric):
            raise TypeError(f"a metric is a name, a Metric or a function, not {metric!r:.60}")
        metric = metric() if metric in FACTORIES.values() else Function(metric)
    assert isinstance(metric, Metric)
    return metric.fit(data)
