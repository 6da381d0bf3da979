"""The options that say how to read a file and how to measure its rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from click import BadParameter

from nearspace import Array, tables
from nearspace.cli.options import Argument, Option, section
from nearspace.cli.output import say
from nearspace.io import FORMATS, Contents, ReadOptions, format_of, name_of, read_contents
from nearspace.metrics import Metric, MetricLike, great_circle
from nearspace.tables import (
    Column,
    Recipe,
    Scale,
    Spelling,
    Table,
    as_measure,
    item_kinds,
    schema_of,
)
from nearspace.text import listed

DataFile = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A table, vectors, points, molecules or lines of text; - for standard input.",
    ),
]
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_KILOMETERS_IN = {"km": 1.0, "m": 0.001, "mi": 1.609344, "ft": 0.0003048, "nmi": 1.852}
_comparing, _reading = section("What to compare"), section("How to read the file")
Names = list[str] | None


@dataclass(frozen=True)
class Source:
    metric: Annotated[
        str | None,
        _comparing("Such as cosine or 'minkowski(p=3)'. The default suits the data.", "NAME"),
    ] = None
    scale: Annotated[
        Scale | None,
        _comparing("standard (a table's default), robust, range or none.", "HOW"),
    ] = None
    columns: Annotated[Names, _comparing("Compare only these columns: a,b,c.", "NAMES")] = None
    ignore: Annotated[Names, _comparing("Leave these columns out.", "NAMES")] = None
    weight: Annotated[Names, _comparing("Multiply a column's squared differences.", "NAME=W")] = (
        None
    )
    unit: Annotated[Names, _comparing("The difference that counts as 1.", "NAME=U")] = None
    target: Annotated[
        str | None,
        _comparing("Learn weights that predict this column. A profile checks for leaks.", "NAME"),
    ] = None
    category: Annotated[Names, _comparing("Match these columns as categories.", "NAMES")] = None
    number: Annotated[Names, _comparing("Compare these columns as numbers.", "NAMES")] = None
    text: Annotated[Names, _comparing("Compare these columns by spelling.", "NAMES")] = None
    place: Annotated[str | None, _comparing("Two columns of degrees.", "LAT,LON")] = None
    id: Annotated[str | None, _reading("The column that names each row.", "NAME")] = None
    pair: Annotated[Names, _reading("A column, and its name in the other file.", "LEFT=RIGHT")] = (
        None
    )
    missing: Annotated[Names, _reading("A value that means none, such as -200.", "CODE")] = None
    skip_invalid: Annotated[
        bool, _reading("Pass over rows that cannot be used.", None, "--skip-invalid")
    ] = False
    format: Annotated[str | None, _reading(f"One of {', '.join(FORMATS)}.", "NAME")] = None
    header: Annotated[
        bool | None,
        _reading("Whether the first row names the columns.", None, "--header/--no-header"),
    ] = None
    separator: Annotated[str | None, _reading("Such as ';', tab or space.", "MARK")] = None
    decimal: Annotated[Literal[".", ","] | None, _reading("The decimal mark.")] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        _reading("How to read 01/02/2024: day-first or month-first.", "ORDER"),
    ] = None
    encoding: Annotated[str, _reading("Such as cp1252 or utf-16.", "NAME")] = "utf-8"
    part: Annotated[str | None, _reading("A workbook's sheet, or an npz's array.", "NAME")] = None
    tags: Sequence[str] = ()  # no option: the columns that serve filters, and are not compared

    @property
    def comparing(self) -> list[str]:
        """The options that were given about what to compare, as opposed to how to read."""
        names = [field.name for field in fields(self)]
        return [name for name in names[: names.index("id")] if getattr(self, name)]

    def contents(
        self,
        path: Path,
        text: Iterable[str] = (),
        spelling: Spelling | None = None,
        written: bool = False,
    ) -> Contents:
        """The file's data. `text` and `spelling` say how the file that it goes with was read."""
        own = split_names([*(self.text or ()), *(self.category or ()), self.id])
        usual = spelling or Spelling()
        missing = (*usual.missing, *(self.missing or ()))
        options = ReadOptions(
            self._format(path),
            self.header,
            _SEPARATORS.get(self.separator or "", self.separator),
            self.encoding,
            self.part,
            text=(*own, *text, *(b for a, b in self.pairs.items() if a in {*own, *text})),
            spelling=replace(usual, decimal=self.decimal, dates=self.dates, missing=missing),
            keep_written=written or self._reads_text,
        )
        contents = read_contents(path, options)
        return _as_written(contents) if self._reads_text else contents

    @property
    def _reads_text(self) -> bool:
        return bool(self.metric) and item_kinds(tables.metric(self.metric).inner) == {"text"}

    def _format(self, path: Path) -> str | None:
        """Under the chemists' name for Jaccard, a text file holds molecules."""
        molecules = self.metric == "tanimoto" and format_of(path, self.format) == "text"
        return "smiles" if molecules else self.format

    @property
    def pairs(self) -> dict[str, str]:
        return dict(_assignments("--pair", "LEFT=RIGHT", self.pair))

    def series(self, path: Path) -> Array:
        """A file's one column of numbers, or the one that --columns names."""
        data = self.contents(path).data
        if not isinstance(data, Table | np.ndarray):
            raise ValueError(f"{name_of(path)} holds no numbers, so it is no time series")
        table = data if isinstance(data, Table) else Table.of_array(data)
        names = [c.name for c in self.chosen(table) if self.columns or c.kind == "number"]
        if len(names) != 1:
            raise ValueError(
                f"a series is one column: choose from {listed(names or table.names)} with --columns"
            )
        table = tables.metric(missing=self.missing or ()).table_of(table)
        return as_measure(table.column(names[0])).values

    def metric_for(self, data: Any) -> MetricLike:
        """A table metric for a table, or for an array whose columns the options speak of."""
        about_columns = {*self.comparing} - {"metric", *(["scale"] * (self.scale == "none"))}
        if not (isinstance(data, Table) or about_columns or self.id or self.missing or self.tags):
            return self.metric
        if not isinstance(data, Table | np.ndarray):
            raise ValueError("this file has no columns to choose, scale or weigh")
        return self.recipe(data.names if isinstance(data, Table) else ())

    def recipe(self, names: Sequence[str]) -> Recipe:
        return tables.metric(
            self.metric,
            scale=self.scale,
            columns=split_names(self.columns, names),
            ignore=split_names(self.ignore, names),
            categories=split_names(self.category, names),
            numbers=split_names(self.number, names),
            text=split_names(self.text, names),
            place=split_names([self.place], names),
            weights=_amounts("--weight", self.weight),
            units=_amounts("--unit", self.unit),
            missing=self.missing or (),
            target=self.target,
            id=self.id,
            pair=self.pairs,
        ).with_tags(self.tags)

    def chosen(self, table: Table) -> list[Column]:
        """The columns that --columns, --ignore and --id leave."""
        passed_over = split_names([*(self.ignore or ()), *self.tags, self.id], table.names)
        names = split_names(self.columns, table.names) or table.names
        return [table.column(name) for name in names if name not in passed_over]


def _as_written(contents: Contents) -> Contents:
    """For a metric on strings, numbers such as postal codes are the text that the file has."""
    data = contents.data
    if not (contents.written and isinstance(data, np.ndarray) and data.size == len(data)):
        return contents
    [cells] = contents.written(np.arange(len(data))).values()
    return replace(contents, data=[str(cell).strip() for cell in cells.tolist()])


def split_names(given: Sequence[str | None] | None, names: Sequence[str] = ()) -> list[str]:
    """The names in repeated or comma-separated options. A column's own comma does not split it."""
    parts = ([item] if item in names else item.split(",") for item in given or () if item)
    return [each for part in parts for name in part for each in _spelled_out(name.strip())]


def _spelled_out(name: str) -> list[str]:
    """The names in a range of unnamed columns, such as column3..column9."""
    if ends := re.fullmatch(r"column(\d{1,6})\.\.column(\d{1,6})", name):
        return [f"column{number}" for number in range(int(ends[1]), int(ends[2]) + 1)] or [name]
    return [name] if name else []


def _assignments(flag: str, form: str, given: Sequence[str] | None) -> list[tuple[str, str]]:
    found = []
    for item in given or ():
        for part in item.split(",") if item.count("=") > 1 else [item]:
            name, _, value = part.rpartition("=")
            if not (name.strip() and value.strip()):
                raise ValueError(f"write {flag} as {form}, not {part!r}")
            found.append((name.strip(), value.strip()))
    return found


def _amounts(flag: str, given: Sequence[str] | None) -> dict[str, float]:
    amounts = {}
    for name, amount in _assignments(flag, "NAME=NUMBER", given):
        try:
            amounts[name] = float(amount)
        except ValueError:
            raise ValueError(f"write {flag} as NAME=NUMBER, not '{name}={amount}'") from None
    return amounts


class Kilometers(float):
    """A radius that was given with a unit of length."""


def radius_option(help: str) -> Any:
    help += " For places, R may be like 5km or 3mi."
    return Option("--radius", "-r", metavar="R", parser=_parsed, help=help)


def _parsed(text: str) -> float:
    number, unit = re.split(r"\s*(km|n?mi|m|ft|)$", text.strip(), maxsplit=1)[:2]
    try:
        radius = Kilometers(float(number) * _KILOMETERS_IN[unit]) if unit else float(number)
    except ValueError:
        units = ", ".join(_KILOMETERS_IN)
        raise BadParameter(f"{text!r} is not a number, alone or with one of {units}") from None
    return radius


def for_radius(source: Source, radius: float | None) -> Source:
    """Only the place counts if the radius has a unit, or if --place is all that was chosen."""
    in_km = isinstance(radius, Kilometers) or (radius is not None and source.comparing == ["place"])
    return replace(source, metric=source.metric or "great_circle") if in_km else source


def check_radius(metric: Metric, radius: float | None) -> None:
    """Make sure that a radius is in kilometers where the user could think so, or say otherwise."""
    if radius is not None and not (radius >= 0 or (metric.signed and radius < 0)):
        raise ValueError(f"a radius must be at least 0, not {radius:g}")
    schema = schema_of(metric)
    places = [f for f in schema.features if f.role == "place"] if schema else []
    on_globe = getattr(metric, "inner", metric) == great_circle() and (places or not schema)
    if isinstance(radius, Kilometers) and not on_globe:
        raise ValueError(
            "a radius with a unit needs distances between places: give --place LAT,LON and no "
            "other metric, or leave the unit out"
        )
    if radius and schema and 0 < len(places) < len(schema.features):
        say(
            f"the radius {radius:g} is not in kilometers, since other columns count too; "
            f"to compare only the places, give --radius {radius:g}km"
        )
