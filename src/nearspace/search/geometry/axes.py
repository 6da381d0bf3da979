"""Which few coordinates to keep, judged from a sample."""

import math
import weakref
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearspace._jit import Array
from nearspace.search.geometry.cloud import MOST_AXES, Cloud
from nearspace.search.geometry.frame import Frame
from nearspace.search.labels import spaced
from nearspace.search.method import Workload
from nearspace.space import Space

FEW_COLUMNS = 4
FEW_SITES = 2048  # a trial would cost more than any choice can save
NANOSECONDS_PER_CODE = 0.0075
_NARROW = 32
_BRIEF_CODES = 5e10  # a scan of so many takes 0.4 s, as axes do for rows of MOST_AXES columns
_SURVEYS: weakref.WeakKeyDictionary[Workload, "Survey"] = weakref.WeakKeyDictionary()


def coordinate_count(space: Space) -> int:
    return int(space.metric.coordinates(space.points.take(np.arange(0))).shape[1])


def is_tight(space: Space) -> bool:
    """Whether the metric has coordinates that rule out nearly all that it would itself."""
    return space.embedding is not None and space.embedding.tight


def is_brief(work: Workload) -> bool:
    """Whether the sites or the queries are too few to repay a trial of methods, or axes."""
    columns = coordinate_count(work.space)
    codes = work.queries * work.sites * max(columns, MOST_AXES)
    return work.sites <= FEW_SITES or (columns > _NARROW // 2 and codes < _BRIEF_CODES)


def survey(work: Workload) -> "Survey":
    """Made once for a workload, however many methods the planner tries on it."""
    if work not in _SURVEYS:
        space, sites = work.space, min(work.sites, FEW_SITES) if is_brief(work) else work.sites
        frame, size = Frame.of(space), max(4 * coordinate_count(space), 1024, sites // 16)
        sample = space.points.take(spaced(len(space), min(size, 4096)))
        cloud = Cloud(frame.place(space, sample).values)
        _SURVEYS[work] = Survey(frame, cloud, sites, space.metric.cost(space.points))
    return _SURVEYS[work]


def borrow_survey(work: Workload, alike: Workload) -> None:
    """Let `work` use the axes of another sample of the same source, and find none of its own."""
    _SURVEYS[work] = replace(survey(alike), sites=work.sites)


def narrow_frame(work: Workload) -> Frame:
    """At most 32 coordinates, which carry as much of the distance as so few can."""
    few = coordinate_count(work.space) <= FEW_COLUMNS
    return Frame.of(work.space) if few else survey(work).narrow


@dataclass(frozen=True, eq=False)
class Survey:
    frame: Frame
    cloud: Cloud
    sites: int
    cost: float  # of one distance

    @property
    def may_project(self) -> bool:
        """Whether axes can be used, and there are enough sites to repay finding them."""
        enough = self.sites >= 8 * min(self.cloud.sample.shape[1], MOST_AXES) + 2048
        return enough and self.frame.p == 2 and self.frame.periods is None

    @cached_property
    def narrow(self) -> Frame:
        columns = self.cloud.sample.shape[1]
        if self.may_project:
            axes, left_out = self.cloud.principal
            needed = int(np.count_nonzero(left_out > 1e-4)) + 1
            spreads = np.sort(np.einsum("ij,ij->j", self.cloud.tamed, self.cloud.tamed))
            askew = 1 - left_out[0] > 1.8 * spreads[-1] / (spreads.sum() + 1e-30)
            if columns > _NARROW or needed < 0.75 * columns or askew:
                return self.frame.projecting(self.cloud.center, axes[:, : min(needed, _NARROW - 1)])
        if columns <= _NARROW:
            return self.frame
        spreads = np.abs(self.cloud.tamed).sum(axis=0)
        return self.frame.keeping(np.sort(np.argsort(-spreads, kind="stable")[:_NARROW]))

    @cached_property
    def wide(self) -> Frame:
        """The frame for a scan over codes, after which the survivors are measured."""
        per_coordinate, per_distance = NANOSECONDS_PER_CODE, 3.5 * self.cost
        columns = self.cloud.sample.shape[1]
        if not self.may_project or columns <= _NARROW // 2:
            return self.frame
        axes, widths = self.cloud.principal[0], self.cloud.widths
        survivors = self._survivors()
        # Where a few axes rule out nearly all, as in clusters, boxes spare most of the scan.
        scanned = min(self.sites, 32 * survivors[0] + 4096)
        costs = survivors * per_distance + (widths + 1) * scanned * per_coordinate
        width = int(widths[costs.argmin()])
        if costs.min() > columns * scanned * per_coordinate + 20 * per_distance:
            peaks = np.abs(self.cloud.tamed).max(axis=1) * math.sqrt(columns)
            spiky = peaks.sum() > 6 * np.linalg.norm(self.cloud.tamed, axis=1).sum()
            if not spiky or axes.shape[1] < columns:
                return self.frame
            width = columns - 1
        return self.rotated(width)

    def rotated(self, width: int) -> Frame:
        """The first principal axes, turned at random: one step for all needs an even variance."""
        rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width)))[0]
        return self.frame.projecting(
            self.cloud.center, self.cloud.principal[0][:, :width] @ rotation
        )

    def _survivors(self) -> Array:
        """For each width, about how many sites it cannot rule out when 10 neighbors are wanted."""
        rows = len(self.cloud.sample)
        rank = max(2, 10 * rows // self.sites)
        share = self.cloud.surviving(rank)
        fewer = max(rank / rows * self.sites / 10, 1.0)  # the true reach is shorter
        return np.asarray(
            self.sites * share / fewer ** (np.log(share + 1e-9) / math.log(rank / rows))
        )
