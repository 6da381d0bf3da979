"""Which few coordinates to keep, judged from the principal axes of a sample."""

import math
import weakref
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearspace._jit import Array, map_slabs
from nearspace.search.geometry.frame import Frame, scale_of
from nearspace.search.ids import spaced
from nearspace.search.method import Workload
from nearspace.space import Space

MOST_AXES = 768


@dataclass(frozen=True, eq=False)
class Cloud:
    sample: Array

    @cached_property
    def center(self) -> Array:
        """The mean, but for outliers."""
        first = np.median(self.sample[:: len(self.sample) // 15 + 1], axis=0)
        squares = self._squares_about(first)
        usual = squares <= 100 * np.median(squares)
        return np.asarray(np.einsum("i,ij->j", usual / usual.sum(), self.sample))

    def _squares_about(self, center: Array) -> Array:
        def squares(slab: slice) -> Array:
            offsets = self.sample[slab] - center
            return np.asarray(np.einsum("ij,ij->i", offsets, offsets))

        return np.concatenate(map_slabs(squares, len(self.sample), 4 * len(center)))

    @cached_property
    def clipped(self) -> Array:
        """The centered sample with its outliers pulled in, so that they choose no axis.

        It only guides choices, so it is scaled to fit float32, whose products take half the time.
        """
        lengths = np.sqrt(self._squares_about(self.center)) + 1e-300
        usual = np.partition(lengths, rank := len(lengths) * 9 // 10)[rank]
        factors, rows = 1 / np.maximum(usual, lengths)[:, None], np.empty_like(self.sample, "f4")

        def clip(slab: slice) -> None:
            np.multiply(
                self.sample[slab] - self.center, factors[slab], rows[slab], casting="unsafe"
            )

        map_slabs(clip, len(rows), 4 * rows.shape[1])
        return rows

    @cached_property
    def principal(self) -> tuple[Array, Array]:
        """Principal axes as columns, and the share of variance that each prefix leaves out."""
        rows, basis = self.clipped, None
        if rows.shape[1] > 4 * MOST_AXES // 3:  # one step of power iteration finds their span
            span = rows.T @ (rows @ rows[spaced(len(rows), MOST_AXES)].T)
            basis = np.linalg.qr(span.astype(float))[0]
            rows = rows @ basis.astype(np.float32)
        variances, axes = np.linalg.eigh((rows.T @ rows).astype(float))
        total = np.einsum("ij,ij->i", self.clipped, self.clipped).sum(dtype=float) + 1e-300
        left_out = 1 - np.cumsum(variances[::-1]) / total
        return (axes if basis is None else basis @ axes)[:, ::-1], left_out

    @cached_property
    def has_tiny_clusters(self) -> bool:
        """Whether many pairs are nearer than the rounding of a projection could tell apart."""
        rows = self.sample[:: len(self.sample) // 256 + 1]
        gaps = np.abs(rows - np.random.default_rng(0).permutation(rows)).max(axis=1)
        return bool(np.mean((gaps > 0) & (gaps < 1e-6 * np.median(gaps))) > 0.1)

    @cached_property
    def widths(self) -> Array:
        """The numbers of principal axes that are worth trying for a scan over codes."""
        widths = np.unique(np.ceil(2 ** np.arange(0, 7, 0.25)).astype(int)) * 8 - 1
        most = min(self.sample.shape[1] / 2, self.principal[0].shape[1])  # or it saves too little
        return np.asarray(widths[widths < most])

    def surviving(self, axes: Array, widths: Array, rank: int) -> Array:
        """For each width, the share of rows that it cannot tell from the nearest `rank`."""
        rows = self.clipped @ axes[:, : widths[-1]].astype(np.float32)
        picks = spaced(len(rows), 48)
        squares = np.einsum("ij,ij->i", self.clipped, self.clipped)
        sums = squares[picks, None] + squares
        worst = np.partition(sums - 2 * self.clipped[picks] @ self.clipped.T, rank)[:, rank, None]
        survivors, left = [], squares.copy()
        for start, stop in zip([0, *widths], widths, strict=False):
            part = rows[:, start:stop]
            sums -= 2 * part[picks] @ part.T
            left -= np.einsum("ij,ij->i", part, part)
            lengths = np.sqrt(left.clip(0))
            survivors.append((sums - 2 * lengths[picks, None] * lengths <= worst).sum())
        return np.asarray(np.array(survivors) / len(picks) / len(rows))


FEW_COLUMNS = 4
FEW_SITES = 2048  # a trial would cost more than any choice can save
NANOSECONDS_PER_CODE = 0.0075
_NARROW = 32
_USUAL_K = 30  # too few axes cost far more at a larger k than too many do at a smaller one
_WORTH_PROJECTING = 0.6  # of the cost of all columns, which serve any k and are quicker to build
_BRIEF_CODES = 5e10  # a scan of so many takes 0.4 s, as axes do for rows of MOST_AXES columns
_CHOICES: weakref.WeakKeyDictionary[Workload, "FrameChoice"] = weakref.WeakKeyDictionary()


def coordinates(space: Space, points: Any) -> Array:
    """The metric's. The inner product has none that bound it, so it gives the rows themselves."""
    return points.floats if space.metric.signed else space.metric.coordinates(points)


def coordinate_count(space: Space) -> int:
    return int(coordinates(space, space.points.take(np.arange(0))).shape[1])


def is_tight(space: Space) -> bool:
    """Whether the metric has coordinates that rule out nearly all that it would itself."""
    return space.embedding is not None and space.embedding.tight


def is_brief(work: Workload) -> bool:
    """Whether the sites or the queries are too few to repay a trial of methods, or axes."""
    columns = coordinate_count(work.space)
    codes = work.queries * work.sites * max(columns, MOST_AXES)
    return work.sites <= FEW_SITES or (columns > _NARROW // 2 and codes < _BRIEF_CODES)


def frame_choice(work: Workload) -> "FrameChoice":
    """Made once for a workload, however many methods the planner tries on it."""
    if work not in _CHOICES:
        space, sites = work.space, min(work.sites, FEW_SITES) if is_brief(work) else work.sites
        frame, size = Frame.of(space), max(4 * coordinate_count(space), 1024, sites // 16)
        rows = spaced(len(space), min(size, 4096))
        cloud = Cloud(frame.place(space, space.points.take(rows)).values)
        _CHOICES[work] = FrameChoice(frame, cloud, space, (rows + 1) % len(space), sites)
    return _CHOICES[work]


def cloud_of(work: Workload) -> tuple[Cloud, float]:
    """A sample of the `coordinates`, and the factor that it was scaled by."""
    if work.space.embedding:
        return frame_choice(work).cloud, frame_choice(work).frame.scale
    sample = coordinates(work.space, work.space.sample(4096).points).astype(float)
    return Cloud(sample * (scale := scale_of(sample))), scale


def borrow_axes(work: Workload, alike: Workload) -> None:
    """Let `work` use the axes of another sample of the same source, and find none of its own."""
    _CHOICES[work] = replace(frame_choice(alike), sites=work.sites)


def narrow_frame(work: Workload) -> Frame:
    """At most 32 coordinates, which carry as much of the distance as so few can."""
    few = coordinate_count(work.space) <= FEW_COLUMNS
    return Frame.of(work.space) if few else frame_choice(work).narrow


@dataclass(frozen=True, eq=False)
class FrameChoice:
    frame: Frame
    cloud: Cloud
    space: Space
    held_out: Array  # rows of the space; axes fit the cloud far better than they fit these
    sites: int

    @property
    def may_project(self) -> bool:
        """Whether axes can be used, and there are enough sites to repay finding them."""
        enough = self.sites >= 8 * min(self.cloud.sample.shape[1], MOST_AXES) + 2048
        euclidean = self.frame.p == 2 and self.frame.periods is None
        return enough and euclidean and not self.cloud.has_tiny_clusters

    @property
    def is_diffuse(self) -> bool:
        """Whether eight axes, which is as many as a tree copes with, miss much of the variance."""
        return self.may_project and bool(self.cloud.principal[1][7] > 0.15)

    @cached_property
    def narrow(self) -> Frame:
        columns = self.cloud.sample.shape[1]
        if self.may_project:
            axes, left_out = self.cloud.principal
            needed = int(np.count_nonzero(left_out > 1e-4)) + 1
            spreads = np.sort(np.einsum("ij,ij->j", self.cloud.clipped, self.cloud.clipped))
            askew = 1 - left_out[0] > 1.8 * spreads[-1] / (spreads.sum() + 1e-30)
            if columns > _NARROW or needed < 0.75 * columns or askew:
                return self.frame.projecting(self.cloud.center, axes[:, : min(needed, _NARROW - 1)])
        if columns <= _NARROW:
            return self.frame
        spreads = np.abs(self.cloud.clipped).sum(axis=0)
        return self.frame.keeping(np.sort(np.argsort(-spreads, kind="stable")[:_NARROW]))

    @cached_property
    def wide(self) -> Frame:
        """The frame for a scan over codes, after which the survivors are measured."""
        per_coordinate, per_distance = (
            NANOSECONDS_PER_CODE,
            3.5 * self.space.metric.cost(self.space.points),
        )
        columns = self.cloud.sample.shape[1]
        if not self.may_project or columns <= _NARROW // 2:
            return self.frame
        axes, widths = self.cloud.principal[0], self.cloud.widths
        survivors = self._survivors()
        # Where a few axes rule out nearly all, as in clusters, boxes spare most of the scan.
        scanned = min(self.sites, 32 * survivors[0] + 4096)
        costs = survivors * per_distance + (widths + 1) * scanned * per_coordinate
        width = int(widths[costs.argmin()])
        whole = _WORTH_PROJECTING * columns * scanned * per_coordinate
        if costs.min() > whole + 2 * _USUAL_K * per_distance:
            peaks = np.abs(self.cloud.clipped).max(axis=1) * math.sqrt(columns)
            spiky = peaks.sum() > 6 * np.linalg.norm(self.cloud.clipped, axis=1).sum()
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
        """For each width, about how many sites it cannot rule out for `_USUAL_K` neighbors."""
        rows = len(self.held_out)
        rank = max(2, _USUAL_K * rows // self.sites)
        others = Cloud(self.frame.place(self.space, self.space.points.take(self.held_out)).values)
        share = others.surviving(self.cloud.principal[0], self.cloud.widths, rank)
        fewer = max(rank / rows * self.sites / _USUAL_K, 1.0)  # the true radius is shorter
        return np.asarray(
            self.sites * share / fewer ** (np.log(share + 1e-9) / math.log(rank / rows))
        )
