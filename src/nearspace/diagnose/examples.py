"""A few rows beside their nearest neighbors, so that a reader can judge the distance by eye."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nearspace._jit import Array
from nearspace.diagnose.study import PER_ROW, Finding, NotMeasurableError, Study, amount
from nearspace.points.copies import first_copies
from nearspace.space import Space
from nearspace.tables import Column

_NEIGHBORS = 3
_MOST_NUMBERS = 12  # a longer row of numbers tells a reader nothing
_LONGEST_CELL = 200


@dataclass(frozen=True)
class Example:
    """A row and then its nearest neighbors, with the distance to each and each one's cells."""

    rows: list[int]
    distances: list[float]
    cells: list[list[str]]


@dataclass(frozen=True, eq=False, repr=False)
class Examples(Finding):
    """Rows whose nearest neighbor is fairly near, middling and fairly far: the three quartiles."""

    title: ClassVar[str] = "Rows beside their nearest neighbors"

    header: tuple[str, ...]  # a name for each cell; one empty name where the cell is the item
    groups: tuple[Example, ...]
    pictures: dict[int, Array] = field(metadata=PER_ROW)  # by row, in shades from 0 to 1

    def agreeing(self) -> list[int]:
        """The columns of a table in which at least half of the neighbors equal their row."""
        same = [np.equal(row, group.cells[0]) for group in self.groups for row in group.cells[1:]]
        return np.flatnonzero(np.mean(same, axis=0) >= 0.5).tolist() if self.header[1:] else []

    def facts(self) -> dict[str, str]:
        return {
            f"Row {group.rows[0]}": ", ".join(
                f"row {row} at {amount(distance)}"
                for row, distance in zip(group.rows[1:], group.distances[1:], strict=True)
            )
            for group in self.groups
        }


def examples(study: Study) -> Examples:
    """Copies are passed over. The neighbors come from all rows, if a few scans are cheap."""
    order = np.argsort(study.graph().distances[:, 0], kind="stable")
    chosen = study.distinct_rows[order[np.unique(len(order) * np.arange(1, 4) // 4)]]
    whole = len(chosen) * len(study.space) <= study.affordable(0.3)
    space, rows = study.sample, study.rows
    if whole:
        rows = study.usable
        space = study.space if len(rows) == len(study.space) else study.space.take(rows)
    found = space.matrix(study.space.points.take(chosen), study.threads)
    shown = {}
    for row, distances in zip(chosen.tolist(), found, strict=True):
        nearest = _nearest_different(space, distances)
        shown[row] = [row, *rows[nearest].tolist()], [0.0, *distances[nearest].tolist()]
    listed = [row for group, _ in shown.values() for row in group]
    if len(listed) == len(shown):
        raise NotMeasurableError("no sampled pair of rows is a positive, finite distance apart")
    header, cells = _cells(study, listed)  # all at once, so that every group fits the header
    cells_of = dict(zip(listed, cells, strict=True))
    groups = (Example(group, gaps, [cells_of[r] for r in group]) for group, gaps in shown.values())
    return Examples(header, tuple(groups), _pictures(study, listed))


def _nearest_different(space: Space, distances: Array) -> Array:
    others = np.flatnonzero((distances > 0) & (distances < np.inf))
    if len(others) > 1000:
        others = np.sort(others[np.argpartition(distances[others], 1000)[:1000]])
    others = others[np.argsort(distances[others], kind="stable")]
    different = first_copies(space.points.take(others)) == np.arange(len(others))
    return others.compress(different)[:_NEIGHBORS]


def _cells(study: Study, rows: list[int]) -> tuple[tuple[str, ...], list[list[str]]]:
    """The header, and what a person can read of each row."""
    if study.named and study.table is not None and study.schema:
        used = [c for c in study.table.columns if c.name in study.schema.used]
        columns = [column.take(rows) for column in used if column.kind != "vector"]
        cells = zip(*map(_written, columns), strict=True)
        return tuple(c.name for c in columns), [list(row) for row in cells] or [[] for _ in rows]
    nothing: list[list[str]] = [[] for _ in rows]
    if (items := study.items(np.array(rows))) is None:
        return (), nothing
    if (numbers := study.matrix(np.array(rows))) is None:
        shown = (
            sorted(map(str, item)) if isinstance(item, set | frozenset) else item for item in items
        )
        return ("",), [[str(item)[:_LONGEST_CELL]] for item in shown]
    if numbers.shape[1] > _MOST_NUMBERS:
        return (), nothing
    header = tuple(f"column {i}" for i in range(numbers.shape[1]))
    return header, [[_number(value) for value in row] for row in numbers.tolist()]


def _written(column: Column) -> list[str]:
    if column.kind == "number":
        return [_number(value) for value in column.values.tolist()]
    return [cell[:_LONGEST_CELL] for cell in column.as_text().to_numpy()]


def _number(value: float) -> str:
    """Four decimals or four digits, whichever says more."""
    return (
        "" if np.isnan(value) else f"{round(value, 4):.12g}" if abs(value) > 1 else f"{value:.4g}"
    )


def _pictures(study: Study, rows: list[int]) -> dict[int, Array]:
    """The rows as squares, if each number is then much like the one above it."""
    values = study.matrix(np.array(rows))
    if values is None or (side := math.isqrt(values.shape[1])) < 8 or side**2 != values.shape[1]:
        return {}
    values = values / (np.abs(values).max() or 1)
    if np.var(values[:, side:] - values[:, :-side]) >= values.var(axis=1).mean():
        return {}
    shades = (values - values.min()) / np.ptp(values)
    return dict(zip(rows, shades.reshape(-1, side, side), strict=True))
