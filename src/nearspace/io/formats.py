"""A reader for each kind of file. A new format is a function here and an entry in `READERS`."""

from __future__ import annotations

import io
import itertools
import shutil
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearspace.extras import extra
from nearspace.io.database import arrays_of, database, parquet_file
from nearspace.io.delimited import read_delimited
from nearspace.io.layout import HEAD_ROWS, find_layout, is_value
from nearspace.io.molecules import molecules_of_lines, molecules_of_table
from nearspace.io.options import Contents, ReadOptions
from nearspace.io.sheet import assemble, column_names
from nearspace.io.text import STANDARD_INPUT, open_bytes, open_text, stated_lines, suffix_of
from nearspace.points import Bits
from nearspace.tables.frames import as_table, cell_text, column_of
from nearspace.tables.numbers import is_code
from nearspace.tables.parsing import as_measure, typed
from nearspace.tables.table import Column, Table, distinct_names, listed

_NOTES_RATIO = 8  # a sheet this many times smaller than another holds notes


def read_csv(path: Path, options: ReadOptions) -> Contents:
    with open_text(path, options.encoding) as text:
        return read_delimited(_head(text), text, options)


def _head(text: IO[str]) -> list[str]:
    return list(itertools.islice(text, HEAD_ROWS))


def read_lines(path: Path, options: ReadOptions) -> Contents:
    with open_text(path, options.encoding) as text:
        return Contents(stated_lines(text))


def read_text(path: Path, options: ReadOptions) -> Contents:
    """Text with no telling name: a table if it has numbers or columns, else one item a line."""
    with open_text(path, options.encoding) as text:
        head = _head(text)
        separators = "\t,;" if path == STANDARD_INPUT else "\t"
        if options.separator or options.header or _is_tabular(head, separators):
            return read_delimited(head, text, options)
        return Contents(stated_lines(itertools.chain(head, text)))


def _is_tabular(head: Sequence[str], separators: str) -> bool:
    lines = [line.strip() for line in head if line.strip()]
    body = lines[len(lines) // 2 :]
    if any(4 * sum(mark in line for line in body) >= 3 * len(body) for mark in separators):
        return True
    cells = [cell for line in body for cell in line.replace(";", " ").replace(",", " ").split()]
    numbers = sum(is_value(cell) and not is_code(cell) for cell in cells)
    return 10 * numbers >= 9 * len(cells) or all(is_value(x) and not is_code(x) for x in body)


def read_xyz(path: Path, options: ReadOptions) -> Contents:
    """The first three columns of numbers. Normals, colors and element names are left out."""
    with open_text(path, options.encoding) as text:
        head = _head(text)
        last = next((line for line in reversed(head) if line.strip()), "")
        if not options.separator and len(last.replace(", ", ",").replace("; ", ";").split()) > 1:
            options = replace(options, separator=" ")
        contents = read_delimited(head, text, options)
    table = contents.data if isinstance(contents.data, Table) else Table.of_array(contents.data)
    numbers = [as_measure(c).values for c in table.columns if c.kind == "number" or c.doubt]
    if len(numbers) < 2:
        raise ValueError("expected x, y and z on each line")
    notes = [note for note in contents.notes if not note.startswith("found no header")]
    if len(table.columns) > 3:
        notes.append(f"took x, y and z, and left out the other {len(table.columns) - 3} columns")
    return Contents(np.column_stack(numbers[:3]), notes=tuple(notes))


def read_ply(path: Path, options: ReadOptions) -> Contents:
    loader = extra("trimesh.exchange.ply", "mesh").load_ply
    with _seekable(path) as stream:
        try:
            vertices = loader(stream, fix_texture=False, skip_materials=True)["vertices"]
        except (ValueError, KeyError, IndexError, TypeError) as error:
            raise ValueError(f"this is not a PLY file with vertices ({error})") from None
    return Contents(np.asarray(vertices))


def _load(path: Path, part: str | None) -> tuple[Any, str]:
    """An array, and its name if it came from an .npz file."""
    with _seekable(path) as stream:
        try:
            loaded = np.load(stream, allow_pickle=False)
            names = [] if isinstance(loaded, np.ndarray) else loaded.files
            name = part if part in names else names[0] if len(names) == 1 and not part else ""
            array = loaded[name] if name else loaded
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise ValueError("this is not a whole .npy or .npz file of plain values") from None
    return array, "" if isinstance(loaded, np.ndarray) else _part(names, part, "array")


def read_bits(path: Path, options: ReadOptions) -> Contents:
    return Contents(Bits(_load(path, options.part)[0]))


def read_smiles(path: Path, options: ReadOptions) -> Contents:
    kind = FORMAT_OF_SUFFIX.get(suffix_of(path))
    if kind in ("csv", "excel", "parquet"):
        return molecules_of_table(READERS[kind](path, replace(options, header=True)).data)
    with open_text(path, options.encoding) as text:
        return molecules_of_lines(text)


def read_numpy(path: Path, options: ReadOptions) -> Contents:
    loaded, name = _load(path, options.part)
    if name == "bits" and loaded.dtype == np.uint8 and loaded.max(initial=0) > 1:
        return Contents(Bits(loaded), notes=("took the array 'bits' as packed bits",))
    if loaded.dtype.names:
        return Contents(as_table(loaded, options.spelling))
    if loaded.dtype.kind in "US":
        return Contents(loaded.astype(str).ravel().tolist())
    if loaded.ndim > 2:
        note = f"flattened each item of shape {loaded.shape[1:]} into a row"
        return Contents(loaded.reshape(len(loaded), -1), notes=(note,))
    return Contents(np.atleast_1d(loaded))


def read_excel(path: Path, options: ReadOptions) -> Contents:
    calamine = extra("python_calamine", "excel")
    with _seekable(path) as stream:
        try:
            book = calamine.CalamineWorkbook.from_filelike(stream)
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
            }
        except calamine.CalamineError as error:
            raise ValueError(f"this is not a readable spreadsheet ({error})") from None
    visible = calamine.SheetVisibleEnum.Visible
    shown = [s.name for s in book.sheets_metadata if s.visible == visible and sheets[s.name].height]
    sizes = {name: sheets[name].height * sheets[name].width for name in shown}
    tables = [name for name in shown if _NOTES_RATIO * sizes[name] > max(sizes.values())]
    chosen = _part(list(sheets) if options.part else tables, options.part, "sheet")
    rows = sheets[chosen].to_python()
    head = [[cell_text(cell).strip() for cell in row] for row in rows[:HEAD_ROWS]]
    layout = find_layout(head, options.header)
    body, width = rows[layout.first_row :], len(rows[0])
    columns = [
        _sheet_column(name, [row[i] for row in body])
        for i, name in enumerate(column_names(layout, width))
    ]
    if len(shown) > 1 and not options.part:
        note = f"read the sheet {chosen!r}, by far the largest (--part for another)"
        layout = replace(layout, notes=(note, *layout.notes))
    filled = np.array([~column.blank for column in columns])
    return assemble(columns, filled, np.full(len(body), width), layout, options)


def _sheet_column(name: str, cells: list[Any]) -> Column:
    return column_of(name, [None if cell == "" else cell for cell in cells])


def read_parquet(path: Path, options: ReadOptions) -> Contents:
    with database() as (connection, folder):
        if not _is_plain_file(path):
            with open_bytes(path) as stream, (folder / "all.parquet").open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            path = folder / "all.parquet"
        with parquet_file(connection, path) as file:
            columns = list(map(column_of, distinct_names(file.columns), arrays_of(file)))
    return Contents(typed(columns, options.spelling, options.text))


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() != ".gz"


def _seekable(path: Path) -> IO[bytes]:
    if _is_plain_file(path):
        return path.open("rb")
    with open_bytes(path) as stream:
        return io.BytesIO(stream.read())


def _part(names: Sequence[str], wanted: str | None, noun: str) -> str:
    if not names:
        raise ValueError("the file is empty")
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    problem = f"there is no {noun} {wanted!r}" if wanted else f"there are {len(names)} {noun}s"
    raise ValueError(f"{problem}; choose one of {listed(names)} with --part (part= in ns.read)")


READERS: dict[str, Callable[[Path, ReadOptions], Contents]] = {
    "csv": read_csv,
    "text": read_text,
    "lines": read_lines,
    "excel": read_excel,
    "parquet": read_parquet,
    "numpy": read_numpy,
    "xyz": read_xyz,
    "ply": read_ply,
    "smiles": read_smiles,
    "bits": read_bits,
}

FORMAT_OF_SUFFIX = {
    **dict.fromkeys(["csv", "tsv", "tab", "data"], "csv"),
    **dict.fromkeys(["xlsx", "xlsm", "xlsb", "xls", "ods"], "excel"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["npy", "npz"], "numpy"),
    **dict.fromkeys(["xyz", "pts"], "xyz"),
    **dict.fromkeys(["smi", "smiles"], "smiles"),
    "txt": "text",
    "ply": "ply",
}
