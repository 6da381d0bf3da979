"""A metric with the user's own code is not saved. Some of its distances are, to know it again."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.index.codec import user_code_in
from nearspace.metrics import Metric, MetricLike
from nearspace.space import Space

_PROBES = 64
_TOLERANCE = 1e-6  # the same function may round differently on another machine


class Probes(NamedTuple):
    left: Array
    right: Array
    distances: Array


def describe(code: Any) -> str:
    return str(getattr(code, "__name__", type(code).__name__))


def needed_again(metric: Metric) -> Metric | None:
    """What to pass to `load` for an index of this metric."""
    return metric if list(user_code_in(metric)) else None


def probes_of(sites: Space) -> list[Any]:
    """Some pairs of sites, and their distances."""
    left, right = np.random.default_rng(0).integers(len(sites), size=(2, _PROBES))
    return [left, right, sites.between(left, right, threads=1)]


def code_for(path: Path, wanted: list[str], metric: MetricLike) -> list[Any]:
    """The parts of `metric` that fill the holes of a file."""
    if not wanted:
        if metric is not None:
            raise ValueError(f"{path} holds its own metric, so pass none")
        return []
    given = list(user_code_in(metric))
    if len(given) != len(wanted):
        raise ValueError(
            f"{path} was saved with a custom metric ({', '.join(wanted)!r:.100}), and a file holds "
            "no code: pass the same metric again in Python, as ns.load(path, metric=...)"
        )
    return given


def check_probes(path: Path, sites: Space, probes: Probes) -> None:
    left, right, stored = probes
    measured = sites.between(left, right, threads=1)
    for now, then in zip(measured, stored, strict=True):
        if not np.isclose(now, then, rtol=_TOLERANCE, atol=0):
            raise ValueError(
                f"this is not the metric that {path} was saved with: "
                f"it puts two items {now:.9g} apart that were {then:.9g} apart"
            )
