"""`ns.build`: a saved index of an array or a Parquet file that is larger than memory."""

import mmap
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.index import Index
from nearspace.index.manifest import check_target, needed_again
from nearspace.index.pieces import Rows, Stream, fitted_to
from nearspace.index.storage import load
from nearspace.io.reading import format_of, naming_file
from nearspace.io.tabular import parquet_errors, parquet_file, with_distinct_names
from nearspace.limits import memory_budget
from nearspace.metrics import MetricLike
from nearspace.search.arguments import refuse_recall
from nearspace.tables import Scale

_BATCH_BYTES = 1 << 18


@dataclass(frozen=True)
class ArrayRows:
    array: Any

    overhead = 0

    def __len__(self) -> int:
        return int(self.array.shape[0])

    def piece(self, start: int, stop: int) -> Array:
        rows = np.array(self.array[start:stop], order="C", subok=np.ma.isMA(self.array))
        # A copy of a mapped array is a memmap that has no map, and mode "c" would lose its edits.
        mapped = getattr(self.array, "_mmap", None)
        if mapped is not None and self.array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
            mapped.madvise(mmap.MADV_DONTNEED)
        return rows.reshape(len(rows), -1) if rows.ndim > 2 else rows


class ParquetRows:
    """Pieces are Arrow tables. Asking for them in order costs one pass over the file."""

    overhead = 32 * 10**6  # Arrow's buffers

    def __init__(self, path: Path) -> None:
        self._path = path
        with naming_file(path), parquet_errors():
            self._file = parquet_file(path.resolve(strict=True), buffer_size=1 << 16)
        self._rewind()

    def __len__(self) -> int:
        return int(self._file.metadata.num_rows)

    def _rewind(self) -> None:
        size = self._path.stat().st_size / (len(self) + 1) + 8 * self._file.metadata.num_columns
        self._batches = self._file.iter_batches(int(_BATCH_BYTES / size) + 1, use_threads=False)
        self._held: list[Any] = []
        self._first = self._end = 0  # the rows that are held

    def piece(self, start: int, stop: int) -> Any:
        import pyarrow as pa

        if start < self._first:
            self._rewind()
        with naming_file(self._path), parquet_errors():
            while self._end < stop:
                self._held.append(batch := next(self._batches))
                self._end += len(batch)
        rows = pa.Table.from_batches(self._held).slice(start - self._first, stop - start)
        while self._held and self._first + len(self._held[0]) <= stop:
            self._first += len(self._held.pop(0))
        # Taking copies the rows, so that the piece is no larger than it seems.
        return with_distinct_names(rows.take(np.arange(len(rows))))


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
    snapshot = stream.snapshot(partial(fitted_to, metric=metric, scale=scale), method, threads)
    stream.write(Path(path), snapshot, threads)
    return load(path, needed_again(snapshot.prototype.metric), threads=threads)
