"""The DuckDB connection that reads and writes CSV and Parquet."""

from __future__ import annotations

import glob
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from nearspace._jit import report_progress

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

CELLS_AT_A_TIME = 1 << 20
_POLL_SECONDS = 0.1


@contextmanager
def database() -> Iterator[tuple[DuckDBPyConnection, Path]]:
    """A connection that never fetches extensions, and a private folder that goes with it."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="nearspace-") as folder:
        settings = {"autoinstall_known_extensions": False, "temp_directory": f"{folder}/spill"}
        with duckdb.connect(config=settings) as connection:  # type: ignore[arg-type]
            _track_progress(connection, False)
            try:
                yield connection, Path(folder)
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # how DuckDB passes on Ctrl-C
                    raise KeyboardInterrupt from None
                raise
            except duckdb.IOException as error:
                raise OSError(first_line(error)) from None


def _track_progress(connection: DuckDBPyConnection, wanted: bool) -> None:
    """DuckDB's own bar is never drawn. In a notebook without ipywidgets it has none to set."""
    import duckdb

    with suppress(duckdb.InvalidInputException):
        connection.execute(
            f"SET enable_progress_bar_print = false; SET enable_progress_bar = {wanted}"
        )


def run_with_progress(
    connection: DuckDBPyConnection, statement: str, values: Sequence[str], label: str
) -> None:
    """Run a statement on another thread, and report from this one how far it is."""
    _track_progress(connection, True)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(connection.execute, statement, values)
        try:
            while not wait([running], _POLL_SECONDS).done:
                report_progress(label, min(max(int(connection.query_progress()), 0), 99), 100)
        except BaseException:
            connection.interrupt()
            raise
    running.result()
    report_progress(label, 100, 100)


@contextmanager
def parquet_file(connection: DuckDBPyConnection, path: Path) -> Iterator[DuckDBPyRelation]:
    """The rows of just this file, whatever its name or its folder's may suggest to DuckDB."""
    import duckdb

    name = glob.escape(str(path.resolve(strict=True)))
    try:
        yield connection.read_parquet(name, hive_partitioning=False)
    except duckdb.OutOfMemoryException:
        raise MemoryError(f"there is not enough memory to read {path}") from None
    except duckdb.Error as error:
        raise ValueError(f"this is not a readable Parquet file ({first_line(error)})") from None


def arrays_of(rows: DuckDBPyRelation) -> Iterator[NDArray[Any]]:
    """Each column in turn. Few are fetched at a time, since Python's strings are large."""
    wanted = list(map(fetchable, rows.columns, (kind.id for kind in rows.types)))
    step = CELLS_AT_A_TIME // (len(rows) + 1) + 1
    for start in range(0, len(wanted), step):
        yield from rows.project(", ".join(wanted[start : start + step])).fetchnumpy().values()


def fetchable(name: str, kind: str) -> str:
    """SQL for a column in a type that NumPy can hold."""
    native = ("int", "float", "double", "decimal", "date", "timestamp", "list", "array")
    as_it_is = any(word in kind for word in native) and "huge" not in kind
    return quoted(name) if as_it_is else f"{quoted(name)}::VARCHAR AS {quoted(name)}"


def first_line(error: Exception) -> str:
    """What went wrong, without DuckDB's advice about its own options."""
    return str(error).splitlines()[0].split("Error: ", 1)[-1]


def quoted(name: str) -> str:
    """A column name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
