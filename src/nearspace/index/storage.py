"""Opening a saved index."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from nearspace._jit import thread_count
from nearspace.index.container import Reader
from nearspace.index.index import Index
from nearspace.index.manifest import ConflictError, read, with_structures
from nearspace.index.paged import PagedIndex
from nearspace.index.pieces import bytes_of, items_within
from nearspace.index.snapshot import Snapshot
from nearspace.limits import memory_budget
from nearspace.metrics import MetricLike
from nearspace.stored import stored

Result = TypeVar("Result")

_SEARCH_COPIES = 4  # a segment is searched while the items of another are the queries


def load(
    path: str | os.PathLike[str],
    metric: MetricLike = None,
    *,
    memory: int | str | None = None,
    verify: bool = True,
    threads: int | None = None,
) -> Index:
    """Open a file that `Index.save` wrote. No code in it is run.

    `metric` is only for an index that was saved with your own function: pass it again, and it is
    checked against stored distances. The file is read into memory and checked; `verify=False` skips
    the checksums of floating-point arrays. A file that cannot be used raises `IndexFileError`.
    Under a `memory` budget, or the one that `build` was given, each search reads the file anew.

    >>> path = getfixture("tmp_path") / "line.nsi"
    >>> Index([0, 1, 5]).save(path)
    >>> load(path).knn([4], k=1).indices
    array([[2]])
    """
    file = Reader(Path(path), thread_count(threads))
    budget = None if memory is None else memory_budget(memory)
    with file.parsing():
        if built_for := file.manifest["index"]["memory"]:
            budget = budget or memory_budget(built_for)
    file.checks_floats = verify or budget is not None  # a file that is read again may have changed
    snapshot = read(file, metric, lazily=budget is not None)
    if budget is None:
        with file.parsing():  # a rebuild is the first to read some of the facts
            index = Index._of(with_structures(snapshot, threads), threads)
    else:
        index = PagedIndex._over(file, _under(budget, snapshot, file.path), threads)
    index._stamps = {file.place: file.stamp}
    return index


def _under(budget: int, snapshot: Snapshot, path: Path) -> Snapshot:
    if budget == snapshot.memory:
        return snapshot
    sizes = [bytes_of(segment) for segment in snapshot.segments]
    if (needed := _SEARCH_COPIES * max(sizes, default=0)) > budget:
        raise ValueError(
            f"searching {path} takes {needed / 1e6:,.0f}MB, "
            f"over the budget of {budget / 1e6:,.0f}MB: build it again under that budget"
        )
    limit = items_within(budget, sum(sizes) / max(snapshot.size, 1))
    return replace(snapshot, memory=budget, segment_limit=limit)


@stored("index._reopened")
def _reopened(path: Path, stamp: bytes, metric: Any, memory: int, threads: int | None) -> Index:
    """What the pickle of a `PagedIndex` opens as."""
    index = load(path, metric, memory=memory, threads=threads)
    if stamp not in index._stamps.values():
        raise ValueError(f"{path} has changed since this index was pickled: load it instead")
    return index


def update(
    path: str | os.PathLike[str], change: Callable[[Index], Result], metric: MetricLike = None
) -> Result:
    """Load an index, change it and save it, starting again if another writer got there first.

    >>> path = getfixture("tmp_path") / "line.nsi"
    >>> Index([0, 1, 5]).save(path)
    >>> update(path, lambda index: index.add([7, 8]))
    array([3, 4])
    """
    while True:
        index = load(path, metric)
        result = change(index)
        try:
            index.save(path)
        except ConflictError:
            continue
        return result
