"""Test each axiom on data."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.base import Axioms
from nearspace.metrics.choice import MetricLike
from nearspace.metrics.declared import Declared, sample_matrices
from nearspace.metrics.witnesses import Witness, find_witnesses
from nearspace.points.kinds import items_at, same_item
from nearspace.space import Space
from nearspace.tables import Scale, is_table

AXIOMS = ("nonnegativity", *Axioms._fields)

_MOST_TESTED = 5000  # its cube is the number of triples


@dataclass(frozen=True)
class Report:
    """What `check` found. It is true if no axiom was broken."""

    witnesses: dict[str, Witness]  # for each broken axiom
    items: int
    tested: int
    exhaustive: bool

    @property
    def axioms(self) -> Axioms:
        """Those that held."""
        return Axioms(*(name not in self.witnesses for name in Axioms._fields))

    def __bool__(self) -> bool:
        return not self.witnesses

    def __repr__(self) -> str:
        held = "holds" if self.exhaustive else "holds in the sample"
        lines = [
            f"{name}: {f'fails, {self.witnesses[name]}' if name in self.witnesses else held}"
            for name in AXIOMS
        ]
        return "\n".join([*lines, f"tested on {self.tested:,} of {self.items:,} items"])


def check(
    data: Any,
    metric: MetricLike = None,
    *,
    size: int = 300,
    seed: int = 0,
    scale: Scale | None = None,
    threads: int | None = None,
) -> Report:
    """Test each axiom, and name the rows that break it. Rounding does not count as a break.

    Up to `size` items, every pair and triple is tested. Beyond that there are two samples of
    `size`: one at random, and one of close neighbors. A sample costs `size` squared distances.

    >>> print(check([0, 1, 2], "sqeuclidean").witnesses["triangle"])
    D(0, 2) > D(0, 1) + D(1, 2): 4 > 1 + 1
    """
    if not 3 <= operator.index(size) <= _MOST_TESTED:
        raise ValueError(f"size must be from 3 to {_MOST_TESTED:,}, not {size}")
    space = Space.of(data, metric.inner if isinstance(metric, Declared) else metric, scale)
    witnesses: dict[str, Witness] = {}
    tested: set[int] = set()
    for rows, matrix in sample_matrices(space.metric, space.points, size, seed):
        found = find_witnesses(matrix, rows, threads) + _against_isolation(
            matrix, rows, data, space
        )
        witnesses = {witness.axiom: witness for witness in found} | witnesses
        tested.update(rows.tolist())
    return Report(witnesses, len(space), len(tested), exhaustive=len(space) <= size)


def _against_isolation(matrix: Array, rows: Array, data: Any, space: Space) -> list[Witness]:
    left, right = np.nonzero((matrix == 0) & ~np.eye(len(rows), dtype=bool))
    if not len(left):
        return []
    left, right = rows[left], rows[right]
    same: Iterable[bool]
    if isinstance(data, Space) or is_table(data):  # only the stored items can be compared
        ours, theirs = space.points.take(left), space.points.take(right)
        same = ours.equal(theirs) if ours.keys() is not None else ()
    else:
        same = map(same_item, items_at(data, left), items_at(data, right))
    pair = next((pair for pair, equal in enumerate(same) if not equal), None)
    return (
        [] if pair is None else [Witness("isolation", (int(left[pair]), int(right[pair])), (0.0,))]
    )
