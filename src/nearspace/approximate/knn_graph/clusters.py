"""Clusters of k-means, and which of them a site should visit besides its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, kernel, run_chunks
from nearspace._jit.vectors import (
    bits,
    convert,
    load,
    lowest_bit,
    maximum,
    min_lane,
    minimum,
    reinterpret,
    row,
    splat,
    store,
    where,
)
from nearspace.approximate.knn_graph.codes import LANES, SLOTS, STEP, Coded, Panel, new_panel
from nearspace.search.ids import spaced

_NO_NEARNESS = np.zeros((0, 0), np.float32)  # finding homes needs none
_ROUNDS = 2
_SITES_A_CENTER = 16  # in each round


class Groups(NamedTuple):
    """Cluster c has `sites[starts[c]:starts[c + 1]]`."""

    starts: Array
    sites: Array

    @classmethod
    def of(cls, clusters: Array, sites: Array, count: int) -> "Groups":
        groups = cls(np.zeros(count + 2, np.int64), np.empty(len(sites), np.int32))
        _group(clusters, sites, groups)
        return groups


@kernel
def _group(clusters: Array, sites: Array, groups: Groups) -> None:
    for cluster in clusters:
        groups.starts[cluster + 2] += 1
    for cluster in range(2, len(groups.starts)):
        groups.starts[cluster] += groups.starts[cluster - 1]
    for number, cluster in enumerate(clusters):
        groups.sites[groups.starts[cluster + 1]] = sites[number]
        groups.starts[cluster + 1] += 1


@dataclass(frozen=True, eq=False)
class Clusters:
    """A site's detour to a cluster is its distance to the plane between that cluster and its own,
    in units of its distance to the centers around it.
    """

    sites: Coded
    centers: Coded
    nearness: Array  # 1 over the distance between each two centers
    sizes: Array  # estimated
    threads: int

    @classmethod
    def of(cls, sites: Coded, count: int, threads: int) -> Self:
        total, random = len(sites.words), np.random.default_rng(0)
        means = sites.offsets(spaced(total, count)).astype(np.float64)
        sizes: Array = np.ones(count)
        for _ in range(_ROUNDS):
            sample = random.choice(total, min(total, _SITES_A_CENTER * count), replace=False)
            sample = np.sort(sample).astype(np.int32)
            homes = cls(sites, sites.at(means), _NO_NEARNESS, sizes, threads).route(sample)
            _add_up(sites, sample, homes, means)
            sizes = np.bincount(homes, minlength=count) + 1.0
            means /= sizes[:, None]
        centers = sites.at(means)
        panel = _panel_of(centers)
        nearness = np.empty((count, panel.keys.shape[1]), np.float32)
        _fill_nearness(panel, centers, nearness)
        return cls(sites, centers, nearness, sizes * (total / sizes.sum()), threads)

    def __len__(self) -> int:
        return len(self.sizes)

    def route(self, sites: Array, take: Callable[[int, Array], None] | None = None) -> Array:
        """The cluster of each site. `take(start, detours)` gets runs of them, from any thread.

        A site's detour to its own cluster is infinite, since it never visits there.
        """
        homes, slab = np.empty(len(sites), np.int32), 262_144 // len(self) // SLOTS * SLOTS + SLOTS

        def work(start: int, stop: int) -> None:
            panel = _panel_of(self.centers)
            detours = np.empty((slab * bool(take), panel.keys.shape[1]), np.float32)
            for first in range(start, stop, slab):
                rows = slice(first, min(first + slab, stop))
                _route(panel, self.sites, sites[rows], self.nearness, homes[rows], detours)
                if take:
                    take(first, detours[: rows.stop - first])

        run_chunks(work, len(sites), self.threads, smallest=slab)
        return homes

    def visits(self, sites: Array, longest: float) -> tuple[Array, Groups]:
        """Each site's cluster; and for each cluster, those whose detour is at most `longest`."""
        runs = {}

        def take(start: int, detours: Array) -> None:
            places = np.flatnonzero(detours <= np.float32(longest)).astype(np.int32)
            rows, clusters = np.divmod(places, detours.shape[1])
            runs[start] = clusters, sites[start:][rows]

        homes = self.route(sites, take)
        clusters, visitors = zip(*(runs.pop(start) for start in sorted(runs)), strict=True)
        return homes, Groups.of(np.concatenate(clusters), np.concatenate(visitors), len(self))

    def detours(self, sites: Array, near: Array) -> tuple[Array, Array]:
        """Each site's detour to each cluster, and the least at which it meets each of `near`."""
        own = np.empty((len(sites), self.nearness.shape[1]), np.float32)
        theirs = np.empty(near.size)

        def take_own(start: int, detours: Array) -> None:
            own[start : start + len(detours)] = detours

        def take_theirs(start: int, detours: Array) -> None:
            pairs = np.arange(start, start + len(detours))
            theirs[pairs] = detours[pairs - start, homes[pairs // near.shape[1]]]

        homes = self.route(sites, take_own)
        others = self.route(near.ravel(), take_theirs).reshape(near.shape)
        own[np.arange(len(sites)), homes] = 0
        either = np.minimum(np.take_along_axis(own, others, 1), theirs.reshape(near.shape))
        return own[:, : len(self)], either


def _panel_of(centers: Coded) -> Panel:
    panel = new_panel(centers, len(centers.words))
    _hold(panel, centers, np.arange(len(centers.words), dtype=np.int32))
    return panel


@kernel
def _hold(panel: Panel, coded: Coded, members: Array) -> None:
    panel.hold(coded, members)


@kernel
def _add_up(sites: Coded, sample: Array, homes: Array, sums: Array) -> None:
    width = sums.shape[1]
    for number, site in enumerate(sample):
        step = np.float64(sites.terms[site, STEP])
        for column in range(0, width, 8):
            codes = reinterpret(load(sites.words, (site * width + column) // 4, 2), np.int8)
            place = homes[number] * width + column
            store(sums, place, load(sums, place, 8) + convert(codes, np.float64) * step)


@kernel
def _fill_nearness(panel: Panel, centers: Coded, nearness: Array) -> None:
    for first in range(0, len(nearness), SLOTS):
        for slot in range(panel.meet(centers, panel.members, first)):
            for cluster in range(nearness.shape[1]):
                square = maximum(panel.keys[slot, cluster], np.float32(1e-30))
                nearness[first + slot, cluster] = np.float32(1) / np.sqrt(square)


@inline
def _nearest(keys: Array) -> tuple[int, float, float]:
    """The place of the least key, that key, and about the fourth least."""
    lows = splat(np.float32(math.inf), LANES)
    for place in range(0, len(keys), LANES):
        lows = minimum(load(keys, place, LANES), lows)
    least = later = min_lane(lows)
    for _ in range(3):
        later = min_lane(where(lows > later, lows, np.float32(3e38)))
    for place in range(0, len(keys), LANES):
        found = bits(load(keys, place, LANES) == least)
        if found:
            return place + lowest_bit(found), least, later
    return 0, least, later


@kernel
def _route(
    panel: Panel, coded: Coded, sites: Array, nearness: Array, homes: Array, detours: Array
) -> None:
    room = panel.keys.shape[1]
    for first in range(0, len(sites), SLOTS):
        for slot in range(panel.meet(coded, sites, first)):
            keys = row(panel.keys, slot)
            home, least, later = _nearest(keys)
            homes[first + slot] = home
            if len(detours):
                factor = np.float32(1 / math.sqrt(max(later, 1e-30)))
                for cluster in range(0, room, LANES):
                    excess = load(keys, cluster, LANES) - least
                    detour = excess * load(nearness, home * room + cluster, LANES) * factor
                    store(detours, (first + slot) * room + cluster, detour)
                detours[first + slot, home] = math.inf
