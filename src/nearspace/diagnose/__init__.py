"""Whether "nearest" means anything in the data, and what search will cost.

`profile` runs everything. Each of its parts is a function of `(data, metric)` here, and takes the
options of `Study`.
"""

from nearspace.diagnose.columns import FeatureShares, feature_shares
from nearspace.diagnose.copies import Copies, duplicates
from nearspace.diagnose.costs import SearchCosts, search_costs
from nearspace.diagnose.cube import coverage, neighborhood_edge, uniform_model
from nearspace.diagnose.effort import Effort
from nearspace.diagnose.isolation import Outliers, outliers
from nearspace.diagnose.popularity import Hubs, hubs
from nearspace.diagnose.predictions import Forecast, forecast
from nearspace.diagnose.relevance import Relevance, irrelevant_features
from nearspace.diagnose.report import Profile, profile
from nearspace.diagnose.rivals import NeighborChanges, neighbor_changes
from nearspace.diagnose.scales import Dimensions, dimensions
from nearspace.diagnose.soundness import AxiomCheck, axioms
from nearspace.diagnose.spread import Concentration, Contrast, concentration, contrast
from nearspace.diagnose.study import NotMeasurableError, Study
from nearspace.diagnose.verdicts import Verdict

__all__ = [
    "AxiomCheck",
    "Concentration",
    "Contrast",
    "Copies",
    "Dimensions",
    "Effort",
    "FeatureShares",
    "Forecast",
    "Hubs",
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
