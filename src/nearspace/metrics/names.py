"""Metrics by name, such as "cosine" or "minkowski(p=3)"."""

import ast
import difflib
import functools
from collections.abc import Callable
from typing import TypeVar

from nearspace.metrics.base import Metric

Factory = TypeVar("Factory", bound=Callable[..., Metric])

FACTORIES: dict[str, Callable[..., Metric]] = {}
_LONGEST_NAME = 10_000


def named(*aliases: str) -> Callable[[Factory], Factory]:
    """Register a function that makes a metric, under its own name and these others."""

    def register(factory: Factory) -> Factory:
        FACTORIES.update(dict.fromkeys((factory.__name__, *aliases), factory))
        return factory

    return register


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
