"""`nearspace index build --memory`: the options of the command line, applied a piece at a time."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nearspace._jit import Array
from nearspace.cli.filters import tags_in
from nearspace.cli.items import Names, schema_of
from nearspace.cli.sites import Engine
from nearspace.cli.source import Source
from nearspace.index.pieces import Stream, fitted_to
from nearspace.io.large import rows_in
from nearspace.io.options import Contents
from nearspace.limits import memory_budget
from nearspace.metrics import Metric
from nearspace.points import names
from nearspace.tables.frames import as_table, is_table


def build_in_pieces(
    data: Path, path: Path, source: Source, engine: Engine, tags: list[str]
) -> None:
    if source.skip_invalid:
        raise ValueError("--skip-invalid needs the whole file in memory, so it takes no --memory")
    stream = Stream(rows_in(data, source.format), memory_budget(engine.memory or 0))

    def typed(piece: Any) -> Any:
        return as_table(piece, text=[source.id or ""]) if is_table(piece) else piece

    def fit(sample: Any, rows: Array) -> Metric:
        sample = typed(sample)
        return fitted_to(sample, rows, source.metric_for(sample), None)

    def labels_of(piece: Any) -> tuple[Any, dict[str, Array]]:
        """The heading and the names of these rows if they have any, and their tags."""
        piece, schema = typed(piece), schema_of(snapshot.prototype.metric)
        return Names.of(Contents(piece), source.id, schema).first, tags_in(
            data, piece, tags, source
        )

    snapshot = stream.snapshot(fit, engine.method, engine.threads)
    if first := labels_of(stream.rows.piece(0, 1))[0]:
        snapshot = replace(snapshot, names=names.Names(first[0], source.id))
    stream.write(path, snapshot, engine.threads, labels_of if first or tags else None)
