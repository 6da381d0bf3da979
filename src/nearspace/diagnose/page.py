"""A profile as text for a terminal, and as HTML. Both say the same things in the same words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nearspace import __version__, plots
from nearspace._jit import Array
from nearspace.diagnose.examples import Example
from nearspace.diagnose.forecasts import WORTH_AN_INDEX
from nearspace.diagnose.measurements import Measurements
from nearspace.diagnose.study import amount, labeled, percent, row_count
from nearspace.diagnose.verdicts import Verdict
from nearspace.text import WIDTH, printable, wrapped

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
        if examples := self.found.examples:
            lines = [line for group in examples.groups for line in self._example_lines(group)]
            blocks.append("\n".join([examples.title, *lines]))
        if facts := self.facts():
            blocks.append("\n".join(["Measurements", *labeled(facts)]))
        return "\n\n".join(blocks)

    def html(self, template: str) -> str:
        """The templates escape all text, and no chart holds any of the user's."""
        page = _templates().get_template(template)
        drawn = {"charts": self._charts(), "pictures": self._pictures()}
        return page.render(**vars(self), **drawn, facts=self.facts(), left_out=self._left_out())

    def facts(self) -> dict[str, str]:
        """The figures that a reader can act on, each in a sentence that explains it."""
        found = self.found
        weights = found.weights if found.weights and len(found.weights.shares) > 1 else None
        parts = found.contrast, weights, found.outliers, found.duplicates, found.hubs
        facts = {label: text for part in parts if part for label, text in part.facts().items()}
        facts |= found.dimension.overall_facts() if found.dimension else {}
        if found.costs and found.rows >= WORTH_AN_INDEX:  # trial indexes take time to compile
            today, later = (amount(round(size.evaluations)) for size in found.costs.sizes[:2])
            facts["Search"] = (
                f"An exact search for {found.costs.k} neighbors measures about {today} of the "
                f"{row_count(found.rows)} rows. With ten times as many it would measure {later}."
            )
        return facts

    def _example_lines(self, group: Example) -> Iterator[str]:
        """The row, and of each neighbor the cells in which it differs."""
        header = self.found.examples.header if self.found.examples else ()
        for row, distance, cells in zip(group.rows, group.distances, group.cells, strict=True):
            own, label = row == group.rows[0], self.labels.get(row, "")
            triples = zip(header, cells, group.cells[0], strict=True)
            shown = [(name, cell) for name, cell, first in triples if own or cell != first]
            if len(header) > 1:
                words = ", ".join(f"{name}={cell or 'blank'}" for name, cell in shown)
                words = words if 2 * len(shown) > len(header) else f"same but {words}"
            else:
                words = "".join(cells)
            start = f"  row {row}" if own else f"    {amount(distance)} from row {row}"
            words = words if _is_shown(label, cells) else f"({label}) {words}" if words else label
            yield _cut(f"{start}: {words}".rstrip(": "))

    def _left_out(self) -> list[str]:
        parts: dict[str, list[str]] = {}
        for part, reason in self.found.skipped.items():
            parts.setdefault(reason, []).append(part)
        return [f"{', '.join(names)}: {reason}" for reason, names in parts.items()]

    def _charts(self) -> dict[str, str]:
        found, drawings = self.found, {}
        if found.concentration and found.duplicates and len(nearest := found.duplicates.nearest):
            series = {"any two rows": found.concentration.distances, "nearest neighbors": nearest}
            drawings["Neighbors"] = partial(plots.draw_histograms, series=series, label="distance")
        if found.outliers:
            drawings["Outliers"] = partial(
                plots.draw_tail,
                values=found.outliers.scores,
                marked=found.outliers.flagged,
                label=f"distance to neighbor {found.outliers.k}",
            )
        return {name: plots.as_image(draw) for name, draw in drawings.items()}

    def _pictures(self) -> dict[int, str]:
        """Long rows of numbers, as the pictures that they are or else as bands of color."""
        vectors = self.found.examples.vectors if self.found.examples else {}
        if not vectors:
            return {}
        values = np.array(list(vectors.values()))
        values = values / (np.abs(values).max() or 1)
        if side := _side_of_pictures(values):
            pictures = (values - values.min()) / np.ptp(values)
            drawn = [plots.as_picture(row.reshape(side, side), "gray_r") for row in pictures]
        else:
            bands = values[:, :48] - values[:, :48].mean(axis=0)
            bands = 0.5 + bands / (4 * bands.std() or 1)
            drawn = [plots.as_picture(np.tile(row, (4, 1)), "RdBu_r") for row in bands]
        return dict(zip(vectors, drawn, strict=True))


def _is_shown(label: str, cells: list[str]) -> bool:
    """Whether a row's label would only repeat one of its cells, which may have been cut short."""
    return not label or any(cell[:50] == label[:50] for cell in cells)


def _side_of_pictures(values: Array) -> int:
    """The side of the square in which each number is much like the one above it, or 0."""
    side = math.isqrt(values.shape[1])
    if side < 8 or side**2 != values.shape[1]:
        return 0
    return side if np.var(values[:, side:] - values[:, :-side]) < values.var(axis=1).mean() else 0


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


def _cut(line: str) -> str:
    from rich.cells import cell_len, set_cell_size

    line = printable(line)
    return line if cell_len(line) <= WIDTH else set_cell_size(line, WIDTH - 3) + "..."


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
    templates.filters |= {"amount": amount, "percent": percent}
    templates.globals |= {"version": __version__, "is_shown": _is_shown}
    return templates


def _shown(value: Any) -> Any:
    return printable(value) if type(value) is str else value
