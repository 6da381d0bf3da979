"""`nearspace profile`: whether "nearest" means anything in a file, and what search will cost."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from nearspace.cli.dupes import first_exact_copies
from nearspace.cli.items import load
from nearspace.cli.options import Option
from nearspace.cli.output import AsJson, Output, Threads, as_json, report, say, write_text
from nearspace.cli.source import DataFile, Source
from nearspace.io import STANDARD_INPUT, check_destination, name_of

_SUFFIXES = (".html", ".htm", ".json", ".txt")


def profile(
    data: DataFile,
    source: Source,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Also write a .html, .json or .txt file."),
    ] = None,
    scores: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write every row's outlier score to a .csv or .parquet file."),
    ] = None,
    in_json: AsJson = False,
    sample: Annotated[
        int | None,
        Option(metavar="N", min=2, help="Measure on N rows. The default takes a few seconds."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Draw another sample.")] = 0,
    threads: Threads = None,
) -> None:
    """Check what "nearest" means in your data.

    Starts with a few verdicts, each with its evidence and the command to run next. Then come some
    rows beside their nearest neighbors, and the measurements. With --target, it leaves that column
    out, and warns of any other that gives it away.

    \b
    Examples:
      nearspace profile customers.csv
      nearspace profile embeddings.npy --metric cosine -o report.html
      nearspace profile houses.csv --scores scores.csv
    """
    from nearspace import diagnose

    suffix = output.suffix.lower() if output else ""
    if output:
        if suffix not in _SUFFIXES:
            raise ValueError(f"cannot write a profile as {output}: use .html, .json or .txt")
        check_destination(output, [data])
    if scores:
        Output(scores).check(data, output)
    target = source.target  # checked for leaks here, where other commands learn weights from it
    flags = [str(data), *_flags(source := dataclasses.replace(source, target=None))]
    if target:
        source = dataclasses.replace(source, ignore=[*(source.ignore or ()), target])
    contents = source.contents(data, written=True)
    items = load(source, data, contents)
    copies = first_exact_copies(contents, source.id)
    file = diagnose.InputFile(flags, items.rows, copies)
    study = diagnose.Study(
        items.filled_data, items.space.metric, sample=sample, seed=seed, threads=threads, file=file
    )
    labels = items.names.first and items.names.columns.get("name", items.names.first[1])
    found = diagnose.profile(study, title=Path(name_of(data)).name, labels=labels, target=target)
    if scores:
        outliers = found.outliers
        if not outliers or len(outliers.rows) < len(items.rows):  # a slow distance was sampled
            outliers = diagnose.outliers(study)
        table = outliers.to_columns()
        Output(scores).write([{"row": table["row"], **items.names.at(table["row"]), **table}])
    if output and suffix in (".html", ".htm"):
        found.to_html(output)
        say(f"wrote {output}")
    elif output:
        write_text(output, as_json(found.to_dict()) if suffix == ".json" else str(found))
    if scores != STANDARD_INPUT:  # which has the scores
        report(str(found), found.to_dict() if in_json else {}, in_json)


def _flags(source: Source) -> Iterator[str]:
    """The options that the user gave, so that the advice can repeat them."""
    for field in dataclasses.fields(source):
        value, name = getattr(source, field.name), field.name.replace("_", "-")
        if value == field.default:
            continue
        if isinstance(value, bool):
            yield f"--{name}" if value else f"--no-{name}"
        else:
            for item in value if isinstance(value, list | tuple) else [value]:
                yield from (f"--{name}", str(item))
