"""What a metric that the user named can measure."""

import contextlib
from typing import Any

import numpy as np

from nearspace.metrics.base import Metric
from nearspace.metrics.function import Function
from nearspace.points import Bits


def holds(metric: Any, kind: Any) -> bool:
    """Whether a metric is of this kind, or is built on one that is."""
    if isinstance(metric, tuple):
        return any(holds(part, kind) for part in metric)
    if not isinstance(metric, Metric):
        return False
    return isinstance(metric, kind) or holds(tuple(vars(metric).values()), kind)


def item_kinds(metric: Metric | None) -> set[str]:
    """Which of "text", "bits" and "numbers" a metric reads, as a trial on two items shows."""
    if metric is None or holds(metric, Function):
        return {"numbers"}
    numbers = np.eye(2, dtype=np.float32)  # as embeddings are, so no other kernel is compiled
    kinds, samples = set(), {"text": ["ab", "b"], "bits": Bits([[1], [3]]), "numbers": numbers}
    for kind, items in samples.items():
        with contextlib.suppress(TypeError, ValueError):
            metric.fit(items).read(items)
            kinds.add(kind)
    return kinds or {"numbers"}
