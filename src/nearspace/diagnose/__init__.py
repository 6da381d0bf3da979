"""Whether "nearest" means anything in the data, and what search will cost.

`profile` runs everything. Each of its parts is a function of `(data, metric)` here, and takes the
options of `Study`.
"""

from nearspace.diagnose.anomalies import Outliers, outliers
from nearspace.diagnose.columns import (
    FeatureShares,
    NeighborChanges,
    feature_shares,
    neighbor_changes,
)
from nearspace.diagnose.distances import (
    AxiomCheck,
    Concentration,
    Contrast,
    axioms,
    concentration,
    contrast,
    coverage,
    neighborhood_edge,
    uniform_model,
)
from nearspace.diagnose.examples import Examples
from nearspace.diagnose.forecasts import Effort, Forecast, SearchCosts, forecast, search_costs
from nearspace.diagnose.neighborhoods import Copies, Dimensions, Hubs, dimensions, duplicates, hubs
from nearspace.diagnose.relevance import Relevance, irrelevant_features
from nearspace.diagnose.report import Profile, profile
from nearspace.diagnose.study import InputFile, NotMeasurableError, Study
from nearspace.diagnose.verdicts import Verdict

__all__ = [
    "AxiomCheck",
    "Concentration",
    "Contrast",
    "Copies",
    "Dimensions",
    "Effort",
    "Examples",
    "FeatureShares",
    "Forecast",
    "Hubs",
    "InputFile",
    "NeighborChanges",
    "NotMeasurableError",
    "Outliers",
    "Profile",
    "Relevance",
    "SearchCosts",
    "Study",
    "Verdict",
    "axioms",
    "concentration",
    "contrast",
    "coverage",
    "dimensions",
    "duplicates",
    "feature_shares",
    "forecast",
    "hubs",
    "irrelevant_features",
    "neighbor_changes",
    "neighborhood_edge",
    "outliers",
    "profile",
    "search_costs",
    "uniform_model",
]
