"""DataFrames of any library, dictionaries of columns and single rows, as a `Table`."""

import datetime as dt
import decimal
import functools
import numbers
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearspace.points.kinds import is_arrow_column
from nearspace.tables.parsing import Spelling, typed
from nearspace.tables.table import LARGEST_EXACT_INTEGER, Column, Table, distinct_names

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
_SECOND = np.timedelta64(1, "s")


class _Levels(NamedTuple):
    """The cells of a column that its library holds as categories, even if they are numbers."""

    cells: list[Any]
    order: Sequence[Any]


def is_table(data: object) -> bool:
    """Whether `data` has named columns: a `Table`, a DataFrame, or a dictionary of columns."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, Mapping):
        return _is_row(data)
    return isinstance(data, Table) or is_frame(data)


def as_table(data: Any, spelling: Spelling | None = None, text: Collection[str] = ()) -> Table:
    """A `Table` of a DataFrame, a dictionary of columns, one row, or a list of rows.

    Text that holds numbers or dates is read as such, exactly as it would be from a file,
    except in the columns named in `text`.

    >>> as_table({"age": 41, "joined": "31 Jan 2024"})
    Table of 1 row: age (number), joined (date)
    """
    if isinstance(data, Table):
        return data
    given = named_columns(data)
    named = dict(zip(distinct_names(map(str, given)), map(_own_cells, given.values()), strict=True))
    columns = [column_of(name, cells) for name, cells in named.items()]
    text = [*text, *(name for name, cells in named.items() if isinstance(cells, _Levels))]
    for column in columns:
        if len(column) != len(columns[0]):
            raise ValueError(
                f"column {column.name!r} has {len(column)} values, "
                f"but {columns[0].name!r} has {len(columns[0])}"
            )
    return replace(typed(columns, spelling or Spelling(), text), index=_stored_index(data))


def _stored_index(data: Any) -> tuple[str, ...]:
    """The columns of an Arrow table that were the index of the pandas frame that it came from."""
    about = getattr(data.schema, "pandas_metadata", None) if is_arrow(data) else None
    return tuple(name for name in (about or {}).get("index_columns", ()) if isinstance(name, str))


def is_arrow(data: object) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(data, arrow.Table | arrow.RecordBatch)


def has_names(data: object) -> bool:
    """Whether `data` is a table or a list of rows. A lone series is a column."""
    if isinstance(data, list | tuple):
        return len(data) > 0 and all(is_table(x) or is_named_series(x) for x in data)
    return is_table(data)


def asks_by_name(queries: object) -> bool:
    """`has_names` for what is put to a table that is known, where a lone series may be a row."""
    return has_names(queries) or is_named_series(queries)


def is_named_series(data: Any) -> bool:
    return _is_pandas_series(data) and all(isinstance(label, str) for label in data.index)


def _is_row(data: object) -> bool:
    return isinstance(data, Mapping) and all(isinstance(key, str) for key in data)


def _is_pandas_series(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series)


def is_frame(data: object) -> bool:
    foreign = type(data).__module__.partition(".")[0] not in ("builtins", "scipy", "nearspace")
    if not (foreign and any(sys.modules.get(library) for library in _FRAME_LIBRARIES)):
        return False
    if is_arrow(data):
        return True
    from narwhals import dependencies

    return dependencies.is_into_dataframe(data) or dependencies.is_polars_lazyframe(data)


def named_columns(data: Any) -> Mapping[Any, Any]:
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: np.atleast_1d(data[name]) for name in data.dtype.names}
    if is_arrow(data):
        cells = map(_arrow_cells, data.columns)
        return dict(zip(distinct_names(data.schema.names), cells, strict=True))
    if is_frame(data):
        return _frame_columns(data)
    if isinstance(data, Mapping) or _is_pandas_series(data):
        if any(not _is_sequence(cells) for _, cells in data.items()):
            return {name: [cell] for name, cell in data.items()}
        return dict(data.items())
    if has_names(data):
        data = [row for item in data for row in _rows_of(item)]
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    raise TypeError(f"expected a table with named columns, not {type(data).__name__}")


def _rows_of(item: Any) -> list[dict[str, Any]]:
    if isinstance(item, Mapping) or _is_pandas_series(item):
        return [dict(item.items())]
    columns = {name: cells.tolist() for name, cells in as_table(item).to_dict().items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_sequence(cells: object) -> bool:
    return hasattr(cells, "__len__") and not isinstance(cells, str | bytes)


def _frame_columns(data: Any) -> dict[Any, Any]:
    import narwhals as nw

    frame = nw.from_native(data)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return {series.name: _cells_of(series) for series in frame.iter_columns()}


def _own_cells(cells: Any) -> Any:
    """A library's column as it is read in a frame: NumPy would lose its categories and blanks."""
    if is_arrow_column(cells):
        return _arrow_cells(cells)
    library = type(cells).__module__.partition(".")[0]
    if library not in ("pandas", "polars") or len(cells.shape) > 1:
        return cells
    import narwhals as nw

    return _cells_of(nw.from_native(sys.modules[library].Series(cells), series_only=True))


def _cells_of(series: Any) -> Any:
    import narwhals as nw

    if series.dtype == nw.Categorical and hasattr(series.to_native().dtype, "pyarrow_dtype"):
        return _arrow_cells(series.to_arrow())  # only Arrow knows whether they are ordered
    if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype.is_float() or series.dtype in (nw.Datetime, nw.Duration):
        return series.to_numpy()
    blank = series.is_null().to_numpy()
    if series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128):
        # Filled first, or the library would round them to floats.
        return np.ma.array(series.fill_null(0).to_numpy(), mask=blank)
    cells = series.to_list()
    for row in np.flatnonzero(blank).tolist():
        cells[row] = None
    if series.dtype not in (nw.Categorical, nw.Enum):
        return cells
    return _Levels(cells, series.dtype.categories if series.dtype == nw.Enum else ())


def _arrow_cells(array: Any) -> Any:
    import pyarrow as pa

    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        labels = np.array([*array.dictionary.to_pylist(), None], dtype=object)
        codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return _Levels(labels[codes].tolist(), labels[:-1].tolist() if kind.ordered else ())
    if types.is_integer(kind):
        blank = array.is_null().to_numpy(zero_copy_only=False)
        return np.ma.array(array.fill_null(0).to_numpy(), mask=blank)
    if types.is_floating(kind) or (types.is_temporal(kind) and not types.is_time(kind)):
        return array.to_numpy(zero_copy_only=False)
    element = getattr(kind, "value_type", pa.null())
    if not types.is_map(kind) and types.is_floating(element) and len(array):
        lengths = array.value_lengths().fill_null(0).to_numpy()
        if lengths.min() == lengths.max() > 0:  # without a Python object for each number
            return array.flatten().to_numpy(zero_copy_only=False).reshape(len(array), -1)
    return array.to_pylist()


def column_of(name: str, cells: Any) -> Column:
    """A column of the kind that the values' own type says. Masked values are blank."""
    if isinstance(cells, _Levels):
        column = Column.of_text(name, list(map(functools.cache(cell_text), cells.cells)))
        return replace(column, order=tuple(map(cell_text, cells.order)))
    if not hasattr(cells, "__array__"):
        return _column_of_objects(name, list(cells))
    cells = np.asanyarray(cells)
    blank, values = np.ma.getmaskarray(cells), np.ma.getdata(cells)
    if values.dtype.kind in "Mm":
        origin = np.datetime64(0, "s") if values.dtype.kind == "M" else np.timedelta64(0, "s")
        seconds = np.where(blank, np.nan, (values - origin) / _SECOND)
        return Column(name, "date" if values.dtype.kind == "M" else "time", seconds)
    if values.dtype.kind == "f" or (values.dtype.kind in "iu" and _fit_floats(values[~blank])):
        floats = np.where(blank, np.nan, values.astype(np.float64))
        return Column(name, "number" if floats.ndim == 1 else "vector", floats)
    objects = values.astype(object)
    objects[blank] = None
    return _column_of_objects(name, objects.tolist())


def _fit_floats(integers: NDArray[Any]) -> bool:
    return bool(np.all(np.abs(integers.astype(np.float64)) < LARGEST_EXACT_INTEGER))


def _column_of_objects(name: str, cells: list[Any]) -> Column:
    types = set(map(type, cells)) - {type(None)}
    if types <= {str}:
        return Column.of_text(name, cells)
    if float in types and types & {list, tuple, np.ndarray}:  # pandas marks a missing list as NaN
        cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
        types = set(map(type, cells)) - {type(None)}
    if all(issubclass(kind, list | tuple | np.ndarray) for kind in types):
        return _column_of_lists(name, cells)
    if types <= {float, np.float64}:
        return Column(name, "number", np.array(cells, dtype=np.float64))
    return Column.of_text(name, [cell_text(cell) for cell in cells])


def _column_of_lists(name: str, cells: Sequence[Any]) -> Column:
    width = next((len(cell) for cell in cells if cell is not None and len(cell)), 1)
    lists = [cell if cell is not None and len(cell) else np.full(width, np.nan) for cell in cells]
    try:
        vectors = np.array(lists, dtype=np.float64)
    except (TypeError, ValueError):
        plain = (cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells)
        return Column.of_text(name, list(map(cell_text, plain)))  # as a CSV file would hold them
    return Column(name, "vector", vectors.reshape(len(cells), -1))


def cell_text(cell: object) -> str:
    """A Python value as text that reads back as the same value, under either decimal mark."""
    if cell is None or isinstance(cell, str):
        return cell or ""
    if isinstance(cell, bool | np.bool_ | numbers.Integral):
        return str(cell)
    if isinstance(cell, decimal.Decimal) and cell.is_finite() and cell == int(cell):
        return str(int(cell))
    if isinstance(cell, numbers.Real | decimal.Decimal):
        value = float(cell)
        if value.is_integer() and abs(value) < LARGEST_EXACT_INTEGER:
            return str(int(value))
        text = "" if value != value else repr(value)
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, dt.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if type(cell).__name__ in ("NAType", "NaTType") else str(cell)
