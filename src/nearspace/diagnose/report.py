"""The profile: verdicts first, then the evidence, for a terminal, JSON, a notebook or a page.

The text and the HTML say the same things in the same words.
"""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace import __version__, plots
from nearspace.diagnose.advice import Python, Shell, ignoring
from nearspace.diagnose.examples import Examples
from nearspace.diagnose.forecasts import WORTH_AN_INDEX, Forecast
from nearspace.diagnose.measurements import Measurements, measure
from nearspace.diagnose.study import Options, Study, amount, labeled
from nearspace.diagnose.verdicts import Case, Verdict, judge
from nearspace.dimension.estimate import attributes
from nearspace.files import replacing
from nearspace.metrics import MetricLike
from nearspace.points.kinds import items_at
from nearspace.tables.frames import has_names
from nearspace.tables.naming import naming_columns, readable_name
from nearspace.text import WIDTH, counted, printable, wrapped

if TYPE_CHECKING:
    import jinja2

_MARKS = {"warning": "!", "good": "+", "note": "-"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile(Measurements):
    """Verdicts, the measurements behind them, and a `forecast` for questions of your own."""

    title: str
    verdicts: tuple[Verdict, ...]
    labels: dict[int, str]  # the names of the rows that are listed
    forecast: Forecast

    @property
    def warnings(self) -> tuple[Verdict, ...]:
        """The verdicts that say neighbors may mislead. Healthy data has none."""
        return tuple(verdict for verdict in self.verdicts if verdict.level == "warning")

    def to_dict(self) -> dict[str, Any]:
        """The profile as JSON-safe data, with None for NaN and infinity."""
        names = [field.name for field in fields(self) if field.name not in ("forecast", "labels")]
        facts = attributes(self, "title", "verdicts", *names)
        return facts | {"labels": {str(row): label for row, label in self.labels.items()}}

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One page that needs no network and runs no script. It is written to `path`, if given."""
        page = _html(self, "page.html")
        if path is not None:
            with replacing(Path(path)) as scratch:
                scratch.write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return _html(self, "report.html")

    def __repr__(self) -> str:
        return _text(self)


def profile(
    data: Any,
    metric: MetricLike = None,
    *,
    title: str = "Profile",
    labels: Collection[Any] | None = None,
    target: str | ArrayLike | None = None,
    **options: Unpack[Options],
) -> Profile:
    """Does "nearest" mean anything in this data, and what will search cost?

    It takes any data and metric, works on a sample whose size it states, and gives the same answer
    for the same `seed`. `labels` name the rows that it shows. The cost is a few seconds.

    With a `target`, which is a column's name or a value for each row, it warns of any column that
    gives the target away. The target's own column is left out of the distance.

    >>> random = np.random.default_rng(0)
    >>> people = {"age": random.uniform(20, 70, 500), "pay": random.uniform(2e4, 9e4, 500)}
    >>> profile(people, scale="none").warnings[0].headline
    'pay decides >99.99% of the distance'
    >>> profile(people).warnings
    ()
    """
    named = isinstance(target, str) and has_names(data)
    study = Study.of(data, ignoring(metric, str(target)) if named else metric, **options)
    given = (metric, study.given[1]) if named else study.given
    labels = _own_labels(study) if labels is None else labels
    if labels is not None and len(labels) != len(study.space):
        raise ValueError(f"there are {len(labels):,} labels for {len(study.space):,} rows")
    found, ordinary = measure(study, target)
    commands: Shell | Python = Python(study, given, target)
    if study.file:
        commands = Shell(study, tuple(study.file.arguments), target)
    names = {} if labels is None else _labels_of(found, labels)
    return Profile(
        **vars(found),
        title=str(title),
        verdicts=judge(Case(found, ordinary, commands, names)),
        labels=names,
        forecast=Forecast(ordinary),
    )


def _own_labels(study: Study) -> Collection[Any] | None:
    """Strings name themselves, and a table's rows go by their names, ids or text."""
    if (table := study.table) is not None:
        names = [*naming_columns(table, None, study.schema).values(), *study.free_text]
        stated = (column for column in map(table.column, names) if column.blank.mean() <= 0.5)
        column = readable_name(table) or next(stated, None)
        return column.as_text().to_numpy() if column else None
    return study.data if study.texts(study.rows[:1]) else None


def _labels_of(found: Measurements, labels: Collection[Any]) -> dict[int, str]:
    listed = [
        *(found.hubs.largest if found.hubs else ()),
        *(found.duplicates.largest if found.duplicates else ()),
        *(found.outliers.most_isolated if found.outliers else ()),
    ]
    rows = [entry["row"] for entry in listed]
    rows += [row for group in found.examples.groups for row in group.rows] if found.examples else []
    return dict(zip(rows, map(str, items_at(labels, np.array(rows, np.int64))), strict=True))


def _text(report: Profile) -> str:
    blocks = [wrapped(f"{report.title}: {report.scope}")]
    blocks += ["\n".join(_verdict_lines(verdict)) for verdict in report.verdicts]
    if report.examples:
        blocks.append("\n".join(_example_lines(report.examples, report.labels)))
    if facts := _facts(report):
        blocks.append("\n".join(["Measurements", *labeled(facts)]))
    return "\n\n".join(blocks)


def _facts(report: Profile) -> dict[str, str]:
    """The figures that a reader can act on, each in a sentence that explains it."""
    weights = report.weights if report.weights and len(report.weights.shares) > 1 else None
    parts = report.contrast, weights, report.outliers, report.duplicates
    facts = {label: text for part in parts if part for label, text in part.facts().items()}
    if report.leaks == {}:
        facts["Target"] = "No column gives it away."
    if report.dimension and report.dimension.is_clear:
        told = any(verdict.kind == "dimension" for verdict in report.verdicts)
        facts |= {} if told else report.dimension.overall_facts()
    if report.costs and report.rows >= WORTH_AN_INDEX:  # trial indexes take time to compile
        efforts = np.maximum.accumulate([size.evaluations for size in report.costs.sizes[:2]])
        today, later = map(amount, efforts.round())
        facts["Search"] = (
            f"An exact search for {report.costs.k} neighbors measures about {today} of the "
            f"{report.rows:,} rows. With ten times as many it would measure {later}."
        )
    return facts


def _verdict_lines(verdict: Verdict) -> Iterator[str]:
    yield wrapped(verdict.headline, f"{_MARKS[verdict.level]} ")
    yield wrapped(verdict.evidence, "  ")
    yield wrapped(f"Next: {verdict.advice}", "  ")
    if verdict.command:
        yield _broken(printable(verdict.command))


def _broken(command: str) -> str:
    """A long command on several lines, broken only where it still runs when it is pasted."""
    joint, mark = (" ", " \\") if command.startswith("nearspace ") else (", ", ",")
    lines = ["    "]
    for word in command.split(joint):
        quoted = any("".join(lines).count(quote) % 2 for quote in "'\"")
        if not lines[-1].strip():
            lines[-1] += word
        elif quoted or len(lines[-1] + joint + word + mark) <= WIDTH:
            lines[-1] += joint + word
        else:
            lines[-1:] = [lines[-1] + mark, f"      {word}"]
    return "\n".join(lines)


def _example_lines(examples: Examples, labels: dict[int, str]) -> Iterator[str]:
    """A table of as many columns as fit, of those in which the rows differ."""
    from rich.cells import cell_len

    groups = examples.groups
    rows = [row for group in groups for row in group.rows]
    cells = [row for group in groups for row in group.cells]
    names = [labels.get(row, "") for row in rows]
    columns = [["row", *map(str, rows)]]
    columns += [["distance", *(amount(x) if x else "" for g in groups for x in g.distances)]]
    columns += [["", *names]] * (not all(map(_is_shown, names, cells)))
    first = len(columns)
    columns += [list(x) for x in zip(examples.header, *cells, strict=True) if len({*x[1:]}) > 1]
    lines, most = [""] * (len(rows) + 1), max(56 // (len(columns) - 2 or 1), 18)
    for column in columns:
        width = min(max(cell_len(printable(cell)) for cell in column), most)
        if cell_len(lines[0]) + 2 + width > WIDTH:
            break
        lines = [f"{a}  {_fitted(b, width)}" for a, b in zip(lines, column, strict=True)]
        first -= 1
    yield examples.title
    for place, (line, distance) in enumerate(zip(lines, columns[1], strict=True)):
        yield "\n" * (place > 1 and not distance) + line.rstrip()
    if more := len(examples.header) + first:
        yield f"  The HTML page shows {counted(more, 'more column')}."


def _fitted(cell: str, width: int) -> str:
    from rich.cells import cell_len, set_cell_size

    cell = printable(cell)
    cut = cell_len(cell) > width
    return set_cell_size(cell, width - 3 * cut) + "..." * cut


def _is_shown(label: str, cells: list[str]) -> bool:
    """Whether a row's label would only repeat one of its cells, which may have been cut short."""
    return not label or any(cell[:50] == label[:50] for cell in cells)


def _html(report: Profile, template: str) -> str:
    """The templates escape all text, and no chart holds any of the user's."""
    page = _templates().get_template(template)
    shades = report.examples.pictures if report.examples else {}
    pictures = {row: plots.as_picture(values) for row, values in shades.items()}
    shown = {"facts": _facts(report), "chart": _chart(report), "left_out": _left_out(report)}
    return page.render(report=report, pictures=pictures, **shown)


def _left_out(report: Profile) -> list[str]:
    parts: dict[str, list[str]] = {}
    for part, reason in report.skipped.items():
        parts.setdefault(reason, []).append(part)
    return [f"{', '.join(names)}: {reason}" for reason, names in parts.items()]


def _chart(report: Profile) -> str:
    if not (report.concentration and report.duplicates and len(near := report.duplicates.nearest)):
        return ""
    series = {"any two rows": report.concentration.distances, "nearest neighbors": near}
    return plots.as_histograms(series, "distance")


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nearspace.diagnose"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["amount"] = amount
    templates.globals |= {"version": __version__, "is_shown": _is_shown}
    return templates


def _shown(value: Any) -> Any:
    return printable(value) if type(value) is str else value
