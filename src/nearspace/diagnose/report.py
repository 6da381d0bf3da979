"""The profile: verdicts first, then the evidence, for a terminal, JSON, a notebook or a page."""

import os
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearspace.diagnose.advice import Python, Shell, ignoring
from nearspace.diagnose.forecasts import Forecast
from nearspace.diagnose.measurements import Measurements, measure
from nearspace.diagnose.page import Page
from nearspace.diagnose.study import Options, Study
from nearspace.diagnose.verdicts import Case, Verdict, judge
from nearspace.dimension.estimate import attributes
from nearspace.files import replacing
from nearspace.metrics import MetricLike
from nearspace.points.kinds import items_at
from nearspace.tables.frames import has_names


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
        page = self._page.html("page.html")
        if path is not None:
            with replacing(Path(path)) as scratch:
                scratch.write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return self._page.html("report.html")

    def __repr__(self) -> str:
        return self._page.text()

    @property
    def _page(self) -> Page:
        return Page(self.title, self, self.verdicts, self.labels)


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
    """Strings name themselves, and a table's rows go by their ids or else by their text."""
    if study.table is not None and study.schema:
        names = [*study.schema.ids, *study.free_text]
        return study.table.column(names[0]).as_text().to_numpy() if names else None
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
