"""Search for the nearest site of another tree."""

from typing import Any, Self

import numpy as np

from nearspace._jit import Array, run_chunks
from nearspace.nets.spanning.forest import Exits, Forest, Strangers, new_exits
from nearspace.nets.spanning.hiding import hiding_own_tree
from nearspace.search.filter import FilterScan
from nearspace.search.geometry import VectorMethod
from nearspace.search.geometry.axes import coordinate_count, narrow_frame
from nearspace.search.geometry.frame import Frame
from nearspace.search.method import Workload
from nearspace.search.seeker import NOBODY, IdFilter, Seeker, new_tally
from nearspace.search.segment import Segment, build_segment
from nearspace.space import Space

_WIDE = 32  # columns, of which boxes keep only some
_FILTER_GAIN = 16  # it rules out this many sites in the time of one distance


class _WholeFilter(FilterScan):
    """A filter that drops no coordinate."""

    @classmethod
    def build_for(cls, space: Space, work: Workload, **options: Any) -> tuple[Self, Array]:
        return cls._in_frames(space, narrow_frame(work), Frame.of(space), work.threads)


class StrangerFinder:
    """The few coordinates that find the neighbors within wide clusters may not tell which cluster
    is next. A filter on all of them then takes over, although it measures the asker's own tree.
    """

    def __init__(self, segment: Segment, forest: Forest, threads: int) -> None:
        self.space, self.segment = segment.method.space, segment
        self.forest, self.threads = forest, threads

    def begin_round(self) -> None:
        self._search = hiding_own_tree(self.segment.method, self.forest.trees)

    def nearest(self, askers: Array, reaches: Array) -> Exits:
        """For each of these sites, the shortest edge out of its tree that is within its reach."""
        found, spent = new_exits(reaches), [0]

        def work(start: int, stop: int) -> None:
            exits = Exits(*(part[start:stop] for part in found))
            spent.append(self._fill(askers[start:stop], exits))

        fewest, most = self.segment.method.batch
        run_chunks(work, len(askers), self.threads, smallest=fewest, largest=most, label="Linking")
        if self._filter_beats(askers, sum(spent)):
            whole = Workload(self.space, self.threads)
            self.segment = build_segment(_WholeFilter, whole, self.segment.id_map)
            self.begin_round()
        return found

    def _fill(self, askers: Array, exits: Exits) -> int:
        """Returns the number of distances that it took."""
        forest, points = self.forest, self.space.points.take(askers)
        own, tally, labels = forest.ids[askers], new_tally(len(askers)), self.segment.id_map
        strangers = Strangers(forest, exits, askers, forest.trees[askers])
        ruler = self.segment.method.space.ruler(points)
        self._search(Seeker(ruler, labels, strangers, IdFilter(own), tally), points)
        if tally.fault[0] != NOBODY:
            raise self.space.fault(own[tally.fault[0]], labels.ids[tally.fault[1]])
        return int(tally.evaluations.sum())

    def _filter_beats(self, askers: Array, distances: int) -> bool:
        method = self.segment.method
        reduced = isinstance(method, VectorMethod) and not isinstance(method, _WholeFilter)
        if not reduced or coordinate_count(self.space) <= _WIDE:
            return False
        own = self.forest.sizes[self.forest.trees[askers]].sum(dtype=np.int64)
        slower = distances > own + len(askers) * len(self.space) // _FILTER_GAIN
        return bool(slower) and not FilterScan.objection(self.space)
