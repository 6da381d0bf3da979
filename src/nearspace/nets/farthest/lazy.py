"""Farthest-first for any distance: a point meets the newer picks only while it might be next."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, run_chunks
from nearspace._jit.vectors import at, minimum, store
from nearspace.metrics.base import DistanceKernel
from nearspace.nets.farthest.picks import NOTHING, Assignment, Picks
from nearspace.nets.greedy_tree import GreedyTree
from nearspace.nets.triangle import for_kernels, steps_per_millisecond
from nearspace.search.method import Workload
from nearspace.search.planner import best_method
from nearspace.search.scan import Scan
from nearspace.search.searcher import Searcher
from nearspace.space import Space

_SHARE, _FEWEST = 16, 64  # a round looks at this fraction of the waiting points, or this many
_ROUNDS_NANOSECONDS, _ROUNDS_FOR_EACH_POINT = 2e6, 100  # what the first picks' rounds would cost
_BATCH = 1024  # picks: against fewer, an index repays no search


class Bounds(NamedTuple):
    """Each point's nearest among the first `seen` picks: an upper bound on its distance to all."""

    distances: Array
    labels: Array
    seen: Array


class LazyTraversal:
    """Works in rounds. Each brings the highest bounds up to date, on all threads, and then picks
    among those that stayed above the round's threshold, since nothing else can be farthest.

    The radius falls too fast at first for rounds to pay, so with a cheap distance every point
    meets each of the first picks at once.

    Now and then, if the metric has a fast index, all points meet the newer picks through one.
    """

    def __init__(self, space: Space, picks: Picks, threads: int) -> None:
        self.space, self.picks, self.threads = space, picks, threads
        size = len(space)
        self.bounds = Bounds(np.full(size, math.inf), *np.zeros((2, size), np.int32))
        self.bounds.distances[picks.rows[: picks.given]] = NOTHING
        picks.state[0] = picks.given
        self.candidates, self.threshold = np.zeros(0, np.int64), math.inf
        self.met, self.indexable = 0, True  # every point has met this many picks
        self.eager = _eager_picks(space)

    def advance(self, stop: int) -> None:
        """Pick until there are `stop` picks, or no more are wanted."""
        picks = self.picks
        while picks.wanted(stop):
            if picks.size() == len(self.space):
                picks.propose(0, 0.0, 0)
            elif picks.size() < self.eager:
                pause = min(stop, self.eager)
                self.met = _pick_eagerly(self.space.kernel(), picks, self.bounds, self.met, pause)
                self.bounds.seen[:] = self.met
            elif self.indexable and self._batch_is_due():
                self._meet_batch()
            elif len(self.candidates):
                self._pick_candidates(stop)
            else:
                self._begin_round()

    def _pick_candidates(self, stop: int) -> None:
        pause = min(stop, self.picks.size() + _BATCH // 4)
        with for_kernels(self.space, self.space.kernel()) as kernel:
            left = _pick(kernel, self.picks, self.bounds, self.candidates, self.threshold, pause)
        self.candidates = self.candidates[:left]

    def _batch_is_due(self) -> bool:
        size, given = self.picks.size(), self.picks.given
        batch, to_come = max(_BATCH, self.met // 4), len(self.picks.rows) - size
        return size - self.met >= batch and (size == given or to_come > batch // 2)

    def _meet_batch(self) -> None:
        (distances, labels, seen), size = self.bounds, self.picks.size()
        newer = self.space.subset(self.picks.rows[self.met : size])
        kind = best_method(Workload(newer, self.threads))
        # A tree skips too few pairs to beat laziness, unless no point has met any pick.
        self.indexable = kind is not Scan and (kind is not GreedyTree or size == self.picks.given)
        if self.indexable:
            rows = np.flatnonzero(distances > 0)
            searcher = Searcher.build(newer, self.threads, kind.name)
            found = searcher.knn(self.space.subset(rows), k=1, radius=distances[rows])
            nearer = found.distances[:, 0] < distances[rows]
            distances[rows[nearer]] = found.distances[nearer, 0]
            labels[rows[nearer]] = self.met + found.indices[nearer, 0]
            seen[:] = self.met = size

    def _begin_round(self) -> None:
        distances, waiting = self.bounds.distances, len(self.space) - self.picks.size()
        sample = distances[:: max(waiting // (_SHARE * _FEWEST), 1)]  # any threshold is exact
        place = len(sample) - min(_FEWEST, waiting)
        self.threshold = max(float(np.partition(sample, place)[place]), 0.0)
        rows = np.flatnonzero(distances >= self.threshold)

        def work(start: int, stop: int) -> None:
            with for_kernels(self.space, self.space.kernel()) as kernel:
                _refresh_all(kernel, self.picks, self.bounds, rows[start:stop], self.threshold)

        brief = steps_per_millisecond(self.space, self.picks.size())
        run_chunks(work, len(rows), self.threads, smallest=max(brief, _FEWEST))
        self.candidates = rows[distances[rows] >= self.threshold]

    def cells(self) -> Assignment | None:
        """None unless every bound happens to be exact: a search finishes them faster."""
        distances, labels, seen = self.bounds
        if self.met < self.picks.size() and ((distances > 0) & (seen < self.picks.size())).any():
            return None
        return Assignment(labels, distances)


def _eager_picks(space: Space) -> int:
    if not (space.metric.axioms.symmetry and space.compiled):
        return 0
    rounds = _ROUNDS_NANOSECONDS / len(space) + _ROUNDS_FOR_EACH_POINT
    return int(rounds / space.metric.cost(space.points))


@inline
def _meet_all(kernel: DistanceKernel, picks: Picks, bounds: Bounds, pick: int) -> int:
    """Measure from one pick to every point, and return the farthest that is left."""
    (distances, labels, _), center = bounds, picks.rows[pick]
    prepared, farthest, radius = kernel.prepare(center), 0, NOTHING
    for row in range(len(distances)):
        held = at(distances, row)
        distance = picks.checked(kernel.distance(prepared, row, max(held, 0.0)), row, center)
        # Labels only rise. A choice between old and new would compile to a mispredicted branch.
        store(labels, row, np.int32(max(at(labels, row), pick * (distance < held))))
        held = minimum(distance, held)
        store(distances, row, held)
        if held > radius:
            farthest, radius = row, held
    return farthest


@kernel
def _pick_eagerly(kernel: DistanceKernel, picks: Picks, bounds: Bounds, met: int, stop: int) -> int:
    """Returns how many picks every point has met."""
    while picks.wanted(stop):
        farthest, met = _meet_all(kernel, picks, bounds, met), met + 1
        if met == picks.size() and picks.propose(
            farthest, bounds.distances[farthest], bounds.labels[farthest]
        ):
            bounds.distances[farthest] = NOTHING
    return met


@inline
def _refresh(
    kernel: DistanceKernel, picks: Picks, bounds: Bounds, row: int, threshold: float
) -> float:
    """The point's distance to the picks, or a bound on it that is below the threshold."""
    bound: float = bounds.distances[row]
    pick, prepared = bounds.seen[row], kernel.prepare(row)
    while pick < picks.size() and bound >= threshold and bound > 0:
        other = picks.rows[pick]
        distance = picks.checked(kernel.distance(prepared, other, bound), row, other)
        if distance < bound:
            bound, bounds.labels[row] = distance, pick
        pick += 1
    bounds.distances[row], bounds.seen[row] = bound, pick
    return bound


@kernel
def _refresh_all(
    kernel: DistanceKernel, picks: Picks, bounds: Bounds, rows: Array, threshold: float
) -> None:
    for row in rows:
        _refresh(kernel, picks, bounds, row, threshold)


@kernel
def _pick(
    kernel: DistanceKernel,
    picks: Picks,
    bounds: Bounds,
    candidates: Array,
    threshold: float,
    stop: int,
) -> int:
    """Pick among ascending rows. Returns how many are left at the threshold, now at the front."""
    size = len(candidates)
    while size and picks.wanted(stop):
        farthest, radius, kept = 0, NOTHING, 0
        for row in candidates[:size]:
            if bounds.distances[row] > radius:
                distance = _refresh(kernel, picks, bounds, row, max(radius, threshold))
                if distance > radius:
                    farthest, radius = row, distance
            candidates[kept] = row
            kept += int(bounds.distances[row] >= threshold)
        size = kept
        if size and picks.propose(farthest, radius, bounds.labels[farthest]):
            bounds.distances[farthest] = NOTHING
    return size
