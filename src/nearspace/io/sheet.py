"""From the cells below a header to a typed table, for delimited text and spreadsheets alike."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearspace.io.layout import Layout
from nearspace.io.options import Contents, ReadOptions
from nearspace.tables.numbers import read_number
from nearspace.tables.parsing import typed
from nearspace.tables.table import Column, counted, distinct_names

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_MOST_FOOTER_ROWS = 10


def column_names(layout: Layout, width: int) -> list[str]:
    """A distinct name for each of `width` columns."""
    given = itertools.chain(layout.header or (), itertools.repeat(""))
    return distinct_names(itertools.islice(given, width))


def assemble(
    columns: Sequence[Column],
    filled: NDArray[np.bool_],
    lengths: NDArray[Any],
    layout: Layout,
    options: ReadOptions,
) -> Contents:
    """The table in these cells. `filled` says for each column which of them are not empty, and
    `lengths` how many each row was written with."""
    rows, notes = _data_rows(columns, filled, lengths)
    if len(rows) == 0:
        raise ValueError("the file has a header but no rows (--no-header if it is a row)")
    _check_lengths(filled[:, rows], lengths[rows], layout)
    header = layout.header or ()
    kept = [
        column if len(rows) == len(column) else column.take(rows)
        for i, column in enumerate(columns)
        if filled[i, rows].any() or (i < len(header) and header[i])
    ]
    if _ends_in_totals(kept, options):
        kept = [column.take(slice(-1)) for column in kept]
        notes.append("skipped the row of totals below the table")
    table = replace(typed(kept, options.spelling, options.text), has_header=bool(layout.header))
    if table.is_matrix:  # coordinates
        return Contents(np.asarray(table), notes=(*layout.notes, *notes))
    if not table.has_header:
        notes.append("found no header, so the columns are column1, column2, ... (or give --header)")
    return Contents(table, notes=(*layout.notes, *notes))


def _first_cell(columns: Sequence[Column], row: int) -> str:
    cells = (column.take([row]).as_text().labels[0] for column in columns)
    return next((cell for cell in cells if cell), "")


def _data_rows(
    columns: Sequence[Column], filled: NDArray[np.bool_], lengths: NDArray[Any]
) -> tuple[NDArray[np.intp], list[str]]:
    """The rows that are neither empty, nor comments, nor remarks below the table."""
    cells = filled.sum(axis=0)
    keep = cells > 0
    if not keep.any():
        return np.flatnonzero(keep), []
    short = keep & (lengths < np.bincount(lengths[keep]).argmax())
    remarks = [i for i in np.flatnonzero(short).tolist() if _first_cell(columns, i).startswith("#")]
    keep[remarks] = False
    for row in np.flatnonzero(keep)[:0:-1][:_MOST_FOOTER_ROWS].tolist():
        last_wide = np.flatnonzero(cells[:row] > 1)[-1:]
        set_apart = len(last_wide) > 0 and not cells[last_wide[0] : row].all()
        if cells[row] > 1 or not (short[row] or set_apart):
            break
        keep[row] = False
        remarks.append(row)
    if not remarks:
        return np.flatnonzero(keep), []
    example = _first_cell(columns, min(remarks))[:60]
    return np.flatnonzero(keep), [f"skipped {counted(len(remarks), 'remark')}: {example!r}"]


def _check_lengths(filled: NDArray[np.bool_], lengths: NDArray[Any], layout: Layout) -> None:
    """Refuse rows with too few or too many cells, whose values would be in the wrong columns."""
    most = len(layout.header) if layout.header else int(np.bincount(lengths).argmax())
    named = [i for i, name in enumerate(layout.header or ()) if name]
    least = 1 + max([*named, *np.flatnonzero(filled[:most].any(axis=1)).tolist()], default=0)
    uneven = (lengths < least) | filled[most:].any(axis=0)
    if uneven.any():
        row = int(uneven.argmax())
        raise ValueError(
            f"row {row} has {counted(int(lengths[row]), 'cell')} where "
            f"{'the header has' if layout.header else 'most rows have'} {most}; "
            "check its separators and quotes, or give --separator or --format lines"
        )


def _ends_in_totals(columns: Sequence[Column], options: ReadOptions) -> bool:
    """Whether the last row calls itself a total, and some cell of it is indeed one."""
    if len(columns[0]) < 3 or not _TOTAL.fullmatch(_first_cell(columns, -1)):
        return False
    above = typed([column.take(slice(-1)) for column in columns], options.spelling)
    for column, values in zip(columns, above.columns, strict=True):
        reading = read_number(_first_cell([column], -1))
        if reading is not None and values.kind == "number":
            total = np.nansum(values.values)
            if any(v is not None and np.isclose(v, total, rtol=1e-3) for v in reading[:2]):
                return True
    return False
