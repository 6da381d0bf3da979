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
from nearspace.diagnose.study import WIDTH, amount, labeled, percent, row_count, wrapped
from nearspace.diagnose.verdicts import Verdict, rounded_dimension
from nearspace.text import counted, printable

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
        return dict(_facts(self.found))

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
        if found.concentration and found.contrast:
            series = {
                "any two rows": found.concentration.distances,
                "nearest neighbors": found.contrast.nearest,
            }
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


def _facts(found: Measurements) -> Iterator[tuple[str, str]]:
    if contrast := found.contrast:
        nearest, typical = (amount(np.median(x)) for x in (contrast.nearest, contrast.typical))
        yield (
            "Neighbors",
            f"Among {contrast.sites:,} rows, the nearest is usually {nearest} away and a typical "
            f"one {typical}.",
        )
    if found.weights and len(shares := found.weights.shares) > 1:
        (name, share), equal = next(iter(shares.items())), percent(1 / len(shares))
        largest = f"The largest share of the distance is {percent(share)}, for {name}."
        yield "Columns", f"{largest} An equal share would be {equal}."
    if outliers := found.outliers:
        count, scored = len(outliers.flagged), len(outliers.rows)
        stand = f"{count:,} stand{'s' * (count == 1)}" if count else "none stands"
        yield "Outliers", f"Of the {scored:,} rows scored, {stand} apart."
    if copies := found.duplicates:
        repeat = f"{copies.exact:,} repeat{'s' * (copies.exact == 1)}" if copies.exact else ""
        yield "Copies", f"Of {copies.rows:,} rows, {repeat or 'none repeats'} an earlier one."
    if hubs := found.hubs:
        most = counted(round(hubs.occurrences.max()), "list")
        yield (
            "Hubs",
            f"The most popular row is in {most} of {hubs.k} neighbors; the mean is {hubs.k}.",
        )
    if found.dimension:
        estimate = found.dimension.intrinsic
        if estimate.reliable:
            size, low, high = map(rounded_dimension, (estimate.value, *estimate.interval))
            ways = f"independent way{'s' * (size != '1')} for a row to differ from its neighbors"
            between = f" (between {low} and {high})" if low != high else ""
            yield "Dimension", f"About {size} {ways}{between}."
        else:
            yield "Dimension", f"Unclear: {estimate.summary}."
    if (
        found.costs and found.rows >= WORTH_AN_INDEX
    ):  # trial indexes would only take time to compile
        today, later = found.costs.sizes[:2]
        yield (
            "Search",
            f"An exact search for {found.costs.k} neighbors measures about "
            f"{amount(round(today.evaluations))} of the {row_count(today.rows)} rows. With ten "
            f"times as many rows it would measure {amount(round(later.evaluations))}.",
        )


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
