"""`nearspace profile`: whether "nearest" means anything in a file, and what search will cost."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nearspace.cli.items import load
from nearspace.cli.output import AsJson, Threads, as_json, report, write_text
from nearspace.cli.source import DataFile, Source
from nearspace.cli.terminal import say
from nearspace.io.text import name_of
from nearspace.io.writing import check_destination

_SUFFIXES = (".html", ".htm", ".json", ".txt")


def profile(
    data: DataFile,
    source: Source,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Also write a .html, .json or .txt file."),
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

    Starts with a few verdicts, each with its evidence and a next step. Then come hidden weights,
    concentration, dimension, hubs, outliers, duplicates, and the cost of search as the data grows.

    \b
    Examples:
      nearspace profile customers.csv
      nearspace profile embeddings.npy --metric cosine -o report.html
    """
    from nearspace import diagnose

    suffix = output.suffix.lower() if output else ""
    if output:
        if suffix not in _SUFFIXES:
            raise ValueError(f"cannot write a profile as {output}: use .html, .json or .txt")
        check_destination(output, [data])
    items = load(source, data)
    study = diagnose.Study(
        items.data, items.space.metric, sample=sample, seed=seed, threads=threads
    )
    found = diagnose.profile(study, title=Path(name_of(data)).name, labels=items.labels)
    if output and suffix in (".html", ".htm"):
        found.to_html(output)
        say(f"wrote {output}")
    elif output:
        write_text(output, as_json(found.to_dict()) if suffix == ".json" else str(found))
    report(str(found), found.to_dict() if in_json else {}, in_json)
