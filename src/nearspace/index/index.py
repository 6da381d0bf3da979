"""The index: every kind of query, over any data and metric."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array, using_threads
from nearspace.approximate import Approximate, Recall
from nearspace.approximate.recall import SampleOf, checked, tuned_together
from nearspace.index import changes
from nearspace.index.items import items_of, space_of
from nearspace.index.manifest import drafting, from_pickle, to_pickle
from nearspace.index.pieces import bytes_of
from nearspace.index.snapshot import (
    APPROXIMATE,
    Deferred,
    Snapshot,
    build_snapshot,
    for_recall,
    lock_of,
)
from nearspace.limits import MOST_ITEMS
from nearspace.metrics import Metric, MetricLike
from nearspace.points.names import Names, read_names
from nearspace.search.arguments import checked_count, radius_for_each
from nearspace.search.batch import Queries
from nearspace.search.gpu import GpuScan, checked_device, suits_gpu
from nearspace.search.method import Workload
from nearspace.search.planner import Plan
from nearspace.search.requests import Count, FindEdges, FindNearest, Request
from nearspace.search.searcher import Searchable, read_queries
from nearspace.search.segment import Members, Segment, all_members
from nearspace.search.tags import tag_values, without_tags
from nearspace.space import Space
from nearspace.tables import Scale

_RETUNING = 1.2  # times the items, after which the segments are tuned together again


class Index(Searchable):
    """Exact search: every answer is what a scan with `distance` gives, ordered by (distance, id).

    The index copies `data`. An item's id is its row number. `method` is "auto", the `plan` of
    another index, or the name of a method, to which `options` are passed. `threads` defaults to all
    cores. `scale` is "standard", "robust", "range" or "none"; without it tables are scaled by
    column and coordinates stay raw. A program that makes one search and ends can give its
    `expected_queries`, and nothing is then built or compiled that so few would not repay.

    `names` are a different text or whole number for each item, which results then show. `tags` map
    a name to a value for each item, or list columns of a table, which are then not compared.
    Queries can ask for the `same` tag, or a `different` one.

    With a `recall` such as 0.95, `knn` may miss the rest of the true neighbors. The index tunes its
    search on sites that it holds back, or on `sample_queries`, and stays exact if that is as fast.
    A sample of each large batch is checked exactly, and `found.recall` has the result.

    With `device="cuda"`, a GPU scans wide rows of numbers, and the answers stay the same.

    >>> index = Index([[0, 0], [1, 0], [0, 3]])
    >>> distances, indices = index.knn([0, 1], k=2)
    >>> indices
    array([[0, 1]])
    """

    _stamps: Mapping[Path, bytes] = {}  # of the files that it has read or written, at that time
    _device: str | None = None

    def __init__(
        self,
        data: Any,
        metric: MetricLike = None,
        method: str | Plan = "auto",
        threads: int | None = None,
        *,
        scale: Scale | None = None,
        recall: float | None = None,
        sample_queries: Any = None,
        expected_queries: int | None = None,
        names: Any = None,
        tags: Any = None,
        device: str | None = None,
        **options: Any,
    ) -> None:
        tags = tag_values(tags, data) or None
        self.threads = threads  # None stays None, for all the cores of whatever opens the index
        with using_threads(threads):
            space = Space.of(*without_tags(data, metric, scale, tags or ()), signed=True)
        name = method.method if isinstance(method, Plan) else method
        if options and (recall is not None or name == "auto"):
            why = "options need a named method" if recall is None else "a recall needs no other"
            raise TypeError(f"unexpected option {next(iter(options))!r}: {why}")
        if recall is not None and isinstance(method, Plan):
            raise TypeError("a recall target makes its own plan, so pass no other")
        if recall is not None or name in APPROXIMATE or sample_queries is not None:
            method, options = for_recall(space, name, recall, sample_queries)
        self._device = checked_device(device, space)
        if self._device and (options or method != "auto"):
            raise TypeError("a GPU scans every item exactly, so it takes no method and no recall")
        work = Workload(space, space.usable(threads))
        if expected_queries is not None:
            queries = checked_count(expected_queries, "expected_queries", 0)
            work = replace(work, queries=queries, cold=True)
        self._snapshot: Snapshot
        small = method == "auto" and not work.cold and Deferred.is_small(space)
        if small or (self._device and suits_gpu(space)):
            self._snapshot = Deferred.of(space, "auto", options)
        else:
            self._snapshot = build_snapshot(work, method, options)
        self._snapshot = changes.labelled(self._snapshot, 0, len(space), data, names, tags)

    @classmethod
    def for_workload(cls, work: Workload) -> Self:
        """An index that is planned and built for just this work."""
        return cls._of(build_snapshot(work, "auto", {}), work.threads)

    @classmethod
    def _of(cls, snapshot: Snapshot, threads: int | None) -> Self:
        index = cls.__new__(cls)
        index.threads, index._snapshot = threads, snapshot
        return index

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_contents": to_pickle(self._built(self._snapshot))}
        del state["_snapshot"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._snapshot = from_pickle(vars(self).pop("_contents"), state["threads"])

    def __copy__(self) -> Self:
        """A copy shares the snapshot, which never changes."""
        index = type(self).__new__(type(self))
        vars(index).update(vars(self))
        return index

    def __repr__(self) -> str:
        return f"Index({len(self):,} items, {self.plan.method})"

    @property
    def metric(self) -> Metric:
        return self._snapshot.prototype.metric

    @property
    def plan(self) -> Plan:
        """Which method runs, and why."""
        if self._uses_gpu(self._snapshot):
            return Plan(GpuScan.name, f"device {self._device!r} was asked for")
        return self._built(self._snapshot).outcome

    @property
    def device(self) -> str | None:
        """The GPU that searches, or None. It can be set at any time, and is not saved in a file."""
        return self._device

    @device.setter
    def device(self, name: str | None) -> None:
        if self.memory and name not in (None, "cpu"):
            raise ValueError("a GPU holds all the items, so it cannot search under a memory budget")
        self._device = checked_device(name, self.prototype)

    def _uses_gpu(self, sites: Snapshot) -> bool:
        return bool(self._device) and any(suits_gpu(part.method.space) for part in sites.segments)

    @property
    def recall(self) -> Recall | None:
        """For new queries: the lowest recall measured at k = 10 in any part, or None if exact."""
        methods = (segment.method for segment in self._built(self._snapshot).segments)
        measured = (method.recall for method in methods if isinstance(method, Approximate))
        return min(filter(None, measured), key=lambda recall: recall.value, default=None)

    @property
    def ids(self) -> Array:
        """The ids of the items, ascending."""
        return self._snapshot.ids

    @property
    def recall_target(self) -> float | None:
        """The recall that was asked for, or None."""
        return self._snapshot.options.get("recall")

    @property
    def next_id(self) -> int:
        """The id that the next item will get."""
        return self._snapshot.next_id

    @property
    def memory(self) -> int | None:
        """The budget in bytes that it is searched under, or None."""
        return self._snapshot.memory

    @property
    def segment_sizes(self) -> Array:
        """How many items each of its separately built parts holds."""
        return np.array([part.id_map.total() for part in self._snapshot.segments], np.int64)

    @property
    def nbytes(self) -> int:
        """Roughly the bytes that its items and structures take."""
        return bytes_of(self._snapshot.segments)

    @property
    def prototype(self) -> Space:
        """No items, but their form and the fitted metric: it reads other items as these were."""
        return self._snapshot.prototype

    @property
    def names(self) -> Names | None:
        """`index.names[ids]` are the names of those ids. It is None if items have no names."""
        return self._snapshot.names

    @property
    def tag_names(self) -> tuple[str, ...]:
        """The tags that it was given. A column that a table's own metric compares is one too."""
        return tuple(self._snapshot.tags)

    def ids_of(self, names: Any) -> Array:
        """The ids of the items with these names, in their order. An unknown name is an error."""
        return changes.ids_of(self._snapshot, names)

    def get(self, ids: ArrayLike | None = None, *, names: Any = None) -> Any:
        """The items of these ids or names, in their order and in a form that serves as queries.

        Vectors, text, sets, sparse rows, bits and objects come back as the index stores them.
        What the metric has encoded, such as the rows of a table, comes back as a `Space`.

        >>> Index([[0, 0], [3, 4]], names=["a", "b"]).get(names="b")
        array([[3., 4.]])
        """
        snapshot = self._snapshot
        return items_of(snapshot, _chosen(snapshot, ids, names))

    def members(self, start: int = 0, stop: int = MOST_ITEMS) -> Iterator[Members]:
        """The items and ids from `start` to `stop`, ascending: at once, or under a budget in parts.

        Passed as the queries, they are left out of their own answers.

        >>> index = Index([0, 1, 5])
        >>> [index.knn(part, k=1).indices for part in index.members(1)]
        [array([[0],
               [1]])]
        """
        segments = self._snapshot.segments
        for group in [(each,) for each in segments] if self.memory else [segments]:
            parts = [segment.members(start, stop) for segment in group]
            if any(len(part.ids) for part in parts):
                yield all_members(parts).in_order()

    def add(self, items: Any, *, names: Any = None, tags: Any = None) -> Array:
        """Add items, or one, and return their new ids. If it fails, nothing has changed.

        They need `names` and `tags` if the first items had them. On average an item costs a small
        multiple of its share of one build. What the metric learned from the first data, such as a
        table's scaling, stays as it is.

        >>> index = Index([0, 1, 5])
        >>> index.add([4, 9]), index.knn([8], k=2).indices
        (array([3, 4]), array([[4, 2]]))
        """
        return self._add(items, names, tags, replacing=False)

    def upsert(self, items: Any, *, names: Any, tags: Any = None) -> Array:
        """`add`, in place of any items with these names. A reader sees all of it or none.

        >>> index = Index([0, 1, 5], names=["a", "b", "c"])
        >>> index.upsert([9, 4], names=["a", "d"]), index.knn([8], k=2).names
        (array([3, 4]), array([['a', 'c']], dtype=object))
        """
        return self._add(items, read_names(names), tags, replacing=True)

    def _add(self, items: Any, names: Any, tags: Any, replacing: bool) -> Array:
        with lock_of(self):
            before = self._snapshot.built(self.threads)
            threads = before.prototype.usable(self.threads)
            after = changes.with_added(before, items, names, tags, threads, replacing)
            steps = {int(math.log(each.size + 1, _RETUNING)) for each in (before, after)}
            self._snapshot = self._tuned(after) if len(steps) > 1 else after
            return np.arange(before.next_id, after.next_id)

    def _tuned(self, sites: Snapshot) -> Snapshot:
        """With the widening that its segments need to reach the recall target together."""
        target, widening = sites.options.get("recall"), 1.0
        if target and len(sites.segments) > 1:
            search, sample_of = partial(self._search, sites, radius=math.inf), _own(sites, math.inf)
            widening = tuned_together(search, sample_of, sites.size, sites.next_id, target)[0]
        return sites if widening == sites.widening else replace(sites, widening=widening)

    def remove(self, ids: ArrayLike | None = None, *, names: Any = None) -> None:
        """Remove the items of these ids or names, or none if one is not there.

        No id is ever used again. A call takes one pass over the ids of the index, so remove many
        at a time.

        >>> index = Index([0, 1, 5])
        >>> index.remove(1)
        >>> index.ids, index.knn([1], k=1).indices
        (array([0, 2]), array([[0]]))
        """
        with lock_of(self):
            before = self._snapshot.built(self.threads)
            threads = before.prototype.usable(self.threads)
            self._snapshot = changes.with_removed(before, _chosen(before, ids, names), threads)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one file for `load`. Whatever goes wrong, an older file stays whole.

        It replaces an index, but not another kind of file, nor one that has changed since this
        index read or wrote it (`ConflictError`), unless told to `overwrite`. Removed items are not
        written, which costs a rebuild of the segments that held them.
        """
        with lock_of(self):
            place, self._snapshot = Path(path).resolve(), self._snapshot.built(self.threads)
            with drafting(Path(path), self._stamps.get(place), overwrite) as draft:
                for segment in self._segments_to_save():
                    draft.add(segment)
                draft.finish(draft.erased(self._snapshot))
            self._stamps = {**self._stamps, place: draft.stamp}

    def _segments_to_save(self) -> Iterator[Segment]:
        snapshot, threads = self._snapshot, self._snapshot.prototype.usable(self.threads)
        segments = tuple(changes.purged(snapshot, part, threads) for part in snapshot.segments)
        self._snapshot = replace(snapshot, segments=segments)
        yield from segments

    def _built(self, snapshot: Snapshot) -> Snapshot:
        if (built := snapshot.built(self.threads)) is not snapshot:
            with lock_of(self):
                if self._snapshot is snapshot:
                    self._snapshot = built
        return built

    def edges(self, queries: Any = None, radius: ArrayLike | None = None) -> Array:
        """The matches of `within` as ascending rows of a query and an id, with no distances.

        With no queries they are the `pairs`. It is quicker than either.

        >>> Index([0, 1, 5]).edges(radius=4)
        array([[0, 1],
               [1, 2]])
        """
        sites = self._snapshot
        request = FindEdges(sites.next_id, later_only=queries is None)
        return self._answer(sites, request, queries, self._radius(radius))  # type: ignore[no-any-return]

    def weighted_counts(self, queries: Any, radii: ArrayLike, weights: ArrayLike) -> Array:
        """`count_curves`, in which the item of id i counts for `weights[i]`.

        >>> Index([0, 1, 5]).weighted_counts([0], [0.5, 9], [2, 0.5, 1])
        array([[2. , 3.5]])
        """
        if np.shape(weights) != (self.next_id,):
            raise ValueError(f"there are {self.next_id:,} ids, so give that many weights")
        return self._counts(Count, queries, radii, np.ascontiguousarray(weights, float))

    def answer(self, request: Request, queries: Queries) -> Any:
        """For code that holds several indexes as the parts of one, and merges their answers."""
        return self._search(self._snapshot, request, queries, None)

    def _sites(self) -> Snapshot:
        return self._snapshot

    def _answer(self, sites: Snapshot, request: Request, queries: Any, radius: Any) -> Any:
        prepared = not (sites.memory or (self._device and self._uses_gpu(sites)))
        if prepared and (found := sites.prepared.answer(request, queries, radius)) is not None:
            return found
        with using_threads(self.threads):
            asked = None if queries is None else read_queries(sites.read, queries, radius)
        target = sites.options.get("recall")
        if not (target and type(request) is FindNearest):
            return self._search(sites, request, asked, radius)
        search = partial(self._search, sites, radius=radius)
        sample_of = _own(sites, radius) if asked is None else asked.subset
        return checked(search, sample_of, request, asked, target, sites.tuned_medians)

    def _search(self, sites: Snapshot, request: Request, asked: Queries | None, radius: Any) -> Any:
        if self._device and self._uses_gpu(sites):
            return sites.on_device(self._device, self.threads).ask(request, asked, radius)
        if isinstance(request, FindNearest) and request.epsilon:
            sites = self._built(sites)  # such answers differ between methods, and must repeat
        if not sites.serves(sites.size if asked is None else len(asked.rows)):
            sites = self._built(sites)
        return sites.searcher(self.threads).ask(request, asked, radius)


def _own(sites: Snapshot, radius: Any) -> SampleOf:
    def sample_of(rows: Array) -> Queries:
        ids = sites.ids[rows]
        return Queries.of(space_of(sites, ids), radius_for_each(radius, sites.size)[rows], ids)

    return sample_of


def _chosen(snapshot: Snapshot, ids: Any, names: Any) -> Array:
    if (ids is None) == (names is None):
        raise TypeError("give either ids or names=")
    return changes.checked_ids(ids) if names is None else changes.ids_of(snapshot, names)
