"""How many rows are copies, or nearly copies, of others."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Unpack

import numpy as np

from nearspace._jit import Array
from nearspace.diagnose.finding import LISTED, PER_ROW, Finding, amount, percent
from nearspace.diagnose.study import Options, Study
from nearspace.metrics import MetricLike
from nearspace.nets.valley import radius_among
from nearspace.points.copies import first_copies


@dataclass(frozen=True, eq=False, repr=False)
class Copies(Finding):
    """Of the `rows` checked, `exact` repeat an earlier one."""

    title: ClassVar[str] = "Duplicates"

    rows: int
    exact: int
    largest: list[dict[str, int]]  # the first `row` of the largest groups, and their `times`
    near_radius: float  # below this lie near duplicates; 0 if none stand out
    near_share: float  # of the sample's different rows, those that near to another in the sample
    nearest: Array = field(metadata=PER_ROW)  # the distance from each of those rows to the next

    @property
    def share(self) -> float:
        return self.exact / self.rows

    def facts(self) -> dict[str, str]:
        exact = f"{self.exact:,} of {self.rows:,} rows"
        near = f"{percent(self.near_share)} of the sample, within {amount(self.near_radius)}"
        return {
            "Exact copies": exact if self.exact else f"none in {self.rows:,} rows",
            "Near duplicates": near if self.near_radius else "none stand out",
        }


def duplicates(data: Any, metric: MetricLike = None, **options: Unpack[Options]) -> Copies:
    """Count exact copies, and look in the sample for a gap that sets near duplicates apart.

    Copies are counted in all rows by hashing; for items that cannot be hashed, in the sample by
    distance. `nets.duplicates` lists the groups.

    >>> found = duplicates([5, 1, 5, 2, 5, 1])
    >>> found.exact, found.largest
    (3, [{'row': 0, 'times': 3}, {'row': 1, 'times': 2}])
    """
    study = Study.of(data, metric, **options)
    if len(study.sample) < len(study.space) and study.first(1).points.keys() is not None:
        first = first_copies(study.space.points)
    else:
        groups = study.survey.for_each_row(np.arange(len(study.survey), dtype=float)).astype(int)
        earliest = np.full(len(study.survey), len(study.space))
        np.minimum.at(earliest, groups, study.rows)
        first = earliest[groups]
    sizes = np.bincount(first)
    exact = len(first) - int(np.count_nonzero(sizes))
    copied = np.flatnonzero(sizes > 1)
    most = copied[np.argsort(-sizes[copied], kind="stable")[:LISTED]]
    largest = [{"row": int(row), "times": int(sizes[row])} for row in most]
    return Copies(len(first), exact, largest, *_near(study))


def _near(study: Study) -> tuple[float, float, Array]:
    if len(study.survey) < 3:
        return 0.0, 0.0, np.empty(0)
    distances, indices = study.graph()
    some = np.arange(min(len(distances), 4096))
    radius = radius_among(some, distances[some], indices[some])
    nearest = distances[:, 0].copy()
    return radius, float(np.mean(nearest <= radius)) if radius else 0.0, nearest
