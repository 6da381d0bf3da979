"""From sites to blocks of byte codes, laid out as this processor's tiles read them."""

import math
from typing import Any

import numpy as np

from nearspace._jit import Array, aligned, host, kernel, run_chunks
from nearspace._jit.vectors import tile_zeros
from nearspace.search.filter.coders import (
    SECTION,
    Codes,
    Gaps,
    Products,
    SummedGaps,
    new_codes,
)
from nearspace.search.filter.origins import GAUGED, Origins
from nearspace.search.filter.tile import Blocks
from nearspace.search.geometry.frame import Frame
from nearspace.space import Space

LANES = 8  # coders take this many coordinates at a time


def width_of(frame: Frame, space: Space) -> int:
    return int(frame.place(space, space.points.part(0, 1), LANES).values.shape[1])


def code_form(frame: Frame) -> str:
    """Differs wherever the same sites would get other codes."""
    return host.instructions() if frame.p == 2 else f"{host.instructions()}, clamped"


def encode_blocks(frame: Frame, space: Space, size: int, threads: int) -> Blocks:
    count, width, stripe = -(-len(space) // size), width_of(frame, space), len(tile_zeros())
    coder = blank_coder(frame, count, size, width)
    words = aligned((count * size // stripe + 1, width // 4, stripe), np.int32)
    words[-1].view(np.uint8).fill(host.largest_code())
    by_site = words[:-1].reshape(count, -1, width // 4, stripe).swapaxes(2, 3)

    def work(start: int, stop: int) -> None:
        sites = space.points.part(start * size, min(stop * size, len(space)))
        points = frame.place(space, sites, LANES).values
        if missing := -len(points) % size:
            points = np.concatenate([points, points[-1:].repeat(missing, axis=0)])
        codes = new_codes(len(points), width)
        _encode(coder, points, start, size, codes, np.empty(GAUGED))
        kept = coder.keep(codes, slice(start, stop), slice(start * size, stop * size))
        by_site[start:stop] = kept.reshape(-1, *by_site.shape[1:])

    slab = int(20_000 / (size * space.metric.cost(space.points))) + 1  # stays in cache
    run_chunks(work, count, threads, smallest=slab, largest=slab, label="Indexing")
    coder.sites[:, len(space) :] = math.nan  # places that hold no site never pass
    return Blocks(coder, words, size)


def blank_coder(frame: Frame, blocks: int, size: int, width: int) -> Any:
    origins = Origins(np.empty((blocks, width)), np.empty(blocks))
    terms = aligned((1 + (frame.p <= 2), blocks * size), np.float32)
    if frame.p != 2:
        return (SummedGaps if frame.p == 1 else Gaps)(origins, terms, frame.norm)
    longest = math.sqrt(host.largest_tally()) - 0.5 * math.sqrt(min(width, SECTION) / 2)
    return Products(origins, terms, np.empty(blocks), host.largest_code(), longest)


@kernel
def _encode(coder: Any, points: Array, start: int, size: int, codes: Codes, spare: Array) -> None:
    for first in range(0, len(points), size):
        block = start + first // size
        sites = points[first : first + size]
        coder.origins.settle(sites, block, coder.top(), coder.strays(), spare)
        for site in range(first, first + size):
            coder.size_up(points, site, block, codes, site)
        for site in range(first, first + size):
            coder.encode(points, site, block, codes, site)
