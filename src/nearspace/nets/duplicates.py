"""Groups of near-duplicates: the cells of a net, so no chain of small steps joins distant rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace import tables
from nearspace._jit import Array, kernel, run_chunks
from nearspace.metrics import MetricLike
from nearspace.nets.sieve import crowded
from nearspace.nets.valley import radius_in_valley
from nearspace.points.copies import first_copies
from nearspace.points.kinds import gathered
from nearspace.search.arguments import checked_radius
from nearspace.search.context import NOBODY
from nearspace.search.ids import spaced
from nearspace.search.kdtree import KDTree
from nearspace.search.method import Workload
from nearspace.search.planner import scan_suffices
from nearspace.search.results import Matches
from nearspace.search.searcher import Searcher
from nearspace.space import Space
from nearspace.tables import Recipe, Scale, Table, by_columns, is_table
from nearspace.tables.ids import first_exact_rows

_MOST_HITS = 1 << 18  # expected at one time, unless one row has more
_MOST_ROWS = 16384  # searched at one time
_FEW_HITS = 4  # for each row: all then fit at once, and few rows could be spared their search
_COUNTED = 16  # one row in this many
_PINPOINT = 20  # a ball this many times narrower than the way to a neighbor seldom leaves its box


@dataclass(frozen=True, eq=False)
class Duplicates:
    """Every row is within `radius` of its kept row. Kept rows are farther apart."""

    assignment: Array  # each row's nearest kept row
    distances: Array
    radius: float

    @property
    def keep(self) -> Array:
        """The rows that remain when duplicates are dropped, ascending."""
        return np.flatnonzero(self.assignment == np.arange(len(self.assignment)))

    @property
    def groups(self) -> list[Array]:
        """Each group of two or more: its kept row, then the others ascending."""
        sizes = np.bincount(self.assignment)
        rows = np.flatnonzero(sizes[self.assignment] > 1)
        centers = self.assignment[rows]
        ordered = rows[np.lexsort((rows != centers, centers))]
        return np.split(ordered, np.cumsum(sizes[sizes > 1]))[:-1]

    def among(self, rows: Array, count: int) -> "Duplicates":
        """The same groups in data of `count` rows, of which these were the ascending `rows`."""
        assignment, distances = np.arange(count), np.zeros(count)
        assignment[rows], distances[rows] = rows[self.assignment], self.distances
        return Duplicates(assignment, distances, self.radius)

    def __repr__(self) -> str:
        groups = np.count_nonzero(np.bincount(self.assignment) > 1)
        spare = len(self.assignment) - len(self.keep)
        return f"Duplicates({spare:,} to drop in {groups:,} groups, radius={self.radius:.6g})"


def duplicates(
    data: Any,
    radius: float | None = None,
    metric: MetricLike = None,
    *,
    scale: Scale | None = None,
    threads: int | None = None,
) -> Duplicates:
    """Group near-duplicates. A row is kept unless an earlier kept row is within `radius`.

    Every other row joins its nearest kept row, so in a metric no group is wider than 2 * `radius`.
    The default radius is that of `suggest_radius`. The cost is at most about one search for each
    kept row, and memory is linear however large the groups are.

    In a table, free text always counts, and a row with nothing to compare is in no group. With a
    radius of 0 and no metric, a table's groups are its `exact_copies`.

    >>> duplicates([0, 1, 2, 3, 50], radius=1).groups
    [array([0, 1]), array([2, 3])]
    """
    if is_table(data) and radius == 0 and metric is None:
        first = exact_copies(data)
        return Duplicates(first, np.zeros(len(first)), 0.0)
    space, rows, count = _comparable(data, metric, scale)
    found = _duplicates(space, radius, threads)
    return found if rows is None else found.among(rows, count)


def exact_copies(data: Any, id: str | None = None) -> Array:
    """For each row, the first row that is exactly the same, which may be the row itself.

    Two rows of a table are the same if all their cells are equal, apart from ids: the column `id`,
    one that is called an id and differs from row to row, and any that counts the rows. A row that
    is blank but for its ids is a copy of no other. The cost is that of hashing each row.

    >>> exact_copies({"id": [1, 2, 3], "name": ["Ada", "ADA", "Ada"]})
    array([0, 1, 0])
    """
    if is_table(data) or id:
        return first_exact_rows(tables.metric().table_of(data), id)
    if isinstance(data, np.ndarray) and data.dtype.kind == "f" and not np.isfinite(data).all():
        return first_exact_rows(Table.of_array(data))
    return first_copies(Space.of(data).points)


def _comparable(
    data: Any, metric: MetricLike, scale: Scale | None
) -> tuple[Space, Array | None, int]:
    """The items that have something to compare, their rows in a table, and the number of all."""
    if not isinstance(data, Space):
        data, metric = by_columns(gathered(data), metric, scale)
        scale = None
    if not isinstance(metric, Recipe):
        space = Space.of(data, metric, scale)
        return space, None, len(space)
    fitted = metric.with_all_text().fit(data)
    rows = np.flatnonzero(~fitted.schema.blank_rows(data))
    return Space.of(data, fitted).subset(rows), rows, len(data)


def _duplicates(whole: Space, radius: float | None, threads: int | None) -> Duplicates:
    threads, rows = whole.usable(threads), np.arange(len(whole))
    radius = radius_in_valley(whole, threads) if radius is None else checked_radius(radius)
    if not whole.metric.axioms.identity:  # even a copy may be far away
        return _group(whole, radius, threads)
    first = first_copies(whole.points)
    different = np.flatnonzero(first == rows)
    space = whole if len(different) == len(whole) else whole.subset(different)
    unsettled = different[crowded(space, radius)]
    space = space if len(unsettled) == len(space) else whole.subset(unsettled)
    found = Duplicates(rows, np.zeros(len(rows)), radius)
    if len(unsettled):
        found = _group(space, radius, threads).among(unsettled, len(rows))
    return Duplicates(found.assignment[first], found.distances[first], radius)


def suggest_radius(
    data: Any, metric: MetricLike = None, *, scale: Scale | None = None, threads: int | None = None
) -> float:
    """A radius that separates near-duplicates from ordinary neighbors, or 0 if none does.

    It lies in a gap among the distances to near neighbors, one too wide for chance to explain.

    >>> points = np.random.default_rng(0).random((500, 8))
    >>> suggest_radius(points), 1e-3 < suggest_radius([*points, *(points[:9] + 1e-4)]) < 0.1
    (0.0, True)
    """
    space = _comparable(data, metric, scale)[0]
    return radius_in_valley(space, space.usable(threads))


def _group(space: Space, radius: float, threads: int) -> Duplicates:
    size = len(space)
    found = Duplicates(np.full(size, NOBODY), np.full(size, math.inf), radius)
    pinpoint = not scan_suffices(Workload(space, queries=size)) and _is_pinpoint(space, radius)
    searcher = Searcher.build(space, threads, KDTree.name if pinpoint else "auto", queries=size)
    sample = space.subset(spaced(size, 4 * math.isqrt(size)))  # it meets a group that would not fit
    if searcher.count(sample, radius).mean() <= _FEW_HITS:  # the rows ask in the method's order
        _claim_hits(np.arange(size), searcher.within(radius=radius), found)
        return found

    def work(start: int, stop: int) -> None:
        _group_rows(space, searcher, found, np.arange(start, stop))

    run_chunks(work, size, 1, smallest=16, largest=_MOST_ROWS, label="Grouping")
    return found


def _is_pinpoint(space: Space, radius: float) -> bool:
    """Whether balls are so small that a k-d tree is best in any number of dimensions."""
    if not (space.embedding and space.embedding.tight):
        return False
    if KDTree.claim(Workload(space)):
        return True
    sample = space.take(spaced(len(space), 4096))
    matrix = sample.matrix(sample.points.take(spaced(len(sample), 11)), 1)
    ordinary = np.median(np.sort(matrix)[:, min(3, len(sample) - 1)])
    return bool(_PINPOINT * space.ruler().span(radius) < space.ruler().span(ordinary))


def _group_rows(space: Space, searcher: Searcher, found: Duplicates, rows: Array) -> None:
    """Settle these ascending rows, given that all before them are settled.

    A sample of the rows shows how many hits to expect. The rows of a large group that it misses
    are few, so memory stays linear.
    """
    rows = rows[found.assignment[rows] == NOBODY]
    sample = rows[spaced(len(rows), -(-len(rows) // _COUNTED))]
    counts = searcher.count(space.subset(sample), found.radius).repeat(_COUNTED)[: len(rows)]
    while len(rows):
        some = rows[: max(int(counts.cumsum().searchsorted(_MOST_HITS)), 1)]
        _claim_hits(some, searcher.within(space.subset(some), found.radius), found)
        unsettled = found.assignment[rows] == NOBODY
        rows, counts = rows[unsettled], counts[unsettled]


def _claim_hits(rows: Array, hits: Matches, found: Duplicates) -> None:
    _claim(rows, hits.offsets, hits.indices, hits.distances, found.assignment, found.distances)


@kernel
def _claim(
    rows: Array, offsets: Array, hits: Array, gaps: Array, assignment: Array, distances: Array
) -> None:
    for place, row in enumerate(rows):
        if assignment[row] == NOBODY:
            assignment[row], distances[row] = row, 0.0
            for hit in range(offsets[place], offsets[place + 1]):
                if gaps[hit] < distances[hits[hit]] or assignment[hits[hit]] == NOBODY:
                    assignment[hits[hit]], distances[hits[hit]] = row, gaps[hit]
