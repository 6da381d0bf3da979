"""The forecast at a glance: today's size, and ten and a hundred times as many rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace.diagnose.effort import Effort
from nearspace.diagnose.finding import Finding, amount, row_count
from nearspace.diagnose.predictions import Forecast
from nearspace.diagnose.study import NotMeasurableError, Options, Study
from nearspace.jsonable import plain
from nearspace.metrics import MetricLike
from nearspace.nets.arguments import checked_count

WORTH_AN_INDEX = 1000  # rows: among fewer, every search is instant

_FACTORS = (1, 10, 100)


@dataclass(frozen=True)
class Prediction:
    """What to expect among this many rows. Effort takes trial indexes, built when it is read."""

    rows: int
    neighbor_distance: float  # the median, to the k-th
    join_size: float
    _rehearse: Callable[[], Effort] = field(repr=False, compare=False)

    @cached_property
    def _effort(self) -> Effort:
        return self._rehearse()

    @cached_property
    def method(self) -> str:
        return self._effort.method

    @cached_property
    def evaluations(self) -> float:
        """For one query."""
        return self._effort.evaluations

    def to_dict(self) -> dict[str, Any]:
        names = "rows", "method", "evaluations", "neighbor_distance", "join_size"
        return {name: plain(getattr(self, name)) for name in names}


@dataclass(frozen=True, eq=False, repr=False)
class SearchCosts(Finding):
    """Searches for k neighbors, and joins at `radius`: today's median distance to the k-th."""

    title: ClassVar[str] = "What search will cost"

    k: int
    radius: float
    sizes: tuple[Prediction, ...]

    def facts(self) -> dict[str, str]:
        return {f"At {row_count(size.rows)} rows": self._in_words(size) for size in self.sizes}

    def _in_words(self, size: Prediction) -> str:
        finds = (
            f"neighbor {self.k} at {amount(size.neighbor_distance)}; "
            f"{amount(size.join_size)} pairs within {amount(self.radius)}"
        )
        if self.sizes[0].rows < WORTH_AN_INDEX:  # trial indexes would only cost time to compile
            return finds
        return f"{amount(size.evaluations)} distances a query ({size.method}); {finds}"


def search_costs(
    data: Any, metric: MetricLike = None, *, k: int = 10, **options: Unpack[Options]
) -> SearchCosts:
    """The main predictions of `forecast` for n, 10 n and 100 n rows.

    >>> costs = search_costs(np.random.default_rng(0).random((2000, 2)))
    >>> [f"{size.neighbor_distance:.1g}" for size in costs.sizes]  # sqrt(10 / (pi n))
    ['0.04', '0.01', '0.004']
    """
    study, k = Study.of(data, metric, **options), checked_count(k, "k")
    study.require_distinct(2 * k)
    future, counts = Forecast(study), [factor * len(study.space) for factor in _FACTORS]
    reach = [
        float(np.quantile(future.neighbor_distance(k=k, n=n), 0.5, method="lower")) for n in counts
    ]
    if reach[0] == np.inf:
        raise NotMeasurableError("most neighbors are infinitely far away")
    sizes = tuple(
        Prediction(n, distance, future.join_size(reach[0], n=n), partial(future.effort, k=k, n=n))
        for n, distance in zip(counts, reach, strict=True)
    )
    return SearchCosts(k, reach[0], sizes)
