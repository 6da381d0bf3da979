"""Writing results as CSV, JSON or Parquet, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nearspace._jit import Array

# Some rows of a result, by column. Text is an array of objects; a masked value is an empty cell.
Batch = Mapping[str, Array]

_FORMATS = ("csv", "tsv", "json", "jsonl", "parquet")


@dataclass
class Tally:
    """How many rows were written, and how many cells were kept from running as formulas."""

    rows: int = 0
    escaped: int = 0


def output_format(path: Path) -> str:
    """The format that a file's name asks for."""
    suffix = path.suffix.lower().removeprefix(".") or "csv"
    if suffix not in _FORMATS:
        raise ValueError(f"cannot write {path}: end its name in .{', .'.join(_FORMATS)}")
    return suffix


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a destination that is an input or cannot be written."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_file() and any(file.exists() and path.samefile(file) for file in inputs):
        raise ValueError(f"will not write over the input {path}; choose another name")


def write_rows(batches: Iterable[Batch], write: Callable[[bytes], object], format: str) -> Tally:
    """Write at least one batch, holding only one in memory. Only CSV and TSV alter any text."""
    from nearspace.io import encoders

    tally = Tally()
    batches = _counted(batches, tally)
    if format == "parquet":
        pieces = encoders.parquet(batches)
    elif format in ("csv", "tsv"):
        pieces = _delimited(batches, "," if format == "csv" else "\t", tally)
    else:
        pieces = map(encoders.json_lines, batches)
    for piece in _as_json_array(pieces) if format == "json" else pieces:
        write(piece)
    return tally


def _counted(batches: Iterable[Batch], tally: Tally) -> Iterator[Batch]:
    for batch in batches:
        tally.rows += len(next(iter(batch.values())))
        yield batch


def _delimited(batches: Iterable[Batch], separator: str, tally: Tally) -> Iterator[bytes]:
    from nearspace.io import encoders

    for position, batch in enumerate(batches):
        header = {name: np.array([name], object) for name in batch}
        for rows in [batch] if position else [header, batch]:
            lines, escaped = encoders.delimited(rows, separator)
            tally.escaped += escaped
            yield lines


def _as_json_array(pieces: Iterable[bytes]) -> Iterator[bytes]:
    opening = b"[\n"
    for lines in filter(None, pieces):
        yield opening + lines.rstrip(b"\n").replace(b"\n", b",\n")
        opening = b",\n"
    yield b"[]\n" if opening == b"[\n" else b"\n]\n"
