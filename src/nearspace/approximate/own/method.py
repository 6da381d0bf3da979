"""Plan the join from a sample whose true neighbors are known, run it, and measure its recall."""

import bisect
from dataclasses import replace

import numpy as np

from nearspace._jit import Array
from nearspace.approximate.entries import LANES
from nearspace.approximate.own.cells import Cells
from nearspace.approximate.own.codes import encode
from nearspace.approximate.own.measuring import Sieve
from nearspace.approximate.own.search import Effort, blurred_rows, search
from nearspace.approximate.own.task import Task
from nearspace.approximate.recall import Recall
from nearspace.search.filter import FilterScan
from nearspace.search.geometry.axes import NANOSECONDS_PER_CODE, coordinate_count
from nearspace.search.kdtree import KDTree
from nearspace.search.labels import Labels
from nearspace.search.method import Workload
from nearspace.search.results import Neighbors
from nearspace.space import Space

FEWEST_SITES = 4096
_FEWEST_COLUMNS, _LARGEST_K = 9, 128
_SAMPLE = 600  # can show any recall to within 0.01
_GLANCE = 16
_WORTH_A_FORECAST = 200_000  # sites; for fewer it takes longer than it could save
_GRAPH_NANOSECONDS = 40_000  # to link a site
_MOST_BLURRED = 0.35  # of the sites: past this, their repair costs as much as exact search
_MOST_BLURRED_PAIRS = 1000  # for an average site: each of them ties, and so is filed
# The share of the allowed misses that the cells may cause, and the length of the shortlists.
_ATTEMPTS = (0.92, 1), (0.5, 2)


def suits(space: Space) -> bool:
    """Whether the metric and the form of the points allow a join, and it may beat a tree."""
    embedding = space.embedding
    if not (embedding and embedding.norm <= 2 and embedding.tight) or FilterScan.objection(space):
        return False
    return coordinate_count(space) >= _FEWEST_COLUMNS


def neighbors(
    space: Space, labels: Labels, k: int, recall: float, threads: int
) -> Neighbors | None:
    """By a join, or exactly where that is as fast. None where a graph would repay its build.

    The ids must count from 0 with no gap, and be more than k.
    """
    task = Task(space, labels, k, threads)
    if k > _LARGEST_K or len(space) < max(FEWEST_SITES, 64 * k) or _index_is_as_fast(task):
        return task.exactly()
    if found := _joined(task, recall):
        return found
    index = task.exact_index()
    return task.exactly(index) if index.segments[0].method.trial(k) < _GRAPH_NANOSECONDS else None


def _width(task: Task) -> int:
    """Of a shortlist: the site itself, its neighbors, and some for the codes' errors."""
    fine = task.space.embedding and task.space.embedding.norm == 2  # a step for each point
    spare = max(3, task.k // 8) if fine else max(12, task.k // 2)
    return -(-(task.k + 1 + spare) // LANES) * LANES


def _cell_count(task: Task) -> int:
    """Finding a site's cells then costs about as much as visiting them."""
    return min(int(2.5 * len(task.space) ** 0.5), len(task.space) // (2 * _width(task)))


def _index_is_as_fast(task: Task) -> bool:
    space, columns = task.space, coordinate_count(task.space)
    if len(space) < max(_WORTH_A_FORECAST, 1000 * columns):
        return False
    least = 3 * _cell_count(task) * (0.3 + NANOSECONDS_PER_CODE * columns)
    work = Workload(space, task.threads)
    return any(kind.forecast(work, least) < least for kind in (FilterScan, KDTree))


def _joined(task: Task, recall: float) -> Neighbors | None:
    """None if the codes are too coarse for these sites."""
    coded = encode(task.space, task.threads)
    if not np.isfinite(coded.terms).all():
        return None
    sieve = Sieve(task.space, coded, task.site_by_id)
    sample = np.random.default_rng(0).choice(task.ids, max(_cell_count(task) // 3, _SAMPLE), False)
    if blurred_rows(sieve, task.ask(sieve, sample[:_GLANCE])).mean() > 2 * _MOST_BLURRED:
        return None
    truth = task.ask(sieve, sample)
    blurred = blurred_rows(sieve, truth)
    if blurred.mean() > _MOST_BLURRED:
        return None
    cells = Cells.of(coded, _cell_count(task), task.threads)
    detours, needs = cells.detours(task.site_by_id[sample], task.site_by_id[truth.indices])
    needs[blurred] = 0
    for share, lengthening in _ATTEMPTS:
        detour = _least_detour(needs, 1 - share * (1 - recall))
        met = detours <= detour
        pairs = met @ cells.sizes
        if np.mean(pairs * blurred) > _MOST_BLURRED_PAIRS:
            return None
        if pairs.mean() > 0.8 * len(task.space):
            return task.exactly()
        width = lengthening * _width(task)
        effort = Effort(detour, met.sum(axis=1).mean(), width, 0.05 * (1 - recall))
        found = search(task, sieve, cells, effort)
        measured = Recall.of(found.distances[sample], truth.distances)
        if measured.meets(recall):
            return replace(found, recall=measured)
    return None


def _least_detour(needs: Array, target: float) -> float:
    """`needs` has, for each true neighbor of the sample, the detour that would find it."""

    def enough(detour: float) -> bool:
        return Recall.of(needs, np.full_like(needs, detour)).meets(target)

    steps = np.unique(needs)
    return float(steps[bisect.bisect_left(steps, True, hi=len(steps) - 1, key=enough)])
