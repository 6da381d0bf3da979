"""`ns.read`: a file as data that the rest of the library accepts."""

from __future__ import annotations

import gzip
import logging
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nearspace.io.formats import FORMAT_OF_SUFFIX, READERS
from nearspace.io.options import Contents, ReadOptions
from nearspace.io.text import name_of, suffix_of
from nearspace.tables.parsing import Spelling
from nearspace.tables.table import DateOrder, DecimalMark, as_tuple

_NOT_READ = frozenset({"json", "jsonl", "ndjson", "zip", "h5", "hdf5", "pkl", "feather", "sdf"})


def read(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
    missing: str | float | Iterable[str | float] = (),
    text: str | Iterable[str] = (),
    encoding: str = "utf-8",
    part: str | None = None,
) -> Any:
    """Read a file as a `Table`, an array of coordinates, a list of strings, or `Bits`.

    The format comes from the name, which may end in .gz; `-` is standard input. Separator, header,
    title rows, decimal mark and the order of dates are worked out from the contents. Where the
    contents allow two readings, using that column raises a ValueError that names the option which
    settles it. Time and memory are linear in the size of the file.

    `format` is one of csv, lines, excel, parquet, numpy, xyz, ply, smiles and bits. `missing` lists
    codes that mean "no value", `text` lists columns to keep exactly as written, and `part` chooses
    a sheet of a workbook or an array of an .npz file.

    >>> file = getfixture("tmp_path") / "shops.csv"
    >>> _ = file.write_text("id;opened;area\\n007;31.01.2024;80,5\\n008;01.02.2024;-200\\n")
    >>> table = read(file, missing=-200)
    >>> table
    Table of 2 rows: id (text), opened (date), area (number)
    >>> table["area"].tolist()
    [80.5, nan]
    """
    spelling = Spelling(decimal, dates, as_tuple(missing))
    options = ReadOptions(format, header, separator, encoding, part, as_tuple(text), spelling)
    contents = read_contents(Path(path), options)
    if contents.invalid:
        raise ValueError(f"{name_of(Path(path))}: {contents.invalid[min(contents.invalid)]}")
    return contents.data


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """The data of a file with its labels. Its notes are logged, and every error names it."""
    reader = READERS[format_of(path, options.format)]
    with naming_file(path):
        contents = reader(path, options)
        if len(contents.data) == 0:
            raise ValueError("the file has no rows")
    for note in contents.notes:
        logging.getLogger("nearspace").warning("%s: %s", name_of(path), note)
    return contents


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """An error about the contents of this file says which it is."""
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise ValueError(f"{name_of(path)}: this is not a whole gzip file") from None
    except ValueError as error:
        raise ValueError(f"{name_of(path)}: {error}") from None


def format_of(path: Path, given: str | None) -> str:
    """The format that was asked for, by name or suffix, or else the one the name implies."""
    if given is not None:
        chosen = FORMAT_OF_SUFFIX.get(given.lower(), given.lower())
        if chosen not in READERS:
            raise ValueError(f"there is no format {given!r}; choose from {', '.join(READERS)}")
        return chosen
    suffix = suffix_of(path)
    if suffix == "nsi":
        raise ValueError(f"{path} is a saved index, which only search and index accept")
    if suffix in _NOT_READ:
        raise ValueError(f"{path}: .{suffix} files are not read; save it as CSV, Parquet or .npy")
    return FORMAT_OF_SUFFIX.get(suffix, "text")
