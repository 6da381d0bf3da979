"""Which ids a stored site stands for: one as a rule, several if it is repeated, none if removed."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, record
from nearspace.points import Points
from nearspace.points.copies import first_copies, grouped
from nearspace.points.ragged import offsets_of
from nearspace.stored import stored

REMOVED = -1
_WORTH_MERGING = 8  # the copies that a typical item must have


@stored("search.labels.Labels")
@record
class Labels(NamedTuple):
    """`ids[site]` is an id, or REMOVED, or -2 - g where the site stands for the twins of group g.

    Group g has the ids `twins[starts[g]:starts[g + 1]]`, ascending. A group may be empty.
    """

    ids: Array
    starts: Array
    twins: Array

    def size(self, site: int) -> int:
        label = self.ids[site]
        if label >= REMOVED:
            return int(label >= 0)
        return int(self.starts[-1 - label] - self.starts[-2 - label])


def plain_labels(ids: Array) -> Labels:
    return Labels(ids.astype(np.int32), np.zeros(1, np.int32), np.zeros(0, np.int32))


def sizes_of(labels: Labels) -> Array:
    """How many ids each site stands for."""
    sizes = (labels.ids >= 0).astype(np.int32)
    shared = np.flatnonzero(labels.ids < REMOVED)
    sizes[shared] = np.diff(labels.starts)[-2 - labels.ids[shared]]
    return sizes


def members_of(labels: Labels) -> tuple[Array, Array]:
    """The site and the id of every item, in order of site."""
    if len(labels.starts) == 1:
        sites = np.flatnonzero(labels.ids >= 0)
        return sites, labels.ids if len(sites) == len(labels.ids) else labels.ids[sites]
    sizes = sizes_of(labels)
    sites = np.repeat(np.arange(len(sizes)), sizes)
    ids = labels.ids[sites]
    shared = np.flatnonzero(ids < REMOVED)
    rank = shared - (np.cumsum(sizes) - sizes)[sites[shared]]
    ids[shared] = labels.twins[labels.starts[-2 - ids[shared]] + rank]
    return sites, ids


def first_ids(labels: Labels) -> Array:
    """The lowest id at each site. None may have been removed."""
    if len(labels.starts) == 1:
        return labels.ids
    leaders = labels.twins.take(labels.starts.take(-2 - labels.ids, mode="clip"), mode="clip")
    return np.where(labels.ids < REMOVED, leaders, labels.ids)


def merge_twins(points: Points, ids: Array) -> tuple[Array | None, Labels]:
    """The rows to store, or None for all, and their labels. `ids` must ascend.

    Ties go to the lowest id, so without this every copy of an item would have to be measured.
    """
    if not _much_repeated(points):
        return None, plain_labels(ids)
    first = first_copies(points).view(np.uint64)
    order, sizes = grouped(first << np.uint64(32), np.arange(len(first)), len(first))
    rows, several = order[sizes.cumsum() - sizes], sizes > 1
    labels = np.where(several, -1 - np.cumsum(several), ids[rows])
    starts, twins = offsets_of(sizes[several]), ids[order[np.repeat(several, sizes)]]
    return rows, Labels(*(part.astype(np.int32) for part in (labels, starts, twins)))


def draws(count: int) -> Array:
    """Numbers from 0 to 1 that are spaced as random ones are, with no generator to set up."""
    return np.arange(count) ** 2 * 0.6180339887498949 % 1


def spaced(count: int, size: int) -> Array:
    """Up to `size` different positions that follow no period of the data."""
    if count <= size:
        return np.arange(count)
    return np.arange(size) * count // size + (draws(size) * (count // size)).astype(np.int64)


def _much_repeated(points: Points) -> bool:
    """Whether a sample has the matching pairs that items with many copies would give it."""
    count = len(points)
    if count < 256:
        return False
    rows = np.sort((draws(int(4 * count**0.5)) * count).astype(np.int64))
    keys = points.take(rows[1:][rows[1:] > rows[:-1]]).keys()
    if keys is None:
        return False
    keys = np.sort(keys)
    pairs = (np.arange(len(keys)) - keys.searchsorted(keys)).sum()
    return bool(2 * pairs * count / len(keys) ** 2 >= _WORTH_MERGING - 1)
