"""The index: every kind of query, over any data and metric."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.approximate import Graph, Recall
from nearspace.index import changes
from nearspace.index.arguments import (
    checked_epsilon,
    checked_k,
    checked_radii,
    checked_threads,
    radius_for_each,
)
from nearspace.index.contents import Contents, build_contents
from nearspace.index.locks import lock_of
from nearspace.index.manifest import drafting, from_pickle, to_pickle
from nearspace.index.planner import Plan, with_recall
from nearspace.index.provisional import Provisional
from nearspace.index.recalled import Deferred, own_neighbors
from nearspace.metrics import Metric, MetricLike
from nearspace.search import queries as ask
from nearspace.search.batch import Batch, ascending_ids
from nearspace.search.labels import members_of
from nearspace.search.results import Matches, Neighbors, Pairs
from nearspace.search.segment import Segment
from nearspace.space import Space
from nearspace.tables import Scale

Part = TypeVar("Part")


class Index:
    """Exact search: every answer is what a scan with `distance` gives, ordered by (distance, id).

    The index copies `data`. An item's id is its row number. `method` is "auto" or the name of one,
    to which `options` are passed. `threads` defaults to all cores. `scale` is "standard", "robust",
    "range" or "none"; without it tables are scaled by column and coordinates stay raw.

    With a `recall` such as 0.95, `knn` may miss the rest of the true neighbors. The index tunes a
    graph on sites that it holds back, or on `sample_queries`, and stays exact if that is as fast.
    The own neighbors of vectors need no graph, so theirs is built at the first other use.

    >>> index = Index([[0, 0], [1, 0], [0, 3]])
    >>> distances, indices = index.knn([0, 1], k=2)
    >>> indices
    array([[0, 1]])
    """

    _stamps: Mapping[Path, bytes] = {}  # of the files that it has read or written, at that time

    def __init__(
        self,
        data: Any,
        metric: MetricLike = None,
        method: str = "auto",
        threads: int | None = None,
        *,
        scale: Scale | None = None,
        recall: float | None = None,
        sample_queries: Any = None,
        **options: Any,
    ) -> None:
        space = Space.of(data, metric, scale)
        if options and recall is not None:
            raise TypeError(f"unexpected option {next(iter(options))!r}: a recall needs no other")
        method, tuning = with_recall(space, method, recall, sample_queries)
        options |= tuning
        self.threads = checked_threads(threads)
        plain = method == "auto" and not options
        start = Provisional.of(space) if plain else Deferred.of(space, options)
        self._contents: Contents = start or build_contents(
            space, method, options, space.usable(threads)
        )

    @classmethod
    def _of(cls, contents: Contents, threads: int | None) -> Self:
        index = cls.__new__(cls)
        index.threads, index._contents = threads, contents
        return index

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_contents": to_pickle(self._built(self._contents))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._contents = from_pickle(state["_contents"], state["threads"])

    def __copy__(self) -> Self:
        """A copy shares the contents, which never change."""
        index = type(self).__new__(type(self))
        vars(index).update(vars(self))
        return index

    def __len__(self) -> int:
        return self._contents.size

    def __repr__(self) -> str:
        return f"Index({len(self):,} items, {self.plan.method})"

    @property
    def metric(self) -> Metric:
        return self._contents.blank.metric

    @property
    def plan(self) -> Plan:
        """Which method runs, and why."""
        return self._built(self._contents).outcome

    @property
    def recall(self) -> Recall | None:
        """For new queries: the lowest recall measured at k = 10 in any part, or None if exact."""
        methods = (segment.method for segment in self._built(self._contents).segments)
        measured = (method.recall for method in methods if isinstance(method, Graph))
        return min(filter(None, measured), key=lambda recall: recall.value, default=None)

    @property
    def ids(self) -> Array:
        """The ids of the items, ascending."""
        return ascending_ids([members_of(part.labels)[1] for part in self._contents.segments])

    def add(self, items: Any) -> Array:
        """Add items, or one, and return their new ids. If it fails, nothing has changed.

        On average an item costs a small multiple of its share of one build. What the metric learned
        from the first data, such as a table's scaling, stays as it is.

        >>> index = Index([0, 1, 5])
        >>> index.add([4, 9]), index.knn([8], k=2).indices
        (array([3, 4]), array([[4, 2]]))
        """
        with lock_of(self):
            before = self._contents.built(self.threads)
            self._contents = changes.with_added(before, items, before.blank.usable(self.threads))
            return np.arange(before.next_id, self._contents.next_id)

    def remove(self, ids: ArrayLike) -> None:
        """Remove the items of these ids, or none if one is not there. No id is ever used again.

        A call takes one pass over the ids of the index, so remove many at a time.

        >>> index = Index([0, 1, 5])
        >>> index.remove(1)
        >>> index.ids, index.knn([1], k=1).indices
        (array([0, 2]), array([[0]]))
        """
        with lock_of(self):
            before = self._contents.built(self.threads)
            segments, threads = self._each(before.segments), before.blank.usable(self.threads)
            self._contents = changes.with_removed(before, segments, ids, threads)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one file for `load`. Whatever goes wrong, an older file stays whole.

        It replaces an index, but not another kind of file, nor one that has changed since this
        index read or wrote it (`ConflictError`), unless told to `overwrite`. Removed items are not
        written, which costs a rebuild of the segments that held them.
        """
        with lock_of(self):
            place, self._contents = Path(path).resolve(), self._contents.built(self.threads)
            with drafting(Path(path), self._stamps.get(place), overwrite) as draft:
                for segment in self._segments_to_save():
                    draft.add(segment)
                contents = self._contents
                if captions := contents.captions:
                    runs = tuple(map(draft.stored, self._each(captions.runs)))
                    contents = replace(contents, captions=replace(captions, runs=runs))
                draft.finish(contents)
            self._stamps = {**self._stamps, place: draft.stamp}

    def _each(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Parts of the contents in turn. An index on disk lets go of each before the next."""
        return iter(parts)

    def _segments_to_save(self) -> Iterator[Segment]:
        contents, threads = self._contents, self._contents.blank.usable(self.threads)
        segments = tuple(changes.purged(contents, part, threads) for part in contents.segments)
        self._contents = replace(contents, segments=segments)
        yield from segments

    def _built(self, contents: Contents) -> Contents:
        if (built := contents.built(self.threads)) is not contents:
            with lock_of(self):
                if self._contents is contents:
                    self._contents = built
        return built

    def _batch(self, contents: Contents, queries: Any) -> Batch:
        threads = contents.blank.usable(self.threads)
        points = None if queries is None else contents.blank.read(queries)
        if not contents.serves(contents.size if points is None else len(points)):
            contents = self._built(contents)
        if points is None:
            return Batch.of_sites(contents.segments, threads)
        return Batch.of_queries(contents.segments, points, threads)

    def knn(
        self,
        queries: Any = None,
        *,
        k: int = 10,
        radius: ArrayLike | None = None,
        epsilon: float = 0.0,
    ) -> Neighbors:
        """The k nearest sites to each query, or to each site with itself left out.

        With a `radius`, rows are padded with -1 and infinity. With `epsilon`, the i-th distance is
        at most 1 + epsilon times the true i-th, and the search may be faster.

        >>> Index([0, 1, 5]).knn(k=1).indices.ravel()
        array([1, 0, 1])
        """
        contents, own = self._contents, queries is None
        k = checked_k(k, contents.size - own if radius is None else math.inf, own)
        radius = math.inf if radius is None else radius
        if epsilon == 0 and (found := contents.lone.nearest(queries, k, radius)) is not None:
            return found
        epsilon = checked_epsilon(epsilon)
        if own and not epsilon and (found := own_neighbors(contents, k, radius, self.threads)):
            return found
        batch = self._batch(self._built(contents) if epsilon else contents, queries)
        radii = radius_for_each(radius, len(batch))
        return ask.nearest(batch, k, radii, epsilon, contents.next_id)

    def within(self, queries: Any = None, radius: ArrayLike | None = None) -> Matches:
        """Every site within a closed radius of each query. `radius` is one number, or one each.

        >>> Index([0, 1, 5]).within([0.75], 1)[0]
        (array([0.25, 0.75]), array([1, 0]))
        """
        contents = self._contents
        if (found := contents.lone.within(queries, radius)) is not None:
            return found
        batch = self._batch(contents, queries)
        return ask.within(batch, radius_for_each(radius, len(batch)), contents.next_id)

    def count(self, queries: Any = None, radius: ArrayLike | None = None) -> Array:
        """How many sites `within` would return for each query, without listing them.

        >>> Index([0, 1, 5]).count(radius=4)
        array([1, 2, 1])
        """
        contents = self._contents
        if (found := contents.lone.count(queries, radius)) is not None:
            return found
        batch = self._batch(contents, queries)
        return ask.counts(batch, radius_for_each(radius, len(batch))[:, None])[:, 0]

    def count_curves(self, queries: Any = None, radii: ArrayLike | None = None) -> Array:
        """`count` at each of several radii, in one pass: a row for each query.

        >>> Index([0, 1, 5]).count_curves([0], [0.5, 1, 9])
        array([[1, 2, 3]])
        """
        steps, places = np.unique(checked_radii(radii).ravel(), return_inverse=True)
        batch = self._batch(self._contents, queries)
        if not len(steps):
            return np.zeros((len(batch), 0), np.int64)
        return ask.counts(batch, np.broadcast_to(steps, (len(batch), len(steps))))[:, places]

    def pairs(self, radius: float) -> Pairs:
        """Every pair of sites within a closed radius, ordered by (left, distance, right).

        >>> Index([0, 1, 5]).pairs(4)
        Pairs(left=[0 1], right=[1 2], distances=[1. 4.])
        """
        contents = self._contents
        batch = self._batch(contents, None)
        radii = radius_for_each(float(radius), len(batch))
        return Pairs.of(ask.within(batch, radii, contents.next_id, later_only=True))

    def pair_counts(self, radii: ArrayLike) -> Array:
        """How many `pairs` there are at each radius, in one pass and in linear memory.

        >>> Index([0, 1, 5]).pair_counts([1, 4, 5])
        array([1, 2, 3])
        """
        steps, places = np.unique(checked_radii(radii).ravel(), return_inverse=True)
        if not len(steps):
            return np.zeros(0, np.int64)
        return ask.pair_counts(self._batch(self._contents, None), steps)[places]
