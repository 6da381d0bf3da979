"""`nearspace index build --memory`: the options of the command line, applied a piece at a time."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nearspace._jit import Array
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


def build_in_pieces(data: Path, path: Path, source: Source, engine: Engine) -> None:
    if source.skip_invalid:
        raise ValueError("--skip-invalid needs the whole file in memory, so it takes no --memory")
    stream = Stream(rows_in(data, source.format), memory_budget(engine.memory or 0))

    def typed(piece: Any) -> Any:
        return as_table(piece, text=[source.id or ""]) if is_table(piece) else piece

    def fit(sample: Any, rows: Array) -> Metric:
        sample = typed(sample)
        return fitted_to(sample, rows, source.metric_for(sample), None)

    def named(piece: Any) -> Any:
        return Names.of(
            Contents(typed(piece)), source.id, schema_of(snapshot.prototype.metric)
        ).first

    snapshot = stream.snapshot(fit, engine.method, engine.threads)
    if first := named(stream.rows.piece(0, 1)):
        snapshot = replace(snapshot, names=names.Names(first[0], source.id))
    stream.write(path, snapshot, engine.threads, lambda piece: (first and named(piece)[1], {}))
