"""Farthest-first for any distance: a point meets the newer picks only while it might be next."""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, inline, kernel, run_chunks
from nearspace.metrics.base import Ruler
from nearspace.metrics.faults import naming
from nearspace.nets.farthest.picks import NOTHING, Cells, Picks, require_sound
from nearspace.nets.indexes.greedy_tree import GreedyTree
from nearspace.nets.lookup import Lookup, best_method
from nearspace.nets.triangle import for_kernels
from nearspace.search.scan import Scan
from nearspace.space import Space

_SHARE, _FEWEST = 16, 64  # a round looks at this fraction of the waiting points, or this many
_BATCH = 1024  # picks: against fewer, an index repays no search


class Bounds(NamedTuple):
    """Each point's nearest among the first `seen` picks: an upper bound on its distance to all."""

    distances: Array
    labels: Array
    seen: Array


class LazyTraversal:
    """Works in rounds. Each brings the highest bounds up to date, on all threads, and then picks
    among those that stayed above the round's threshold, since nothing else can be farthest.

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

    def advance(self, stop: int) -> None:
        """Pick until there are `stop` picks, or no more are wanted."""
        picks, ruler = self.picks, self.space.ruler()
        while picks.wanted(stop):
            if picks.size() == len(self.space):
                picks.propose(0, 0.0, 0)
            elif self.indexable and self._batch_is_due():
                self._meet_batch()
            elif len(self.candidates):
                pause = min(stop, picks.size() + _BATCH // 4)
                with for_kernels(self.space, ruler) as usable:
                    left = _pick(usable, picks, self.bounds, self.candidates, self.threshold, pause)
                self.candidates = self.candidates[:left]
            else:
                self._begin_round()
        require_sound(picks, self.space)

    def _batch_is_due(self) -> bool:
        size, given = self.picks.size(), self.picks.given
        batch, to_come = max(_BATCH, self.met // 4), len(self.picks.rows) - size
        return size - self.met >= batch and (size == given or to_come > batch // 2)

    def _meet_batch(self) -> None:
        (distances, labels, seen), size = self.bounds, self.picks.size()
        newer = self.picks.rows[self.met : size]
        with naming(newer, newer):
            kind = best_method(self.space.take(newer), self.threads)
        # A tree skips too few pairs to beat laziness, unless no point has met any pick.
        self.indexable = kind is not Scan and (kind is not GreedyTree or size == self.picks.given)
        if self.indexable:
            rows = np.flatnonzero(distances > 0)
            lookup = Lookup.of(self.space, self.threads, newer, kind)
            with naming(rows, None):
                found = lookup.nearest(self.space.points.take(rows), 1, distances[rows])
            nearer = found.distances[:, 0] < distances[rows]
            distances[rows[nearer]] = found.distances[nearer, 0]
            labels[rows[nearer]] = self.met + found.indices[nearer, 0]
            seen[:] = self.met = size

    def _begin_round(self) -> None:
        distances, waiting = self.bounds.distances, len(self.space) - self.picks.size()
        place = len(distances) - min(max(waiting // _SHARE, _FEWEST), waiting)
        self.threshold = float(np.partition(distances, place)[place])
        rows = np.flatnonzero(distances >= self.threshold)

        def work(start: int, stop: int) -> None:
            with for_kernels(self.space, self.space.ruler()) as ruler:
                _refresh_all(ruler, self.picks, self.bounds, rows[start:stop], self.threshold)

        run_chunks(work, len(rows), self.threads, smallest=_FEWEST)
        self.candidates = rows[distances[rows] >= self.threshold]

    def cells(self) -> Cells | None:
        """None unless every bound happens to be exact: a search finishes them faster."""
        distances, labels, seen = self.bounds
        if ((distances > 0) & (seen < self.picks.size())).any():
            return None
        return Cells(labels, distances)


@inline
def _refresh(ruler: Ruler, picks: Picks, bounds: Bounds, row: int, threshold: float) -> float:
    """The point's distance to the picks, or a bound on it that is below the threshold."""
    bound: float = bounds.distances[row]
    pick, probe = bounds.seen[row], ruler.focus(row)
    while pick < picks.size() and bound >= threshold and bound > 0:
        other = picks.rows[pick]
        distance = picks.checked(ruler.distance(probe, other, bound), row, other)
        if distance < bound:
            bound, bounds.labels[row] = distance, pick
        pick += 1
    bounds.distances[row], bounds.seen[row] = bound, pick
    return bound


@kernel
def _refresh_all(ruler: Ruler, picks: Picks, bounds: Bounds, rows: Array, threshold: float) -> None:
    for row in rows:
        _refresh(ruler, picks, bounds, row, threshold)


@kernel
def _pick(
    ruler: Ruler, picks: Picks, bounds: Bounds, candidates: Array, threshold: float, stop: int
) -> int:
    """Pick among ascending rows. Returns how many are left at the threshold, now at the front."""
    size = len(candidates)
    while size and picks.wanted(stop):
        farthest, radius, kept = 0, NOTHING, 0
        for row in candidates[:size]:
            if bounds.distances[row] > radius:
                distance = _refresh(ruler, picks, bounds, row, max(radius, threshold))
                if distance > radius:
                    farthest, radius = row, distance
            candidates[kept] = row
            kept += int(bounds.distances[row] >= threshold)
        size = kept
        if size and picks.propose(farthest, radius, bounds.labels[farthest]):
            bounds.distances[farthest] = NOTHING
    return size
