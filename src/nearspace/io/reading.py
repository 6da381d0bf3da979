"""`ns.read`: a file as data that the rest of the library accepts.

A new format is a function that gives `Contents`, and a line in `FORMATS`.
"""

import itertools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearspace.io import arrays, clouds, molecules, tabular
from nearspace.io.contents import Contents, ReadOptions, written_from
from nearspace.io.delimited import first_lines, holds_table, read_csv, read_delimited
from nearspace.io.text import STANDARD_INPUT, NotText, blocks_of, lines_in, name_of, suffix_of
from nearspace.tables.parsing import Spelling
from nearspace.tables.table import DateOrder, DecimalMark, as_tuple, distinct_names

Reader = Callable[[Path, ReadOptions], Contents]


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

    `format` overrides the name, as in "csv", "lines" or "smiles"; docs/files.md lists them all.
    `missing` lists codes that mean "no value", `text` lists columns to keep exactly as written, and
    `part` chooses a sheet of a workbook, an array of an .npz file or a list in a JSON object.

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
    reader = FORMATS[format_of(path, options.format)].reader
    with naming_file(path):
        contents = reader(path, options)
        if len(contents.data) == 0:
            raise ValueError("the file has no rows")
    for note in contents.notes:
        logging.getLogger("nearspace").warning("%s: %s", name_of(path), note)
    if not options.keep_written:
        return replace(contents, written=None)
    if contents.written is None and isinstance(contents.data, np.ndarray):
        columns = contents.data.reshape(len(contents.data), -1).T
        cells = dict(zip(distinct_names([""] * len(columns)), columns, strict=True))
        return replace(contents, written=written_from(cells))
    return contents


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """An error about the contents of this file says which it is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name_of(path)}: {error}") from None


def format_of(path: Path, given: str | None) -> str:
    """The format that was asked for, by name or suffix, or else the one the name implies."""
    if given is not None:
        chosen = _FORMAT_OF_SUFFIX.get(given.lower(), given.lower())
        if chosen not in FORMATS:
            raise ValueError(f"there is no format {given!r}; choose from {', '.join(FORMATS)}")
        return chosen
    if suffix_of(path) == "nsi":
        raise ValueError(f"{path} is a saved index, which only search and index accept")
    return _FORMAT_OF_SUFFIX.get(suffix_of(path), "text")


def _from_text(parse: Callable[[Iterable[str]], Contents]) -> Reader:
    return lambda path, options: parse(blocks_of(path, options.encoding))


def _of_lines(blocks: Iterable[str]) -> Contents:
    if lines := list(filter(None, lines_in(blocks))):
        return Contents(lines)
    raise ValueError("the file is empty")


def _read_text(path: Path, options: ReadOptions) -> Contents:
    """A file whose name tells no format. Only plain text may turn out to be one item a line."""
    plain = suffix_of(path) in ("", "txt") or options.format is not None
    blocks = blocks_of(path, options.encoding)
    try:
        first = next(blocks, "\n")
    except NotText:
        if plain:
            raise
        raise _unknown(path, f"it is not {options.encoding} text (see --encoding)") from None
    lines, blocks = first_lines(first.lstrip("\n") or "\n"), itertools.chain([first], blocks)
    if options.separator or options.header:
        return read_delimited(blocks, options)
    if lines[0].startswith("#FPS1"):
        return molecules.of_fps(blocks)
    if re.match(r">.*\n[A-Za-z*-]{10,}\n", first):
        return molecules.of_fasta(blocks)
    if tabular.starts_json(lines[0]):
        return tabular.of_json("".join(blocks), options)
    if arrays.are_word_vectors(lines):
        return arrays.of_word_vectors(blocks)
    if holds_table(first, plain, path == STANDARD_INPUT):
        return read_delimited(blocks, options)
    if plain:
        return _of_lines(blocks)
    raise _unknown(path, "it is not plainly one table")


def _unknown(path: Path, why: str) -> ValueError:
    return ValueError(
        f"the suffix .{suffix_of(path)} names no format that is read, and {why}; "
        f"give --format (format= in ns.read) as one of {', '.join(FORMATS)}"
    )


def _read_smiles(path: Path, options: ReadOptions) -> Contents:
    kind = format_of(path, None)
    if kind not in ("csv", "excel", "parquet", "json", "jsonl"):
        return molecules.read_smiles(path, options)
    return molecules.of_smiles_column(FORMATS[kind].reader(path, replace(options, header=True)))


class Format(NamedTuple):
    reader: Reader
    suffixes: str


FORMATS = {
    "csv": Format(read_csv, "csv tsv tab"),
    "text": Format(_read_text, "txt"),
    "lines": Format(_from_text(_of_lines), ""),
    "excel": Format(tabular.read_excel, "xlsx xlsm xlsb xls ods"),
    "parquet": Format(tabular.read_parquet, "parquet pq"),
    "json": Format(tabular.read_json, "json geojson"),
    "jsonl": Format(tabular.read_jsonl, "jsonl ndjson"),
    "numpy": Format(arrays.read_numpy, "npy npz"),
    "bits": Format(arrays.read_bits, ""),
    "word2vec": Format(_from_text(arrays.of_word_vectors), "vec glove"),
    "fvecs": Format(partial(arrays.read_vecs, np.dtype("<f4")), "fvecs"),
    "bvecs": Format(partial(arrays.read_vecs, np.dtype("u1")), "bvecs"),
    "xyz": Format(clouds.read_xyz, "xyz pts"),
    "ply": Format(clouds.read_ply, "ply"),
    "obj": Format(clouds.read_obj, "obj"),
    "off": Format(clouds.read_off, "off"),
    "stl": Format(clouds.read_stl, "stl"),
    "las": Format(clouds.read_las, "las laz"),
    "pcd": Format(clouds.read_pcd, "pcd"),
    "smiles": Format(_read_smiles, "smi smiles"),
    "sdf": Format(molecules.read_sdf, "sdf sd mol"),
    "fps": Format(_from_text(molecules.of_fps), "fps"),
    "fasta": Format(_from_text(molecules.of_fasta), "fasta fa fas faa fna"),
}
_FORMAT_OF_SUFFIX = {suffix: name for name, x in FORMATS.items() for suffix in x.suffixes.split()}
