"""Writing results as CSV, JSON or Parquet, a batch at a time and never half a file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearspace.io.database import database, quoted

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Some rows of a result, by column. Text is an array of objects; a masked value is an empty cell.
Batch = Mapping[str, NDArray[Any]]

_COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "tsv": "FORMAT csv, DELIMITER '\t'",
    "json": "FORMAT json",
    "jsonl": "FORMAT json",
    "parquet": "FORMAT parquet",
}
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_SOME_FORMULA = re.compile(f"\0(?:{_FORMULA.pattern})")
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass
class Written:
    """How many rows were written, and how many cells were kept from running as formulas."""

    rows: int = 0
    escaped: int = 0


def output_format(path: Path) -> str:
    """The format that a file's name asks for."""
    suffix = path.suffix.lower().removeprefix(".") or "csv"
    if suffix not in _COPY_OPTIONS:
        raise ValueError(f"cannot write {path}: end its name in .{', .'.join(_COPY_OPTIONS)}")
    return suffix


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a destination that is an input or cannot be written."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_file() and any(file.exists() and path.samefile(file) for file in inputs):
        raise ValueError(f"will not write over the input {path}; choose another name")


def write_rows(batches: Iterable[Batch], write: Callable[[bytes], object], format: str) -> Written:
    """Write at least one batch, holding only one in memory. Only CSV and TSV alter any text."""
    written = Written()
    with database() as (connection, folder):
        piece = folder / "piece"
        if format == "parquet":
            pieces = _as_parquet(connection, piece, _counted(batches, written))
        else:
            pieces = _pieces(connection, piece, _counted(batches, written), format, written)
        for part in _as_json_array(pieces) if format == "json" else pieces:
            write(part)
    return written


def _counted(batches: Iterable[Batch], written: Written) -> Iterator[Batch]:
    for batch in batches:
        written.rows += len(next(iter(batch.values())))
        yield batch


def _select(connection: DuckDBPyConnection, batch: Batch) -> str:
    """SQL for the rows of a batch, with types that do not depend on which values it holds."""
    columns = {f"c{i}": _contiguous(values) for i, values in enumerate(batch.values())}
    connection.register("batch", columns)
    casts = ("::VARCHAR" if values.dtype.kind in "OU" else "" for values in batch.values())
    named = zip(columns, casts, map(quoted, batch), strict=True)
    return f"SELECT {', '.join(f'{c}{cast} AS {name}' for c, cast, name in named)} FROM batch"


def _contiguous(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "U" or (values.dtype.kind == "O" and np.ma.isMaskedArray(values)):
        return np.where(np.ma.getmaskarray(values), np.array(None), np.ma.getdata(values))
    return values if values.flags.c_contiguous else values.copy()


def _as_parquet(
    connection: DuckDBPyConnection, piece: Path, batches: Iterable[Batch]
) -> Iterator[bytes]:
    connection.execute("SET memory_limit = '512MB'")  # the rest waits on disk
    for position, batch in enumerate(batches):
        verb = "INSERT INTO gathered" if position else "CREATE TABLE gathered AS"
        connection.execute(f"{verb} {_select(connection, batch)}")
    connection.execute("COPY gathered TO ? (FORMAT parquet)", [str(piece)])
    with piece.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")


def _pieces(
    connection: DuckDBPyConnection,
    piece: Path,
    batches: Iterable[Batch],
    format: str,
    written: Written,
) -> Iterator[bytes]:
    for position, batch in enumerate(batches):
        options = _COPY_OPTIONS[format]
        if format in ("csv", "tsv"):
            options += f", HEADER {position == 0}"
            written.escaped += 0 if position else sum(map(is_formula, batch))
            batch = {_inert(name): _inert_cells(cells, written) for name, cells in batch.items()}
        connection.execute(f"COPY ({_select(connection, batch)}) TO ? ({options})", [str(piece)])
        yield piece.read_bytes()


def _as_json_array(pieces: Iterable[bytes]) -> Iterator[bytes]:
    opening = b"[\n"
    for lines in filter(None, pieces):
        yield opening + lines.rstrip(b"\n").replace(b"\n", b",\n")
        opening = b",\n"
    yield b"[]\n" if opening == b"[\n" else b"\n]\n"


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would evaluate this cell. A signed number is only a number."""
    return _FORMULA.match(text) is not None and not _SIGNED_NUMBER.fullmatch(text)


def _inert(text: str) -> str:
    return "'" + text if is_formula(text) else text


def _inert_cells(values: NDArray[Any], written: Written) -> NDArray[Any]:
    if values.dtype.kind not in "OU":
        return values
    cells = _contiguous(values).tolist()
    if not _SOME_FORMULA.search("\0" + "\0".join(filter(None, cells))):  # far quicker, as a rule
        return values
    escaped = {cell: "'" + cell for cell in set(cells) if cell and is_formula(cell)}
    if not escaped:
        return values
    written.escaped += sum(cell in escaped for cell in cells)
    return np.array([escaped.get(cell, cell) for cell in cells], dtype=object)
