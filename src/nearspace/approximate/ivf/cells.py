"""The sites' codes in cells of like direction, each sorted by length.

A cell is thus a cone from the center of the data, and a stripe of it is a shell of that cone.
Directions are found by spherical k-means. Cells by position would put the short vectors, which are
near to most queries in many columns, into a few huge cells.

Each site is also in a second cell, which lies to another side of it than its first, so that the
queries which miss one tend to meet the other (SOAR: Sun et al., 2023).
"""

import math
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, kernel, run_chunks
from nearspace._jit.vectors import at, convert, load, reinterpret, store
from nearspace.approximate.ivf.codes import (
    LANES,
    Codes,
    Stripes,
    codes_of,
    multiply,
    new_tallies,
    padded,
    striped,
    stripes_of,
)
from nearspace.points.ragged import offsets_of
from nearspace.stored import stored

_SITES_A_CELL = 16, 16, 32, 64, 64  # that each round of k-means looks at
_MOST_CELLS = 8192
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


def cells_of(codes: Codes, squares: Array, sizes: Array, training: Array, threads: int) -> Cells:
    """`squares` are the sites' squared lengths, and `training` the sites that choose directions."""
    # Ranking so many cells for a query costs about half as much as scanning the best of them.
    count = padded(min(int(11 * len(sizes) ** 0.4), len(sizes) // 32, _MOST_CELLS))
    units = _k_means(codes, training, count, threads)
    homes, cosines = _assigned(units, codes, np.arange(len(sizes)), 2, threads)
    shortest = np.full(count, np.inf, np.float32)
    np.minimum.at(shortest, homes[0], squares)
    order = shortest.argsort(kind="stable")  # met early, short sites rule out many others
    units, homes = units[order], order.argsort()[homes]
    means = np.bincount(homes[0], cosines, count) / np.bincount(homes[0], minlength=count).clip(1)
    radii = np.arccos(means.clip(-1, 1)).astype(np.float32)
    starts, sites = _slots(homes, squares, count)
    vacant = np.where(sites < 0, np.float32(np.nan), np.float32(0))
    lengths = (np.sqrt(squares[sites]) + vacant).reshape(-1, LANES)
    shells = np.column_stack([np.fmin.reduce(lengths, axis=1), np.fmax.reduce(lengths, axis=1)])
    ends, used = np.full((2, count), np.nan, np.float32), np.diff(starts) > 0
    ends[0, used] = np.minimum.reduceat(shells[:, 0], starts[:-1][used])
    ends[1, used] = np.maximum.reduceat(shells[:, 1], starts[:-1][used])
    words = aligned((len(shells), codes.words.shape[1], LANES), np.int32)

    def pack(start: int, stop: int) -> None:
        words[start:stop] = striped(codes.words.take(sites[start * LANES : stop * LANES], axis=0))

    run_chunks(pack, len(words), threads, smallest=128, largest=128)
    stripes, sizes = Stripes(words, codes.steps[sites]), sizes[sites] + vacant
    return Cells(stripes_of(units), radii, starts, ends, stripes, shells, sizes, sites)


def usual_angle(cells: Cells, queries: Codes, rare: float) -> float:
    """All but the `rare` share of these queries are at most this far from their nearest cell."""
    rows = np.arange(len(queries.steps))
    products = np.empty((len(rows), len(cells.radii)), np.float32)
    multiply(cells.directions, queries, rows, new_tallies(), products)
    with np.errstate(all="ignore"):
        cosines = np.nan_to_num(products.max(axis=1) / np.sqrt(queries.squares), nan=1.0)
    return math.acos(np.quantile(cosines.clip(-1, 1), rare))


def _slots(homes: Array, squares: Array, count: int) -> tuple[Array, Array]:
    """The first stripe of each cell, and the site in each slot, or -1."""
    rough = squares.view(np.int32).astype(np.int64) >> 13  # positive floats sort as their bits do
    order = np.sort(homes << 49 | rough << 31 | np.arange(len(squares)), axis=None) & 2**31 - 1
    members = np.bincount(homes.ravel(), minlength=count)
    starts = offsets_of(-(-members // LANES))
    gaps = starts[:-1] * LANES - offsets_of(members)[:-1]
    sites = np.full(starts[-1] * LANES, -1, np.int32)
    sites[np.arange(len(order)) + np.repeat(gaps, members)] = order
    return starts, sites


def _k_means(codes: Codes, training: Array, count: int, threads: int) -> Array:
    random, bytes_ = np.random.default_rng(0), codes.words.view(np.int8)
    training = random.permutation(training)
    sums = bytes_[training[:count]].astype(np.int32)
    for each in _SITES_A_CELL:
        sample = np.sort(training[: each * count])
        [homes], _ = _assigned(_units(sums), codes, sample, 1, threads)
        sums[:] = 0
        _add_up(codes.words, sample, homes, sums)
        lone = np.bincount(homes, minlength=count) < 2  # these start again, where sites are many
        sums[lone] = bytes_[random.choice(sample, np.count_nonzero(lone))]
    return _units(sums)


def _units(sums: Array) -> Array:
    return np.asarray(sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30), np.float32)


def _assigned(
    units: Array, codes: Codes, sites: Array, copies: int, threads: int
) -> tuple[Array, Array]:
    """A row of cells for each copy of the sites, and each site's cosine with its first."""
    homes, cosines = np.empty((copies, len(sites)), np.int64), np.empty(len(sites), np.float32)
    directions, piece = stripes_of(units), _PIECE // len(units) + 1
    between = np.empty((len(units) * (copies > 1), len(units)), np.float32)
    multiply(directions, codes_of(units), np.arange(len(between)), new_tallies(), between)

    def work(start: int, stop: int) -> None:
        rows, products = slice(start, stop), np.empty((stop - start, len(units)), np.float32)
        multiply(directions, codes, sites[rows], new_tallies(), products)
        first, lengths = products.argmax(axis=1), np.sqrt(codes.squares[sites[rows]]) + 1e-30
        homes[0, rows], cosines[rows] = first, products[np.arange(len(first)), first] / lengths
        if copies > 1:
            _second_choices(products, lengths, first, between)
            homes[1, rows] = products.argmin(axis=1)

    run_chunks(work, len(sites), threads, smallest=piece, largest=piece, label="Indexing")
    return homes, cosines


@kernel
def _second_choices(products: Array, lengths: Array, homes: Array, between: Array) -> None:
    """Turn each product into the cell's loss: the square of the site's residual from it, plus the
    square of that residual's part along the residual from the site's first cell.
    """
    count = len(between)
    for site in range(len(homes)):
        home, scale = at(homes, site), np.float32(1 / at(lengths, site))
        own = at(products, site * count + home) * scale
        sine = np.float32(math.sqrt(max(1 - own * own, 1e-4)))
        for cell in range(0, count, LANES):
            cosines = load(products, site * count + cell, LANES) * scale
            across = (cosines - load(between, home * count + cell, LANES) * own) * (1 / sine)
            along = sine - cosines * across
            store(products, site * count + cell, along * along - cosines * abs(cosines))
        store(products, site * count + home, np.float32(math.inf))


@kernel
def _add_up(words: Array, sites: Array, homes: Array, sums: Array) -> None:
    """All codes have about the same length, so their sum has the mean direction."""
    width = sums.shape[1]
    for number in range(len(sites)):
        for column in range(0, width, LANES):
            codes = reinterpret(load(words, (sites[number] * width + column) // 4, 4), np.int8)
            place = homes[number] * width + column
            store(sums, place, load(sums, place, LANES) + convert(codes, np.int32))
