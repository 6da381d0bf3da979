"""Sites sorted by size and stored by feature, and queries as lists of those features."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, aligned, record
from nearspace.metrics.bulk.counters import BLOCK, LANES, STEP
from nearspace.stored import stored


@stored("search.discrete.bitmap.Bitmap")
@record
class Bitmap(NamedTuple):
    """Each block has a line for each feature, then an empty one, then one of its real sites."""

    lines: Array
    sizes: Array
    smallest: Array  # for each block, the least and the greatest size of a site
    largest: Array
    homes: Array  # for each size, the block in the middle of those with such sites

    @property
    def features(self) -> int:
        return int(self.lines.shape[1]) - 2

    def home(self, size: int) -> int:
        return self.homes[min(size, len(self.homes) - 1)]  # type: ignore[no-any-return]


def by_size(sizes: Array) -> Array:
    """A stable order. In a narrow type NumPy sorts by radix."""
    return np.argsort(sizes.astype(np.min_scalar_type(sizes.max())), kind="stable")


def empty_bitmap(sizes: Array, features: int) -> Bitmap:
    """For sites of these ascending sizes, with no feature set yet."""
    starts = np.arange(0, len(sizes), BLOCK)
    lines = aligned((len(starts), features + 2, LANES), np.int64)
    last = np.packbits(np.arange(BLOCK) < len(sizes) - starts[-1], bitorder="little")
    lines[:-1, -1], lines[-1, -1] = -1, last.view("<i8")
    smallest = sizes[starts].astype(np.int64)
    largest = sizes[np.minimum(starts + BLOCK, len(sizes)) - 1].astype(np.int64)
    each = np.arange(smallest[-1] + 2)
    homes = (largest.searchsorted(each) + smallest.searchsorted(each, "right")) // 2
    return Bitmap(lines, sizes.astype(np.int32), smallest, largest, homes.clip(max=len(lines) - 1))


@record
class Terms(NamedTuple):
    """The features of each query."""

    lines: Array  # a row of offsets within a block
    counts: Array
    sizes: Array
    unchecked: Array  # features that have no line, which any site may have
    padding: int  # the offset of the empty line

    def close(self, row: int, count: int, size: int, unchecked: int) -> None:
        self.counts[row], self.sizes[row], self.unchecked[row] = count, size, unchecked
        for place in range(count, count + -count % STEP):
            self.lines[row, place] = self.padding


def empty_terms(sizes: Array, features: int) -> Terms:
    """Room for queries of up to these sizes."""
    width = -(-min(int(sizes.max(initial=0)), features) // STEP) * STEP
    lines, (counts, sizes, unchecked) = (
        np.empty((len(sizes), width), np.int32),
        np.empty((3, len(sizes)), np.int64),
    )
    return Terms(lines, counts, sizes, unchecked, features * LANES)
