"""From what the user passed as `metric`, such as "minkowski(p=3)" or a function, to a Metric."""

import ast
import difflib
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from nearspace.metrics.base import FACTORIES, Metric
from nearspace.metrics.function import Function
from nearspace.points.kinds import kind_of

_LONGEST_NAME = 10_000
MetricLike: TypeAlias = Metric | str | Callable[..., Any] | None

_DEFAULTS = {"text": "levenshtein", "bits": "jaccard", "sets": "jaccard", "counts": "tanimoto"}


@functools.lru_cache(256)
def parse(text: str) -> Metric:
    """The metric that `text` names. Arguments are literals, and nothing in it is run.

    >>> parse("minkowski(p=3)").p
    3.0
    """
    name, bracket, rest = text.strip().partition("(")
    name = name.strip().lower()
    if name not in FACTORIES:
        close = difflib.get_close_matches(name[:40], FACTORIES, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"try {', '.join(sorted(FACTORIES))}"
        raise ValueError(f"there is no metric {name!r:.60}: {advice}")
    try:
        call = ast.parse(f"f({rest[:_LONGEST_NAME] if bracket else ')'}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise SyntaxError
        values = [ast.literal_eval(argument) for argument in call.args]
        options = {str(option.arg): ast.literal_eval(option.value) for option in call.keywords}
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise ValueError(
            f"cannot read the metric {text!r:.80}: write it like minkowski(p=3)"
        ) from None
    try:
        return FACTORIES[name](*values, **options)
    except (TypeError, OverflowError) as error:
        raise ValueError(f"cannot make the metric {text!r:.80}: {error}") from None


def as_metric(metric: MetricLike) -> Metric:
    """The Metric for a name or a function, not yet fitted to any data."""
    if isinstance(metric, str):
        return parse(metric)
    if isinstance(metric, Metric):
        return metric
    if not callable(metric):
        raise TypeError(f"a metric is a name, a Metric or a function, not {metric!r:.60}")
    if isinstance(metric, type) and issubclass(metric, Metric) and metric not in FACTORIES.values():
        raise TypeError(f"{metric.__name__} is a class of metrics: pass {metric.__name__}(...)")
    return metric() if metric in FACTORIES.values() else Function(metric)


def require_unsigned(metric: Metric) -> None:
    if metric.signed:
        raise ValueError(
            "inner_product is not a distance, since it can be negative and an item need not be "
            "nearest to itself. It serves searches only: use cosine or euclidean here"
        )


def choose(metric: MetricLike, data: Any, signed: bool = False) -> Metric:
    """The metric fitted to `data`. None picks by the kind of data. Searches allow `signed`."""
    if metric is None:
        metric = _DEFAULTS.get(kind_of(data), "euclidean")
    fitted = as_metric(metric).fit(data)
    if not signed:
        require_unsigned(fitted)
    return fitted
