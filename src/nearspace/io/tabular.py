"""Tables whose cells have types of their own: Excel, Parquet and JSON."""

import datetime as dt
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearspace.extras import extra
from nearspace.io.contents import Contents, ReadOptions, Written, chosen_part, written_from
from nearspace.io.layout import HEAD_ROWS, Sheet, assemble, find_layout
from nearspace.io.text import blocks_of, decoded, open_bytes, open_seekable
from nearspace.tables.frames import as_table, cell_text, column_of
from nearspace.tables.table import LARGEST_EXACT_INTEGER, distinct_names
from nearspace.text import counted

_NUMBERS = {int, float, type(None)}
_NOTES_RATIO = 8  # a sheet this many times smaller than another holds notes


def read_excel(path: Path, options: ReadOptions) -> Contents:
    calamine = extra("python_calamine", "excel")
    with open_seekable(path) as stream:
        try:
            book = calamine.CalamineWorkbook.from_filelike(stream)
            sheets = {name: _sheet(book, name) for name in book.sheet_names}
        except calamine.CalamineError as error:
            raise ValueError(f"this is not a readable spreadsheet ({error})") from None
    visible = calamine.SheetVisibleEnum.Visible
    shown = [
        s.name for s in book.sheets_metadata if s.visible == visible and sheets[s.name][0].height
    ]
    sizes = {name: sheets[name][0].height * sheets[name][0].width for name in shown}
    tables = [name for name in shown if _NOTES_RATIO * sizes[name] > max(sizes.values())]
    chosen = chosen_part(list(sheets) if options.part else tables, options.part, "sheet")
    contents = _of_rows(_unmerged(*sheets[chosen]), options)
    if len(shown) > 1 and not options.part:
        note = f"read the sheet {chosen!r}, by far the largest (--part for another)"
        contents = replace(contents, notes=(note, *contents.notes))
    return contents


def _sheet(book: Any, name: str) -> tuple[Any, list[Any]]:
    """A sheet and its merged cells, which Calamine cannot list in an .ods file."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except extra("python_calamine", "excel").MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _unmerged(sheet: Any, merged: Iterable[Any]) -> list[list[Any]]:
    """The rows of a sheet, where a cell merged over several of them has its value in each."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    top, left = sheet.start or (0, 0)
    return [row[left:] for row in rows[top:]]


def _of_rows(rows: Sequence[Sequence[Any]], options: ReadOptions) -> Contents:
    """The table in equally long rows of values, which may start with titles and a header."""
    head = [[cell_text(cell).strip() for cell in row] for row in rows[:HEAD_ROWS]]
    layout = find_layout(head, options.header)
    body = rows[layout.first_row :]
    cells = {
        name: [None if row[i] == "" else row[i] for row in body]
        for i, name in enumerate(layout.names)
    }
    columns = [column_of(name, _with_durations(values)) for name, values in cells.items()]
    filled = np.array([~column.blank for column in columns])
    written = None
    if options.keep_written:
        written = _written({name: list(map(_as_shown, values)) for name, values in cells.items()})
    lengths = np.full(len(body), len(columns))
    return assemble(Sheet(columns, filled, lengths, written), layout, options)


def _with_durations(cells: list[Any]) -> Any:
    durations = set(map(type, cells)) - {type(None)} == {dt.timedelta}
    return np.array(cells, "timedelta64[us]") if durations else cells


def _as_shown(cell: Any) -> Any:
    """A spreadsheet stores 7 as 7.0."""
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT_INTEGER
    return int(cell) if whole else cell


def _written(columns: Mapping[str, Sequence[Any]]) -> Written:
    return written_from({name: np.fromiter(x, object, len(x)) for name, x in columns.items()})


def read_parquet(path: Path, options: ReadOptions) -> Contents:
    from nearspace.io import arrow

    with open_seekable(path) as stream, parquet_errors():
        table = with_distinct_names(parquet_file(stream).read())
    columns = dict(zip(table.column_names, table.columns, strict=True))
    written = arrow.stored(columns) if options.keep_written else None
    return Contents(as_table(table, options.spelling, options.text), written=written)


def parquet_file(source: Path | IO[bytes], **options: Any) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(source, pre_buffer=False, **options)


@contextmanager
def parquet_errors() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (MemoryError, FileNotFoundError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"this is not a readable Parquet file ({error})") from None


def with_distinct_names(table: Any) -> Any:
    renamed = table.rename_columns(distinct_names(table.column_names))
    return renamed.replace_schema_metadata(table.schema.metadata)


def read_json(path: Path, options: ReadOptions) -> Contents:
    with open_bytes(path) as stream, decoded(stream, options.encoding) as text:
        whole = text.read()
    return of_json(whole, options)


def read_jsonl(path: Path, options: ReadOptions) -> Contents:
    return of_json("".join(blocks_of(path, options.encoding)), options, in_lines=True)


def of_json(text: str, options: ReadOptions, in_lines: bool = False) -> Contents:
    """The items of a JSON document, or of one on each line, as is expected if `in_lines`."""
    first, _, rest = text.strip().partition("\n")
    if not first:
        raise ValueError("the file is empty")
    if (rest or (in_lines and first[:2] != "[{")) and _is_whole(first):
        lines = enumerate(text.split("\n"), start=1)
        return _of_items([_parsed(line, n) for n, line in lines if line.strip()], options)
    document = _parsed(text, 1)
    if isinstance(document, dict):
        return _of_object(document, options)
    return _of_items(document if isinstance(document, list) else [document], options)


def starts_json(line: str) -> bool:
    """Whether the first line of a text is a whole JSON object or array, or only opens one."""
    return line.strip() in ("[", "{") or (line.lstrip()[:1] in ("[", "{") and _is_whole(line))


def _is_whole(line: str) -> bool:
    try:
        _parsed(line, 1)
    except ValueError:
        return False
    return True


def _parsed(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1:,}, column {error.colno:,}"
        raise ValueError(f"{place} is not valid JSON ({error.msg})") from None
    except RecursionError:
        raise ValueError("this JSON is nested too deeply") from None


def _of_object(document: dict[str, Any], options: ReadOptions) -> Contents:
    """An object holds a list of rows under some key, or is columns, named rows, or one row."""
    if document.get("type") == "Topology":
        raise ValueError("TopoJSON is not read; convert its points to GeoJSON")
    if all(isinstance(document.get(key), list) for key in ("columns", "data")):  # pandas' "split"
        names = list(map(str, document["columns"]))
        return _of_items([dict(zip(names, row, strict=False)) for row in document["data"]], options)
    values = list(document.values())
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    of_rows = [key for key, value in lists.items() if isinstance(value[0], dict | list)]
    of_records = any(isinstance(value[0], dict) for value in lists.values())
    columns = len(lists) == len(values) and len(set(map(len, values))) == 1
    if columns and not of_records and not options.part and (len(values) > 1 or not of_rows):
        return _of_columns(document, options)
    if options.part or (of_rows and "geometry" not in document):
        key = chosen_part(list(lists) if options.part else of_rows, options.part, "list")
        return _of_items(lists[key], options)
    if not values or not all(isinstance(value, dict) for value in values):
        return _of_items([document] if document else [], options)
    keys = list(values[0])
    aligned = all(list(value) == keys for value in values)
    if aligned and (all(map(str.isdigit, keys)) or len(keys) > len(values) > 0):  # as pandas writes
        return _of_columns(
            {name: list(cells.values()) for name, cells in document.items()}, options
        )
    return _of_items([{"key": key} | record for key, record in document.items()], options)


def _of_items(items: list[Any], options: ReadOptions) -> Contents:
    kinds = set(map(type, items))
    if not items:
        raise ValueError("the file has no rows")
    if kinds == {dict}:
        rows = [dict(_fields(_with_place(item, row))) for row, item in enumerate(items)]
        names = dict.fromkeys(name for row in rows for name in row)
        return _of_columns({name: [row.get(name) for row in rows] for name in names}, options)
    if kinds == {str}:
        return Contents(items)
    if kinds & {dict} or (kinds & {list} and kinds != {list}):
        row = next(row for row, item in enumerate(items) if type(item) is not type(items[0]))
        raise ValueError(f"row {row} is another kind of JSON value than row 0")
    arrays = items if kinds == {list} else [[item] for item in items]
    for row, array in enumerate(arrays):
        if len(array) != len(arrays[0]):
            count = counted(len(array), "value")
            raise ValueError(f"row {row} has {count} where row 0 has {len(arrays[0])}")
    if options.header or not all(set(map(type, array)) <= _NUMBERS for array in arrays):
        return _of_rows(arrays, options)
    written = None
    if options.keep_written:
        columns = list(zip(*arrays, strict=True))
        written = _written(dict(zip(distinct_names([""] * len(columns)), columns, strict=True)))
    return Contents(np.array(arrays, np.float64), written=written)


def _of_columns(cells: Mapping[str, list[Any]], options: ReadOptions) -> Contents:
    columns = dict(zip(distinct_names(cells), cells.values(), strict=True))
    written = _written(columns) if options.keep_written else None
    return Contents(as_table(columns, options.spelling, options.text), written=written)


def _fields(record: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    """Each value, with those of nested objects under names such as "address.city"."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _with_place(record: dict[str, Any], row: int) -> dict[str, Any]:
    """A GeoJSON feature as its properties, longitude and latitude. Any other record as it is."""
    if record.get("type") != "Feature" or "geometry" not in record:
        return record
    match record["geometry"]:
        case None:
            longitude = latitude = None
        case {"type": "Point", "coordinates": [longitude, latitude, *_]}:
            pass
        case other:
            kind = other.get("type") if isinstance(other, dict) else other
            raise ValueError(f"row {row} is a {kind!r:.40}, and only points are read from GeoJSON")
    id = {"id": record["id"]} if "id" in record else {}
    return id | (record.get("properties") or {}) | {"longitude": longitude, "latitude": latitude}
