"""Blocks of nearby sites, each with a box that may rule it out and byte codes for when it cannot."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from nearspace._jit import Array, host, kernel, run_chunks
from nearspace.points import Points
from nearspace.search.filter.coders import Codes, Gaps, Origins, Products, new_codes
from nearspace.search.filter.sweep import STRIPE, TURNS, Blocks, Scratch, schedule, sweep
from nearspace.search.geometry.axes import coordinate_count, survey
from nearspace.search.geometry.boxes import FAN
from nearspace.search.geometry.frame import Frame, Placed
from nearspace.search.geometry.method import VectorMethod, arrange
from nearspace.search.geometry.partition import cells_of
from nearspace.search.seeker import Seeker
from nearspace.space import Space

_MOST_COLUMNS = 60_000  # sums of byte products must fit 32 bits
_NANOSECONDS_PER_CODE = 0.007


@dataclass(frozen=True, eq=False)
class FilterScan(VectorMethod):
    frame: Frame
    blocks: Blocks

    name: ClassVar[str] = "filter"
    batch: ClassVar[tuple[int, int]] = (64, 1024)

    @classmethod
    def objection(cls, space: Space) -> str | None:
        if not space.embedding:
            return super().objection(space)
        if space.embedding.box:
            return "the space is periodic"
        too_wide = coordinate_count(space) > _MOST_COLUMNS
        return f"it has over {_MOST_COLUMNS:,} columns" if too_wide else None

    @classmethod
    def build_like(cls, space: Space, whole: Space, threads: int) -> tuple[Self, Array]:
        frame = survey(whole).wide(_NANOSECONDS_PER_CODE, 3 * whole.metric.cost(whole.points))
        width = _padded(frame.place(space, space.points.take(np.arange(1)))).values.shape[1]
        size = min(256 if width <= 32 else 1024, -(-len(space) // STRIPE) * STRIPE)
        cells, order = arrange(space, whole, size, threads)[:2]
        method = cls(space.take(order), cells, frame, _blank(frame, len(space), size, width))
        run_chunks(method._encode, -(-len(space) // size), threads, label="Indexing")
        return method, order

    def _encode(self, start: int, stop: int) -> None:
        coder, words, size = self.blocks
        for block in range(start, stop):
            sites = np.arange(block * size, min((block + 1) * size, len(self.space)))
            points = _padded(self.frame.place(self.space, self.space.points.take(sites))).values
            coder.origins.centers[block], coder.origins.units[block] = coder.origin_of(points)
            codes = new_codes(*points.shape)
            _encode_sites(coder, points, block, codes)
            stripes = np.zeros((size, words.shape[1]), np.int32)
            stripes[: len(sites)] = coder.keep(codes, block, block * size)
            first = block * size // STRIPE
            words[first : first + size // STRIPE] = stripes.reshape(
                -1, STRIPE, words.shape[1]
            ).swapaxes(1, 2)

    @cached_property
    def _nanoseconds_per_meeting(self) -> float:
        width = 4 * self.blocks.words.shape[1]
        return 40 + 0.3 * width + self.blocks.size * (0.1 + width * _NANOSECONDS_PER_CODE)

    def search(self, seeker: Seeker, queries: Points) -> None:
        cells, narrow = self.cells, self.place(queries)
        wide = _padded(self.frame.place(self.space, queries))
        shape = -(-len(self.space) // (cells.size * FAN)), len(queries), FAN
        bounds, turns = np.empty(shape, np.float32), np.full(shape, TURNS - 1, np.int8)
        schedule(cells.boxes, narrow.values, cells_of(cells.cuts, narrow.values), bounds, turns)
        scratch = Scratch(
            new_codes(4, wide.values.shape[1]),
            np.empty((4, cells.size), np.float32),
            np.empty((4, STRIPE), np.float32),
            np.empty(len(queries), np.int64),
            np.empty(cells.size, np.int64),
        )
        meetings = sweep(self.blocks, cells.boxes, narrow, wide, bounds, turns, seeker, scratch)
        boxing = bounds.size * (2 + 0.15 * narrow.values.shape[1])
        seeker.tally.work[0] += meetings * self._nanoseconds_per_meeting + boxing


def _padded(placed: Placed) -> Placed:
    count, width = placed.values.shape
    if width % 8 == 0:
        return placed
    values = np.zeros((count, width + -width % 8))
    values[:, :width] = placed.values
    return placed._replace(values=values)


def _blank(frame: Frame, sites: int, size: int, width: int) -> Blocks:
    """Places that hold no site keep NaN terms, and so never pass."""
    count = -(-sites // size)
    origins = Origins(np.empty((count, width)), np.empty(count))
    terms = np.full((1 + (frame.p == 2), count * size), math.nan, np.float32)
    coder: Any = Gaps(origins, terms, frame.norm)
    if frame.p == 2:
        coder = Products(origins, terms, np.empty(count), host.largest_code())
    return Blocks(coder, np.empty((count * size // STRIPE, width // 4, STRIPE), np.int32), size)


@kernel
def _encode_sites(coder: Any, points: Array, block: int, codes: Codes) -> None:
    for site in range(len(points)):
        coder.encode(points, site, block, codes, site)
