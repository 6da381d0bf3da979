"""`ns.build`: a saved index of an array or a Parquet file that is larger than memory."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearspace._jit import Array
from nearspace.index import Index
from nearspace.index.arguments import refuse_recall
from nearspace.index.manifest import check_target, needed_again
from nearspace.index.pieces import fitted_to
from nearspace.index.storage import load
from nearspace.index.streaming import Rows, Stream
from nearspace.io.database import database, fetchable, parquet_file
from nearspace.io.reading import format_of, naming_file
from nearspace.limits import memory_budget
from nearspace.metrics import MetricLike
from nearspace.tables import Scale

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation


@dataclass(frozen=True)
class ArrayRows:
    array: Any

    overhead = 0

    def __len__(self) -> int:
        return int(self.array.shape[0])

    def piece(self, start: int, stop: int) -> Array:
        rows = np.array(self.array[start:stop], order="C", subok=np.ma.isMA(self.array))
        if isinstance(self.array, np.memmap) and self.array.mode != "c":  # "c" would lose its edits
            self.array._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]
        return rows.reshape(len(rows), -1) if rows.ndim > 2 else rows


class ParquetRows:
    overhead = 32 * 10**6  # DuckDB's buffers

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._opened() as file:
            self._count = len(file)

    def __len__(self) -> int:
        return self._count

    def piece(self, start: int, stop: int) -> dict[str, Any]:
        with self._opened() as file:
            wanted = map(fetchable, file.columns, (kind.id for kind in file.types))
            return dict(file.limit(stop - start, start).project(", ".join(wanted)).fetchnumpy())

    @contextmanager
    def _opened(self) -> Iterator["DuckDBPyRelation"]:
        with database() as (connection, _):
            connection.execute("SET threads = 1; SET enable_external_file_cache = false")
            connection.execute("SET disable_parquet_prefetching = true")  # of whole row groups
            with naming_file(self._path), parquet_file(connection, self._path) as file:
                yield file


def rows_in(data: Any, format: str | None = None) -> Rows:
    """The rows of an array, or of the .npy or Parquet file at a path."""
    if not isinstance(data, str | os.PathLike):
        if not getattr(data, "shape", ()) or not hasattr(data, "dtype"):
            raise TypeError(f"expected an array or the path of a file, not {type(data).__name__}")
        return ArrayRows(data)
    path = Path(data)
    kind = format_of(path, format)
    if kind not in ("numpy", "parquet") or path.suffix.lower() in (".gz", ".npz"):
        raise ValueError(f"{path}: only .npy and Parquet files can be read a piece at a time")
    if kind == "parquet":
        return ParquetRows(path)
    try:
        return ArrayRows(np.lib.format.open_memmap(path, "r"))
    except ValueError:
        raise ValueError(f"{path}: this is not a whole .npy file of plain values") from None


def build(
    data: Any,
    path: str | os.PathLike[str],
    metric: MetricLike = None,
    *,
    memory: int | str,
    scale: Scale | None = None,
    method: str = "auto",
    threads: int | None = None,
    recall: None = None,
) -> Index:
    """Index more data than fits in memory into the file `path`, and open that.

    `data` is a memory-mapped array (or any other that can be sliced by rows), or the path of an
    .npy or Parquet file. `memory`, such as "2GB", bounds what building and searching take beyond
    Python and its libraries. A metric that learns from data learns from a sample of all of it.
    The data is read twice. Each search passes over the file once, so ask many queries at a time.
    It is exact, and refuses a `recall`.

    >>> path = getfixture("tmp_path") / "line.nsi"
    >>> build(np.arange(1000.0), path, memory="64MB").knn([7.75], k=2).indices
    array([[8, 7]])
    """
    refuse_recall(recall, "under a memory budget")
    stream = Stream(rows_in(data), memory_budget(memory))
    check_target(Path(path))
    contents = stream.contents(partial(fitted_to, metric=metric, scale=scale), method, threads)
    stream.write(Path(path), contents, threads)
    return load(path, needed_again(contents.blank.metric), threads=threads)
