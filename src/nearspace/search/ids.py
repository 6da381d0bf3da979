"""Which ids a stored site stands for: one as a rule, several if it is repeated, none if removed."""

from typing import NamedTuple

import numpy as np

from nearspace._jit import Array, record, take_rows
from nearspace._jit.vectors import at, bits, load
from nearspace.points import Points
from nearspace.points.copies import first_copies, grouped
from nearspace.points.ragged import offsets_of
from nearspace.stored import stored

REMOVED = -1
_LANES = 32


@stored("search.labels.Labels", stored_as={"duplicates": "twins"})
@record
class IdMap(NamedTuple):
    """`ids[site]` is an id, or REMOVED, or -2 - g where the site stands for the ids of group g.

    Group g has the ids `duplicates[starts[g]:starts[g + 1]]`, ascending. A group may be empty.
    Only this class reads that encoding.
    """

    ids: Array
    starts: Array
    duplicates: Array

    def sites(self) -> int:
        return len(self.ids)

    def size(self, site: int) -> int:
        start, stop = self.group(site)
        return stop - start + int(self.sole(site) >= 0)

    def sole(self, site: int) -> int:
        """The site's one id, or a negative number if it has a `group` or none."""
        return at(self.ids, site)  # type: ignore[no-any-return]

    def is_group(self, sole: int) -> bool:
        return sole < REMOVED

    def group(self, site: int) -> tuple[int, int]:
        """Where `duplicates` has the ids of a repeated site. The range is empty for any other."""
        sole = self.sole(site)
        if self.is_group(sole):
            return int(self.starts[-2 - sole]), int(self.starts[-1 - sole])
        return 0, 0

    def first_above(self, floor: int, start: int, stop: int) -> int:
        """Where the ids above `floor` begin in a group."""
        while start < stop and self.duplicates[start] <= floor:
            middle = (start + stop) // 2
            start, stop = (
                (middle + 1, stop) if self.duplicates[middle] <= floor else (start, middle)
            )
        return start

    def singles(self, first: int) -> int:
        """A bit for each of 32 sites, set if it has exactly one id."""
        return bits(load(self.ids, first, _LANES) >= 0)

    def may_exceed(self, first: int, floor: int) -> int:
        """A bit for each of 32 sites, set if it may have an id above `floor`."""
        ids = load(self.ids, first, _LANES)
        return bits((ids > floor) | (ids < REMOVED))

    def total(self) -> int:
        """The number of ids."""
        return int(self.sizes().sum() if self.has_duplicates() else np.count_nonzero(self.ids >= 0))

    def has_duplicates(self) -> bool:
        return len(self.duplicates) > 0

    def sizes(self) -> Array:
        """How many ids each site stands for."""
        sizes = (self.ids >= 0).astype(np.int32)
        shared = np.flatnonzero(self.ids < REMOVED)
        sizes[shared] = np.diff(self.starts)[-2 - self.ids[shared]]
        return sizes

    def members(self) -> tuple[Array, Array]:
        """The site and the id of every item, in order of site."""
        if len(self.starts) == 1:
            sites = np.flatnonzero(self.ids >= 0)
            return sites, self.ids if len(sites) == len(self.ids) else self.ids[sites]
        sizes = self.sizes()
        sites = np.repeat(np.arange(len(sizes)), sizes)
        ids = self.ids[sites]
        shared = np.flatnonzero(ids < REMOVED)
        rank = shared - (np.cumsum(sizes) - sizes)[sites[shared]]
        ids[shared] = self.duplicates[self.starts[-2 - ids[shared]] + rank]
        return sites, ids

    def lowest(self, block: int) -> Array:
        """For each run of this many sites, a number that no id in it is below."""
        ids, shared = np.where(self.ids == REMOVED, 2**31 - 1, self.ids), self.ids < REMOVED
        ids[shared] = np.append(self.duplicates, 0)[self.starts[-2 - ids[shared]]]
        return np.minimum.reduceat(ids, np.arange(0, len(ids), block))

    def highest(self, block: int) -> Array:
        """For each run of this many sites, a number that no id in it exceeds."""
        unsigned = self.ids.view(np.uint32)  # a group then counts as higher than any id
        return np.maximum.reduceat(unsigned, np.arange(0, len(self.ids), block))

    def take(self, sites: Array) -> "IdMap":
        return self._replace(ids=take_rows(self.ids, sites))

    def without(self, ids: Array) -> tuple["IdMap", Array]:
        """The map without these ids, and those of them that it had."""
        ids = ids[ids >= 0]
        alone, shared = np.isin(self.ids, ids), np.isin(self.duplicates, ids)
        removed = np.concatenate([self.ids[alone], self.duplicates[shared]])
        if not len(removed):
            return self, removed
        return self._with(np.where(alone, np.int32(REMOVED), self.ids), ~shared), removed

    def masked(self, sites: Array) -> "IdMap":
        """The map in which every other site has no id."""
        kept = np.full(len(self.ids), REMOVED, np.int32)
        kept[sites] = self.ids.take(sites)
        return self._replace(ids=kept)

    def sharing_only(self, ids: Array) -> "IdMap":
        """The map in which a repeated site has no ids but these."""
        return (
            self._with(self.ids, np.isin(self.duplicates, ids)) if self.has_duplicates() else self
        )

    def _with(self, ids: Array, kept: Array) -> "IdMap":
        """With these `ids`, and the `duplicates` that are flagged."""
        starts = self.starts - np.flatnonzero(~kept).searchsorted(self.starts)
        return IdMap(ids, starts.astype(np.int32), self.duplicates[kept])


def plain_id_map(ids: Array) -> IdMap:
    return IdMap(ids.astype(np.int32), np.zeros(1, np.int32), np.zeros(0, np.int32))


def merge_duplicates(points: Points, ids: Array) -> tuple[Array | None, IdMap]:
    """The rows to store, or None for all, and their id map. `ids` must ascend.

    Ties go to the lowest id, so without this every copy of an item would have to be measured.
    """
    if not much_repeated(points):
        return None, plain_id_map(ids)
    first = first_copies(points).view(np.uint64)
    order, sizes = grouped(first << np.uint64(32), np.arange(len(first)), len(first))
    rows, several = order[sizes.cumsum() - sizes], sizes > 1
    soles = np.where(several, -1 - np.cumsum(several), ids[rows])
    starts, duplicates = offsets_of(sizes[several]), ids[order[np.repeat(several, sizes)]]
    return rows, IdMap(*(part.astype(np.int32) for part in (soles, starts, duplicates)))


def _draws(count: int) -> Array:
    """Numbers from 0 to 1 that are spaced as random ones are, with no generator to set up."""
    return np.arange(count) ** 2 * 0.6180339887498949 % 1


def spaced(count: int, size: int) -> Array:
    """Up to `size` ascending positions, one in each equal stretch, that follow no period."""
    if count <= size:
        return np.arange(count)
    return np.arange(size) * count // size + (_draws(size) * (count // size)).astype(np.int64)


def much_repeated(points: Points) -> bool:
    """Whether a sample has the matching pairs that items with many copies would give it."""
    count = len(points)
    if count < 256:
        return False
    rows = np.sort((_draws(int(4 * count**0.5)) * count).astype(np.int64))
    keys = points.take(rows[1:][rows[1:] > rows[:-1]]).keys()
    if keys is None:
        return False
    keys = np.sort(keys)
    pairs = (np.arange(len(keys)) - keys.searchsorted(keys)).sum()
    return bool(2 * pairs * count / len(keys) ** 2 >= points.worth_merging - 1)
