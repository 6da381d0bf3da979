"""A profile as text for a terminal, and as HTML. Both say the same things in the same words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from nearspace import __version__, plots
from nearspace.diagnose.examples import Examples
from nearspace.diagnose.forecasts import WORTH_AN_INDEX
from nearspace.diagnose.measurements import Measurements
from nearspace.diagnose.study import amount, labeled
from nearspace.diagnose.verdicts import Verdict
from nearspace.text import WIDTH, counted, printable, wrapped

if TYPE_CHECKING:
    import jinja2

_MARKS = {"warning": "!", "good": "+", "note": "-"}


@dataclass(frozen=True)
class Page:
    title: str
    found: Measurements
    verdicts: Sequence[Verdict]
    labels: Mapping[int, str]

    def text(self) -> str:
        blocks = [wrapped(f"{self.title}: {self.found.scope}")]
        blocks += ["\n".join(_verdict_lines(verdict)) for verdict in self.verdicts]
        if self.found.examples:
            blocks.append("\n".join(self._example_lines(self.found.examples)))
        if facts := self.facts():
            blocks.append("\n".join(["Measurements", *labeled(facts)]))
        return "\n\n".join(blocks)

    def html(self, template: str) -> str:
        """The templates escape all text, and no chart holds any of the user's."""
        page, examples = _templates().get_template(template), self.found.examples
        pictures = examples.pictures.items() if examples else ()
        drawn = {"chart": self._chart(), "pictures": {r: plots.as_picture(x) for r, x in pictures}}
        return page.render(**vars(self), **drawn, facts=self.facts(), left_out=self._left_out())

    def facts(self) -> dict[str, str]:
        """The figures that a reader can act on, each in a sentence that explains it."""
        found = self.found
        weights = found.weights if found.weights and len(found.weights.shares) > 1 else None
        parts = found.contrast, weights, found.outliers, found.duplicates
        facts = {label: text for part in parts if part for label, text in part.facts().items()}
        if found.leaks == {}:
            facts["Target"] = "No column gives it away."
        if found.dimension and found.dimension.is_clear:
            told = any(verdict.kind == "dimension" for verdict in self.verdicts)
            facts |= {} if told else found.dimension.overall_facts()
        if found.costs and found.rows >= WORTH_AN_INDEX:  # trial indexes take time to compile
            efforts = np.maximum.accumulate([size.evaluations for size in found.costs.sizes[:2]])
            today, later = map(amount, efforts.round())
            facts["Search"] = (
                f"An exact search for {found.costs.k} neighbors measures about {today} of the "
                f"{found.rows:,} rows. With ten times as many it would measure {later}."
            )
        return facts

    def _example_lines(self, examples: Examples) -> Iterator[str]:
        """A table of as many columns as fit, of those in which the rows differ."""
        from rich.cells import cell_len

        groups = examples.groups
        rows = [row for group in groups for row in group.rows]
        cells = [row for group in groups for row in group.cells]
        labels = [self.labels.get(row, "") for row in rows]
        columns = [["row", *map(str, rows)]]
        columns += [["distance", *(amount(x) if x else "" for g in groups for x in g.distances)]]
        columns += [["", *labels]] * (not all(map(_is_shown, labels, cells)))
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

    def _left_out(self) -> list[str]:
        parts: dict[str, list[str]] = {}
        for part, reason in self.found.skipped.items():
            parts.setdefault(reason, []).append(part)
        return [f"{', '.join(names)}: {reason}" for reason, names in parts.items()]

    def _chart(self) -> str:
        found = self.found
        if not (found.concentration and found.duplicates and len(near := found.duplicates.nearest)):
            return ""
        series = {"any two rows": found.concentration.distances, "nearest neighbors": near}
        return plots.as_histograms(series, "distance")


def _is_shown(label: str, cells: list[str]) -> bool:
    """Whether a row's label would only repeat one of its cells, which may have been cut short."""
    return not label or any(cell[:50] == label[:50] for cell in cells)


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


def _fitted(cell: str, width: int) -> str:
    from rich.cells import cell_len, set_cell_size

    cell = printable(cell)
    cut = cell_len(cell) > width
    return set_cell_size(cell, width - 3 * cut) + "..." * cut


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
