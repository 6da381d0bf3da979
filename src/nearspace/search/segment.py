"""A built method with the ids of its sites. An index is one or more of these."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.search.labels import Labels, members_of, merge_twins
from nearspace.search.method import Method
from nearspace.space import Space


@dataclass(frozen=True, eq=False)
class Segment:
    method: Method
    labels: Labels

    def items(self) -> tuple[Space, Array]:
        """Every item and its id, in the method's order."""
        sites, ids = members_of(self.labels)
        return self.method.space.take(sites), ids

    def first_id(self, site: int) -> int:
        sites, ids = members_of(self.labels)
        return int(ids[min(int(np.searchsorted(sites, site)), len(ids) - 1)])


def distinct(space: Space, ids: Array) -> tuple[Space, Labels]:
    """The sites to store for these items, whose ids ascend."""
    rows, labels = merge_twins(space.points, ids)
    return space if rows is None else space.subset(rows), labels


def build_segment(
    kind: type[Method], sites: Space, labels: Labels, threads: int, **options: Any
) -> Segment:
    method, order = kind.build(sites, threads, **options)
    return Segment(method, labels._replace(ids=labels.ids.take(order)))
