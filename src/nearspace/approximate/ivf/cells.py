"""The sites' codes in cells of like direction, each sorted by length.

A cell is thus a cone from the center of the data, and a stripe of it is a shell of that cone.
Directions are found by spherical k-means. Cells by position would put the short vectors, which are
near to most queries in many columns, into a few huge cells.
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, kernel, run_chunks
from nearspace._jit.vectors import convert, load, reinterpret, store
from nearspace.approximate.ivf.codes import (
    LANES,
    Codes,
    Stripes,
    multiply,
    new_tallies,
    padded,
    striped,
    stripes_of,
)
from nearspace.points.ragged import offsets_of
from nearspace.stored import stored

_SITES_A_CELL = 16, 16, 32, 32, 64, 64, 128  # that each round of k-means looks at
_PIECE = 1 << 18  # numbers that stay in cache


@stored("approximate.ivf.Cells")
class Cells(NamedTuple):
    """A slot is a lane of a stripe. Those that fill up a cell's last stripe hold no site."""

    directions: Stripes  # a unit vector for each cell
    radii: Array  # the typical angle between that and the cell's sites
    starts: Array  # the first stripe of each cell
    cell_lengths: Array  # a row of the least, and one of the greatest; NaN for an empty cell
    stripes: Stripes
    stripe_lengths: Array  # the least and the greatest of each
    sizes: Array  # by slot; NaN where there is no site
    sites: Array  # by slot


def cell_count(sites: int) -> int:
    """Finding a query's cells then costs a fraction of scanning them."""
    return padded(min(int(2 * math.sqrt(sites)), sites // 64) + 1)


def cells_of(codes: Codes, squares: Array, sizes: Array, training: Array, threads: int) -> Cells:
    """`squares` are the sites' squared lengths, and `training` the sites that choose directions."""
    count = cell_count(len(sizes))
    directions = _k_means(codes, training, count, threads)
    homes, products = _nearest(directions, codes, np.arange(len(sizes)), threads)
    members = np.bincount(homes, minlength=count)
    cosines = np.bincount(homes, products / np.sqrt(codes.squares + 1e-30), count)
    radii = np.arccos((cosines / members.clip(1)).clip(-1, 1)).astype(np.float32)

    order = np.argsort(homes << 32 | squares.view(np.int32))  # positive floats sort as their bits
    starts = offsets_of(-(-members // LANES))
    sites = np.full(starts[-1] * LANES, -1, np.int32)
    sites[
        np.arange(len(order)) + np.repeat(starts[:-1] * LANES - offsets_of(members)[:-1], members)
    ] = order
    vacant = np.where(sites < 0, np.nan, 0).astype(np.float32)
    lengths = (np.sqrt(squares[sites]) + vacant).reshape(-1, LANES)
    shells = np.column_stack([lengths[:, 0], np.fmax.reduce(lengths, axis=1)])
    ends = np.stack([shells[starts[:-1].clip(max=len(shells) - 1), 0], shells[starts[1:] - 1, 1]])
    ends[:, members == 0] = np.nan
    words = aligned((len(shells), codes.words.shape[1], LANES), np.int32)

    def pack(start: int, stop: int) -> None:
        words[start:stop] = striped(codes.words.take(sites[start * LANES : stop * LANES], axis=0))

    run_chunks(pack, len(words), threads, smallest=64, largest=256)
    stripes = Stripes(words, codes.steps[sites])
    return Cells(directions, radii, starts, ends, stripes, shells, sizes[sites] + vacant, sites)


def _k_means(codes: Codes, training: Array, count: int, threads: int) -> Stripes:
    random, bytes_ = np.random.default_rng(0), codes.words.view(np.int8)
    training = random.permutation(training)
    sums = bytes_[training[:count]].astype(np.int32)
    for each in _SITES_A_CELL:
        sample = np.sort(training[: each * count])
        homes = _nearest(_directions(sums), codes, sample, threads)[0]
        sums[:] = 0
        _add_up(codes.words, sample, homes, sums)
        lone = np.bincount(homes, minlength=count) < 2  # these start again, where sites are many
        sums[lone] = bytes_[random.choice(sample, np.count_nonzero(lone))]
    return _directions(sums)


def _directions(sums: Array) -> Stripes:
    return stripes_of(sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30))


def _nearest(directions: Stripes, codes: Codes, sites: Array, threads: int) -> tuple[Array, Array]:
    """Each site's cell, and its product with that cell's direction."""
    homes, best = np.empty(len(sites), np.int64), np.empty(len(sites), np.float32)
    piece = _PIECE // len(directions.steps) + 1

    def work(start: int, stop: int) -> None:
        products = np.empty((stop - start, len(directions.steps)), np.float32)
        multiply(directions, codes, sites[start:stop], new_tallies(), products)
        homes[start:stop] = products.argmax(axis=1)
        best[start:stop] = products[np.arange(stop - start), homes[start:stop]]

    run_chunks(work, len(sites), threads, smallest=piece, largest=piece, label="Indexing")
    return homes, best


@kernel
def _add_up(words: Array, sites: Array, homes: Array, sums: Array) -> None:
    """All codes have about the same length, so their sum has the mean direction."""
    width = sums.shape[1]
    for number in range(len(sites)):
        for column in range(0, width, LANES):
            codes = reinterpret(load(words, (sites[number] * width + column) // 4, 4), np.int8)
            place = homes[number] * width + column
            store(sums, place, load(sums, place, LANES) + convert(codes, np.int32))
