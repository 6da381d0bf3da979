"""From a table and the user's choices to a fitted metric."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from nearspace._jit import Array
from nearspace.metrics.base import PSEUDOMETRIC, Axioms, Metric
from nearspace.metrics.choice import MetricLike, as_metric
from nearspace.metrics.function import Function
from nearspace.metrics.labels import ByLabel
from nearspace.metrics.precomputed import Precomputed
from nearspace.metrics.sphere import great_circle
from nearspace.points.kinds import kind_of
from nearspace.points.names import require_one_order
from nearspace.stored import stored
from nearspace.tables.applied import Applied, applied
from nearspace.tables.choices import Choices, select
from nearspace.tables.frames import as_table, has_names, is_named_series, is_table
from nearspace.tables.ids import counters_in, is_called_id, is_stored_index, rows_are_alike
from nearspace.tables.learning import weighted
from nearspace.tables.mixed import Mixed
from nearspace.tables.pairing import paired
from nearspace.tables.parsing import Spelling, settled
from nearspace.tables.roles import holds
from nearspace.tables.scaling import Scale, checked_scale
from nearspace.tables.schema import Schema, learn_schema, table_of_rows
from nearspace.tables.table import Table, as_tuple

Names = str | Iterable[str]


@stored("tables.Recipe")
@dataclass(frozen=True, eq=False)
class Recipe(Metric):
    """Choices that have not met their data. `fit` gives the metric that measures."""

    choices: Choices
    inner: Metric | None = None

    @property
    def axioms(self) -> Axioms:
        return PSEUDOMETRIC

    def read(self, data: Any, like: Any = None) -> NoReturn:
        raise ValueError("a table metric learns from data first: call its fit(data)")

    def kernel(self, sites: Any, queries: Any) -> NoReturn:
        self.read(sites)

    def table_of(self, data: Any) -> Table:
        """The data as a typed table, read as these choices say."""
        if isinstance(self.inner, Precomputed):
            require_one_order(data)
        spelling = Spelling(missing=self.choices.missing)
        text = [*self.choices.text, *self.choices.categories, *filter(None, [self.choices.id])]
        table = as_table(data, spelling, text) if has_names(data) else table_of_rows(data)
        return settled(table, spelling, text)

    def fit(self, data: Any) -> Mixed | Applied:
        """The metric learned from `data`. Its decisions are logged, and it prints as them."""
        fitted = self.fit_quietly(data)
        logging.getLogger("nearspace").warning("%s", fitted)
        return fitted

    def fit_quietly(self, data: Any) -> Mixed | Applied:
        """`fit`, with nothing logged."""
        table, choices, notes = self.table_of(data), self.choices, []
        if len(table) == 0:
            raise ValueError("the table has no rows to learn its columns from")
        uses, left_out, inner = select(table, choices, self.inner)
        scale = choices.scale or ("standard" if inner is None or choices.target else "none")
        if inner is None and rows_are_alike(table):
            scale = choices.scale or "none"
            notes.append("no two rows differ, so there is no spread to scale by")
        only_places = {use.role for use in uses} == {"place"} and not choices.scales
        if only_places and (inner is None or inner == great_circle()):
            scale = "none"
            notes.append("distances are kilometers on the globe")
        schema = self.completed(learn_schema(table, uses, left_out, choices, scale))
        if choices.target:
            schema = weighted(schema, table, table.column(choices.target), choices.seed)
        schema = replace(schema, notes=(*schema.notes, *notes))
        return Mixed(schema) if inner is None else applied(schema, inner, table)

    def for_queries(self, data: Any, queries: Table) -> Self:
        """The same, limited to the columns that `queries` have too."""
        table, choices = self.table_of(data), self.choices
        uses = select(table, replace(choices, all_text=True), self.inner).uses
        queries = queries.renamed(paired(table.names, uses, choices.pair, queries))
        shared = [use for use in uses if all(map(queries.has, use.columns))]
        others = [column for column in queries.columns if not table.has(column.name)]
        unknown = [c for c in others if not (is_called_id(c) or is_stored_index(queries, c))]
        # The columns that the queries lack stay in, to be asked about, if they might be unknown
        # ones, unless those that are shared include the data's position or else its text.
        positions = [use for use in uses if use.role in ("place", "point")]
        telling = any(use in positions or (use.role == "text" and not positions) for use in shared)
        if choices.columns or not shared or (unknown and not telling):
            return self
        lacking = tuple(name for name in table.names if not queries.has(name))
        return replace(self, choices=replace(choices, lacking=lacking))

    def for_sample(self, data: Any, rows: Array) -> Self:
        """The same for `data` that is these rows of a table, where a row counter has gaps."""
        counters = tuple(counters_in(self.table_of(data), rows))
        return replace(self, choices=replace(self.choices, counters=counters))

    def with_all_text(self) -> Self:
        """The same, except that free text counts even where other columns tell the rows apart."""
        return replace(self, choices=replace(self.choices, all_text=True))

    def with_tags(self, names: Iterable[str]) -> Self:
        """The same, except that these columns only serve filters."""
        return replace(self, choices=replace(self.choices, tags=tuple(names)))

    def completed(self, schema: Schema) -> Schema:
        """Where `fit` is given only a sample, this is the place to learn from the other rows."""
        return schema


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
    id: str | None = None,
    pair: Mapping[str, str] | None = None,
) -> Recipe:
    """A distance between rows that is learned from the indexed table, with your overrides.

    `scale` is "standard", "robust", "range" or "none". `columns` and `ignore` say which columns
    count; `categories`, `numbers`, `text` and `place` (latitude, longitude) say as what. `weights`
    multiply squared differences. `units` gives the difference that counts as 1, in the column's own
    unit (days for dates, hours for times, kilometers for a place). `missing` lists codes for "no
    value". With a `target` column, weights are learned so that near rows have like targets.
    `inner` is another metric to apply to the columns, which then stay raw unless `scale` is given.
    `id` is the column that names the rows. `pair` gives the queries' name for each column that
    they call otherwise, as in {"company": "vendor"}.

    >>> import nearspace as ns
    >>> shops = {"km": [1.0, 4.0, 2.0], "plan": ["basic", "basic", "plus"]}
    >>> ns.Index(shops, metric(units={"km": 2})).knn({"km": 0, "plan": "basic"}, k=2).distances
    array([[0.5       , 1.73205081]])
    """
    choices = Choices(
        checked_scale(scale),
        columns=_names(columns),
        ignore=_names(ignore),
        categories=_names(categories),
        numbers=_names(numbers),
        text=_names(text),
        place=_names(place),
        weights=_amounts("weight", weights, 0.0),
        units=_amounts("unit", units, 1e-300),
        missing=tuple(x if isinstance(x, str) else float(x) for x in as_tuple(missing)),
        target=None if target is None else str(target),
        seed=seed,
        id=None if id is None else str(id),
        pair=tuple((str(ours), str(theirs)) for ours, theirs in dict(pair or {}).items()),
    )
    if len(choices.place) not in (0, 2):
        raise ValueError(f"a place is two columns, latitude then longitude, not {choices.place}")
    return Recipe(choices, None if inner is None else as_metric(inner))


def _names(given: Names) -> tuple[str, ...]:
    return tuple(map(str, as_tuple(given)))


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
    if isinstance(given, Recipe):
        scale = checked_scale(scale) or given.choices.scale
        recipe = replace(given, choices=replace(given.choices, scale=scale))
    elif isinstance(given, ByLabel) and scale:
        recipe = metric(given, scale=scale)
    elif holds(given, Recipe | Mixed | Applied) or getattr(given, "reads_tables", False):
        if scale is not None:
            raise ValueError("this metric has its scale already, so pass no other")
        return data, given
    elif is_table(data) or (isinstance(data, list | tuple) and _are_rows(data, given)):
        recipe = metric(given, scale=scale)
    elif checked_scale(scale) in (None, "none"):
        return data, given
    elif (kind := kind_of(data)) == "numbers":
        recipe = metric(given, scale=scale)
    else:
        raise ValueError(f"scale is for tables and rows of numbers, not for {kind} data")
    return recipe.table_of(data), recipe


def _are_rows(items: Sequence[Any], given: MetricLike) -> bool:
    """To a named metric, a dictionary may be a set and a frame a cloud, but a series is a row."""
    if given is None or not has_names(items):
        return has_names(items)
    return all(map(is_named_series, items)) and not holds(as_metric(given), Function)
