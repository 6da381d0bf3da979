"""Every diagnosis of one study."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from nearspace.diagnose.anomalies import Outliers, outliers
from nearspace.diagnose.columns import (
    FeatureShares,
    NeighborChanges,
    column_count,
    feature_shares,
    inner_metric,
    neighbor_changes,
)
from nearspace.diagnose.distances import (
    AxiomCheck,
    Concentration,
    Contrast,
    axioms,
    concentration,
    contrast,
)
from nearspace.diagnose.forecasts import SearchCosts, search_costs
from nearspace.diagnose.neighborhoods import Copies, Dimensions, Hubs, dimensions, duplicates, hubs
from nearspace.diagnose.relevance import Relevance, irrelevant_features
from nearspace.diagnose.study import Finding, NotMeasurableError, Study
from nearspace.metrics.declared import Declared
from nearspace.metrics.function import Function
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.sparse import OnSparse
from nearspace.metrics.sphere import GreatCircle
from nearspace.tables.mixed import Mixed

# By field of Measurements, in the order in which they are shown.
PARTS: dict[str, Callable[[Study], Finding]] = {
    "concentration": concentration,
    "contrast": contrast,
    "weights": feature_shares,
    "changes": neighbor_changes,
    "relevance": irrelevant_features,
    "dimension": dimensions,
    "hubs": hubs,
    "outliers": outliers,
    "duplicates": duplicates,
    "costs": search_costs,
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

    @property
    def findings(self) -> dict[str, Finding]:
        """The parts that apply."""
        return {name: part for name in ("axioms", *PARTS) if (part := getattr(self, name))}


def measure(study: Study) -> Measurements:
    metric = study.space.metric
    schema, prunable = getattr(metric, "schema", None), metric.base.axioms.prunable
    doubtful = not prunable or isinstance(inner_metric(study.space), Declared)
    found, skipped = _run({"axioms": axioms, **PARTS} if doubtful else PARTS, study)
    return Measurements(
        rows=len(study.space),
        sampled=len(study.sample),
        columns=column_count(study.sample),
        metric=_name_of(inner_metric(study.space)),
        squared=study.squared,
        prunable=prunable,
        decisions=tuple(str(schema).split("\n")) if schema else (),
        doubts=schema.notes if schema else (),
        skipped=skipped,
        **found,
    )


def _run(
    parts: dict[str, Callable[[Study], Finding]], study: Study
) -> tuple[dict[str, Any], dict[str, str]]:
    found: dict[str, Any] = {}
    skipped = {}
    for name, diagnose in parts.items():
        if "axioms" in found and "nonnegativity" in found["axioms"].broken:
            skipped[name] = "some distances are negative or NaN"
            continue
        try:
            found[name] = diagnose(study)
        except NotMeasurableError as reason:
            skipped[name] = str(reason)
    return found, skipped


def _name_of(metric: object) -> str:
    if isinstance(metric, Mixed):
        return "mixed-column"
    if isinstance(metric, Function):
        return str(getattr(metric.function, "__name__", "custom")).replace("<lambda>", "custom")
    if isinstance(metric, Minkowski):
        plain = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}.get(metric.p)
        name = "sqeuclidean" if metric.squared else plain or f"minkowski(p={metric.p:g})"
        return "periodic " * bool(metric.box) + "weighted " * bool(metric.weights) + name
    if isinstance(metric, GreatCircle):
        return "great-circle"
    if isinstance(metric, OnSparse):
        return _name_of(metric.dense)
    if hasattr(metric, "inner"):
        return "transformed " * (not isinstance(metric, Declared)) + _name_of(metric.inner)
    return str(getattr(metric, "form", type(metric).__name__.lower()))
