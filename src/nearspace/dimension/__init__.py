"""Every dimension of a metric space, each as an `Estimate` with an interval and its evidence.

>>> from nearspace import datasets, dimension
>>> round(dimension.intrinsic(datasets.swiss_roll(2000)).value)
2
"""

from collections.abc import Callable

from nearspace.dimension.classic import levina_bickel, twonn
from nearspace.dimension.covering import box
from nearspace.dimension.estimate import Curve, Estimate
from nearspace.dimension.local import Pointwise, pointwise, pointwise_from_neighbors
from nearspace.dimension.manifold import from_neighbors, intrinsic
from nearspace.dimension.mass import correlation, from_pair_counts, information
from nearspace.dimension.survey import Survey

# Each is called as estimator(data, metric), with the options of Survey as keywords.
ESTIMATORS: dict[str, Callable[..., Estimate]] = {
    estimator.__name__: estimator
    for estimator in (intrinsic, levina_bickel, twonn, pointwise, correlation, information, box)
}

__all__ = [
    "ESTIMATORS",
    "Curve",
    "Estimate",
    "Pointwise",
    "Survey",
    "box",
    "correlation",
    "from_neighbors",
    "from_pair_counts",
    "information",
    "intrinsic",
    "levina_bickel",
    "pointwise",
    "pointwise_from_neighbors",
    "twonn",
]
