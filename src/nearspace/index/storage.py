"""Opening a saved index."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nearspace.index.container import Reader
from nearspace.index.index import Index
from nearspace.index.reading import read
from nearspace.index.writing import ConflictError
from nearspace.metrics import MetricLike

Result = TypeVar("Result")


def load(
    path: str | os.PathLike[str],
    metric: MetricLike = None,
    *,
    verify: bool = True,
    threads: int | None = None,
) -> Index:
    """Open a file that `Index.save` wrote. It is mapped, not copied, and no code in it is run.

    `metric` is only for an index that was saved with your own function: pass it again, and it is
    checked against stored distances. Checksums cost one pass over the file; `verify=False` skips
    those of floating-point arrays. A file that cannot be used raises `IndexFileError`.

    >>> path = getfixture("tmp_path") / "line.nsi"
    >>> Index([0, 1, 5]).save(path)
    >>> load(path).knn([4], k=1).indices
    array([[2]])
    """
    file = Reader(Path(path))
    file.verify(floats=verify, release=False)
    index = Index._of(read(file, metric, threads), threads)
    index._stamps = {file.path.resolve(): file.stamp}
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
