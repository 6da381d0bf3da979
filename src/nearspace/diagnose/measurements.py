"""Every diagnosis of one study."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearspace._jit import Array
from nearspace.diagnose import columns, distances
from nearspace.diagnose.anomalies import FEWEST_REFERENCES, Outliers, outliers_among
from nearspace.diagnose.columns import FeatureShares, NeighborChanges, column_count, inner_metric
from nearspace.diagnose.distances import AxiomCheck, Concentration, Contrast
from nearspace.diagnose.examples import Examples, examples
from nearspace.diagnose.forecasts import SearchCosts, search_costs
from nearspace.diagnose.neighborhoods import Copies, Dimensions, Hubs, dimensions, duplicates, hubs
from nearspace.diagnose.relevance import Relevance, irrelevant_features
from nearspace.diagnose.study import Finding, NotMeasurableError, Study
from nearspace.metrics.declared import Declared
from nearspace.tables import Table, as_table
from nearspace.tables.leaks import giveaways
from nearspace.text import counted

# By field of Measurements. These see the sample without its outliers.
_PARTS: dict[str, Callable[[Study], Finding]] = {
    "concentration": distances.concentration,
    "contrast": distances.contrast,
    "weights": columns.feature_shares,
    "changes": columns.neighbor_changes,
    "relevance": irrelevant_features,
    "dimension": dimensions,
    "hubs": hubs,
    "duplicates": duplicates,
    "costs": search_costs,
    "examples": examples,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measurements:
    """A part is None where it does not apply, and `skipped` says why."""

    rows: int
    sampled: int
    columns: int | None
    metric: str
    squared: bool  # whether the distance is the square of a metric
    prunable: bool  # whether search may rule rows out unmeasured
    decisions: tuple[str, ...]  # how the columns of a table were read
    doubts: tuple[str, ...]  # what reading them left open
    skipped: dict[str, str] = field(default_factory=dict)
    axioms: AxiomCheck | None = None
    concentration: Concentration | None = None
    contrast: Contrast | None = None
    weights: FeatureShares | None = None
    changes: NeighborChanges | None = None
    relevance: Relevance | None = None
    dimension: Dimensions | None = None
    hubs: Hubs | None = None
    outliers: Outliers | None = None
    duplicates: Copies | None = None
    costs: SearchCosts | None = None
    examples: Examples | None = None
    leaks: dict[str, float] | None = None  # by column, the share of the target that it gives away

    @property
    def scope(self) -> str:
        """What was measured, and on how much of it."""
        columns = f" x {counted(self.columns, 'column')}" if self.columns else ""
        part = "all rows" if self.sampled == self.rows else f"a sample of {self.sampled:,}"
        return f"{self.rows:,} rows{columns}, {self.metric} distance, measured on {part}"


def measure(study: Study, target: str | ArrayLike | None) -> tuple[Measurements, Study]:
    """The measurements, and the study without its outliers."""
    schema, prunable = study.schema, study.space.metric.base.axioms.prunable
    leaks, goal = _leaks(study, target)
    doubtful = not prunable or isinstance(inner_metric(study.space), Declared)
    found: dict[str, Any] = {}
    skipped, ordinary = {}, study
    parts = {"outliers": _outliers, **_PARTS}
    for name, diagnose in ({"axioms": distances.axioms, **parts} if doubtful else parts).items():
        if "axioms" in found and "nonnegativity" in found["axioms"].broken:
            skipped[name] = "some distances are negative or NaN"
            continue
        try:
            found[name] = diagnose(ordinary)
        except NotMeasurableError as reason:
            skipped[name] = str(reason)
        if name == "outliers" and name in found:
            ordinary = study.without(found[name].flagged)
    if goal is not None and (rest := found.get("relevance")):  # what predicts it is not noise
        ties = irrelevant_features(ordinary, target=goal).ties
        found["relevance"] = Relevance({n: t or ties[n] for n, t in rest.ties.items()}, False)
    measurements = Measurements(
        rows=len(study.usable),
        sampled=len(study.sample),
        columns=column_count(study.sample),
        metric=study.space.metric.describe(),
        squared=study.squared,
        prunable=prunable,
        decisions=tuple(str(schema).split("\n")) if schema else (),
        doubts=schema.notes if schema else (),
        skipped=skipped,
        leaks=leaks,
        **found,
    )
    return measurements, ordinary


def _outliers(study: Study) -> Outliers:
    """Of every row, unless a slow distance would make that take many seconds."""
    size = len(study.usable)
    affordable = study.space.embedding or FEWEST_REFERENCES * size <= study.affordable(10.0)
    return outliers_among(study, study.usable if affordable else study.rows)


def _leaks(study: Study, target: str | ArrayLike | None) -> tuple[Any, Array | None]:
    """The columns that give away the target, and its values."""
    schema, table = study.schema, study.table
    if target is None and schema:
        target = next((name for name, why in schema.left_out if why == "the target"), None)
    if target is None:
        return None, None
    if table is None and isinstance(study.data, np.ndarray) and study.data.dtype.kind in "biuf":
        table = Table.of_array(study.data)
    if table is None:
        raise ValueError("a target is compared with columns, so pass a table or a matrix")
    if isinstance(target, str):
        goal = table.column(target)
    elif len(goal := as_table({"the target": target}).columns[0]) != len(table):
        raise ValueError(f"there are {len(goal):,} targets for {len(table):,} rows")
    unchecked = set()
    if schema:  # a number that only counts the rows follows the target in any sorted file
        unchecked = {name for name in schema.ids if table.column(name).kind != "text"}
        unchecked |= {name for name, why in schema.left_out if why == "ignored"}
        unchecked |= {*table.names} - {*schema.used, *dict(schema.left_out)}
    found = giveaways(table, goal).items()
    leaks = {study.name_of(name): score for name, score in found if name not in unchecked}
    return leaks, None if goal.kind == "vector" else goal.values
