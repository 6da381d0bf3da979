"""From a table and the user's choices to a fitted metric."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from nearspace.metrics.base import PSEUDOMETRIC, Axioms, Metric
from nearspace.metrics.choice import MetricLike, choose
from nearspace.metrics.names import parse
from nearspace.metrics.sphere import GreatCircle, great_circle
from nearspace.tables import choices as columns
from nearspace.tables.applied import Applied, items_of
from nearspace.tables.choices import Choices, Use
from nearspace.tables.frames import as_table, has_names, is_table
from nearspace.tables.mixed import Mixed
from nearspace.tables.parsing import Spelling, settled
from nearspace.tables.scaling import SCALES, Scale
from nearspace.tables.schema import Schema, learn_schema, table_of_rows
from nearspace.tables.table import Table, as_tuple, folded

Names = str | Iterable[str]

_LOG = logging.getLogger("nearspace")


@dataclass(frozen=True, eq=False)
class Recipe(Metric):
    """Choices that have not met their data. `fit` gives the metric that measures."""

    choices: Choices
    inner: MetricLike = None

    @property
    def axioms(self) -> Axioms:
        return PSEUDOMETRIC

    def read(self, data: Any, like: Any = None) -> NoReturn:
        raise ValueError("a table metric learns from data first: call its fit(data)")

    def ruler(self, sites: Any, queries: Any) -> NoReturn:
        self.read(sites)

    def table_of(self, data: Any) -> Table:
        spelling, text = Spelling(missing=self.choices.missing), self.choices.text
        if has_names(data):
            return as_table(data, spelling, (*text, *self.choices.categories))
        return table_of_rows(data)

    def fit(self, data: Any) -> Metric:
        """The metric learned from `data`. Its decisions are logged, and it prints as them."""
        fitted = self.fit_quietly(self.table_of(data))
        _LOG.warning("%s", fitted)
        return fitted

    def fit_quietly(self, table: Table) -> Mixed | Applied:
        if len(table) == 0:
            raise ValueError("the table has no rows to learn its columns from")
        choices = self.choices
        table = settled(table, Spelling(missing=choices.missing), choices.text + choices.categories)
        inner = parse(self.inner) if isinstance(self.inner, str) else self.inner
        raw = (
            inner is not None or choices.scale == "none" or (table.is_matrix and not choices.scale)
        )
        uses, left_out = columns.choose(table, choices, keep_constants=raw)
        if inner is None and not (choices.scale or choices.target or choices.units):
            inner = _implied(table, uses, choices)
        if inner is None:
            schema = learn_schema(table, uses, left_out, choices, choices.scale or "standard")
            return Mixed(_weighted_by_target(schema, table, choices) if choices.target else schema)
        uses = _uses_for(inner, uses, left_out)
        schema = learn_schema(table, uses, left_out, choices, choices.scale or "none")
        if choices.target:
            schema = _weighted_by_target(schema, table, choices)
        if not isinstance(inner, Metric):
            inner = choose(inner, items_of(schema, table, great_circle()))
        return Applied(schema, inner.fit(items_of(schema, table, inner)))


def _implied(table: Table, uses: list[Use], choices: Choices) -> Metric | None:
    """The metric for a table that is only coordinates or only a place."""
    names = {folded(use.columns[0]) for use in uses}
    roles = {use.role for use in uses}
    if roles == {"number"} and (table.is_matrix or names in ({"x", "y"}, {"x", "y", "z"})):
        return parse("euclidean")
    if len(uses) == 1 and roles <= {"vector", "text"}:
        return parse("euclidean" if roles == {"vector"} else "levenshtein")
    return great_circle() if roles == {"place"} and not choices.weights else None


def _uses_for(inner: MetricLike, uses: list[Use], left_out: dict[str, str]) -> list[Use]:
    """A metric on the globe takes only the place; any other takes degrees as plain numbers."""
    places = [use for use in uses if use.role == "place"]
    if places and isinstance(inner, GreatCircle):
        left_out |= {use.columns[0]: "not a place" for use in uses if use not in places}
        return places
    if len(uses) == 1 and uses[0].role == "category":
        return [Use("text", uses[0].columns)]
    return [
        Use("number" if use.role == "place" else use.role, (name,))
        for use in uses
        for name in use.columns
    ]


def _weighted_by_target(schema: Schema, table: Table, choices: Choices) -> Schema:
    from nearspace.tables.learning import weighted

    return weighted(schema, table, table.column(str(choices.target)), choices.seed)


def metric(
    inner: MetricLike = None,
    *,
    scale: Scale | None = None,
    columns: Names = (),
    ignore: Names = (),
    categories: Names = (),
    numbers: Names = (),
    text: Names = (),
    place: Names = (),
    weights: Mapping[str, float] | None = None,
    units: Mapping[str, float] | None = None,
    missing: str | float | Iterable[str | float] = (),
    target: str | None = None,
    seed: int = 0,
) -> Recipe:
    """A distance between rows that is learned from the indexed table, with your overrides.

    `scale` is "standard", "robust", "range" or "none". `columns` and `ignore` say which columns
    count; `categories`, `numbers`, `text` and `place` (latitude, longitude) say as what. `weights`
    multiply squared differences. `units` gives the difference that counts as 1, in the column's own
    unit (days for dates, hours for times, kilometers for a place). `missing` lists codes for "no
    value". With a `target` column, weights are learned so that near rows have like targets.
    `inner` is another metric to apply to the columns, which then stay raw unless `scale` is given.

    >>> import nearspace as ns
    >>> shops = {"km": [1.0, 4.0, 2.0], "plan": ["basic", "basic", "plus"]}
    >>> ns.Index(shops, metric(units={"km": 2})).knn({"km": 0, "plan": "basic"}, k=2).distances
    array([[0.5       , 1.73205081]])
    """
    if scale is not None and scale not in SCALES:
        raise ValueError(f"scale must be one of {', '.join(SCALES)}, not {scale!r}")
    lists = [tuple(map(str, as_tuple(x))) for x in (columns, ignore, categories, numbers, text)]
    if len(pair := tuple(map(str, as_tuple(place)))) not in (0, 2):
        raise ValueError(f"a place is two columns, latitude then longitude, not {len(pair)}")
    choices = Choices(scale, lists[0], lists[1], lists[2], lists[3], lists[4], pair)
    sizes = _amounts("weight", weights, 0.0), _amounts("unit", units, 1e-300)
    choices = replace(choices, weights=sizes[0], units=sizes[1], missing=as_tuple(missing))
    return Recipe(
        replace(choices, target=None if target is None else str(target), seed=seed), inner
    )


def _amounts(
    noun: str, given: Mapping[str, float] | None, least: float
) -> tuple[tuple[str, float], ...]:
    if given is not None and not hasattr(given, "items"):
        raise TypeError(f"{noun}s are given by column name, as in {{'age': 2}}")
    amounts = tuple((str(name), float(x)) for name, x in ({} if given is None else given).items())
    for name, amount in amounts:
        if not least <= amount < math.inf:
            bound = "above 0" if least else "at least 0"
            raise ValueError(f"the {noun} of {name!r} must be finite and {bound}, not {amount:g}")
    return amounts


def by_columns(data: Any, given: MetricLike, scale: Scale | None) -> tuple[Any, MetricLike]:
    """The data and the metric to use for it: as they are, unless it is a table or to be scaled."""
    if isinstance(given, Mixed | Applied):
        if scale not in (None, given.schema.scale):
            raise ValueError("this metric has learned its scale already, so pass no other")
        return data, given
    if isinstance(given, Recipe):
        recipe = given
        if scale is not None:
            recipe = replace(
                given, choices=replace(given.choices, scale=metric(scale=scale).choices.scale)
            )
    elif is_table(data) or scale not in (None, "none") or (given is None and _is_rows(data)):
        recipe = metric(given, scale=scale)
    else:
        return data, given
    return recipe.table_of(data), recipe


def _is_rows(data: Any) -> bool:
    return isinstance(data, list | tuple) and has_names(data)
