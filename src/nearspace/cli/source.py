"""The options that say how to read a file and how to measure its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from typer import Argument, Option

from nearspace import tables
from nearspace._jit import Array
from nearspace.cli.items import Items, schema_of
from nearspace.io.options import Contents, ReadOptions
from nearspace.io.reading import format_of, read_contents
from nearspace.io.text import name_of
from nearspace.metrics import MetricLike
from nearspace.space import Space
from nearspace.tables import Column, Scale, Table
from nearspace.tables.choices import Choices
from nearspace.tables.ids import is_wording
from nearspace.tables.parsing import Spelling, as_measure, without_codes
from nearspace.tables.schema import Schema
from nearspace.tables.table import listed

DataFile = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="CSV, TSV, xlsx, Parquet, npy, npz, text, xyz, ply or SMILES; - for standard input.",
    ),
]
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def _names(help: str, *flags: str, metavar: str = "NAMES") -> Any:
    return Option(*flags, metavar=metavar, help=help)


@dataclass(frozen=True)
class Source:
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Such as cosine, levenshtein or 'minkowski(p=3)'. The default suits the data.",
        ),
    ] = None
    scale: Annotated[
        Scale | None, Option(help="By default tables are standardized and coordinates stay raw.")
    ] = None
    id: Annotated[str | None, _names("The column that names each row.", metavar="NAME")] = None
    columns: Annotated[list[str] | None, _names("Compare only these columns: a,b,c.")] = None
    ignore: Annotated[list[str] | None, _names("Leave these columns out.")] = None
    weight: Annotated[
        list[str] | None, _names("Multiply a column's squared differences.", metavar="NAME=W")
    ] = None
    unit: Annotated[
        list[str] | None, _names("The difference in a column that counts as 1.", metavar="NAME=U")
    ] = None
    target: Annotated[
        str | None, _names("Learn weights that help to predict this column.", metavar="NAME")
    ] = None
    category: Annotated[list[str] | None, _names("Match these columns as categories.")] = None
    number: Annotated[list[str] | None, _names("Compare these columns as numbers.")] = None
    text: Annotated[list[str] | None, _names("Compare these columns by spelling.")] = None
    place: Annotated[str | None, _names("Two columns of degrees.", metavar="LAT,LON")] = None
    missing: Annotated[
        list[str] | None, _names("A value that means there is none, such as -200.", metavar="CODE")
    ] = None
    format: Annotated[
        str | None,
        Option(metavar="NAME", help="csv, lines, excel, parquet, numpy, xyz, ply, smiles or bits."),
    ] = None
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.")] = None
    separator: Annotated[str | None, Option(metavar="MARK", help="Such as ';', tab or space.")] = (
        None
    )
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None, Option(help="How to read 01/02/2024.")
    ] = None
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8"
    part: Annotated[
        str | None, _names("A workbook's sheet, or an npz's array.", metavar="NAME")
    ] = None

    def contents(self, path: Path, schema: Schema | None = None) -> Contents:
        """The file's data. Given a `schema`, it is read the way that the indexed data was."""
        text = _split([*(self.text or ()), *(self.category or ()), self.id])
        text += [*schema.text, *schema.ids] if schema else []
        usual = schema.spelling if schema else Spelling()
        missing = (*usual.missing, *(self.missing or ()))
        spelling = replace(usual, decimal=self.decimal, dates=self.dates, missing=missing)
        separator = _SEPARATORS.get(self.separator or "", self.separator)
        options = ReadOptions(self._format(path), self.header, separator, self.encoding, self.part)
        return read_contents(path, replace(options, text=tuple(text), spelling=spelling))

    def _format(self, path: Path) -> str | None:
        """Under the chemists' name for Jaccard, a text file holds molecules."""
        molecules = self.metric == "tanimoto" and format_of(path, self.format) == "text"
        return "smiles" if molecules else self.format

    def load(self, path: Path, wording: bool = False, joined: bool = False) -> Items:
        """A file as the data that the metric learns from. With `wording`, free text counts too.

        If it is a plain list that another file is `joined` to, columns can only be that file's.
        """
        contents = self.contents(path)
        if joined and isinstance(contents.data, list):
            self = replace(self, columns=None, ignore=None, id=None)
        space = Space.of(contents.data, self.metric_for(contents.data, wording))
        return Items.of(contents, space, self.id)

    def load_like(self, path: Path, sites: Space) -> Items:
        """A file as queries for, or additions to, sites whose metric is already fitted."""
        schema = schema_of(sites.metric)
        contents = self.contents(path, schema)
        data, id = contents.data, None
        if isinstance(data, Table):
            id = self.id if self.id and data.has(self.id) else None
            data = data if schema else self._unnamed(data)
            contents = Contents(data) if isinstance(data, list) and not id else contents
        try:
            return Items.of(contents, Space(sites.read(data), sites.metric), id)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{name_of(path)}: {error}") from None

    def series(self, path: Path) -> Array:
        """A file's one column of numbers, or the one that --columns names."""
        data = self.contents(path).data
        if not isinstance(data, Table | np.ndarray):
            raise ValueError(f"{name_of(path)} holds no numbers, so it is no time series")
        table = data if isinstance(data, Table) else Table.of_array(data)
        names = [c.name for c in self._chosen(table) if self.columns or c.kind == "number"]
        if len(names) != 1:
            raise ValueError(
                f"a series is one column: choose from {listed(names or table.names)} with --columns"
            )
        return as_measure(without_codes(table.column(names[0]), self.missing or ())).values

    def metric_for(self, data: Any, wording: bool = False) -> MetricLike:
        names = data.names if isinstance(data, Table) else ()
        columns, text = _split(self.columns, names), _split(self.text, names)
        ignore, categories = _split(self.ignore, names), _split(self.category, names)
        if self.id and self.id not in (*columns, *text):
            ignore.append(self.id)
        if wording and names and not columns and not self.metric:
            decided = [data.column(name) for name in (*ignore, *categories)]
            text += [c.name for c in data.columns if c not in decided and is_wording(c)]
        recipe = tables.metric(
            self.metric,
            scale=self.scale,
            columns=columns,
            ignore=ignore,
            categories=categories,
            numbers=_split(self.number, names),
            text=text,
            place=_split([self.place], names),
            weights=_amounts("--weight", self.weight),
            units=_amounts("--unit", self.unit),
            missing=self.missing or (),
            target=self.target,
        )
        if (
            names
            or replace(recipe.choices, scale=None) != Choices()
            or self.scale not in (None, "none")
        ):
            if not isinstance(data, Table | np.ndarray):
                raise ValueError("this file has no columns to choose, scale or weigh")
            return recipe
        return self.metric

    def _chosen(self, table: Table) -> list[Column]:
        """The columns that --columns, --ignore and --id leave."""
        passed_over = _split([*(self.ignore or ()), self.id], table.names)
        names = _split(self.columns, table.names) or table.names
        return [table.column(name) for name in names if name not in passed_over]

    def _unnamed(self, table: Table) -> Any:
        """The columns of a table, for data that has no names to match them by."""
        columns = self._chosen(table)
        if len(columns) == 1 and columns[0].kind == "text":
            return columns[0].to_numpy().tolist()
        if any(column.kind != "number" for column in columns):
            raise ValueError(
                f"the data has no columns to match {listed(table.names)} with: "
                "say which to compare with --columns"
            )
        return np.asarray(Table(tuple(columns)))


def _split(given: Sequence[str | None] | None, names: Sequence[str] = ()) -> list[str]:
    """The names in repeated or comma-separated options. A column's own comma does not split it."""
    parts = ([item] if item in names else item.split(",") for item in given or () if item)
    return [name.strip() for part in parts for name in part if name.strip()]


def _amounts(flag: str, given: Sequence[str] | None) -> dict[str, float]:
    amounts = {}
    for item in given or ():
        for part in item.split(",") if item.count("=") > 1 else [item]:
            name, _, amount = part.rpartition("=")
            try:
                amounts[name.strip()] = float(amount if name else "")
            except ValueError:
                raise ValueError(f"write {flag} as NAME=NUMBER, not {part!r}") from None
    return amounts
