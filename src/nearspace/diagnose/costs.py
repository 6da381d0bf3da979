"""The forecast at a glance: today's size, and ten and a hundred times as many rows."""

from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace.diagnose.finding import Finding, amount, row_count
from nearspace.diagnose.predictions import Forecast
from nearspace.diagnose.study import NotMeasurableError, Options, Study
from nearspace.metrics import MetricLike
from nearspace.nets.arguments import checked_count

_FACTORS = (1, 10, 100)


@dataclass(frozen=True)
class Prediction:
    """What to expect among this many rows."""

    rows: int
    method: str
    evaluations: float  # for one query
    neighbor_distance: float  # the median, to the k-th
    join_size: float


@dataclass(frozen=True, eq=False, repr=False)
class SearchCosts(Finding):
    """Searches for k neighbors, and joins at `radius`: today's median distance to the k-th."""

    title: ClassVar[str] = "What search will cost"

    k: int
    radius: float
    sizes: tuple[Prediction, ...]

    def facts(self) -> dict[str, str]:
        return {
            f"At {row_count(size.rows)} rows": f"{amount(size.evaluations)} distances a query "
            f"({size.method}); neighbor {self.k} at {amount(size.neighbor_distance)}; "
            f"{amount(size.join_size)} pairs within {amount(self.radius)}"
            for size in self.sizes
        }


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
    sizes = []
    for n, distance in zip(counts, reach, strict=True):
        work, pairs = future.effort(k=k, n=n), future.join_size(reach[0], n=n)
        sizes.append(Prediction(n, work.method, work.evaluations, distance, pairs))
    return SearchCosts(k, reach[0], tuple(sizes))
