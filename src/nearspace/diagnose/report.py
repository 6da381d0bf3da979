"""The profile: verdicts first, then the evidence, for a terminal, JSON, a notebook or a page."""

import os
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from nearspace.diagnose.forecasts import Forecast
from nearspace.diagnose.measurements import Measurements, measure
from nearspace.diagnose.study import Options, Study
from nearspace.diagnose.verdicts import Verdict, judge
from nearspace.files import replacing
from nearspace.jsonable import plain
from nearspace.metrics import MetricLike
from nearspace.points.kinds import items_at, kind_of
from nearspace.tables import is_table
from nearspace.tables.table import counted
from nearspace.text import printable

_WIDTH = 100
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

    @property
    def scope(self) -> str:
        """What was measured, and on how much of it."""
        shape = f"{self.rows:,} rows" + (
            f" x {counted(self.columns, 'column')}" if self.columns else ""
        )
        part = "all rows" if self.sampled == self.rows else f"a sample of {self.sampled:,}"
        return f"{shape}, {self.metric} distance, measured on {part}"

    def to_dict(self) -> dict[str, Any]:
        """The profile as JSON-safe data, with None for NaN and infinity."""
        names = [field.name for field in fields(self) if field.name not in ("forecast", "labels")]
        facts = {name: plain(getattr(self, name)) for name in ("title", "verdicts", *names)}
        return facts | {"labels": {str(row): label for row, label in self.labels.items()}}

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One page that needs no network and runs no script. It is written to `path`, if given."""
        from nearspace.diagnose.page import render

        page = render(self, "page.html")
        if path is not None:
            with replacing(Path(path)) as scratch:
                scratch.write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        from nearspace.diagnose.page import render

        return render(self, "report.html")

    def __repr__(self) -> str:
        blocks = [f"{printable(self.title)}: {printable(self.scope)}"]
        blocks += ["\n".join(_lines_of(verdict)) for verdict in self.verdicts]
        return "\n\n".join([*blocks, *map(repr, self.findings.values())])


def _lines_of(verdict: Verdict) -> Iterator[str]:
    parts = verdict.headline, verdict.evidence, f"Next: {verdict.advice}"
    for mark, text in zip((_MARKS[verdict.level], " ", " "), parts, strict=True):
        yield textwrap.fill(
            printable(text),
            _WIDTH,
            initial_indent=f"{mark} ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )


def profile(
    data: Any,
    metric: MetricLike = None,
    *,
    title: str = "Profile",
    labels: Collection[Any] | None = None,
    **options: Unpack[Options],
) -> Profile:
    """Does "nearest" mean anything in this data, and what will search cost?

    It takes any data and metric, works on a sample whose size it states, and gives the same answer
    for the same `seed`. `labels` name the rows on the page; strings name themselves. The cost is a
    few seconds, and a few passes over all rows.

    >>> random = np.random.default_rng(0)
    >>> people = {"age": random.uniform(20, 70, 500), "pay": random.uniform(2e4, 9e4, 500)}
    >>> profile(people, scale="none").warnings[0].headline
    'pay decides >99.99% of the distance'
    >>> profile(people).warnings
    ()
    """
    study = Study.of(data, metric, **options)
    if labels is None and not is_table(study.data) and kind_of(study.data) == "text":
        labels = study.data
    if labels is not None and len(labels) != len(study.space):
        raise ValueError(f"there are {len(labels):,} labels for {len(study.space):,} rows")
    found = measure(study)
    return Profile(
        **vars(found),
        title=str(title),
        verdicts=judge(found),
        labels={} if labels is None else _labels_of(found, labels),
        forecast=Forecast(study),
    )


def _labels_of(found: Measurements, labels: Collection[Any]) -> dict[int, str]:
    listed = [
        *(found.hubs.largest if found.hubs else ()),
        *(found.duplicates.largest if found.duplicates else ()),
        *(found.outliers.most_isolated if found.outliers else ()),
    ]
    rows = [entry["row"] for entry in listed]
    return dict(zip(rows, map(str, items_at(labels, np.array(rows, np.int64))), strict=True))
