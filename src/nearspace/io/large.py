"""`ns.build`: a saved index of an array or a Parquet file that is larger than memory."""

import math
import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nearspace._jit import Array, on_progress, report_progress
from nearspace.index import Index
from nearspace.index.changes import segment_like
from nearspace.index.manifest import check_target, drafting, needed_again
from nearspace.index.pieces import (
    bytes_of,
    concatenated,
    fitted_to,
    items_within,
    read_piece,
    rows_among,
    rows_of,
)
from nearspace.index.snapshot import Snapshot, for_recall
from nearspace.index.storage import load_tuned
from nearspace.io.contents import Contents, RowNames
from nearspace.io.reading import format_of, naming_file
from nearspace.io.tabular import parquet_errors, parquet_file, with_distinct_names
from nearspace.limits import LEAST_MEMORY, MOST_ITEMS, memory_budget
from nearspace.metrics import MetricLike
from nearspace.points.names import Names
from nearspace.search.ids import spaced
from nearspace.search.method import Workload
from nearspace.search.planner import plan
from nearspace.search.segment import distinct
from nearspace.search.tags import Tag, extended, without_tags
from nearspace.space import Space
from nearspace.tables import Scale, Table, as_table, is_table, schema_of
from nearspace.tables.table import as_tuple

_BATCH_BYTES = 1 << 18
_GLANCE = 256  # rows that show how large an item is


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


RowsOnDisk = ArrayRows | ParquetRows  # `overhead` is the bytes that reading takes besides the rows


def rows_in(data: Any, format: str | None = None) -> RowsOnDisk:
    """The rows of an array, or of the .npy or Parquet file at a path, to be read in pieces."""
    rows = data if isinstance(data, RowsOnDisk) else _opened(data, format)
    if not 0 < len(rows) <= MOST_ITEMS:
        raise ValueError(f"there are {len(rows):,} rows, not from 1 to {MOST_ITEMS:,}")
    return rows


def _opened(data: Any, format: str | None) -> RowsOnDisk:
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
    recall: float | None = None,
    names: str | bool = False,
    tags: str | Sequence[str] = (),
) -> Index:
    """Index more data than fits in memory into the file `path`, and open that.

    `data` is a memory-mapped array (or any other that can be sliced by rows), or the path of an
    .npy or Parquet file. `memory`, such as "2GB", bounds what building and searching take beyond
    Python and its libraries. A metric that learns from data learns from a sample of all of it.
    `names` is the column that names the rows, or True for the ids or text that the table has.
    Unlike those of `Index`, these names may repeat. `tags` lists columns to filter by, which are
    not compared.

    The data is read twice. Each search passes over the file once, so ask many queries at a time.
    With a `recall`, each segment is tuned to it, and then all of them together.

    >>> path = getfixture("tmp_path") / "line.nsi"
    >>> build(np.arange(1000.0), path, memory="64MB").knn([7.75], k=2).indices
    array([[8, 7]])
    """
    rows, budget, tags = rows_in(data), memory_budget(memory), as_tuple(tags)
    if (room := budget - rows.overhead) < LEAST_MEMORY:
        least = (LEAST_MEMORY + rows.overhead) // 10**6
        raise ValueError(f"for this kind of file the memory budget must be at least {least}MB")
    check_target(Path(path))
    column = names if isinstance(names, str) else None

    def typed(piece: Any) -> Any:
        return as_table(piece, text=[column or ""]) if is_table(piece) else piece

    prototype, limit = _learned(rows, room, lambda x: without_tags(typed(x), metric, scale, tags))
    first = read_piece(prototype, rows.piece(0, min(limit, len(rows))), 0)
    method, options = for_recall(prototype, method, recall, None)
    chosen = plan(Workload(first, usable := first.usable(threads)), method)
    snapshot = Snapshot(prototype, (), chosen, len(rows), len(rows), method, options, budget, limit)
    del first
    heading, runs, values = None, list[Any](), dict[str, Tag]()
    with drafting(Path(path)) as draft:
        for start, piece in _pieces(rows, limit, "Indexing"):
            ids = np.arange(start, min(start + limit, len(rows)), dtype=np.int32)
            space, id_map = distinct(read_piece(prototype, piece, start), ids)
            with on_progress(None):
                draft.add(segment_like(snapshot, Workload(space, usable), id_map))
            piece, schema = typed(piece) if names or tags else piece, schema_of(prototype.metric)
            if names and (named := RowNames.of(Contents(piece), column, schema).first):
                heading = named[0]
                runs += map(draft.stored, Names().plus(start, named[1]).runs)
            if tags:
                piece = piece if isinstance(piece, Table) else Table.of_array(piece)
                values = extended(values, {name: piece[name] for name in tags}, len(ids))
            del piece, space, id_map
        headed = Names(heading, column, tuple(runs)) if heading else None
        draft.finish(replace(snapshot, names=headed, tags=values))
    return load_tuned(path, needed_again(prototype.metric), threads)


def _pieces(rows: RowsOnDisk, size: int, label: str) -> Iterator[tuple[int, Any]]:
    for start in range(0, count := len(rows), size):
        yield start, rows.piece(start, min(start + size, count))
        report_progress(label, min(start + size, count), count)


def _sample(rows: RowsOnDisk, room: int) -> tuple[Any, Array]:
    """As many rows as one segment could hold, from all over the data, and their numbers."""
    glance = min(len(rows), _GLANCE)
    size = items_within(room, bytes_of(rows.piece(0, glance)) / glance)
    chosen, parts = spaced(len(rows), size), []
    for start, piece in _pieces(rows, size, "Sampling"):
        low, high = chosen.searchsorted([start, start + size])
        parts.append(rows_of(piece, chosen[low:high] - start))
    return concatenated(parts), chosen


def _learned(rows: RowsOnDisk, room: int, arguments: Callable[[Any], Any]) -> tuple[Space, int]:
    """The prototype, and the rows in a segment. `arguments` gives those of `Space.of` for rows."""
    sample, chosen = _sample(rows, room)
    with rows_among(chosen):
        data, metric, scale = arguments(sample)
        fitted = fitted_to(data, chosen, metric, scale)
    glance = rows_of(sample, few := spaced(len(chosen), _GLANCE))
    with rows_among(chosen[few]):
        points = fitted.read(glance)
    limit, count = items_within(room, max(bytes_of(glance), bytes_of(points)) / len(few)), len(rows)
    limit = math.ceil(count / math.ceil(count / limit)) if count > limit else limit
    return Space(points.take(np.arange(0)), fitted), limit
