"""Batches of rows as the bytes of CSV, JSON or Parquet. Importing this imports pyarrow."""

import datetime as dt
import decimal
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearspace._jit import Array, run_chunks, thread_count
from nearspace.io.arrow import Cells, constant, of_numbers, of_texts, to_numpy
from nearspace.jsonable import plain
from nearspace.tables.frames import cell_text

_FORMULA = r"^(?:[\t\r]|[\s\v\x1c-\x1f\x85\p{Z}]*[-=+@＝＋－＠])"
_SIGNED_NUMBER = r"^ *(?:-|[-+][$€£¥]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?[%€]?) *$"
_HARMLESS = np.array([bytes([byte]).isalnum() for byte in range(256)])  # as a first byte
_PLAIN_BELOW = 1e10  # from here on Arrow spells a float with an exponent


def delimited(batch: Mapping[str, Array], separator: str) -> tuple[bytes, int]:
    """Lines of CSV, and how many cells got a ' to keep a spreadsheet from running them."""
    escaped = []

    def defused(cells: Cells) -> Cells:
        risky = pc.match_substring_regex(cells, _FORMULA)
        risky = pc.and_not(risky, pc.match_substring_regex(cells, _SIGNED_NUMBER))
        escaped.append(pc.sum(risky).as_py() or 0)
        return pc.if_else(risky, _joined([constant("'"), cells]), cells)

    def quoted(cells: Cells) -> Cells:
        return _joined([constant('"'), pc.replace_substring(cells, '"', '""'), constant('"')])

    def spelled(values: Array) -> Cells:
        if values.dtype.kind in "biuf" and values.ndim == 1:
            return _digits(values)
        cells = _texts(values)
        ends, data = _bytes_of(cells)
        firsts = np.append(data, np.uint8(0))[ends[:-1]]
        cells = _rewritten(cells, ~_HARMLESS[firsts] & (ends[:-1] < ends[1:]), defused)
        special, (ends, data) = np.zeros(len(cells), bool), _bytes_of(cells)
        for byte in f'"\r\n{separator}'.encode():
            special[ends.searchsorted(np.flatnonzero(data == byte), "right") - 1] = True
        return _rewritten(cells, special, quoted)

    before = ["", *[separator] * (len(batch) - 1)]
    return _lines(batch, spelled, before, "\n", ""), sum(escaped)


def _bytes_of(cells: Cells) -> tuple[Array, Array]:
    """Where each text of a new array begins and the last one ends, and all their bytes."""
    ends = np.frombuffer(cells.buffers()[1], np.int64, len(cells) + 1)
    return ends, np.frombuffer(cells.buffers()[2], np.uint8, ends[-1])


def _rewritten(cells: Cells, chosen: Array, rewrite: Callable[[Cells], Cells]) -> Cells:
    """A pattern takes 100 ns a cell, so it is tried only on the few that their bytes point to."""
    if not chosen.any():
        return cells
    mask = of_numbers(chosen)
    return pc.replace_with_mask(cells, mask, rewrite(cells.filter(mask)))


def json_lines(batch: Mapping[str, Array]) -> bytes:
    """A strict JSON object on each line, in which NaN and infinity are null."""
    quote = constant('"')

    def spelled(values: Array) -> Cells:
        if values.dtype.kind in "biuf" and values.ndim == 1:
            return _digits(np.ma.masked_where(np.isinf(values), values))
        with suppress(TypeError):
            cells = of_texts(_objects(values))
            if not pc.any(pc.match_substring_regex(cells, r'["\\\x00-\x1f]')).as_py():
                return pc.binary_join_element_wise(quote, cells, quote, constant(""))
        return of_texts([None if cell is None else _json(cell) for cell in _objects(values)])

    before = [f"{',' if i else '{'}{_json(name)}:" for i, name in enumerate(batch)]
    return _lines(batch, spelled, before, "}\n", "null")


def _lines(
    batch: Mapping[str, Array],
    spelled: Callable[[Array], Cells],
    before: Sequence[str],
    end: str,
    blank: str,
) -> bytes:
    """Each row as its cells, with some text before each of them and at the end."""
    pieces = {}

    def work(start: int, stop: int) -> None:
        parts = []
        for text, values in zip(before, batch.values(), strict=True):
            parts += [constant(text), spelled(values[start:stop])]
        lines = _joined([*parts, constant(end)], blank)
        pieces[start] = lines.buffers()[2][: int(to_numpy(pc.binary_length(lines), np.int64).sum())]

    run_chunks(work, len(next(iter(batch.values()))), thread_count(None), smallest=16_384)
    return b"".join(pieces[start] for start in sorted(pieces))


def _joined(parts: Sequence[Any], blank: str = "") -> Cells:
    return pc.binary_join_element_wise(
        *parts, constant(""), null_handling="replace", null_replacement=blank
    )


def _numbers(values: Array) -> Cells:
    data = np.ma.getdata(values)
    data = data.astype(np.float32 if data.dtype == np.float16 else data.dtype.newbyteorder("="))
    return of_numbers(data, np.ma.getmaskarray(values) | (data != data))


def _digits(values: Array) -> Cells:
    """The shortest text that reads back as each number. A whole float keeps its ".0"."""
    data, cells = np.ma.getdata(values), _numbers(values).cast(pa.large_string())
    if data.dtype.kind != "f":
        return cells
    stated, size = ~np.ma.getmaskarray(values), np.abs(data, dtype=np.float64)
    if (whole := stated & (data == np.trunc(data)) & (size < _PLAIN_BELOW)).any():
        cells = pc.if_else(of_numbers(whole), _joined([cells, constant(".0")]), cells)
    if (large := stated & (size >= _PLAIN_BELOW)).any():
        cells = pc.replace_with_mask(
            cells, of_numbers(large), of_texts(list(map(str, data[large])))
        )
    return cells


def _objects(values: Array) -> list[Any]:
    """The cells as Python's values, with None for a blank."""
    if values.dtype.kind in "Mm":  # whose nanoseconds `tolist` would turn into integers
        blank = np.ma.getmaskarray(values) | np.isnat(np.ma.getdata(values))
        return [None if skip else x for skip, x in zip(blank, np.ma.getdata(values), strict=True)]
    cells: list[Any] = values.tolist()
    return cells


def _texts(values: Array) -> Cells:
    cells = _objects(values)
    try:
        return of_texts(cells)
    except TypeError:
        return of_texts([None if cell is None else _spelled(cell) for cell in cells])


def _spelled(cell: Any) -> str:
    if isinstance(cell, bool | list | tuple | dict | np.ndarray):
        return _json(cell)
    if isinstance(cell, decimal.Decimal):
        return f"{cell:f}"
    if isinstance(cell, np.datetime64):
        seconds = cell.astype("datetime64[s]")
        return str(seconds if seconds == cell else cell)
    return cell_text(cell) if isinstance(cell, bytes | dt.timedelta) else str(cell)


def _json(cell: Any) -> str:
    if isinstance(cell, str):
        return json.encoder.encode_basestring(cell)
    if isinstance(cell, decimal.Decimal):
        return _spelled(cell)
    value = _spelled(cell) if isinstance(cell, np.datetime64 | np.timedelta64) else plain(cell)
    return json.dumps(value, ensure_ascii=False, default=_spelled)


def parquet(batches: Iterable[Mapping[str, Array]]) -> Iterator[bytes]:
    """A file in pieces. The batches wait on disk until the type of every column is known."""
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory(prefix="nearspace-") as folder:
        schemas = {}
        for position, batch in enumerate(batches):
            table = pa.Table.from_arrays(list(map(_typed, batch.values())), list(batch))
            with pa.ipc.new_file(name := f"{folder}/{position}", table.schema) as waiting:
                waiting.write(table)
            schemas[name] = table.schema
        schema = pa.schema(map(_common_field, zip(*schemas.values(), strict=True)))
        with pq.ParquetWriter(whole := Path(folder, "whole"), schema) as writer:
            for name in schemas:
                with pa.ipc.open_file(name) as waiting:
                    writer.write(waiting.read_all().cast(schema))
        with whole.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")


def _typed(values: Array) -> Cells:
    """Cells of one type keep it, and a mixture is written as text."""
    if values.dtype.kind in "biuf" and values.ndim == 1:
        return _numbers(values)
    if values.dtype.kind in "Mm":
        return pa.array(values)
    cells = _objects(values)
    with suppress(TypeError):
        texts = of_texts(cells)
        return pa.nulls(len(texts)) if texts.null_count == len(texts) else texts.cast(pa.string())
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells)
    return _texts(values).cast(pa.string())


def _common_field(fields: Sequence[Any]) -> Any:
    try:
        [field] = pa.unify_schemas([pa.schema([x]) for x in fields], promote_options="permissive")
    except pa.ArrowException:
        return fields[0].with_type(pa.string())
    return field.with_type(pa.string()) if field.type == pa.null() else field
