"""Which few coordinates to keep, judged from a sample."""

import math
import weakref
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearspace._jit import Array
from nearspace.search.geometry.frame import Frame, spaced
from nearspace.space import Space

FEW_COLUMNS = 4
FEW_SITES = 2048  # a trial would cost more than any choice can save
NANOSECONDS_PER_CODE = 0.0075
_NARROW = 32
_MOST_AXES = 768
_SURVEYS: weakref.WeakKeyDictionary[Space, "Survey"] = weakref.WeakKeyDictionary()


def coordinate_count(space: Space) -> int:
    return int(space.metric.coordinates(space.points.take(np.arange(0))).shape[1])


def survey(space: Space) -> "Survey":
    """Made once for a space, however many methods the planner tries on it."""
    if space not in _SURVEYS:
        frame = Frame.of(space)
        size = min(max(4 * coordinate_count(space), 1024, space.population // 16), 4096)
        sample = frame.place(space, space.points.take(spaced(len(space), size))).values
        _SURVEYS[space] = Survey(frame, sample, space.population, space.metric.cost(space.points))
    return _SURVEYS[space]


def narrow_frame(space: Space) -> Frame:
    """At most 32 coordinates, which carry as much of the distance as so few can."""
    return Frame.of(space) if coordinate_count(space) <= FEW_COLUMNS else survey(space).narrow


@dataclass(frozen=True, eq=False)
class Survey:
    frame: Frame
    sample: Array
    sites: int
    cost: float  # of one distance

    @cached_property
    def center(self) -> Array:
        """The mean, but for outliers."""
        first = self.sample[:: len(self.sample) // 15 + 1]
        offsets = self.sample - np.median(first, axis=0)
        squares = np.einsum("ij,ij->i", offsets, offsets)
        center: Array = self.sample[squares <= 100 * np.median(squares)].mean(axis=0)
        return center

    @cached_property
    def tamed(self) -> Array:
        """The centered sample with its outliers pulled in, so that they choose no axis."""
        offsets = self.sample - self.center
        lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) + 1e-300
        offsets *= np.minimum(np.quantile(lengths, 0.9), lengths)[:, None] / lengths[:, None]
        return offsets

    @property
    def may_project(self) -> bool:
        """Whether axes can be used, and there are enough sites to repay finding them."""
        enough = self.sites >= 8 * min(self.sample.shape[1], _MOST_AXES) + 2048
        return enough and self.frame.p == 2 and self.frame.periods is None

    @cached_property
    def principal(self) -> tuple[Array, Array]:
        """Principal axes as columns, and the share of variance that each prefix leaves out."""
        rows, basis = self.tamed, None
        if rows.shape[1] > 4 * _MOST_AXES // 3:  # one step of power iteration finds their span
            basis = np.linalg.qr(rows.T @ (rows @ rows[spaced(len(rows), _MOST_AXES)].T))[0]
            rows = rows @ basis
        variances, axes = np.linalg.eigh(rows.T @ rows)
        total = np.einsum("ij,ij->", self.tamed, self.tamed) + 1e-300
        left_out = 1 - np.cumsum(variances[::-1]) / total
        return (axes if basis is None else basis @ axes)[:, ::-1], left_out

    @cached_property
    def narrow(self) -> Frame:
        columns = self.sample.shape[1]
        if self.may_project:
            axes, left_out = self.principal
            needed = int(np.count_nonzero(left_out > 1e-4)) + 1
            spreads = np.sort(np.einsum("ij,ij->j", self.tamed, self.tamed))
            askew = 1 - left_out[0] > 1.8 * spreads[-1] / (spreads.sum() + 1e-300)
            if columns > _NARROW or needed < 0.75 * columns or askew:
                return self.frame.projecting(self.center, axes[:, : min(needed, _NARROW - 1)])
        if columns <= _NARROW:
            return self.frame
        spreads = np.abs(self.tamed).sum(axis=0)
        return self.frame.keeping(np.sort(np.argsort(-spreads, kind="stable")[:_NARROW]))

    @cached_property
    def wide(self) -> Frame:
        """The frame for a scan over codes, after which the survivors are measured."""
        per_coordinate, per_distance = NANOSECONDS_PER_CODE, 3.5 * self.cost
        columns = self.sample.shape[1]
        if not self.may_project or columns <= _NARROW // 2:
            return self.frame
        axes = self.principal[0]
        widths = np.unique(np.ceil(2 ** np.arange(0, 7, 0.25)).astype(int)) * 8 - 1
        widths = widths[widths < min(0.85 * columns, axes.shape[1])]
        costs = self._survivors(widths) * per_distance + (widths + 1) * self.sites * per_coordinate
        width = int(widths[costs.argmin()])
        if costs.min() > columns * self.sites * per_coordinate + 20 * per_distance:
            peaks = np.abs(self.tamed).max(axis=1) * math.sqrt(columns)
            spiky = peaks.sum() > 6 * np.linalg.norm(self.tamed, axis=1).sum()
            if not spiky or axes.shape[1] < columns:
                return self.frame
            width = columns - 1
        return self.rotated(width)

    def rotated(self, width: int) -> Frame:
        """The first principal axes, turned at random: one step for all needs an even variance."""
        rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width)))[0]
        return self.frame.projecting(self.center, self.principal[0][:, :width] @ rotation)

    def _survivors(self, widths: Array) -> Array:
        """For each prefix, about how many sites it cannot rule out when 10 neighbors are wanted."""
        rows = self.tamed @ self.principal[0][:, : widths[-1]]
        picks = spaced(len(rows), 48)
        squares = np.einsum("ij,ij->i", self.tamed, self.tamed)
        sums = squares[picks, None] + squares
        rank = max(2, 10 * len(rows) // self.sites)
        reach = np.partition(sums - 2 * self.tamed[picks] @ self.tamed.T, rank)[:, rank, None]
        survivors, left = [], squares.copy()
        for start, stop in zip([0, *widths], widths, strict=False):
            part = rows[:, start:stop]
            sums -= 2 * part[picks] @ part.T
            left -= np.einsum("ij,ij->i", part, part)
            lengths = np.sqrt(left.clip(0))
            survivors.append((sums - 2 * lengths[picks, None] * lengths <= reach).sum())
        share = np.array(survivors) / len(picks) / len(rows)
        fewer = max(rank / len(rows) * self.sites / 10, 1.0)  # the true reach is shorter
        return self.sites * share / fewer ** (np.log(share + 1e-9) / math.log(rank / len(rows)))
