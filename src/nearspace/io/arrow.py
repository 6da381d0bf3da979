"""Cells in Arrow's arrays: split from text, read as columns, and given back as stored.

Importing this imports pyarrow, so the readers and writers do that only when they are called.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nearspace._jit import Array
from nearspace.tables.numbers import NO_VALUE, WITH_COMMA, WITH_POINT
from nearspace.tables.table import LARGEST_EXACT_INTEGER, Column, DecimalMark

Cells = Any  # an Arrow array, whole or in chunks; a blank is null

# Arrow's own conversions import pandas where it is installed, which takes longer than a small
# command does. The next four functions go through buffers instead.


def of_numbers(values: Array, blank: Array | None = None) -> Cells:
    kind = pa.from_numpy_dtype(values.dtype)
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    stated = None if blank is None else _bitmap(~blank)
    return pa.Array.from_buffers(kind, len(values), [stated, data])


def of_texts(texts: Sequence[Any]) -> Cells:
    """Strings, or None for a blank. Any other value raises a TypeError."""
    try:
        stated, joined = None, "\0".join(texts)
    except TypeError:
        stated = _bitmap(np.array([text is not None for text in texts], bool))
        texts = ["" if text is None else text for text in texts]
        joined = "\0".join(texts)
    data = np.frombuffer(joined.encode(errors="backslashreplace"), np.uint8)
    gaps = np.flatnonzero(data == 0)
    if len(gaps) >= len(texts) > 0:  # some hold a NUL of their own
        gaps = gaps[np.cumsum([text.count("\0") + 1 for text in texts[:-1]], dtype=np.intp) - 1]
    ends = np.concatenate([[0], gaps - np.arange(len(gaps)), [len(data) - len(gaps)]])
    buffers = [stated, pa.py_buffer(ends.astype(np.int64)), pa.py_buffer(np.delete(data, gaps))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


@cache
def constant(text: str | None, large: bool = True) -> Any:
    return of_texts([text]).cast(pa.large_string() if large else pa.string())[0]


def to_numpy(cells: Cells, dtype: Any) -> Array:
    """The values, which are arbitrary where they are null."""
    cells = _whole(cells.cast(pa.uint8()) if dtype is bool else cells)
    return np.frombuffer(cells.buffers()[1], dtype, cells.offset + len(cells))[cells.offset :]


def _bitmap(flags: Array) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _whole(cells: Cells) -> Cells:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def split(text: str, separator: str, width: int) -> Any:
    """A table of the cells in tidy lines, or None unless each has `width` and is plainly quoted."""
    if len(separator.encode()) > 1 or not _is_plainly_quoted(text, separator):
        return None
    names, data = list(map(str, range(width))), text.encode()
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None


def _is_plainly_quoted(text: str, separator: str) -> bool:
    """Whether every quote encloses a cell. Arrow reads other quotes too, and can lose rows."""
    end = rf"\x{ord(separator):02x}\n"
    inside = r'[^"\n]' if separator == "\t" else '[^"]'
    pattern = rf'\A(?:(?:"(?:{inside}|"")*"|[^"{end}]*)[{end}])*\z'
    return '"' not in text or pc.match_substring_regex(of_texts([text]), pattern)[0].as_py()


def table_of(rows: Sequence[Sequence[str]], width: int) -> Any:
    """What `split` gives, from rows of any length."""
    columns = ([row[i] or None if i < len(row) else None for row in rows] for i in range(width))
    arrays = [of_texts(cells).cast(pa.string()) for cells in columns]
    return pa.Table.from_arrays(arrays, list(map(str, range(width))))


def stacked(tables: Sequence[Any]) -> list[Cells]:
    """The columns of tables that follow one another."""
    return list(pa.concat_tables(tables).columns)


def as_text(name: str, cells: Cells) -> Column:
    coded = _whole(cells.cast(pa.large_string())).dictionary_encode(null_encoding="encode")
    return Column.of_codes(name, coded.dictionary.to_pylist(), to_numpy(coded.indices, np.int32))


def as_numbers(cells: Cells, mark: DecimalMark | None, some_known: bool) -> Array | None:
    """The cells as floats, or None if any is more than a plain number and needs a closer look.

    "n/a" is a blank only if some cell is known to be a number, since among words it is a word.
    """
    values = _cast(cells) if mark == "." else None
    if values is None and (some_known or cells.null_count == len(cells)):
        cells = pc.ascii_trim_whitespace(cells)
        absent = pc.is_in(pc.ascii_lower(cells), _no_value())
        cells = pc.if_else(absent, constant(None, large=False), cells)
        values = _cast(_with_point(cells, mark))
    if values is None or np.any(np.abs(values) >= LARGEST_EXACT_INTEGER):
        return None
    low, high = (constant(text, large=False) for text in ("00", "0:"))
    leading_zero = pc.and_(pc.greater_equal(cells, low), pc.less(cells, high))  # a code, as 007
    return None if pc.any(leading_zero).as_py() else values


@cache
def _no_value() -> Cells:
    return of_texts(sorted(NO_VALUE))


def _cast(cells: Cells | None) -> Array | None:
    if cells is None:
        return None
    try:
        values = to_numpy(cells.cast(pa.float64()), np.float64)
    except pa.ArrowInvalid:
        return None
    return np.where(is_blank(cells), np.nan, values) if cells.null_count else values


def _with_point(cells: Cells, mark: DecimalMark | None) -> Cells | None:
    """Numbers without their groups of thousands. While the mark is unknown, only whole ones."""
    group, grammar = (",", WITH_POINT) if mark == "." else (".", WITH_COMMA)
    grouped = cells.filter(pc.match_substring(cells, group))
    if len(grouped):
        fitting = pc.match_substring_regex(grouped, f"^-?{grammar.pattern}$")
        if mark is None or not pc.all(fitting).as_py():
            return None
        cells = pc.replace_substring(cells, group, "")
    return pc.replace_substring(cells, ",", ".") if mark == "," else cells


def is_blank(cells: Cells) -> Array:
    return to_numpy(cells.is_null(), bool)


def is_filled(cells: Cells, values: Array) -> Array:
    """Which cells of a column of numbers have anything written in them, if only "n/a"."""
    if np.count_nonzero(np.isnan(values)) == cells.null_count:
        return ~np.isnan(values)
    return ~is_blank(cells) & ~to_numpy(pc.ascii_is_space(cells), bool)


def stored(columns: Mapping[str, Cells]) -> Callable[[Array], dict[str, Array]]:
    """A function that gives some rows of these columns as arrays, with no value changed."""

    @cache
    def whole(name: str) -> Cells:
        cells = columns[name]
        return _whole(cells.cast(pa.large_string()) if cells.type == pa.string() else cells)

    def at(rows: Array) -> dict[str, Array]:
        wanted = of_numbers(np.asarray(rows, np.int64))
        return {name: _stored(whole(name).take(wanted)) for name in columns}

    return at


def _stored(cells: Cells) -> Array:
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return np.ma.array(to_numpy(cells, kind.to_pandas_dtype()), mask=is_blank(cells))
    if pa.types.is_timestamp(kind) and kind.tz is None:  # Python's own have no nanoseconds
        return np.asarray(cells.to_numpy(zero_copy_only=False))
    return np.fromiter(cells.to_pylist(), object, len(cells))
