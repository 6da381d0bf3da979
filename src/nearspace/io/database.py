"""The DuckDB connection that reads and writes CSV and Parquet."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@contextmanager
def database() -> Iterator[tuple[DuckDBPyConnection, Path]]:
    """A connection that never fetches extensions, and a private folder that goes with it."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="nearspace-") as folder:
        settings = {"autoinstall_known_extensions": False, "temp_directory": f"{folder}/spill"}
        with duckdb.connect(config=settings) as connection:  # type: ignore[arg-type]
            connection.execute("SET enable_progress_bar = false")
            try:
                yield connection, Path(folder)
            except RuntimeError as error:
                if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                raise
            except duckdb.IOException as error:
                raise OSError(first_line(error)) from None


def first_line(error: Exception) -> str:
    """What went wrong, without DuckDB's advice about its own options."""
    return str(error).splitlines()[0].split("Error: ", 1)[-1]


def quoted(name: str) -> str:
    """A column name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
