"""The options that say how to read a file and how to measure its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from typer import Argument, Option

from nearspace import tables
from nearspace._jit import Array
from nearspace.io.options import Contents, ReadOptions
from nearspace.io.reading import read_contents
from nearspace.metrics import Metric, MetricLike
from nearspace.space import Space
from nearspace.tables import Scale, Table
from nearspace.tables.choices import Choices
from nearspace.tables.parsing import Spelling
from nearspace.tables.schema import Schema, table_of_rows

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
class Items:
    """The contents of a file, and what to call each item in a result."""

    data: Any
    space: Space
    labels: Array | None = None  # a string for each item
    label: str = "id"  # what the labels are: "id", or "text" for the items themselves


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

    def contents(self, path: Path, text: Sequence[str] = ()) -> Contents:
        """The file's data, with its notes shown. The columns in `text` stay as they are written."""
        kept = (*text, *_split([*(self.text or ()), *(self.category or ())]), *_split([self.id]))
        separator = _SEPARATORS.get(self.separator or "", self.separator)
        spelling = Spelling(self.decimal, self.dates, tuple(self.missing or ()))
        options = ReadOptions(
            self.format, self.header, separator, self.encoding, self.part, kept, spelling
        )
        return read_contents(path, options)

    def load(self, path: Path) -> Items:
        """A file as the data that the metric learns from."""
        contents = self.contents(path)
        space = Space.of(contents.data, self.metric_for(contents.data))
        return self._labeled(contents, space, own=True)

    def load_like(self, path: Path, sites: Space) -> Items:
        """A file as queries for, or additions to, sites whose metric is already fitted."""
        schema = schema_of(sites.metric)
        contents = self.contents(path, (*schema.text, *_ids(schema)) if schema else ())
        data = contents.data
        if schema is None and isinstance(data, Table):
            data = self._unnamed(data)
        elif schema and isinstance(data, list):
            data = table_of_rows(data)
        try:
            space = Space(sites.read(data), sites.metric)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        return self._labeled(contents, space, own=False)

    def metric_for(self, data: Any) -> MetricLike:
        names = data.names if isinstance(data, Table) else ()
        recipe = tables.metric(
            self.metric,
            scale=self.scale,
            columns=_split(self.columns, names),
            ignore=_split(
                [*(self.ignore or ()), self.id if self.id not in _split(self.text) else None], names
            ),
            categories=_split(self.category, names),
            numbers=_split(self.number, names),
            text=_split(self.text, names),
            place=_split([self.place], names),
            weights=_amounts("--weight", self.weight),
            units=_amounts("--unit", self.unit),
            missing=self.missing or (),
            target=self.target,
        )
        return (
            recipe if names or recipe.choices not in (Choices(), Choices("none")) else self.metric
        )

    def _unnamed(self, table: Table) -> Any:
        """The chosen columns of a table, for data that has no column names to match."""
        names = _split(self.columns, table.names) or [n for n in table.names if n != self.id]
        if len(names) == 1 and table.column(names[0]).kind == "text":
            return table[names[0]].tolist()
        return np.column_stack([table[name] for name in names])

    def _labeled(self, contents: Contents, space: Space, own: bool) -> Items:
        data, schema = contents.data, schema_of(space.metric)
        if isinstance(data, list):
            return Items(data, space, np.array(data, dtype=object), "text")
        if contents.labels is not None:
            return Items(data, space, np.array(contents.labels, dtype=object))
        if self.id is None and not isinstance(data, Table):
            return Items(data, space)
        table = data if isinstance(data, Table) else Table.of_array(data)
        choices = [self.id] if self.id else []
        if schema and not self.id:
            choices = [*_ids(schema), *(f.name for f in schema.features if f.role == "text")]
        for name in choices:
            if (own and self.id) or table.has(name):
                label = "text" if schema and name in schema.text and not self.id else "id"
                return Items(data, space, table.column(name).as_text().to_numpy(), label)
        return Items(data, space)


def schema_of(metric: Metric) -> Schema | None:
    return getattr(metric, "schema", None)


def _ids(schema: Schema) -> list[str]:
    return [name for name, why in schema.left_out if why == "an id"]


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
