"""Groups of near-duplicates: the cells of a net, so no chain of small steps joins distant rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace import tables
from nearspace._jit import Array, kernel, run_chunks
from nearspace.metrics import Metric, MetricLike
from nearspace.metrics.base import SLACK
from nearspace.points.copies import first_copies
from nearspace.points.kinds import gathered
from nearspace.points.strings import Strings
from nearspace.search.arguments import checked_radius
from nearspace.search.context import NOBODY
from nearspace.search.geometry.frame import Frame
from nearspace.search.ids import much_repeated, spaced
from nearspace.search.kdtree import KDTree
from nearspace.search.method import Workload
from nearspace.search.planner import scan_suffices
from nearspace.search.requests import FindWithin
from nearspace.search.results import Matches
from nearspace.search.searcher import Searcher
from nearspace.space import Space
from nearspace.tables import Mixed, Recipe, Scale, Table, by_columns, is_table
from nearspace.tables.ids import first_exact_rows

_MOST_HITS = 1 << 18  # expected at one time, unless one row has more
_MOST_ROWS = 16384  # searched at one time
_FEW_HITS = 16  # for each row: all then fit at once
_MOSTLY_KEPT = 0.25  # of the rows: to spare the others their search would then gain little
_COUNTED = 16  # one row in this many
_TINY_BALL = 20  # a ball this many times narrower than the way to a neighbor seldom leaves its box
_DUAL_NORMS = {1.0: math.inf, 2.0: 2.0, math.inf: 1.0}

# The gap between the distances of near-duplicates and those of other neighbors
_SAMPLE, _NEIGHBORS = 4096, 32
_STRAYS = 10  # it may hold one pair for every so many below it
_WIDTH = 2.0  # its far side is more than this many times its near side
_PLAIN_WIDTH = 100.0  # the same, among rows of one category
_RADII_TO_A_STEP = 3  # of a category. In 490 tables of R, false gaps had under 2, true ones over 8
_SURPRISE = 12.0  # minus the log of the chance that data with no duplicates leaves it as empty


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
    radius = _radius_in_gap(whole, threads) if radius is None else checked_radius(radius)
    few_copies = isinstance(whole.points, Strings) and radius and not much_repeated(whole.points)
    if few_copies or not whole.metric.axioms.identity:  # without it, even a copy may be far away
        return _group(whole, radius, threads)
    first = first_copies(whole.points)
    different = np.flatnonzero(first == rows)
    space = whole if len(different) == len(whole) else whole.subset(different)
    unsettled = different[prefiltered(space, radius)]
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
    return _radius_in_gap(space, space.usable(threads))


def _group(space: Space, radius: float, threads: int) -> Duplicates:
    size = len(space)
    found = Duplicates(np.full(size, NOBODY), np.full(size, math.inf), radius)
    tiny = not scan_suffices(Workload(space, queries=size)) and _balls_are_tiny(space, radius)
    searcher = Searcher.build(space, threads, KDTree.name if tiny else "auto", queries=size)
    sample = space.subset(spaced(size, 4 * math.isqrt(size)))  # it meets a group that would not fit
    counts = searcher.count(sample, radius).clip(1)
    if counts.mean() <= _FEW_HITS and (1 / counts).mean() >= _MOSTLY_KEPT:
        each_pair = FindWithin(size, later_only=space.metric.axioms.symmetry)
        hits = searcher.ask(each_pair, None, radius)
        _claim_hits(np.arange(size), hits, found, each_pair.later_only)
        return found

    def work(start: int, stop: int) -> None:
        _group_rows(space, searcher, found, np.arange(start, stop))

    run_chunks(work, size, 1, smallest=16, largest=_MOST_ROWS, label="Grouping")
    return found


def _balls_are_tiny(space: Space, radius: float) -> bool:
    """Whether balls are so small that a k-d tree is best in any number of dimensions."""
    if not (space.embedding and space.embedding.tight):
        return False
    if KDTree.claim(Workload(space)):
        return True
    sample = space.take(spaced(len(space), 4096))
    matrix = sample.matrix(sample.points.take(spaced(len(sample), 11)), 1)
    ordinary = np.median(np.sort(matrix)[:, min(3, len(sample) - 1)])
    return bool(_TINY_BALL * space.kernel().to_base(radius) < space.kernel().to_base(ordinary))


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


def _claim_hits(rows: Array, hits: Matches, found: Duplicates, later_only: bool = False) -> None:
    lists = hits.offsets, hits.indices, hits.distances
    _claim(rows, *lists, later_only, found.assignment, found.distances)


@kernel
def _claim(
    rows: Array,
    offsets: Array,
    hits: Array,
    gaps: Array,
    later_only: bool,
    assignment: Array,
    distances: Array,
) -> None:
    """If the hits are only the later rows, a row must itself look for a nearer one that is kept."""
    for place, row in enumerate(rows):
        if assignment[row] == NOBODY:
            assignment[row], distances[row] = row, 0.0
            for hit in range(offsets[place], offsets[place + 1]):
                if gaps[hit] < distances[hits[hit]] or assignment[hits[hit]] == NOBODY:
                    assignment[hits[hit]], distances[hits[hit]] = row, gaps[hit]
    for row in range(len(rows) * later_only):
        for hit in range(offsets[row], offsets[row + 1]):
            if gaps[hit] < distances[row] and assignment[hits[hit]] == hits[hit]:
                assignment[row], distances[row] = hits[hit], gaps[hit]


def prefiltered(space: Space, radius: float) -> Array:
    """Among different items, ascending rows that include all with another within the radius.

    A row needs no search if its projection on some line is far from all the others'.
    """
    rows, embedding = np.arange(len(space)), space.embedding
    if radius == 0 and isinstance(space.points, Strings) and space.metric.axioms.isolation:
        return rows[:0]
    if len(rows) < 2 or embedding is None or embedding.box is not None:
        return rows
    frame, values = Frame.of(space), space.metric.coordinates(space.points)
    length = space.kernel().to_base(radius) * SLACK * frame.outward / frame.scale + 1e-300
    largest = max(float(values.max()), -float(values.min()))
    if not largest < 1e290:
        return rows
    limit = length + (frame.noise + 1e-15 * values.shape[1] ** 2) * largest
    random = np.random.default_rng(0)
    while len(rows):
        direction = random.standard_normal(values.shape[1])
        direction /= np.linalg.norm(direction, _DUAL_NORMS[embedding.norm])
        projections = np.einsum("ij,j->i", values, direction)  # no farther apart than their rows
        close = np.diff(np.sort(projections)) <= limit
        touching = np.append(close, False) | np.append(False, close)
        if touching.mean() > 0.75:
            break
        kept = np.sort(np.argsort(projections)[touching]) if close.any() else rows[:0]
        rows, values = rows[kept], values[kept]
    return rows


def _radius_in_gap(space: Space, threads: int) -> float:
    """The middle of the last gap among the distances to near neighbors, or 0 if there is none."""
    rows = np.flatnonzero(first_copies(space.points) == np.arange(len(space)))
    if len(rows) < 2:
        return 0.0
    sites = space if len(rows) == len(space) else space.subset(rows)
    sample = sites.sample_rows(_SAMPLE)
    queries, k = sites.subset(sample), min(_NEIGHBORS + 1, len(rows))
    searcher = Searcher.build(sites, threads, queries=len(sample))
    return radius_among(space.metric, sample, *searcher.knn(queries, k=k))


def radius_among(metric: Metric, sample: Array, rows: Array, others: Array) -> float:
    """The same, from some sites and, in a row for each, their neighbors' distances and ids."""
    usable = (rows > 0) & (rows < math.inf)
    names = np.minimum(others, sample[:, None]) << 32 | np.maximum(others, sample[:, None])
    pairs = np.sort(rows[usable][np.unique(names[usable], return_index=True)[1]])
    if len(pairs) < 2:
        return 0.0
    below = np.arange(1, len(pairs) + 1)
    beyond = pairs[np.minimum(below + below // _STRAYS, len(pairs) - 1)]
    widths = np.log(beyond) - np.log(pairs)
    # Where pair counts grow as r^d, a stretch of log-width w above c pairs is empty with chance
    # exp(-c d w).
    surprise = below * widths / _SURPRISE
    wide = (beyond > _WIDTH * pairs) & (pairs < np.median(rows[:, -1]) / _WIDTH)
    radius, far = _last_gap(pairs, beyond, wide & (surprise * _dimension(rows) > 1))
    if (step := _least_step(metric)) < _RADII_TO_A_STEP * radius and far < _WIDTH * step:
        # It only parts the rows that share their categories, which also inflate the dimension.
        plain = (surprise > 1) & (_PLAIN_WIDTH * pairs < beyond) & (beyond < radius)
        return _last_gap(pairs, beyond, plain)[0]
    return radius


def _last_gap(pairs: Array, beyond: Array, begins_gap: Array) -> tuple[float, float]:
    """Its middle and its far side, or zeros."""
    if not len(gaps := np.flatnonzero(begins_gap)):
        return 0.0, 0.0
    last = gaps[beyond[gaps] > pairs[gaps[-1]]]
    side = pairs[last[0] : np.searchsorted(pairs, beyond[last[-1]]) + 1]
    place = int(np.diff(np.log(side)).argmax())
    return math.sqrt(side[place]) * math.sqrt(side[place + 1]), float(side[-1])


def _least_step(metric: Metric) -> float:
    """The distance that another category makes in a table, or a blank in place of a value."""
    features = metric.schema.features if isinstance(metric, Mixed) else ()
    squares = (each.penalty for each in features if each.role == "category" or each.blanks)
    return math.sqrt(min(squares, default=math.inf))


def _dimension(rows: Array) -> float:
    """A cautious dimension of ordinary neighbors: half of what their growth shows, at least 1."""
    near, far = rows[:, rows.shape[1] // 2], rows[:, -1]
    usable = (near > 0) & (far < math.inf)
    growth = np.median(np.log(far[usable]) - np.log(near[usable])) if usable.any() else math.inf
    return max(0.5 * math.log(2) / max(float(growth), 0.02), 1.0)
